//! Prepared statements and portals, kept as their effects so that they can be judged again.

mod confirmed;
mod definition;
mod namespace;
mod plan;

pub(crate) use definition::Completion;
pub(super) use definition::{Defined, Definition, Place};
pub(super) use namespace::Namespace;
pub(crate) use plan::Plan;
pub(super) use plan::PlanBuilder;

/// What one connection's prepared statements may take, and its portals as much again.
pub(super) const MAX_BYTES: usize = 32 << 20;

/// Numbers the runs of messages that end in a Sync or a Query. If a message fails, the server
/// skips the rest of its batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Batch(u64);

impl Batch {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// The two namespaces.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Statement,
    Portal,
}
