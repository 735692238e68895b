//! What every session has, on a server or in a file.

use super::{names::Absences, path::Paths, prepared::Namespace};
use crate::{
    policy::{Applied, Login, Policy},
    sql::{Ident, Watchlist},
};
use std::sync::Arc;

#[derive(Debug)]
pub(super) struct State {
    pub actor: Actor,
    pub paths: Paths,
    pub statements: Namespace,
    pub absences: Absences,
}

impl State {
    pub(super) fn new(policy: Arc<Policy>, login: Option<Login>) -> Self {
        Self {
            actor: Actor::new(policy, login),
            paths: Paths::default(),
            statements: Namespace::default(),
            absences: Absences::default(),
        }
    }
}

/// Who runs the statements, and under which policy.
#[derive(Debug)]
pub(super) struct Actor {
    policy: Arc<Policy>,
    login: Option<Login>,
    /// A file shows it only by connecting to one.
    database: Option<Ident>,
    role: Ident,
    /// A protected schema that `$user` has stood for at some time in this session.
    user_schema: Option<Ident>,
}

impl Actor {
    fn new(policy: Arc<Policy>, login: Option<Login>) -> Self {
        let mut actor = Self {
            policy,
            login,
            database: login.map(|login| login.database),
            role: Ident::EMPTY,
            user_schema: None,
        };
        actor.set_role(actor.login_role());
        actor
    }

    pub(super) fn policy(&self) -> Applied<'_> {
        self.policy
            .applied_to(self.login.as_ref(), self.database.as_ref())
    }

    pub(super) fn watchlist(&self) -> &Watchlist {
        &self.policy.watchlist
    }

    pub(super) fn database(&self) -> Option<Ident> {
        self.database
    }

    pub(super) fn set_database(&mut self, database: Option<Ident>) {
        self.database = database;
    }

    pub(super) fn shared_policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy)
    }

    pub(super) fn set_policy(&mut self, policy: Arc<Policy>) {
        self.policy = policy;
        self.set_role(self.role);
    }

    /// What RESET ROLE gives. Empty in a file.
    pub(super) fn login_role(&self) -> Ident {
        self.login.map_or(Ident::EMPTY, |login| login.role)
    }

    pub(super) fn role(&self) -> Ident {
        self.role
    }

    /// The role to assume for `$user` until the server confirms one. A rollback can bring back
    /// an earlier role unseen, so one that has a protected schema's name goes first.
    pub(super) fn riskiest_role(&self) -> Ident {
        self.user_schema.unwrap_or(self.role)
    }

    pub(super) fn set_role(&mut self, role: Ident) {
        self.role = role;
        if self.policy().protected(&role).is_some() {
            self.user_schema = Some(role);
        }
    }
}
