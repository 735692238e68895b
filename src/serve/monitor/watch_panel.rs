//! The top of the status page: am I protected, and is the schema healthy?

use super::Overview;
use crate::{
    database::{
        doctor::{Damage, Diagnosis, Kind, Note, NoteKind, Presence, Problem},
        watch::Status,
    },
    policy::Mode,
};
use askama::Template;

/// Of problems, and of notes. `doctor` prints them all.
const MOST_SHOWN: usize = 20;

/// Its name is a class of the page's style sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Tone {
    Good,
    Warn,
    Bad,
}

struct Answer {
    tone: Tone,
    headline: &'static str,
    reason: &'static str,
}

impl Tone {
    fn answer(self, headline: &'static str, reason: &'static str) -> Answer {
        Answer {
            tone: self,
            headline,
            reason,
        }
    }
}

#[derive(Template)]
#[template(path = "watch_panel.html")]
pub(super) struct Panel<'a> {
    protection: Answer,
    health: Answer,
    status: Option<&'a Status>,
    direct_refusals: Option<u64>,
    /// Those of the last look that succeeded, even if later ones have failed.
    problems: &'a [Problem],
    notes: &'a [Note],
    /// The notes that limit the answer on health.
    unchecked: Vec<&'a Note>,
}

impl<'a> Panel<'a> {
    pub(super) fn new(overview: &Overview, status: Option<&'a Status>) -> Self {
        let current = status.and_then(Status::current);
        let last_look = status.and_then(|status| status.last_look.as_ref());
        let has_schema = overview.rules.policy.configured().next().is_some();
        let notes = current.map_or(&[][..], |diagnosis| &diagnosis.notes);
        Self {
            protection: match overview.rules.mode {
                _ if !has_schema => Tone::Bad.answer("No", "The config protects no schema."),
                _ if current.is_some_and(is_exempt) => Tone::Bad.answer(
                    "No",
                    "The watched database is among a schema's exempt_databases.",
                ),
                Mode::Audit => Tone::Warn.answer(
                    "Only auditing",
                    "This guard forwards forbidden statements, and records them.",
                ),
                Mode::Enforce => protection(current),
            },
            health: health(status),
            status,
            direct_refusals: current.and_then(|diagnosis| match diagnosis.backstop {
                Presence::Installed {
                    direct_refusals, ..
                } => direct_refusals,
                Presence::Absent | Presence::Unchecked => None,
            }),
            problems: last_look.map_or(&[], |look| &look.diagnosis.problems),
            notes,
            unchecked: notes
                .iter()
                .filter(|it| it.kind == NoteKind::Unchecked)
                .collect(),
        }
    }
}

fn is_exempt(diagnosis: &Diagnosis) -> bool {
    let mut problems = diagnosis.problems.iter();
    problems.any(|problem| problem.damage == Damage::Exempt)
}

/// For a guard that enforces.
fn protection(current: Option<&Diagnosis>) -> Answer {
    let Some(diagnosis) = current.filter(|it| it.backstop != Presence::Unchecked) else {
        return Tone::Warn.answer(
            "Through this guard",
            "Whether the backstop covers direct connections is not known.",
        );
    };
    let mut problems = diagnosis.problems.iter();
    let mut notes = diagnosis.notes.iter();
    if problems.any(|problem| problem.kind == Kind::Backstop) {
        Tone::Bad.answer(
            "Not fully",
            "This guard enforces, but the backstop has a problem.",
        )
    } else if diagnosis.backstop == Presence::Absent {
        Tone::Warn.answer(
            "Through this guard only",
            "The backstop is not installed, so direct connections are not covered.",
        )
    } else if let Presence::Installed {
        mode: Mode::Audit, ..
    } = diagnosis.backstop
    {
        Tone::Warn.answer(
            "Through this guard only",
            "The backstop is in audit mode, so it refuses nothing.",
        )
    } else if notes.any(|note| note.kind == NoteKind::Backstop) {
        Tone::Warn.answer(
            "Protected, with limits",
            "This guard enforces, and the backstop is installed. The notes say what it leaves open.",
        )
    } else {
        Tone::Good.answer(
            "Protected",
            "This guard enforces, and the backstop is whole.",
        )
    }
}

fn health(status: Option<&Status>) -> Answer {
    let Some(status) = status else {
        return Tone::Warn.answer("Not watched", "Set database_url to turn the watch on.");
    };
    if status.failure.is_some() {
        return Tone::Bad.answer(
            "Unknown",
            "The watch cannot look. Traffic does not depend on it.",
        );
    }
    let Some(diagnosis) = status.current() else {
        return Tone::Warn.answer("Unknown", "The first look has not ended yet.");
    };
    let mut problems = diagnosis.problems.iter();
    if problems.any(|problem| problem.kind.is_damage()) {
        Tone::Bad.answer("Damaged", "Each problem is below, with its remedy.")
    } else if diagnosis.compared.is_empty() {
        Tone::Warn.answer("Unknown", "No schema could be compared. The notes say why.")
    } else {
        Tone::Good.answer("Healthy", "The watch found no damage in what it can read.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::watch::testing::{installed, status_after, with_problems};
    use anyhow::anyhow;

    fn headlines(status: Status) -> [&'static str; 2] {
        [protection(status.current()), health(Some(&status))].map(|answer| answer.headline)
    }

    #[test]
    fn a_broken_backstop_and_a_damaged_schema_are_told_apart() {
        let after = |diagnosis| headlines(status_after([Ok(diagnosis)]));
        assert_eq!(after(installed()), ["Protected", "Healthy"]);
        assert_eq!(
            after(with_problems(Kind::Backstop, &["a"])),
            ["Not fully", "Healthy"]
        );
        assert_eq!(
            after(with_problems(Kind::Owner, &["a"])),
            ["Protected", "Damaged"]
        );
    }

    #[test]
    fn a_backstop_that_could_not_be_checked_is_not_called_whole() {
        let diagnosis = Diagnosis {
            backstop: Presence::Unchecked,
            ..installed()
        };
        assert_eq!(protection(Some(&diagnosis)).headline, "Through this guard");
    }

    #[test]
    fn a_backstop_that_only_audits_is_no_protection() {
        let diagnosis = Diagnosis {
            backstop: Presence::Installed {
                direct_refusals: None,
                mode: Mode::Audit,
            },
            ..installed()
        };
        assert_eq!(
            protection(Some(&diagnosis)).headline,
            "Through this guard only"
        );
    }

    #[test]
    fn a_schema_is_not_called_healthy_unless_the_latest_look_compared_it() {
        let failing = status_after([Ok(installed()), Err(anyhow!("down"))]);
        assert_eq!(headlines(failing), ["Through this guard", "Unknown"]);
        assert_eq!(
            headlines(status_after([])),
            ["Through this guard", "Unknown"]
        );
        let uncompared = status_after([Ok(Diagnosis::default())]);
        assert_eq!(
            headlines(uncompared),
            ["Through this guard only", "Unknown"]
        );
    }
}
