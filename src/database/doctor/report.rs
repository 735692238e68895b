//! What a run found in each database, as text for people, as JSON or as one repair script.

use super::{Diagnosis, Note, Presence, Problem};
use crate::{
    database::databases::{Scope, Target},
    policy::Mode,
    text::printable,
};
use anyhow::{Result, ensure};
use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) enum Outcome {
    Examined {
        diagnosis: Diagnosis,
        /// Empty unless it was asked for.
        repair: String,
    },
    Failed(anyhow::Error),
    Exempt,
    NoProtectedSchema,
}

/// In the order of the databases' names.
pub(super) struct Report(Vec<(Target, Outcome)>);

impl Report {
    /// Fails where there is nothing to report: the only database failed, or all were passed over.
    pub(super) fn new(scope: &Scope, mut outcomes: Vec<(Target, Outcome)>) -> Result<Self> {
        if scope.databases.is_none()
            && let Some((_, Outcome::Failed(error))) =
                outcomes.pop_if(|(_, it)| matches!(it, Outcome::Failed(_)))
        {
            return Err(error);
        }
        outcomes.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        let report = Self(outcomes);
        let passed_over = report.passed_over();
        ensure!(passed_over < report.0.len(), scope.emptiness(passed_over));
        Ok(report)
    }

    /// A database that could not be examined is worse than any problem.
    pub(super) fn is_healthy(&self) -> Result<bool> {
        let failures = Vec::from_iter(self.failures());
        ensure!(failures.is_empty(), failures.join("\nerror: "));
        Ok(self.diagnoses().all(|(_, it)| it.problems.is_empty()))
    }

    pub(super) fn repair(&self) -> String {
        let mut parts = Vec::new();
        for (target, outcome) in &self.0 {
            let name = printable(&target.name);
            parts.push(match outcome {
                Outcome::Examined { repair, .. } if target.is_matched => {
                    format!("-- Database {name}\n{repair}")
                }
                Outcome::Examined { repair, .. } => repair.clone(),
                Outcome::Failed(_) => {
                    format!("-- Database {name}\n-- NOT REPAIRED: it could not be examined.\n")
                }
                Outcome::Exempt | Outcome::NoProtectedSchema => continue,
            });
        }
        parts.join("\n")
    }

    fn diagnoses(&self) -> impl Iterator<Item = (&Target, &Diagnosis)> {
        self.0.iter().filter_map(|(target, outcome)| match outcome {
            Outcome::Examined { diagnosis, .. } => Some((target, diagnosis)),
            _ => None,
        })
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(target, outcome)| match outcome {
            Outcome::Failed(error) => Some(printable(&format!("{}{error:#}", target.prefix()))),
            _ => None,
        })
    }

    fn passed_over(&self) -> usize {
        let outcomes = self.0.iter().map(|(_, outcome)| outcome);
        outcomes
            .filter(|it| matches!(it, Outcome::Exempt | Outcome::NoProtectedSchema))
            .count()
    }
}

impl Format {
    pub(super) fn render(self, report: &Report) -> Result<String> {
        match self {
            Self::Text => Ok(text(report)),
            Self::Json => Ok(serde_json::to_string_pretty(&Document::new(report))? + "\n"),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    problems: Vec<Located<'a, Problem>>,
    notes: Vec<Located<'a, Note>>,
    databases: Vec<Database<'a>>,
}

#[derive(Serialize)]
struct Located<'a, T> {
    database: &'a str,
    #[serde(flatten)]
    entry: &'a T,
}

#[derive(Serialize)]
struct Database<'a> {
    name: &'a str,
    #[serde(flatten)]
    status: Status,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Status {
    Examined { backstop: Backstop },
    Failed { error: String },
    Exempt,
    NoProtectedSchema,
}

#[derive(Serialize)]
struct Backstop {
    installed: bool,
    /// `None` also for a broken one, and for a later release's.
    mode: Option<Mode>,
}

impl From<Presence> for Backstop {
    fn from(presence: Presence) -> Self {
        Self {
            installed: presence != Presence::Absent,
            mode: match presence {
                Presence::Installed { mode, .. } => Some(mode),
                Presence::Absent | Presence::Unchecked | Presence::Broken { .. } => None,
            },
        }
    }
}

impl<'a> Document<'a> {
    fn new(report: &'a Report) -> Self {
        let mut document = Self {
            version: 1,
            problems: Vec::new(),
            notes: Vec::new(),
            databases: Vec::new(),
        };
        for (Target { name, .. }, outcome) in &report.0 {
            let status = match outcome {
                Outcome::Examined { diagnosis, .. } => {
                    document.problems.extend(located(name, &diagnosis.problems));
                    document.notes.extend(located(name, &diagnosis.notes));
                    Status::Examined {
                        backstop: diagnosis.backstop.into(),
                    }
                }
                Outcome::Failed(error) => Status::Failed {
                    error: format!("{error:#}"),
                },
                Outcome::Exempt => Status::Exempt,
                Outcome::NoProtectedSchema => Status::NoProtectedSchema,
            };
            document.databases.push(Database { name, status });
        }
        document
    }
}

fn located<'a, T>(database: &'a str, entries: &'a [T]) -> impl Iterator<Item = Located<'a, T>> {
    entries.iter().map(move |entry| Located { database, entry })
}

fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for (target, diagnosis) in report.diagnoses() {
        let place = target.prefix();
        for problem in &diagnosis.problems {
            lines.push(format!(
                "problem[{}]: {place}{}",
                problem.kind, problem.summary
            ));
            lines.push(format!("  {}", problem.remedy));
            lines.push(String::new());
        }
        for note in &diagnosis.notes {
            lines.push(format!("note[{}]: {place}{}", note.kind, note.summary));
            lines.push(format!("  {}", note.remedy));
            lines.push(String::new());
        }
    }
    for (target, outcome) in &report.0 {
        let place = target.prefix();
        lines.extend(summary(outcome).iter().map(|line| format!("{place}{line}")));
    }
    if report.0.len() > 1 {
        let troubled = report.diagnoses().filter(|(_, it)| !it.problems.is_empty());
        lines.push(format!(
            "Of {} databases: {} with problems, {} not examined, {} passed over.",
            report.0.len(),
            troubled.count(),
            report.failures().count(),
            report.passed_over()
        ));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn summary(outcome: &Outcome) -> Vec<String> {
    let diagnosis = match outcome {
        Outcome::Examined { diagnosis, .. } => diagnosis,
        Outcome::Failed(_) => return vec!["Not examined; the error follows.".into()],
        Outcome::Exempt => return vec!["Passed over: it is in exempt_databases.".into()],
        Outcome::NoProtectedSchema => {
            return vec!["Passed over: it has no protected schema.".into()];
        }
    };
    let compared = diagnosis.compared.iter();
    let mut lines = Vec::from_iter(compared.map(|it| format!("Compared {it}.")));
    let count = match diagnosis.problems.len() {
        0 => "No problems".to_owned(),
        1 => "1 problem".to_owned(),
        count => format!("{count} problems"),
    };
    let backstop = match diagnosis.backstop {
        Presence::Absent => "not installed",
        Presence::Unchecked => "installed, but was not checked",
        Presence::Broken { .. } => "installed, but is not whole",
        Presence::Installed { mode, .. } => match mode {
            Mode::Audit => "installed, in audit mode",
            Mode::Enforce => "installed",
        },
    };
    lines.push(format!("{count}. The backstop is {backstop}."));
    lines
}
