//! The watch's thread. One task lists the databases, and each database has one that looks,
//! publishes and waits, so that none waits for the end of a round.

use super::{Settings, Status, changes};
use crate::database::{
    client::{self, Slot, Url},
    databases::{MOST_CONNECTIONS, Target},
    doctor::{self, Diagnosis, Look, Past},
};
use anyhow::{Result, anyhow};
use std::{
    collections::BTreeMap,
    convert::Infallible,
    io, panic,
    rc::Rc,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};
use tokio::{
    runtime,
    sync::{Mutex, Semaphore, SemaphorePermit, watch},
    task::{AbortHandle, JoinSet, LocalSet},
    time,
};

/// A look that takes this long to fail has hung.
const HANG: Duration = Duration::from_secs(1);

/// How long a backend that does not end is waited for at least.
const SHORTEST_WAIT: Duration = Duration::from_secs(20);

/// Dropping it ends the thread, also in the middle of a look.
pub(super) struct Rounds {
    settings: watch::Sender<Arc<Settings>>,
    status: watch::Receiver<Status>,
}

impl Rounds {
    pub(super) fn start(settings: Arc<Settings>) -> io::Result<Self> {
        let (publisher, status) = watch::channel(Status::new(Arc::clone(&settings)));
        let (settings, orders) = watch::channel(settings);
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        thread::Builder::new()
            .name("watch".into())
            .spawn(move || LocalSet::new().block_on(&runtime, obey(orders, publisher)))?;
        Ok(Self { settings, status })
    }

    pub(super) fn looks_at(&self, url: &Url) -> bool {
        self.settings.borrow().scope.url.to_string() == url.to_string()
    }

    pub(super) fn reconfigure(&self, settings: Arc<Settings>) {
        self.settings.send_replace(settings);
    }

    pub(super) fn status(&self) -> Status {
        self.status.borrow().clone().read_at(Instant::now())
    }
}

/// What the tasks share while the settings stay.
struct Shared {
    settings: Arc<Settings>,
    publisher: watch::Sender<Status>,
    connections: Semaphore,
    /// Taken first for a database whose last look hung, so that such databases can hold only
    /// half of the connections.
    retries: Semaphore,
}

/// What is kept of a database through reloads, for as long as it is listed.
#[derive(Default)]
struct Kept {
    oid: Option<u32>,
    past: Rc<Mutex<Past>>,
}

type Pasts = BTreeMap<String, Kept>;

/// A name that stays keeps its past. A new name takes over that of its old one.
fn carry_over(mut earlier: Pasts, targets: &[Target]) -> Pasts {
    let by_name = Vec::from_iter(targets.iter().map(|it| earlier.remove(&it.name)));
    let mut by_oid = BTreeMap::from_iter(earlier.into_values().map(|it| (it.oid, it)));
    let entry = |(target, kept): (&Target, Option<Kept>)| {
        let Target { name, oid, .. } = target;
        let mut kept = kept.or_else(|| by_oid.remove(oid)).unwrap_or_default();
        kept.oid = *oid;
        (name.clone(), kept)
    };
    targets.iter().zip(by_name).map(entry).collect()
}

/// Starts over with each new settings, until their sender is dropped.
async fn obey(mut orders: watch::Receiver<Arc<Settings>>, publisher: watch::Sender<Status>) {
    let mut pasts = Pasts::new();
    loop {
        let settings = Arc::clone(&orders.borrow_and_update());
        publisher.send_modify(|status| status.settings = Arc::clone(&settings));
        let shared = Shared {
            settings,
            publisher: publisher.clone(),
            connections: Semaphore::new(MOST_CONNECTIONS),
            retries: Semaphore::new(MOST_CONNECTIONS / 2),
        };
        let order = tokio::select! {
            order = orders.changed() => order,
            never = keep_listing(Rc::new(shared), &mut pasts) => match never {},
        };
        if order.is_err() {
            return;
        }
    }
}

async fn keep_listing(shared: Rc<Shared>, pasts: &mut Pasts) -> Infallible {
    let mut tasks = JoinSet::new();
    let mut running: BTreeMap<String, AbortHandle> = BTreeMap::new();
    let mut logged = None;
    let mut last_answer = Instant::now();
    loop {
        let turn = shared.turn().await;
        let was_watched = |name: &str| shared.was_watched(name);
        let listing = shared.settings.scope.targets(&turn.slot, was_watched);
        let targets = turn.limit(listing).await;
        let mut departed = BTreeMap::new();
        shared
            .publisher
            .send_modify(|status| departed = status.record_listing(&targets));
        changes::log_departures(&departed);
        let failure = shared.publisher.borrow().failure();
        if let Some(cause) = failure.as_ref().filter(|_| failure != logged) {
            tracing::warn!(cause, "the watch cannot look");
        }
        logged = failure;
        if let Ok(targets) = targets {
            last_answer = Instant::now();
            *pasts = carry_over(std::mem::take(pasts), &targets);
            let mut unlisted = std::mem::take(&mut running);
            for target in targets {
                let name = target.name.clone();
                let task = unlisted.remove(&name).unwrap_or_else(|| {
                    let past = Rc::clone(&pasts.entry(name.clone()).or_default().past);
                    tasks.spawn_local(keep_looking(Rc::clone(&shared), target, past))
                });
                running.insert(name, task);
            }
            unlisted.values().for_each(AbortHandle::abort);
        }
        turn.end(last_answer).await;
        time::sleep(shared.settings.interval).await;
        while let Some(Err(ended)) = tasks.try_join_next() {
            // Its database would stay as last seen. Without this thread, all are overdue.
            if let Ok(cause) = ended.try_into_panic() {
                panic::resume_unwind(cause);
            }
        }
    }
}

async fn keep_looking(shared: Rc<Shared>, target: Target, past: Rc<Mutex<Past>>) -> Infallible {
    let mut past = past.lock().await;
    let mut warnings = Vec::new();
    let mut has_hung = false;
    let mut last_answer = Instant::now();
    loop {
        let retry = if has_hung {
            shared.retries.acquire().await.ok()
        } else {
            None
        };
        let turn = shared.turn().await;
        let start = Instant::now();
        let looking = look(&shared.settings, &target, &mut past, &turn.slot);
        let outcome = turn.limit(looking).await;
        has_hung = outcome.is_err() && start.elapsed() >= HANG;
        if !has_hung {
            last_answer = Instant::now();
        }
        let outcome = outcome.map(|look| {
            let look = look?;
            changes::log_state(&target.name, &look, &warnings);
            warnings = look.warnings;
            Some(look.diagnosis)
        });
        shared.publish(&target.name, outcome);
        turn.end(last_answer).await;
        drop(retry);
        time::sleep(shared.settings.interval).await;
    }
}

/// The right to one of the watch's connections.
struct Turn<'a> {
    slot: Slot,
    patience: Duration,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Turn<'_> {
    async fn limit<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let patience = humantime::format_duration(self.patience);
        let outcome = time::timeout(self.patience, work).await;
        outcome.map_err(|_| anyhow!("no answer within {patience}"))?
    }

    /// The backend of a look that timed out is waited for, or each look would leave one more.
    ///
    /// A frozen server that another has replaced looks the same as a locked one, and never closes
    /// anything. So the wait ends once it has doubled the time without an answer.
    async fn end(self, last_answer: Instant) {
        let wait = last_answer.elapsed().max(SHORTEST_WAIT);
        let _ = time::timeout(wait, self.slot.vacate()).await;
    }
}

impl Shared {
    async fn turn(&self) -> Turn<'_> {
        Turn {
            slot: Slot::default(),
            patience: self.settings.patience(),
            _permit: self.connections.acquire().await.ok(),
        }
    }

    fn was_watched(&self, name: &str) -> bool {
        let is_watched = self.publisher.borrow().watched().any(|(it, _)| it == name);
        is_watched || self.settings.expectation.has_state_of(name)
    }

    /// It logs outside the status's lock, so that a blocked log holds up no reader.
    fn publish(&self, name: &str, outcome: Result<Option<Diagnosis>>) {
        let mut change = None;
        self.publisher.send_modify(|status| {
            change = status.for_update(name).map(|database| {
                let after = database.after(outcome);
                (std::mem::replace(database, after.clone()), after)
            });
        });
        if let Some((before, after)) = change {
            changes::log(name, &before, &after);
        }
    }
}

/// Each look logs in afresh, so that between looks the watch holds no connection slot, and stands
/// in the way of no DROP DATABASE or shutdown.
async fn look(
    settings: &Settings,
    target: &Target,
    past: &mut Past,
    slot: &Slot,
) -> Result<Option<Look>> {
    let expectation = &settings.expectation;
    if target.is_exempt(&expectation.policy) {
        return Ok(None);
    }
    let mut connection = client::connect(&target.url, slot).await?;
    settings
        .fallbacks
        .record(&target.url, connection.fallback.as_ref());
    let look = doctor::watch(&mut connection.client, target, expectation, past).await;
    connection.close().await;
    look
}
