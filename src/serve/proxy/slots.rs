//! A count with a limit, such as that of sessions: a client takes a slot to log in, and holds it
//! until its session ends.

use tokio::sync::watch;

/// The slots of all threads. Its clones share one count.
#[derive(Clone, Debug, Default)]
pub(super) struct Slots {
    taken: watch::Sender<usize>,
}

impl Slots {
    /// The limit comes with each call, because a reload may change it.
    pub(super) fn take(&self, limit: usize) -> Option<Slot> {
        let has_taken = self.taken.send_if_modified(|taken| {
            let is_free = *taken < limit;
            *taken += usize::from(is_free);
            is_free
        });
        has_taken.then(|| Slot(self.clone()))
    }

    /// For a count that has no limit.
    pub(super) fn add(&self) -> Slot {
        self.taken.send_modify(|taken| *taken += 1);
        Slot(self.clone())
    }

    pub(super) fn taken(&self) -> usize {
        *self.taken.borrow()
    }

    /// Waits until fewer than `limit` are taken.
    pub(super) async fn fewer_than(&self, limit: usize) {
        let mut taken = self.taken.subscribe();
        let _ = taken.wait_for(|&taken| taken < limit).await;
    }
}

/// Given back on drop.
#[derive(Debug)]
pub(super) struct Slot(Slots);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.taken.send_modify(|taken| *taken -= 1);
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
