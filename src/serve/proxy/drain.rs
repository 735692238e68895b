//! Which sessions a shutdown waits for, and when.
//!
//! While a long transaction keeps the process alive, no other can take over its port, so all
//! clients go on being served. The *early* sessions are those that have not been idle since the
//! signal, and the shutdown first waits for them. It then waits for the rest, the *late* ones, whose
//! transactions may have begun a moment ago and so get their own time.

use super::{
    slots::{Slot, Slots},
    state::Phase,
};

/// Its clones share the counts.
#[derive(Clone, Default)]
pub(super) struct Drain {
    early: Slots,
    late: Slots,
}

/// Counts one session, until it is dropped.
pub(super) struct Ticket {
    is_early: bool,
    _slot: Slot,
}

impl Drain {
    /// For a session that begins, or is idle, in this phase.
    pub(super) fn ticket(&self, phase: Phase) -> Ticket {
        let is_early = phase == Phase::Serving;
        let slots = if is_early { &self.early } else { &self.late };
        Ticket {
            is_early,
            _slot: slots.add(),
        }
    }

    pub(super) async fn no_early_session(&self) {
        self.early.fewer_than(1).await;
    }

    pub(super) async fn no_late_session(&self) {
        self.late.fewer_than(1).await;
    }
}

impl Ticket {
    /// What the process's phase means for this session.
    pub(super) fn phase(&self, process: Phase) -> Phase {
        match process {
            Phase::Waiting if !self.is_early => Phase::Serving,
            Phase::Draining if self.is_early => Phase::Closing,
            same => same,
        }
    }
}
