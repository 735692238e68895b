//! What the looks so far have shown.

use super::Settings;
use crate::database::doctor::{Damage, Diagnosis, Kind, NoteKind, Presence, Problem};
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
    has_seen_backstop: bool,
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
            has_seen_backstop: false,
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

    fn succeed(&mut self, mut diagnosis: Diagnosis) {
        match diagnosis.backstop {
            Presence::Installed { .. } | Presence::Unchecked => self.has_seen_backstop = true,
            Presence::Absent if self.has_seen_backstop => report_lost_backstop(&mut diagnosis),
            Presence::Absent => {}
        }
        self.failure = None;
        self.last_look = Some(Look {
            time: SystemTime::now(),
            diagnosis: Arc::new(diagnosis),
        });
    }
}

/// To a single look, an absent backstop is the operator's choice, and only gets a note.
fn report_lost_backstop(diagnosis: &mut Diagnosis) {
    let absence = (diagnosis.notes).extract_if(.., |note| note.kind == NoteKind::Backstop);
    let how_to_install = absence.last().map(|note| note.remedy).unwrap_or_default();
    let problem = Problem {
        kind: Kind::Backstop,
        object: "backstop".into(),
        summary: "the backstop was installed, and has gone".into(),
        remedy: format!("{how_to_install} If it was removed on purpose, restart the guard."),
        damage: Damage::Backstop,
    };
    diagnosis.problems.insert(0, problem);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::watch::testing::{installed, settings, status_after};
    use anyhow::anyhow;

    fn kinds(status: &Status) -> Vec<Kind> {
        let problems = &status.current().unwrap().problems;
        problems.iter().map(|problem| problem.kind).collect()
    }

    #[test]
    fn a_backstop_that_was_never_there_is_no_problem() {
        let status = status_after([Ok(Diagnosis::default()), Ok(Diagnosis::default())]);
        assert_eq!(kinds(&status), []);
    }

    #[test]
    fn a_backstop_that_has_gone_is_a_problem_until_it_is_back() {
        let gone = status_after([
            Ok(installed()),
            Err(anyhow!("down")),
            Ok(Diagnosis::default()),
            Ok(Diagnosis::default()),
        ]);
        assert_eq!(kinds(&gone), [Kind::Backstop]);
        assert_eq!(kinds(&gone.after(Ok(installed()), &settings())), []);
    }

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
