//! One protected schema: who may change it, what it holds, and what stays allowed in it.

use super::realtime;
use super::{Login, pattern};
use crate::sql::{Action, Ident};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Something that may stay allowed on a table of a protected schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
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
    /// Granting SELECT and INSERT, and revoking them from the user's own roles.
    GrantSelectInsert,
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
            Action::GrantSelectInsert => Self::GrantSelectInsert,
            Action::EnableRls => Self::EnableRls,
            _ => return None,
        })
    }

    fn includes(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Grant, Self::GrantSelectInsert)
    }
}

/// Something that may stay allowed in a protected schema, and concerns no one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SchemaAllowance {
    /// Granting and revoking USAGE on the schema, and its grant option.
    Usage,
    /// Revoking it from the user's own roles.
    RevokeUsage,
    FunctionGrants,
    OwnDefaultPrivileges,
    CreateIfNotExists,
}

impl SchemaAllowance {
    /// The narrowest that allows an action on the schema itself.
    pub(super) fn of(action: Action) -> Option<Self> {
        Some(match action {
            Action::RevokeUsage => Self::RevokeUsage,
            Action::GrantUsage | Action::ChangeUsage => Self::Usage,
            Action::GrantOnRoutines => Self::FunctionGrants,
            Action::OwnDefaultPrivileges => Self::OwnDefaultPrivileges,
            Action::CreateIfMissing => Self::CreateIfNotExists,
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
    /// Patterns for the names of the databases in which it is not protected.
    pub exempt_databases: Vec<String>,
    /// Patterns for the names of its objects, for when no server can be asked.
    pub objects: Vec<String>,
    /// The service's own publication, which is protected like an object in the schema.
    pub publication: Option<String>,
    pub allow_grant_usage: bool,
    pub allow_on_schema: BTreeSet<SchemaAllowance>,
    /// By pattern for the table's name.
    pub allow: BTreeMap<String, Vec<Allowance>>,
}

impl Schema {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn realtime() -> Self {
        Self {
            owner: Some(realtime::OWNER.into()),
            exempt_roles: vec![realtime::OWNER.into()],
            objects: realtime::object_names(),
            publication: Some(realtime::MESSAGES_PUBLICATION.into()),
            // What Supabase delegates to its users, so that their policies can work.
            allow_grant_usage: true,
            allow_on_schema: BTreeSet::from([
                SchemaAllowance::RevokeUsage,
                SchemaAllowance::CreateIfNotExists,
            ]),
            allow: BTreeMap::from([(
                realtime::MESSAGES.into(),
                vec![
                    Allowance::Policy,
                    Allowance::Insert,
                    Allowance::GrantSelectInsert,
                ],
            )]),
            ..Self::new(realtime::SCHEMA)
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

    pub(crate) fn exempts_database(&self, name: &Ident) -> bool {
        self.exempt_databases
            .iter()
            .any(|entry| pattern::matches(entry, name.bytes()))
    }

    pub(crate) fn lists(&self, name: &Ident) -> bool {
        self.objects
            .iter()
            .any(|entry| pattern::lists(entry, name.bytes()))
    }

    /// Patterns for the names of the service's own triggers, which no allowance opens. Realtime's
    /// stay among them when a config replaces `objects`.
    pub(crate) fn trigger_names(&self) -> BTreeSet<String> {
        let built_in = (self.name == realtime::SCHEMA).then(realtime::object_names);
        let names = self.objects.iter().cloned();
        names.chain(built_in.into_iter().flatten()).collect()
    }

    pub(super) fn has_trigger(&self, name: &Ident) -> bool {
        let names = self.trigger_names();
        names
            .iter()
            .any(|entry| pattern::lists(entry, name.bytes()))
    }

    pub(crate) fn has_publication(&self, name: &Ident) -> bool {
        self.publication.as_ref().is_some_and(|it| name.is(it))
    }

    /// Whether an action that names the schema, and no object in it, is allowed.
    pub(crate) fn allows_on_itself(&self, action: Action) -> bool {
        let allows = |allowance| self.allow_on_schema.contains(&allowance);
        match action {
            Action::GrantUsage if self.allow_grant_usage => true,
            Action::RevokeUsage if allows(SchemaAllowance::Usage) => true,
            _ => SchemaAllowance::of(action).is_some_and(allows),
        }
    }

    pub(crate) fn allows(&self, table: &Ident, allowance: Allowance) -> bool {
        self.allowed_on(table).any(|it| it.includes(allowance))
    }

    /// A table's own entry wins over the patterns, whose allowances add up.
    pub(super) fn allowed_on(&self, table: &Ident) -> impl Iterator<Item = Allowance> {
        let has_own_entry = self.allow.keys().any(|name| table.is(name));
        let applies = move |tables: &str| match has_own_entry {
            true => table.is(tables),
            false => pattern::matches(tables, table.bytes()),
        };
        let entries = self.allow.iter().filter(move |(tables, _)| applies(tables));
        entries.flat_map(|(_, allowed)| allowed).copied()
    }
}

fn ascii(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().copied().filter(u8::is_ascii)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{inventory::Class, realtime::Reference};

    #[test]
    fn an_exempt_role_is_exempt_only_from_the_listed_networks() {
        let schema = Schema {
            exempt_networks: vec!["10.0.0.0/8".parse().unwrap()],
            ..Schema::realtime()
        };
        let exempts = |role: &str, address: &str| {
            schema.exempts(&Login {
                role: Ident::new(role),
                database: Ident::new("postgres"),
                address: address.parse().unwrap(),
            })
        };
        assert!(exempts("supabase_realtime_admin", "10.1.2.3"));
        assert!(!exempts("supabase_realtime_admin", "192.0.2.1"));
        assert!(!exempts("postgres", "10.1.2.3"));
    }

    #[test]
    fn every_name_that_realtime_has_at_any_level_is_listed() {
        let schema = Schema::realtime();
        let levels = Reference::built_in().unwrap().levels();
        for object in levels.flat_map(|level| level.inventory.objects.keys()) {
            let has_name_in_schema = match object.class {
                Class::Schema | Class::Column | Class::Trigger => false,
                // A primary key has an index of its name.
                Class::Constraint => {
                    object.name.ends_with("_pkey") || object.name.starts_with("pk_")
                }
                _ => true,
            };
            let is_listed = schema.lists(&Ident::new(&object.name));
            assert!(is_listed || !has_name_in_schema, "{object}");
        }
    }

    #[test]
    fn only_a_days_name_is_a_partition_of_realtimes() {
        let lists = |name| Schema::realtime().lists(&Ident::new(name));
        assert!(lists("messages_2026_07_01"));
        assert!(lists("messages_2026_07_01_pkey"));
        assert!(!lists("messages_archive"));
        assert!(!lists("messages_2026_q1_archive"));
        assert!(!lists("messages_2026_07_01_backup"));
    }

    #[test]
    fn a_tables_own_entry_wins_over_the_patterns() {
        let mut schema = Schema::new("app");
        for (tables, allowed) in [
            ("*", Allowance::Insert),
            ("s*", Allowance::Delete),
            ("secrets", Allowance::Policy),
        ] {
            schema.allow.insert(tables.into(), vec![allowed]);
        }
        let allowed = |table| {
            [Allowance::Insert, Allowance::Delete, Allowance::Policy]
                .map(|allowance| schema.allows(&Ident::new(table), allowance))
        };
        assert_eq!(allowed("secrets"), [false, false, true]);
        assert_eq!(allowed("shops"), [true, true, false]);
    }
}
