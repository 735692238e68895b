//! Keeps the time and memory of reading linear in the size of the text, and the stack shallow.

/// How deep bodies, dynamic SQL and wrapping statements may nest.
pub(crate) const MAX_DEPTH: usize = 32;

/// Work may grow by this much for each byte of the text.
const WORK_FACTOR: usize = 2 * MAX_DEPTH;
/// Memory allowed to any text, however short.
const ALLOWANCE: usize = 4 << 20;
/// Work allowed to any text, however short.
const LEAST_WORK: usize = 256 << 10;

/// How many more bytes may be handled.
#[derive(Debug)]
pub(super) struct Work {
    limit: usize,
    spent: usize,
    /// A lower limit, which no share raises, for a reader that is to give up early.
    cap: usize,
}

impl Work {
    fn new(size: usize, shares: usize) -> Self {
        let share = size.saturating_mul(WORK_FACTOR).saturating_add(LEAST_WORK);
        Self {
            limit: share.saturating_mul(shares),
            spent: 0,
            cap: usize::MAX,
        }
    }

    /// For building strings out of a text of `size` bytes.
    pub(super) fn for_strings(size: usize) -> Self {
        Self::new(size, 2)
    }

    /// For reading parts of a text of `size` bytes again.
    fn for_reading(size: usize) -> Self {
        Self::new(size, 4)
    }

    /// Adds the share of a text of `size` bytes.
    pub(super) fn add_share(&mut self, size: usize) {
        let share = size.saturating_mul(WORK_FACTOR);
        self.limit = self.limit.saturating_add(share);
    }

    pub(super) fn cap_at(&mut self, cap: usize) {
        self.cap = cap;
    }

    pub(super) fn spent(&self) -> usize {
        self.spent
    }

    /// Whether it is time to give up what is costly, so that the rest can still be followed.
    pub(super) fn is_low(&self) -> bool {
        self.spent > self.limit / 3 * 2
    }

    /// Accounts for `bytes`, and says whether any work is left.
    #[must_use]
    pub(super) fn spend(&mut self, bytes: usize) -> bool {
        self.spent = self.spent.saturating_add(bytes).min(self.limit);
        self.spent < self.limit.min(self.cap)
    }
}

#[derive(Debug)]
pub(super) struct Budget {
    work: Work,
    depth: usize,
    room: usize,
}

impl Budget {
    /// For a text of `size` bytes.
    pub(super) fn new(size: usize) -> Self {
        Self {
            work: Work::for_reading(size),
            depth: 0,
            room: size + ALLOWANCE,
        }
    }

    /// Accounts for reading `bytes` again, and says whether that is still affordable.
    #[must_use]
    pub(super) fn spend(&mut self, bytes: usize) -> bool {
        self.work.spend(bytes)
    }

    pub(super) fn work(&mut self) -> &mut Work {
        &mut self.work
    }

    /// Zero in a top-level statement.
    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    /// Goes one level deeper until [`Self::ascend`], if there is one.
    #[must_use]
    pub(super) fn descend(&mut self) -> bool {
        let has_level = self.depth < MAX_DEPTH;
        if has_level {
            self.depth += 1;
        }
        has_level
    }

    pub(super) fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// The bytes that decoded bodies and computed strings may still take.
    pub(super) fn room(&self) -> usize {
        self.room
    }

    /// Takes `bytes` of the room until [`Self::release`], if they fit.
    #[must_use]
    pub(super) fn hold(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.room;
        if fits {
            self.room -= bytes;
        }
        fits
    }

    pub(super) fn release(&mut self, bytes: usize) {
        self.room += bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_stops_at_the_limit_and_resumes_after_ascending() {
        let mut budget = Budget::new(0);
        assert!((0..MAX_DEPTH).all(|_| budget.descend()));
        assert!(!budget.descend());
        budget.ascend();
        assert!(budget.descend());
    }

    #[test]
    fn work_grows_with_the_text_and_never_comes_back() {
        let gigabyte = 1 << 30;
        assert!(Budget::new(16 << 20).spend(gigabyte));

        let mut budget = Budget::new(100);
        assert!(!budget.spend(gigabyte));
        assert!(!budget.spend(0));
    }

    #[test]
    fn room_that_is_held_is_unavailable_until_released() {
        let mut budget = Budget::new(100);
        let all = budget.room();
        assert!(!budget.hold(all + 1));
        assert!(budget.hold(all));
        assert!(!budget.hold(1));
        budget.release(all);
        assert_eq!(budget.room(), all);
    }
}
