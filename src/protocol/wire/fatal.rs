//! An error that ends the connection, worded for the client.

use super::message;

/// Why a connection has to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FatalKind {
    /// The server's way of authenticating cannot work through the guard.
    Authentication,
    /// Anything else. Where the state machines give it, a peer has broken the protocol.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fatal {
    pub kind: FatalKind,
    pub code: &'static str,
    pub message: String,
}

impl Fatal {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind: FatalKind::Other,
            code,
            message: message.into(),
        }
    }

    pub(crate) fn authentication(message: impl Into<String>) -> Self {
        Self {
            kind: FatalKind::Authentication,
            ..Self::new("28000", message)
        }
    }

    pub(crate) fn protocol(message: impl AsRef<str>) -> Self {
        Self::new("08P01", format!("realtime-guard: {}", message.as_ref()))
    }

    pub(crate) fn shutdown() -> Self {
        Self::new(
            "57P01",
            "terminating connection because realtime-guard is shutting down",
        )
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        message::fatal(self.code, &self.message)
    }
}
