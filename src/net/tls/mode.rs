//! libpq's `sslmode`: whether to encrypt, and how far to check the server.

use super::HandshakeFailure;

/// From the weakest to the strictest.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    clap::ValueEnum,
    serde::Deserialize,
    serde::Serialize,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// What one attempt to connect asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Plain,
    Tls,
}

impl SslMode {
    pub(crate) fn first_choice(self) -> Transport {
        match self {
            Self::Disable | Self::Allow => Transport::Plain,
            Self::Prefer | Self::Require | Self::VerifyCa | Self::VerifyFull => Transport::Tls,
        }
    }

    /// What to try after `pg_hba.conf` has rejected one kind of connection: it may admit the other.
    pub(crate) fn second_choice(self, rejected: Transport) -> Option<Transport> {
        match (self, rejected) {
            (Self::Allow, Transport::Plain) => Some(Transport::Tls),
            (Self::Prefer, Transport::Tls) => Some(Transport::Plain),
            _ => None,
        }
    }

    /// Whether to go on in plain text.
    pub(crate) fn falls_back_after(self, failure: &HandshakeFailure) -> bool {
        self == Self::Prefer && failure.would_fail_libpq_too()
    }
}
