//! What judging asks of the server, and what the server answers.

use crate::{
    policy::Applied,
    sql::{Class, Ident, Object, Oid, RelationKind, Transaction},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

/// Sets of schemas, each with the names of the relations to seek in it. A message may have as many
/// paths as names, so seeking every name in every schema would be quadratic.
pub(crate) type Searches = BTreeMap<BTreeSet<Ident>, BTreeSet<Ident>>;

/// Settings are always asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Question {
    pub schemas: BTreeSet<Ident>,
    pub names: BTreeSet<(Class, Ident)>,
    /// Where the relations among `names` are to be sought.
    pub searches: Searches,
    pub oids: BTreeSet<Oid>,
    /// Whether it is asked in which tablespaces the relations of `schemas` are.
    pub storage: bool,
    /// The rollback that the message starts with, if it is to be done before asking.
    pub rollback: Option<Transaction>,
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

/// The objects of one class and name, by schema.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Namesakes(BTreeMap<Ident, Vec<Entry>>);

impl Namesakes {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn in_schema(&self, schema: &Ident) -> &[Entry] {
        self.0.get(schema).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn include_protected(&self, policy: Applied) -> bool {
        let mut protected = policy.schemas();
        protected.any(|schema| self.0.contains_key(&Ident::new(&schema.name)))
    }
}

/// A relation that stands for all of its schema, kind, owner and tablespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored {
    pub relation: Object,
    pub kind: RelationKind,
    pub owner: Ident,
    pub tablespace: Ident,
}

/// What a schema is to the current role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Missing,
    /// The role lacks USAGE, so Postgres leaves the schema out of the path.
    Denied,
    Usable,
}

/// The answer to a [`Question`]. It tells "there is none" from "that was not asked".
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Catalog {
    schemas: BTreeMap<Ident, Access>,
    entries: BTreeMap<(Class, Ident), Namesakes>,
    searches: Searches,
    asked_oids: BTreeSet<Oid>,
    identities: BTreeMap<Oid, Object>,
    storage: Option<Vec<Stored>>,
    follows_rollback: bool,
    /// The role may not read the system catalogs.
    is_partial: bool,
}

impl Catalog {
    /// The answer that nothing asked about exists.
    pub(crate) fn new(question: Question) -> Self {
        let Question {
            schemas,
            names,
            searches,
            oids,
            storage,
            rollback,
        } = question;
        let missing = |schema| (schema, Access::Missing);
        Self {
            schemas: schemas.into_iter().map(missing).collect(),
            entries: names
                .into_iter()
                .map(|name| (name, Namesakes::default()))
                .collect(),
            searches,
            asked_oids: oids,
            identities: BTreeMap::new(),
            storage: storage.then(Vec::new),
            follows_rollback: rollback.is_some(),
            is_partial: false,
        }
    }

    pub(crate) fn add_schema(&mut self, schema: Ident, access: Access) {
        if let Some(known) = self.schemas.get_mut(&schema) {
            *known = access;
        }
    }

    /// Leaves only what any role can find out: the schemas, and the relations of the usable ones.
    pub(crate) fn make_partial(&mut self) {
        self.entries
            .retain(|(class, _), _| *class == Class::Relation);
        self.asked_oids.clear();
        self.storage = None;
        self.is_partial = true;
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        let Some(namesakes) = self.entries.get_mut(&(entry.class, entry.name)) else {
            return;
        };
        let entries = namesakes.0.entry(entry.schema).or_default();
        // Each search that has the schema finds its relation again.
        if entries.last() != Some(&entry) {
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
    pub(crate) fn named(&self, class: Class, name: Ident) -> Option<&Namesakes> {
        self.entries.get(&(class, name))
    }

    /// Whether a relation of this name was sought in these schemas.
    pub(crate) fn was_sought(&self, name: &Ident, schemas: &BTreeSet<Ident>) -> bool {
        let names = self.searches.get(schemas);
        names.is_some_and(|names| names.contains(name))
    }

    /// `None` if the schema was not asked about.
    pub(crate) fn access(&self, schema: &Ident) -> Option<Access> {
        self.schemas.get(schema).copied()
    }

    /// Whether a schema's objects are among the entries.
    pub(super) fn shows(&self, schema: &Ident) -> bool {
        let access = self.access(schema);
        access.is_some_and(|access| access != Access::Denied || !self.is_partial)
    }

    /// The names of relations that were asked about, each with the relations that have it.
    pub(super) fn relations(&self) -> impl Iterator<Item = (Ident, &Namesakes)> {
        let entries = self.entries.iter();
        entries
            .filter(|((class, _), _)| *class == Class::Relation)
            .map(|((_, name), namesakes)| (*name, namesakes))
    }

    /// Whether it was read after the rollback that the message starts with.
    pub(in crate::session) fn follows_rollback(&self) -> bool {
        self.follows_rollback
    }
}
