//! One protected schema: who may change it, what it holds, and what stays allowed in it.

use super::Login;
use crate::sql::{Action, Ident};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Something that may stay allowed on a table of a protected schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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

const REALTIME_OBJECTS: &[&str] = &[
    "messages",
    "messages_20*_*_*",
    "messages_inserted_at_topic_index",
    "messages_pkey",
    "schema_migrations",
    "schema_migrations_pkey",
    "subscription",
    "subscription_id_seq",
    "subscription_pkey",
    "pk_subscription",
    "ix_realtime_subscription_entity",
    "subscription_subscription_id_*",
    "action",
    "equality_op",
    "user_defined_filter",
    "wal_column",
    "wal_rls",
    "apply_rls",
    "broadcast_changes",
    "build_prepared_statement_sql",
    "cast",
    "check_equality_op",
    "is_visible_through_filters",
    "list_changes",
    "quote_wal2json",
    "send",
    "send_binary",
    "subscription_check_filters",
    "to_regrole",
    "topic",
];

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
            objects: REALTIME_OBJECTS.iter().copied().map(String::from).collect(),
            allow: BTreeMap::from([(
                "messages".into(),
                vec![Allowance::Policy, Allowance::Insert],
            )]),
            ..Self::new("realtime")
        }
    }

    /// A name in an encoding other than UTF-8 is compared by its ASCII characters.
    pub(super) fn is_named(&self, name: &Ident) -> bool {
        if name.is(&self.name) {
            return true;
        }
        let is_other_encoding = !self.name.is_ascii() && str::from_utf8(name.bytes()).is_err();
        is_other_encoding && ascii(name.bytes()).eq(ascii(self.name.as_bytes()))
    }

    pub(super) fn exempts(&self, login: &Login) -> bool {
        let networks = &self.exempt_networks;
        let holds_address = |network: &IpNet| network.contains(&login.address);
        self.exempt_roles.iter().any(|role| login.role.is(role))
            && (networks.is_empty() || networks.iter().any(holds_address))
    }

    pub(crate) fn lists(&self, name: &Ident) -> bool {
        self.objects
            .iter()
            .any(|pattern| matches(pattern, name.bytes()))
    }

    pub(crate) fn allows(&self, table: &Ident, allowance: Allowance) -> bool {
        self.allow.iter().any(|(pattern, allowed)| {
            allowed.contains(&allowance) && matches(pattern, table.bytes())
        })
    }
}

fn ascii(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().copied().filter(u8::is_ascii)
}

/// `*` stands for any run of characters.
fn matches(pattern: &str, name: &[u8]) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern.as_bytes() == name;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut inner) = name
        .strip_prefix(prefix.as_bytes())
        .and_then(|name| name.strip_suffix(suffix.as_bytes()))
    else {
        return false;
    };
    for part in middle.split('*') {
        let Some(start) = memchr::memmem::find(inner, part.as_bytes()) else {
            return false;
        };
        inner = inner.get(start + part.len()..).unwrap_or_default();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exempt_role_is_exempt_only_from_the_listed_networks() {
        let schema = Schema {
            exempt_networks: vec!["10.0.0.0/8".parse().unwrap()],
            ..Schema::realtime()
        };
        let exempts = |role: &str, address: &str| {
            schema.exempts(&Login {
                role: Ident::new(role),
                address: address.parse().unwrap(),
            })
        };
        assert!(exempts("supabase_realtime_admin", "10.1.2.3"));
        assert!(!exempts("supabase_realtime_admin", "192.0.2.1"));
        assert!(!exempts("postgres", "10.1.2.3"));
    }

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
                matches(pattern, name.as_bytes()),
                expected,
                "{pattern} on {name}"
            );
        }
    }
}
