//! Examines each protected schema: picks what to compare it with, and words the outcome.

use super::{
    Damage, Expectation, Note, NoteKind,
    catalog::{Catalog, Found, History, Obstacle},
    compare::Subject,
    level,
    look::{Look, Looker},
    problem::Assessment,
    standard,
    state::{self, Followed, Memory},
    wording::{self, Rightful},
};
use crate::policy::{
    Policy,
    inventory::{Baseline, Class, Facts, Name, Object},
    realtime,
};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};

pub(super) async fn examine(
    catalog: &Catalog<'_>,
    expectation: &Expectation,
    memory: &Memory,
    looker: Looker,
) -> Result<Look> {
    let Expectation {
        policy, baseline, ..
    } = expectation;
    let saved = |name: &str| baseline.as_ref()?.schemas.get(name);
    let roles = catalog.roles().await?;
    let mut look = Look {
        memory: memory.clone(),
        ..Look::default()
    };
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
        let mut assessment = match saved(name) {
            Some(inventory) => Assessment {
                damage: standard::differences(subject, inventory),
                notes: Vec::new(),
                standard: Some("the baseline".to_owned()),
            },
            None => against_memory(subject, looker, &mut look)?,
        };
        let rightful = match saved(name) {
            Some(_) => Rightful::InBaseline,
            None if name == realtime::SCHEMA => Rightful::Realtimes,
            None => Rightful::Services,
        };
        let is_followed = saved(name).is_none() && look.memory.schemas.contains_key(name);
        add_dependents(catalog, &found, &mut assessment.damage).await?;
        check_sequences(catalog, name, &mut assessment).await?;
        let diagnosis = &mut look.diagnosis;
        for damage in assessment.damage {
            let may_be_deliberate = is_followed && state::can_accept(&damage);
            if let Some(mut problem) = wording::problem(damage, rightful) {
                if may_be_deliberate {
                    problem.remedy += how_to_accept(expectation, looker);
                }
                diagnosis.problems.push(problem);
            }
        }
        diagnosis.notes.extend(assessment.notes);
        diagnosis.notes.extend(unread(name, &found));
        if let Some(standard) = assessment.standard {
            (diagnosis.compared).push(format!("{} with {standard}", Name(name)));
        }
        look.schemas.insert(name.to_owned(), found);
    }
    let diagnosis = &mut look.diagnosis;
    let was_seen = absent.iter().any(|it| memory.schemas.contains_key(*it));
    if look.schemas.is_empty() && !was_seen {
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
    Ok(look)
}

/// The built-in facts judge what was there before the first look, and the state all that follows.
fn against_memory(subject: Subject, looker: Looker, look: &mut Look) -> Result<Assessment> {
    let name = &subject.schema.name;
    let mut assessment = standard::built_in(subject)?;
    let before = look.memory.schemas.remove(name);
    if before.is_some() {
        assessment.damage.extend(level::at_every_level(subject)?);
    }
    let Followed {
        damage,
        remembered,
        learned,
    } = state::follow(subject, before.as_ref(), assessment.damage);
    assessment.damage = damage;
    (look.learned).extend(learned.into_iter().filter_map(wording::learned));
    if before.is_some() && !subject.found.lacks_history() {
        assessment
            .notes
            .retain(|it| it.kind != NoteKind::UnknownLevel);
    }
    let is_followed = before.is_some() || looker == Looker::Watch && remembered.is_some();
    if is_followed {
        assessment.standard = Some("its last healthy state".to_owned());
    } else if name != realtime::SCHEMA {
        assessment.notes.push(without_standard(name));
    }
    (look.memory.schemas).extend(remembered.map(|it| (name.clone(), it)));
    Ok(assessment)
}

fn how_to_accept(expectation: &Expectation, looker: Looker) -> &'static str {
    match (&expectation.state_dir, looker) {
        (Some(_), _) => " If the change is deliberate, run doctor --accept.",
        (None, Looker::Watch) => {
            " Without a state_dir, doctor does not know what the watch has learned, and a restart \
             of the guard forgets it."
        }
        (None, Looker::Doctor) => "",
    }
}

/// Fails rather than leave anything out, since every later look would take the gap for damage.
pub(super) fn whole(policy: &Policy, schemas: &BTreeMap<String, Found>) -> Result<Baseline> {
    let mut baseline = Baseline::default();
    for schema in policy.configured() {
        let Some(found) = schemas.get(&schema.name) else {
            bail!(no_schema(&schema.name));
        };
        if let Some(note) = unread(&schema.name, found).first() {
            bail!("{}. {}", note.summary, note.remedy);
        }
        (baseline.schemas).insert(schema.name.clone(), found.inventory());
    }
    ensure!(
        !baseline.schemas.is_empty(),
        "the config protects no schema"
    );
    Ok(baseline)
}

fn no_schema(name: &str) -> String {
    format!(
        "it has no schema {}: either the URL names the wrong database, or the schema has been \
         dropped or renamed",
        Name(name)
    )
}

fn without_standard(schema: &str) -> Note {
    Note {
        kind: NoteKind::Unchecked,
        object: Name(schema).to_string(),
        summary: format!("nothing says what schema {} should hold", Name(schema)),
        remedy:
            "Let the watch follow it with a state_dir, and give doctor the same. Or run doctor \
            --save-baseline baseline.json while it is healthy, and pass that file as --baseline."
                .to_owned(),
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
        let mut note = wording::unchecked(table.clone(), "the rows of", obstacle);
        if obstacle == Obstacle::Denied {
            note.summary += ", so a change to the schema cannot be told from a migration";
            note.remedy = format!(
                "With the backstop, look as realtime_guard_watch, with USAGE on the backstop's \
                 schema. Or give this login USAGE on schema {}, SELECT on {table}, and BYPASSRLS if \
                 that table has row level security.",
                Name(schema)
            );
        }
        notes.push(note);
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
