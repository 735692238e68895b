//! Asks the server things on the client's own connection, without the client noticing.
//!
//! A *probe* is one such exchange. There are four kinds: the question for the path and the marker
//! at start-up, a *look-up* of settings and names for a held message, the *update* of the marker
//! after a reload, and the *fence*, which finds out whether a failed COPY left the server skipping
//! to Sync.

mod lookup;
mod name_search;
#[cfg(test)]
mod tests;

use super::{
    ledger::{Ledger, Pipeline, Setting, Topic},
    outbox::Outbox,
    startup::Replication,
    wire::{
        Body,
        tag::{backend, field},
    },
};
use crate::{
    policy::backstop::MARKER,
    session::{Catalog, Question, TransactionState},
    sql::Transaction,
};
use name_search::{NameSearch, Next};
use std::fmt::Display;
use strum::IntoEnumIterator;

/// SQLSTATE classes that are no fault of the held message: a transaction that was aborted
/// before, a catalog that is closed to this role, and a name that cannot be converted.
const UNANSWERABLE: [&[u8]; 3] = [b"25", b"42", b"22"];

const UNDEFINED_OBJECT: &[u8] = b"42704";
const QUERY_CANCELED: &[u8] = b"57014";

/// Something that the server has told.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Role(Vec<u8>),
    Conforming(Vec<u8>),
    Encoding(Vec<u8>),
    StartingPath(Vec<u8>),
    NoMarker,
    /// The update of the marker was cancelled, and is worth another try.
    UpdateCancelled,
    UpdateFailed,
    /// A look-up has ended well.
    Complete {
        path: Vec<u8>,
        catalog: Option<Catalog>,
    },
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Idle,
    /// The held message waits for the replies that are still owed.
    Postponed,
    /// The outcome of a COPY has been asked for with a Flush.
    Flushed,
    Asking(Box<Probe>),
    /// Holds a ReadyForQuery that may be the client's or the guard's.
    Fence(Option<Vec<u8>>),
    /// The server could not answer for the held message, which is judged without it.
    Unanswered,
    /// The look-up was cancelled or timed out, and the held message gets this error.
    Interrupted(Vec<u8>),
}

#[derive(Debug)]
struct Probe {
    kind: Kind,
    /// `None` for good if the server skips the probe.
    path: Option<Vec<u8>>,
    error: Option<Vec<u8>>,
}

#[derive(Debug)]
enum Kind {
    /// Messages that need no answer go by meanwhile.
    Startup,
    /// The same, once a message has come that needs it.
    AwaitedStartup,
    Update,
    LookUp {
        ending: Ending,
        name_search: Option<Box<NameSearch>>,
    },
}

/// A Sync would commit work in progress, and without one the look-up begins a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Sync,
    Flush,
}

#[derive(Debug)]
pub(super) struct Prober {
    state: State,
    replication: Replication,
}

impl Prober {
    pub(super) fn new(replication: Replication) -> Self {
        Self {
            state: State::Idle,
            replication,
        }
    }

    /// Whether a message that gets a reply must wait for the server's state to be known. Sends
    /// whatever it takes for the wait to end.
    #[inline]
    pub(super) fn holds_back(&mut self, outbox: &mut Outbox) -> bool {
        if self.is_busy(outbox.ledger()) {
            return true;
        }
        if outbox.ledger().awaits_copy() {
            self.flush_copy(outbox);
            return true;
        }
        if outbox.ledger().skipping_is_in_doubt() {
            self.start_fence(outbox);
            return true;
        }
        false
    }

    #[inline]
    fn is_busy(&self, ledger: &Ledger) -> bool {
        match &self.state {
            State::Asking(probe) => !matches!(probe.kind, Kind::Startup),
            State::Fence(_) => true,
            State::Postponed => ledger.will_answer(),
            // What is left of one probe must not be taken for the answer to the next.
            _ => ledger.is_starting() || ledger.answers_guard_next(),
        }
    }

    /// Whether asking again for the held message is of no use.
    pub(super) fn has_given_up(&self) -> bool {
        matches!(self.state, State::Unanswered | State::Interrupted(_))
    }

    /// The error that the held message must get.
    pub(super) fn interruption(&self) -> Option<&[u8]> {
        match &self.state {
            State::Interrupted(error) => Some(error),
            _ => None,
        }
    }

    pub(super) fn is_fencing(&self) -> bool {
        matches!(self.state, State::Fence(_))
    }

    /// The held message has been dealt with.
    #[inline]
    pub(super) fn conclude(&mut self) {
        if !matches!(self.state, State::Idle | State::Asking(_)) {
            self.state = State::Idle;
        }
    }

    /// Asks for the starting path and the marker while the client is still reading its
    /// ReadyForQuery. A SELECT could fail or wait, where transactions are serializable.
    pub(super) fn ask_at_startup(&mut self, outbox: &mut Outbox) {
        if self.takes_sql() {
            let sql = format!("{}; {}", show(Setting::SearchPath), show(MARKER));
            outbox.query(sql, Topic::Startup);
            self.begin(Kind::Startup);
        }
    }

    /// Whether the marker can be updated now. Outside a transaction, no rollback undoes that.
    pub(super) fn can_update(&self, ledger: &Ledger) -> bool {
        self.takes_sql()
            && !self.has_given_up()
            && ledger.transaction_state() == TransactionState::Idle
    }

    pub(super) fn update(&mut self, sql: String, outbox: &mut Outbox) {
        self.run(sql, Topic::NoRows, outbox);
        if self.can_prepare() {
            outbox.sync();
        }
        self.begin(Kind::Update);
    }

    fn takes_sql(&self) -> bool {
        self.replication != Replication::Physical
    }

    /// Holds messages back until the server has answered those sent so far.
    pub(super) fn await_replies(&mut self, outbox: &mut Outbox) {
        if let State::Asking(startup) = &mut self.state {
            startup.kind = Kind::AwaitedStartup;
        } else {
            outbox.flush();
            self.state = State::Postponed;
        }
    }

    /// Asks, or sees to it that more replies will come, after which the caller asks again.
    pub(super) fn ask(&mut self, question: Question, outbox: &mut Outbox) {
        if let State::Asking(startup) = &mut self.state {
            startup.kind = Kind::AwaitedStartup;
            return;
        }
        let ending = match outbox.ledger().pipeline() {
            Pipeline::Open if outbox.ledger().will_answer() => {
                return self.await_replies(outbox);
            }
            Pipeline::Synced | Pipeline::Open => Ending::Sync,
            Pipeline::Bound | Pipeline::Working => Ending::Flush,
        };
        if let Some(rollback) = question.rollback {
            self.run(roll_back(rollback), Topic::NoRows, outbox);
        }
        for setting in Setting::iter() {
            self.run(show(setting), Topic::Setting(setting), outbox);
        }
        let reads_catalog = question.reads_catalog();
        let name_search = reads_catalog.then(|| Box::new(NameSearch::new(question)));
        if let Some(name_search) = &name_search {
            self.run(name_search.query(), Topic::Catalog, outbox);
        }
        self.end(ending, outbox);
        self.begin(Kind::LookUp {
            ending,
            name_search,
        });
    }

    fn end(&self, ending: Ending, outbox: &mut Outbox) {
        match ending {
            _ if !self.can_prepare() => {}
            Ending::Sync => outbox.sync(),
            Ending::Flush => outbox.flush(),
        }
    }

    /// Ends a look-up that has gone well so far, or sends its next query.
    fn advance(
        &mut self,
        ending: Ending,
        mut name_search: Option<Box<NameSearch>>,
        path: Vec<u8>,
        outbox: &mut Outbox,
    ) -> Option<Answer> {
        match name_search
            .as_mut()
            .map_or(Next::Complete, |it| it.advance())
        {
            Next::Complete => {}
            Next::Partial => self.state = State::Unanswered,
            Next::Query(sql) => {
                self.run(sql, Topic::Catalog, outbox);
                self.end(ending, outbox);
                self.state = State::Asking(Box::new(Probe {
                    kind: Kind::LookUp {
                        ending,
                        name_search,
                    },
                    path: Some(path),
                    error: None,
                }));
                return None;
            }
        }
        let catalog = name_search.map(|name_search| name_search.into_catalog());
        Some(Answer::Complete { path, catalog })
    }

    /// Replication connections refuse the extended protocol.
    fn can_prepare(&self) -> bool {
        self.replication == Replication::None
    }

    fn run(&self, sql: String, topic: Topic, outbox: &mut Outbox) {
        if self.can_prepare() {
            outbox.execute(sql, topic);
        } else {
            outbox.query(sql, topic);
        }
    }

    fn begin(&mut self, kind: Kind) {
        self.state = State::Asking(Box::new(Probe {
            kind,
            path: None,
            error: None,
        }));
    }

    /// Takes a reply to one of the guard's own messages.
    pub(super) fn reply(&mut self, topic: Topic, tag: u8, frame: &[u8]) -> Option<Answer> {
        let State::Asking(probe) = &mut self.state else {
            return None;
        };
        match tag {
            _ if probe.error.is_some() => {}
            backend::ERROR_RESPONSE
                if topic == Topic::Startup && has_code(frame, UNDEFINED_OBJECT) =>
            {
                return Some(Answer::NoMarker);
            }
            backend::ERROR_RESPONSE => probe.error = Some(frame.to_vec()),
            backend::DATA_ROW => return probe.row(topic, Body::of(frame)),
            _ => {}
        }
        None
    }

    /// Whether a probe is under way for which the server owes nothing more.
    #[inline]
    pub(super) fn can_finish(&self, ledger: &Ledger) -> bool {
        matches!(self.state, State::Asking(_)) && !ledger.owes_guard()
    }

    pub(super) fn finish(&mut self, outbox: &mut Outbox) -> Option<Answer> {
        let State::Asking(probe) = std::mem::take(&mut self.state) else {
            return None;
        };
        match (probe.kind, probe.error, probe.path) {
            (Kind::Startup | Kind::AwaitedStartup, None, Some(path)) => {
                return Some(Answer::StartingPath(path));
            }
            (
                Kind::LookUp {
                    ending,
                    name_search,
                },
                None,
                Some(path),
            ) => {
                return self.advance(ending, name_search, path, outbox);
            }
            (Kind::Startup, ..) | (Kind::Update, None, _) => {}
            (Kind::Update, Some(error), _) => {
                self.clean_up(Ending::Sync, outbox);
                if !has_code(&error, QUERY_CANCELED) {
                    return Some(Answer::UpdateFailed);
                }
                self.state = State::Interrupted(error);
                return Some(Answer::UpdateCancelled);
            }
            (Kind::AwaitedStartup, Some(error), _) => self.recover(error, Ending::Sync, outbox),
            (Kind::LookUp { ending, .. }, Some(error), _) => self.recover(error, ending, outbox),
            (_, None, None) => self.state = State::Unanswered,
        }
        None
    }

    /// Closes the statement that a failed probe has left behind.
    fn clean_up(&self, ending: Ending, outbox: &mut Outbox) {
        if self.can_prepare() {
            // The transaction is aborted, so a Sync commits nothing; it ends the skipping.
            if ending == Ending::Flush {
                outbox.sync();
            }
            outbox.close_statement();
            outbox.sync();
        }
    }

    fn recover(&mut self, error: Vec<u8>, ending: Ending, outbox: &mut Outbox) {
        self.clean_up(ending, outbox);
        let code = Body::of(&error).field(field::CODE);
        let is_unanswerable =
            code.is_none_or(|code| UNANSWERABLE.iter().any(|class| code.starts_with(class)));
        self.state = if is_unanswerable {
            State::Unanswered
        } else {
            State::Interrupted(error)
        };
    }

    fn flush_copy(&mut self, outbox: &mut Outbox) {
        if !matches!(self.state, State::Flushed) {
            outbox.flush();
        }
        if !matches!(self.state, State::Asking(_)) {
            self.state = State::Flushed;
        }
    }

    /// Sends `Parse, Sync, Close, Sync`. The first reply other than ReadyForQuery tells whether
    /// the Parse was skipped.
    fn start_fence(&mut self, outbox: &mut Outbox) {
        outbox.ledger().forget_doubt();
        outbox.parse(String::new());
        outbox.sync();
        outbox.close_statement();
        outbox.sync();
        self.state = State::Fence(None);
    }

    /// Takes a ReadyForQuery during the fence. Gives the one before it, which was the client's.
    pub(super) fn fence_ready(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        match &mut self.state {
            State::Fence(held) => held.replace(frame.to_vec()),
            _ => None,
        }
    }

    /// Takes the first other reply. Gives the held ReadyForQuery if that was the client's.
    pub(super) fn end_fence(&mut self, tag: u8, outbox: &mut Outbox) -> Option<Vec<u8>> {
        let State::Fence(held) = std::mem::take(&mut self.state) else {
            return None;
        };
        if tag != backend::CLOSE_COMPLETE {
            return held;
        }
        // The server was skipping, and the fence has ended that. Make it skip again.
        outbox.ledger().forget_batch();
        outbox.failing_parse();
        None
    }
}

impl Probe {
    fn row(&mut self, topic: Topic, mut body: Body) -> Option<Answer> {
        let values: Vec<&[u8]> = body.values()?.into_iter().collect::<Option<_>>()?;
        let value = values.first()?.to_vec();
        match topic {
            Topic::Setting(Setting::Role) if value == b"none" => {}
            Topic::Setting(Setting::Role | Setting::SessionAuthorization) => {
                return Some(Answer::Role(value));
            }
            Topic::Setting(Setting::StandardConformingStrings) => {
                return Some(Answer::Conforming(value));
            }
            Topic::Setting(Setting::ClientEncoding) => return Some(Answer::Encoding(value)),
            Topic::Setting(Setting::SearchPath) => self.path = Some(value),
            Topic::Startup if self.path.is_none() => self.path = Some(value),
            // A setting that was once set on a pooler's connection stays, and is empty.
            Topic::Startup => return value.is_empty().then_some(Answer::NoMarker),
            Topic::Catalog => {
                if let Kind::LookUp { name_search, .. } = &mut self.kind {
                    name_search.as_mut()?.read_row(&values);
                }
            }
            Topic::NoRows => {}
        }
        None
    }
}

fn has_code(error: &[u8], code: &[u8]) -> bool {
    Body::of(error).field(field::CODE) == Some(code)
}

/// Undoes what the client's rollback will, and leaves that a transaction to act on.
fn roll_back(rollback: Transaction) -> String {
    match rollback {
        Transaction::RollbackTo(savepoint) => {
            let name = String::from_utf8_lossy(savepoint.bytes()).replace('"', "\"\"");
            format!("rollback to savepoint \"{name}\"")
        }
        _ => "rollback and chain".to_owned(),
    }
}

/// SHOW takes no snapshot, so it cannot break a later SET TRANSACTION.
fn show(setting: impl Display) -> String {
    format!("show {setting}")
}
