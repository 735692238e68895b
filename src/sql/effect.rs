//! What running a text would do, in the order that it would do it.

use super::{Encoding, Ident, Quoted, Span, Value, lex::Name};
use std::fmt;

/// The namespaces in which Postgres looks names up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Relation,
    Type,
    Routine,
    Operator,
    Opclass,
    Opfamily,
    Collation,
    Conversion,
    Statistics,
    TextSearchConfiguration,
    TextSearchDictionary,
    TextSearchParser,
    TextSearchTemplate,
    Schema,
    Role,
    EventTrigger,
    Setting,
    Publication,
    /// Objects outside any schema that no policy concerns, such as databases and servers.
    Global,
}

impl Class {
    pub(crate) fn in_schema(self) -> bool {
        self < Self::Schema
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Create,
    /// CREATE SCHEMA IF NOT EXISTS.
    CreateIfMissing,
    MoveIn,
    Alter,
    Drop,
    EnableRls,
    Index,
    Trigger,
    /// Changing the trigger of the [reserved](super::Watchlist::reserved) name on a table.
    WatchedTrigger,
    Rule,
    Statistics,
    /// Becoming or ceasing to be a table's partition, child or parent.
    Inherit,
    References,
    Policy,
    Insert,
    Update,
    Delete,
    Truncate,
    Setval,
    CatalogWrite,
    Comment,
    Grant,
    GrantUsage,
    /// Revoking USAGE on a schema from roles that are [the user's](super::Watchlist::is_users_role).
    RevokeUsage,
    /// Revoking it from any other role, or granting it with the grant option.
    ChangeUsage,
    /// Granting SELECT or INSERT on a table, or revoking them from roles that are the user's.
    GrantSelectInsert,
    /// GRANT or REVOKE on all the routines of a schema.
    GrantOnRoutines,
    /// Changing the privileges of what the user will create in a schema.
    OwnDefaultPrivileges,
    /// Dropping, reassigning or moving all that a role owns.
    Owned,
    /// Moving a relation along with the others of its tablespace.
    MoveAll,
    /// A command that the reader does not know.
    Unknown,
    /// Turning event triggers off for this session.
    Disable,
}

impl Action {
    pub(crate) fn is_dml(self) -> bool {
        matches!(
            self,
            Self::Insert | Self::Update | Self::Delete | Self::Setval
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Object {
    pub class: Class,
    pub schema: Option<Ident>,
    /// Empty for the role `CURRENT_USER`.
    pub name: Ident,
    /// How many arguments a routine was named with.
    pub arguments: Option<u8>,
}

impl Object {
    /// Every trigger and event trigger, for a change that does not single one out.
    pub(crate) const ALL_TRIGGERS: Self = Self::unqualified(Class::EventTrigger, Ident::EMPTY);

    pub(crate) const fn unqualified(class: Class, name: Ident) -> Self {
        Self {
            class,
            schema: None,
            name,
            arguments: None,
        }
    }

    pub(super) fn named(class: Class, name: &Name) -> Self {
        match name.schema {
            Some(schema) => Self {
                schema: Some(schema),
                ..Self::unqualified(class, name.name.after_schema())
            },
            None => Self::unqualified(class, name.name),
        }
    }

    pub(super) fn is_computed_event_trigger(&self) -> bool {
        self.class == Class::EventTrigger && self.name.is_computed()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = self.schema {
            write!(f, "{schema}.")?;
        }
        write!(f, "{}", self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub action: Action,
    pub object: Object,
    /// For [`Action::Trigger`], the trigger's name. The object is its table.
    pub trigger: Option<Ident>,
    pub span: Span,
}

/// The relations that ALL IN TABLESPACE tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RelationKind {
    Table,
    Index,
    MaterializedView,
}

/// The relations of one kind leave a tablespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MoveAll {
    pub kind: RelationKind,
    pub tablespace: Ident,
    /// Only those of this role do. Empty for `CURRENT_USER`.
    pub owner: Option<Ident>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PathValue {
    Default,
    Schemas(Vec<Ident>),
    /// The text does not show the value.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Transaction {
    Begin,
    Commit { chain: bool },
    Rollback { chain: bool },
    Savepoint(Ident),
    Release(Ident),
    RollbackTo(Ident),
}

/// A stretch of effects, from [`Effect::Enter`] to the matching [`Effect::Leave`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A routine's body, which runs later, under its own path if it has one.
    Routine(Option<PathValue>),
    /// The elements of CREATE SCHEMA, for which that schema leads the path.
    Schema(Ident),
    /// The statement of a PREPARE.
    Prepare(Ident),
    /// The body of a DO.
    Block,
    /// A statement of a DO that can be cut out of the text, leaving the block valid.
    Step,
}

/// A call whose meaning lies in its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    SetConfig {
        name: Value,
        value: Value,
        local: Option<bool>,
        certain: bool,
    },
    Setval(Value),
    /// Dynamic SQL, with the values after USING.
    Run(Value, Vec<Value>),
    /// A value in a statement that writes to a system catalog.
    CatalogValue(Value),
}

impl Call {
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        let (first, second) = match self {
            Self::SetConfig { name, value, .. } => (name, Some(value)),
            Self::Setval(value) | Self::Run(value, _) | Self::CatalogValue(value) => (value, None),
        };
        std::iter::once(first).chain(second)
    }
}

/// With the protocol's codes. CSV counts as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyFormat {
    Text = 0,
    Binary = 1,
}

/// A COPY FROM STDIN, after which the client sends rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CopyIn {
    pub format: CopyFormat,
    /// How many the statement lists.
    pub columns: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Size,
    Depth,
    Prepared,
    Memory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Change(Change),
    /// An object takes a new name or schema.
    Moved {
        from: Object,
        schema: Option<Ident>,
        name: Ident,
    },
    MoveAll(MoveAll),
    CopyIn(CopyIn),
    /// A drop that may take along objects that it does not name.
    Cascade,
    DiscardTemp,
    /// A new temporary table lasts only to the end of the transaction.
    OnCommitDrop(Object),
    /// Every setting goes back to the value that the session started with.
    ResetAll,
    /// The statement may also act on objects that its text does not show.
    Unseen,
    /// `certain` is false where the statement may be skipped at run time.
    Path {
        value: PathValue,
        local: bool,
        certain: bool,
    },
    Role(Option<Ident>),
    Conforming {
        value: Option<bool>,
        local: bool,
    },
    ClientEncoding {
        value: Option<Encoding>,
        local: bool,
    },
    Transaction(Transaction),
    /// The statement must run before its transaction takes a snapshot.
    BeforeSnapshot,
    /// The statement fails unless it is alone in its transaction.
    Standalone,
    /// A role joins or leaves another, which changes the schemas that it may use.
    Membership,
    Enter(Scope),
    /// Carries the span of what the scope covered.
    Leave(Span),
    /// The effects up to the matching [`Effect::LeaveRemote`] may happen in another database.
    EnterRemote,
    LeaveRemote,
    Execute {
        name: Ident,
        arguments: Vec<Value>,
        span: Span,
    },
    Deallocate(Option<Ident>),
    /// CLOSE of a cursor, or of all. A portal is a cursor too.
    Close(Option<Ident>),
    /// A call that takes a bound parameter, to be read again with its value.
    Deferred(Call, Span),
    Limit(Limit, Span),
    /// Ends a nested statement whose text the receiver has [asked for](super::Meter::ask_for_quote).
    Quoted(Quoted),
    /// Ends a top-level statement, and carries its span.
    End(Span),
}
