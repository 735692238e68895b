//! The session as it would be at the current point of a message. The session itself stays as it is.

use crate::{
    session::{
        judge::Defined,
        names::{Event, History, Mark},
        path::{Paths, Reach},
        verdict::Aftermath,
    },
    sql::{Encoding, Ident, Lexing, PathValue, Transaction},
};

pub(super) struct Draft<'s> {
    paths_before: &'s Paths,
    aftermath: Aftermath,
    /// A BEGIN of this message is in force.
    in_own_transaction: bool,
    is_of_file: bool,
}

pub(super) struct SavedPaths(Paths);

/// What a routine's body may change, though it does not run now.
pub(super) struct SavedSession {
    paths: SavedPaths,
    role: Option<Ident>,
    history: Mark,
}

impl<'s> Draft<'s> {
    #[inline]
    pub(super) fn new(paths_before: &'s Paths, is_of_file: bool) -> Self {
        Self {
            paths_before,
            aftermath: Aftermath::default(),
            in_own_transaction: false,
            is_of_file,
        }
    }

    pub(super) fn paths(&self) -> &Paths {
        self.aftermath.paths.as_ref().unwrap_or(self.paths_before)
    }

    pub(super) fn paths_mut(&mut self) -> &mut Paths {
        let paths = &mut self.aftermath.paths;
        paths.get_or_insert_with(|| self.paths_before.clone())
    }

    /// The role that the message has set, if any.
    pub(super) fn role(&self) -> Option<Ident> {
        self.aftermath.role
    }

    pub(super) fn history(&self) -> &History {
        &self.aftermath.history
    }

    pub(super) fn in_own_transaction(&self) -> bool {
        self.in_own_transaction
    }

    pub(super) fn set_role(&mut self, role: Ident) {
        self.aftermath.role = Some(role);
    }

    pub(super) fn set_conforming(&mut self, shown: Option<bool>) {
        self.aftermath.conforming = Some(shown.unwrap_or(Lexing::default().conforming));
    }

    pub(super) fn set_encoding(&mut self, shown: Option<Encoding>) {
        self.aftermath.encoding = Some(shown.unwrap_or(Lexing::default().encoding));
    }

    pub(super) fn reset_settings(&mut self) {
        self.aftermath.resets_settings = true;
    }

    pub(super) fn record(&mut self, event: Event) {
        self.aftermath.history.push(event);
    }

    pub(super) fn transaction(&mut self, transaction: Transaction) {
        self.follow_names(transaction);
        let in_block = self.paths().in_block();
        match transaction {
            Transaction::Begin => self.in_own_transaction |= !in_block,
            Transaction::Commit { chain } | Transaction::Rollback { chain } => {
                self.in_own_transaction &= chain;
            }
            Transaction::RollbackTo(_) | Transaction::Savepoint(_) | Transaction::Release(_) => {}
        }
        self.aftermath.ends_transaction = matches!(
            transaction,
            Transaction::Commit { .. } | Transaction::Rollback { .. }
        );
        self.paths_mut().apply(transaction);
    }

    fn follow_names(&mut self, transaction: Transaction) {
        match transaction {
            _ if self.is_of_file => self.record(Event::Transaction(transaction)),
            // A temporary table that the catalog showed may be ON COMMIT DROP.
            Transaction::Commit { .. } => self.record(Event::DiscardTemp),
            Transaction::Rollback { .. } | Transaction::RollbackTo(_) => self.roll_back_names(),
            Transaction::Begin | Transaction::Savepoint(_) | Transaction::Release(_) => {}
        }
    }

    fn roll_back_names(&mut self) {
        self.aftermath.history.roll_back();
        // The catalog was read inside the transaction, and may show what is now undone.
        if self.paths().in_block() && !self.in_own_transaction {
            self.record(Event::Doubt);
        }
    }

    pub(super) fn save_paths(&self) -> SavedPaths {
        SavedPaths(self.paths().clone())
    }

    pub(super) fn restore_paths(&mut self, SavedPaths(paths): SavedPaths) {
        self.aftermath.paths = Some(paths);
    }

    pub(super) fn enter_routine(&mut self, own_path: Option<&PathValue>) -> SavedSession {
        let saved = SavedSession {
            paths: self.save_paths(),
            role: self.aftermath.role,
            history: self.aftermath.history.mark(),
        };
        if let Some(path) = own_path {
            let reach = Reach {
                local: true,
                certain: true,
            };
            self.paths_mut().set(path, reach);
        }
        saved
    }

    pub(super) fn leave_routine(&mut self, saved: SavedSession) {
        self.restore_paths(saved.paths);
        self.aftermath.role = saved.role;
        self.aftermath.history.forget_since(saved.history);
    }

    #[inline]
    pub(super) fn into_aftermath(self, definitions: Defined) -> Aftermath {
        Aftermath {
            definitions,
            ..self.aftermath
        }
    }
}
