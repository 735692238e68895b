//! The ledger's entries in order, with counts that spare it searching them.

use super::{Handling, Owed, Request};
use std::collections::VecDeque;

/// Room that the queue keeps once it is empty.
const SPARE_ENTRIES: usize = 16;

/// How many entries there are of each kind that is asked about.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub guards: usize,
    pub executes_and_syncs: usize,
    pub doubtful_syncs: usize,
    pub copy_ends: usize,
}

impl Tally {
    #[inline]
    fn count(&mut self, owed: &Owed, change: impl Fn(&mut usize)) {
        if owed.is_guards() {
            change(&mut self.guards);
        }
        match owed.request {
            Request::Execute | Request::Sync => change(&mut self.executes_and_syncs),
            Request::DoubtfulSync => change(&mut self.doubtful_syncs),
            Request::CopyEnd => change(&mut self.copy_ends),
            _ => {}
        }
    }

    #[inline]
    fn add(&mut self, owed: &Owed) {
        self.count(owed, |count| *count += 1);
    }

    #[inline]
    fn subtract(&mut self, owed: &Owed) {
        self.count(owed, |count| *count -= 1);
    }
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    entries: VecDeque<Owed>,
    tally: Tally,
    /// How many entries at the front [`Self::spread_doubt`] has been through.
    doubted: usize,
}

impl Queue {
    #[inline]
    pub(super) fn entries(&self) -> &VecDeque<Owed> {
        &self.entries
    }

    #[inline]
    pub(super) fn tally(&self) -> Tally {
        self.tally
    }

    /// Its request, and whose it is, must stay as they are.
    #[inline]
    pub(super) fn front_mut(&mut self) -> Option<&mut Owed> {
        self.entries.front_mut()
    }

    #[inline]
    pub(super) fn push_back(&mut self, owed: Owed) {
        self.tally.add(&owed);
        self.entries.push_back(owed);
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<Owed> {
        self.pop_front_if(|_| true)
    }

    #[inline]
    pub(super) fn pop_front_if(&mut self, test: impl FnOnce(&Owed) -> bool) -> Option<Owed> {
        let owed = self.entries.pop_front_if(|owed| test(owed))?;
        self.tally.subtract(&owed);
        self.doubted = self.doubted.saturating_sub(1);
        Some(owed)
    }

    pub(super) fn remove(&mut self, index: usize) {
        if let Some(owed) = self.entries.remove(index) {
            self.tally.subtract(&owed);
            self.doubted = self.doubted.min(index);
        }
    }

    /// Makes the Sync at this place a doubtful one.
    pub(super) fn doubt(&mut self, index: usize) {
        if let Some(owed) = self.entries.get_mut(index) {
            self.tally.subtract(owed);
            owed.request = Request::DoubtfulSync;
            self.tally.add(owed);
        }
    }

    /// A ReadyForQuery may answer any of the client's Syncs in a row with a doubtful one.
    pub(super) fn spread_doubt(&mut self) {
        while let Some(owed) = self.entries.get(self.doubted) {
            match (owed.request, &owed.handling) {
                (Request::Sync, Handling::Relay) => self.doubt(self.doubted),
                (Request::DoubtfulSync | Request::CopyEnd, Handling::Relay) => {}
                _ => break,
            }
            self.doubted += 1;
        }
    }

    #[inline]
    pub(super) fn shrink(&mut self) {
        self.entries.shrink_to(SPARE_ENTRIES);
    }
}
