//! The proxy's vital signs. Whether Postgres answers is found out as `pg_isready` does: by
//! starting to log in.

use super::{
    Settings,
    slots::Slots,
    state::{Phase, State},
};
use crate::{
    database::watch::Watch,
    net::stream,
    protocol::{
        auth,
        message::TERMINATE,
        startup,
        wire::{Body, tag::field},
    },
    serve::monitor::Vitals,
};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::{Mutex, watch};

const CANNOT_CONNECT_NOW: &str = "57P03";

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
        let upstream = self.recent_answer(&settings).await;
        Vitals {
            draining: phase != Phase::Serving,
            upstream,
            sessions: self.slots.taken(),
            watch: self.watch.status(),
        }
    }

    async fn recent_answer(&self, settings: &Settings) -> Result<(), String> {
        // Held while asking, so that those who come meanwhile share the answer.
        let mut latest = self.latest.lock().await;
        if let Some(answer) = &*latest
            && answer.at.elapsed() < FRESH_FOR
        {
            return answer.outcome.clone();
        }
        let outcome = tokio::time::timeout(PATIENCE, ask(settings))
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
async fn ask(settings: &Settings) -> Result<(), String> {
    let packet = startup::encode(&[
        ("user", &settings.options.health_user),
        ("database", &settings.options.health_database),
        ("application_name", "realtime-guard"),
    ]);
    let started = settings
        .upstream
        .start_once(&packet)
        .await
        .map_err(|error| error.to_string())?;
    if started.failed_with(CANNOT_CONNECT_NOW) {
        let message = Body::of(&started.reply).field(field::MESSAGE);
        return Err(String::from_utf8_lossy(message.unwrap_or_default()).into_owned());
    }
    // The server logs nothing of a client that leaves when asked for a password, or with
    // Terminate once admitted, provided that it ends TLS properly.
    let goodbye: &[u8] = if auth::is_ok(&started.reply) {
        TERMINATE
    } else {
        &[]
    };
    stream::close(started.server.stream, goodbye).await;
    Ok(())
}
