//! One protected schema: who may change it, what it holds, and what stays allowed in it.

use super::Login;
use crate::sql::{Action, Ident};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Something that may stay allowed on a table of a protected schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Allowance {
    Policy,
    Insert,
    Update,
    Delete,
    Truncate,
    Trigger,
    References,
    Grant,
    EnableRls,
}

impl Allowance {
    pub(super) fn of(action: Action) -> Option<Self> {
        Some(match action {
            Action::Policy => Self::Policy,
            Action::Insert => Self::Insert,
            Action::Update => Self::Update,
            Action::Delete => Self::Delete,
            Action::Truncate => Self::Truncate,
            Action::Trigger => Self::Trigger,
            Action::References => Self::References,
            Action::Grant => Self::Grant,
            Action::EnableRls => Self::EnableRls,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Schema {
    pub name: String,
    pub owner: Option<String>,
    pub exempt_roles: Vec<String>,
    /// Where the exempt roles must connect from. Empty means anywhere.
    pub exempt_networks: Vec<IpNet>,
    /// Patterns for the names of its objects, for when no server can be asked.
    pub objects: Vec<String>,
    pub allow_grant_usage: bool,
    /// By pattern for the table's name.
    pub allow: BTreeMap<String, Vec<Allowance>>,
}

const REALTIME_OBJECTS: &str = "messages messages_* \
    schema_migrations schema_migrations_pkey subscription subscription_id_seq subscription_pkey pk_subscription \
    ix_realtime_subscription_entity subscription_subscription_id_* action equality_op user_defined_filter \
    wal_column wal_rls apply_rls broadcast_changes build_prepared_statement_sql cast check_equality_op \
    is_visible_through_filters list_changes quote_wal2json send send_binary subscription_check_filters to_regrole topic";

impl Schema {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn realtime() -> Self {
        Self {
            owner: Some("supabase_realtime_admin".into()),
            exempt_roles: vec!["supabase_realtime_admin".into()],
            objects: REALTIME_OBJECTS.split(' ').map(String::from).collect(),
            allow: BTreeMap::from([(
                "messages".into(),
                vec![Allowance::Policy, Allowance::Insert],
            )]),
            ..Self::new("realtime")
        }
    }

    /// A name in an encoding other than UTF-8 is compared by its ASCII characters.
    pub(super) fn is_named(&self, name: &Ident) -> bool {
        let ascii = |name: &[u8]| {
            name.iter()
                .copied()
                .filter(u8::is_ascii)
                .collect::<Vec<_>>()
        };
        name.is(&self.name)
            || (!self.name.is_ascii()
                && str::from_utf8(name.bytes()).is_err()
                && ascii(name.bytes()) == ascii(self.name.as_bytes()))
    }

    pub(super) fn exempts(&self, login: &Login) -> bool {
        self.exempt_roles.iter().any(|role| login.role.is(role))
            && (self.exempt_networks.is_empty()
                || self
                    .exempt_networks
                    .iter()
                    .any(|network| network.contains(&login.address)))
    }

    pub(crate) fn lists(&self, name: &Ident) -> bool {
        self.objects
            .iter()
            .any(|pattern| matches(pattern, name.bytes()))
    }

    pub(super) fn allows(&self, table: &Ident, allowance: Allowance) -> bool {
        self.allow.iter().any(|(pattern, allowed)| {
            allowed.contains(&allowance) && matches(pattern, table.bytes())
        })
    }
}

/// `*` stands for any run of characters.
fn matches(pattern: &str, name: &[u8]) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern.as_bytes() == name;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name
        .strip_prefix(prefix.as_bytes())
        .and_then(|name| name.strip_suffix(suffix.as_bytes()));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |inner, part| {
                inner.get(memchr::memmem::find(inner, part.as_bytes())? + part.len()..)
            })
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_matches_any_run_of_characters() {
        for (pattern, name, expected) in [
            ("a", "a", true),
            ("a", "ab", false),
            ("a*", "a", true),
            ("*", "", true),
            ("a*a", "a", false),
            ("a*b*c", "axbxc", true),
            ("a*b*c", "axc", false),
        ] {
            assert_eq!(
                super::matches(pattern, name.as_bytes()),
                expected,
                "{pattern} on {name}"
            );
        }
    }
}
