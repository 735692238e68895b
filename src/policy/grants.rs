//! Which differences in an object's privileges come of a GRANT or REVOKE that the policy allows.

use super::{
    Allowance, Policy, SchemaAllowance,
    inventory::{Class, Object, Privilege},
};
use crate::sql::{Action, Ident};

impl Policy {
    /// Whether users may give any role this privilege.
    pub(crate) fn allows_granting(&self, object: &Object, privilege: Privilege) -> bool {
        let Some(schema) = self.configured().find(|it| it.name == object.schema) else {
            return false;
        };
        let table = match (object.class, privilege) {
            (Class::Schema, Privilege::Usage) => {
                return schema.allows_on_itself(Action::GrantUsage);
            }
            (_, Privilege::Execute) => {
                return schema
                    .allow_on_schema
                    .contains(&SchemaAllowance::FunctionGrants);
            }
            (Class::Column, _) => object.table.as_ref(),
            (class, _) => class.is_relation().then_some(&object.name),
        };
        let allowance = match privilege {
            Privilege::Select | Privilege::Insert => Allowance::GrantSelectInsert,
            _ => Allowance::Grant,
        };
        table.is_some_and(|table| schema.allows(&Ident::new(table), allowance))
    }

    /// Whether a role is one of the user's, and the privilege theirs to give it. The service then
    /// does not miss it when it is gone.
    pub(crate) fn is_users_grant(&self, object: &Object, privilege: Privilege, role: &str) -> bool {
        // PUBLIC may call a function from the start, and the service relies on that.
        privilege != Privilege::Execute
            && self.watchlist.is_users_role(&Ident::new(role))
            && self.allows_granting(object, privilege)
    }
}
