//! Mends what keeps Realtime from working: its daily partitions and its publication.

use super::{Repair, by_hand, quote, restore::Mend, script::Phase, surroundings::Relation};
use crate::{
    database::doctor::{Attachment, Cure, Damage, Problem, catalog::Catalog, wording::list},
    policy::{
        inventory::{Aspect, Class, Object},
        realtime::{MESSAGES, SCHEMA},
    },
};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// The rows that keep a partition from being attached.
pub(super) enum Strays {
    /// It has some of another day.
    Inside,
    /// This default partition has some of its day.
    InDefault(Object),
}

/// Rows that cannot be read are left for Postgres to find, which then refuses that step alone.
pub(super) async fn strays(
    catalog: &Catalog<'_>,
    problems: &[Problem],
) -> Result<BTreeMap<Object, Strays>> {
    let mut found = BTreeMap::new();
    for (partition, attachment) in detached(problems) {
        let is_of_day = is_of_day(attachment);
        if has_rows(catalog, partition, &format!("({is_of_day}) is not true")).await? {
            found.insert(partition.clone(), Strays::Inside);
        } else if let Some(default) = &attachment.default
            && has_rows(catalog, default, &is_of_day).await?
        {
            found.insert(partition.clone(), Strays::InDefault(default.clone()));
        }
    }
    Ok(found)
}

/// Printing a check waits for a lock on its table, so these too may be left for Postgres to find.
pub(super) async fn lacking_checks(
    catalog: &Catalog<'_>,
    problems: &[Problem],
) -> Result<BTreeMap<Object, Vec<String>>> {
    const SQL: &str = include_str!("sql/checks.sql");
    let mut found = BTreeMap::new();
    for (partition, _) in detached(problems) {
        let rows = catalog
            .attempt(SQL, &[&SCHEMA, &MESSAGES, &partition.name])
            .await?;
        let names = rows.iter().flatten().map(|row| row.try_get(0));
        found.insert(partition.clone(), names.collect::<Result<_, _>>()?);
    }
    Ok(found)
}

fn detached(problems: &[Problem]) -> impl Iterator<Item = (&Object, &Attachment)> {
    problems.iter().filter_map(|problem| match &problem.damage {
        Damage::Service {
            cure: Some(Cure::Attach(partition, attachment)),
        } => Some((partition, attachment.as_ref())),
        _ => None,
    })
}

async fn has_rows(catalog: &Catalog<'_>, table: &Object, condition: &str) -> Result<bool> {
    let sql = format!(
        "select from {} where {condition} limit 1",
        quote::object(table)
    );
    Ok((catalog.attempt(&sql, &[]).await?).is_ok_and(|rows| !rows.is_empty()))
}

impl Repair<'_> {
    /// As [`Self::mend`].
    pub(super) fn cure(&self, cure: &Cure) -> Result<Option<Mend>, String> {
        let mend = match cure {
            Cure::Attach(partition, attachment) => self.attach(partition, attachment)?,
            Cure::SetLogged(partition) => {
                let mend = Mend::unsure(Phase::Alter, [alter(partition, "set logged")]);
                self.unless_slow(partition, mend.reading_rows(true))?
            }
            Cure::ResetReplicaIdentity(partition) => {
                Mend::sure(Phase::Alter, [reset_replica_identity(partition)])
            }
            Cure::DropNotNull { partition, columns } => {
                // The parent's NOT NULL may be what is lost.
                let statements: Vec<_> = (columns.iter())
                    .filter(|it| !self.mends(&column(MESSAGES, it), Aspect::Nullability))
                    .map(|it| drop_not_null(partition, it))
                    .collect();
                if statements.is_empty() {
                    return Ok(None);
                }
                Mend::unsure(Phase::Alter, statements)
            }
            Cure::Publish { statements } => Mend::unsure(Phase::Create, statements.clone()),
        };
        Ok(Some(mend))
    }

    /// The detached partitions that could not be attached after what has been dropped.
    pub(super) fn unattachable(&self) -> BTreeSet<Object> {
        detached(self.problems)
            .filter(|(partition, attachment)| {
                self.keeps_dropped_column(partition) || self.attach(partition, attachment).is_err()
            })
            .map(|(partition, _)| partition.clone())
            .collect()
    }

    /// One that is dropped from its parent.
    fn keeps_dropped_column(&self, partition: &Object) -> bool {
        (self.dropped.iter())
            .filter(|it| it.class == Class::Column && is_on_messages(it))
            .any(|it| self.staying.contains(&column(&partition.name, &it.name)))
    }

    pub(super) fn is_on_detached(&self, part: &Object) -> bool {
        let table = part.table();
        detached(self.problems).any(|(partition, _)| table.as_ref() == Some(partition))
    }

    fn attach(&self, partition: &Object, attachment: &Attachment) -> Result<Mend, String> {
        let Attachment { since, until, .. } = attachment;
        let strays = self.strays.get(partition);
        if let Some(Strays::Inside) = strays {
            return Err(format!(
                "It has rows that are not of {since}. Move them to a table of your own, and repair \
                 again."
            ));
        }
        let mut unlike = attachment.unlike.clone();
        unlike.retain(|it| !self.drops_column(partition, it));
        // What is done to the parent's columns reaches only the partitions that it has by then.
        let phase = if unlike.is_empty() {
            Phase::Attach
        } else {
            Phase::Create
        };
        let unlike: Vec<String> = (unlike.iter())
            .filter(|it| !self.restores_column(it))
            .map(|it| quote::identifier(it))
            .collect();
        if !unlike.is_empty() {
            return Err(format!(
                "It differs from {SCHEMA}.{MESSAGES} in these columns: {}.\n\
                 Give it the same columns, types and NOT NULL, and repair again.",
                list(&unlike)
            ));
        }
        let lacking: Vec<String> = (self.lacking_checks.get(partition).into_iter().flatten())
            .filter(|it| {
                !self
                    .dropped
                    .contains(&part(Class::Constraint, MESSAGES, it))
            })
            .map(|it| quote::identifier(it))
            .collect();
        if !lacking.is_empty() {
            return Err(format!(
                "It lacks, or has another definition of, these constraints of {SCHEMA}.{MESSAGES}: {}.\n\
                 After this script, give it the same ones under the same names, and repair again.",
                list(&lacking)
            ));
        }
        let attach = format!(
            "alter table {} attach partition {} for values from ('{since}') to ('{until}')",
            messages(),
            quote::object(partition)
        );
        if let Some(Strays::InDefault(default)) = strays {
            self.needs_no_trigger(partition)?;
            let statements = [
                "begin".to_owned(),
                format!("lock table {}", messages()),
                self.move_rows(default, partition, attachment),
                attach,
                "commit".to_owned(),
            ];
            return Err(by_hand(
                "The default partition has rows of that day. After this script, move them into \
                 this one and attach it.\nThen repair again. To move and attach",
                &Mend::sure(phase, statements),
            ));
        }
        let mend = Mend::unsure(phase, [attach]);
        let mut scanned = attachment.default.iter().chain([partition]);
        if scanned.any(|it| self.is_large(it)) {
            return Err(by_hand(
                "The table is large, and its writers would wait. After this script, attach it at \
                 a quiet time.\nThen repair again. To attach it",
                &mend,
            ));
        }
        Ok(mend)
    }

    /// The partition is not published yet, so no row is broadcast a second time.
    fn move_rows(&self, default: &Object, partition: &Object, attachment: &Attachment) -> String {
        let columns: Vec<String> = (attachment.columns.iter())
            .filter(|it| !self.dropped.contains(&column(MESSAGES, it)))
            .map(|it| quote::identifier(it))
            .collect();
        let columns = columns.join(", ");
        format!(
            "with moved as (delete from {} where {} returning *)\n\
             insert into {} ({columns}) select {columns} from moved",
            quote::object(default),
            is_of_day(attachment),
            quote::object(partition)
        )
    }

    /// From the partition or from its parent.
    fn drops_column(&self, partition: &Object, name: &str) -> bool {
        let tables = [MESSAGES, &partition.name];
        (tables.iter()).any(|table| self.dropped.contains(&column(table, name)))
    }

    /// On the parent.
    fn restores_column(&self, name: &str) -> bool {
        let inherited = column(MESSAGES, name);
        let comes_back = |problem: &Problem| {
            matches!(&problem.damage, Damage::Missing { object, .. } if *object == inherited)
                && self.applies(problem)
        };
        self.problems.iter().any(comes_back) || self.mends(&inherited, Aspect::Nullability)
    }

    fn mends(&self, object: &Object, aspect: Aspect) -> bool {
        self.problems.iter().any(|problem| {
            matches!(&problem.damage, Damage::Changed { object: it, aspect: changed, .. }
                if it == object && *changed == aspect)
                && self.applies(problem)
        })
    }

    fn applies(&self, problem: &Problem) -> bool {
        self.mend(problem).is_ok() && !self.drift.may_explain(&problem.damage)
    }

    /// Dropping a parent's NOT NULL leaves that of a detached partition, and from Postgres 18 on
    /// also one that an attached partition had first.
    pub(super) fn drop_partitions_not_null(&self, column: &Object) -> Vec<String> {
        self.daily_partitions()
            .filter(|_| is_on_messages(column))
            .map(|(partition, _)| drop_not_null(&partition, &column.name))
            .collect()
    }

    /// A partition loses its replica identity with the index, which a step on its parent may drop.
    pub(super) fn keep_replica_identities(&mut self) {
        let statements: Vec<String> = self
            .daily_partitions()
            .filter(|(_, relation)| relation.has_identity_index)
            .map(|(partition, _)| {
                format!(
                    "if not exists (select from pg_index\n  \
                     where indrelid = to_regclass({}) and indisreplident) then\n  {};\nend if",
                    quote::literal(&quote::object(&partition)),
                    reset_replica_identity(&partition)
                )
            })
            .collect();
        if self.script.has_statements() && !statements.is_empty() {
            let comment = "An index that has been dropped may have been a replica identity.";
            self.script.run(Phase::Alter, comment, &statements);
        }
    }

    /// Attached or not.
    fn daily_partitions(&self) -> impl Iterator<Item = (Object, &Relation)> {
        let relations = self.surroundings.relations.iter();
        relations
            .filter(|((schema, _), relation)| schema == SCHEMA && relation.is_table)
            .map(|((schema, name), relation)| (Object::new(Class::Table, schema, name), relation))
            .filter(|(table, _)| table.name_before_day() == Some(MESSAGES))
            .filter(|(table, _)| self.foreign().all(|(it, _)| it != table))
    }
}

pub(super) fn is_on_messages(part: &Object) -> bool {
    part.schema == SCHEMA && part.table.as_deref() == Some(MESSAGES)
}

fn messages() -> String {
    quote::qualified(SCHEMA, MESSAGES)
}

fn column(table: &str, name: &str) -> Object {
    part(Class::Column, table, name)
}

fn part(class: Class, table: &str, name: &str) -> Object {
    Object {
        table: Some(table.to_owned()),
        ..Object::new(class, SCHEMA, name)
    }
}

fn is_of_day(attachment: &Attachment) -> String {
    let Attachment { since, until, .. } = attachment;
    let key = quote::identifier(&attachment.key);
    format!("{key} >= '{since}' and {key} < '{until}'")
}

/// Realtime drops old partitions, and the repair may have moved a foreign one.
fn alter(partition: &Object, action: &str) -> String {
    format!(
        "alter table if exists {} {action}",
        quote::object(partition)
    )
}

fn reset_replica_identity(partition: &Object) -> String {
    alter(partition, "replica identity default")
}

fn drop_not_null(partition: &Object, column: &str) -> String {
    let column = quote::identifier(column);
    alter(partition, &format!("alter column {column} drop not null"))
}
