//! The rules. Their names are metric labels and log fields, so they never change.

use crate::sql::Action;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

impl Rule {
    pub(crate) const ALL: [Self; 18] = [
        Self::CreateObject,
        Self::AlterObject,
        Self::DropObject,
        Self::EnableRls,
        Self::AttachToTable,
        Self::Partition,
        Self::Policy,
        Self::WriteRows,
        Self::CatalogWrite,
        Self::Comment,
        Self::Privileges,
        Self::OwnedObjects,
        Self::ExemptRole,
        Self::UnknownCommand,
        Self::Backstop,
        Self::TooLarge,
        Self::TooDeep,
        Self::OutOfMemory,
    ];

    pub(super) fn of(action: Action) -> Self {
        match action {
            Action::Create | Action::MoveIn => Self::CreateObject,
            Action::Alter => Self::AlterObject,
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
            Action::Disable => Self::Backstop,
        }
    }

    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|rule| rule.name().as_bytes() == name)
    }
    pub(crate) fn name(self) -> &'static str {
        self.wording().0
    }
    pub(crate) fn remedy(self) -> &'static str {
        self.wording().1
    }
    pub(crate) fn is_limit(self) -> bool {
        self >= Self::TooLarge
    }

    pub(crate) fn sqlstate(self) -> &'static str {
        match self {
            Self::TooLarge | Self::TooDeep => "54000",
            Self::OutOfMemory => "53200",
            _ => "42501",
        }
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::CreateObject => (
                "create-object",
                "Put your own tables, helper functions and types in public or another schema of yours: a name taken here can break a later migration of the schema's service.",
            ),
            Self::AlterObject => (
                "alter-object",
                "Delete this statement. The schema's service alters its objects in its own migrations.",
            ),
            Self::DropObject => (
                "drop-object",
                "Delete this statement, or take this name out of its list. The schema's service needs the object.",
            ),
            Self::EnableRls => (
                "enable-rls",
                "Row level security is already on for the tables that take your policies, so delete this line and keep the policies. Confirm it with pg_class.relrowsecurity.",
            ),
            Self::AttachToTable => (
                "attach-to-table",
                "Put indexes, triggers, rules, statistics and foreign keys on a table of your own in public.",
            ),
            Self::Partition => (
                "partition",
                "Delete this statement. Realtime makes its own partitions; to copy a table's columns, use CREATE TABLE with LIKE.",
            ),
            Self::Policy => (
                "policy",
                "Put the policy on a table that takes policies. For Realtime, that is realtime.messages.",
            ),
            Self::WriteRows => (
                "write-rows",
                "Leave these rows to the schema's service, which also removes old ones. To broadcast, call realtime.send() or insert into realtime.messages.",
            ),
            Self::CatalogWrite => (
                "catalog-write",
                "Delete this statement, or exclude the schema from it. Editing the catalogs changes its objects as DDL would.",
            ),
            Self::Comment => (
                "comment",
                "Delete this statement. Comments on your own policies are allowed.",
            ),
            Self::Privileges => (
                "privileges",
                "Take the schema out of this statement: its service sets the grants. Control access with policies, such as on realtime.messages.",
            ),
            Self::OwnedObjects => (
                "owned-objects",
                "This role owns the schema. Name the objects that you mean one by one instead.",
            ),
            Self::ExemptRole => (
                "exempt-role",
                "This role is exempt from the guard, so change it over a direct connection to Postgres.",
            ),
            Self::UnknownCommand => (
                "unknown-command",
                "The guard does not know this command, and it names the schema. Check its spelling; in dynamic SQL, write the command's words out.",
            ),
            Self::Backstop => (
                "backstop",
                "This would change or disable the guard's backstop. Apply the output of `realtime-guard backstop` over a direct connection to Postgres.",
            ),
            Self::TooLarge => (
                "too-large",
                "Send smaller statements or use COPY, close prepared statements that are no longer used, or raise max_statement_size.",
            ),
            Self::TooDeep => (
                "too-deep",
                "Flatten the nested bodies and dynamic SQL, or move them into functions of their own.",
            ),
            Self::OutOfMemory => (
                "out-of-memory",
                "Send it again when other large statements have finished, or raise max_buffered_size.",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rule_is_documented() {
        for rule in super::Rule::ALL {
            assert!(
                include_str!("../../docs/rules.md").contains(&format!("| `{}` |", rule.name())),
                "{rule:?}"
            );
        }
    }
}
