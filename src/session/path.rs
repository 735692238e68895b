//! The values that `search_path` may have now, and after the transaction ends either way.
//!
//! The guard runs ahead of the server, and an error does not say which statements ran, so the
//! path is a set of candidates until the server confirms one.

use crate::sql::{Ident, PathValue, Transaction, split_names};
use std::{
    ops::{BitOr, BitOrAssign},
    sync::Arc,
};

const TABLE_SIZE: usize = 63;
const MAX_SAVEPOINTS: usize = 64;

/// Whether the server is inside a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionState {
    Idle,
    InTransaction,
}

/// How far a SET goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reach {
    /// It lasts only to the end of the transaction.
    pub local: bool,
    /// It is sure to run, so that the earlier value is gone.
    pub certain: bool,
}

/// A set of paths, as bits: the low ones index [`Paths::table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Set(u64);

impl Set {
    const EMPTY: Self = Self(0);
    /// A path that no text showed.
    const UNKNOWN: Self = Self(1 << TABLE_SIZE);

    fn of(slot: usize) -> Self {
        Self(1 << slot)
    }

    fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn first_free_slot(self) -> Option<usize> {
        Some(self.0.trailing_ones() as usize).filter(|slot| *slot < TABLE_SIZE)
    }
}

impl BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug)]
struct Savepoint {
    name: Ident,
    current: Set,
    on_commit: Set,
}

#[derive(Clone, Debug)]
pub(super) struct Paths {
    table: Arc<Vec<Vec<Ident>>>,
    current: Set,
    on_commit: Set,
    on_rollback: Set,
    /// What RESET gives.
    default: Set,
    /// Every path since the server was last known to agree, if any of this has changed since.
    unconfirmed: Set,
    /// Only those made after a change. Rolling back to any other gives `on_rollback`.
    savepoints: Vec<Savepoint>,
    in_block: bool,
    aborted: bool,
}

impl Default for Paths {
    fn default() -> Self {
        Self {
            table: Arc::default(),
            current: Set::UNKNOWN,
            on_commit: Set::UNKNOWN,
            on_rollback: Set::UNKNOWN,
            default: Set::UNKNOWN,
            unconfirmed: Set::EMPTY,
            savepoints: Vec::new(),
            in_block: false,
            aborted: false,
        }
    }
}

impl Paths {
    /// The known values that the path may have now.
    pub(super) fn candidates(&self) -> impl Iterator<Item = &[Ident]> {
        self.table
            .iter()
            .enumerate()
            .filter(|(slot, _)| self.current.meets(Set::of(*slot)))
            .map(|(_, path)| path.as_slice())
    }

    pub(super) fn may_be_unknown(&self) -> bool {
        self.current.meets(Set::UNKNOWN)
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.may_be_unknown() || self.current.0.count_ones() != 1
    }

    /// Whether a BEGIN is in force.
    pub(super) fn in_block(&self) -> bool {
        self.in_block
    }

    /// Takes the server's word for the path.
    pub(super) fn learn(&mut self, value: &[u8], transaction_state: TransactionState) {
        let path = self.intern(split_names(value, b',').collect());
        if self.default == Set::UNKNOWN {
            self.default = path;
        }
        if transaction_state == TransactionState::Idle {
            self.settle_on(path);
        } else if !self.current.meets(path) {
            // Nothing tells how long a change that no text showed will last.
            self.on_commit |= path;
            self.on_rollback |= path;
        }
        self.current = path;
    }

    /// Takes the path that the session started with, which may have been changed since.
    pub(super) fn learn_start(&mut self, value: &[u8]) {
        let path = self.intern(split_names(value, b',').collect());
        let is_untouched = self.unconfirmed == Set::EMPTY;
        self.default = path;
        for set in self.outcomes() {
            if is_untouched {
                *set = path;
            } else if set.meets(Set::UNKNOWN) {
                *set |= path;
            }
        }
    }

    /// The path may have changed in a way that no text showed.
    pub(super) fn lose(&mut self) {
        let reach = Reach {
            local: false,
            certain: false,
        };
        self.set(&PathValue::Unknown, reach);
    }

    pub(super) fn set(&mut self, value: &PathValue, reach: Reach) {
        self.unconfirmed = self.all();
        let path = match value {
            PathValue::Default => self.default,
            PathValue::Unknown => Set::UNKNOWN,
            PathValue::Schemas(schemas) => self.intern(schemas.clone()),
        };
        let replace = |set: Set| if reach.certain { path } else { set | path };
        self.current = replace(self.current);
        if !reach.local {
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
        self.current = if self.may_be_unknown() {
            Set::UNKNOWN
        } else {
            Set::EMPTY
        };
        for path in paths {
            let path = self.intern(path);
            self.current |= path;
        }
    }

    pub(super) fn apply(&mut self, transaction: Transaction) {
        if !self.is_steady() {
            self.unconfirmed = self.all();
        }
        match transaction {
            Transaction::Begin => self.in_block = true,
            Transaction::Commit { chain } => {
                self.settle_on(self.at_commit());
                self.in_block = chain;
            }
            Transaction::Rollback { chain } => {
                self.settle_on(self.on_rollback);
                self.in_block = chain;
            }
            Transaction::Savepoint(name) => self.save(name),
            Transaction::Release(name) => {
                if let Some(index) = self.find_savepoint(name) {
                    self.savepoints.truncate(index);
                }
            }
            Transaction::RollbackTo(name) => self.roll_back_to(name),
        }
    }

    /// A Query or Sync was sent, which commits an implicit transaction.
    #[inline]
    pub(super) fn end_of_batch(&mut self) {
        if !self.in_block && !self.is_steady() {
            self.apply(Transaction::Commit { chain: false });
        }
    }

    /// A statement of a script has run. psql commits it, but a migration tool wraps the file in a
    /// transaction, so a SET LOCAL outside a block may or may not still hold.
    pub(super) fn end_of_script_statement(&mut self) {
        if !self.in_block {
            self.current |= self.on_commit;
            self.on_rollback = self.on_commit;
        }
        self.unconfirmed = Set::EMPTY;
    }

    /// Adds the values that the path has after another course of events.
    pub(super) fn include(&mut self, other: &Self) {
        for (slot, path) in other.table.iter().enumerate() {
            let theirs = Set::of(slot);
            if !other.all().meets(theirs) {
                continue;
            }
            let ours = self.intern(path.clone());
            let outcomes = [other.current, other.on_commit, other.on_rollback];
            for (set, other_set) in self.outcomes().into_iter().zip(outcomes) {
                if other_set.meets(theirs) {
                    *set |= ours;
                }
            }
        }
        if other.may_be_unknown() {
            self.lose();
        }
    }

    /// An error does not say which of the unconfirmed statements ran, so any of them may have.
    pub(super) fn failed(&mut self) {
        self.aborted = true;
        let unconfirmed = self.unconfirmed;
        for set in self.outcomes() {
            *set |= unconfirmed;
        }
    }

    /// The server has answered everything sent so far.
    #[inline]
    pub(super) fn caught_up(&mut self, transaction_state: TransactionState) {
        if transaction_state == TransactionState::Idle {
            self.settle_on(self.at_commit());
        }
        self.in_block = transaction_state == TransactionState::InTransaction;
        self.unconfirmed = Set::EMPTY;
    }

    /// Committing an aborted transaction rolls it back.
    fn at_commit(&self) -> Set {
        if self.aborted {
            self.on_rollback
        } else {
            self.on_commit
        }
    }

    fn save(&mut self, name: Ident) {
        if self.is_steady() {
            return;
        }
        if self.savepoints.len() < MAX_SAVEPOINTS {
            self.savepoints.push(Savepoint {
                name,
                current: self.current,
                on_commit: self.on_commit,
            });
        } else {
            self.on_rollback |= self.all();
            self.savepoints.clear();
        }
    }

    fn find_savepoint(&self, name: Ident) -> Option<usize> {
        self.savepoints.iter().rposition(|saved| saved.name == name)
    }

    fn roll_back_to(&mut self, name: Ident) {
        let kept = self.find_savepoint(name).map_or(0, |index| index + 1);
        self.savepoints.truncate(kept);
        let saved = self.savepoints.last();
        self.current = saved.map_or(self.on_rollback, |saved| saved.current);
        self.on_commit = saved.map_or(self.on_rollback, |saved| saved.on_commit);
        self.aborted = false;
    }

    fn settle_on(&mut self, path: Set) {
        for set in self.outcomes() {
            *set = path;
        }
        self.aborted = false;
        self.savepoints.clear();
    }

    fn outcomes(&mut self) -> [&mut Set; 3] {
        [
            &mut self.current,
            &mut self.on_commit,
            &mut self.on_rollback,
        ]
    }

    fn all(&self) -> Set {
        self.current | self.on_commit | self.on_rollback | self.unconfirmed
    }

    /// Whether the path is the same however the transaction ends.
    fn is_steady(&self) -> bool {
        self.current == self.on_rollback
            && self.on_commit == self.on_rollback
            && self.savepoints.is_empty()
    }

    fn intern(&mut self, path: Vec<Ident>) -> Set {
        if let Some(slot) = self.table.iter().position(|known| *known == path) {
            return Set::of(slot);
        }
        let mut used = self.all() | self.default;
        for saved in &self.savepoints {
            used |= saved.current | saved.on_commit;
        }
        // With no slot free, the oldest path but the default gives way, and the server is asked.
        let (slot, doubt) = match used.first_free_slot() {
            Some(slot) => (slot, Set::EMPTY),
            None => (1, Set::UNKNOWN),
        };
        let table = Arc::make_mut(&mut self.table);
        match table.get_mut(slot) {
            Some(old) => *old = path,
            None => table.push(path),
        }
        Set::of(slot) | doubt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SESSION: Reach = Reach {
        local: false,
        certain: true,
    };
    const LOCAL: Reach = Reach {
        local: true,
        ..SESSION
    };
    const PERHAPS: Reach = Reach {
        certain: false,
        ..SESSION
    };
    const COMMIT: Transaction = Transaction::Commit { chain: false };
    const ROLLBACK: Transaction = Transaction::Rollback { chain: false };

    fn in_transaction() -> Paths {
        let mut paths = Paths::default();
        paths.learn(b"public", TransactionState::Idle);
        paths.apply(Transaction::Begin);
        paths
    }

    fn set(paths: &mut Paths, schema: &str, reach: Reach) {
        paths.set(&PathValue::Schemas(vec![Ident::new(schema)]), reach);
    }

    /// The first schema of each candidate.
    fn heads(paths: &Paths) -> Vec<String> {
        paths.candidates().map(|path| path[0].to_string()).collect()
    }

    #[test]
    fn the_path_is_unknown_until_the_server_tells_it() {
        let mut paths = Paths::default();
        assert!(paths.may_be_unknown());
        paths.learn_start(b"\"My Schema\", public");
        assert!(!paths.is_in_doubt());
        let expected = ["My Schema", "public"].map(Ident::new);
        assert_eq!(paths.candidates().collect::<Vec<_>>(), [expected]);
    }

    #[test]
    fn a_late_starting_path_does_not_undo_a_set() {
        let mut paths = Paths::default();
        set(&mut paths, "realtime", SESSION);
        paths.learn_start(b"public");
        assert_eq!(heads(&paths), ["realtime"]);
        paths.set(&PathValue::Default, SESSION);
        assert_eq!(heads(&paths), ["public"]);
    }

    #[test]
    fn only_a_committed_set_that_is_not_local_outlasts_its_transaction() {
        for (reach, end, expected) in [
            (SESSION, COMMIT, "realtime"),
            (SESSION, ROLLBACK, "public"),
            (LOCAL, COMMIT, "public"),
        ] {
            let mut paths = in_transaction();
            set(&mut paths, "realtime", reach);
            assert_eq!(heads(&paths), ["realtime"]);
            paths.apply(end);
            assert_eq!(heads(&paths), [expected], "{reach:?} {end:?}");
        }
    }

    #[test]
    fn a_set_that_may_be_skipped_keeps_both_values() {
        let mut paths = in_transaction();
        set(&mut paths, "realtime", PERHAPS);
        assert_eq!(heads(&paths), ["public", "realtime"]);
        assert!(paths.is_in_doubt());
    }

    #[test]
    fn rolling_back_to_a_savepoint_restores_its_path() {
        let mut paths = in_transaction();
        paths.apply(Transaction::Savepoint(Ident::new("early")));
        set(&mut paths, "realtime", SESSION);
        paths.apply(Transaction::Savepoint(Ident::new("late")));
        set(&mut paths, "other", SESSION);
        paths.apply(Transaction::RollbackTo(Ident::new("late")));
        assert_eq!(heads(&paths), ["realtime"]);
        paths.apply(Transaction::RollbackTo(Ident::new("early")));
        assert_eq!(heads(&paths), ["public"]);
    }

    #[test]
    fn after_an_error_any_unconfirmed_path_may_hold() {
        let mut paths = in_transaction();
        set(&mut paths, "realtime", SESSION);
        paths.apply(COMMIT);
        set(&mut paths, "public", SESSION);
        paths.end_of_batch();
        assert_eq!(heads(&paths), ["public"]);
        paths.failed();
        paths.caught_up(TransactionState::Idle);
        assert_eq!(heads(&paths), ["public", "realtime"]);
    }

    #[test]
    fn committing_an_aborted_transaction_rolls_its_set_back() {
        let mut paths = in_transaction();
        set(&mut paths, "realtime", SESSION);
        paths.caught_up(TransactionState::InTransaction);
        paths.failed();
        paths.apply(COMMIT);
        assert_eq!(heads(&paths), ["public"]);
    }

    #[test]
    fn more_paths_than_the_table_holds_make_the_path_unknown() {
        let mut paths = in_transaction();
        for number in 1..TABLE_SIZE {
            set(&mut paths, &format!("s{number}"), PERHAPS);
        }
        assert!(!paths.may_be_unknown());
        set(&mut paths, "one_more", PERHAPS);
        assert!(paths.may_be_unknown());
    }
}
