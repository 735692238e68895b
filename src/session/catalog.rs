//! What judging asks of the server, and what the server answers.

use crate::sql::{Class, Ident};
use std::collections::BTreeSet;

/// Settings are always asked for. The catalog is read only if `schemas` is not empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Question {
    pub schemas: BTreeSet<Ident>,
    pub names: BTreeSet<(Class, Ident)>,
}

/// An object that has one of the names asked about.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub class: Class,
    pub schema: Ident,
    pub name: Ident,
    /// What tells overloads apart. Only an equal one hides an object later on the path.
    pub signature: Vec<u8>,
    /// How many arguments a routine may be named with: without and with its OUT ones.
    pub arguments: (u8, u8),
    /// A table that only its own DROP, or its schema's, removes.
    pub sturdy: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub question: Question,
    /// The schemas that exist, and whether the current role may use each.
    pub schemas: Vec<(Ident, bool)>,
    /// Sorted by class and name.
    pub entries: Vec<Entry>,
}

impl Catalog {
    /// The objects of this name, if it was asked about.
    pub(super) fn named(&self, class: Class, name: Ident) -> Option<&[Entry]> {
        let start = self
            .entries
            .partition_point(|entry| (entry.class, entry.name) < (class, name));
        let end = self
            .entries
            .partition_point(|entry| (entry.class, entry.name) <= (class, name));
        self.entries
            .get(start..end)
            .filter(|_| self.question.names.contains(&(class, name)))
    }

    /// Whether a schema exists and may be used, if it was asked about.
    pub(super) fn usable(&self, schema: &Ident) -> Option<bool> {
        self.question
            .schemas
            .contains(schema)
            .then(|| self.schemas.contains(&(*schema, true)))
    }
}
