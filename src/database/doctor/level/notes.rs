//! What to say of all that the facts could not decide.

use super::history::Cause;
use crate::{
    database::doctor::{
        Damage, Note, NoteKind,
        wording::{self, Rightful},
    },
    policy::realtime::{HISTORY, Record, SCHEMA},
};
use std::collections::BTreeSet;

const KEEP_STATE: &str = "To have every later change reported, give doctor and the guard a \
    --state-dir, or use a baseline.";

fn note(summary: String, remedy: String) -> Note {
    Note {
        kind: NoteKind::UnknownLevel,
        object: SCHEMA.to_owned(),
        summary,
        remedy,
    }
}

pub(super) fn unmigrated() -> Note {
    note(
        "schema realtime holds none of Realtime's tables".to_owned(),
        "Realtime makes them when it first connects to this database.".to_owned(),
    )
}

pub(super) fn unknown_level(cause: &Cause, record: &Record) -> Note {
    let table = format!("{SCHEMA}.{HISTORY}");
    let (reason, remedy) = match cause {
        Cause::Absent => (
            "is missing".to_owned(),
            "Restore the table, with its rows, from a backup.".to_owned(),
        ),
        Cause::Unread => (
            "could not be read".to_owned(),
            format!(
                "Look as a login that may read it. A superuser can grant USAGE on schema {SCHEMA} \
                 and SELECT on {table} to this one."
            ),
        ),
        Cause::Empty => (
            "lists none of Realtime's migrations".to_owned(),
            "If Realtime is starting for the first time, look again when it is up. If not, restore \
             the rows from a backup before it next starts, or it will run every migration again."
                .to_owned(),
        ),
        Cause::Strange => (
            "lacks most of Realtime's migrations, and lists others".to_owned(),
            format!(
                "If Realtime made this schema, restore the rows from a backup before it next \
                 starts. {KEEP_STATE}"
            ),
        ),
        Cause::Newer(versions) => (
            format!(
                "has version {}, and this release knows Realtime up to {}",
                wording::list(&Vec::from_iter(versions.iter().map(i64::to_string))),
                record.newest()
            ),
            format!(
                "If Realtime did not write such a row, delete it. Otherwise use a release that \
                 knows this level. {KEEP_STATE}"
            ),
        ),
    };
    let summary = format!(
        "{table} {reason}, so only what holds at every level was checked: not function bodies, \
         column types and defaults, indexes or constraints"
    );
    note(summary, remedy)
}

/// The differences that may be Realtime's doing.
pub(super) fn doubts(differences: Vec<Damage>, record: &Record) -> Vec<Note> {
    let mut unheard_of = BTreeSet::new();
    let mut differing = BTreeSet::new();
    for damage in differences {
        let list = match &damage {
            Damage::Foreign { object, .. } if record.is_later(object) => continue,
            Damage::Foreign { object, .. } if !record.has_ever(object) => &mut unheard_of,
            _ => &mut differing,
        };
        list.extend(wording::problem(damage, Rightful::Realtimes).map(|it| it.object));
    }
    let lists = [
        (
            wording::list(&Vec::from_iter(unheard_of)),
            "no Realtime that this release knows has had these",
            "If they are yours, move them to a schema of your own.",
        ),
        (
            // All are named, since any may be the damaged one. The facts bound their number.
            Vec::from_iter(differing).join(", "),
            "these differ from what this release knows, which may be Realtime's doing",
            "If somebody changed them, restore them from a backup.",
        ),
    ];
    let filled = lists
        .into_iter()
        .filter(|(objects, ..)| !objects.is_empty());
    filled
        .map(|(objects, what, advice)| {
            note(
                format!("{what}: {objects}"),
                format!("{advice} {KEEP_STATE}"),
            )
        })
        .collect()
}
