//! TLS toward Postgres, with libpq's idea of which server to trust.

use super::{Unsupported, authorities::Authorities, names, parse, provider, public_key, signature};
use rustls::{
    CertificateError, DigitallySignedStruct, PeerMisbehaved, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without any, the connection is encrypted and the server is not verified.
    authorities: Option<Authorities>,
    /// What the certificate has to name. rustls's own name for the host has lost a final dot,
    /// which libpq compares too.
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(authorities: Option<Authorities>, host: Option<String>) -> Self {
        Self {
            authorities,
            host,
            algorithms: provider().signature_verification_algorithms,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let certificate = parse(server)?;
        if signature::has_odd_key_size(&certificate) {
            return Err(CertificateError::from(Unsupported::KeySize).into());
        }
        if let Some(authorities) = &self.authorities {
            authorities.verify(server, intermediates)?;
        }
        if let Some(host) = &self.host {
            names::verify(server, &certificate, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let mut schemes = self.algorithms.mapping.iter();
        let (_, algorithms) = schemes
            .find(|(scheme, _)| *scheme == signature.scheme)
            .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        let algorithms = algorithms.iter().copied();
        signature::verify(&parse(server)?, algorithms, message, signature.signature())?;
        Ok(HandshakeSignatureValid::assertion())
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
