//! The outcome of judging one message: its findings, and what it does to the session if it runs.

use super::{Plan, Question, path::Paths, prepared::Definition, resolve::History};
use crate::{
    policy::Finding,
    sql::{Encoding, Ident},
};
use std::sync::Arc;

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// Complete only when there is no question.
    pub findings: Vec<Finding>,
    pub question: Option<Question>,
    pub statements: u64,
    /// The message has a transaction of its own open at the first finding.
    pub opens_transaction: bool,
    pub ends_transaction: bool,
    pub before_snapshot: bool,
    pub standalone: bool,
    pub plan: Option<Arc<Plan>>,
    pub definitions: Vec<Definition>,
    /// The last value given to each lexing setting, which the text may not show.
    pub conforming: Option<Option<bool>>,
    pub encoding: Option<Option<Encoding>>,
    pub(super) paths: Option<Paths>,
    pub(super) role: Option<Ident>,
    pub(super) history: History,
}

impl Verdict {
    /// How much the message matters to the guard, for comparing two readings of it.
    pub(crate) fn weight(&self) -> (bool, bool, bool) {
        let changes_session = self.paths.is_some()
            || self.role.is_some()
            || self.encoding.is_some()
            || !self.definitions.is_empty();
        (
            !self.findings.is_empty(),
            self.question.is_some(),
            changes_session,
        )
    }
}
