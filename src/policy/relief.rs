//! What in the config would let a forbidden change pass.

use super::{Allowance, Schema, SchemaAllowance};
use crate::sql::{Action, Change, Class, Ident};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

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
}

/// The keys of a schema's config that reliefs change, each with its whole new value.
#[derive(Default, Serialize)]
pub(crate) struct Widening {
    allow: Option<BTreeMap<String, Vec<Allowance>>>,
    allow_grant_usage: Option<bool>,
    allow_on_schema: Option<BTreeSet<SchemaAllowance>>,
}

impl Widening {
    /// A table's new entry keeps what the patterns of `schema` gave it.
    pub(crate) fn add(&mut self, relief: &Relief, schema: &Schema) {
        match relief {
            Relief::Allow { table, action } => {
                let allow = self.allow.get_or_insert_with(|| schema.allow.clone());
                let allowed = allow.entry(table.clone()).or_default();
                allowed.extend(schema.allowed_on(&Ident::new(table)));
                allowed.push(*action);
                allowed.sort();
                allowed.dedup();
            }
            Relief::AllowOnSchema(allowance) => {
                let configured = || schema.allow_on_schema.clone();
                let allowed = self.allow_on_schema.get_or_insert_with(configured);
                allowed.insert(*allowance);
            }
            Relief::AllowGrantUsage => self.allow_grant_usage = Some(true),
        }
    }
}
