//! What the ledger is told of a message, and what it tells of a reply.

use super::Remarks;
use crate::session::{Batch, Completion, Proposal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Request {
    /// The parameters and first ReadyForQuery after authentication.
    Startup,
    /// Query or FunctionCall, answered up to a ReadyForQuery.
    Query,
    Parse,
    Bind,
    Describe,
    Execute,
    Close,
    Sync,
    /// A Sync sent during a COPY that failed. The server ignored it if it read it before failing,
    /// and nothing tells whether it had.
    DoubtfulSync,
    /// CopyDone or CopyFail, which gets no reply of its own.
    CopyEnd,
}

/// Whose message it was, and so what becomes of the replies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Handling {
    Relay,
    /// Relay, and mind these.
    Remark(Box<Remarks>),
    /// A stand-in: the client gets this error in place of the server's.
    Refuse(Vec<u8>),
    /// The guard answers it in the server's place.
    TakenOver,
    /// The guard's own.
    Hide(Topic),
}

impl Handling {
    #[inline]
    pub(in crate::protocol) fn has_warning(&self) -> bool {
        matches!(self, Self::Remark(remarks) if !remarks.warning.is_empty())
    }

    /// `None` unless it is relayed.
    #[cold]
    pub(super) fn remarks(&mut self) -> Option<&mut Remarks> {
        if *self == Self::Relay {
            *self = Self::Remark(Box::default());
        }
        match self {
            Self::Remark(remarks) => Some(remarks),
            _ => None,
        }
    }
}

/// What the rows are about that one of the guard's own messages gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Topic {
    NoRows,
    Setting(Setting),
    /// The path, and then the marker.
    Startup,
    Catalog,
}

/// The settings that the guard asks for, in the order that it asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub(in crate::protocol) enum Setting {
    SearchPath,
    SessionAuthorization,
    Role,
    StandardConformingStrings,
    ClientEncoding,
}

/// What one frame from the server means.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::protocol) struct Reply {
    pub delivery: Delivery,
    pub event: Event,
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Delivery {
    Relay,
    /// The client gets these bytes first.
    RelayAfter(Vec<u8>),
    /// The client gets these bytes instead.
    Replace(Vec<u8>),
    Discard,
    ToGuard(Topic),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Event {
    Nothing,
    /// An extended-protocol message has succeeded.
    Completed(Proposal),
    Failed {
        batch: Batch,
        /// Of an Execute that failed.
        interrupted: Proposal,
        /// What became of those.
        completion: Completion,
        /// Of a Parse, Bind or Close that failed, and of all that the server now skips.
        void: Proposal,
    },
    /// A ReadyForQuery has ended a Query or a Sync.
    Ready(Proposal, Completion),
    /// The first ReadyForQuery.
    Started,
}
