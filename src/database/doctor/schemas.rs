//! Examines each protected schema: picks what to compare it with, and words the outcome.

use super::{
    Damage, Diagnosis, Expectation, Note, NoteKind, Proof,
    catalog::{Catalog, Found, History},
    compare::{self, Grantees, Subject},
    level,
    problem::Assessment,
    wording::{self, Rightful},
};
use crate::policy::{
    Policy,
    inventory::{Baseline, Class, Facts, Inventory, Name, Object},
    realtime::{self, Record},
};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};

pub(super) async fn examine(catalog: &Catalog<'_>, expectation: &Expectation) -> Result<Diagnosis> {
    let Expectation { policy, baseline } = expectation;
    let saved = |name: &str| baseline.as_ref()?.schemas.get(name);
    let roles = catalog.roles().await?;
    let mut diagnosis = Diagnosis::default();
    let mut absent = Vec::new();
    for schema in policy.configured() {
        let name = schema.name.as_str();
        let Some(found) = catalog.schema(name).await? else {
            absent.push(name);
            continue;
        };
        let subject = Subject {
            policy,
            schema,
            found: &found,
            roles: &roles,
        };
        let (mut assessment, rightful) = match saved(name) {
            Some(inventory) => (against_baseline(subject, inventory), Rightful::InBaseline),
            None if name == realtime::SCHEMA => (
                level::assess(subject, Record::built_in()?),
                Rightful::Realtimes,
            ),
            None => (without_standard(name), Rightful::InBaseline),
        };
        add_dependents(catalog, &found, &mut assessment.damage).await?;
        check_sequences(catalog, name, &mut assessment).await?;
        let damage = assessment.damage.into_iter();
        (diagnosis.problems).extend(damage.filter_map(|it| wording::problem(it, rightful)));
        diagnosis.notes.extend(assessment.notes);
        diagnosis.notes.extend(unread(name, &found));
        if let Some(standard) = assessment.standard {
            (diagnosis.compared).push(format!("{} with {standard}", Name(name)));
        }
    }
    if absent.len() == policy.configured().count() {
        diagnosis.doubt = absent.first().copied().map(no_schema);
    }
    for name in absent {
        let damage = Damage::Missing {
            object: Object::new(Class::Schema, name, name),
            expected: Facts::default(),
        };
        (diagnosis.problems).extend(wording::problem(damage, Rightful::InBaseline));
    }
    for name in baseline.iter().flat_map(|baseline| baseline.schemas.keys()) {
        if !policy.configured().any(|schema| schema.name == *name) {
            diagnosis.notes.push(unprotected(name));
        }
    }
    Ok(diagnosis)
}

/// Fails rather than leave anything out, since every later look would take the gap for damage.
pub(super) async fn baseline(catalog: &Catalog<'_>, policy: &Policy) -> Result<Baseline> {
    let mut schemas = BTreeMap::new();
    for schema in policy.configured() {
        let Some(found) = catalog.schema(&schema.name).await? else {
            bail!(no_schema(&schema.name));
        };
        if let Some(note) = unread(&schema.name, &found).first() {
            bail!("{}. {}", note.summary, note.remedy);
        }
        schemas.insert(schema.name.clone(), found.into_inventory());
    }
    ensure!(!schemas.is_empty(), "the config protects no schema");
    Ok(Baseline { schemas })
}

fn no_schema(name: &str) -> String {
    format!(
        "it has no schema {}: either the URL names the wrong database, or the schema has been \
         dropped or renamed",
        Name(name)
    )
}

fn against_baseline(subject: Subject, inventory: &Inventory) -> Assessment {
    let mut damage = subject.compare(inventory, Grantees::All, Proof::Proven);
    if let (Some(expected), Some(found)) = (&inventory.migrations, subject.found.history.versions())
    {
        damage.extend(compare::migrations(
            &subject.schema.name,
            expected,
            found,
            Proof::Proven,
        ));
    }
    Assessment {
        damage,
        notes: Vec::new(),
        standard: Some("the baseline".to_owned()),
    }
}

fn without_standard(schema: &str) -> Assessment {
    let note = Note {
        kind: NoteKind::Unchecked,
        object: Name(schema).to_string(),
        summary: format!("nothing says what schema {} should hold", Name(schema)),
        remedy: "Run doctor --save-baseline FILE while it is healthy, and pass --baseline FILE \
            from then on."
            .to_owned(),
    };
    Assessment {
        notes: vec![note],
        ..Assessment::default()
    }
}

fn unprotected(schema: &str) -> Note {
    Note {
        kind: NoteKind::Unchecked,
        object: Name(schema).to_string(),
        summary: format!(
            "the baseline holds schema {}, which the config does not protect",
            Name(schema)
        ),
        remedy: "Pass the --config with which the baseline was saved.".to_owned(),
    }
}

fn unread(schema: &str, found: &Found) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(obstacle) = found.lacks_definitions {
        let what = "the defaults, indexes and other definitions in";
        notes.push(wording::unchecked(Name(schema).to_string(), what, obstacle));
    }
    if let History::Unread { obstacle, .. } = found.history {
        let table = wording::migrations_table(schema);
        notes.push(wording::unchecked(table, "the rows of", obstacle));
    }
    notes
}

async fn add_dependents(catalog: &Catalog<'_>, found: &Found, damage: &mut [Damage]) -> Result<()> {
    let mut addresses = Vec::new();
    let mut lists = Vec::new();
    for damage in damage {
        if let Damage::Foreign {
            object, dependents, ..
        } = damage
            && let Some(entry) = found.objects.get(object)
        {
            addresses.push(entry.address);
            lists.push(dependents);
        }
    }
    for (list, dependents) in lists.into_iter().zip(catalog.dependents(&addresses).await?) {
        *list = dependents;
    }
    Ok(())
}

async fn check_sequences(
    catalog: &Catalog<'_>,
    schema: &str,
    assessment: &mut Assessment,
) -> Result<()> {
    let mut foreign = BTreeSet::new();
    let mut right_names = BTreeMap::new();
    for damage in &assessment.damage {
        match damage {
            Damage::Foreign { object, .. } => {
                foreign.insert(object.clone());
            }
            Damage::Renamed { object, found } => {
                right_names.insert(Some(found.clone()), Some(object.name.clone()));
            }
            _ => {}
        }
    }
    for mut counter in catalog.counters(schema).await? {
        if let Some(table) = right_names.get(&counter.column.table) {
            counter.column.table.clone_from(table);
            counter.sequence.table.clone_from(table);
        }
        let is_of_foreign_table = counter
            .column
            .table()
            .is_some_and(|it| foreign.contains(&it));
        if is_of_foreign_table || foreign.contains(&counter.sequence) {
            continue;
        }
        match catalog.is_behind(&counter).await? {
            Ok(false) => {}
            Ok(true) => assessment.damage.push(Damage::SequenceBehind {
                sequence: counter.sequence,
                column: counter.column,
            }),
            Err(obstacle) => {
                let sequence = counter.sequence.to_string();
                (assessment.notes).push(wording::unchecked(sequence, "the value of", obstacle));
            }
        }
    }
    Ok(())
}
