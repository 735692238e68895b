//! The one ordered record of what the server still owes, and of what it will skip.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    /// The parameters and first ReadyForQuery after authentication.
    Startup,
    /// Query or FunctionCall, answered up to a ReadyForQuery.
    Query,
    Parse,
    Bind,
    Describe,
    Execute,
    /// Whether it closes a portal.
    Close(bool),
    Sync,
    /// A Sync sent during a COPY that failed. The server ignored it if it read it before failing,
    /// and nothing tells whether it had.
    DoubtfulSync,
    /// CopyDone or CopyFail, which gets no reply of its own.
    CopyEnd,
}

/// Whose message it was, and so what becomes of the replies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Handling {
    #[default]
    Relay,
    /// Relay after this warning.
    Warn(Vec<u8>),
    /// A stand-in: the client gets this error in place of the server's.
    Refuse(Vec<u8>),
    /// The guard's own.
    Hide,
}

/// What a Sync would end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pipeline {
    Synced,
    /// Only the skipping that would follow if one of the messages sent fails.
    Open,
    /// Portals too.
    Bound,
    /// Work that it would commit.
    Working,
}

#[derive(Debug)]
pub(super) struct Owed {
    pub request: Request,
    pub handling: Handling,
    /// How many pending definitions of statements, and of portals, its outcome settles.
    pub statements: usize,
    pub portals: usize,
    pub batch: u64,
    pub failed: bool,
}

#[derive(Debug)]
pub(super) struct Ledger {
    pub queue: VecDeque<Owed>,
    /// Counts the Syncs and Queries sent.
    pub batch: u64,
    pub pipeline: Pipeline,
    /// Something has run whose changes to settings have not been reported yet.
    pub unreported: bool,
    /// The server discards messages until a Sync that has not been sent yet.
    pub skipping: bool,
    pub copying: bool,
    /// From the latest ReadyForQuery.
    pub status: u8,
}

impl Default for Ledger {
    fn default() -> Self {
        let mut ledger = Self {
            queue: VecDeque::new(),
            batch: 0,
            pipeline: Pipeline::Synced,
            unreported: false,
            skipping: false,
            copying: false,
            status: b'I',
        };
        ledger.push(Request::Startup, Handling::Relay);
        ledger
    }
}

impl Ledger {
    /// Records a message that was sent. `None` if the server will not answer it.
    #[inline]
    pub(super) fn push(&mut self, request: Request, handling: Handling) -> Option<&mut Owed> {
        let batch = self.batch;
        match request {
            Request::Sync => {
                (self.skipping, self.pipeline, self.batch) = (false, Pipeline::Synced, batch + 1)
            }
            _ if self.skipping => return None,
            Request::CopyEnd if self.queue.is_empty() => return None,
            // Unlike a Sync, it is skipped if an extended message before it fails.
            Request::Query => {
                (self.pipeline, self.batch) = (self.pipeline.min(Pipeline::Open), batch + 1)
            }
            Request::Startup | Request::CopyEnd | Request::DoubtfulSync => {}
            Request::Bind => self.pipeline = self.pipeline.max(Pipeline::Bound),
            Request::Execute => self.pipeline = Pipeline::Working,
            _ => self.pipeline = self.pipeline.max(Pipeline::Open),
        }
        self.unreported |=
            matches!(request, Request::Query | Request::Execute) && handling != Handling::Hide;
        self.queue.push_back(Owed {
            request,
            handling,
            statements: 0,
            portals: 0,
            batch,
            failed: false,
        });
        self.queue.back_mut()
    }

    pub(super) fn front(&self) -> Option<Request> {
        self.queue.front().map(|owed| owed.request)
    }

    pub(super) fn disregard_portals(&mut self) {
        if self.pipeline == Pipeline::Bound {
            self.pipeline = Pipeline::Open;
        }
    }

    /// A Query has been answered. It ends a pipeline, unless that goes on as a transaction block,
    /// as an implicit one does since PostgreSQL 18.
    pub(super) fn end_query(&mut self) {
        let is_superseded = || {
            self.queue
                .iter()
                .any(|owed| matches!(owed.request, Request::Execute | Request::Sync))
        };
        if self.pipeline == Pipeline::Synced || is_superseded() {
            return;
        }
        if self.status != b'I' {
            self.pipeline = Pipeline::Working;
        } else if self.may_owe_nothing() {
            self.pipeline = Pipeline::Synced;
        }
    }

    /// Whether replies will come without the client sending more, given a Flush.
    pub(super) fn will_answer(&self) -> bool {
        !self.may_owe_nothing()
            && (!self.copying
                || self
                    .queue
                    .iter()
                    .any(|owed| owed.request == Request::CopyEnd))
    }

    fn may_owe_nothing(&self) -> bool {
        self.queue
            .iter()
            .all(|owed| matches!(owed.request, Request::DoubtfulSync | Request::CopyEnd))
    }

    /// Nothing is owed, and nothing awaits a Sync.
    pub(super) fn is_caught_up(&self) -> bool {
        self.pipeline == Pipeline::Synced && !self.skipping && self.may_owe_nothing()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_caught_up() && self.status == b'I'
    }

    /// Brings the request that a reply of this type answers to the front.
    #[inline]
    pub(super) fn align(&mut self, tag: u8) {
        while let Some(request) = self.front() {
            match request {
                Request::CopyEnd => {}
                Request::DoubtfulSync if tag == b'Z' => {
                    // This may be the reply to any Sync of the run, so all of them are in doubt.
                    let run = self.queue.iter_mut().take_while(|owed| {
                        matches!(
                            owed.request,
                            Request::Sync | Request::DoubtfulSync | Request::CopyEnd
                        ) && owed.handling == Handling::Relay
                    });
                    return run
                        .filter(|owed| owed.request == Request::Sync)
                        .for_each(|owed| owed.request = Request::DoubtfulSync);
                }
                Request::DoubtfulSync => {}
                _ => return,
            }
            self.queue.pop_front();
        }
    }

    /// The COPY FROM of the front request has ended. The server ignored the Syncs that it read.
    pub(super) fn end_copy(&mut self, succeeded: bool) {
        self.copying = false;
        let mut index = 1;
        while let Some(owed) = self.queue.get_mut(index) {
            match owed.request {
                Request::Sync if !succeeded => {
                    owed.request = Request::DoubtfulSync;
                    index += 1;
                }
                Request::Sync => drop(self.queue.remove(index)),
                Request::CopyEnd => {
                    self.queue.remove(index);
                    break;
                }
                _ => break,
            }
        }
        let last = self.queue.back().map(|owed| owed.request);
        if last == Some(Request::Execute) {
            self.pipeline = Pipeline::Working;
        }
    }

    /// After an extended message has failed: takes out the next request that the server skips.
    pub(super) fn pop_skipped(&mut self) -> Option<Owed> {
        let skipped = self
            .queue
            .pop_front_if(|owed| !matches!(owed.request, Request::Sync | Request::DoubtfulSync));
        if skipped.is_none() {
            self.skipping = self.may_owe_nothing();
        }
        skipped
    }

    /// A COPY that had Syncs inside it is over for the client, and its outcome is not known yet.
    pub(super) fn awaits_copy(&self) -> bool {
        let mut latest = self.queue.iter().rev().map(|owed| owed.request);
        latest.next() == Some(Request::CopyEnd)
            && latest.find(|request| *request != Request::CopyEnd) == Some(Request::Sync)
    }

    /// Whether the server is skipping depends on a doubtful Sync.
    pub(super) fn skipping_is_in_doubt(&self) -> bool {
        self.skipping && !self.queue.is_empty()
    }
}
