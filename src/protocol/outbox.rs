//! Sends the guard's own messages to the server, and records each in the ledger as it does.

use super::{
    ledger::{Handling, Ledger, Request, Topic},
    wire::message::put,
};
use crate::session::Proposal;
use pgwire::messages::{
    Message,
    extendedquery::{
        Bind, Close, Execute, Flush, Parse, Sync, TARGET_TYPE_BYTE_PORTAL,
        TARGET_TYPE_BYTE_STATEMENT,
    },
    simplequery::Query,
};

const HIDDEN: Handling = Handling::Hide(Topic::NoRows);

/// A random name, which no client can have given to a statement, portal or column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Nonce(pub u64);

impl Nonce {
    fn name(self) -> String {
        format!("guard_{:016x}", self.0)
    }
}

/// A message that is sure to fail, sent in place of a refused one. The server's error is swapped
/// for the guard's, so that aborts, savepoints and skipping to Sync are the server's own.
///
/// A syntax error fails for any role, on a standby and in an aborted transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StandIn {
    Query,
    /// Leaves a transaction open and aborted. A syntax error would stop the BEGIN too, so this
    /// one names an unknown column.
    QueryAfterBegin,
    /// Destroys the unnamed statement, as any Parse of it does even if it fails.
    UnnamedParse,
    /// For a named Parse, a Bind or an Execute.
    NamedParse,
}

pub(super) struct Outbox<'c> {
    ledger: &'c mut Ledger,
    to_server: &'c mut Vec<u8>,
    nonce: Nonce,
}

impl<'c> Outbox<'c> {
    pub(super) fn new(ledger: &'c mut Ledger, to_server: &'c mut Vec<u8>, nonce: Nonce) -> Self {
        Self {
            ledger,
            to_server,
            nonce,
        }
    }

    pub(super) fn ledger(&mut self) -> &mut Ledger {
        self.ledger
    }

    pub(super) fn stand_in(&mut self, stand_in: StandIn, error: Vec<u8>) {
        let failing = format!("{} /* refused by realtime-guard */", self.nonce.name());
        let handling = Handling::Refuse(error);
        match stand_in {
            StandIn::Query => self.send(&Query::new(failing), Request::Query, handling),
            StandIn::QueryAfterBegin => {
                let query = Query::new(format!("BEGIN; SELECT {failing}"));
                self.send(&query, Request::Query, handling);
            }
            StandIn::UnnamedParse => self.parse_as(None, failing, handling),
            StandIn::NamedParse => self.parse_as(self.name(), failing, handling),
        }
    }

    /// Runs a statement by the simple protocol, which destroys the client's unnamed statement.
    pub(super) fn query(&mut self, sql: String, topic: Topic) {
        self.send(&Query::new(sql), Request::Query, Handling::Hide(topic));
    }

    /// Runs a statement by the extended protocol, under a name that is closed again. That leaves
    /// the client's unnamed statement and portal alone.
    pub(super) fn execute(&mut self, sql: String, topic: Topic) {
        self.parse(sql);
        let bind = Bind::new(self.name(), self.name(), Vec::new(), Vec::new(), Vec::new());
        self.send(&bind, Request::Bind, HIDDEN);
        let execute = Execute::new(self.name(), 0);
        self.send(&execute, Request::Execute, Handling::Hide(topic));
        let close = Close::new(TARGET_TYPE_BYTE_PORTAL, self.name());
        self.send(&close, Request::Close, HIDDEN);
        self.close_statement();
    }

    pub(super) fn parse(&mut self, sql: String) {
        self.parse_as(self.name(), sql, HIDDEN);
    }

    /// Makes the server skip to the next Sync, unseen by the client.
    pub(super) fn failing_parse(&mut self) {
        self.parse(self.nonce.name());
    }

    pub(super) fn close_statement(&mut self) {
        let close = Close::new(TARGET_TYPE_BYTE_STATEMENT, self.name());
        self.send(&close, Request::Close, HIDDEN);
    }

    pub(super) fn sync(&mut self) {
        self.send(&Sync::new(), Request::Sync, HIDDEN);
    }

    pub(super) fn flush(&mut self) {
        put(self.to_server, &Flush::new());
    }

    fn name(&self) -> Option<String> {
        Some(self.nonce.name())
    }

    fn parse_as(&mut self, name: Option<String>, sql: String, handling: Handling) {
        self.send(&Parse::new(name, sql, Vec::new()), Request::Parse, handling);
    }

    fn send(&mut self, message: &impl Message, request: Request, handling: Handling) {
        put(self.to_server, message);
        self.ledger.record(request, handling, Proposal::default());
    }
}
