//! The session as it would be at the current point of a message. The session itself stays as it is.

use crate::{
    session::{
        lexing::LexingStep,
        names::{Event, Events, Mark},
        path::{Paths, Reach},
        prepared::Defined,
        verdict::Aftermath,
    },
    sql::{Encoding, Ident, Lexing, PathValue, Transaction},
};

/// A rollback to an older one is taken for a rollback to a savepoint of an earlier message.
const MAX_SAVEPOINTS: usize = 64;

pub(super) struct Draft<'s> {
    paths_before: &'s Paths,
    aftermath: Aftermath,
    /// A BEGIN of this message is in force.
    in_own_transaction: bool,
    /// Those that this message has made.
    savepoints: Vec<(Ident, Mark)>,
    /// The role and its privileges are what they were before the message.
    has_same_rights: bool,
    is_of_file: bool,
}

pub(super) struct SavedPaths(Paths);

/// What a routine's body may change, though it does not run now.
pub(super) struct SavedSession {
    paths: SavedPaths,
    role: Option<Ident>,
    has_same_rights: bool,
    events: Mark,
}

impl<'s> Draft<'s> {
    #[inline]
    pub(super) fn new(paths_before: &'s Paths, is_of_file: bool) -> Self {
        Self {
            paths_before,
            aftermath: Aftermath::default(),
            in_own_transaction: false,
            savepoints: Vec::new(),
            has_same_rights: true,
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

    pub(super) fn events(&self) -> &Events {
        &self.aftermath.events
    }

    pub(super) fn in_own_transaction(&self) -> bool {
        self.in_own_transaction
    }

    pub(super) fn has_same_rights(&self) -> bool {
        self.has_same_rights
    }

    pub(super) fn doubt_rights(&mut self) {
        self.has_same_rights = false;
    }

    pub(super) fn has_findings(&self) -> bool {
        self.aftermath.has_findings
    }

    pub(super) fn note_finding(&mut self) {
        self.aftermath.has_findings = true;
    }

    pub(super) fn set_role(&mut self, role: Ident) {
        self.doubt_rights();
        self.aftermath.role = Some(role);
    }

    pub(super) fn set_conforming(&mut self, shown: Option<bool>, local: bool) {
        let value = shown.unwrap_or(Lexing::default().conforming);
        self.aftermath.conforming = Some(value);
        self.follow_lexing(LexingStep::Conforming { value, local });
    }

    pub(super) fn set_encoding(&mut self, shown: Option<Encoding>, local: bool) {
        let value = shown.unwrap_or(Lexing::default().encoding);
        self.aftermath.encoding = Some(value);
        self.follow_lexing(LexingStep::Encoding { value, local });
    }

    fn follow_lexing(&mut self, step: LexingStep) {
        if self.is_of_file {
            self.aftermath.lexing_steps.push(step);
        }
    }

    pub(super) fn reset_settings(&mut self) {
        self.aftermath.resets_settings = true;
    }

    pub(super) fn record(&mut self, event: Event) {
        self.aftermath.events.push(event);
    }

    pub(super) fn transaction(&mut self, transaction: Transaction) {
        self.follow_names(transaction);
        self.follow_block(transaction);
    }

    /// Follows a transaction command in all but what it does to names.
    pub(super) fn follow_block(&mut self, transaction: Transaction) {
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
        self.follow_lexing(LexingStep::Transaction(transaction));
        self.paths_mut().apply(transaction);
    }

    fn follow_names(&mut self, transaction: Transaction) {
        match transaction {
            _ if self.is_of_file => self.record(Event::Transaction(transaction)),
            Transaction::Begin => {}
            Transaction::Commit { .. } => {
                self.savepoints.clear();
                // The catalog may have been read under SET LOCAL ROLE.
                self.has_same_rights &= self.in_own_transaction;
                // A temporary table that it showed may be ON COMMIT DROP.
                self.record(Event::DiscardTemp);
            }
            Transaction::Rollback { .. } => self.roll_back_names(),
            Transaction::Savepoint(name) => {
                if self.savepoints.len() == MAX_SAVEPOINTS {
                    self.savepoints.remove(0);
                }
                self.savepoints.push((name, self.events().mark()));
            }
            Transaction::Release(name) => {
                let kept = self.find_savepoint(name).map_or(0, |(index, _)| index);
                self.savepoints.truncate(kept);
            }
            Transaction::RollbackTo(name) => match self.find_savepoint(name) {
                Some((index, mark)) => {
                    self.savepoints.truncate(index + 1);
                    self.aftermath.events.forget_since(mark);
                }
                None => self.roll_back_names(),
            },
        }
    }

    pub(super) fn forget_savepoints(&mut self) {
        self.savepoints.clear();
    }

    fn find_savepoint(&self, name: Ident) -> Option<(usize, Mark)> {
        let mut latest_first = self.savepoints.iter().enumerate().rev();
        latest_first.find_map(|(index, &(saved, mark))| (saved == name).then_some((index, mark)))
    }

    fn roll_back_names(&mut self) {
        self.savepoints.clear();
        self.record(Event::RolledBack);
        // The catalog was read inside the transaction, and may show what is now undone.
        if self.paths().in_block() && !self.in_own_transaction {
            self.record(Event::Doubt);
            self.doubt_rights();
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
            has_same_rights: self.has_same_rights,
            events: self.aftermath.events.mark(),
        };
        // Any role may call it.
        self.doubt_rights();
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
        self.has_same_rights = saved.has_same_rights;
        self.aftermath.events.forget_since(saved.events);
    }

    #[inline]
    pub(super) fn into_aftermath(self, definitions: Defined) -> Aftermath {
        Aftermath {
            definitions,
            ..self.aftermath
        }
    }
}
