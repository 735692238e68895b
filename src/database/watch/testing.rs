//! Statuses for unit tests.

use super::{Settings, Status};
use crate::{
    database::doctor::{Damage, Diagnosis, Expectation, Kind, Presence, Problem},
    policy::Mode,
};
use anyhow::Result;
use std::time::Duration;

pub(crate) fn settings() -> Settings {
    Settings {
        fallbacks: Default::default(),
        url: "postgres://onlooker@localhost/work".parse().unwrap(),
        interval: Duration::from_secs(30),
        expectation: Expectation::default(),
    }
}

pub(crate) fn status_after(outcomes: impl IntoIterator<Item = Result<Diagnosis>>) -> Status {
    let settings = settings();
    let look = |status: Status, outcome| status.after(outcome, &settings);
    outcomes.into_iter().fold(Status::new(&settings), look)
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
