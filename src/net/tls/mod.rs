//! rustls configuration toward clients and toward Postgres, and the reading of certificates.

mod authorities;
mod demands;
mod failure;
mod identity;
mod mode;
mod names;
mod signature;
mod verifier;

use anyhow::{Result, ensure};
pub(crate) use authorities::Roots;
use aws_lc_rs::digest;
pub(crate) use demands::{Demand, Demands, in_home, variable};
use failure::Unsupported;
pub(crate) use failure::{Fallback, FallbackLog, HandshakeFailure};
pub(crate) use identity::{Identity, certified_key};
pub(crate) use mode::{SslMode, Transport};
use rustls::{
    CertificateError, crypto,
    pki_types::{CertificateDer, pem::PemObject},
};
use std::{sync::Arc, time::Duration};
use x509_cert::{
    Certificate,
    der::{Decode, Encode, oid::db::rfc5912 as oid},
};

pub(crate) const ALPN: &[u8] = b"postgresql";

fn provider() -> Arc<crypto::CryptoProvider> {
    Arc::new(crypto::aws_lc_rs::default_provider())
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "found no certificate in PEM form");
    Ok(certificates)
}

/// The hash of a server's certificate for SCRAM's channel binding. By RFC 5929 it is the hash that
/// the certificate was signed with, but at least SHA-256. Other signatures give no binding.
pub(crate) fn server_end_point(certificate: &CertificateDer) -> Option<Vec<u8>> {
    let algorithm = match parse(certificate).ok()?.signature_algorithm().oid {
        oid::MD_5_WITH_RSA_ENCRYPTION
        | oid::SHA_1_WITH_RSA_ENCRYPTION
        | oid::SHA_256_WITH_RSA_ENCRYPTION
        | oid::ECDSA_WITH_SHA_256 => &digest::SHA256,
        oid::SHA_384_WITH_RSA_ENCRYPTION | oid::ECDSA_WITH_SHA_384 => &digest::SHA384,
        oid::SHA_512_WITH_RSA_ENCRYPTION | oid::ECDSA_WITH_SHA_512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, certificate).as_ref().to_vec())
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
