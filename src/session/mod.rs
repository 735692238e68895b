//! What earlier statements left behind, and the judging of new ones in its light.
//!
//! Judging never does I/O. It gives a [`Verdict`], or a [`Question`] for whoever can answer
//! one; with no answer it goes by the last known path and the policy's object names.

mod catalog;
mod judge;
mod path;
mod prepared;
mod resolve;
mod verdict;

use crate::{
    policy::{Applied, Finding, Login, Policy},
    sql::{Ident, Lexing, split_names},
};
pub(crate) use catalog::{Catalog, Entry, Question};
pub(crate) use judge::Input;
pub(crate) use prepared::{KEPT_TEXT, Namespace, Plan};
use std::sync::Arc;
pub(crate) use verdict::Verdict;

/// Who can settle what a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Oracle {
    /// The server, for settings and the catalog.
    Server,
    /// The server, for settings only: reading the catalog would take a snapshot too early.
    Settings,
    Nobody,
}

#[derive(Clone, Debug)]
pub(crate) struct Session {
    pub policy: Arc<Policy>,
    pub lexing: Lexing,
    pub statements: Namespace,
    login: Option<Login>,
    paths: path::Paths,
    role: Ident,
    /// A protected schema that `$user` has stood for at some time in this session.
    user_schema: Option<Ident>,
    /// What a file has created and dropped so far. A server's catalog makes this needless.
    history: resolve::History,
    /// Whether the server has given its settings since it last ran anything.
    fresh: bool,
    catalog: Option<Box<Catalog>>,
}

impl Session {
    /// A session on a server, whose path is unknown until [`Self::learn_path`].
    pub(crate) fn connected(policy: Arc<Policy>, login: Login) -> Self {
        let mut session = Self {
            login: Some(login),
            paths: path::Paths::default(),
            ..Self::offline(policy)
        };
        session.learn_role(None);
        session
    }

    /// A session for a file, which starts under Postgres's default path.
    pub(crate) fn offline(policy: Arc<Policy>) -> Self {
        let mut session = Self {
            policy,
            lexing: Lexing::default(),
            statements: Namespace::default(),
            login: None,
            paths: path::Paths::default(),
            role: Ident::EMPTY,
            user_schema: None,
            history: resolve::History::default(),
            fresh: false,
            catalog: None,
        };
        session.learn_path(b"\"$user\", public", true);
        session
    }

    fn applied(&self) -> Applied<'_> {
        self.policy.applied_to(self.login)
    }

    pub(crate) fn set_policy(&mut self, policy: Arc<Policy>) {
        self.policy = policy;
        self.note_role(self.role);
        self.forget_answers();
    }

    /// Takes the server's word for `search_path`. `idle` means outside any transaction.
    pub(crate) fn learn_path(&mut self, value: &[u8], idle: bool) {
        self.paths.learn(split_names(value, b',').collect(), idle);
    }

    /// Takes the path that the session started with, which later messages may have changed already.
    pub(crate) fn learn_starting_path(&mut self, value: &[u8]) {
        self.paths.learn_start(split_names(value, b',').collect());
    }

    pub(crate) fn path_is_in_doubt(&self) -> bool {
        !self.paths.current.is_power_of_two() || self.paths.current == path::UNKNOWN
    }

    /// Takes the server's word for the current role; `None` is the login.
    pub(crate) fn learn_role(&mut self, role: Option<Ident>) {
        self.note_role(
            role.or(self.login.map(|login| login.role))
                .unwrap_or(Ident::EMPTY),
        );
    }

    fn note_role(&mut self, role: Ident) {
        self.role = role;
        if self.applied().protected(&role).is_some() {
            self.user_schema = Some(role);
        }
    }

    /// Records that a question was answered. The answer holds until something runs.
    pub(crate) fn answered(&mut self, catalog: Option<Catalog>) {
        self.fresh = true;
        self.catalog = catalog.map(Box::new);
    }

    pub(crate) fn forget_answers(&mut self) {
        (self.fresh, self.catalog) = (false, None);
    }

    /// The path may have changed in a way that no text showed.
    pub(crate) fn lose_path(&mut self) {
        self.paths.lose();
    }

    /// Takes on what a judged message does.
    pub(crate) fn run(&mut self, verdict: &mut Verdict) {
        self.forget_answers();
        if let Some(paths) = verdict.paths.take() {
            self.paths = paths;
        }
        if let Some(role) = verdict.role {
            self.note_role(role);
        }
    }

    /// Runs a file's statement, which is taken to succeed.
    pub(crate) fn run_offline(&mut self, mut verdict: Verdict) -> Vec<Finding> {
        self.run(&mut verdict);
        self.paths.end_of_batch();
        self.history.extend(verdict.history);
        self.lexing.conforming = verdict
            .conforming
            .map_or(self.lexing.conforming, |value| value.unwrap_or(true));
        self.lexing.encoding = verdict.encoding.map_or(self.lexing.encoding, |value| {
            value.unwrap_or(Lexing::default().encoding)
        });
        let count = verdict.definitions.len();
        self.statements.propose(verdict.definitions, 0);
        self.statements.settle(count, true);
        verdict.findings
    }

    /// A Query or Sync was sent, which ends an implicit transaction.
    pub(crate) fn end_of_batch(&mut self) {
        self.forget_answers();
        self.paths.end_of_batch();
    }

    /// The server reported an error.
    pub(crate) fn failed(&mut self) {
        self.forget_answers();
        self.paths.failed();
    }

    /// The server has answered everything sent so far.
    pub(crate) fn caught_up(&mut self, idle: bool) {
        self.paths.caught_up(idle);
    }
}
