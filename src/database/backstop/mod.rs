//! The SQL that enforces the policy inside Postgres. The policy goes in as one JSON constant;
//! all the logic is in the files in `sql/`, where an administrator can read it.

pub(crate) mod apply;
mod document;
mod functions;
mod home;
pub(crate) mod installed;
mod remedies;
mod script;

use crate::policy::{Mode, Policy};
pub(crate) use home::Home;
pub(crate) use script::removal;

/// What to install.
pub(crate) struct Installation<'a> {
    pub policy: &'a Policy,
    /// Logins that may change the protected schemas on a direct connection.
    pub exempt_roles: &'a [String],
    pub home: &'a Home,
    pub mode: Mode,
}

impl Installation<'_> {
    pub(crate) fn script(&self) -> anyhow::Result<String> {
        let home = self.home.name();
        anyhow::ensure!(
            self.policy.configured().all(|schema| schema.name != home),
            "the backstop cannot be installed in {home}, which it protects"
        );
        Ok(script::installation(
            &document::render(self)?,
            &remedies::render(self.policy)?,
            self.home,
        ))
    }

    /// One line for each role that the policy expects to change a schema, and that would be
    /// locked out.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for schema in self.policy.configured() {
            let is_owner = |role: &String| schema.owner.as_ref() == Some(role);
            let others = schema.exempt_roles.iter().filter(|role| !is_owner(role));
            for role in schema.owner.iter().chain(others) {
                if self.exempt_roles.contains(role) {
                    continue;
                }
                let relation = if is_owner(role) {
                    "owns"
                } else {
                    "is exempt from"
                };
                warnings.push(format!(
                    "{role} {relation} schema {}, but is not given with --exempt-role: \
                     a service that logs in as it will be locked out",
                    schema.name
                ));
            }
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings(exempt_roles: &[&str]) -> Vec<String> {
        let exempt_roles: Vec<String> = exempt_roles.iter().map(|role| role.to_string()).collect();
        let installation = Installation {
            policy: &Policy::default(),
            exempt_roles: &exempt_roles,
            home: &Home::default(),
            mode: Mode::Enforce,
        };
        installation.warnings()
    }

    #[test]
    fn an_owner_that_is_left_out_is_named_once() {
        let warnings = warnings(&["supabase_admin"]);
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].starts_with("supabase_realtime_admin owns schema realtime"));
    }

    #[test]
    fn there_is_no_warning_when_every_service_is_exempt() {
        assert!(warnings(&["supabase_realtime_admin"]).is_empty());
    }
}
