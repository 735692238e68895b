//! Decides which changes are forbidden, and says why. Knows nothing of sockets or files.

pub(crate) mod backstop;
mod finding;
mod grants;
pub(crate) mod inventory;
mod mode;
pub(crate) mod pattern;
pub(crate) mod realtime;
mod relief;
pub(crate) mod remedy;
mod rule;
mod schema;
mod startup;

use crate::sql::{Action, Change, Class, Ident, Watchlist};
pub(crate) use backstop::BACKSTOP;
pub(crate) use finding::Finding;
pub(crate) use mode::Mode;
pub(crate) use relief::{Relief, Widening};
pub(crate) use rule::Rule;
pub(crate) use schema::{Allowance, Schema, SchemaAllowance};
use std::net::IpAddr;

/// Functions that run an argument as SQL, unless the config says otherwise.
pub(crate) const EXECUTORS: [&str; 15] = [
    "exec_sql",
    "execute_sql",
    "run_sql",
    "exec",
    "dblink",
    "dblink_exec",
    "dblink_open",
    "dblink_send_query",
    "cron.schedule",
    "cron.schedule_in_database",
    "cron.alter_job",
    "query_to_xml",
    "query_to_xml_and_xmlschema",
    "pg_background_launch",
    "ts_stat",
];

#[derive(Debug)]
pub(crate) struct Policy {
    /// The configured schemas, then the backstop's own.
    schemas: Vec<Schema>,
    pub watchlist: Watchlist,
}

/// Who a session belongs to, as the server authenticated it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Login {
    pub role: Ident,
    pub database: Ident,
    pub address: IpAddr,
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(vec![Schema::realtime()], EXECUTORS)
    }
}

impl Policy {
    pub(crate) fn new(
        mut schemas: Vec<Schema>,
        executors: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        schemas.push(Schema::new(BACKSTOP));
        let executors = executors
            .into_iter()
            .map(|executor| match executor.as_ref().split_once('.') {
                Some((schema, name)) => (Some(Ident::new(schema)), Ident::new(name)),
                None => (None, Ident::new(executor.as_ref())),
            })
            .collect();
        let owners = schemas.iter().filter_map(|schema| {
            let owner = schema.owner.as_ref()?;
            Some((Ident::new(&schema.name), Ident::new(owner)))
        });
        let roles = (schemas.iter()).flat_map(|it| it.owner.iter().chain(&it.exempt_roles));
        let publications = schemas.iter().filter_map(|schema| {
            let publication = schema.publication.as_ref()?;
            Some((Ident::new(&schema.name), Ident::new(publication)))
        });
        let watchlist = Watchlist {
            publications: publications.collect(),
            platform_roles: realtime::ROLES.iter().map(Ident::new).collect(),
            owners: owners.collect(),
            roles: roles.map(Ident::new).collect(),
            schemas: schemas
                .iter()
                .map(|schema| Ident::new(&schema.name))
                .collect(),
            executors,
            reserved: Ident::new(BACKSTOP),
        };
        Self { schemas, watchlist }
    }

    /// The schemas that the config protects.
    pub(crate) fn configured(&self) -> impl Iterator<Item = &Schema> {
        self.schemas.iter().filter(|schema| schema.name != BACKSTOP)
    }

    /// The names of the schemas from which a login is exempt, by its role or by its database.
    pub(crate) fn exemptions(&self, login: Login) -> impl Iterator<Item = &str> {
        self.configured()
            .filter(move |schema| {
                schema.exempts(&login) || schema.exempts_database(&login.database)
            })
            .map(|schema| schema.name.as_str())
    }

    /// Every pair of labels that a finding can carry. Limits concern no schema.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (Rule, &str)> {
        Rule::all().flat_map(|rule| {
            let schemas = self
                .configured()
                .map(|schema| schema.name.as_str())
                .filter(move |_| !rule.is_limit());
            schemas
                .chain(rule.is_limit().then_some(""))
                .chain((rule == Rule::Backstop).then_some(BACKSTOP))
                .map(move |schema| (rule, schema))
        })
    }

    pub(crate) fn applied_to<'p>(
        &'p self,
        login: Option<&'p Login>,
        database: Option<&'p Ident>,
    ) -> Applied<'p> {
        Applied {
            policy: self,
            login,
            database,
        }
    }
}

/// A policy as it binds one login in one database. Either is exempt only where it is known.
#[derive(Clone, Copy)]
pub(crate) struct Applied<'p> {
    pub policy: &'p Policy,
    login: Option<&'p Login>,
    database: Option<&'p Ident>,
}

impl<'p> Applied<'p> {
    /// The schemas that are protected here.
    pub(crate) fn schemas(self) -> impl Iterator<Item = &'p Schema> {
        self.cluster_schemas()
            .filter(move |schema| !self.database.is_some_and(|it| schema.exempts_database(it)))
    }

    /// The schemas that bind the login in some database. Roles are shared by all databases, so
    /// these schemas' roles are protected in every one.
    fn cluster_schemas(self) -> impl Iterator<Item = &'p Schema> {
        self.policy
            .schemas
            .iter()
            .filter(move |schema| !self.login.is_some_and(|login| schema.exempts(login)))
    }

    /// For SQL that may run in another database.
    pub(crate) fn in_any_database(self) -> Self {
        Self {
            database: None,
            ..self
        }
    }

    /// The policy that would forbid a change if the login were not exempt. `None` if the change
    /// is not to be logged: it only writes rows, or the login is exempt from nothing.
    #[inline]
    pub(crate) fn without_exemptions(self, action: Action) -> Option<Self> {
        (Rule::of(action) != Rule::WriteRows && self.has_exempt_login()).then_some(Self {
            login: None,
            ..self
        })
    }

    /// Limits keep a statement from going on unjudged, which matters only while a schema binds.
    pub(crate) fn waives_limits(self) -> bool {
        self.has_exempt_login() && self.is_wholly_exempt()
    }

    fn has_exempt_login(self) -> bool {
        let mut schemas = self.policy.schemas.iter();
        self.login
            .is_some_and(|login| schemas.any(|schema| schema.exempts(login)))
    }

    pub(crate) fn protected(self, name: &Ident) -> Option<&'p Schema> {
        self.schemas().find(|schema| schema.is_named(name))
    }

    pub(crate) fn is_wholly_exempt(self) -> bool {
        self.cluster_schemas().all(|schema| schema.name == BACKSTOP)
    }

    /// Judges a change whose object has been resolved to its schema.
    pub(crate) fn judge(self, change: &Change) -> Option<Finding> {
        self.policy
            .judge_for_backstop(change)
            .or_else(|| self.judge_for_schemas(change))
    }

    fn judge_for_schemas(self, change: &Change) -> Option<Finding> {
        let Change { action, object, .. } = change;
        let (rule, schema) = match object.class {
            Class::Global | Class::Setting | Class::EventTrigger => return None,
            Class::Role if *action == Action::Owned => {
                (Rule::OwnedObjects, self.owned_by(&object.name)?)
            }
            Class::Role => (Rule::ExemptRole, self.exempting(&object.name)?),
            Class::Publication => (Rule::of(*action), self.publishing(&object.name)?),
            _ => (Rule::of(*action), self.forbidding(change)?),
        };
        let rule = if schema.name == BACKSTOP {
            Rule::Backstop
        } else {
            rule
        };
        Some(Finding {
            remedy: remedy::of(rule, schema, change),
            relief: Relief::of(schema, change).filter(|_| rule != Rule::Backstop),
            ..Finding::new(rule, &schema.name, change)
        })
    }

    fn owned_by(self, role: &Ident) -> Option<&'p Schema> {
        self.cluster_schemas()
            .find(|schema| schema.owner.as_ref().is_some_and(|owner| role.is(owner)))
    }

    fn exempting(self, role: &Ident) -> Option<&'p Schema> {
        self.cluster_schemas()
            .find(|schema| schema.exempt_roles.iter().any(|exempt| role.is(exempt)))
    }

    fn publishing(self, publication: &Ident) -> Option<&'p Schema> {
        self.schemas()
            .find(|schema| schema.has_publication(publication))
    }

    /// The protected schema that is or holds the change's object, unless it allows the change.
    fn forbidding(self, change: &Change) -> Option<&'p Schema> {
        let (action, object) = (change.action, &change.object);
        let schema = match object.class {
            Class::Schema => self.protected(&object.name)?,
            _ => self.protected(object.schema.as_ref()?)?,
        };
        let is_allowed = match object.class {
            Class::Schema => schema.allows_on_itself(action),
            Class::Routine => {
                action == Action::Grant
                    && schema
                        .allow_on_schema
                        .contains(&SchemaAllowance::FunctionGrants)
            }
            Class::Relation => match Allowance::of(action) {
                // The table may be one whose policies are the user's to write.
                Some(Allowance::Policy) if object.name.is_computed() => true,
                Some(Allowance::Trigger)
                    if change.trigger.is_some_and(|it| schema.has_trigger(&it)) =>
                {
                    false
                }
                Some(allowance) => schema.allows(&object.name, allowance),
                None => false,
            },
            _ => false,
        };
        (!is_allowed).then_some(schema)
    }
}
