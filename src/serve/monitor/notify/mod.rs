//! Messages to `notify_url`. Connections only add to the `findings`. A thread of its own, the
//! `courier`, gathers those and the watch's `changes` into a `message`, at the `pace` that a chat
//! channel can bear, and posts it to the `webhook`.

mod changes;
mod courier;
mod findings;
mod message;
mod pace;
mod webhook;

use super::{
    lock,
    record::{Record, Treatment},
};
use crate::database::watch::Watch;
use anyhow::Result;
use courier::{Courier, Order};
use findings::Findings;
use prometheus::IntCounter;
use std::{
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};
pub(crate) use webhook::Webhook;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Counters {
    pub sent: IntCounter,
    /// Attempts.
    pub failed: IntCounter,
    /// Messages that were given up.
    pub lost: IntCounter,
}

/// No lock is held during a request.
struct Shared {
    /// `None` while there is no webhook.
    findings: Mutex<Option<Findings>>,
    /// Why the latest attempt failed, if it did.
    failure: Mutex<Option<String>>,
    counters: Counters,
}

pub(super) struct Notifier {
    shared: Arc<Shared>,
    orders: mpsc::Sender<Order>,
}

impl Notifier {
    pub(super) fn start(counters: Counters) -> Result<Self> {
        let shared = Arc::new(Shared {
            findings: Mutex::default(),
            failure: Mutex::default(),
            counters,
        });
        let (orders, inbox) = mpsc::channel();
        let courier = Courier::new(Arc::clone(&shared), inbox);
        std::thread::Builder::new()
            .name("notify".into())
            .spawn(move || courier.run())?;
        Ok(Self { shared, orders })
    }

    pub(super) fn configure(&self, webhook: Option<Arc<Webhook>>, watch: Arc<Watch>) {
        let mut findings = lock(&self.shared.findings);
        *findings = webhook
            .is_some()
            .then(|| findings.take().unwrap_or_default());
        let _ = self.orders.send(Order::Configure(webhook, watch));
    }

    /// What an exempt login does is the service's own work, and nobody need be told.
    pub(super) fn add(&self, record: &Record) {
        if record.outcome != Treatment::Exempt
            && let Some(findings) = &mut *lock(&self.shared.findings)
        {
            findings.add(record, Instant::now());
        }
    }

    /// A sentence for the status page, unless all is well.
    pub(super) fn trouble(&self) -> Option<String> {
        let lost = self.shared.counters.lost.get();
        match &*lock(&self.shared.failure) {
            Some(cause) => Some(format!("Notifications fail: {cause}. Lost so far: {lost}.")),
            None => (lost > 0).then(|| format!("Notifications lost: {lost}.")),
        }
    }

    pub(super) fn flush(&self) {
        let (done, finished) = mpsc::channel();
        if self.orders.send(Order::Finish(done)).is_ok() {
            let _ = finished.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}
