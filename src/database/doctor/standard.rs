//! What a schema is held against: an inventory that was taken of it, or the built-in facts.

use super::{
    Damage, Proof,
    catalog::History,
    compare::{self, Grantees, Subject},
    level, neighbours,
    problem::Assessment,
};
use crate::policy::{
    inventory::{Class, Inventory, Object, PUBLIC, Privilege},
    realtime::{self, API_ROLES, Record},
};
use anyhow::Result;
use std::collections::BTreeSet;

/// All that can be said of a schema that was never seen before.
pub(super) fn built_in(subject: Subject) -> Result<Assessment> {
    if subject.schema.name != realtime::SCHEMA {
        return Ok(Assessment {
            damage: neighbours::evident_damage(subject),
            ..Assessment::default()
        });
    }
    Ok(level::assess(subject, Record::built_in()?))
}

/// How a schema differs from a baseline or from its remembered state.
pub(super) fn differences(subject: Subject, expected: &Inventory) -> Vec<Damage> {
    let proof = proven_if(!may_have_migrated(subject, expected));
    let mut damage = subject.compare(expected, Grantees::All, proof);
    damage
        .retain(|it| !neighbours::is_its_own_work(subject, it) && !lets_read_history(subject, it));
    let (Some(rows), Some(found)) = (&expected.migrations, subject.found.history.versions()) else {
        return damage;
    };
    let is_otherwise_whole = damage.is_empty();
    let name = &subject.schema.name;
    for mut row in compare::migrations(name, rows, found, Proof::Unproven) {
        match &mut row {
            Damage::ForeignMigration { version, proof, .. } => {
                *proof = proven_if(!may_be_the_services(subject, *version));
            }
            // In a database that was restored from an older backup, the last ones have not run.
            Damage::MissingMigration { version, proof, .. } => {
                let has_later = found.range(*version..).any(|it| rows.contains(it));
                let has_run = has_later || is_otherwise_whole;
                *proof = proven_if(has_run && neighbours::whole_row(name, *version).is_some());
            }
            _ => {}
        }
        damage.push(row);
    }
    damage
}

pub(super) fn may_have_migrated(subject: Subject, expected: &Inventory) -> bool {
    match (&expected.migrations, &subject.found.history) {
        (_, History::Absent) => false,
        (Some(rows), History::Read { versions, .. }) => {
            (versions.difference(rows)).any(|it| may_be_the_services(subject, *it))
        }
        _ => true,
    }
}

/// Only of Realtime's rows is it known what they look like.
fn may_be_the_services(subject: Subject, version: i64) -> bool {
    match &subject.found.history {
        History::Read { plausible, .. } if subject.schema.name == realtime::SCHEMA => {
            plausible.contains(&version)
        }
        _ => true,
    }
}

fn proven_if(is_proven: bool) -> Proof {
    if is_proven {
        Proof::Proven
    } else {
        Proof::Unproven
    }
}

/// The grants that the watch's own login needs are no damage.
fn lets_read_history(subject: Subject, damage: &Damage) -> bool {
    let Damage::ExtraGrant(grant) = damage else {
        return false;
    };
    let schema = &subject.schema.name;
    let table = Object::new(Class::Table, schema, neighbours::history_table(schema));
    let entry = subject.found.objects.get(&table);
    let held = entry.and_then(|it| it.facts.grants.get(&grant.grantee));
    let is_needed = match grant.object.class {
        Class::Schema => grant.privileges == BTreeSet::from([Privilege::Usage]),
        _ => grant.object == table,
    };
    let is_api = grant.grantee == PUBLIC || API_ROLES.contains(&grant.grantee.as_str());
    is_needed && !is_api && held == Some(&BTreeSet::from([Privilege::Select]))
}
