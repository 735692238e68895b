//! TLS toward Postgres, with libpq's idea of which server to trust.

use super::{expiry, parse, provider, public_key};
use anyhow::Result;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        self,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use std::sync::Arc;
use x509_cert::{Certificate, ext::pkix::SubjectAltName};

/// Whether the server's certificate has to name the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Names {
    Checked,
    Ignored,
}

pub(crate) fn client_config(
    authorities: Option<Vec<CertificateDer<'static>>>,
    names: Names,
) -> Result<ClientConfig> {
    let provider = provider();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().flatten().cloned());
    let verifier = Verifier {
        authorities,
        roots,
        names,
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
    names: Names,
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
        if self.names == Names::Checked && !has_common_name(&parse(server)?, name) {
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
