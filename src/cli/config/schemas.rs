//! The `[schemas.NAME]` tables of the file, and the policy that they make.

use super::{
    File,
    values::{Name, Network},
};
use crate::policy::{Allowance, EXECUTORS, Policy, Schema, SchemaAllowance};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SchemaOptions {
    protect: Option<bool>,
    owner: Option<Name>,
    exempt_roles: Option<Vec<Name>>,
    exempt_networks: Option<Vec<Network>>,
    exempt_databases: Option<Vec<Name>>,
    objects: Option<Vec<String>>,
    allow_grant_usage: Option<bool>,
    allow_on_schema: Option<BTreeSet<SchemaAllowance>>,
    allow: Option<BTreeMap<String, Vec<Allowance>>>,
}

impl SchemaOptions {
    /// `None` if the schema is not to be protected.
    fn over(self, mut schema: Schema) -> Option<Schema> {
        if self.protect == Some(false) {
            return None;
        }
        if let Some(Name(owner)) = self.owner {
            schema.owner = Some(owner);
        }
        if let Some(roles) = self.exempt_roles {
            schema.exempt_roles = roles.into_iter().map(|role| role.0).collect();
        }
        if let Some(networks) = self.exempt_networks {
            schema.exempt_networks = networks.into_iter().map(|network| network.0).collect();
        }
        if let Some(patterns) = self.exempt_databases {
            schema.exempt_databases = patterns.into_iter().map(|pattern| pattern.0).collect();
        }
        schema.objects = self.objects.unwrap_or(schema.objects);
        schema.allow_grant_usage = self.allow_grant_usage.unwrap_or(schema.allow_grant_usage);
        schema.allow_on_schema = self.allow_on_schema.unwrap_or(schema.allow_on_schema);
        schema.allow = self.allow.unwrap_or(schema.allow);
        Some(schema)
    }
}

impl File {
    /// Naming another schema never lifts the protection of `realtime`; only `protect = false` does.
    pub(crate) fn policy(&self) -> Policy {
        let mut others = self.schemas.clone();
        let realtime = Schema::realtime();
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

#[cfg(test)]
mod tests {
    use super::*;

    fn protected(file: &str) -> Vec<Schema> {
        let options: File = toml::from_str(file).unwrap();
        options.policy().configured().cloned().collect()
    }

    #[test]
    fn realtime_stays_protected_until_the_file_says_otherwise() {
        let both = [Schema::realtime(), Schema::new("auth")];
        assert_eq!(protected("[schemas.auth]"), both);
        assert_eq!(protected("[schemas.realtime]\nprotect = false"), []);
    }

    #[test]
    fn a_key_replaces_its_own_default_and_no_other() {
        let expected = Schema {
            exempt_roles: Vec::new(),
            ..Schema::realtime()
        };
        assert_eq!(
            protected("[schemas.realtime]\nexempt_roles = []"),
            [expected]
        );
    }
}
