//! What judging asks of the server, and what the server answers.

use crate::sql::{Class, Ident, Object, Oid, RelationKind};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

/// Settings are always asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Question {
    pub schemas: BTreeSet<Ident>,
    pub names: BTreeSet<(Class, Ident)>,
    pub oids: BTreeSet<Oid>,
    /// Whether it is asked in which tablespaces the relations of `schemas` are.
    pub storage: bool,
}

impl Question {
    pub(crate) fn reads_catalog(&self) -> bool {
        !self.schemas.is_empty() || !self.names.is_empty() || !self.oids.is_empty()
    }
}

/// What the server has said since it last ran anything.
#[derive(Debug)]
pub(in crate::session) enum Answers {
    Stale,
    Settings,
    /// The settings too.
    Catalog(Box<Catalog>),
}

/// An object that has one of the names asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub class: Class,
    pub schema: Ident,
    pub name: Ident,
    /// What tells overloads apart. Only an equal one hides an object later on the path.
    pub signature: Vec<u8>,
    /// How many arguments a routine may be named with: from without its OUT ones to with them.
    pub arguments: RangeInclusive<u8>,
    /// A table that only its own DROP, or its schema's, removes.
    pub sturdy: bool,
}

/// A relation that stands for all of its schema, kind, owner and tablespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored {
    pub relation: Object,
    pub kind: RelationKind,
    pub owner: Ident,
    pub tablespace: Ident,
}

/// The answer to a [`Question`]. It tells "there is none" from "that was not asked".
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Catalog {
    /// Whether each schema exists, and the current role may use it.
    usable: BTreeMap<Ident, bool>,
    entries: BTreeMap<(Class, Ident), Vec<Entry>>,
    asked_oids: BTreeSet<Oid>,
    identities: BTreeMap<Oid, Object>,
    storage: Option<Vec<Stored>>,
}

impl Catalog {
    /// The answer that nothing asked about exists.
    pub(crate) fn new(question: Question) -> Self {
        let Question {
            schemas,
            names,
            oids,
            storage,
        } = question;
        Self {
            usable: schemas.into_iter().map(|schema| (schema, false)).collect(),
            entries: names.into_iter().map(|name| (name, Vec::new())).collect(),
            asked_oids: oids,
            identities: BTreeMap::new(),
            storage: storage.then(Vec::new),
        }
    }

    pub(crate) fn add_usable_schema(&mut self, schema: Ident) {
        if let Some(usable) = self.usable.get_mut(&schema) {
            *usable = true;
        }
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        if let Some(entries) = self.entries.get_mut(&(entry.class, entry.name)) {
            entries.push(entry);
        }
    }

    pub(crate) fn add_identity(&mut self, oid: Oid, object: Object) {
        self.identities.insert(oid, object);
    }

    pub(crate) fn add_stored(&mut self, stored: Stored) {
        if let Some(storage) = &mut self.storage {
            storage.push(stored);
        }
    }

    pub(crate) fn was_asked(&self, oid: Oid) -> bool {
        self.asked_oids.contains(&oid)
    }

    /// The object that has this OID.
    pub(crate) fn identity(&self, oid: Oid) -> Option<&Object> {
        self.identities.get(&oid)
    }

    /// Where the relations of the schemas are, if that was asked.
    pub(crate) fn storage(&self) -> Option<&[Stored]> {
        self.storage.as_deref()
    }

    /// The objects of this name, if it was asked about.
    pub(crate) fn named(&self, class: Class, name: Ident) -> Option<&[Entry]> {
        self.entries.get(&(class, name)).map(Vec::as_slice)
    }

    /// Whether a schema exists and may be used, if it was asked about.
    pub(crate) fn usable(&self, schema: &Ident) -> Option<bool> {
        self.usable.get(schema).copied()
    }
}
