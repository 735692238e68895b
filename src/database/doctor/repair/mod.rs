//! A diagnosis → one transaction that undoes its damage, and loses nothing of the user's.

mod access;
mod backstop;
mod body;
mod foreign;
mod quote;
mod relocation;
mod restore;
mod script;
mod surroundings;

use super::{Damage, Diagnosis, Expectation, Problem};
use crate::policy::realtime::HISTORY;
use crate::{
    database::client,
    policy::inventory::{Aspect, Class, Facts, Name, Object, PUBLIC},
};
use anyhow::Result;
use relocation::Relocation;
use restore::Mend;
use script::{Phase, Script};
use std::collections::{BTreeMap, BTreeSet};
use surroundings::Surroundings;
use tokio_postgres::Client;

const MAX_NAME_BYTES: usize = 63;

/// Reads the catalogs, and changes nothing.
pub(super) async fn script(
    client: &mut Client,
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
    transaction.rollback().await.map_err(client::explain)?;
    let repair = Repair {
        surroundings: &surroundings,
        problems: &diagnosis.problems,
        script: Script::default(),
        relocation: Relocation::new(&surroundings),
    };
    Ok(repair.write())
}

struct Repair<'a> {
    surroundings: &'a Surroundings,
    problems: &'a [Problem],
    script: Script,
    relocation: Relocation<'a>,
}

impl<'a> Repair<'a> {
    fn write(mut self) -> String {
        let renamed = self.renamed();
        let is_renamed =
            |object| renamed.contains_key(object) || renamed.values().any(|it| *it == object);
        for (right, found) in &renamed {
            let comment = format!("{found} seems to be {right} under another name.");
            self.add(
                restore::name(right, &found.name, self.surroundings),
                &comment,
            );
        }
        let mut migrated = BTreeSet::new();
        for problem in self.problems {
            match &problem.damage {
                Damage::Foreign { object, .. } | Damage::Missing { object, .. }
                    if is_renamed(object) =>
                {
                    continue;
                }
                Damage::ForeignMigration { schema, .. }
                | Damage::MissingMigration { schema, .. } => {
                    migrated.insert(schema);
                }
                _ => {}
            }
            self.mend(problem);
        }
        for schema in migrated {
            backstop::uncover(self.surroundings, schema, HISTORY, &mut self.script);
        }

        let Self {
            surroundings,
            problems,
            mut script,
            relocation,
        } = self;
        relocation.finish(&mut script);
        let is_disabled = |problem: &Problem| problem.damage == Damage::BackstopDisabled;
        if script.has_statements() || problems.iter().any(is_disabled) {
            backstop::suspend(surroundings, &mut script);
        }
        script.render()
    }

    fn mend(&mut self, problem: &Problem) {
        let Problem {
            summary, remedy, ..
        } = problem;
        let mend = match &problem.damage {
            Damage::Foreign {
                object,
                facts,
                protected,
                ..
            } => {
                return self.take_out(object, facts, protected, summary);
            }
            Damage::Missing { object, expected } => restore::missing(object, expected),
            Damage::Renamed { object, found } => {
                Some(restore::name(object, found, self.surroundings))
            }
            Damage::Changed {
                object,
                aspect,
                expected,
                ..
            } => restore::changed(object, *aspect, expected.as_deref()),
            Damage::Owner { expected: role, .. }
            | Damage::MissingGrant(super::Grant { grantee: role, .. })
                if role != PUBLIC && !self.surroundings.roles.contains(role) =>
            {
                let advice = format!(
                    "The role {} is gone. Create it, and repair again.",
                    Name(role)
                );
                return self.script.explain(summary, &advice);
            }
            Damage::Owner {
                object, expected, ..
            } => Some(access::owner(object, expected)),
            Damage::MissingGrant(grant) => Some(access::grant(grant)),
            Damage::ExtraGrant(grant) => Some(access::revoke(grant, self.surroundings)),
            Damage::SequenceBehind { sequence, column } => {
                Some(restore::sequence(sequence, column))
            }
            Damage::ForeignMigration {
                schema, version, ..
            } => {
                let table = quote::qualified(schema, HISTORY);
                let statement = format!("delete from {table} where version = '{version}'");
                Some(Mend::sure(Phase::Rows, [statement]))
            }
            Damage::MissingMigration { schema, .. } if self.has_lasting_damage(schema) => {
                let advice = "The schema lacks things that this script cannot make, so the \
                              migration may never have run. Mend those, and repair again.";
                return self.script.explain(summary, advice);
            }
            Damage::MissingMigration {
                schema, version, ..
            } => {
                let table = quote::qualified(schema, HISTORY);
                let statement = format!(
                    "insert into {table} (version) values ('{version}') on conflict do nothing"
                );
                Some(Mend::sure(Phase::Rows, [statement]))
            }
            Damage::Service { cure } if cure.is_empty() => None,
            Damage::Service { cure } => return self.script.attempt(Phase::Create, summary, cure),
            Damage::BackstopDisabled => return,
            Damage::Backstop | Damage::Exempt => None,
        };
        match mend {
            Some(mend) => self.add(mend, &with_loss(problem)),
            None => self.script.explain(summary, remedy),
        }
    }

    fn add(&mut self, mend: Mend, comment: &str) {
        if mend.may_fail {
            self.script.attempt(mend.phase, comment, &mend.statements);
        } else {
            self.script.run(mend.phase, comment, &mend.statements);
        }
    }

    fn has_lasting_damage(&self, schema: &str) -> bool {
        self.problems.iter().any(|problem| match &problem.damage {
            Damage::Missing { object, expected } => {
                object.schema == schema && restore::missing(object, expected).is_none()
            }
            Damage::Changed {
                object,
                aspect,
                expected,
                ..
            } => {
                object.schema == schema
                    && restore::changed(object, *aspect, expected.as_deref()).is_none()
            }
            _ => false,
        })
    }

    /// For each missing routine, column or type, the one foreign object that is just like it.
    fn renamed(&self) -> BTreeMap<&'a Object, &'a Object> {
        let mut renamed = BTreeMap::new();
        for problem in self.problems {
            let Damage::Missing {
                object: right,
                expected,
            } = &problem.damage
            else {
                continue;
            };
            let mut twins = self
                .problems
                .iter()
                .filter_map(|other| match &other.damage {
                    Damage::Foreign { object, facts, .. } => {
                        are_twins((right, expected), (object, facts)).then_some(object)
                    }
                    _ => None,
                });
            if let (Some(twin), None) = (twins.next(), twins.next())
                && renamed.values().all(|taken| *taken != twin)
            {
                renamed.insert(right, twin);
            }
        }
        renamed
    }
}

fn are_twins((right, expected): (&Object, &Facts), (other, found): (&Object, &Facts)) -> bool {
    let is_telling = right.class == Class::Column
        || [Aspect::Body, Aspect::Members]
            .iter()
            .any(|it| expected.aspects.contains_key(it));
    let under_right_name = Object {
        name: right.name.clone(),
        ..other.clone()
    };
    is_telling && under_right_name == *right && expected.aspects == found.aspects
}

/// The summary, with what the repair overwrites or cannot bring back.
fn with_loss(problem: &Problem) -> String {
    let summary = &problem.summary;
    match &problem.damage {
        Damage::Changed {
            aspect: Aspect::Definition | Aspect::Default,
            found: Some(found),
            ..
        } => {
            format!("{summary}\nIt was:\n{found}")
        }
        Damage::Missing { object, .. } if object.class == Class::Column => {
            format!("{summary}\nThe column comes back without its values.")
        }
        _ => summary.clone(),
    }
}
