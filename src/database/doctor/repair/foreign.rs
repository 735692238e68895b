//! Takes out what is proven not to be the service's. What holds data or code moves; what is dropped
//! is kept as a comment or a copy.

use super::{
    Repair, quote,
    restore::{Mend, is_made_by_definition},
    script::Phase,
    service::is_on_messages,
    surroundings::{Qualified, clipped, destination, name_of},
};
use crate::{
    database::doctor::{Damage, Problem, Proof, compare::is_copy, wording::list},
    policy::inventory::{Aspect, Class, Facts, Name, Object},
};

/// How the definition starts of what ON CONFLICT can use.
const ARBITERS: [&str; 4] = ["CREATE UNIQUE INDEX", "UNIQUE", "PRIMARY KEY", "EXCLUDE"];

#[derive(Clone, Copy)]
struct Foreign<'a> {
    object: &'a Object,
    facts: &'a Facts,
    protected: &'a str,
    dependents: &'a [String],
    summary: &'a str,
}

impl Repair<'_> {
    pub(super) fn take_out_foreign(&mut self) {
        let mut certain = Vec::new();
        for Problem {
            damage, summary, ..
        } in self.problems
        {
            let Damage::Foreign {
                object,
                facts,
                protected,
                dependents,
                proof,
            } = damage
            else {
                continue;
            };
            let foreign = Foreign {
                object,
                facts,
                protected,
                dependents,
                summary,
            };
            let is_proven = *proof == Proof::Proven && !self.drift.has(protected);
            match self.doubt(foreign, is_proven) {
                Some(advice) => self.leave(foreign, &advice),
                None => certain.push(foreign),
            }
        }
        // What rests on another goes first, and a parent's part before a partition's copy of it.
        certain.sort_by_key(|it| {
            (
                drop_phase(it.object, it.facts),
                self.is_on_detached(it.object),
            )
        });
        let mut movable = Vec::new();
        for foreign in certain {
            match foreign.object.class {
                _ if self.is_on_untouched(foreign.object) => self.leave(foreign, ATTACH_FIRST),
                _ if self.stays_on_parent(foreign) => self.leave(foreign, ON_PARENT_TOO),
                class if is_made_by_definition(class) => self.drop_part(foreign),
                Class::Column if self.stays_on_partition(foreign.object) => {
                    self.leave(foreign, ON_PARTITION_TOO)
                }
                Class::Column => self.set_column_aside(foreign),
                Class::Partition if foreign.object.schema != foreign.protected => {
                    self.detach(foreign)
                }
                _ => movable.push(foreign),
            }
        }
        movable.retain(|it| !self.goes_with_column(*it));
        let objects: Vec<&Object> = movable.iter().map(|it| it.object).collect();
        let staying = self.relocation.choose(&objects);
        for foreign in movable {
            match staying.get(foreign.object) {
                Some(advice) => self.leave(foreign, advice),
                None => self.move_out(foreign),
            }
        }
    }

    fn leave(&mut self, foreign: Foreign, advice: &str) {
        self.staying.insert(foreign.object.clone());
        self.script.explain(foreign.summary, advice);
    }

    fn is_on_untouched(&self, part: &Object) -> bool {
        part.table().is_some_and(|it| self.untouched.contains(&it))
    }

    /// Of a column of the parent. Without it, that partition could not be attached.
    fn stays_on_partition(&self, column: &Object) -> bool {
        let is_namesake = |it: &Object| {
            it.class == Class::Column && it.name == column.name && self.is_on_untouched(it)
        };
        is_on_messages(column) && self.foreign().any(|(it, _)| is_namesake(it))
    }

    /// Of a part of a detached partition. Without it, ATTACH would fail or build it again.
    fn stays_on_parent(&self, foreign: Foreign) -> bool {
        let part = foreign.object;
        let is_original = |(original, facts): (&Object, &Facts)| {
            is_copy((part, foreign.facts), (original, facts))
                && is_on_messages(original)
                && self.staying.contains(original)
        };
        self.is_on_detached(part) && self.foreign().any(is_original)
    }

    /// The step to take, if the repair cannot be sure of what it would do.
    fn doubt(&self, foreign: Foreign, is_proven: bool) -> Option<String> {
        let Foreign { object, facts, .. } = foreign;
        let relation = self.surroundings.relation(&object.schema, &object.name);
        let definition = facts.aspects.get(&Aspect::Definition);
        let is_restrictive = |definition: &String| definition.contains(" AS RESTRICTIVE");
        let advice = match object.class {
            _ if !is_proven => {
                "Nothing proves that another release of the service did not make it. If it is \
                 yours, move it to a schema of your own or drop it."
            }
            _ if self
                .missing()
                .any(|missing| may_be_same(missing, (object, facts))) =>
            {
                UNDO_RENAME
            }
            Class::Partition if relation.is_some_and(|it| it.takes_new_rows) => {
                return Some(format!("{TAKES_NEW_ROWS}\n{};", self.detachment(foreign)));
            }
            Class::Extension => "Move it with ALTER EXTENSION, and change the code that uses it.",
            class if is_made_by_definition(class) && definition.is_none() => {
                "A lock kept its definition from being read. Print the repair again."
            }
            Class::Policy if definition.is_some_and(is_restrictive) => {
                "Without it, more rows would be open. Drop it once nothing relies on that."
            }
            _ => return None,
        };
        Some(advice.to_owned())
    }

    /// What depends on it, less the parts of tables that the repair has dropped by then.
    fn lasting_dependents(&self, foreign: Foreign) -> Vec<String> {
        let is_dropped = |dependent: &&String| {
            self.dropped.iter().any(|part| {
                let table = Name(part.table.as_deref().unwrap_or_default());
                let (schema, name) = (Name(&part.schema), Name(&part.name));
                dependent.ends_with(&format!(" {name} on {schema}.{table}"))
            })
        };
        foreign
            .dependents
            .iter()
            .filter(|it| !is_dropped(it))
            .cloned()
            .collect()
    }

    fn drop_part(&mut self, foreign: Foreign) {
        let Foreign {
            object,
            facts,
            summary,
            ..
        } = foreign;
        let dependents = self.lasting_dependents(foreign);
        if !dependents.is_empty() {
            return self.leave(foreign, &in_use(&dependents));
        }
        let definition = facts
            .aspects
            .get(&Aspect::Definition)
            .map_or("", String::as_str);
        let upserts = self
            .relocation
            .upserts_on(object, &self.present_table(object));
        if ARBITERS.iter().any(|it| definition.starts_with(it)) && !upserts.is_empty() {
            return self.leave(foreign, &maybe_in_use(&upserts, &removal(object)));
        }
        let comment = format!("{summary}\nIt was:\n{};", creation(object, definition));
        self.script
            .run(drop_phase(object, facts), &comment, &[removal(object)]);
        self.script
            .announce(&format!("DROPPED: {} {object}", object.class.keyword()));
        self.dropped.insert(object.clone());
    }

    /// The table of a part, by the name that it has before the repair.
    fn present_table(&self, part: &Object) -> Qualified {
        let table = part.table();
        let renamed = self.problems.iter().find_map(|it| match &it.damage {
            Damage::Renamed { object, found } if Some(object) == table.as_ref() => Some(found),
            _ => None,
        });
        let name = renamed.or(part.table.as_ref());
        (part.schema.clone(), name.cloned().unwrap_or_default())
    }

    fn detachment(&self, foreign: Foreign) -> String {
        let object = foreign.object;
        let table = quote::object(object);
        let parent = object.table.as_deref().unwrap_or_default();
        let parent = quote::qualified(foreign.protected, parent);
        let relation = self.surroundings.relation(&object.schema, &object.name);
        if relation.is_some_and(|relation| relation.is_partition) {
            format!("alter table {parent} detach partition {table}")
        } else {
            format!("alter table {table} no inherit {parent}")
        }
    }

    fn detach(&mut self, foreign: Foreign) {
        let statement = self.detachment(foreign);
        let news = format!("DETACHED: table {}, with its rows", foreign.object);
        self.script
            .run(Phase::DropTriggers, foreign.summary, &[statement]);
        self.script.announce(&news);
    }

    /// The sequence of an identity column is dropped with it, and any stays with a column that stays.
    fn goes_with_column(&mut self, sequence: Foreign) -> bool {
        let object = sequence.object;
        if object.class != Class::Sequence || object.table.is_none() {
            return false;
        }
        let is_beside = |it: &Object| it.class == Class::Column && it.table() == object.table();
        let relation = self.surroundings.relation(&object.schema, &object.name);
        let is_identity = relation.is_some_and(|it| it.is_identity);
        if self.staying.iter().any(is_beside) || is_identity && !self.dropped.iter().any(is_beside)
        {
            self.leave(
                sequence,
                "It serves a column, and goes only with that column or its identity.",
            );
            return true;
        }
        is_identity
    }

    fn move_out(&mut self, foreign: Foreign) {
        let Foreign {
            object,
            facts,
            summary,
            ..
        } = foreign;
        match object.class {
            Class::Partition => self.detach(foreign),
            // A sequence cannot leave the schema of the table that owns it.
            Class::Sequence if object.table.is_some() => {
                let statement = format!("alter sequence {} owned by none", quote::object(object));
                self.script
                    .run(Phase::DropConstraints, summary, &[statement]);
            }
            _ => {}
        }
        self.relocation
            .move_out(object, facts.owner.as_ref(), &mut self.script);
    }

    /// Its values move to a new table, beside the primary key of their rows.
    fn set_column_aside(&mut self, foreign: Foreign) {
        let Foreign {
            object: column,
            facts,
            summary,
            ..
        } = foreign;
        let owner = column.table.as_deref().unwrap_or_default();
        let copy = Object::new(
            Class::Table,
            &column.schema,
            &clipped(&format!("{owner}_{}", column.name)),
        );
        let table = quote::table(column);
        let name = quote::identifier(&column.name);
        let removal = format!("alter table {table} drop column {name}");
        let mut users = self.lasting_dependents(foreign);
        let is_beside =
            |it: &Object| is_made_by_definition(it.class) && it.table() == column.table();
        users.extend(
            self.staying
                .iter()
                .filter(|it| is_beside(it))
                .map(Object::to_string),
        );
        if !users.is_empty() {
            return self.leave(foreign, &in_use(&users));
        }
        let mentions = self.relocation.users_of(column);
        if !mentions.is_empty() {
            return self.leave(foreign, &maybe_in_use(&mentions, &removal));
        }
        if let Some(advice) = self.relocation.clash(&name_of(&copy)) {
            return self.leave(foreign, &advice);
        }
        if self.is_large(column) {
            let advice = "Copying it would keep writers waiting. Copy its values to a table of \
                          your own, and drop it.";
            return self.leave(foreign, advice);
        }
        self.relocation.claim(name_of(&copy));
        let copy = Object {
            schema: destination(&column.schema),
            ..copy
        };
        let relation = self.surroundings.relation(&column.schema, owner);
        let key = relation.map(|it| it.key.as_slice()).unwrap_or_default();
        let columns = if key.is_empty() || key.contains(&column.name) {
            "*".to_owned()
        } else {
            let key: Vec<String> = key.iter().map(|part| quote::identifier(part)).collect();
            format!("{}, {name}", key.join(", "))
        };
        let aspects = facts.aspects.iter();
        let aspects: Vec<String> = aspects
            .map(|(aspect, value)| format!("{aspect}: {value}"))
            .collect();
        self.script.announce(&format!(
            "DROPPED: column {column}, whose values are in {copy}"
        ));
        let copy = quote::object(&copy);
        let statements = [
            format!("lock table {table}"),
            format!(
                "create table {copy} as select {columns} from {table} where num_nonnulls({name}) = 1"
            ),
            // Default privileges could open what the table's policies hid.
            format!("alter table {copy} enable row level security"),
            removal,
        ];
        let comment = format!("{summary}\nIt had {}.", aspects.join("; "));
        self.add(Mend::unsure(Phase::DropColumns, statements), &comment);
        self.dropped.insert(column.clone());
    }
}

pub(super) const UNDO_RENAME: &str = "One such object is missing and another is not the service's. \
    If it was renamed, give it its name back. If not, move or drop the other, and repair again.";

const ATTACH_FIRST: &str = "Its table is a detached partition. Repair again once that is attached.";

const ON_PARTITION_TOO: &str =
    "A detached partition has it too. Repair again once that is attached.";

const ON_PARENT_TOO: &str = "The parent keeps one like it. Once the partition is attached, the \
    two go together.";

const TAKES_NEW_ROWS: &str = "Inserts could fail without it. If it is the service's partition, \
    renamed or moved, undo that.\nIf not, detach it, and at once restart the service, which makes its \
    own partitions. To detach it with its rows, run:";

/// Whether the second may be the first under another name, which only the user knows.
pub(super) fn may_be_same(missing: (&Object, &Facts), foreign: (&Object, &Facts)) -> bool {
    let (object, other) = (missing.0, foreign.0);
    (object.class, &object.schema, &object.table) == (other.class, &other.schema, &other.table)
        && !is_made_by_definition(object.class)
        && (object.class == Class::Column || missing.1.aspects == foreign.1.aspects)
}

fn in_use(users: &[String]) -> String {
    format!(
        "This may need it: {}.\nChange that, and repair again.",
        list(users)
    )
}

/// For code that only looks as if it needed the object.
fn maybe_in_use(users: &[String], removal: &str) -> String {
    format!(
        "{} If nothing needs it or what it holds, run:\n{removal};",
        in_use(users)
    )
}

fn drop_phase(object: &Object, facts: &Facts) -> Phase {
    match object.class {
        Class::Trigger | Class::Rule | Class::Policy => Phase::DropTriggers,
        Class::Constraint if is_foreign_key(facts) => Phase::DropForeignKeys,
        Class::Constraint => Phase::DropConstraints,
        Class::Index | Class::Statistics => Phase::DropIndexes,
        _ => Phase::DropColumns,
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
