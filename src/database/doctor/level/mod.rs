//! Compares Realtime's schema with the built-in reference, at the migration level that fits it.
//!
//! The level is the one from which the schema differs least. `schema_migrations` alone cannot say:
//! most logins may not read it, and its rows are among the things that get damaged.

use super::{
    Damage, Note, NoteKind, Proof,
    catalog::History,
    compare::{self, Grantees, Subject},
    problem::Assessment,
    wording::{self, Rightful},
};
use crate::policy::{
    inventory::{Aspect, Class, Inventory, Object},
    realtime::{FOUNDATIONS, HISTORY, Level, MIGRATOR, Reference, SCHEMA},
};
use std::collections::BTreeSet;

/// Where a schema stands among the levels of the reference.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    Known,
    Older,
    Newer,
}

struct Fit<'a> {
    subject: Subject<'a>,
    reference: &'a Reference,
    level: &'a Level,
    damage: Vec<Damage>,
}

pub(super) fn assess(subject: Subject, reference: &Reference) -> Assessment {
    let fit_to = |level| Fit::new(subject, reference, level);
    let mut best = fit_to(reference.newest());
    if best.is_unmigrated() {
        return unmigrated(subject);
    }
    for level in reference.earlier() {
        if best.distance() == 0 {
            break;
        }
        let fit = fit_to(level);
        if fit.distance() < best.distance() {
            best = fit;
        }
    }
    best.into_assessment()
}

/// The damage that no migration would do, whatever the history says. Of another schema than
/// Realtime's nothing is known.
pub(super) fn at_every_level(subject: Subject) -> anyhow::Result<Vec<Damage>> {
    if subject.schema.name != SCHEMA {
        return Ok(Vec::new());
    }
    let reference = Reference::built_in()?;
    let fit = Fit::new(subject, reference, reference.newest());
    let certain = fit
        .damage
        .iter()
        .filter(|it| fit.is_certain(it, Age::Older));
    Ok(certain.cloned().collect())
}

/// Supabase's image makes the schema, and Realtime fills it when it first connects.
fn unmigrated(subject: Subject) -> Assessment {
    let mut damage = subject.compare(&Inventory::default(), Grantees::Api, Proof::Unproven);
    damage.retain(
        |it| !matches!(it, Damage::Foreign { object, .. } if object.class == Class::Schema),
    );
    let note = Note {
        kind: NoteKind::UnknownLevel,
        object: SCHEMA.to_owned(),
        summary: "schema realtime holds none of Realtime's tables".to_owned(),
        remedy: "Realtime makes them when it first connects to this database.".to_owned(),
    };
    Assessment {
        damage,
        notes: vec![note],
        standard: Some("an empty schema".to_owned()),
    }
}

impl<'a> Fit<'a> {
    fn new(subject: Subject<'a>, reference: &'a Reference, level: &'a Level) -> Self {
        let mut damage = subject.compare(&level.inventory, Grantees::Api, Proof::Unproven);
        damage.retain(|damage| !is_variation(damage, subject));
        Self {
            subject,
            reference,
            level,
            damage,
        }
    }

    fn is_unmigrated(&self) -> bool {
        let mut objects = self.level.inventory.objects.keys();
        let is_found = |object| self.subject.found.objects.contains_key(object);
        !objects.any(|object| object.class != Class::Schema && is_found(object))
    }

    /// Missing rows count once, or an emptied table would pull toward the oldest level.
    fn distance(&self) -> usize {
        let Some(found) = self.subject.found.history.versions() else {
            return self.damage.len();
        };
        let (due, later): (Vec<i64>, Vec<i64>) =
            (self.reference.versions()).partition(|&version| version <= self.level.version);
        let lacks_rows = due.iter().any(|version| !found.contains(version));
        let later_rows = later.iter().filter(|version| found.contains(version));
        self.damage.len() + usize::from(lacks_rows) + later_rows.count()
    }

    /// The rows that a Realtime newer than the reference may have written.
    fn newer_rows(&self) -> BTreeSet<i64> {
        let newest = self.reference.newest().version;
        match &self.subject.found.history {
            History::Read { plausible, .. } => plausible.range(newest + 1..).copied().collect(),
            History::Absent | History::Unread { .. } => BTreeSet::new(),
        }
    }

    fn last_known_row(&self) -> Option<i64> {
        let found = self.subject.found.history.versions()?;
        self.reference.versions().rfind(|it| found.contains(it))
    }

    fn age(&self) -> Age {
        let oldest = self.reference.oldest().version;
        let (seems_older, seems_newer) = match self.subject.found.history {
            History::Absent => (false, false),
            History::Read { .. } => (
                self.last_known_row().is_some_and(|last| last < oldest),
                !self.newer_rows().is_empty(),
            ),
            History::Unread { estimated_rows, .. } => {
                let mut versions = self.reference.versions();
                let fewest = versions.position(|it| it == oldest).unwrap_or_default();
                (
                    (1..=fewest).contains(&estimated_rows),
                    estimated_rows > self.reference.versions().count(),
                )
            }
        };
        // Rows can be deleted or made up, so the objects must agree.
        let has_other_shape = self.damage.iter().any(|damage| match damage {
            Damage::Missing { .. } => true,
            Damage::Changed { aspect, .. } => *aspect == Aspect::Type,
            _ => false,
        });
        let has_run_all = self.level.version == self.reference.newest().version
            || self.last_known_row() == Some(self.reference.newest().version);
        if seems_older && has_other_shape {
            Age::Older
        } else if seems_newer && has_run_all {
            Age::Newer
        } else {
            Age::Known
        }
    }

    fn migrations(&self, age: Age) -> Vec<Damage> {
        let Some(found) = self.subject.found.history.versions() else {
            return Vec::new();
        };
        let last = match age {
            Age::Known => self.level.version,
            Age::Older => self.last_known_row().unwrap_or_default(),
            Age::Newer => self.reference.newest().version,
        };
        let mut expected: BTreeSet<_> =
            self.reference.versions().filter(|&it| it <= last).collect();
        expected.extend(self.reference.withdrawn.intersection(found));
        if age != Age::Known {
            expected.extend(self.newer_rows());
        }
        compare::migrations(SCHEMA, &expected, found, Proof::Unproven)
    }

    fn into_assessment(mut self) -> Assessment {
        // Only now: left out of the distance, they would draw every schema to the levels that
        // check the fewest bodies.
        self.damage.retain(|damage| match damage {
            Damage::Changed {
                object,
                aspect: Aspect::Body,
                ..
            } => !self.level.inexact.contains(object),
            _ => true,
        });
        let age = self.age();
        let migrations = self.migrations(age);
        let (mut damage, doubtful): (Vec<_>, Vec<_>) = std::mem::take(&mut self.damage)
            .into_iter()
            .partition(|damage| age == Age::Known || self.is_certain(damage, age));
        damage.extend(migrations);
        let (standard, notes) = match age {
            Age::Known => (
                format!("Realtime's schema at migration {}", self.level.version),
                Vec::new(),
            ),
            Age::Older | Age::Newer => (
                "what holds at every level of Realtime's schema".to_owned(),
                vec![self.unknown_level(age, doubtful)],
            ),
        };
        Assessment {
            damage,
            notes,
            standard: Some(standard),
        }
    }

    /// Whether no migration of Realtime's would do this.
    fn is_certain(&self, damage: &Damage, age: Age) -> bool {
        match damage {
            Damage::Foreign { object, facts, .. } => match (&facts.owner, object.class) {
                _ if object.schema != SCHEMA => true,
                (Some(owner), _) => !self.is_realtimes(owner),
                (None, Class::Column | Class::Constraint | Class::Index | Class::Sequence) => false,
                (None, Class::Trigger) => (facts.aspects.get(&Aspect::Definition))
                    .is_some_and(|sql| !sql.contains("EXECUTE FUNCTION realtime.")),
                (None, _) => true,
            },
            Damage::Missing { object, .. } if age == Age::Older => {
                FOUNDATIONS.contains(&object.name.as_str())
            }
            Damage::Missing { object, .. } => {
                let is_at = |level: &Level| level.inventory.objects.contains_key(object);
                self.reference.levels().all(is_at) && !self.may_be_replaced(object)
            }
            Damage::Changed { aspect, found, .. } => match aspect {
                Aspect::RowSecurity => found.as_deref() == Some("off"),
                Aspect::Firing => true,
                _ => false,
            },
            Damage::Owner { found, .. } => !self.is_realtimes(found),
            Damage::MissingGrant(grant) => {
                let is_at = |level: &Level| {
                    let facts = level.inventory.objects.get(&grant.object);
                    let held = facts.and_then(|facts| facts.grants.get(&grant.grantee));
                    held.is_some_and(|held| held.is_superset(&grant.privileges))
                };
                age == Age::Newer && self.reference.levels().all(is_at)
            }
            Damage::ExtraGrant(grant) => grant.object.class == Class::Partition,
            _ => true,
        }
    }

    /// Realtime's migrations swap indexes for others, and give functions new arguments.
    fn may_be_replaced(&self, object: &Object) -> bool {
        let mut found = self.subject.found.objects.keys();
        match object.class {
            Class::Index | Class::Constraint => true,
            Class::Function => found.any(|it| it.class == object.class && it.name == object.name),
            _ => false,
        }
    }

    fn is_realtimes(&self, role: &str) -> bool {
        let Subject { schema, found, .. } = self.subject;
        let table = Object::new(Class::Table, SCHEMA, HISTORY);
        let migrator = match found.objects.get(&table) {
            Some(entry) if !self.subject.roles.contains(MIGRATOR) => entry.facts.owner.as_deref(),
            _ => Some(MIGRATOR),
        };
        [migrator, schema.owner.as_deref()].contains(&Some(role))
    }

    fn unknown_level(&self, age: Age, doubtful: Vec<Damage>) -> Note {
        let oldest = self.reference.oldest().version;
        let newest = self.reference.newest().version;
        let mut summary = format!(
            "schema realtime seems {} than the migration levels that this release knows \
             ({oldest} to {newest})",
            if age == Age::Older { "older" } else { "newer" },
        );
        let rows: Vec<_> = self.newer_rows().iter().map(i64::to_string).collect();
        if !rows.is_empty() {
            summary += &format!("; it has version {}", wording::list(&rows));
        }
        let objects: BTreeSet<_> = (doubtful.into_iter())
            .filter_map(|damage| Some(wording::problem(damage, Rightful::Realtimes)?.object))
            .collect();
        if !objects.is_empty() {
            let objects = wording::list(&Vec::from_iter(objects));
            summary += &format!("; these differ, which may be Realtime's doing: {objects}");
        }
        Note {
            kind: NoteKind::UnknownLevel,
            object: SCHEMA.to_owned(),
            summary,
            remedy: "Only what holds at every level was checked. For a full check use a release \
                that knows this level, or --save-baseline and --baseline."
                .to_owned(),
        }
    }
}

/// Whether healthy installations differ in this.
fn is_variation(damage: &Damage, subject: Subject) -> bool {
    match damage {
        // Outside Supabase, Realtime logs in as some other role.
        Damage::Owner { expected, .. } => expected == MIGRATOR && !subject.roles.contains(MIGRATOR),
        // It has one where Realtime loaded its dump, and none where it ran its migrations.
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
