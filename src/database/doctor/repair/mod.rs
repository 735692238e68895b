//! One database's diagnosis → one transaction that undoes what is certain, and lists the rest.

mod access;
mod backstop;
mod code;
mod drift;
mod foreign;
mod nulls;
mod quote;
mod relocation;
mod restore;
mod script;
mod service;
mod surroundings;

use super::{
    Damage, Diagnosis, Expectation, Note, NoteKind, Problem, Proof, catalog::Catalog, neighbours,
};
use crate::{
    database::{client, databases::Target},
    policy::{
        Policy,
        inventory::{Aspect, Class, Facts, Name, Object},
    },
    sql::Ident,
};
use anyhow::Result;
use code::Words;
use drift::Drift;
use relocation::{Authorship, Relocation};
use restore::Mend;
use script::{Phase, Script};
use service::Strays;
use std::collections::{BTreeMap, BTreeSet};
use surroundings::{Routine, Surroundings};
use tokio_postgres::Client;

/// Going through more rows than this under a lock would keep a table's writers waiting.
const MAX_ROWS: i64 = 100_000;

/// Reads the catalogs, and changes nothing.
pub(super) async fn script(
    client: &mut Client,
    target: &Target,
    expectation: &Expectation,
    diagnosis: &Diagnosis,
) -> Result<String> {
    let mut schemas: BTreeSet<String> = expectation
        .policy
        .configured()
        .map(|it| it.name.clone())
        .collect();
    schemas.extend(
        expectation
            .baseline
            .iter()
            .flat_map(|it| it.schemas.keys().cloned()),
    );
    let mut transaction = super::begin(client).await?;
    let surroundings = Surroundings::take(&mut transaction, schemas.into_iter().collect())
        .await
        .map_err(client::explain)?;
    let catalog = Catalog(&transaction);
    let with_nulls = nulls::columns(&catalog, &surroundings, &diagnosis.problems).await?;
    let strays = service::strays(&catalog, &diagnosis.problems).await?;
    let lacking_checks = service::lacking_checks(&catalog, &diagnosis.problems).await?;
    transaction.rollback().await.map_err(client::explain)?;
    // Whether a partition can be attached depends on what is dropped, and nothing is dropped from
    // one that cannot. So the repair starts over whenever it finds another such partition.
    let mut untouched = BTreeSet::new();
    loop {
        let mut repair = Repair {
            surroundings: &surroundings,
            problems: &diagnosis.problems,
            drift: Drift::of(expectation, diagnosis),
            script: Script::default(),
            relocation: Relocation::new(&surroundings, |routine| {
                authorship(routine, &surroundings, &expectation.policy, diagnosis)
            }),
            staying: BTreeSet::new(),
            dropped: BTreeSet::new(),
            with_nulls: &with_nulls,
            strays: &strays,
            lacking_checks: &lacking_checks,
            untouched: &untouched,
        };
        repair.take_out_foreign();
        let unattachable = repair.unattachable();
        if unattachable.is_subset(&untouched) {
            return Ok(repair.write().render(target));
        }
        untouched.extend(unattachable);
    }
}

fn authorship(
    routine: &Routine,
    surroundings: &Surroundings,
    policy: &Policy,
    diagnosis: &Diagnosis,
) -> Authorship {
    if !surroundings.schemas.contains(&routine.object.schema) {
        return Authorship::User;
    }
    let by_damage = diagnosis
        .problems
        .iter()
        .find_map(|problem| match &problem.damage {
            Damage::Foreign { object, proof, .. } if *object == routine.object => {
                Some(if *proof == Proof::Proven {
                    Authorship::User
                } else {
                    Authorship::Protected
                })
            }
            Damage::Changed { object, source, .. } if *object == routine.object => {
                Some(if source.is_some() {
                    Authorship::Restored
                } else {
                    Authorship::Protected
                })
            }
            _ => None,
        });
    by_damage.unwrap_or_else(|| {
        if is_known_to_be_services(&routine.object, policy, diagnosis) {
            Authorship::Service
        } else {
            Authorship::Accepted
        }
    })
}

/// Whether the service is known to have an object of that name, and a change would have been seen.
fn is_known_to_be_services(object: &Object, policy: &Policy, diagnosis: &Diagnosis) -> bool {
    let schema = policy.configured().find(|it| it.name == object.schema);
    let is_listed = schema.is_some_and(|it| it.lists(&Ident::new(&object.name)));
    let schema = Name(&object.schema).to_string();
    let is_unchecked = |note: &Note| note.kind == NoteKind::Unchecked && note.object == schema;
    is_listed && !diagnosis.notes.iter().any(is_unchecked)
}

struct Repair<'a> {
    surroundings: &'a Surroundings,
    problems: &'a [Problem],
    drift: Drift<'a>,
    script: Script,
    relocation: Relocation<'a>,
    /// The foreign objects that are listed instead of taken out.
    staying: BTreeSet<Object>,
    dropped: BTreeSet<Object>,
    /// The columns that cannot be made NOT NULL yet.
    with_nulls: &'a BTreeSet<Object>,
    /// The partitions that cannot be attached yet.
    strays: &'a BTreeMap<Object, Strays>,
    /// For each detached partition, the checks of its parent that it does not have as they are there.
    lacking_checks: &'a BTreeMap<Object, Vec<String>>,
    /// The detached partitions from which nothing is dropped.
    untouched: &'a BTreeSet<Object>,
}

impl<'a> Repair<'a> {
    fn write(mut self) -> Script {
        for problem in self.problems {
            match self.mend(problem) {
                Ok(Some(mend)) => self.apply(problem, mend),
                Ok(None) => {}
                Err(advice) => self.script.explain(&problem.summary, &advice),
            }
        }
        self.keep_replica_identities();
        let Self {
            surroundings,
            problems,
            mut script,
            relocation,
            ..
        } = self;
        relocation.finish(&mut script);
        let is_disabled = |problem: &Problem| problem.damage == Damage::BackstopDisabled;
        if script.has_statements() || problems.iter().any(is_disabled) {
            backstop::suspend(surroundings, &mut script);
        }
        script
    }

    /// The error is the step that the user must take. `None` if the problem is dealt with elsewhere.
    fn mend(&self, problem: &Problem) -> Result<Option<Mend>, String> {
        let remedy = || problem.remedy.clone();
        let mend = match &problem.damage {
            Damage::Foreign { .. } | Damage::BackstopDisabled => return Ok(None),
            Damage::Missing { object, expected } => {
                if self
                    .foreign()
                    .any(|it| foreign::may_be_same((object, expected), it))
                {
                    return Err(foreign::UNDO_RENAME.to_owned());
                }
                let mut possible = expected.clone();
                if self.with_nulls.contains(object) {
                    possible.aspects.remove(&Aspect::Nullability);
                }
                let mend = restore::missing(object, &possible, self.surroundings);
                let mend = mend.ok_or_else(remedy)?;
                expected
                    .owner
                    .iter()
                    .try_for_each(|it| self.needs_role(it))?;
                self.needs_nothing_lost(expected.aspects.get(&Aspect::Definition))?;
                self.unless_slow(object, mend)?
            }
            Damage::Changed {
                object,
                aspect: Aspect::Nullability,
                ..
            } if self.with_nulls.contains(object) && !self.drift.may_explain(&problem.damage) => {
                return Err(nulls::ADVICE.to_owned());
            }
            Damage::Renamed { object, found } => restore::name(object, found, self.surroundings),
            Damage::Changed {
                object,
                source: Some(source),
                ..
            } => {
                let is_retyped = self.problems.iter().any(|other| {
                    matches!(&other.damage, Damage::Changed { object: it, aspect: Aspect::Type, .. } if it == object)
                });
                if is_retyped {
                    return Err(
                        "Its result has another type, so it cannot be replaced. Drop it, \
                                and repair again."
                            .to_owned(),
                    );
                }
                restore::routine(source)
            }
            Damage::Changed {
                object,
                aspect,
                expected,
                ..
            } => {
                let mend = restore::changed(object, *aspect, expected.as_deref());
                let mut mend = mend.ok_or_else(remedy)?;
                if *aspect == Aspect::Nullability && expected.as_deref() != Some("not null") {
                    mend.statements
                        .extend(self.drop_partitions_not_null(object));
                }
                let is_security = matches!(aspect, Aspect::RowSecurity | Aspect::ForcedRowSecurity);
                if is_security && expected.as_deref() != Some("on") {
                    return Err(by_hand(
                        "More rows would be open. Once nothing relies on that",
                        &mend,
                    ));
                }
                self.needs_nothing_lost(
                    expected.as_ref().filter(|_| *aspect == Aspect::Definition),
                )?;
                self.unless_slow(object, mend)?
            }
            Damage::Owner {
                object, expected, ..
            } => {
                self.needs_role(expected)?;
                access::owner(object, expected)
            }
            Damage::MissingGrant(grant) => {
                self.needs_role(&grant.grantee)?;
                access::grant(grant)
            }
            Damage::ExtraGrant(grant) => access::revoke(grant, self.surroundings),
            Damage::SequenceBehind { sequence, column } => restore::sequence(sequence, column),
            Damage::ForeignMigration {
                schema,
                version,
                proof,
            } => {
                let table = history(schema);
                let column = neighbours::history_column(schema);
                let condition = match neighbours::whole_row(schema, *version) {
                    Some(version) => format!("{column} = '{version}'"),
                    None => format!("{column}::text ~ '^0*{version}$'"),
                };
                let statement = format!("delete from {} where {condition}", quote::object(&table));
                self.history_row(
                    &table,
                    statement,
                    *proof == Proof::Proven,
                    "If the service never ran it",
                )?
            }
            Damage::MissingMigration {
                schema,
                version,
                proof,
            } => {
                let table = history(schema);
                let version = neighbours::whole_row(schema, *version).ok_or(
                    "The number does not tell all that its row held. If the service did run that \
                     migration, copy the row from a backup.",
                )?;
                let statement = format!(
                    "insert into {} (version) values ('{version}') on conflict do nothing",
                    quote::object(&table)
                );
                self.history_row(
                    &table,
                    statement,
                    *proof == Proof::Proven,
                    "If the service did run it",
                )?
            }
            Damage::Service { cure: Some(cure) } => return self.cure(cure),
            Damage::Service { cure: None }
            | Damage::Backstop
            | Damage::Exempt
            | Damage::ExemptLogin
            | Damage::Route => {
                return Err(remedy());
            }
        };
        Ok(Some(mend))
    }

    fn apply(&mut self, problem: &Problem, mend: Mend) {
        if self.drift.may_explain(&problem.damage) {
            let advice = by_hand(&format!("{} If it is damage", drift::ADVICE), &mend);
            return self.script.explain(&problem.summary, &advice);
        }
        match &problem.damage {
            Damage::Missing { object, .. } if self.with_nulls.contains(object) => {
                let summary = format!("column {object} comes back without NOT NULL");
                self.script.explain(&summary, nulls::ADVICE);
            }
            Damage::MissingGrant(grant) => self.relocation.mirror(grant),
            Damage::ExtraGrant(_) => self
                .script
                .announce(&format!("REVOKED: {}", problem.summary)),
            _ => {}
        }
        self.add(mend, &self.with_loss(problem));
    }

    fn add(&mut self, mend: Mend, comment: &str) {
        if mend.may_fail {
            self.script.attempt(mend.phase, comment, &mend.statements);
        } else {
            self.script.run(mend.phase, comment, &mend.statements);
        }
    }

    fn history_row(
        &self,
        table: &Object,
        statement: String,
        is_proven: bool,
        condition: &str,
    ) -> Result<Mend, String> {
        let mend = Mend::sure(Phase::Rows, [statement]);
        if !is_proven {
            return Err(by_hand(
                &format!("Nothing proves whether that migration ran. {condition}"),
                &mend,
            ));
        }
        self.needs_no_trigger(table)?;
        Ok(backstop::uncovered(self.surroundings, table, mend))
    }

    /// Fails if a foreign trigger or rule stays on a table whose rows are to be written.
    fn needs_no_trigger(&self, table: &Object) -> Result<(), String> {
        let would_fire = |it: &&Object| {
            matches!(it.class, Class::Trigger | Class::Rule) && it.table().as_ref() == Some(table)
        };
        match self.staying.iter().find(would_fire) {
            Some(it) => Err(format!(
                "{it} would run as a superuser. Drop it, and repair again."
            )),
            None => Ok(()),
        }
    }

    fn needs_role(&self, role: &str) -> Result<(), String> {
        if self.surroundings.has_role(role) {
            return Ok(());
        }
        Err(format!(
            "The role {} is gone. Create it, and repair again.",
            Name(role)
        ))
    }

    /// Fails if the definition names something that is missing, and that the repair does not make.
    fn needs_nothing_lost(&self, definition: Option<&String>) -> Result<(), String> {
        let words = Words::of(definition.map_or("", String::as_str));
        let is_lost = |&(object, expected): &(&Object, &Facts)| {
            !restore::is_made_by_definition(object.class)
                && words.has(&object.name)
                && (restore::missing(object, expected, self.surroundings).is_none()
                    || self
                        .foreign()
                        .any(|it| foreign::may_be_same((object, expected), it)))
        };
        match self.missing().find(is_lost) {
            Some((lost, _)) => Err(format!("It needs {lost}. Restore that, and repair again.")),
            None => Ok(()),
        }
    }

    fn unless_slow(&self, object: &Object, mend: Mend) -> Result<Mend, String> {
        if mend.reads_rows && self.is_large(object) {
            return Err(by_hand(
                "The table is large, and its writers would wait. At a quiet time",
                &mend,
            ));
        }
        Ok(mend)
    }

    /// Of a table, or of the table that the object belongs to.
    fn is_large(&self, object: &Object) -> bool {
        let table = object
            .table
            .as_ref()
            .filter(|_| !object.class.is_relation());
        let relation = self
            .surroundings
            .relation(&object.schema, table.unwrap_or(&object.name));
        relation.is_some_and(|it| it.rows > MAX_ROWS)
    }

    fn missing(&self) -> impl Iterator<Item = (&'a Object, &'a Facts)> {
        self.problems
            .iter()
            .filter_map(|problem| match &problem.damage {
                Damage::Missing { object, expected } => Some((object, expected)),
                _ => None,
            })
    }

    fn foreign(&self) -> impl Iterator<Item = (&'a Object, &'a Facts)> {
        self.problems
            .iter()
            .filter_map(|problem| match &problem.damage {
                Damage::Foreign { object, facts, .. } => Some((object, facts)),
                _ => None,
            })
    }

    /// The summary, with what the repair overwrites or cannot bring back.
    fn with_loss(
        &self,
        Problem {
            summary, damage, ..
        }: &Problem,
    ) -> String {
        let overwritten = match damage {
            Damage::Changed {
                aspect: Aspect::Definition | Aspect::Default,
                found,
                ..
            } => found.as_ref(),
            Damage::Changed { object, .. } => (self.surroundings.routines.iter())
                .find(|it| it.object == *object)
                .and_then(|it| it.definition.as_ref()),
            Damage::Missing { object, .. } if object.class == Class::Column => {
                return format!("{summary}\nThe column comes back without its values.");
            }
            _ => None,
        };
        match overwritten {
            Some(found) => format!("{summary}\nIt was:\n{found}"),
            None => summary.clone(),
        }
    }
}

fn history(schema: &str) -> Object {
    Object::new(Class::Table, schema, neighbours::history_table(schema))
}

fn by_hand(when: &str, mend: &Mend) -> String {
    format!("{when}, run:\n{};", mend.statements.join(";\n"))
}
