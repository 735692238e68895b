//! Takes out what is not the service's. What holds data or code moves; what is dropped is kept as
//! a comment or a copy.

use super::{Repair, quote, relocation::with_suffix, script::Phase, surroundings::DESTINATION};
use crate::{
    database::doctor::Damage,
    policy::inventory::{Aspect, Class, Facts, Object},
};

impl Repair<'_> {
    pub(super) fn take_out(
        &mut self,
        object: &Object,
        facts: &Facts,
        protected: &str,
        summary: &str,
    ) {
        match object.class {
            Class::Trigger | Class::Rule | Class::Policy => {
                self.drop_part(Phase::DropTriggers, object, facts, summary);
            }
            Class::Constraint if is_foreign_key(facts) => {
                self.drop_part(Phase::DropForeignKeys, object, facts, summary);
            }
            Class::Constraint => self.drop_part(Phase::DropConstraints, object, facts, summary),
            Class::Index | Class::Statistics => {
                self.drop_part(Phase::DropIndexes, object, facts, summary);
            }
            _ if protected == DESTINATION => {
                let advice = "public is protected, so move it to a schema of your choice.";
                self.script.explain(summary, advice);
            }
            Class::Column => self.set_column_aside(object, facts, summary),
            Class::Partition => self.detach(object, protected, summary),
            Class::Sequence if object.table.is_some() => self.disown(object, summary),
            _ => self.relocation.move_out(object, summary, &mut self.script),
        }
    }

    fn drop_part(&mut self, phase: Phase, object: &Object, facts: &Facts, summary: &str) {
        let Some(definition) = facts.aspects.get(&Aspect::Definition) else {
            let advice = "A lock kept its definition from being read. Print the repair again.";
            return self.script.explain(summary, advice);
        };
        let comment = format!("{summary}\nIt was:\n{};", creation(object, definition));
        match object.class {
            // A foreign key or a view may rest on it.
            Class::Constraint | Class::Index => {
                self.script.attempt(phase, &comment, &[removal(object)])
            }
            _ => self.script.run(phase, &comment, &[removal(object)]),
        }
    }

    fn detach(&mut self, child: &Object, protected: &str, summary: &str) {
        let table = quote::object(child);
        let parent = quote::qualified(protected, child.table.as_deref().unwrap_or_default());
        let relation = self.surroundings.relation(&child.schema, &child.name);
        let statement = if relation.is_some_and(|relation| relation.is_partition) {
            format!("alter table {parent} detach partition {table}")
        } else {
            format!("alter table {table} no inherit {parent}")
        };
        let comment = format!("{summary}\nIt becomes a table of its own, with its rows.");
        self.script.run(Phase::DropTriggers, &comment, &[statement]);
        if child.schema == protected {
            self.relocation.move_out(child, summary, &mut self.script);
        }
    }

    /// A sequence cannot leave the schema of the table that owns it.
    fn disown(&mut self, sequence: &Object, summary: &str) {
        let relation = self.surroundings.relation(&sequence.schema, &sequence.name);
        if relation.is_some_and(|it| it.is_identity) {
            if self.has_foreign_identity_column(sequence) {
                return;
            }
            let advice =
                "It serves an identity column, and goes only with that column or identity.";
            return self.script.explain(summary, advice);
        }
        let statement = format!("alter sequence {} owned by none", quote::object(sequence));
        self.script
            .run(Phase::DropConstraints, summary, &[statement]);
        self.relocation
            .move_out(sequence, summary, &mut self.script);
    }

    /// Whether the sequence goes with a column that the repair drops.
    fn has_foreign_identity_column(&self, sequence: &Object) -> bool {
        self.problems.iter().any(|problem| match &problem.damage {
            Damage::Foreign { object, facts, .. } => {
                let generation = facts.aspects.get(&Aspect::Generation);
                object.table() == sequence.table()
                    && generation.is_some_and(|it| it.starts_with("identity"))
            }
            _ => false,
        })
    }

    /// Its values move to a new table, beside the primary key of their rows.
    fn set_column_aside(&mut self, column: &Object, facts: &Facts, summary: &str) {
        let owner = column.table.as_deref().unwrap_or_default();
        let table = quote::table(column);
        let name = quote::identifier(&column.name);
        let relation = self.surroundings.relation(&column.schema, owner);
        let key = relation.map(|it| it.key.as_slice()).unwrap_or_default();
        let columns = if key.is_empty() || key.contains(&column.name) {
            "*".to_owned()
        } else {
            let key: Vec<String> = key.iter().map(|part| quote::identifier(part)).collect();
            format!("{}, {name}", key.join(", "))
        };
        let wanted = with_suffix(&format!("{owner}_{}", column.name), "");
        let copy = quote::qualified(DESTINATION, &self.relocation.claim(&column.schema, &wanted));
        let aspects: Vec<String> = facts
            .aspects
            .iter()
            .map(|(aspect, value)| format!("{aspect}: {value}"))
            .collect();
        let comment = format!(
            "{summary}\nIts values move to {copy}. It had {}.",
            aspects.join("; ")
        );
        let statements = [
            format!("lock table {table}"),
            format!(
                "create table {copy} as select {columns} from {table} where num_nonnulls({name}) = 1"
            ),
            // Supabase's default privileges would open it to the API.
            format!("alter table {copy} enable row level security"),
            format!("alter table {table} drop column {name}"),
        ];
        self.script
            .attempt(Phase::DropColumns, &comment, &statements);
    }
}

fn is_foreign_key(constraint: &Facts) -> bool {
    let definition = constraint.aspects.get(&Aspect::Definition);
    definition.is_some_and(|it| it.starts_with("FOREIGN KEY"))
}

/// The statement that drops a part of a table.
pub(super) fn removal(part: &Object) -> String {
    let keyword = part.class.keyword();
    let name = quote::identifier(&part.name);
    let table = quote::table(part);
    match part.class {
        Class::Constraint => format!("alter table {table} drop constraint if exists {name}"),
        Class::Index | Class::Statistics => {
            format!("drop {keyword} if exists {}", quote::object(part))
        }
        _ => format!("drop {keyword} if exists {name} on {table}"),
    }
}

/// The statement that makes a part of a table.
pub(super) fn creation(part: &Object, definition: &str) -> String {
    match part.class {
        Class::Constraint => format!(
            "alter table {} add constraint {} {definition}",
            quote::table(part),
            quote::identifier(&part.name)
        ),
        _ => definition.to_owned(),
    }
}
