//! How the watch's status differs from what the channel was told. Comparing states needs no queue,
//! and damage that comes and goes between two messages makes none.

use crate::database::{
    doctor::{Diagnosis, Kind, Problem},
    watch::{Database, Status},
};
use serde::Serialize;
use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Change {
    /// `None` for the whole server.
    pub database: Option<String>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Event {
    Problem(Problems),
    Cleared(Problems),
    CannotLook {
        cause: String,
    },
    LooksAgain,
    /// Of the backstop, on connections that do not go through a guard.
    DirectFindings {
        count: u64,
    },
}

/// All of one kind, with the first as an example.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Problems {
    pub kind: Kind,
    pub count: u64,
    pub object: String,
    pub summary: String,
}

#[derive(Default)]
pub(super) struct Told {
    cannot_list: bool,
    databases: BTreeMap<String, Known>,
}

#[derive(Default)]
struct Known {
    /// It stands while looks fail, so that a failure clears nothing.
    diagnosis: Arc<Diagnosis>,
    cannot_look: bool,
    /// The failed looks that a failure of the whole server accounts for.
    excused_looks: u64,
    untold_direct_findings: u64,
}

impl Told {
    /// The changes, which from now on count as told. Bad news comes first.
    pub(super) fn catch_up(&mut self, status: Option<&Status>) -> Vec<Change> {
        let Some(status) = status else {
            *self = Self::default();
            return Vec::new();
        };
        let failure = status.failure();
        let watched: HashSet<&str> = status.watched().map(|(name, _)| name).collect();
        if failure.is_none() && watched.is_empty() {
            // The databases have not been listed yet.
            return Vec::new();
        }
        let mut changes = Vec::new();
        if let Some(event) = sight(&mut self.cannot_list, failure.as_ref()) {
            changes.push(Change {
                database: None,
                event,
            });
        }
        for (name, database) in status.watched() {
            let known = self.databases.entry(name.to_owned()).or_default();
            if self.cannot_list {
                known.excused_looks = database.failed_looks;
            }
            changes.extend(known.catch_up(database).into_iter().map(|event| Change {
                database: Some(name.to_owned()),
                event,
            }));
        }
        self.databases
            .retain(|name, _| self.cannot_list || watched.contains(name.as_str()));
        changes.sort_by_key(|it| matches!(it.event, Event::Cleared(_) | Event::LooksAgain));
        changes
    }

    pub(super) fn take_direct_findings(&mut self) -> impl Iterator<Item = Change> {
        self.databases.iter_mut().filter_map(|(name, known)| {
            let count = std::mem::take(&mut known.untold_direct_findings);
            (count > 0).then(|| Change {
                database: Some(name.clone()),
                event: Event::DirectFindings { count },
            })
        })
    }
}

impl Known {
    fn catch_up(&mut self, database: &Database) -> Vec<Event> {
        let mut events = Vec::new();
        let is_failing = database.failure.is_some() && database.failed_looks != self.excused_looks;
        if is_failing || database.current().is_some() {
            events.extend(sight(&mut self.cannot_look, database.failure.as_ref()));
        }
        let Some(look) = &database.last_look else {
            return events;
        };
        let after = &look.diagnosis;
        let before = std::mem::replace(&mut self.diagnosis, Arc::clone(after));
        if !Arc::ptr_eq(&before, after) {
            events.extend(only_in(&after.problems, &before.problems).map(Event::Problem));
            events.extend(only_in(&before.problems, &after.problems).map(Event::Cleared));
            let counts = [&before, after].map(|it| it.backstop.direct_refusals());
            if let [Some(before), Some(after)] = counts {
                self.untold_direct_findings += after.saturating_sub(before);
            }
        }
        events
    }
}

/// A failure is told once, however its cause changes.
fn sight(was_failing: &mut bool, failure: Option<&String>) -> Option<Event> {
    match (std::mem::replace(was_failing, failure.is_some()), failure) {
        (false, Some(cause)) => Some(Event::CannotLook {
            cause: cause.clone(),
        }),
        (true, None) => Some(Event::LooksAgain),
        _ => None,
    }
}

fn only_in(these: &[Problem], others: &[Problem]) -> impl Iterator<Item = Problems> + use<> {
    let others: HashSet<&String> = others.iter().map(|it| &it.summary).collect();
    let mut kinds = BTreeMap::new();
    for problem in these.iter().filter(|it| !others.contains(&it.summary)) {
        let first = || Problems {
            kind: problem.kind,
            count: 0,
            object: problem.object.clone(),
            summary: problem.summary.clone(),
        };
        kinds.entry(problem.kind).or_insert_with(first).count += 1;
    }
    kinds.into_values()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::{
        doctor::Presence,
        watch::testing::{database_after, installed, status_of, with_problems},
    };
    use anyhow::{Result, anyhow};

    fn after(told: &mut Told, look: Result<Diagnosis>) -> Vec<String> {
        let status = status_of([("work", database_after([look]))]);
        let word = |change: Change| match change.event {
            Event::Problem(it) => format!("+{} {}", it.count, it.summary),
            Event::Cleared(it) => format!("-{} {}", it.count, it.summary),
            other => format!("{other:?}"),
        };
        told.catch_up(Some(&status)).into_iter().map(word).collect()
    }

    #[test]
    fn a_problem_is_told_when_it_comes_and_goes_and_a_failure_clears_none() {
        let told = &mut Told::default();
        let owner = |summaries: &[&str]| Ok(with_problems(Kind::Owner, summaries));
        assert_eq!(after(told, owner(&["a", "b"])), ["+2 a"]);
        assert_eq!(after(told, owner(&["a", "b"])), [""; 0]);
        let down = r#"CannotLook { cause: "down" }"#;
        assert_eq!(after(told, Err(anyhow!("down"))), [down]);
        assert_eq!(after(told, Err(anyhow!("starting"))), [""; 0]);
        let changes = after(told, owner(&["b", "c"]));
        assert_eq!(changes, ["+1 c", "LooksAgain", "-1 a"]);
    }

    #[test]
    fn direct_findings_are_counted_from_the_first_look() {
        let told = &mut Told::default();
        for count in [7, 9, 10] {
            let backstop = Presence::Installed {
                direct_refusals: Some(count),
                mode: Default::default(),
            };
            let look = Diagnosis {
                backstop,
                ..installed()
            };
            assert_eq!(after(told, Ok(look)), [""; 0]);
        }
        let events: Vec<_> = told.take_direct_findings().map(|it| it.event).collect();
        assert_eq!(events, [Event::DirectFindings { count: 3 }]);
    }
}
