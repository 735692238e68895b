//! Counts the effort that one message takes, so that a costly one can be given up and taken to
//! another thread. It reads no clock: a unit is about what one byte of dynamic SQL takes.

use std::cell::Cell;

#[derive(Debug)]
pub(crate) struct Meter {
    allowance: usize,
    spent: Cell<usize>,
    alternatives: Cell<usize>,
    wanted_quotes: Cell<usize>,
}

impl Meter {
    #[inline]
    pub(crate) fn new(allowance: usize) -> Self {
        Self {
            allowance,
            spent: Cell::new(0),
            alternatives: Cell::new(0),
            wanted_quotes: Cell::new(0),
        }
    }

    pub(crate) fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    #[inline]
    pub(crate) fn charge(&self, effort: usize) {
        self.spent.set(self.spent().saturating_add(effort));
    }

    #[inline]
    pub(crate) fn spent(&self) -> usize {
        self.spent.get()
    }

    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.allowance.saturating_sub(self.spent())
    }

    /// From then on work is left undone, and whatever comes of the rest must be thrown away.
    #[inline]
    pub(crate) fn has_run_out(&self) -> bool {
        self.left() == 0
    }

    /// Has the reader quote the statement that it is in. Copying is effort, so it is done only on
    /// request.
    pub(crate) fn ask_for_quote(&self) {
        self.wanted_quotes.set(self.wanted_quotes.get() + 1);
    }

    #[inline]
    pub(super) fn replace_wanted_quotes(&self, count: usize) -> usize {
        self.wanted_quotes.replace(count)
    }

    /// A name may stand for this many statements, depending on replies that are still owed.
    #[inline]
    pub(crate) fn note_alternatives(&self, count: usize) {
        self.alternatives.set(self.alternatives().max(count));
    }

    /// The most that any one name had.
    #[inline]
    pub(crate) fn alternatives(&self) -> usize {
        self.alternatives.get()
    }
}
