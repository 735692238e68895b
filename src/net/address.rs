//! Where Postgres listens.

use super::{tcp, tls::SslMode};
use std::{fmt, path::PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(String, u16),
    /// A socket, or the directory that holds the one for port 5432.
    Unix(PathBuf),
}

impl Address {
    /// As in libpq, a Unix socket is never encrypted.
    pub(crate) fn may_encrypt(&self, sslmode: SslMode) -> bool {
        sslmode != SslMode::Disable && matches!(self, Self::Tcp(..))
    }

    pub(crate) fn is_local(&self) -> bool {
        self.host().is_none_or(tcp::is_loopback)
    }

    pub(crate) fn host(&self) -> Option<&str> {
        match self {
            Self::Tcp(host, _) => Some(host),
            Self::Unix(_) => None,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}
