//! What a look finds: problems, each with its remedy and all that a repair needs, and notes.

use crate::policy::{
    Mode,
    inventory::{Aspect, Facts, Object, Privilege},
};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Its name is the `kind` of the JSON report and of the metric, and never changes.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    ForeignObject,
    MissingObject,
    ChangedObject,
    Owner,
    Grant,
    Sequence,
    Migration,
    Service,
    Backstop,
    Exempt,
    Route,
}

impl Kind {
    /// Whether it is in a schema, rather than in its protection.
    pub(crate) fn is_damage(self) -> bool {
        !matches!(self, Self::Backstop | Self::Exempt | Self::Route)
    }
}

/// The texts hold names from the catalog as they are, control characters included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Problem {
    pub kind: Kind,
    pub object: String,
    pub summary: String,
    pub remedy: String,
    #[serde(skip)]
    pub damage: Damage,
}

/// What belongs to a foreign or missing table is not reported apart from it, unless it needs a
/// repair of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    /// `facts` lacks [`Aspect::Definition`] if a lock kept it from being read. A partition may be
    /// in another schema than its parent, which is in `protected`.
    Foreign {
        object: Object,
        facts: Facts,
        protected: String,
        /// As `pg_identify_object` names them: `policy p on realtime.messages`.
        dependents: Vec<String>,
        proof: Proof,
    },
    Missing {
        object: Object,
        expected: Facts,
    },
    /// A table under another name. Other damage to it goes by its right name, that of `object`.
    Renamed {
        object: Object,
        found: String,
    },
    Changed {
        object: Object,
        aspect: Aspect,
        expected: Option<String>,
        found: Option<String>,
        /// Of a routine as it should be, where that is known.
        source: Option<String>,
    },
    Owner {
        object: Object,
        expected: String,
        found: String,
    },
    MissingGrant(Grant),
    ExtraGrant(Grant),
    /// The sequence would give a value that `column` already has.
    SequenceBehind {
        sequence: Object,
        column: Object,
    },
    /// A row of `schema.schema_migrations`.
    ForeignMigration {
        schema: String,
        version: i64,
        proof: Proof,
    },
    MissingMigration {
        schema: String,
        version: i64,
        proof: Proof,
    },
    /// Realtime cannot do its work, whatever its schema is compared with.
    Service {
        /// `None` if only the user can mend it.
        cure: Option<Cure>,
    },
    /// Triggers of the backstop are off, and its functions are sound.
    BackstopDisabled,
    /// The remedy is to install it again, which no repair SQL does.
    Backstop,
    /// The config exempts the examined database.
    Exempt,
    /// An exempt role can log in.
    ExemptLogin,
    /// A routed host does not come through the guard.
    Route,
}

/// What lets Realtime work again, and loses nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cure {
    Attach(Object, Box<Attachment>),
    SetLogged(Object),
    ResetReplicaIdentity(Object),
    DropNotNull {
        partition: Object,
        columns: Vec<String>,
    },
    Publish {
        statements: Vec<String>,
    },
}

/// How a detached partition would join its parent.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Attachment {
    /// The column by which the parent is partitioned.
    pub key: String,
    pub since: String,
    pub until: String,
    /// The parent's default partition, which has taken that day's rows meanwhile.
    pub default: Option<Object>,
    /// Those of the parent that take a value.
    pub columns: Vec<String>,
    /// The columns in which the two differ too much to be joined.
    pub unlike: Vec<String>,
}

/// Whether the evidence allows a step that cannot be undone: to drop a column, or to delete or
/// insert a row of the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Proof {
    Proven,
    /// The service itself may have done it.
    Unproven,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    /// A schema, relation, column, routine or type.
    pub object: Object,
    /// A role, or [`crate::policy::inventory::PUBLIC`].
    pub grantee: String,
    pub privileges: BTreeSet<Privilege>,
    /// What the grantee may pass on, where that is known.
    pub grantable: BTreeSet<Privilege>,
}

/// Worth knowing, but no reason to fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Note {
    pub kind: NoteKind,
    pub object: String,
    pub summary: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum NoteKind {
    /// Something was not checked: the login may not read it, it was locked, or nothing says what
    /// it should be.
    Unchecked,
    /// The schema is at a migration level that the reference does not have.
    UnknownLevel,
    Backstop,
    Session,
    Publication,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    #[default]
    Absent,
    /// A later release installed it, so nothing is known of its state.
    Unchecked,
    /// A part is missing, changed or switched off, so its mode does not tell what it refuses.
    Broken { direct_refusals: Option<u64> },
    /// Only the current format can audit.
    Installed {
        /// `None` if the backstop does not count them, or the login may not read the count.
        direct_refusals: Option<u64>,
        mode: Mode,
    },
}

impl Presence {
    pub(crate) fn direct_refusals(self) -> Option<u64> {
        match self {
            Self::Installed {
                direct_refusals, ..
            }
            | Self::Broken { direct_refusals } => direct_refusals,
            Self::Absent | Self::Unchecked => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Diagnosis {
    pub problems: Vec<Problem>,
    pub notes: Vec<Note>,
    pub backstop: Presence,
    /// The server's first superuser, for the remedies that need one, if this login is none.
    pub superuser: Option<String>,
    /// For each schema that was compared, what with: `realtime with the baseline`.
    pub compared: Vec<String>,
    /// Why this may be the wrong database: it has none of the protected schemas.
    pub doubt: Option<String>,
}

impl Diagnosis {
    /// For a database not seen before, where a wrong URL is likelier than the loss of every schema.
    pub(crate) fn unless_in_doubt(self) -> Result<Self> {
        match self.doubt {
            Some(doubt) => bail!(doubt),
            None => Ok(self),
        }
    }
}

/// The outcome of comparing one schema.
#[derive(Default)]
pub(super) struct Assessment {
    pub damage: Vec<Damage>,
    pub notes: Vec<Note>,
    /// What it was compared with.
    pub standard: Option<String>,
}
