//! Whether Postgres answers, found out as `pg_isready` does: by starting to log in.

use super::{
    Settings,
    worker::{Phase, State},
};
use crate::{
    monitor::Readiness,
    protocol::{message::TERMINATE, wire::Body},
};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::{Mutex, watch};

const STARTUP: &[u8] = b"\0\0\0\x37\0\x03\0\0user\0postgres\0application_name\0realtime-guard\0\0";
const CANNOT_CONNECT_NOW: &[u8] = b"57P03";

/// However often the admin listener is asked, Postgres is asked at most this often.
const FRESH_FOR: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Health {
    state: watch::Receiver<State>,
    latest: Mutex<Option<(Instant, Result<(), String>)>>,
}

impl Health {
    pub(super) fn new(state: watch::Receiver<State>) -> Self {
        Self {
            state,
            latest: Mutex::default(),
        }
    }

    pub(super) async fn check(self: Arc<Self>) -> Readiness {
        let State { settings, phase } = self.state.borrow().clone();
        let mut latest = self.latest.lock().await;
        let (at, upstream) = match latest.take().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            Some(fresh) => fresh,
            None => {
                let answer = tokio::time::timeout(PATIENCE, ask(&settings)).await;
                (
                    Instant::now(),
                    answer.unwrap_or_else(|_| Err("no answer in time".into())),
                )
            }
        };
        *latest = Some((at, upstream.clone()));
        Readiness {
            draining: phase != Phase::Serving,
            upstream,
        }
    }
}

/// Any answer but "cannot connect now" counts, a refusal of the login too.
async fn ask(settings: &Settings) -> Result<(), String> {
    let (mut server, reply) = settings
        .upstream
        .start(STARTUP, settings.keepalive)
        .await
        .map_err(|error| error.to_string())?;
    let mut body = Body::of(&reply);
    if reply.starts_with(b"E") && body.field(b'C') == Some(CANNOT_CONNECT_NOW) {
        return Err(String::from_utf8_lossy(body.field(b'M').unwrap_or_default()).into_owned());
    }
    // Admitted without a password: leave in a way that the server does not log.
    if reply.starts_with(b"R") && body.u32() == Some(0) && server.wire.send(TERMINATE).await.is_ok()
    {
        while server.wire.frame().await.is_ok() {}
    }
    Ok(())
}
