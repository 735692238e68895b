//! The lexing settings of a script, which transactions keep or undo as they do any setting.

use crate::sql::{Encoding, Ident, Lexing, Transaction};

/// A rollback to an older one leaves the settings as they are.
const MAX_SAVEPOINTS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) enum LexingStep {
    Conforming { value: bool, local: bool },
    Encoding { value: Encoding, local: bool },
    Transaction(Transaction),
}

#[derive(Clone, Copy, Debug, Default)]
struct Settings {
    current: Lexing,
    /// Without what SET LOCAL has done.
    lasting: Lexing,
}

#[derive(Debug, Default)]
pub(super) struct ScriptLexing {
    settings: Settings,
    /// What a rollback brings back, inside a transaction block.
    at_begin: Option<Lexing>,
    savepoints: Vec<(Ident, Settings)>,
}

impl ScriptLexing {
    /// SET LOCAL has no effect outside a transaction block.
    pub(super) fn current(&self) -> Lexing {
        match self.at_begin {
            Some(_) => self.settings.current,
            None => self.settings.lasting,
        }
    }

    /// What holds instead if a tool wraps the script in a transaction.
    pub(super) fn if_wrapped(&self) -> Lexing {
        self.settings.current
    }

    pub(super) fn apply(&mut self, step: LexingStep) {
        match step {
            LexingStep::Conforming { value, local } => self.set(local, |it| it.conforming = value),
            LexingStep::Encoding { value, local } => self.set(local, |it| it.encoding = value),
            LexingStep::Transaction(transaction) => self.transaction(transaction),
        }
    }

    fn set(&mut self, local: bool, change: impl Fn(&mut Lexing)) {
        change(&mut self.settings.current);
        if !local {
            change(&mut self.settings.lasting);
        }
    }

    fn transaction(&mut self, transaction: Transaction) {
        let lasting = self.settings.lasting;
        let find = |name| self.savepoints.iter().rposition(|it| it.0 == name);
        match transaction {
            Transaction::Begin if self.at_begin.is_some() => {}
            Transaction::Begin => self.end(lasting, true),
            Transaction::Commit { chain } => self.end(lasting, chain),
            Transaction::Rollback { chain } => self.end(self.at_begin.unwrap_or(lasting), chain),
            Transaction::Savepoint(name) => {
                if self.savepoints.len() == MAX_SAVEPOINTS {
                    self.savepoints.remove(0);
                }
                self.savepoints.push((name, self.settings));
            }
            Transaction::Release(name) => self.savepoints.truncate(find(name).unwrap_or(0)),
            Transaction::RollbackTo(name) => {
                self.savepoints.truncate(find(name).map_or(0, |at| at + 1));
                self.settings = self.savepoints.last().map_or(self.settings, |it| it.1);
            }
        }
    }

    fn end(&mut self, lexing: Lexing, chain: bool) {
        self.settings = Settings {
            current: lexing,
            lasting: lexing,
        };
        self.at_begin = chain.then_some(lexing);
        self.savepoints.clear();
    }
}
