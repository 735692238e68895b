//! Tells damage again at a later look, and takes it out of an inventory.

use crate::{
    database::doctor::{Damage, Grant},
    policy::inventory::{Aspect, Class, Facts, Inventory, Object, Privilege},
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// It holds what was found, so damage that a migration has overwritten is not told again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Symptom {
    Foreign(Object),
    Missing(Object),
    Renamed(Object, String),
    Changed(Object, Aspect, Option<String>),
    Owner(Object, String),
    MissingGrant(Object, String, Privilege),
    ExtraGrant(Object, String, Privilege),
    ForeignMigration(i64),
    MissingMigration(i64),
}

impl Symptom {
    /// One for each privilege of a grant, and none for damage that no inventory shows.
    pub(super) fn all_of(damage: &Damage) -> Vec<Self> {
        let of_grant = |grant: &Grant, symptom: fn(Object, String, Privilege) -> Self| {
            let one = |it: &Privilege| symptom(grant.object.clone(), grant.grantee.clone(), *it);
            grant.privileges.iter().map(one).collect()
        };
        vec![match damage.clone() {
            Damage::Foreign { object, .. } => Self::Foreign(object),
            Damage::Missing { object, .. } => Self::Missing(object),
            Damage::Renamed { object, found } => Self::Renamed(object, found),
            Damage::Changed {
                object,
                aspect,
                found,
                ..
            } => Self::Changed(object, aspect, found),
            Damage::Owner { object, found, .. } => Self::Owner(object, found),
            Damage::MissingGrant(grant) => return of_grant(&grant, Self::MissingGrant),
            Damage::ExtraGrant(grant) => return of_grant(&grant, Self::ExtraGrant),
            Damage::ForeignMigration { version, .. } => Self::ForeignMigration(version),
            Damage::MissingMigration { version, .. } => Self::MissingMigration(version),
            _ => return Vec::new(),
        }]
    }

    pub(super) fn object(&self) -> Option<&Object> {
        match self {
            Self::Foreign(object)
            | Self::Missing(object)
            | Self::Renamed(object, _)
            | Self::Changed(object, ..)
            | Self::Owner(object, _)
            | Self::MissingGrant(object, ..)
            | Self::ExtraGrant(object, ..) => Some(object),
            Self::ForeignMigration(_) | Self::MissingMigration(_) => None,
        }
    }

    pub(super) fn is_of_index(&self) -> bool {
        matches!(self, Self::Foreign(it) | Self::Missing(it) if it.class == Class::Index)
    }
}

/// Splits damage into what has a symptom that passes the test, and the rest.
pub(super) fn partition(
    damage: Vec<Damage>,
    test: impl Fn(&Symptom, &Damage) -> bool,
) -> (Vec<Damage>, Vec<Damage>) {
    let (mut passed, mut rest) = (Vec::new(), Vec::new());
    for damage in damage {
        let mut symptoms = Symptom::all_of(&damage);
        let count = symptoms.len();
        symptoms.retain(|it| test(it, &damage));
        if symptoms.len() < count {
            rest.push(narrowed(&damage, |it| {
                !symptoms.iter().any(|s| is_of(s, it))
            }));
        }
        if !symptoms.is_empty() {
            passed.push(narrowed(&damage, |it| {
                symptoms.iter().any(|s| is_of(s, it))
            }));
        }
    }
    (passed, rest)
}

fn is_of(symptom: &Symptom, privilege: &Privilege) -> bool {
    matches!(symptom, Symptom::MissingGrant(.., it) | Symptom::ExtraGrant(.., it) if it == privilege)
}

fn narrowed(damage: &Damage, keep: impl Fn(&Privilege) -> bool) -> Damage {
    let mut damage = damage.clone();
    if let Damage::MissingGrant(grant) | Damage::ExtraGrant(grant) = &mut damage {
        grant.privileges.retain(keep);
    }
    damage
}

/// Whether `part` is `whole`, or a column, index or the like of it.
pub(super) fn belongs_to(part: &Object, whole: &Object) -> bool {
    let is_on_it = part.schema == whole.schema && part.table.as_ref() == Some(&whole.name);
    part == whole || is_on_it && whole.class.is_relation()
}

/// `found` as it would be without the damage. `earlier` supplies what the damage does not tell.
pub(super) fn without(mut found: Inventory, damage: &[Damage], earlier: &Inventory) -> Inventory {
    // Other damage to a renamed table goes by its right name.
    for damage in damage {
        if let Damage::Renamed {
            object,
            found: name,
        } = damage
        {
            rename(&mut found, name, object, earlier);
        }
    }
    for damage in damage {
        undo(&mut found, damage, earlier);
    }
    found
}

fn rename(inventory: &mut Inventory, name: &str, right: &Object, earlier: &Inventory) {
    let table = Object::new(Class::Table, &right.schema, name);
    let parts = (inventory.objects).extract_if(.., |it, _| belongs_to(it, &table));
    for (mut object, mut facts) in parts.collect::<Vec<_>>() {
        *object.table.as_mut().unwrap_or(&mut object.name) = right.name.clone();
        if let Some(earlier) = earlier.objects.get(&object) {
            // A definition names its table.
            let definition = earlier.aspects.get(&Aspect::Definition);
            set(&mut facts, Aspect::Definition, definition);
        }
        inventory.objects.insert(object, facts);
    }
}

fn undo(inventory: &mut Inventory, damage: &Damage, earlier: &Inventory) {
    let Inventory {
        objects,
        migrations,
    } = inventory;
    match damage {
        Damage::Foreign { object, .. } => objects.retain(|it, _| !belongs_to(it, object)),
        Damage::Missing {
            object, expected, ..
        } => {
            objects.insert(object.clone(), expected.clone());
            let parts = (earlier.objects.iter()).filter(|(it, _)| belongs_to(it, object));
            objects.extend(parts.map(|(it, facts)| (it.clone(), facts.clone())));
        }
        Damage::Changed {
            object,
            aspect,
            expected,
            ..
        } => {
            if let Some(facts) = objects.get_mut(object) {
                set(facts, *aspect, expected.as_ref());
                // The source that is there now would bring the damage back.
                let earlier = earlier.objects.get(object);
                let earlier = earlier.filter(|it| it.aspects == facts.aspects);
                facts.source = earlier.and_then(|it| it.source.clone());
            }
        }
        Damage::Owner {
            object, expected, ..
        } => {
            if let Some(facts) = objects.get_mut(object) {
                facts.owner = Some(expected.clone());
                facts.grants.remove(expected);
                facts.grant_options.remove(expected);
            }
        }
        Damage::MissingGrant(grant) => {
            if let Some(facts) = objects.get_mut(&grant.object) {
                add(&mut facts.grants, grant, &grant.privileges);
                let earlier = earlier.objects.get(&grant.object);
                if let Some(options) = earlier.and_then(|it| it.grant_options.get(&grant.grantee)) {
                    add(&mut facts.grant_options, grant, options);
                }
            }
        }
        Damage::ExtraGrant(grant) => {
            if let Some(facts) = objects.get_mut(&grant.object) {
                take(&mut facts.grants, grant);
                take(&mut facts.grant_options, grant);
            }
        }
        Damage::ForeignMigration { version, .. } => {
            migrations.get_or_insert_default().remove(version);
        }
        Damage::MissingMigration { version, .. } => {
            migrations.get_or_insert_default().insert(*version);
        }
        _ => {}
    }
}

fn set(facts: &mut Facts, aspect: Aspect, value: Option<&String>) {
    match value {
        Some(value) => facts.aspects.insert(aspect, value.clone()),
        None => facts.aspects.remove(&aspect),
    };
}

type Grants = BTreeMap<String, BTreeSet<Privilege>>;

fn add(grants: &mut Grants, grant: &Grant, privileges: &BTreeSet<Privilege>) {
    let held = grants.entry(grant.grantee.clone()).or_default();
    held.extend(privileges);
}

fn take(grants: &mut Grants, grant: &Grant) {
    if let Some(held) = grants.get_mut(&grant.grantee) {
        held.retain(|it| !grant.privileges.contains(it));
    }
    grants.retain(|_, held| !held.is_empty());
}
