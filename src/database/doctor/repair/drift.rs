//! Finds the schemas that may be at another level than the baseline or state they are held against.
//! There a difference may be a migration, which a repair must neither undo nor run ahead of.

use crate::database::doctor::{Damage, Diagnosis, Expectation, Proof, wording::migrations_table};
use std::collections::BTreeSet;

pub(super) const ADVICE: &str = "The history differs or is unreadable, so a migration may explain \
    this. After an upgrade or a restore, save a new baseline or accept the state.";

pub(super) struct Drift<'a> {
    schemas: BTreeSet<&'a String>,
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
        for problem in &diagnosis.problems {
            match &problem.damage {
                // A state learns a new row, and the built-in facts follow the history.
                Damage::ForeignMigration {
                    schema,
                    proof: Proof::Unproven,
                    ..
                } if saved.contains(schema) => schemas.insert(schema),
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
        Self { schemas }
    }

    pub(super) fn has(&self, schema: &String) -> bool {
        self.schemas.contains(schema)
    }

    pub(super) fn may_explain(&self, damage: &Damage) -> bool {
        match damage {
            Damage::Missing { object, .. }
            | Damage::Renamed { object, .. }
            | Damage::Changed { object, .. }
            | Damage::Owner { object, .. } => self.has(&object.schema),
            Damage::MissingGrant(grant) | Damage::ExtraGrant(grant) => {
                self.has(&grant.object.schema)
            }
            _ => false,
        }
    }
}
