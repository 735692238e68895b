//! The SQL that enforces the policy inside Postgres. The policy goes in as one JSON constant;
//! all the logic is in the files in `sql/`, where an administrator can read it.

pub(crate) mod apply;
mod document;
mod functions;
mod home;
pub(crate) mod installed;
mod remedies;
mod script;

use crate::policy::{Mode, Policy, Schema};
pub(crate) use home::Home;
use std::collections::BTreeSet;

/// What to install.
pub(crate) struct Installation<'a> {
    pub policy: &'a Policy,
    /// Without a config the policy is only the default, which may not take protection away.
    pub has_config: bool,
    /// Logins that may change every protected schema on a direct connection.
    pub exempt_roles: &'a [String],
    pub exempt_in: &'a [Exemption],
    /// None leaves it to the script: where the backstop is, or else the database's best place.
    pub home: Option<&'a Home>,
    pub mode: Mode,
}

/// A login that may change one schema on a direct connection, whatever the config says.
#[derive(Clone)]
pub(crate) struct Exemption {
    pub schema: String,
    pub role: String,
}

impl<'a> Installation<'a> {
    fn script(&self) -> anyhow::Result<String> {
        if let Some(home) = self.home.map(Home::name) {
            anyhow::ensure!(
                self.policy.configured().all(|schema| schema.name != home),
                "the backstop cannot be installed in {home}, which it protects"
            );
        }
        Ok(script::installation(self)?)
    }

    fn exempt_only_in(&self, schema: &str) -> BTreeSet<&'a str> {
        let exemptions = self.exempt_in.iter().filter(|it| it.schema == schema);
        exemptions.map(|it| it.role.as_str()).collect()
    }

    /// One line for each role that the policy expects to change a schema, and that may be locked
    /// out.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let of_schema = |schema: &Schema| {
            let roles = BTreeSet::from_iter(schema.owner.iter().chain(&schema.exempt_roles));
            let warnings = roles.into_iter().map(|role| self.warning(schema, role));
            Vec::from_iter(warnings.flatten())
        };
        self.policy.configured().flat_map(of_schema).collect()
    }

    fn warning(&self, schema: &Schema, role: &String) -> Option<String> {
        let name = &schema.name;
        if self.exempt_roles.contains(role) || self.exempt_only_in(name).contains(role.as_str()) {
            None
        } else if !schema.exempt_roles.contains(role) {
            Some(format!(
                "{role} owns schema {name}, but is not among its exempt_roles: \
                 a service that logs in as it will be locked out"
            ))
        } else if schema.exempt_networks.is_empty() {
            None
        } else {
            Some(format!(
                "{role} is exempt from schema {name} only where Postgres sees an address in \
                 exempt_networks: through the guard, that is the guard's address"
            ))
        }
    }
}

#[cfg(test)]
impl<'a> Installation<'a> {
    fn of(policy: &'a Policy) -> Self {
        Self {
            policy,
            has_config: false,
            exempt_roles: &[],
            exempt_in: &[],
            home: None,
            mode: Mode::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_that_nothing_exempts_is_named() {
        let bare = Schema {
            exempt_roles: Vec::new(),
            ..Schema::realtime()
        };
        let policy = Policy::new(vec![bare], [""; 0]);
        let warnings = Installation::of(&policy).warnings();
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].starts_with("supabase_realtime_admin owns schema realtime"));

        let exempting = Installation {
            exempt_roles: &["supabase_realtime_admin".into()],
            ..Installation::of(&policy)
        };
        assert!(exempting.warnings().is_empty());
        assert!(Installation::of(&Policy::default()).warnings().is_empty());
    }
}
