//! Verifies the server certificates that libpq accepts and webpki does not: version 1, which the
//! Postgres manual's recipe makes, those marked as an authority, and those that spell their
//! issuer's name otherwise than it does.
//!
//! This is RFC 5280's path validation without name constraints or policies. A chain that depends
//! on either is refused.

use super::{
    Unsupported, parse,
    signature::{self, Algorithm},
};
use rustls::{
    CertificateError,
    pki_types::{CertificateDer, UnixTime},
};
use x509_cert::{
    Certificate, Version,
    der::{
        self, AnyRef, Decode, Reader, SliceReader,
        oid::{AssociatedOid, ObjectIdentifier, db::rfc5280::ID_KP_SERVER_AUTH},
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName},
};

/// webpki's limit too. It bounds the signatures that a server can have checked.
const MAX_INTERMEDIATES: usize = 6;

/// The extensions that may be critical.
const UNDERSTOOD: [ObjectIdentifier; 4] = [
    BasicConstraints::OID,
    ExtendedKeyUsage::OID,
    KeyUsage::OID,
    SubjectAltName::OID,
];

/// A certificate, and the bytes of it that its issuer signed.
#[derive(Debug)]
pub(super) struct Link {
    pub certificate: Certificate,
    signed: Vec<u8>,
    subject: String,
    issuer: String,
}

/// Whether the certificate is one for [`verify`], and not for webpki.
pub(super) fn is_unusual(server: &Link) -> bool {
    let constraints = server.extension::<BasicConstraints>();
    server.certificate.tbs_certificate().version() == Version::V1
        || matches!(constraints, Ok(Some(BasicConstraints { ca: true, .. })))
}

pub(super) fn verify(
    server: &Link,
    intermediates: &[Link],
    authorities: &[Link],
    now: UnixTime,
    algorithms: &[Algorithm],
) -> Result<(), CertificateError> {
    if intermediates.len() > MAX_INTERMEDIATES {
        return Err(Unsupported::Chain.into());
    }
    server.check_use(now)?;
    let mut subject = server;
    for intermediates_below in 0..=intermediates.len() {
        if let Some(authority) = subject.issuer_among(authorities, now, algorithms)? {
            // A root of version 1 has no way to say that it is an authority.
            return match authority.certificate.tbs_certificate().version() {
                Version::V1 if authority.may_have_issued(authority) => authority.check_use(now),
                _ => authority.check_issuing(intermediates_below, now),
            };
        }
        subject = subject
            .issuer_among(intermediates, now, algorithms)?
            .ok_or(CertificateError::UnknownIssuer)?;
        subject.check_issuing(intermediates_below, now)?;
    }
    Err(CertificateError::UnknownIssuer)
}

impl Link {
    pub(super) fn new(encoded: &CertificateDer) -> Result<Self, CertificateError> {
        let first_field = || -> der::Result<_> {
            let fields = AnyRef::from_der(encoded)?.value();
            Ok(SliceReader::new(fields)?.tlv_bytes()?.to_vec())
        };
        let certificate = parse(encoded).map_err(|_| CertificateError::BadEncoding)?;
        Ok(Self {
            subject: certificate.tbs_certificate().subject().to_string(),
            issuer: certificate.tbs_certificate().issuer().to_string(),
            certificate,
            signed: first_field().map_err(|_| CertificateError::BadEncoding)?,
        })
    }

    /// Goes by the names alone. To OpenSSL, their string types and letter case do not matter.
    pub(super) fn may_have_issued(&self, other: &Self) -> bool {
        self.subject.eq_ignore_ascii_case(&other.issuer)
    }

    pub(super) fn constrains_names(&self) -> bool {
        !matches!(self.extension::<NameConstraints>(), Ok(None))
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.certificate.tbs_certificate().validity();
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet)
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired)
        } else {
            Ok(())
        }
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(
        &'a self,
    ) -> Result<Option<T>, CertificateError> {
        let found = self.certificate.tbs_certificate().get_extension::<T>();
        let found = found.map_err(|_| CertificateError::BadEncoding)?;
        Ok(found.map(|(_, extension)| extension))
    }

    /// An authority that was renewed with the same key may be there twice, so a current one wins.
    fn issuer_among<'a>(
        &self,
        candidates: &'a [Self],
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<Option<&'a Self>, CertificateError> {
        let used = self.certificate.signature_algorithm();
        let is_used =
            |algorithm: &Algorithm| signature::is_same(used, &algorithm.signature_alg_id());
        let seal = self.certificate.signature().raw_bytes();
        let mut outdated = None;
        for issuer in candidates.iter().filter(|link| link.may_have_issued(self)) {
            let algorithms = algorithms.iter().copied().filter(is_used);
            match signature::verify(&issuer.certificate, algorithms, &self.signed, seal) {
                Ok(()) if issuer.check_dates(now).is_ok() => return Ok(Some(issuer)),
                Ok(()) => outdated = Some(issuer),
                Err(CertificateError::BadSignature) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(outdated)
    }

    /// What holds for every certificate of a server's chain.
    fn check_use(&self, now: UnixTime) -> Result<(), CertificateError> {
        self.check_dates(now)?;
        let extensions = self.certificate.tbs_certificate().extensions();
        let mut critical = extensions.into_iter().flatten().filter(|it| it.critical);
        if self.constrains_names() || critical.any(|it| !UNDERSTOOD.contains(&it.extn_id)) {
            return Err(Unsupported::Chain.into());
        }
        match self.extension::<ExtendedKeyUsage>()? {
            Some(uses) if !uses.0.contains(&ID_KP_SERVER_AUTH) => {
                Err(CertificateError::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    fn check_issuing(
        &self,
        intermediates_below: usize,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        self.check_use(now)?;
        let is_authority = self.extension::<BasicConstraints>()?.is_some_and(|basic| {
            let limit = basic.path_len_constraint.map_or(usize::MAX, usize::from);
            basic.ca && intermediates_below <= limit
        });
        let uses = self.extension::<KeyUsage>()?;
        if is_authority && uses.is_none_or(|uses| uses.key_cert_sign()) {
            Ok(())
        } else {
            Err(Unsupported::Issuer.into())
        }
    }
}
