//! TLS toward Postgres, with libpq's idea of which server to trust.

use super::{
    Unsupported,
    chain::{self, Link},
    names::{self, Match},
    parse, provider, public_key, signature,
};
use anyhow::Result;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, PeerMisbehaved, RootCertStore,
    SignatureScheme,
    client::{
        self,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use std::sync::Arc;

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
    let verifier = Verifier {
        authorities: authorities.map(Authorities::new),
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
    authorities: Option<Authorities>,
    names: Names,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The trusted certificates, in the forms that webpki and [`chain`] take.
#[derive(Debug)]
struct Authorities {
    roots: RootCertStore,
    links: Vec<Link>,
}

impl Authorities {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let links = certificates.iter().flat_map(Link::new).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Self { roots, links }
    }

    /// All that may stand above the server's certificate in its chain.
    fn possible_issuers<'a>(&'a self, server: &Link, intermediates: &'a [Link]) -> Vec<&'a Link> {
        let is_named = |authority: &&Link| {
            let mut shown = intermediates.iter().chain([server]);
            shown.any(|link| authority.may_have_issued(link))
        };
        self.links
            .iter()
            .filter(is_named)
            .chain(intermediates)
            .collect()
    }
}

/// Tells a chain that is not trusted from one that rustls is unable to check.
fn explain(error: rustls::Error, issuers: &[&Link]) -> rustls::Error {
    let rustls::Error::InvalidCertificate(cause) = error else {
        return error;
    };
    let has_odd_key_size = |link: &&Link| signature::has_odd_key_size(&link.certificate);
    rustls::Error::InvalidCertificate(match cause {
        CertificateError::BadSignature | CertificateError::UnknownIssuer => {
            if issuers.iter().any(has_odd_key_size) {
                Unsupported::KeySize.into()
            } else {
                CertificateError::UnknownIssuer
            }
        }
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            Unsupported::Algorithm.into()
        }
        other => other,
    })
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
        let leaf = Link::new(server)?;
        if signature::has_odd_key_size(&leaf.certificate) {
            return Err(CertificateError::from(Unsupported::KeySize).into());
        }
        let Some(authorities) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        let links = intermediates.iter().map(Link::new);
        let links = links.collect::<Result<Vec<_>, _>>()?;
        let trusted = &authorities.links;
        let algorithms = self.algorithms.all;
        let by_own_rules = || chain::verify(&leaf, &links, trusted, now, algorithms);
        let outcome = if trusted.iter().any(|it| it.certificate == leaf.certificate) {
            // A self-signed certificate is its own authority, which webpki does not accept.
            leaf.check_dates(now).map_err(Into::into)
        } else if chain::is_unusual(&leaf) {
            by_own_rules().map_err(Into::into)
        } else {
            client::verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(server)?,
                &authorities.roots,
                intermediates,
                now,
                algorithms,
            )
            .or_else(|error| match error {
                // webpki looks for an issuer by the exact bytes of its name.
                rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                    by_own_rules().map_err(Into::into)
                }
                other => Err(other),
            })
        };
        let issuers = authorities.possible_issuers(&leaf, &links);
        outcome.map_err(|error| explain(error, &issuers))?;
        // webpki holds only the alternative names to an issuer's constraints.
        if self.names == Names::Checked
            && names::verify(&leaf.certificate, name)? == Match::CommonName
            && issuers.iter().any(|link| link.constrains_names())
        {
            return Err(CertificateError::from(Unsupported::CommonName).into());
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
