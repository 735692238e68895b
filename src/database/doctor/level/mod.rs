//! Compares Realtime's schema with the built-in facts, at the level that its history gives.
//!
//! Where the history does not give one level, the schema is compared with all that it may be at.
//! Where a Realtime that the facts do not know may have made it, only [`certain`] damage counts,
//! and the other differences go into notes.

mod certain;
mod history;
mod notes;

use super::{
    Damage, Proof,
    compare::{Grantees, Subject},
    problem::Assessment,
};
use crate::policy::{
    inventory::{Aspect, Class},
    realtime::{Expected, HISTORY, MIGRATOR, Record, SCHEMA},
};
use anyhow::Result;
use history::{Cause, Evidence, Known, Reading};
use std::collections::BTreeSet;

pub(super) fn assess(subject: Subject, record: &Record) -> Assessment {
    let evidence = Evidence::of(subject, record);
    match history::read(&subject.found.history, &evidence, record) {
        Reading::Unmigrated => unmigrated(subject),
        Reading::Known(known) => at_known_level(subject, record, &known),
        Reading::Unknown { cause, least, rows } => {
            let (mut damage, doubtful) = at_any_level_from(least, subject, record);
            damage.extend(rows);
            let mut notes = vec![notes::unknown_level(&cause, record)];
            notes.extend(notes::doubts(doubtful, record));
            Assessment {
                damage,
                notes,
                standard: Some("what holds at every level of Realtime's schema".to_owned()),
            }
        }
    }
}

/// The damage that no migration would do, whatever the history says. Of another schema than
/// Realtime's nothing is known.
pub(super) fn at_every_level(subject: Subject) -> Result<Vec<Damage>> {
    if subject.schema.name != SCHEMA {
        return Ok(Vec::new());
    }
    let record = Record::built_in()?;
    let least = Evidence::of(subject, record).least();
    Ok(at_any_level_from(least, subject, record).0)
}

/// Supabase's image makes the schema, and Realtime fills it when it first connects.
fn unmigrated(subject: Subject) -> Assessment {
    let mut damage = differences(subject, &Expected::default(), Proof::Unproven);
    damage.retain(
        |it| !matches!(it, Damage::Foreign { object, .. } if object.class == Class::Schema),
    );
    Assessment {
        damage,
        notes: vec![notes::unmigrated()],
        standard: Some("an empty schema".to_owned()),
    }
}

fn at_known_level(subject: Subject, record: &Record, known: &Known) -> Assessment {
    let (doubtful, mut damage): (Vec<_>, Vec<_>) =
        (differences(subject, &known.expected, known.proof).into_iter()).partition(|damage| {
            matches!(damage, Damage::Changed { object, aspect: Aspect::Body, .. }
                if known.expected.is_inexact(object))
        });
    for damage in &mut damage {
        if let Damage::Foreign { object, proof, .. } = damage
            && record.has_ever(object)
        {
            *proof = Proof::Unproven;
        }
    }
    damage.extend(known.rows(&damage));
    let standard = match (known.levels.start(), known.levels.end()) {
        (least, most) if least == most => format!("Realtime's schema at migration {least}"),
        (least, most) => format!("Realtime's schema at migrations {least} to {most}"),
    };
    Assessment {
        damage,
        notes: notes::doubts(doubtful, record),
        standard: Some(standard),
    }
}

/// The certain damage, and the other differences.
fn at_any_level_from(least: i64, subject: Subject, record: &Record) -> (Vec<Damage>, Vec<Damage>) {
    let expected = record.between(least..=record.newest());
    let differences = differences(subject, &expected, Proof::Unproven);
    let (mut damage, mut doubtful) = certain::sort(differences, subject, record);
    drop_owners_grants(&mut damage, subject);
    let reading = history::read(
        &subject.found.history,
        &Evidence::of(subject, record),
        record,
    );
    if let Reading::Unknown {
        cause: Cause::Strange,
        ..
    } = reading
    {
        // A stand-in never had all of Realtime's columns.
        let is_absent_column = |it: &mut Damage| matches!(it, Damage::Missing { object, .. } if object.class == Class::Column);
        doubtful.extend(damage.extract_if(.., is_absent_column));
    }
    (damage, doubtful)
}

fn differences(subject: Subject, expected: &Expected, proof: Proof) -> Vec<Damage> {
    let nearest = expected.nearest(|object| Some(&subject.found.objects.get(object)?.facts));
    let mut damage = subject.compare(&nearest, Grantees::Api, proof);
    damage.retain(|damage| !is_variation(damage, subject));
    drop_owners_grants(&mut damage, subject);
    damage
}

/// An owner needs no grant. It lacks one only if the object is to be taken away from it.
fn drop_owners_grants(damage: &mut Vec<Damage>, subject: Subject) {
    let taken_over = damage.iter().filter_map(|it| match it {
        Damage::Owner { object, .. } => Some(object.clone()),
        _ => None,
    });
    let taken_over = BTreeSet::from_iter(taken_over);
    damage.retain(|it| {
        let Damage::MissingGrant(grant) = it else {
            return true;
        };
        let entry = subject.found.objects.get(&grant.object);
        let owner = entry.and_then(|it| it.facts.owner.as_ref());
        owner != Some(&grant.grantee) || taken_over.contains(&grant.object)
    });
}

/// Whether healthy installations differ in this in ways that the facts do not hold.
fn is_variation(damage: &Damage, subject: Subject) -> bool {
    match damage {
        // Outside Supabase, Realtime logs in as some other role.
        Damage::Owner { expected, .. } => expected == MIGRATOR && !subject.roles.contains(MIGRATOR),
        // Realtime's dumps give it a default, and the facts do not hold every release's dump.
        Damage::Changed {
            object,
            aspect: Aspect::Default,
            ..
        } => object.table.as_deref() == Some(HISTORY) && object.name == "inserted_at",
        _ => false,
    }
}

#[cfg(test)]
mod tests;
