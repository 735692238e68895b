//! What `schema_migrations` says of the level, and which of its rows are wrong.

use crate::{
    database::doctor::{
        Damage, Proof,
        catalog::History,
        compare::{self, Subject},
    },
    policy::{
        inventory::{Class, Object},
        realtime::{Expected, HISTORY, MIGRATOR, Record, SCHEMA, SUBSCRIPTION, Versions},
    },
};
use std::ops::RangeInclusive;

/// The level of a schema in which no migration has run.
const START: i64 = 0;

/// What the presence of Realtime's objects shows. It never lowers the level that the history
/// gives, and owners and grants say nothing of the level.
pub(super) struct Evidence {
    /// The migrations that first made something which is there.
    ran: Versions,
    /// Whether something is there that only a Realtime past the known levels has.
    has_later_objects: bool,
}

impl Evidence {
    pub(super) fn of(subject: Subject, record: &Record) -> Self {
        let objects = &subject.found.objects;
        // These two are there before the first migration.
        let is_migrated = |object: &&Object| {
            let table = object.table.as_ref().unwrap_or(&object.name);
            object.class != Class::Schema && table != HISTORY
        };
        // Before Realtime's first boot, a table called `messages` is a user's.
        let has_booted = objects.values().any(|entry| {
            let owner = entry.facts.owner.as_deref();
            let is_realtimes = [Some(MIGRATOR), subject.schema.owner.as_deref()].contains(&owner);
            [HISTORY, SUBSCRIPTION].contains(&entry.object.name.as_str())
                || (entry.object.class == Class::Function && is_realtimes)
        });
        let migrated = objects.keys().filter(is_migrated).filter(|_| has_booted);
        Self {
            ran: migrated.filter_map(|it| record.first_level(it)).collect(),
            has_later_objects: objects.keys().any(|it| record.is_later(it)),
        }
    }

    /// The schema is at this level or past it.
    pub(super) fn least(&self) -> i64 {
        self.ran.last().copied().unwrap_or(START)
    }
}

pub(super) enum Reading {
    Unmigrated,
    Known(Known),
    /// The level is `least` or any later one, known or not.
    Unknown {
        cause: Cause,
        least: i64,
        /// The damage to the history.
        rows: Vec<Damage>,
    },
}

pub(super) enum Cause {
    Absent,
    Unread,
    /// It has no row of a known migration.
    Empty,
    /// It has unknown rows and lacks most of the known ones, as that of a stand-in does.
    Strange,
    /// It has these rows, of migrations that the facts lack.
    Newer(Versions),
}

pub(super) struct Known {
    /// More than one if the history has gaps, or lags behind the objects.
    pub levels: RangeInclusive<i64>,
    pub expected: Expected,
    /// Whether what is not expected cannot be Realtime's.
    pub proof: Proof,
    strays: Vec<Damage>,
    /// Rows that are missing, although this migration or a later one has left its objects.
    lost: Versions,
    /// Rows that are missing, of migrations that may never have run.
    doubted: Versions,
}

impl Known {
    /// The damage to the history. A lost row is proven only if the schema is what the migration
    /// would have left: with the row back, Realtime never runs it.
    pub(super) fn rows(&self, damage: &[Damage]) -> Vec<Damage> {
        let is_whole = damage.iter().all(|it| matches!(it, Damage::Foreign { .. }));
        let mut rows = missing(&self.lost, proof_if(is_whole));
        rows.extend(missing(&self.doubted, Proof::Unproven));
        rows.extend_from_slice(&self.strays);
        rows
    }
}

pub(super) fn read(history: &History, evidence: &Evidence, record: &Record) -> Reading {
    let unknown = |cause, rows| Reading::Unknown {
        cause,
        least: evidence.least(),
        rows,
    };
    let (versions, plausible) = match history {
        History::Absent if evidence.ran.is_empty() => return Reading::Unmigrated,
        History::Absent => return unknown(Cause::Absent, Vec::new()),
        History::Unread { .. } => return unknown(Cause::Unread, Vec::new()),
        History::Read {
            versions,
            plausible,
        } => (versions, plausible),
    };
    let standing = record.standing(versions);
    let Some(level) = standing.level else {
        return unknown(Cause::Empty, foreign(versions, Proof::Unproven));
    };

    // Unless Realtime's own last row looks as it should, the looks of the others prove nothing.
    let (possible, impossible): (Versions, Versions) = (standing.unknown.iter())
        .partition(|it| plausible.contains(it) || !plausible.contains(&level));
    let mut strays = foreign(&impossible, Proof::Proven);
    let newest = record.newest();
    if level == newest && possible.last() > Some(&newest) {
        strays.extend(missing(&standing.skipped, Proof::Unproven));
        return Reading::Unknown {
            cause: Cause::Newer(possible),
            least: newest,
            rows: strays,
        };
    }
    strays.extend(foreign(&possible, Proof::Unproven));

    // Realtime runs its migrations in order, so those before a gap have run, and so have those
    // before one whose objects are there.
    let ran = versions - &standing.unknown;
    let gap = standing.skipped.first().copied().unwrap_or(i64::MAX);
    let before_gap = ran.range(..gap).last().copied().unwrap_or(START);
    let least = before_gap.max(evidence.least().min(level));
    let unlisted: Versions = evidence.ran.range(level + 1..).copied().collect();
    if !standing.unknown.is_empty() && standing.skipped.len() + unlisted.len() > ran.len() {
        return unknown(Cause::Strange, Vec::new());
    }
    let most = if unlisted.is_empty() { level } else { newest };
    let exact = record.expected(&ran).filter(|_| least == most);
    let is_proven = exact.is_some() && possible.is_empty() && !evidence.has_later_objects;
    let (lost, doubted): (Versions, Versions) =
        standing.skipped.iter().partition(|&&it| it <= least);
    Reading::Known(Known {
        levels: least..=most,
        expected: exact.unwrap_or_else(|| record.between(least..=most)),
        proof: proof_if(is_proven),
        strays,
        lost,
        doubted: &doubted | &unlisted,
    })
}

fn proof_if(is_proven: bool) -> Proof {
    if is_proven {
        Proof::Proven
    } else {
        Proof::Unproven
    }
}

fn missing(versions: &Versions, proof: Proof) -> Vec<Damage> {
    compare::migrations(SCHEMA, versions, &Versions::new(), proof)
}

fn foreign(versions: &Versions, proof: Proof) -> Vec<Damage> {
    compare::migrations(SCHEMA, &Versions::new(), versions, proof)
}
