//! How an object of a protected schema is named, and the facts that are kept of it.

use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

/// The grantee that stands for every role. Postgres lets no role have this name.
pub(crate) const PUBLIC: &str = "public";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "title_case")]
#[expect(clippy::enum_variant_names, reason = "Postgres names them")]
pub(crate) enum Class {
    Schema,
    Table,
    /// A partition or child of one of the schema's tables.
    Partition,
    View,
    MaterializedView,
    ForeignTable,
    Sequence,
    Type,
    Domain,
    Function,
    Procedure,
    Aggregate,
    Operator,
    OperatorClass,
    OperatorFamily,
    Collation,
    Conversion,
    TextSearchConfiguration,
    TextSearchDictionary,
    TextSearchParser,
    TextSearchTemplate,
    Extension,
    Statistics,
    Column,
    Constraint,
    Index,
    Trigger,
    Rule,
    Policy,
}

impl Class {
    /// What can have columns, indexes, triggers and the like, and is no partition.
    pub(crate) const WITH_PARTS: [Self; 4] = [
        Self::Table,
        Self::View,
        Self::MaterializedView,
        Self::ForeignTable,
    ];

    /// Its name in ALTER and DROP, in lower case.
    pub(crate) fn keyword(self) -> String {
        match self {
            Self::Partition => Self::Table.keyword(),
            _ => self.to_string().to_lowercase(),
        }
    }

    pub(crate) fn is_relation(self) -> bool {
        matches!(
            self,
            Self::Table
                | Self::Partition
                | Self::View
                | Self::MaterializedView
                | Self::ForeignTable
                | Self::Sequence
        )
    }
}

/// Names are as the catalog holds them, without quotes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Object {
    pub class: Class,
    pub schema: String,
    /// The table of a column, constraint, index, trigger, rule, policy or statistics object; the
    /// table that owns a sequence; the parent of a partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    pub name: String,
    /// What SQL puts after the name to tell namesakes apart, quoted by the server:
    /// `(jsonb, text)` for a routine or operator, ` using btree` for an operator class or family.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub signature: String,
}

impl Object {
    pub(crate) fn new(class: Class, schema: &str, name: &str) -> Self {
        Self {
            class,
            schema: schema.to_owned(),
            table: None,
            name: name.to_owned(),
            signature: String::new(),
        }
    }

    /// Whether it is a partition named `PARENT_YYYY_MM_DD`. Those come and go.
    pub(crate) fn is_daily_partition(&self) -> bool {
        let is_parent = |name| self.table.as_deref() == Some(name);
        self.class == Class::Partition && self.name_before_day().is_some_and(is_parent)
    }

    /// `messages` for `messages_2026_01_02`.
    pub(crate) fn name_before_day(&self) -> Option<&str> {
        const DAY: &str = "_0000_00_00";
        let shape = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte };
        let length = self.name.len().checked_sub(DAY.len())?;
        let (name, day) = self.name.split_at_checked(length)?;
        day.bytes().map(shape).eq(DAY.bytes()).then_some(name)
    }

    /// The object of the same schema that `table` names.
    pub(crate) fn table(&self) -> Option<Self> {
        Some(Self::new(Class::Table, &self.schema, self.table.as_ref()?))
    }

    /// Whether its name is unique only within its table.
    fn is_named_by_table(&self) -> bool {
        matches!(
            self.class,
            Class::Column | Class::Constraint | Class::Trigger | Class::Rule | Class::Policy
        )
    }
}

/// For people, and not for SQL: `realtime.messages.topic`, `realtime.topic()`.
impl fmt::Display for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.class != Class::Schema {
            write!(out, "{}.", Name(&self.schema))?;
        }
        if let Some(table) = &self.table
            && self.is_named_by_table()
        {
            write!(out, "{}.", Name(table))?;
        }
        write!(out, "{}{}", Name(&self.name), self.signature)
    }
}

/// Shows a name in quotes unless it is a plain word.
pub(crate) struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if self.0.bytes().all(is_plain) {
            out.write_str(self.0)
        } else {
            write!(out, "\"{}\"", self.0.replace('"', "\"\""))
        }
    }
}

/// One respect in which an object can change. Its value is a text, and is absent where the object
/// has nothing of the sort.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Aspect {
    /// Of a table: `on` or `off`.
    RowSecurity,
    /// Of a table: `on` or `off`.
    ForcedRowSecurity,
    /// Of a table: `logged` or `unlogged`.
    Persistence,
    /// Of a table: `default`, `nothing`, `full` or `index`.
    ReplicaIdentity,
    /// Of a partitioned table: `RANGE (inserted_at)`.
    PartitionKey,
    /// The tables that a table inherits from.
    Parents,
    /// Of a trigger or rule: `enabled`, `disabled`, `replica` or `always`.
    Firing,
    /// Of a column, or the result of a routine.
    Type,
    /// Of a column: `not null` or `null`.
    Nullability,
    /// Of a column: an expression.
    Default,
    /// Of a column: `identity always`, `identity by default` or `expression`.
    Generation,
    /// The labels of an enum, the attributes of a composite type, or the base of a domain.
    Members,
    /// Of a sequence.
    Increment,
    /// A hash of a routine's arguments and source, or of a view's query.
    Body,
    /// A routine's language, volatility, strictness, security and settings.
    Attributes,
    /// A whole CREATE statement for an index, trigger, rule, policy or statistics object. For a
    /// constraint, what follows its name in ADD CONSTRAINT. For a partition, its bounds.
    Definition,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Facts {
    /// Absent for what belongs to a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aspects: BTreeMap<Aspect, String>,
    /// By grantee, without the owner's own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub grants: BTreeMap<String, BTreeSet<Privilege>>,
    /// Those of `grants` that the grantee may pass on. Kept for a repair, and never compared.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub grant_options: BTreeMap<String, BTreeSet<Privilege>>,
    /// A routine's CREATE OR REPLACE statement. Kept for a repair, and never compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    Truncate,
    References,
    Trigger,
    Usage,
    Create,
    Execute,
}
