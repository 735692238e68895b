//! rustls configuration for both legs, with libpq's idea of which server to trust.

use anyhow::{Context, Result, ensure};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig,
    SignatureScheme,
    client::{
        self,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, WebPkiSupportedAlgorithms, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{sync::Arc, time::Duration};
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
    ext::pkix::SubjectAltName,
};

pub(super) const ALPN: &[u8] = b"postgresql";

/// The certificate that clients are shown.
pub(crate) struct Identity {
    pub(super) config: Arc<ServerConfig>,
    pub(super) certificate: CertificateDer<'static>,
    /// Since the Unix epoch.
    pub(super) expiry: Duration,
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere in seconds"
)]
fn provider() -> Arc<crypto::CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(crate) fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "found no certificate in PEM form");
    Ok(certificates)
}

/// webpki reads only version 3 certificates, and the Postgres manual's recipe long made version 1.
fn parse(certificate: &CertificateDer) -> Result<Certificate, rustls::Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn public_key(certificate: &Certificate) -> Vec<u8> {
    certificate
        .tbs_certificate()
        .subject_public_key_info()
        .to_der()
        .unwrap_or_default()
}

fn expiry(certificate: &Certificate) -> Duration {
    certificate
        .tbs_certificate()
        .validity()
        .not_after
        .to_unix_duration()
}

impl Identity {
    pub(crate) fn new(chain: &str, key: &str) -> Result<Self> {
        let (chain, provider) = (certificates(chain)?, provider());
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

pub(super) fn client_config(
    authorities: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
) -> Result<ClientConfig> {
    let provider = provider();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().flatten().cloned());
    let verifier = Verifier {
        authorities,
        roots,
        checks_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.resumption = client::Resumption::disabled();
    Ok(config)
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted and the server is not verified.
    authorities: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// libpq falls back to the common name where a certificate has no alternative names.
fn has_common_name(certificate: &Certificate, name: &ServerName) -> bool {
    let content = certificate.tbs_certificate();
    matches!(content.get_extension::<SubjectAltName>(), Ok(None))
        && content
            .subject()
            .common_name()
            .ok()
            .flatten()
            .is_some_and(|common| common.value().eq_ignore_ascii_case(&name.to_str()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(authorities) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        // A self-signed certificate is its own authority, which webpki does not accept.
        if !authorities.contains(server) {
            client::verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(server)?,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        } else if expiry(&parse(server)?).as_secs() < now.as_secs() {
            return Err(CertificateError::Expired.into());
        }
        if self.checks_name && !has_common_name(&parse(server)?, name) {
            client::verify_server_name(&ParsedCertificate::try_from(server)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, server, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &public_key(&parse(server)?).into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
