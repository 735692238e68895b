//! What the looks so far have shown.

use super::Settings;
use crate::database::{
    databases::Target,
    doctor::{Diagnosis, Problem},
};
use anyhow::Result;
use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// For a thread that is slow to be scheduled.
const GRACE: Duration = Duration::from_secs(5);

/// A look that succeeded.
#[derive(Clone, Debug)]
pub(crate) struct Look {
    pub time: SystemTime,
    pub diagnosis: Arc<Diagnosis>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Database {
    /// It outlasts later failures, and so may be out of date: see [`Self::current`].
    pub last_look: Option<Look>,
    /// Why the latest look failed, if it did.
    pub failure: Option<String>,
    pub failed_looks: u64,
    /// It is exempt, or has no protected schema.
    pub is_passed_over: bool,
}

impl Database {
    /// What the latest look found, unless it failed.
    pub(crate) fn current(&self) -> Option<&Diagnosis> {
        let look = self.last_look.as_ref().filter(|_| self.failure.is_none())?;
        Some(&look.diagnosis)
    }

    /// Those of the last look that succeeded, even if later ones have failed.
    pub(crate) fn problems(&self) -> &[Problem] {
        let look = self.last_look.as_ref();
        look.map_or(&[], |look| &look.diagnosis.problems)
    }

    /// The outcome is `None` if the look passed it over.
    pub(super) fn after(&self, outcome: Result<Option<Diagnosis>>) -> Self {
        match outcome {
            Ok(diagnosis) => Self {
                is_passed_over: diagnosis.is_none(),
                last_look: diagnosis.map(|diagnosis| Look {
                    time: SystemTime::now(),
                    diagnosis: Arc::new(diagnosis),
                }),
                failure: None,
                failed_looks: self.failed_looks,
            },
            Err(error) => Self {
                is_passed_over: false,
                last_look: self.last_look.clone(),
                failure: Some(format!("{error:#}")),
                failed_looks: self.failed_looks + 1,
            },
        }
    }
}

#[derive(Clone)]
pub(crate) struct Status {
    pub settings: Arc<Settings>,
    /// Why the databases could not be listed, the last time.
    unlisted: Option<String>,
    pub failed_listings: u64,
    /// `None` until they have been listed.
    databases: Option<BTreeMap<String, Database>>,
    /// By when the next look or listing must have ended, one way or the other.
    due: Instant,
}

impl Status {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            unlisted: None,
            failed_listings: 0,
            databases: None,
            due: Instant::now() + settings.patience() + GRACE,
            settings,
        }
    }

    /// By name, without those that are passed over.
    pub(crate) fn watched(&self) -> impl Iterator<Item = (&str, &Database)> {
        let all = self.all().filter(|(_, it)| !it.is_passed_over);
        all.map(|(name, database)| (name.as_str(), database))
    }

    pub(crate) fn passed_over(&self) -> usize {
        self.all().filter(|(_, it)| it.is_passed_over).count()
    }

    /// Why it is not known which databases there are to watch, or why there is none.
    pub(crate) fn failure(&self) -> Option<String> {
        let is_empty = self.databases.is_some() && self.watched().next().is_none();
        let emptiness = || is_empty.then(|| self.settings.scope.emptiness(self.passed_over()));
        self.unlisted.clone().or_else(emptiness)
    }

    /// Returns those that are no longer listed. After a failure, all stay.
    pub(super) fn record_listing(
        &mut self,
        targets: &Result<Vec<Target>>,
    ) -> BTreeMap<String, Database> {
        self.postpone();
        self.unlisted = targets.as_ref().err().map(|error| format!("{error:#}"));
        let Ok(targets) = targets else {
            self.failed_listings += 1;
            return BTreeMap::new();
        };
        let mut before = self.databases.take().unwrap_or_default();
        let entry = |it: &Target| (it.name.clone(), before.remove(&it.name).unwrap_or_default());
        self.databases = Some(targets.iter().map(entry).collect());
        before
    }

    /// `None` if it is no longer listed.
    pub(super) fn for_update(&mut self, name: &str) -> Option<&mut Database> {
        self.postpone();
        self.databases.as_mut()?.get_mut(name)
    }

    /// A thread that is stuck or dead cannot say so itself, so its readers check the time. A
    /// database that waits for its turn is not overdue while other looks end.
    pub(super) fn read_at(mut self, now: Instant) -> Self {
        if now > self.due {
            let overdue = || Some("the next look is overdue".to_owned());
            self.unlisted = overdue();
            for (_, database) in self.databases.iter_mut().flatten() {
                database.failure = overdue();
            }
        }
        self
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Database)> {
        self.databases.iter().flatten()
    }

    fn postpone(&mut self) {
        self.due = Instant::now() + self.settings.interval + self.settings.patience() + GRACE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::watch::testing::{database_after, installed, status_of};
    use anyhow::anyhow;

    #[test]
    fn after_a_failure_the_last_look_is_kept_but_not_current() {
        let database = database_after([Ok(installed()), Err(anyhow!("down"))]);
        assert!(database.current().is_none());
        assert!(database.last_look.is_some());
        assert_eq!(database.failed_looks, 1);
    }

    #[test]
    fn a_look_that_never_ends_counts_as_failing() {
        let status = status_of([("work", database_after([Ok(installed())]))]);
        let is_current_at = |time| {
            let status = status.clone().read_at(time);
            status.watched().any(|(_, it)| it.current().is_some())
        };
        let next_look = Instant::now() + status.settings.interval;
        assert!(is_current_at(next_look));
        assert!(!is_current_at(next_look + Duration::from_secs(60)));
    }

    #[test]
    fn a_failed_listing_keeps_the_databases() {
        let mut status = status_of([("work", database_after([Ok(installed())]))]);
        status.record_listing(&Err(anyhow!("down")));
        assert_eq!(status.failure().unwrap(), "down");
        assert_eq!(status.watched().count(), 1);
    }
}
