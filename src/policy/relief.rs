//! What in the config would let a forbidden change pass.

use super::{Allowance, Schema, SchemaAllowance};
use crate::sql::{Action, Change, Class, Ident};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Named after the config's keys. It is stored in the audit log.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Relief {
    Allow { table: String, action: Allowance },
    AllowOnSchema(SchemaAllowance),
    AllowGrantUsage,
}

impl Relief {
    /// `None` if no allowance opens the change.
    pub(super) fn of(schema: &Schema, change: &Change) -> Option<Self> {
        let Change { action, object, .. } = *change;
        let is_own_trigger = change.trigger.is_some_and(|it| schema.has_trigger(&it));
        Some(match (object.class, action) {
            (Class::Relation, _) if is_own_trigger || object.name.is_computed() => return None,
            (Class::Relation, _) => Self::Allow {
                table: String::from_utf8(object.name.bytes().to_vec()).ok()?,
                action: Allowance::of(action)?,
            },
            (Class::Routine, Action::Grant) => Self::AllowOnSchema(SchemaAllowance::FunctionGrants),
            (Class::Schema, Action::GrantUsage) => Self::AllowGrantUsage,
            (Class::Schema, _) => Self::AllowOnSchema(SchemaAllowance::of(action)?),
            _ => return None,
        })
    }

    /// The schema with this much more allowed. A table's new entry keeps what patterns gave it.
    pub(crate) fn add_to(&self, schema: &mut Schema) {
        match self {
            Self::Allow { table, action } => {
                let mut allowed = BTreeSet::from_iter(schema.allowed_on(&Ident::new(table)));
                allowed.insert(*action);
                schema.allow.insert(table.clone(), Vec::from_iter(allowed));
            }
            Self::AllowOnSchema(allowance) => {
                schema.allow_on_schema.insert(*allowance);
            }
            Self::AllowGrantUsage => schema.allow_grant_usage = true,
        }
    }
}
