//! Bounds a listener's connections. When it is full, the one that has been longest about saying
//! what it wants gives way to a new one.

use super::slots::{Slot, Slots};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};
use tokio::{sync::oneshot, time::timeout};

/// So that a burst of new connections does not push itself out.
const TIME_TO_SPEAK: Duration = Duration::from_millis(100);

/// The pace at which a crowd is shown out. Whoever has something to say waits behind all of it in
/// the listener's backlog, so a small limit must turn over as fast as a large one.
const TIME_PER_DISMISSAL: Duration = Duration::from_millis(1);

/// How often a full listener is searched for a connection whose time to speak is over.
const SEARCH_INTERVAL: Duration = Duration::from_millis(2);

/// Its clones are the same limit.
#[derive(Clone, Default)]
pub(super) struct SocketLimit {
    sockets: Slots,
    queue: Arc<Mutex<Queue>>,
}

/// The connections that would give way, by order of arrival.
#[derive(Default)]
struct Queue {
    arrivals: u64,
    waiting: BTreeMap<u64, Waiting>,
    last_dismissal: Option<Instant>,
}

impl Queue {
    fn enter(&mut self, dismissal: oneshot::Sender<()>, since: Instant) -> u64 {
        self.arrivals += 1;
        self.waiting
            .insert(self.arrivals, Waiting { since, dismissal });
        self.arrivals
    }

    fn dismiss_oldest(&mut self, now: Instant) {
        let time_to_speak = self.time_to_speak(now);
        if let Some(oldest) = self.waiting.first_entry()
            && now.duration_since(oldest.get().since) >= time_to_speak
        {
            let _ = oldest.remove().dismissal.send(());
            self.last_dismissal = Some(now);
        }
    }

    /// It is cut short only while dismissals follow one another, which shows a silent crowd.
    fn time_to_speak(&self, now: Instant) -> Duration {
        let is_recent = |dismissal| now.duration_since(dismissal) < TIME_TO_SPEAK;
        if !self.last_dismissal.is_some_and(is_recent) {
            return TIME_TO_SPEAK;
        }
        let waiting = u32::try_from(self.waiting.len()).unwrap_or(u32::MAX);
        TIME_TO_SPEAK.min(TIME_PER_DISMISSAL * waiting)
    }
}

struct Waiting {
    since: Instant,
    dismissal: oneshot::Sender<()>,
}

impl SocketLimit {
    /// Makes room for one more socket, which is to keep the slot until it has closed.
    pub(super) async fn admit(&self, limit: usize) -> Slot {
        loop {
            if let Some(slot) = self.sockets.take(limit) {
                return slot;
            }
            self.queue().dismiss_oldest(Instant::now());
            let _ = timeout(SEARCH_INTERVAL, self.sockets.fewer_than(limit)).await;
        }
    }

    /// Ready when the caller must close its socket. Only those who await this are ever asked to.
    pub(super) async fn dismissal(&self) {
        let (dismissal, dismissed) = oneshot::channel();
        let _place = Place {
            socket_limit: self,
            number: self.queue().enter(dismissal, Instant::now()),
        };
        let _ = dismissed.await;
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Leaves the queue on drop.
struct Place<'a> {
    socket_limit: &'a SocketLimit,
    number: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.socket_limit.queue().waiting.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long a listener with this much room takes to dismiss so many silent connections.
    fn time_to_dismiss(queue: &mut Queue, start: Instant, room: usize, crowd: usize) -> Duration {
        let mut now = start;
        for _ in 0..crowd {
            while queue.waiting.len() < room {
                queue.enter(oneshot::channel().0, now);
            }
            queue.dismiss_oldest(now);
            while queue.waiting.len() == room {
                now += SEARCH_INTERVAL;
                queue.dismiss_oldest(now);
            }
        }
        queue.waiting.clear();
        now - start
    }

    #[test]
    fn a_crowd_passes_a_limit_of_any_size_within_a_second() {
        for room in [2, 7, 30, 256] {
            let time = time_to_dismiss(&mut Queue::default(), Instant::now(), room, 460);
            assert!(time < Duration::from_secs(1), "{room}: {time:?}");
        }
    }

    #[test]
    fn the_first_to_give_way_has_had_its_full_time_also_after_an_earlier_crowd() {
        let mut queue = Queue::default();
        let start = Instant::now();
        let later = start + time_to_dismiss(&mut queue, start, 2, 460) + TIME_TO_SPEAK;
        assert_eq!(time_to_dismiss(&mut queue, later, 2, 1), TIME_TO_SPEAK);
    }
}
