//! Why a connection ended early, and who is told.

use crate::{
    protocol::{Fatal, FatalKind},
    serve::monitor::{Cause, Monitor},
};
use std::{fmt::Display, io, net::SocketAddr};

const CONNECTION_FAILURE: &str = "08006";
pub(super) const PROTOCOL_VIOLATION: &str = "08P01";
pub(super) const INVALID_AUTHORIZATION: &str = "28000";
const TOO_MANY_CONNECTIONS: &str = "53300";
const QUERY_CANCELED: &str = "57014";

/// Tells the guard's errors from the server's.
const PREFIX: &str = "realtime-guard: ";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The client left, or the server has already told it why.
    Silent(Cause),
    /// The client and the log are told.
    Fatal(Cause, Fatal),
    /// Only the log is told.
    Withheld(Cause, Fatal),
}

impl Failure {
    pub(super) fn new(cause: Cause, code: &'static str, message: impl Display) -> Self {
        Self::Fatal(cause, Fatal::new(code, format!("{PREFIX}{message}")))
    }

    pub(super) fn denied(reason: impl Display) -> Self {
        Self::new(Cause::Denied, INVALID_AUTHORIZATION, reason)
    }

    pub(super) fn too_many() -> Self {
        let message = "too many connections; max_connections is reached";
        Self::new(Cause::Limit, TOO_MANY_CONNECTIONS, message)
    }

    pub(super) fn out_of_descriptors() -> Self {
        let message = "too many connections for the guard's limit on open files";
        Self::new(Cause::Limit, TOO_MANY_CONNECTIONS, message)
    }

    pub(super) fn tls(reason: impl Display) -> Self {
        let message = format!("TLS handshake failed: {reason}");
        Self::new(Cause::Tls, PROTOCOL_VIOLATION, message)
    }

    pub(super) fn unreachable(server: impl Display, error: io::Error) -> Self {
        let message = format!("could not connect to the Postgres server at {server}: {error}");
        Self::new(Cause::UpstreamUnreachable, CONNECTION_FAILURE, message)
    }

    pub(super) fn auth_timeout() -> Self {
        let message = "the login did not finish within auth_timeout";
        Self::new(Cause::Timeout, QUERY_CANCELED, message)
    }

    pub(super) fn message_timeout() -> Self {
        let message = "a message was begun and not finished within message_timeout";
        Self::new(Cause::Timeout, PROTOCOL_VIOLATION, message)
    }

    pub(super) fn shutdown() -> Self {
        Self::Fatal(Cause::Shutdown, Fatal::shutdown())
    }

    /// The same failure, where the client cannot or must not be told.
    pub(super) fn withheld(self) -> Self {
        match self {
            Self::Fatal(cause, fatal) => Self::Withheld(cause, fatal),
            untold => untold,
        }
    }

    fn cause(&self) -> Cause {
        match self {
            Self::Silent(cause) | Self::Fatal(cause, _) | Self::Withheld(cause, _) => *cause,
        }
    }

    /// Counts and logs the failure, and returns the bytes that the client is to be sent, if any.
    pub(super) fn record(self, monitor: &Monitor, client: SocketAddr) -> Vec<u8> {
        monitor.connection_failed(self.cause());
        if let Self::Fatal(cause, fatal) | Self::Withheld(cause, fatal) = &self
            && *cause != Cause::Shutdown
        {
            tracing::warn!(%client, "{}", fatal.message.trim_start_matches(PREFIX));
        }
        match self {
            Self::Fatal(_, fatal) => fatal.encode(),
            Self::Silent(_) | Self::Withheld(..) => Vec::new(),
        }
    }
}

impl From<Fatal> for Failure {
    fn from(fatal: Fatal) -> Self {
        let cause = match fatal.kind {
            FatalKind::Authentication => Cause::Authentication,
            FatalKind::Other => Cause::Protocol,
        };
        Self::Fatal(cause, fatal)
    }
}

/// For errors on the client's socket.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData => Fatal::protocol(error.to_string()).into(),
            _ => Self::Silent(Cause::ClientGone),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_follows_the_kind_of_error_and_not_its_sqlstate() {
        let cause = |fatal| Failure::from(fatal).cause();
        assert_eq!(cause(Fatal::authentication("")), Cause::Authentication);
        assert_eq!(
            cause(Fatal::new(INVALID_AUTHORIZATION, "")),
            Cause::Protocol
        );
    }
}
