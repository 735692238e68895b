//! rustls configuration for both legs, and the reading of certificates that they share.

mod identity;
mod verifier;

use anyhow::{Result, ensure};
pub(crate) use identity::Identity;
use rustls::{
    CertificateError,
    crypto::{self, ring},
    pki_types::{CertificateDer, pem::PemObject},
};
use std::{sync::Arc, time::Duration};
pub(super) use verifier::{Names, client_config};
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

pub(super) const ALPN: &[u8] = b"postgresql";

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
