//! The proxy's vital signs. Whether Postgres answers is found out as `pg_isready` does: by
//! starting to log in.

use super::{
    Upstream,
    failure::CANNOT_CONNECT_NOW,
    slots::Slots,
    state::{Phase, State},
};
use crate::{
    monitor::Vitals,
    protocol::{
        auth,
        message::TERMINATE,
        startup,
        wire::{Body, tag::field},
    },
    watch::Watch,
};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::{Mutex, watch};

const PARAMETERS: [(&str, &str); 2] =
    [("user", "postgres"), ("application_name", "realtime-guard")];

/// However often the admin listener is asked, Postgres is asked at most this often.
const FRESH_FOR: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Health {
    state: watch::Receiver<State>,
    slots: Slots,
    watch: Arc<Watch>,
    latest: Mutex<Option<Answer>>,
}

struct Answer {
    at: Instant,
    outcome: Result<(), String>,
}

impl Health {
    pub(super) fn new(state: watch::Receiver<State>, slots: Slots, watch: Arc<Watch>) -> Self {
        Self {
            state,
            slots,
            watch,
            latest: Mutex::default(),
        }
    }

    pub(super) async fn check(self: Arc<Self>) -> Vitals {
        let State { settings, phase } = self.state.borrow().clone();
        let upstream = self.recent_answer(&settings.upstream).await;
        Vitals {
            draining: phase != Phase::Serving,
            upstream,
            sessions: self.slots.taken(),
            watch: self.watch.status(),
        }
    }

    async fn recent_answer(&self, upstream: &Upstream) -> Result<(), String> {
        // Held while asking, so that those who come meanwhile share the answer.
        let mut latest = self.latest.lock().await;
        if let Some(answer) = &*latest
            && answer.at.elapsed() < FRESH_FOR
        {
            return answer.outcome.clone();
        }
        let outcome = tokio::time::timeout(PATIENCE, ask(upstream))
            .await
            .unwrap_or_else(|_| Err("no answer in time".into()));
        *latest = Some(Answer {
            at: Instant::now(),
            outcome: outcome.clone(),
        });
        outcome
    }
}

/// Any answer but "cannot connect now" counts, a refusal of the login too.
async fn ask(upstream: &Upstream) -> Result<(), String> {
    let packet = startup::encode(&PARAMETERS);
    let started = upstream
        .start(&packet)
        .await
        .map_err(|error| error.to_string())?;
    if started.failed_with(CANNOT_CONNECT_NOW) {
        let message = Body::of(&started.reply).field(field::MESSAGE);
        return Err(String::from_utf8_lossy(message.unwrap_or_default()).into_owned());
    }
    // Admitted without a password: leave in a way that the server does not log.
    let mut wire = started.server.wire;
    if auth::is_ok(&started.reply) && wire.send(TERMINATE).await.is_ok() {
        while wire.frame().await.is_ok() {}
    }
    Ok(())
}
