//! The `[schemas.NAME]` tables of the file, and the policy that they make.

use super::{
    Options,
    values::{Name, Network},
};
use crate::policy::{Allowance, EXECUTORS, Policy, Schema};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SchemaOptions {
    protect: Option<bool>,
    owner: Option<Name>,
    exempt_roles: Option<Vec<Name>>,
    exempt_networks: Option<Vec<Network>>,
    objects: Option<Vec<String>>,
    allow_grant_usage: Option<bool>,
    allow: Option<BTreeMap<String, Vec<Allowance>>>,
}

impl SchemaOptions {
    fn over(self, defaults: Schema) -> Option<Schema> {
        (self.protect != Some(false)).then(|| Schema {
            name: defaults.name,
            owner: self.owner.map(|owner| owner.0).or(defaults.owner),
            exempt_roles: self.exempt_roles.map_or(defaults.exempt_roles, |roles| {
                roles.into_iter().map(|role| role.0).collect()
            }),
            exempt_networks: self
                .exempt_networks
                .into_iter()
                .flatten()
                .map(|network| network.0)
                .collect(),
            objects: self.objects.unwrap_or(defaults.objects),
            allow_grant_usage: self.allow_grant_usage.unwrap_or(defaults.allow_grant_usage),
            allow: self.allow.unwrap_or(defaults.allow),
        })
    }
}

impl Options {
    /// Naming another schema never lifts the protection of `realtime`; only `protect = false` does.
    pub(crate) fn policy(&self) -> Policy {
        let (mut others, realtime) = (self.schemas.clone(), Schema::realtime());
        let realtime = others
            .remove(&Name(realtime.name.clone()))
            .unwrap_or_default()
            .over(realtime);
        let others = others
            .into_iter()
            .filter_map(|(name, options)| options.over(Schema::new(&name.0)));
        let schemas = realtime.into_iter().chain(others).collect();
        match &self.executors {
            Some(executors) => Policy::new(schemas, executors),
            None => Policy::new(schemas, EXECUTORS),
        }
    }
}
