//! The values that `search_path` may have now, and after the transaction ends either way.

use crate::sql::{Ident, PathValue, Transaction};
use std::sync::Arc;

/// A set of paths, as bits: the low ones index [`Paths::table`].
pub(super) type Set = u64;

/// The path may be one that no text showed.
pub(super) const UNKNOWN: Set = 1 << 63;
const TABLE_SIZE: usize = 63;
const MAX_SAVEPOINTS: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Paths {
    table: Arc<Vec<Vec<Ident>>>,
    pub current: Set,
    on_commit: Set,
    on_rollback: Set,
    /// What RESET gives.
    default: Set,
    /// Every path since the server was last known to agree, if any of this has changed since.
    unconfirmed: Set,
    /// Savepoints made after a change, with `current` and `on_commit` as they were.
    savepoints: Vec<(Ident, Set, Set)>,
    pub in_block: bool,
    aborted: bool,
}

impl Default for Paths {
    fn default() -> Self {
        Self {
            table: Arc::default(),
            current: UNKNOWN,
            on_commit: UNKNOWN,
            on_rollback: UNKNOWN,
            default: UNKNOWN,
            unconfirmed: 0,
            savepoints: Vec::new(),
            in_block: false,
            aborted: false,
        }
    }
}

impl Paths {
    pub(super) fn candidates(&self) -> impl Iterator<Item = &[Ident]> {
        self.table
            .iter()
            .enumerate()
            .filter(|(bit, _)| self.current >> bit & 1 == 1)
            .map(|(_, path)| path.as_slice())
    }

    fn intern(&mut self, path: Vec<Ident>) -> Set {
        if let Some(bit) = self.table.iter().position(|known| *known == path) {
            return 1 << bit;
        }
        let saved = self
            .savepoints
            .iter()
            .fold(0, |all, (_, current, on_commit)| all | current | on_commit);
        let free = (self.all() | self.default | saved).trailing_ones() as usize;
        let table = Arc::make_mut(&mut self.table);
        // With no bit free, the oldest path but the default gives way, and the server is asked.
        let (bit, doubt) = if free < TABLE_SIZE {
            (free, 0)
        } else {
            (1, UNKNOWN)
        };
        match table.get_mut(bit) {
            Some(slot) => *slot = path,
            None => table.push(path),
        }
        1 << bit | doubt
    }

    fn all(&self) -> Set {
        self.current | self.on_commit | self.on_rollback | self.unconfirmed
    }

    /// Whether the path is the same however the transaction ends.
    pub(super) fn is_steady(&self) -> bool {
        self.current == self.on_rollback
            && self.on_commit == self.on_rollback
            && self.savepoints.is_empty()
    }

    pub(super) fn learn(&mut self, path: Vec<Ident>, idle: bool) {
        let path = self.intern(path);
        if self.default == UNKNOWN {
            self.default = path;
        }
        if idle {
            self.settle_on(path);
        } else if self.current & path == 0 {
            self.on_commit |= path;
            self.on_rollback |= path;
        }
        self.current = path;
    }

    pub(super) fn learn_start(&mut self, path: Vec<Ident>) {
        let (path, is_untouched) = (self.intern(path), self.unconfirmed == 0);
        self.default = path;
        for set in [
            &mut self.current,
            &mut self.on_commit,
            &mut self.on_rollback,
        ] {
            if is_untouched {
                *set = path;
            } else if *set & UNKNOWN != 0 {
                *set |= path;
            }
        }
    }

    pub(super) fn lose(&mut self) {
        self.set(&PathValue::Unknown, false, false);
    }

    pub(super) fn set(&mut self, value: &PathValue, local: bool, certain: bool) {
        self.unconfirmed = self.all();
        let path = match value {
            PathValue::Default => self.default,
            PathValue::Unknown => UNKNOWN,
            PathValue::Schemas(schemas) => self.intern(schemas.clone()),
        };
        let replace = |set: Set| if certain { path } else { set | path };
        self.current = replace(self.current);
        if !local {
            self.on_commit = replace(self.on_commit);
        }
        self.unconfirmed |= path;
    }

    /// Puts a schema first on every path, as CREATE SCHEMA does for its elements.
    pub(super) fn lead_with(&mut self, schema: Ident) {
        let paths: Vec<Vec<Ident>> = self
            .candidates()
            .map(|path| [&[schema], path].concat())
            .collect();
        self.current &= UNKNOWN;
        for path in paths {
            self.current |= self.intern(path);
        }
    }

    pub(super) fn apply(&mut self, transaction: Transaction) {
        if !self.is_steady() {
            self.unconfirmed = self.all();
        }
        let find = |name| {
            self.savepoints
                .iter()
                .rposition(|(saved, ..)| *saved == name)
        };
        match transaction {
            Transaction::Begin => self.in_block = true,
            Transaction::Commit { chain } if !self.aborted => {
                self.settle_on(self.on_commit);
                self.in_block = chain;
            }
            Transaction::Commit { chain } | Transaction::Rollback { chain } => {
                self.settle_on(self.on_rollback);
                self.in_block = chain;
            }
            Transaction::Savepoint(_) if self.is_steady() => {}
            Transaction::Savepoint(name) if self.savepoints.len() < MAX_SAVEPOINTS => {
                self.savepoints.push((name, self.current, self.on_commit))
            }
            Transaction::Savepoint(_) => {
                self.on_rollback |= self.all();
                self.savepoints.clear();
            }
            Transaction::Release(name) => self
                .savepoints
                .truncate(find(name).unwrap_or(MAX_SAVEPOINTS)),
            Transaction::RollbackTo(name) => {
                self.savepoints
                    .truncate(find(name).map_or(0, |index| index + 1));
                (self.current, self.on_commit) = self.savepoints.last().map_or(
                    (self.on_rollback, self.on_rollback),
                    |&(_, current, on_commit)| (current, on_commit),
                );
                self.aborted = false;
            }
        }
    }

    fn settle_on(&mut self, path: Set) {
        (self.current, self.on_commit, self.on_rollback, self.aborted) = (path, path, path, false);
        self.savepoints.clear();
    }

    pub(super) fn end_of_batch(&mut self) {
        if !self.in_block && !self.is_steady() {
            self.apply(Transaction::Commit { chain: false });
        }
    }

    /// An error does not say which of the unconfirmed statements ran, so any of them may have.
    pub(super) fn failed(&mut self) {
        self.aborted = true;
        for set in [
            &mut self.current,
            &mut self.on_commit,
            &mut self.on_rollback,
        ] {
            *set |= self.unconfirmed;
        }
    }

    pub(super) fn caught_up(&mut self, idle: bool) {
        if idle {
            self.settle_on(if self.aborted {
                self.on_rollback
            } else {
                self.on_commit
            });
        }
        (self.in_block, self.unconfirmed) = (!idle, 0);
    }
}
