//! Asking the server in-band, without the client noticing: named statements that are closed
//! again leave the client's unnamed statement and portal alone.

use super::{
    Connection, Output,
    ledger::{Handling, Pipeline, Request},
    lookup, message,
    startup::Replication,
    wire::Body,
};
use crate::{
    session::{Catalog, Question},
    sql::{Encoding, Ident, parse_bool},
};

#[derive(Debug, Default)]
pub(super) enum State {
    #[default]
    Idle,
    /// Whether it may end in a Sync depends on replies that are still owed.
    Postponed,
    Waiting(Box<Probe>),
    /// The server could not answer for the held message, which is judged without it.
    Unanswered,
    /// The probe was cancelled or timed out, and the held message gets its error.
    Failed(Vec<u8>),
    /// Finding out whether a failed COPY left the server skipping. Holds a ReadyForQuery that
    /// may be the client's or the guard's.
    Fence(Option<Vec<u8>>),
}

#[derive(Debug)]
pub(super) struct Probe {
    /// No client message waits for the one sent at start-up.
    at_startup: bool,
    synced: bool,
    completed: usize,
    path: Vec<u8>,
    catalog: Catalog,
    error: Option<Vec<u8>>,
}

/// SHOW takes no snapshot, so it cannot break a later SET TRANSACTION.
const SETTINGS: [&str; 5] = [
    "search_path",
    "session_authorization",
    "role",
    "standard_conforming_strings",
    "client_encoding",
];

impl Probe {
    fn waiting(question: Question, at_startup: bool, synced: bool) -> State {
        State::Waiting(Box::new(Self {
            at_startup,
            synced,
            completed: 0,
            path: Vec::new(),
            catalog: Catalog {
                question,
                ..Catalog::default()
            },
            error: None,
        }))
    }
}

impl Connection {
    /// Whether judging must wait. The start-up probe lets all that needs no answer go by.
    pub(super) fn probe_blocks(&self) -> bool {
        match &self.probe {
            State::Waiting(probe) => !probe.at_startup,
            State::Fence(_) => true,
            State::Postponed => self.ledger.will_answer(),
            // What is left of one probe must not be taken for the answer to the next.
            _ => self
                .ledger
                .queue
                .front()
                .is_some_and(|owed| owed.handling == Handling::Hide),
        }
    }

    fn hidden(&mut self, request: Request) {
        self.ledger.push(request, Handling::Hide);
    }

    fn hidden_close(&mut self, kind: u8, out: &mut Output) {
        message::close(&mut out.to_server, kind, &self.marker());
        self.hidden(Request::Close(kind == b'P'));
    }

    fn hidden_parse(&mut self, sql: String, out: &mut Output) {
        message::parse(&mut out.to_server, Some(self.marker()), sql);
        self.hidden(Request::Parse);
    }

    fn hidden_sync(&mut self, out: &mut Output) {
        message::sync(&mut out.to_server);
        self.hidden(Request::Sync);
    }

    /// Asks for the starting path while the client is still reading its ReadyForQuery.
    pub(super) fn ask_at_startup(&mut self, out: &mut Output) {
        if self.reported_path.is_some() || self.replication == Replication::Physical {
            return;
        }
        message::query(&mut out.to_server, "show search_path".into());
        self.hidden(Request::Query);
        self.probe = Probe::waiting(Question::default(), true, true);
    }

    pub(super) fn ask(&mut self, question: Question, out: &mut Output) {
        if let State::Waiting(startup) = &mut self.probe {
            startup.at_startup = false;
            startup.catalog.question = Question::default();
            return;
        }
        if self.ledger.pipeline == Pipeline::Open && self.ledger.will_answer() {
            message::flush(&mut out.to_server);
            self.probe = State::Postponed;
            return;
        }
        let catalog = (!question.schemas.is_empty()).then(|| lookup::query(&question));
        let statements = SETTINGS
            .iter()
            .map(|setting| format!("show {setting}"))
            .chain(catalog);
        // A Sync would commit work in progress, and without one the probe begins a pipeline.
        let synced = self.ledger.pipeline <= Pipeline::Open;
        self.probe = Probe::waiting(question, false, synced);
        if self.replication != Replication::None {
            // Replication connections refuse the extended protocol.
            for sql in statements {
                message::query(&mut out.to_server, sql);
                self.hidden(Request::Query);
            }
            return;
        }
        for sql in statements {
            self.hidden_parse(sql, out);
            message::bind(&mut out.to_server, &self.marker());
            self.hidden(Request::Bind);
            message::execute(&mut out.to_server, &self.marker());
            self.hidden(Request::Execute);
            self.hidden_close(b'P', out);
            self.hidden_close(b'S', out);
        }
        if synced {
            self.hidden_sync(out)
        } else {
            message::flush(&mut out.to_server)
        }
    }

    /// Takes a DataRow, CommandComplete or ErrorResponse that answers one of the guard's messages.
    pub(super) fn probe_reply(&mut self, tag: u8, frame: &[u8]) {
        let State::Waiting(probe) = &mut self.probe else {
            return;
        };
        match tag {
            b'C' => probe.completed += 1,
            b'E' => {
                probe.error.get_or_insert_with(|| frame.to_vec());
            }
            b'D' if probe.error.is_none() => {
                let values = Body::of(frame).values().unwrap_or_default();
                let value = values.first().copied().flatten().unwrap_or_default();
                match SETTINGS.get(probe.completed).copied() {
                    Some("search_path") => probe.path = value.to_vec(),
                    Some("role") if value == b"none" => {}
                    Some("role" | "session_authorization") => {
                        self.session.learn_role(Some(Ident::new(value)))
                    }
                    Some("standard_conforming_strings") => {
                        self.session.lexing.conforming = parse_bool(value) != Some(false)
                    }
                    Some(_) => self.session.lexing.encoding = Encoding::from_name(value),
                    None => drop(lookup::read_row(&mut probe.catalog, &values)),
                }
            }
            _ => {}
        }
    }

    /// Ends the probe once the server owes nothing more for it.
    pub(super) fn finish_probe(&mut self, out: &mut Output) {
        if !matches!(self.probe, State::Waiting(_))
            || self
                .ledger
                .queue
                .iter()
                .rev()
                .any(|owed| owed.handling == Handling::Hide)
        {
            return;
        }
        let State::Waiting(mut probe) = std::mem::take(&mut self.probe) else {
            return;
        };
        if let Some(error) = probe.error {
            if probe.at_startup {
                return;
            }
            if self.replication == Replication::None {
                // The transaction is aborted, so a Sync commits nothing; it ends the skipping.
                if !probe.synced {
                    self.hidden_sync(out);
                }
                self.hidden_close(b'S', out);
                self.hidden_sync(out);
            }
            // A transaction that was aborted before, or a catalog closed to this role, is no fault of the statement.
            let is_interruption = Body::of(&error).field(b'C').is_some_and(|code| {
                !code.starts_with(b"25") && !code.starts_with(b"42") && !code.starts_with(b"22")
            });
            self.probe = if is_interruption {
                State::Failed(error)
            } else {
                State::Unanswered
            };
        } else if probe.completed == 0 {
            self.probe = if probe.at_startup {
                State::Idle
            } else {
                State::Unanswered
            };
        } else if probe.completed < SETTINGS.len() {
            self.session.learn_starting_path(&probe.path);
        } else {
            self.session.learn_path(&probe.path, self.ledger.is_idle());
            probe
                .catalog
                .entries
                .sort_by_key(|entry| (entry.class, entry.name));
            self.session
                .answered((probe.completed > SETTINGS.len()).then_some(probe.catalog));
            (self.ledger.unreported, self.encoding_in_doubt) = (false, false);
        }
    }

    /// Sends `Parse, Sync, Close, Sync`. The first reply other than ReadyForQuery tells whether
    /// the Parse was skipped.
    pub(super) fn start_fence(&mut self, out: &mut Output) {
        self.ledger.queue.clear();
        self.ledger.skipping = false;
        self.hidden_parse(String::new(), out);
        self.hidden_sync(out);
        self.hidden_close(b'S', out);
        self.hidden_sync(out);
        self.probe = State::Fence(None);
    }

    /// Says whether the frame was consumed.
    pub(super) fn fence_reply(&mut self, tag: u8, frame: &[u8], out: &mut Output) -> bool {
        let State::Fence(held) = &mut self.probe else {
            return false;
        };
        if tag == b'Z' {
            out.to_client
                .extend(held.replace(frame.to_vec()).unwrap_or_default());
            return true;
        }
        if tag == b'3' {
            // The server was skipping, and the fence has ended that. Make it skip again.
            self.ledger.queue.drain(..2.min(self.ledger.queue.len()));
            self.hidden_parse(self.marker(), out);
        } else {
            out.to_client.extend(held.take().unwrap_or_default());
        }
        self.probe = State::Idle;
        false
    }
}
