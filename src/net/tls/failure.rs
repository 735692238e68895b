//! Why a connection to Postgres is not encrypted, and whether `prefer` may go on all the same.

use super::{authorities::Rejection, names::Mismatch};
use rustls::{AlertDescription, CertificateError, Error, OtherError, PeerIncompatible};
use std::{
    fmt, io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

/// What the guard refuses in a certificate, though libpq may accept it.
#[derive(Clone, Copy, Debug, strum::Display)]
pub(super) enum Unsupported {
    #[strum(
        to_string = "its certificate has a kind of key that the guard lacks. Issue it again with \
        an RSA, P-256, P-384, P-521 or Ed25519 key"
    )]
    Algorithm,
    #[strum(
        to_string = "its certificate has an RSA key of under 2048 or over 8192 bits. Issue it \
        again with a key between those"
    )]
    KeySize,
}

impl std::error::Error for Unsupported {}

impl From<Unsupported> for CertificateError {
    fn from(cause: Unsupported) -> Self {
        Self::Other(OtherError(Arc::new(cause)))
    }
}

/// A TLS handshake with Postgres that failed.
#[derive(Debug)]
pub(crate) struct HandshakeFailure {
    error: io::Error,
    /// The setting that names the authorities.
    setting: &'static str,
}

impl HandshakeFailure {
    pub(crate) fn new(error: io::Error, setting: &'static str) -> Self {
        Self { error, setting }
    }

    /// Only then may `prefer` go on in plain text. Any other failure may be the guard's own.
    pub(crate) fn would_fail_libpq_too(&self) -> bool {
        if let Some(rejection) = self.certificate_fault::<Rejection>() {
            return rejection.is_certain_in_libpq();
        }
        matches!(
            self.cause(),
            Some(
                Error::AlertReceived(AlertDescription::ProtocolVersion)
                    | Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13)
            )
        )
    }

    fn certificate_fault<T: std::error::Error + 'static>(&self) -> Option<&T> {
        match self.cause()? {
            Error::InvalidCertificate(CertificateError::Other(OtherError(cause))) => {
                cause.downcast_ref()
            }
            _ => None,
        }
    }

    fn cause(&self) -> Option<&Error> {
        self.error.get_ref()?.downcast_ref()
    }
}

impl fmt::Display for HandshakeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { error, setting } = self;
        f.write_str("the TLS handshake failed: ")?;
        if let Some(rejection) = self.certificate_fault::<Rejection>() {
            let cure = rejection.cure(setting);
            return write!(f, "invalid peer certificate: {rejection}. {cure}");
        }
        if let Some(mismatch) = self.certificate_fault::<Mismatch>() {
            return write!(f, "invalid peer certificate: {mismatch}");
        }
        if let Some(unsupported) = self.certificate_fault::<Unsupported>() {
            return write!(f, "{unsupported}");
        }
        match self.cause() {
            Some(Error::AlertReceived(AlertDescription::HandshakeFailure)) => write!(
                f,
                "{error}. The server may share no algorithm with the guard. Give it an RSA, \
                P-256, P-384 or Ed25519 key (or P-521, with TLS 1.3), allow prime256v1 in \
                ssl_ecdh_curve or ssl_groups, and ECDHE with AES-GCM in ssl_ciphers"
            ),
            _ => write!(f, "{error}"),
        }
    }
}

impl std::error::Error for HandshakeFailure {}

/// Why `prefer` went on in plain text, as libpq would have.
#[derive(Debug)]
pub(crate) enum Fallback {
    NotOffered,
    Handshake(HandshakeFailure),
    Rejected,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the connection to Postgres falls back to plain text: ")?;
        match self {
            Self::NotOffered => f.write_str("the server does not offer TLS"),
            Self::Handshake(failure) => write!(f, "{failure}"),
            Self::Rejected => f.write_str("the server rejected the login over TLS"),
        }
    }
}

/// Logs the fallbacks of connections to one server. A server without TLS would fill the log, so
/// that is said again only after a connection that went otherwise.
#[derive(Debug, Default)]
pub(crate) struct FallbackLog {
    is_known_to_lack_tls: AtomicBool,
}

impl FallbackLog {
    pub(crate) fn record(&self, server: &dyn fmt::Display, fallback: Option<&Fallback>) {
        let lacks_tls = matches!(fallback, Some(Fallback::NotOffered));
        let was_known = self.is_known_to_lack_tls.swap(lacks_tls, Ordering::Relaxed);
        if let Some(fallback) = fallback
            && !(lacks_tls && was_known)
        {
            tracing::warn!(%server, "{fallback}");
        }
    }
}
