//! What an unqualified name means. The knowledge has two sources: a server's [`Answers`], which
//! go stale, and the [`Databases`] as scripts have left them. A message's own doings are its
//! [`Events`]. Only [`Absences`] outlast an answer.

mod absences;
mod catalog;
mod database;
mod events;
pub(super) mod oid;
mod resolve;

pub(super) use absences::Absences;
pub(super) use catalog::Answers;
pub(crate) use catalog::{Access, Catalog, Entry, Question, Stored};
pub(super) use database::Databases;
pub(super) use events::{Event, Events, Mark};
pub(super) use resolve::Resolver;

/// Who can settle what a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Oracle {
    /// The server, for settings and the catalog.
    Server,
    /// The server, for settings only: reading the catalog would take a snapshot too early.
    Settings,
    Nobody,
}

/// What was known before the message that is being judged.
#[derive(Clone, Copy, Debug)]
pub(super) enum Names<'a> {
    Live(&'a Answers, Oracle),
    File(&'a Databases),
}

impl<'a> Names<'a> {
    pub(super) fn oracle(self) -> Oracle {
        match self {
            Self::Live(_, oracle) => oracle,
            Self::File(_) => Oracle::Nobody,
        }
    }

    /// Whether the server has given its settings since it last ran anything.
    pub(super) fn has_settings(self) -> bool {
        matches!(self, Self::Live(Answers::Settings | Answers::Catalog(_), _))
    }

    pub(super) fn catalog(self) -> Option<&'a Catalog> {
        match self {
            Self::Live(Answers::Catalog(catalog), _) => Some(catalog),
            Self::Live(..) | Self::File(_) => None,
        }
    }

    fn scripted(self) -> Option<&'a Databases> {
        match self {
            Self::Live(..) => None,
            Self::File(databases) => Some(databases),
        }
    }
}
