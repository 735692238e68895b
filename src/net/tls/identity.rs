//! The guard's own certificate and key, as a server and as a client.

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
    pub config: Arc<ServerConfig>,
    pub certificate: CertificateDer<'static>,
    /// Since the Unix epoch.
    pub expiry: Duration,
}

impl Identity {
    pub(crate) fn new(chain: &str, key: &str) -> Result<Self> {
        let certified = certified_key(chain, key)?;
        let certificate = certified.end_entity_cert()?.clone().into_owned();
        let parsed = parse(&certificate)?;
        let resolver = Arc::new(SingleCertAndKey::from(certified));
        let mut config = ServerConfig::builder_with_provider(provider())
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

/// A chain of certificates, and the private key of the first. Both are given in PEM form.
pub(crate) fn certified_key(chain: &str, key: &str) -> Result<CertifiedKey> {
    let chain = certificates(chain)?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .ok()
        .context("found no unencrypted private key in PEM form")?;
    let key = provider().key_provider.load_private_key(key)?;
    let parsed = parse(chain.first().context("found no certificate")?)?;
    ensure!(
        key.public_key()
            .is_none_or(|own| *own == *public_key(&parsed)),
        "the key does not belong to the certificate"
    );
    Ok(CertifiedKey::new(chain, key))
}
