//! Statuses for unit tests.

use super::{Database, Settings, Status};
use crate::{
    database::{
        databases::{Scope, Target},
        doctor::{Damage, Diagnosis, Expectation, Kind, Presence, Problem},
    },
    policy::Mode,
};
use anyhow::Result;
use std::{sync::Arc, time::Duration};

pub(crate) fn status_of<const N: usize>(databases: [(&str, Database); N]) -> Status {
    let scope = Scope {
        url: "postgres://onlooker@localhost/work".parse().unwrap(),
        databases: Some("*".parse().unwrap()),
    };
    let targets = databases
        .iter()
        .map(|(name, _)| Target::of(&scope.url.in_database(name)));
    let targets = targets.collect();
    let mut status = Status::new(Arc::new(Settings {
        scope,
        fallbacks: Default::default(),
        interval: Duration::from_secs(30),
        expectation: Expectation::default(),
    }));
    status.record_listing(&Ok(targets));
    for (name, database) in databases {
        *status.for_update(name).unwrap() = database;
    }
    status
}

pub(crate) fn database_after(outcomes: impl IntoIterator<Item = Result<Diagnosis>>) -> Database {
    let look = |database: Database, outcome: Result<_>| database.after(outcome.map(Some));
    outcomes.into_iter().fold(Database::default(), look)
}

/// A healthy database with the backstop.
pub(crate) fn installed() -> Diagnosis {
    Diagnosis {
        backstop: Presence::Installed {
            direct_refusals: Some(0),
            mode: Mode::Enforce,
        },
        compared: vec!["realtime with the baseline".into()],
        ..Diagnosis::default()
    }
}

pub(crate) fn with_problems(kind: Kind, summaries: &[&str]) -> Diagnosis {
    let problem = |summary: &&str| Problem {
        kind,
        object: "realtime".into(),
        summary: summary.to_string(),
        remedy: String::new(),
        damage: Damage::Backstop,
    };
    Diagnosis {
        problems: summaries.iter().map(problem).collect(),
        ..installed()
    }
}
