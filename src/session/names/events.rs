//! What a message has created and dropped, as far as that changes the meaning of a later name.

use crate::sql::{Object, Transaction};

/// Only names that a protected schema also has are recorded, so this is seldom approached.
const MAX_EVENTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Event {
    Created(Object),
    /// Without a schema, from whichever unprotected one held it.
    Dropped(Object),
    /// The temporary table lasts only to the end of the transaction.
    OnCommitDrop(Object),
    /// Only in a file, where it is known what a transaction has done.
    Transaction(Transaction),
    Cascade,
    DiscardTemp,
    /// Anything that the catalog showed outside the protected schemas may be gone.
    Doubt,
}

#[derive(Debug, Default)]
pub(in crate::session) struct Events(Vec<Event>);

/// A point among the events, to go back to.
#[derive(Clone, Copy, Debug)]
pub(in crate::session) struct Mark(usize);

impl Events {
    pub(in crate::session) fn events(&self) -> &[Event] {
        &self.0
    }

    pub(in crate::session) fn push(&mut self, event: Event) {
        if self.0.last() == Some(&event) {
            return;
        }
        if self.0.len() < MAX_EVENTS {
            self.0.push(event);
        } else if matches!(event, Event::Dropped(_)) && self.0.last() != Some(&Event::Doubt) {
            self.0.push(Event::Doubt);
        }
    }

    pub(in crate::session) fn mark(&self) -> Mark {
        Mark(self.0.len())
    }

    pub(in crate::session) fn forget_since(&mut self, Mark(len): Mark) {
        self.0.truncate(len);
    }

    /// Undoes what was created. Drops stand, which can only refuse more.
    pub(in crate::session) fn roll_back(&mut self) {
        self.0.retain(|event| !matches!(event, Event::Created(_)));
    }
}
