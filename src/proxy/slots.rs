//! `max_connections`: a client takes a slot to log in, and holds it until its session ends.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The slots of all threads. Its clones share one count.
#[derive(Clone, Debug, Default)]
pub(super) struct Slots {
    taken: Arc<AtomicUsize>,
}

impl Slots {
    /// The limit comes with each call, because a reload may change it.
    pub(super) fn take(&self, limit: usize) -> Option<Slot> {
        let one_more = |taken| (taken < limit).then_some(taken + 1);
        self.taken.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Slot(self.clone()))
    }

    pub(super) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }
}

/// Given back on drop.
#[derive(Debug)]
pub(super) struct Slot(Slots);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_free_again_once_its_holder_has_gone() {
        let slots = Slots::default();
        let first = slots.take(2).unwrap();
        let _second = slots.take(2).unwrap();
        assert!(slots.take(2).is_none());
        assert_eq!(slots.taken(), 2);
        drop(first);
        assert!(slots.take(2).is_some());
    }

    #[test]
    fn a_lowered_limit_keeps_the_sessions_and_admits_none_until_they_are_below_it() {
        let slots = Slots::default();
        let mut held: Vec<Slot> = std::iter::from_fn(|| slots.take(3)).collect();
        assert_eq!(held.len(), 3);
        held.pop();
        assert!(slots.take(2).is_none());
        held.pop();
        assert!(slots.take(2).is_some());
    }
}
