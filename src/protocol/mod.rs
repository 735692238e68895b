//! The wire protocol as state machines: bytes in, bytes and reports out. No sockets or clocks.
//!
//! [`startup`] and [`auth`] cover a connection until the server accepts the login. From then on
//! it is a [`Connection`], whose two directions are in `frontend` and `backend`.

pub(crate) mod auth;
mod backend;
mod decide;
mod frontend;
mod ledger;
mod lookup;
mod probe;
pub(crate) mod proxy_header;
mod refuse;
mod ruling;
pub(crate) mod startup;
#[allow(unused_imports, dead_code)]
pub(crate) mod wire;

use crate::{
    policy::{Finding, Login, Policy},
    session::{Namespace, Session},
};
pub(crate) use frontend::Progress;
use std::sync::Arc;
pub(crate) use wire::{Budget, Fatal, FatalKind, Lease, message};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Mode {
    /// Refuse forbidden statements
    #[default]
    Enforce,
    /// Forward them with a warning, and record them
    Audit,
}

/// What a reload replaces.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub policy: Arc<Policy>,
    pub mode: Mode,
    pub max_statement_size: usize,
    pub redact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Blocked,
    Audited,
    BlockedByBackstop,
}

/// One refused or audited message: its findings, each with its statement as it may be logged.
#[derive(Debug)]
pub(crate) struct Report {
    pub outcome: Outcome,
    pub findings: Vec<(Finding, String)>,
    pub server_pid: u32,
}

/// What a call produced. The caller sends the bytes and clears it.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
    pub reports: Vec<Report>,
    pub statements: u64,
    /// Accounts for a large message in `to_server` until that has been written.
    pub lease: Option<Lease>,
}

impl Output {
    pub(crate) fn clear(&mut self) {
        self.to_server.clear();
        self.to_client.clear();
        self.reports.clear();
        (self.statements, self.lease) = (0, None);
    }
}

/// One authenticated connection.
pub(crate) struct Connection {
    rules: Rules,
    budget: Arc<Budget>,
    session: Session,
    portals: Namespace,
    ledger: ledger::Ledger,
    incoming: frontend::Incoming,
    outgoing: backend::Outgoing,
    probe: probe::State,
    replication: startup::Replication,
    /// A name that no client can have given to a statement, portal or column.
    nonce: u64,
    server_pid: u32,
    pub application_name: String,
    /// The path as last reported, which servers do since version 18.
    reported_path: Option<Vec<u8>>,
    path_changed: bool,
    /// How often the server has been asked about the held message.
    rounds: u8,
    /// A message in flight may have changed `client_encoding`.
    encoding_in_doubt: bool,
    /// The start of the latest statement and its batch, in case the backstop refuses it.
    latest: (Vec<u8>, u64),
}

impl Connection {
    pub(crate) fn new(
        rules: Rules,
        budget: Arc<Budget>,
        login: Login,
        replication: startup::Replication,
        nonce: u64,
    ) -> Self {
        Self {
            session: Session::connected(Arc::clone(&rules.policy), login),
            rules,
            budget,
            portals: Namespace::default(),
            ledger: ledger::Ledger::default(),
            incoming: frontend::Incoming::default(),
            outgoing: backend::Outgoing::default(),
            probe: probe::State::default(),
            replication,
            nonce,
            server_pid: 0,
            application_name: String::new(),
            reported_path: None,
            path_changed: false,
            rounds: 0,
            encoding_in_doubt: false,
            latest: (Vec::new(), 0),
        }
    }

    pub(crate) fn reload(&mut self, rules: Rules) {
        if !Arc::ptr_eq(&rules.policy, &self.rules.policy) {
            self.session.set_policy(Arc::clone(&rules.policy));
        }
        self.rules = rules;
    }

    /// No transaction is open, and no message is under way in either direction.
    pub(crate) fn is_idle(&self) -> bool {
        self.ledger.is_idle() && self.incoming.is_empty() && self.can_interject()
    }

    /// Whether the client stands between two messages, so that one of the guard's may follow.
    pub(crate) fn can_interject(&self) -> bool {
        self.outgoing.is_between_frames()
    }

    pub(crate) fn is_copying(&self) -> bool {
        self.ledger.copying
    }

    /// Whether the client has said goodbye.
    pub(crate) fn is_terminated(&self) -> bool {
        self.incoming.terminated
    }

    fn marker(&self) -> String {
        format!("guard_{:016x}", self.nonce)
    }
}
