//! The watch's thread: look, publish, wait.

use super::{Settings, Status, changes};
use crate::database::{
    client::{self, Url},
    doctor::{self, Look, Store},
};
use anyhow::{Result, anyhow};
use std::{convert::Infallible, io, sync::Arc, thread, time::Instant};
use tokio::{runtime, sync::watch, time};

/// Dropping it ends the thread, also in the middle of a look.
pub(super) struct Rounds {
    settings: watch::Sender<Arc<Settings>>,
    status: watch::Receiver<Status>,
}

impl Rounds {
    pub(super) fn start(settings: Arc<Settings>) -> io::Result<Self> {
        let (publisher, status) = watch::channel(Status::new(&settings));
        let (settings, orders) = watch::channel(settings);
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        thread::Builder::new()
            .name("watch".into())
            .spawn(move || runtime.block_on(obey(orders, publisher)))?;
        Ok(Self { settings, status })
    }

    pub(super) fn looks_at(&self, url: &Url) -> bool {
        self.status.borrow().database == url.to_string()
    }

    pub(super) fn reconfigure(&self, settings: Arc<Settings>) {
        self.settings.send_replace(settings);
    }

    pub(super) fn status(&self) -> Status {
        self.status.borrow().clone().read_at(Instant::now())
    }
}

/// Starts over with each new settings, until their sender is dropped.
async fn obey(mut orders: watch::Receiver<Arc<Settings>>, publisher: watch::Sender<Status>) {
    let mut store = Store::default();
    loop {
        let settings = Arc::clone(&orders.borrow_and_update());
        let order = tokio::select! {
            order = orders.changed() => order,
            never = keep_looking(&settings, &mut store, &publisher) => match never {},
        };
        if order.is_err() {
            return;
        }
    }
}

async fn keep_looking(
    settings: &Settings,
    store: &mut Store,
    publisher: &watch::Sender<Status>,
) -> Infallible {
    let mut warnings = Vec::new();
    loop {
        let outcome = look_in_time(settings, store).await.map(|look| {
            changes::log_state(&look, &warnings);
            warnings = look.warnings;
            look.diagnosis
        });
        let before = publisher.borrow().clone();
        let after = before.after(outcome, settings);
        changes::log(&before, &after);
        publisher.send_replace(after);
        time::sleep(settings.interval).await;
    }
}

async fn look_in_time(settings: &Settings, store: &mut Store) -> Result<Look> {
    let patience = settings.patience();
    let outcome = time::timeout(patience, look(settings, store)).await;
    outcome.map_err(|_| anyhow!("no answer within {}", humantime::format_duration(patience)))?
}

/// Each look logs in afresh, so that between looks the watch holds no connection slot, and stands
/// in the way of no DROP DATABASE or shutdown.
async fn look(settings: &Settings, store: &mut Store) -> Result<Look> {
    let mut connection = client::connect(&settings.url).await?;
    settings
        .fallbacks
        .record(&settings.url, connection.fallback.as_ref());
    let look = doctor::watch(&mut connection.client, &settings.expectation, store).await;
    connection.close().await;
    look
}
