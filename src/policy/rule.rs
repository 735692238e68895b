//! The rules. Each is a variant of [`Rule`], which names it, and an arm of [`Rule::definition`].

use super::realtime;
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
    Hash,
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
    /// What to do instead, in words that hold for any object of any schema. `remedy` has those for
    /// particular cases.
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
                remedy: "Keep your own tables, helper functions and types in public or another \
                    schema of yours, and leave the others to the schema's service. For \
                    repairs, run `realtime-guard doctor`.",
            },
            Self::AlterObject => Definition {
                kind: Kind::Change,
                remedy: "Leave the objects of the schema's service to its own migrations. An \
                    administrator can move one of yours out with ALTER ... SET SCHEMA \
                    public, over a direct connection to Postgres. For repairs, run \
                    `realtime-guard doctor`.",
            },
            Self::DropObject => Definition {
                kind: Kind::Change,
                remedy: "Leave the objects of the schema's service out of this statement. An \
                    administrator can drop one of yours over a direct connection to \
                    Postgres. For repairs, run `realtime-guard doctor`.",
            },
            Self::EnableRls => Definition {
                kind: Kind::ChangeNeedingOwner,
                remedy: "Delete this line: the schema's service decides which of its tables \
                    have row level security. pg_class.relrowsecurity shows whether it is \
                    on.",
            },
            Self::AttachToTable => Definition {
                kind: Kind::Change,
                remedy: "Put your own indexes, triggers, rules and statistics on a table of \
                    yours in public, and let foreign keys refer to such a table. Leave \
                    those of the schema's service to it. For repairs, run `realtime-guard \
                    doctor`.",
            },
            Self::Partition => Definition {
                kind: Kind::Change,
                remedy: "Leave this table's partitions and inheritance to the schema's service. \
                    To copy its columns, use CREATE TABLE with LIKE.",
            },
            Self::Policy => Definition {
                kind: Kind::Change,
                remedy: "Put the policy on a table of your own, or have an administrator add \
                    policy to this table's entry under allow in the guard's config.",
            },
            Self::WriteRows => Definition {
                kind: Kind::Change,
                remedy: "Leave this data to the schema's service, and keep your own in public. \
                    In a list or loop, leave the schema out. For repairs, run \
                    `realtime-guard doctor`.",
            },
            Self::CatalogWrite => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement, or exclude the schema from it. Editing the \
                    catalogs changes its objects as DDL would.",
            },
            Self::Comment => Definition {
                kind: Kind::Change,
                remedy: "Delete this statement, and leave the schema's comments and labels to \
                    its service.",
            },
            Self::Privileges => Definition {
                kind: Kind::Change,
                remedy: "Take the schema and its objects out of this statement, and leave their \
                    grants to its service. If a grant is missing, run `realtime-guard \
                    doctor`.",
            },
            Self::OwnedObjects => Definition {
                kind: Kind::Change,
                remedy: "Name the objects that you mean one by one instead, and leave out those \
                    of the schema.",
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
                remedy: "Split the block, flatten its nested bodies and dynamic SQL, or move them \
                    into functions of their own.",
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
            Action::Create | Action::CreateIfMissing | Action::MoveIn => Self::CreateObject,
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
            Action::Grant
            | Action::GrantUsage
            | Action::RevokeUsage
            | Action::ChangeUsage
            | Action::GrantSelectInsert
            | Action::GrantOnRoutines
            | Action::OwnDefaultPrivileges => Self::Privileges,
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
            Kind::ChangeNeedingOwner
                if schema == realtime::SCHEMA && table == Some(realtime::MESSAGES) =>
            {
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
