//! What the looks so far have shown.

use super::Settings;
use crate::database::doctor::Diagnosis;
use anyhow::Result;
use std::{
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

#[derive(Clone, Debug)]
pub(crate) struct Status {
    /// The URL, without its password.
    pub database: String,
    /// It outlasts later failures, and so may be out of date: see [`Self::current`].
    pub last_look: Option<Look>,
    /// Why the latest look failed, if it did.
    pub failure: Option<String>,
    pub failed_looks: u64,
    /// By when the next look must have ended, one way or the other.
    due: Instant,
}

impl Status {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            database: settings.url.to_string(),
            last_look: None,
            failure: None,
            failed_looks: 0,
            due: Instant::now() + settings.patience() + GRACE,
        }
    }

    /// What the latest look found, unless it failed.
    pub(crate) fn current(&self) -> Option<&Diagnosis> {
        let look = self.last_look.as_ref().filter(|_| self.failure.is_none())?;
        Some(&look.diagnosis)
    }

    pub(crate) fn after(&self, outcome: Result<Diagnosis>, settings: &Settings) -> Self {
        let mut next = self.clone();
        next.due = Instant::now() + settings.interval + settings.patience() + GRACE;
        let outcome = match self.last_look {
            Some(_) => outcome,
            None => outcome.and_then(Diagnosis::unless_in_doubt),
        };
        match outcome {
            Ok(diagnosis) => next.succeed(diagnosis),
            Err(error) => {
                next.failure = Some(format!("{error:#}"));
                next.failed_looks += 1;
            }
        }
        next
    }

    /// A thread that is stuck or dead cannot say so itself, so its readers check the time.
    pub(super) fn read_at(mut self, now: Instant) -> Self {
        if now > self.due {
            self.failure = Some("the next look is overdue".into());
        }
        self
    }

    fn succeed(&mut self, diagnosis: Diagnosis) {
        self.failure = None;
        self.last_look = Some(Look {
            time: SystemTime::now(),
            diagnosis: Arc::new(diagnosis),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::watch::testing::{installed, settings, status_after};
    use anyhow::anyhow;

    #[test]
    fn after_a_failure_the_last_look_is_kept_but_not_current() {
        let status = status_after([Ok(installed()), Err(anyhow!("down"))]);
        assert!(status.current().is_none());
        assert!(status.last_look.is_some());
        assert_eq!(status.failed_looks, 1);
    }

    #[test]
    fn a_look_that_never_ends_counts_as_failing() {
        let status = status_after([Ok(installed())]);
        let next_look = Instant::now() + settings().interval;
        assert!(status.clone().read_at(next_look).current().is_some());
        let much_later = next_look + Duration::from_secs(60);
        assert!(status.read_at(much_later).current().is_none());
    }
}
