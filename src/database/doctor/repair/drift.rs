//! Finds the schemas that may be at another level than the one they are held against.
//! There a difference may be a migration, which a repair must neither undo nor run ahead of.

use crate::{
    database::doctor::{Damage, Diagnosis, Expectation, Proof, wording::migrations_table},
    policy::inventory::{Class, Object},
};
use std::collections::BTreeSet;

pub(super) const ADVICE: &str = "The history differs or is unreadable, so a migration may explain \
    this. After an upgrade or a restore, save a new baseline or accept the state.";

pub(super) struct Drift<'a> {
    schemas: BTreeSet<&'a String>,
    /// Those whose history is the expected one, but for a row that may be of a real migration.
    with_unknown_row: BTreeSet<&'a String>,
}

impl<'a> Drift<'a> {
    pub(super) fn of(expectation: &'a Expectation, diagnosis: &'a Diagnosis) -> Self {
        let baseline = expectation.baseline.iter();
        let saved: BTreeSet<_> = baseline.flat_map(|it| it.schemas.keys()).collect();
        let is_unread = |schema: &&String| {
            let history = migrations_table(schema);
            diagnosis.notes.iter().any(|note| note.object == history)
        };
        let mut schemas: BTreeSet<_> = saved.iter().copied().filter(is_unread).collect();
        let mut with_unknown_row = BTreeSet::new();
        for problem in &diagnosis.problems {
            match &problem.damage {
                Damage::ForeignMigration {
                    schema,
                    proof: Proof::Unproven,
                    ..
                } if saved.contains(schema) => schemas.insert(schema),
                Damage::ForeignMigration {
                    schema,
                    proof: Proof::Unproven,
                    ..
                } => with_unknown_row.insert(schema),
                Damage::MissingMigration {
                    schema,
                    proof: Proof::Unproven,
                    ..
                } if saved.contains(schema) || expectation.state_dir.is_some() => {
                    schemas.insert(schema)
                }
                _ => continue,
            };
        }
        Self {
            schemas,
            with_unknown_row,
        }
    }

    pub(super) fn has(&self, schema: &String) -> bool {
        self.schemas.contains(schema)
    }

    /// Put back after a migration has changed it, the object could make the service's writes fail.
    fn may_reject_rows(&self, object: &Object) -> bool {
        self.with_unknown_row.contains(&object.schema)
            && matches!(
                object.class,
                Class::Column | Class::Constraint | Class::Index
            )
    }

    pub(super) fn may_explain(&self, damage: &Damage) -> bool {
        match damage {
            Damage::Missing { object, .. }
            | Damage::Renamed { object, .. }
            | Damage::Changed { object, .. } => {
                self.has(&object.schema) || self.may_reject_rows(object)
            }
            Damage::Owner { object, .. } => self.has(&object.schema),
            Damage::MissingGrant(grant) | Damage::ExtraGrant(grant) => {
                self.has(&grant.object.schema)
            }
            _ => false,
        }
    }
}
