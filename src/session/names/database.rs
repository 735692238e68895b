//! What scripts have made and dropped so far: the catalog, for a session with no server to ask.

use super::Event;
use crate::sql::{Class, Ident, Object, Transaction};
use std::collections::BTreeMap;

/// Only schemas, and names that a protected schema also has, are kept.
const MAX_OBJECTS: usize = 50_000;
const MAX_SAVEPOINTS: usize = 1024;

const TEMPORARY: &str = "pg_temp";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    database: Ident,
    schema: Ident,
    /// `None` is the schema itself, which so sorts just before its objects.
    object: Option<(Class, Ident)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Presence {
    Lasting,
    UntilCommit,
    /// Only of a schema, which is otherwise taken to exist.
    Dropped,
}

/// What a ROLLBACK would undo.
#[derive(Debug, Default)]
struct Journal {
    /// Each change, with what it replaced.
    changes: Vec<(Key, Option<Presence>)>,
    /// Each with the number of changes before it.
    savepoints: Vec<(Ident, usize)>,
}

impl Journal {
    fn find(&self, savepoint: Ident) -> Option<usize> {
        let mut savepoints = self.savepoints.iter();
        savepoints.rposition(|(name, _)| *name == savepoint)
    }
}

#[derive(Debug)]
pub(in crate::session) struct Databases {
    /// Empty for the one that a script is started in.
    current: Ident,
    objects: BTreeMap<Key, Presence>,
    /// There is one while a BEGIN is in force.
    journal: Option<Journal>,
}

impl Default for Databases {
    fn default() -> Self {
        Self {
            current: Ident::EMPTY,
            objects: BTreeMap::new(),
            journal: None,
        }
    }
}

impl Databases {
    /// Ends the session. An open transaction stands, since a migration tool would commit it.
    pub(in crate::session) fn reconnect(&mut self, database: Option<Ident>) {
        self.journal = None;
        self.empty(Ident::new(TEMPORARY));
        self.current = database.unwrap_or(self.current);
    }

    /// `None` if no script has made or dropped it.
    pub(super) fn has_schema(&self, schema: Ident) -> Option<bool> {
        let presence = self.objects.get(&self.key(schema, None))?;
        Some(*presence != Presence::Dropped)
    }

    pub(super) fn holds(&self, schema: Ident, object: &Object) -> bool {
        let has = |name| {
            let key = self.key(schema, Some((object.class, name)));
            self.objects.contains_key(&key)
        };
        has(object.name) || (object.class == Class::Relation && owners(&object.name).any(has))
    }

    /// `paths` are the values that `search_path` may have.
    pub(in crate::session) fn apply<'p>(
        &mut self,
        event: Event,
        paths: impl Iterator<Item = &'p [Ident]>,
    ) {
        let temporary = Ident::new(TEMPORARY);
        match event {
            Event::Created(schema) if schema.class == Class::Schema => {
                self.set(self.key(schema.name, None), Some(Presence::Lasting));
            }
            Event::Dropped(schema) if schema.class == Class::Schema => {
                self.empty(schema.name);
                self.set(self.key(schema.name, None), Some(Presence::Dropped));
            }
            Event::Created(object) => {
                if let Some(schema) = object.schema {
                    self.set(self.key_of(schema, &object), Some(Presence::Lasting));
                }
            }
            Event::Dropped(object) => {
                let schemas: Vec<Ident> = match object.schema {
                    Some(schema) => vec![schema],
                    None => paths.filter_map(|path| self.find(&object, path)).collect(),
                };
                for schema in schemas {
                    self.set(self.key_of(schema, &object), None);
                }
            }
            Event::OnCommitDrop(table) => {
                self.set(self.key_of(temporary, &table), Some(Presence::UntilCommit));
            }
            Event::DiscardTemp => self.empty(temporary),
            Event::Transaction(transaction) => self.transaction(transaction),
            // These concern only a session with a server.
            Event::RolledBack | Event::Cascade | Event::Doubt => {}
        }
    }

    /// The first schema on a path in which a script has made the object.
    fn find(&self, object: &Object, path: &[Ident]) -> Option<Ident> {
        let implicit = Some(Ident::new(TEMPORARY)).filter(|schema| !path.contains(schema));
        let mut searched = implicit.into_iter().chain(path.iter().copied());
        searched.find(|schema| self.holds(*schema, object))
    }

    fn transaction(&mut self, transaction: Transaction) {
        match (transaction, &mut self.journal) {
            (Transaction::Begin, None) => self.journal = Some(Journal::default()),
            (Transaction::Commit { chain }, _) => {
                for (key, presence) in self.contents(Ident::new(TEMPORARY)) {
                    if presence == Presence::UntilCommit {
                        self.set(key, None);
                    }
                }
                self.journal = chain.then(Journal::default);
            }
            (Transaction::Rollback { chain }, _) => {
                self.undo(0);
                self.journal = chain.then(Journal::default);
            }
            (Transaction::Savepoint(name), Some(journal)) => {
                if journal.savepoints.len() < MAX_SAVEPOINTS {
                    journal.savepoints.push((name, journal.changes.len()));
                }
            }
            (Transaction::Release(name), Some(journal)) => {
                if let Some(index) = journal.find(name) {
                    journal.savepoints.truncate(index);
                }
            }
            (Transaction::RollbackTo(name), Some(journal)) => {
                let Some(index) = journal.find(name) else {
                    return;
                };
                journal.savepoints.truncate(index + 1);
                if let Some(&(_, kept)) = journal.savepoints.last() {
                    self.undo(kept);
                }
            }
            (Transaction::Begin, Some(_)) | (_, None) => {}
        }
    }

    /// Undoes all but the transaction's first `kept` changes.
    fn undo(&mut self, kept: usize) {
        let Some(journal) = &mut self.journal else {
            return;
        };
        for (key, earlier) in journal.changes.drain(kept..).rev() {
            match earlier {
                Some(presence) => self.objects.insert(key, presence),
                None => self.objects.remove(&key),
            };
        }
    }

    fn contents(&self, schema: Ident) -> Vec<(Key, Presence)> {
        self.objects
            .range(self.key(schema, None)..)
            .take_while(|(key, _)| key.database == self.current && key.schema == schema)
            .map(|(key, presence)| (*key, *presence))
            .collect()
    }

    fn empty(&mut self, schema: Ident) {
        for (key, _) in self.contents(schema) {
            self.set(key, None);
        }
    }

    fn set(&mut self, key: Key, presence: Option<Presence>) {
        let is_full = self.objects.len() >= MAX_OBJECTS;
        let earlier = match presence {
            Some(_) if is_full && !self.objects.contains_key(&key) => return,
            Some(presence) => self.objects.insert(key, presence),
            None => self.objects.remove(&key),
        };
        if let Some(journal) = &mut self.journal
            && earlier != presence
            && journal.changes.len() < MAX_OBJECTS
        {
            journal.changes.push((key, earlier));
        }
    }

    fn key_of(&self, schema: Ident, object: &Object) -> Key {
        self.key(schema, Some((object.class, object.name)))
    }

    fn key(&self, schema: Ident, object: Option<(Class, Ident)>) -> Key {
        Key {
            database: self.current,
            schema,
            object,
        }
    }
}

/// The tables for whose primary key or serial column Postgres would choose this name.
fn owners(relation: &Ident) -> impl Iterator<Item = Ident> {
    let name = relation.bytes();
    let with_column = name.strip_suffix(b"_seq").unwrap_or_default();
    memchr::memchr_iter(b'_', with_column)
        .filter_map(|end| with_column.get(..end))
        .chain(name.strip_suffix(b"_pkey"))
        .map(Ident::new)
}
