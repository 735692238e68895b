//! The rules. Each is a variant of [`Rule`], which names it, and an arm of [`Rule::definition`].

use crate::sql::Action;
use strum::IntoEnumIterator;

const INSUFFICIENT_PRIVILEGE: &str = "42501";
const OUT_OF_MEMORY: &str = "53200";
const PROGRAM_LIMIT_EXCEEDED: &str = "54000";

/// A rule's name is its variant's, in kebab case. Names are metric labels and log fields, so they
/// never change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Deserialize,
    serde::Serialize,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(into = "&str", try_from = "&str")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Rule {
    CreateObject,
    AlterObject,
    DropObject,
    EnableRls,
    AttachToTable,
    Partition,
    Policy,
    WriteRows,
    CatalogWrite,
    Comment,
    Privileges,
    OwnedObjects,
    ExemptRole,
    UnknownCommand,
    Backstop,
    TooLarge,
    TooDeep,
    OutOfMemory,
}

struct Definition {
    kind: Kind,
    /// What to do instead.
    remedy: &'static str,
}

/// What a rule refuses, which decides the error that a client gets.
enum Kind {
    /// A change to a protected schema.
    Change,
    /// The same, but on `realtime.messages` it is worded as on hosted Supabase.
    ChangeNeedingOwner,
    /// A statement that the guard cannot afford to judge, whatever it does.
    Limit {
        sqlstate: &'static str,
        message: &'static str,
    },
}

impl Rule {
    fn definition(self) -> Definition {
        match self {
            Self::CreateObject => Definition {
                kind: Kind::Change,
                remedy: "Put your own tables, helper functions and types in public or another \
                    schema of yours: a name taken here can break a later migration of \
                    the schema's service.",
            },
            Self::AlterObject => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement. The schema's service alters its objects in \
                    its own migrations.",
            },
            Self::DropObject => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement, or take this name out of its list. The \
                    schema's service needs the object.",
            },
            Self::EnableRls => Definition {
                kind: Kind::ChangeNeedingOwner,
                remedy: "Row level security is already on for the tables that take your \
                    policies, so delete this line and keep the policies. Confirm it with \
                    pg_class.relrowsecurity.",
            },
            Self::AttachToTable => Definition {
                kind: Kind::Change,
                remedy: "Put indexes, triggers, rules, statistics and foreign keys on a table \
                    of your own in public.",
            },
            Self::Partition => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement. Realtime makes its own partitions; to copy a \
                    table's columns, use CREATE TABLE with LIKE.",
            },
            Self::Policy => Definition {
                kind: Kind::Change,
                remedy: "Put the policy on a table that takes policies. For Realtime, that is \
                    realtime.messages.",
            },
            Self::WriteRows => Definition {
                kind: Kind::Change,
                remedy: "Leave these rows to the schema's service, which also removes old \
                    ones. To broadcast, call realtime.send() or insert into \
                    realtime.messages.",
            },
            Self::CatalogWrite => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement, or exclude the schema from it. Editing the \
                    catalogs changes its objects as DDL would.",
            },
            Self::Comment => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement. Comments on your own policies are allowed.",
            },
            Self::Privileges => Definition {
                kind: Kind::Change,
                remedy: "Take the schema out of this statement: its service sets the grants. \
                    Control access with policies, such as on realtime.messages.",
            },
            Self::OwnedObjects => Definition {
                kind: Kind::Change,
                remedy: "This role owns the schema. Name the objects that you mean one by one \
                    instead.",
            },
            Self::ExemptRole => Definition {
                kind: Kind::Change,
                remedy: "This role is exempt from the guard, so change it over a direct \
                    connection to Postgres.",
            },
            Self::UnknownCommand => Definition {
                kind: Kind::Change,
                remedy: "The guard does not know this command, and it names the schema. Check \
                    its spelling; in dynamic SQL, write the command's words out.",
            },
            Self::Backstop => Definition {
                kind: Kind::Change,
                remedy: "This could change, disable or remove the guard's backstop, which is for \
                    `realtime-guard backstop` to do over a direct connection to Postgres. Leave \
                    its settings alone. In a loop, skip the schema that it is installed in and \
                    names that start with realtime_guard; over event triggers, add the filter \
                    evtname not like 'realtime_guard%'.",
            },
            Self::TooLarge => Definition {
                kind: Kind::Limit {
                    sqlstate: PROGRAM_LIMIT_EXCEEDED,
                    message: "statement is too large",
                },
                remedy: "Send smaller statements or use COPY, close prepared statements that \
                    are no longer used, or raise max_statement_size.",
            },
            Self::TooDeep => Definition {
                kind: Kind::Limit {
                    sqlstate: PROGRAM_LIMIT_EXCEEDED,
                    message: "statement is nested too deeply",
                },
                remedy: "Flatten the nested bodies and dynamic SQL, or move them into \
                    functions of their own.",
            },
            Self::OutOfMemory => Definition {
                kind: Kind::Limit {
                    sqlstate: OUT_OF_MEMORY,
                    message: "out of memory",
                },
                remedy: "Send it again when other large statements have finished, or raise \
                    max_buffered_size.",
            },
        }
    }

    /// The rule that an action on a protected schema, or on an object in it, falls under.
    pub(super) fn of(action: Action) -> Self {
        match action {
            Action::Create | Action::MoveIn => Self::CreateObject,
            Action::Alter | Action::MoveAll => Self::AlterObject,
            Action::Drop => Self::DropObject,
            Action::EnableRls => Self::EnableRls,
            Action::Index
            | Action::Trigger
            | Action::Rule
            | Action::Statistics
            | Action::References => Self::AttachToTable,
            Action::Inherit => Self::Partition,
            Action::Policy => Self::Policy,
            Action::Insert
            | Action::Update
            | Action::Delete
            | Action::Truncate
            | Action::Setval => Self::WriteRows,
            Action::CatalogWrite => Self::CatalogWrite,
            Action::Comment => Self::Comment,
            Action::Grant | Action::GrantUsage => Self::Privileges,
            Action::Owned => Self::OwnedObjects,
            Action::Unknown => Self::UnknownCommand,
            Action::Disable | Action::WatchedTrigger => Self::Backstop,
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::iter()
    }

    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        str::from_utf8(name).ok()?.parse().ok()
    }

    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn remedy(self) -> &'static str {
        self.definition().remedy
    }

    pub(crate) fn is_limit(self) -> bool {
        match self.definition().kind {
            Kind::Change | Kind::ChangeNeedingOwner => false,
            Kind::Limit { .. } => true,
        }
    }

    pub(crate) fn sqlstate(self) -> &'static str {
        match self.definition().kind {
            Kind::Change | Kind::ChangeNeedingOwner => INSUFFICIENT_PRIVILEGE,
            Kind::Limit { sqlstate, .. } => sqlstate,
        }
    }

    /// The error's primary message.
    pub(super) fn message(self, schema: &str, table: Option<&str>) -> String {
        match self.definition().kind {
            Kind::ChangeNeedingOwner if schema == "realtime" && table == Some("messages") => {
                "must be owner of table messages".into()
            }
            Kind::Change | Kind::ChangeNeedingOwner => {
                format!("permission denied for schema {schema}")
            }
            Kind::Limit { message, .. } => message.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_documented() {
        let manual = include_str!("../../docs/rules.md");
        for rule in Rule::all() {
            let row = format!("| `{}` |", rule.name());
            assert!(manual.contains(&row), "{rule:?}");
        }
    }

    #[test]
    fn a_rule_is_found_by_its_exact_name_only() {
        for rule in Rule::all() {
            assert_eq!(Rule::from_name(rule.name().as_bytes()), Some(rule));
        }
        assert_eq!(Rule::from_name(b"DropObject"), None);
        assert_eq!(Rule::from_name(b"\xff"), None);
    }

    #[test]
    fn only_limits_have_another_sqlstate_than_insufficient_privilege() {
        for rule in Rule::all() {
            assert_eq!(rule.is_limit(), rule.sqlstate() != "42501", "{rule:?}");
        }
    }

    #[test]
    fn enabling_rls_asks_for_ownership_on_realtime_messages_alone() {
        let message = |schema, table| Rule::EnableRls.message(schema, Some(table));
        assert_eq!(
            message("realtime", "messages"),
            "must be owner of table messages"
        );
        assert_eq!(
            message("realtime", "subscription"),
            "permission denied for schema realtime"
        );
        assert_eq!(
            message("auth", "messages"),
            "permission denied for schema auth"
        );
    }
}
