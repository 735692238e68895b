//! `doctor`'s examination, repeated while the guard serves. Each repetition is a *look*.
//!
//! The `rounds` have a thread of their own and share only a [`Status`] with the rest of the
//! process, so nothing that the database does can hold up traffic.

mod changes;
mod rounds;
mod status;
#[cfg(test)]
pub(crate) mod testing;

use crate::{
    database::{databases::Scope, doctor::Expectation},
    net::tls::FallbackLog,
};
use anyhow::{Context, Result};
use rounds::Rounds;
pub(crate) use status::{Database, Status};
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

const LEAST_PATIENCE: Duration = Duration::from_secs(5);
const MOST_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Settings {
    pub scope: Scope,
    pub fallbacks: FallbackLog,
    /// From the end of one look at a database to the start of the next.
    pub interval: Duration,
    pub expectation: Expectation,
}

impl Settings {
    /// How long a look may take, with its login.
    fn patience(&self) -> Duration {
        self.interval.clamp(LEAST_PATIENCE, MOST_PATIENCE)
    }
}

/// Watches the databases of one server, or none.
#[derive(Default)]
pub(crate) struct Watch(Mutex<Option<Rounds>>);

impl Watch {
    /// Looks at once. What earlier looks saw is kept while the URL names the same login and database.
    pub(crate) fn configure(&self, settings: Option<Arc<Settings>>) -> Result<()> {
        let mut rounds = self.rounds();
        match (settings, &*rounds) {
            (None, _) => *rounds = None,
            (Some(settings), Some(running)) if running.looks_at(&settings.scope.url) => {
                running.reconfigure(settings);
            }
            (Some(settings), _) => {
                *rounds = Some(Rounds::start(settings).context("cannot start the watch")?);
            }
        }
        Ok(())
    }

    /// `None` while no database is watched.
    pub(crate) fn status(&self) -> Option<Status> {
        self.rounds().as_ref().map(Rounds::status)
    }

    fn rounds(&self) -> MutexGuard<'_, Option<Rounds>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
