//! What a message does to a namespace, and whether the server did it.

use super::Plan;
use crate::sql::Ident;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(in crate::session) enum Definition {
    Open(Ident, Arc<Plan>),
    /// The name is closed, or given to a statement that needs no plan.
    Close(Ident),
    /// DEALLOCATE ALL or CLOSE ALL, which spare the unnamed one.
    CloseAll,
    /// This and the rest concern portals alone.
    EndTransaction,
    Savepoint(Ident),
    Release(Ident),
    RollbackTo(Ident),
}

impl Definition {
    pub(in crate::session) fn of(name: Ident, plan: Option<Arc<Plan>>) -> Self {
        match plan {
            Some(plan) => Self::Open(name, plan),
            None => Self::Close(name),
        }
    }

    /// The one statement or portal that it concerns.
    pub(in crate::session) fn name(&self) -> Option<&Ident> {
        match self {
            Self::Open(name, _) | Self::Close(name) => Some(name),
            _ => None,
        }
    }

    pub(in crate::session) fn plan(&self) -> Option<&Arc<Plan>> {
        match self {
            Self::Open(_, plan) => Some(plan),
            _ => None,
        }
    }

    pub(in crate::session) fn size(&self) -> usize {
        self.plan().map_or(0, |plan| plan.size())
    }
}

/// Where in its message a definition stands.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::session) struct Place {
    /// How many statements come before its own.
    pub statement: u64,
    /// It is only a part of that statement, as in a DO.
    pub is_nested: bool,
}

/// What became of a message on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Completion {
    Succeeded,
    /// SQL has failed. Those of its statements that ran stay prepared, or deallocated.
    Interrupted {
        /// How many statements came before the one that failed.
        completed: u64,
        /// The server turned that one down, and did not fail in or after running it.
        was_rejected: bool,
    },
    /// It did nothing: it was skipped, or it is a Parse, Bind or Close that failed.
    Void,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Happened {
    Yes,
    Maybe,
    No,
}

impl Completion {
    pub(super) fn at(self, place: Place) -> Happened {
        match self {
            Self::Succeeded => Happened::Yes,
            Self::Interrupted { completed, .. } if place.statement < completed => Happened::Yes,
            Self::Interrupted {
                completed,
                was_rejected,
            } if place.statement == completed && (place.is_nested || !was_rejected) => {
                Happened::Maybe
            }
            Self::Interrupted { .. } | Self::Void => Happened::No,
        }
    }
}

/// What a message does to each namespace, in order.
#[derive(Debug, Default)]
pub(in crate::session) struct Defined {
    pub statements: Vec<(Definition, Place)>,
    pub portals: Vec<(Definition, Place)>,
}
