//! The thread that posts. It has one message under way at a time, and what happens meanwhile goes
//! into the next, so there is no queue of messages to grow.

use super::{Shared, Webhook, changes::Told, message::Message, pace::Pace};
use crate::{database::watch::Watch, serve::monitor::lock};
use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

/// Slack takes one message a second.
const TICK: Duration = Duration::from_secs(1);
/// With pauses that double from a tick, these last about four minutes.
const ATTEMPTS: u32 = 9;

pub(super) enum Order {
    Configure(Option<Arc<Webhook>>, Arc<Watch>),
    /// Dropping the sender says that all is sent.
    Finish(Sender<()>),
}

struct Delivery {
    message: Message,
    failures: u32,
}

pub(super) struct Courier {
    shared: Arc<Shared>,
    orders: Receiver<Order>,
    webhook: Option<Arc<Webhook>>,
    watch: Arc<Watch>,
    told: Told,
    pace: Pace,
    delivery: Option<Delivery>,
    /// Messages given up since the last one that arrived.
    lost: u64,
    next_turn: Instant,
}

impl Courier {
    pub(super) fn new(shared: Arc<Shared>, orders: Receiver<Order>) -> Self {
        let now = Instant::now();
        Self {
            shared,
            orders,
            webhook: None,
            watch: Arc::default(),
            told: Told::default(),
            pace: Pace::new(now),
            delivery: None,
            lost: 0,
            next_turn: now,
        }
    }

    pub(super) fn run(mut self) {
        loop {
            let wait = match self.webhook {
                Some(_) => self.next_turn.saturating_duration_since(Instant::now()),
                None => Duration::MAX,
            };
            match self.orders.recv_timeout(wait) {
                Ok(Order::Configure(webhook, watch)) => self.configure(webhook, watch),
                Ok(Order::Finish(_done)) => return self.finish(),
                Err(RecvTimeoutError::Timeout) => self.take_turn(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Another receiver is tried at once, and hears of the problems that stand.
    fn configure(&mut self, webhook: Option<Arc<Webhook>>, watch: Arc<Watch>) {
        if webhook != self.webhook {
            self.told = Told::default();
            self.next_turn = Instant::now();
            *lock(&self.shared.failure) = None;
        }
        if webhook.is_none() {
            self.delivery = None;
        }
        self.webhook = webhook;
        self.watch = watch;
    }

    fn take_turn(&mut self) {
        let now = Instant::now();
        if self.delivery.is_none() && self.pace.allows_message(now) {
            self.gather(self.pace.are_counts_due(now));
        }
        let pause = self.attempt();
        self.next_turn = Instant::now() + pause;
    }

    fn finish(&mut self) {
        self.attempt();
        if self.delivery.is_none() {
            self.gather(true);
            self.attempt();
        }
    }

    /// Counts go along with any news.
    fn gather(&mut self, are_counts_due: bool) {
        let now = Instant::now();
        let mut changes = self.told.catch_up(self.watch.status().as_ref());
        let mut findings = lock(&self.shared.findings);
        let Some(findings) = &mut *findings else {
            return;
        };
        let is_news = !changes.is_empty() || findings.has_news();
        if !is_news && !are_counts_due {
            return;
        }
        changes.extend(self.told.take_direct_findings());
        let message = Message::new(findings.take(now), changes, self.lost);
        if !message.is_empty() {
            self.pace.record_message(is_news, now);
            self.delivery = Some(Delivery {
                message,
                failures: 0,
            });
        }
    }

    /// Gives the pause before the next request. Only the first of like failures is logged.
    fn attempt(&mut self) -> Duration {
        let (Some(webhook), Some(mut delivery)) = (&self.webhook, self.delivery.take()) else {
            return TICK;
        };
        let counters = &self.shared.counters;
        let Err(failure) = webhook.post(&delivery.message.body()) else {
            *lock(&self.shared.failure) = None;
            counters.sent.inc();
            self.lost = 0;
            return TICK;
        };
        let earlier = lock(&self.shared.failure).replace(failure.cause.clone());
        if earlier.as_ref() != Some(&failure.cause) {
            tracing::warn!(cause = failure.cause, "cannot post to notify_url");
        }
        counters.failed.inc();
        let backoff = TICK * (1 << delivery.failures);
        delivery.failures += 1;
        if failure.may_pass && delivery.failures < ATTEMPTS {
            self.delivery = Some(delivery);
            return backoff.max(failure.retry_after);
        }
        counters.lost.inc();
        self.lost += 1;
        TICK.max(failure.retry_after)
    }
}
