//! What a connection gives its caller: bytes for either side, and reports for the monitor.

use super::wire::Lease;
use crate::policy::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Blocked,
    Audited,
    BlockedByBackstop,
    AuditedByBackstop,
    /// It went on because the login is exempt.
    Exempt,
}

/// Why the backstop does not bind a session as it should.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MarkerFault {
    /// The marker in the startup packet did not reach the server.
    Lost,
    /// The server did not take the marker's new value.
    Outdated,
}

/// One refused, audited or exempt message: its findings, each with what may be logged of its text.
#[derive(Debug)]
pub(crate) struct Report {
    pub outcome: Outcome,
    pub findings: Vec<(Finding, Evidence)>,
    /// An earlier report has stood for the message.
    pub continues: bool,
    pub server_pid: u32,
}

#[derive(Debug)]
pub(crate) struct Evidence {
    /// The one that makes the change.
    pub statement: String,
    /// Who the message says that it comes from.
    pub actor: Option<String>,
    /// How many findings it stands for. A report's first stands for the message, and so for one.
    pub count: u64,
    /// Those have only the rule in common.
    pub varied: bool,
}

/// The effort, in the units of a [`Meter`](crate::sql::Meter), after which other connections
/// get their turn. No message gets more than this on the thread that they share.
pub(super) const TURN: usize = 32 << 10;

/// What a call produced. The caller sends the bytes and clears it.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
    pub reports: Vec<Report>,
    pub marker_fault: Option<MarkerFault>,
    pub statements: u64,
    /// What it took to produce, since it was last cleared.
    pub effort: usize,
    /// Accounts for a large message in `to_server` until that has been written.
    pub lease: Option<Lease>,
}

impl Output {
    /// Whether the connection should let others go first.
    #[inline]
    pub(crate) fn ends_turn(&self) -> bool {
        self.effort >= TURN
    }

    pub(crate) fn clear(&mut self) {
        self.to_server.clear();
        self.to_client.clear();
        self.reports.clear();
        self.marker_fault = None;
        self.statements = 0;
        self.effort = 0;
        self.lease = None;
    }
}
