//! TLS toward clients: the guard's own certificate and key.

use super::{ALPN, certificates, expiry, parse, provider, public_key};
use anyhow::{Context, Result, ensure};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{sync::Arc, time::Duration};

/// The certificate that clients are shown.
pub(crate) struct Identity {
    pub(in crate::proxy) config: Arc<ServerConfig>,
    pub(in crate::proxy) certificate: CertificateDer<'static>,
    /// Since the Unix epoch.
    pub(in crate::proxy) expiry: Duration,
}

impl Identity {
    pub(crate) fn new(chain: &str, key: &str) -> Result<Self> {
        let chain = certificates(chain)?;
        let provider = provider();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .ok()
            .context("found no unencrypted private key in PEM form")?;
        let key = provider.key_provider.load_private_key(key)?;
        let certificate = chain.first().cloned().context("found no certificate")?;
        let parsed = parse(&certificate)?;
        ensure!(
            key.public_key()
                .is_none_or(|own| *own == *public_key(&parsed)),
            "the key does not belong to the certificate"
        );
        let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(resolver);
        config.alpn_protocols = vec![ALPN.to_vec()];
        // Like Postgres, resume no sessions.
        config.send_tls13_tickets = 0;
        Ok(Self {
            config: Arc::new(config),
            certificate,
            expiry: expiry(&parsed),
        })
    }
}
