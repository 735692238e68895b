//! What is counted for every message. Each thread has its own counters, on their own cache line,
//! and a scrape adds them up.

use super::lock;
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// One thread's counters.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Traffic {
    statements: AtomicU64,
    judging_nanos: AtomicU64,
    client_bytes: AtomicU64,
    server_bytes: AtomicU64,
}

/// Only the owning thread adds, so no locked instruction is needed.
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

impl Traffic {
    pub(crate) fn statements(&self, count: u64) {
        add(&self.statements, count);
    }

    pub(crate) fn judged(&self, time: Duration) {
        add(&self.judging_nanos, time.as_nanos() as u64);
    }

    pub(crate) fn client_sent(&self, bytes: usize) {
        add(&self.client_bytes, bytes as u64);
    }

    pub(crate) fn server_sent(&self, bytes: usize) {
        add(&self.server_bytes, bytes as u64);
    }
}

#[derive(Default)]
pub(super) struct Totals {
    pub statements: u64,
    pub judging: Duration,
    pub client_bytes: u64,
    pub server_bytes: u64,
}

/// The counters of all threads.
#[derive(Default)]
pub(super) struct Threads(Mutex<Vec<Arc<Traffic>>>);

impl Threads {
    pub(super) fn add(&self) -> Arc<Traffic> {
        let traffic = Arc::default();
        lock(&self.0).push(Arc::clone(&traffic));
        traffic
    }

    pub(super) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        for traffic in lock(&self.0).iter() {
            totals.statements += traffic.statements.load(Relaxed);
            totals.judging += Duration::from_nanos(traffic.judging_nanos.load(Relaxed));
            totals.client_bytes += traffic.client_bytes.load(Relaxed);
            totals.server_bytes += traffic.server_bytes.load(Relaxed);
        }
        totals
    }
}
