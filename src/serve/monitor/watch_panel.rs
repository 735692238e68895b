//! The top of the status page: am I protected, and is the schema healthy? Each answer is that
//! of the worst database.

use super::{
    Overview,
    status::{age, timestamp},
};
use crate::{
    database::{
        doctor::{Damage, Diagnosis, Kind, Note, NoteKind, Presence, Problem},
        watch::{Database, Status},
    },
    policy::Mode,
};
use askama::Template;
use std::{cmp::Reverse, time::SystemTime};

/// Of problems, and of notes. `doctor` prints them all.
const MOST_SHOWN: usize = 20;

/// Its name is a class of the page's style sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Tone {
    Good,
    /// It looks like a warning, and hides no other database's.
    #[strum(serialize = "warn")]
    Limited,
    Warn,
    Bad,
}

#[derive(Clone, Copy)]
struct Answer {
    tone: Tone,
    headline: &'static str,
    reason: &'static str,
}

impl Tone {
    const fn answer(self, headline: &'static str, reason: &'static str) -> Answer {
        Answer {
            tone: self,
            headline,
            reason,
        }
    }
}

const CANNOT_LOOK: Answer = Tone::Bad.answer(
    "Unknown",
    "The watch cannot look. Traffic does not depend on it.",
);
const NOT_YET: Answer = Tone::Warn.answer("Unknown", "The first look has not ended yet.");

struct Row<'a> {
    name: &'a str,
    database: &'a Database,
    protection: Answer,
    health: Answer,
}

/// Something to show, with the name of its database.
type Named<'a, T> = (&'a str, &'a T);

#[derive(Template)]
#[template(path = "watch_panel.html")]
pub(super) struct Panel<'a> {
    protection: Answer,
    health: Answer,
    status: Option<&'a Status>,
    now: SystemTime,
    /// Worst first.
    rows: Vec<Row<'a>>,
    direct_refusals: Option<u64>,
    problems: Vec<Named<'a, Problem>>,
    notes: Vec<Named<'a, Note>>,
    /// The notes that limit the answer on health.
    unchecked: Vec<Named<'a, Note>>,
}

impl<'a> Panel<'a> {
    pub(super) fn new(overview: &Overview, status: Option<&'a Status>, now: SystemTime) -> Self {
        let row = |(name, database): Named<'a, Database>| Row {
            name,
            database,
            protection: protection_by(overview, database.current()),
            health: health(database),
        };
        let mut rows = Vec::from_iter(status.into_iter().flat_map(Status::watched).map(row));
        rows.sort_by_key(|row| {
            let worse = row.protection.tone.max(row.health.tone);
            let problems = row.database.problems().len();
            Reverse((worse, problems, row.health.tone, row.protection.tone))
        });
        let mut protections = Vec::from_iter(rows.iter().map(|row| row.protection));
        let mut healths = Vec::from_iter(rows.iter().map(|row| row.health));
        if status.is_some_and(|it| it.failure().is_some()) {
            protections.push(protection_by(overview, None));
            healths.push(CANNOT_LOOK);
        }
        let current = rows.iter().filter_map(|row| row.database.current());
        let refusals = current.filter_map(|it| it.backstop.direct_refusals());
        let notes = in_turns(&rows, |it| it.current().map_or(&[], |it| &it.notes));
        Self {
            protection: worst(protections).unwrap_or_else(|| protection_by(overview, None)),
            health: worst(healths).unwrap_or(match status {
                Some(_) => NOT_YET,
                None => Tone::Warn.answer("Not watched", "Set database_url to turn the watch on."),
            }),
            status,
            now,
            direct_refusals: refusals.reduce(u64::saturating_add),
            problems: in_turns(&rows, Database::problems),
            unchecked: (notes.iter().copied())
                .filter(|(_, it)| it.kind == NoteKind::Unchecked)
                .collect(),
            notes,
            rows,
        }
    }
}

/// The first of the worst.
fn worst(answers: Vec<Answer>) -> Option<Answer> {
    answers.into_iter().min_by_key(|it| Reverse(it.tone))
}

/// Each database's first entry, then each one's second, so that none crowds out the others.
fn in_turns<'a, T>(rows: &[Row<'a>], entries: fn(&Database) -> &[T]) -> Vec<Named<'a, T>> {
    let mut numbered = Vec::new();
    for row in rows {
        let named = entries(row.database).iter().map(|entry| (row.name, entry));
        numbered.extend(named.enumerate());
    }
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, named)| named).collect()
}

fn protection_by(overview: &Overview, current: Option<&Diagnosis>) -> Answer {
    let has_schema = overview.rules.policy.configured().next().is_some();
    match overview.rules.mode {
        _ if !has_schema => Tone::Bad.answer("No", "The config protects no schema."),
        _ if current.is_some_and(is_exempt) => Tone::Bad.answer(
            "No",
            "The watched database is among a schema's exempt_databases.",
        ),
        _ if current.is_some_and(is_bypassed) => Tone::Bad.answer(
            "Not fully",
            "A routed service does not come through the guard.",
        ),
        Mode::Audit => Tone::Warn.answer(
            "Only auditing",
            "This guard forwards forbidden statements, and records them.",
        ),
        Mode::Enforce => protection(current),
    }
}

fn is_exempt(diagnosis: &Diagnosis) -> bool {
    let mut problems = diagnosis.problems.iter();
    problems.any(|problem| problem.damage == Damage::Exempt)
}

fn is_bypassed(diagnosis: &Diagnosis) -> bool {
    diagnosis.problems.iter().any(|it| it.kind == Kind::Route)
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
        Tone::Limited.answer(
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

fn health(database: &Database) -> Answer {
    if database.failure.is_some() {
        return CANNOT_LOOK;
    }
    let Some(diagnosis) = database.current() else {
        return NOT_YET;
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
    use crate::database::watch::testing::{database_after, installed, with_problems};
    use anyhow::anyhow;

    fn headlines(database: Database) -> [&'static str; 2] {
        [protection(database.current()), health(&database)].map(|answer| answer.headline)
    }

    #[test]
    fn a_broken_backstop_and_a_damaged_schema_are_told_apart() {
        let after = |diagnosis| headlines(database_after([Ok(diagnosis)]));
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
        let failing = database_after([Ok(installed()), Err(anyhow!("down"))]);
        assert_eq!(headlines(failing), ["Through this guard", "Unknown"]);
        assert_eq!(
            headlines(database_after([])),
            ["Through this guard", "Unknown"]
        );
        let uncompared = database_after([Ok(Diagnosis::default())]);
        assert_eq!(
            headlines(uncompared),
            ["Through this guard only", "Unknown"]
        );
    }
}
