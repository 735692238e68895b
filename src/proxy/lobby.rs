//! Bounds a listener's connections. When it is full, the one that has been longest about saying
//! what it wants gives way to a new one.

use super::slots::{Slot, Slots};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};
use tokio::{sync::oneshot, time::timeout};

/// No connection gives way sooner, so that a burst of new ones does not push itself out.
const TIME_TO_SPEAK: Duration = Duration::from_millis(100);

/// How often a full lobby is searched for a connection whose time to speak is over.
const SEARCH_INTERVAL: Duration = Duration::from_millis(10);

/// Its clones are the same lobby.
#[derive(Clone, Default)]
pub(super) struct Lobby {
    sockets: Slots,
    queue: Arc<Mutex<Queue>>,
}

/// The connections that would give way, by order of arrival.
#[derive(Default)]
struct Queue {
    arrivals: u64,
    waiting: BTreeMap<u64, Waiting>,
}

struct Waiting {
    since: Instant,
    dismissal: oneshot::Sender<()>,
}

impl Lobby {
    /// Makes room for one more socket, which is to keep the slot until it has closed.
    pub(super) async fn admit(&self, limit: usize) -> Slot {
        loop {
            if let Some(slot) = self.sockets.take(limit) {
                return slot;
            }
            self.dismiss_oldest();
            let _ = timeout(SEARCH_INTERVAL, self.sockets.fewer_than(limit)).await;
        }
    }

    /// Ready when the caller must close its socket. Only those who await this are ever asked to.
    pub(super) async fn dismissal(&self) {
        let (dismissal, dismissed) = oneshot::channel();
        let _place = self.enter(dismissal);
        let _ = dismissed.await;
    }

    fn enter(&self, dismissal: oneshot::Sender<()>) -> Place<'_> {
        let mut queue = self.queue();
        queue.arrivals += 1;
        let number = queue.arrivals;
        let since = Instant::now();
        queue.waiting.insert(number, Waiting { since, dismissal });
        Place {
            lobby: self,
            number,
        }
    }

    fn dismiss_oldest(&self) {
        if let Some(oldest) = self.queue().waiting.first_entry()
            && oldest.get().since.elapsed() >= TIME_TO_SPEAK
        {
            let _ = oldest.remove().dismissal.send(());
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Leaves the queue on drop.
struct Place<'a> {
    lobby: &'a Lobby,
    number: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.lobby.queue().waiting.remove(&self.number);
    }
}
