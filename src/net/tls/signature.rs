//! Checks a handshake's signature with a certificate's bare key, whatever its version.

use super::Unsupported;
use rustls::{CertificateError, pki_types::SignatureVerificationAlgorithm};
use std::ops::RangeInclusive;
use x509_cert::{
    Certificate,
    der::{Any, oid::db::rfc5912 as oid},
    spki::AlgorithmIdentifierOwned,
};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// The lengths of encoded RSA keys of 2,048 to 8,192 bits, with their exponents.
const RSA_KEY_BYTES: RangeInclusive<usize> = 268..=1040;

/// Uses the one of `algorithms` that is for the signer's kind of key.
pub(super) fn verify(
    signer: &Certificate,
    algorithms: impl IntoIterator<Item = Algorithm>,
    message: &[u8],
    signature: &[u8],
) -> Result<(), CertificateError> {
    let key = signer.tbs_certificate().subject_public_key_info();
    let algorithm = algorithms
        .into_iter()
        .find(|algorithm| is_same(&key.algorithm, &algorithm.public_key_alg_id()))
        .ok_or(Unsupported::Algorithm)?;
    algorithm
        .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
        .map_err(|_| CertificateError::BadSignature)
}

/// rustls gives an identifier without the SEQUENCE around it.
fn is_same(identifier: &AlgorithmIdentifierOwned, content: &[u8]) -> bool {
    Any::encode_from(identifier).is_ok_and(|encoded| encoded.value() == content)
}

/// rustls takes every signature of such a key for a wrong one.
pub(super) fn has_odd_key_size(certificate: &Certificate) -> bool {
    let key = certificate.tbs_certificate().subject_public_key_info();
    key.algorithm.oid == oid::RSA_ENCRYPTION
        && !RSA_KEY_BYTES.contains(&key.subject_public_key.raw_bytes().len())
}
