//! The one ordered record of what the server still owes, and of what it will skip.
//!
//! Every message that gets a reply is [recorded](Ledger::record) as it is sent. Each
//! [reply](Ledger::reply) is then matched to the oldest of them.

mod entry;
mod queue;
mod remarks;
#[cfg(test)]
mod tests;

use super::wire::{
    Body, Rows, TransactionStatus,
    tag::{backend, field},
};
use crate::{
    policy::Finding,
    session::{Batch, Completion, Proposal, TransactionState},
    sql::CopyIn,
};
pub(super) use entry::{Delivery, Event, Handling, Reply, Request, Setting, Topic};
use queue::Queue;
pub(super) use remarks::{Novelty, Remarks};
use std::collections::VecDeque;

/// The SQLSTATE classes with which the server turns a statement down as it analyses it.
const REJECTIONS: [&[u8]; 6] = [b"0A", b"22", b"25", b"26", b"3F", b"42"];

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
struct Owed {
    request: Request,
    handling: Handling,
    proposal: Proposal,
    batch: Batch,
    /// How many of its statements have completed.
    completed: u64,
    completion: Completion,
}

impl Owed {
    fn is_guards(&self) -> bool {
        matches!(self.handling, Handling::Hide(_))
    }

    fn is_sync(&self) -> bool {
        matches!(self.request, Request::Sync | Request::DoubtfulSync)
    }

    #[inline]
    fn delivery(&mut self, tag: u8) -> Delivery {
        match &mut self.handling {
            Handling::Relay => Delivery::Relay,
            Handling::Remark(remarks) => match std::mem::take(&mut remarks.warning) {
                warning if warning.is_empty() => Delivery::Relay,
                warning => Delivery::RelayAfter(warning),
            },
            Handling::TakenOver => Delivery::Discard,
            Handling::Hide(topic) => Delivery::ToGuard(*topic),
            Handling::Refuse(error) => match tag {
                backend::ERROR_RESPONSE => Delivery::Replace(std::mem::take(error)),
                backend::READY_FOR_QUERY => Delivery::Relay,
                _ => Delivery::Discard,
            },
        }
    }
}

#[derive(Debug)]
pub(super) struct Ledger {
    queue: Queue,
    batch: Batch,
    pipeline: Pipeline,
    /// The server discards messages until a Sync that has not been sent yet.
    skipping: bool,
    copying: bool,
    /// From the latest ReadyForQuery.
    status: TransactionStatus,
}

impl Default for Ledger {
    fn default() -> Self {
        let mut ledger = Self {
            queue: Queue::default(),
            batch: Batch::default(),
            pipeline: Pipeline::Synced,
            skipping: false,
            copying: false,
            status: TransactionStatus::Idle,
        };
        ledger.record(Request::Startup, Handling::Relay, Proposal::default());
        ledger
    }
}

/// What is sent.
impl Ledger {
    /// Records a message that was sent, unless the server will not answer it.
    #[inline(always)]
    pub(super) fn record(&mut self, request: Request, handling: Handling, proposal: Proposal) {
        let batch = self.batch;
        match request {
            Request::Sync => {
                self.skipping = false;
                self.pipeline = Pipeline::Synced;
                self.batch = batch.next();
            }
            _ if self.skipping => return,
            Request::CopyEnd if self.queue.entries().is_empty() => return,
            // Unlike a Sync, it is skipped if an extended message before it fails.
            Request::Query => {
                self.end_work();
                self.batch = batch.next();
            }
            Request::Startup | Request::CopyEnd | Request::DoubtfulSync => {}
            Request::Parse | Request::Describe | Request::Close => {
                self.pipeline = self.pipeline.max(Pipeline::Open);
            }
            Request::Bind => self.pipeline = self.pipeline.max(Pipeline::Bound),
            Request::Execute => self.pipeline = Pipeline::Working,
        }
        self.queue.push_back(Owed {
            request,
            handling,
            proposal,
            batch,
            completed: 0,
            completion: Completion::Succeeded,
        });
    }

    /// The last message ends the transaction, so a Sync has nothing left to commit.
    #[inline]
    pub(super) fn end_work(&mut self) {
        self.pipeline = self.pipeline.min(Pipeline::Open);
    }

    /// The next message has no use for the portals, and would close them as a Sync does.
    #[inline]
    pub(super) fn disregard_portals(&mut self) {
        if self.pipeline == Pipeline::Bound {
            self.pipeline = Pipeline::Open;
        }
    }

    /// Gives up on the doubtful Syncs, whose replies the caller will tell apart itself.
    pub(super) fn forget_doubt(&mut self) {
        self.queue = Queue::default();
        self.skipping = false;
    }

    /// The caller has seen to everything up to and including the oldest Sync.
    pub(super) fn forget_batch(&mut self) {
        while self.queue.pop_front().is_some_and(|owed| !owed.is_sync()) {}
    }
}

/// What comes back.
impl Ledger {
    /// `None` if nothing is owed.
    #[inline]
    pub(super) fn reply(&mut self, tag: u8, body: Body) -> Option<Reply> {
        self.align(tag);
        let owed = self.queue.front_mut()?;
        let delivery = owed.delivery(tag);
        let event = match (tag, owed.request) {
            (backend::ERROR_RESPONSE, request) => {
                owed.completion = Completion::Interrupted {
                    completed: owed.completed,
                    was_rejected: is_rejection(body),
                };
                let completion = owed.completion;
                let batch = owed.batch;
                self.fail(request, batch, completion)
            }
            (backend::READY_FOR_QUERY, _) => self.ready(TransactionStatus::read(body))?,
            (backend::COPY_IN_RESPONSE, _) => {
                self.copying = true;
                Event::Nothing
            }
            _ => self.advance(tag).map_or(Event::Nothing, Event::Completed),
        };
        Some(Reply { delivery, event })
    }

    /// Takes a reply if it is a mere result of a message that is relayed. Gives what that
    /// confirms, or else leaves the reply to [`Self::reply`].
    #[inline]
    pub(super) fn result(&mut self, tag: u8) -> Option<Proposal> {
        use backend::*;
        let owed = self.queue.entries().front()?;
        if !matches!(owed.handling, Handling::Relay | Handling::Remark(_))
            || owed.handling.has_warning()
            || matches!(owed.request, Request::DoubtfulSync | Request::CopyEnd)
        {
            return None;
        }
        match tag {
            DATA_ROW | COPY_DATA => Some(Proposal::default()),
            PARSE_COMPLETE | BIND_COMPLETE | CLOSE_COMPLETE | ROW_DESCRIPTION | NO_DATA
            | COMMAND_COMPLETE => Some(self.advance(tag).unwrap_or_default()),
            _ => None,
        }
    }

    /// Counts a reply that is no error towards the front request, and ends that if it is its last.
    #[inline(always)]
    fn advance(&mut self, tag: u8) -> Option<Proposal> {
        let owed = self.queue.front_mut()?;
        let request = owed.request;
        if tag == backend::COMMAND_COMPLETE {
            owed.completed += 1;
            if self.copying {
                self.end_copy(Completion::Succeeded);
            }
        }
        let completed = self.queue.pop_front_if(|_| completes(tag, request))?;
        Some(completed.proposal)
    }

    /// The backstop has warned of the message that the server is answering. Gives its batch too.
    pub(super) fn note_warning(&mut self, finding: &Finding) -> Option<(Batch, Novelty)> {
        let owed = self.queue.front_mut()?;
        Some((owed.batch, owed.handling.remarks()?.add(finding)))
    }

    /// Hides the remaining replies to a COPY of the [`Remarks`], if the client has sent nothing
    /// since.
    pub(super) fn take_over_copy(&mut self) -> Option<VecDeque<CopyIn>> {
        let is_last = self.queue.entries().len() == 1;
        let owed = self.queue.front_mut().filter(|_| is_last)?;
        let Handling::Remark(remarks) = &mut owed.handling else {
            return None;
        };
        let copies = std::mem::take(&mut remarks.copies);
        if copies.is_empty() {
            return None;
        }
        owed.handling = Handling::TakenOver;
        Some(copies)
    }

    /// Brings the request that a reply of this type answers to the front.
    #[inline]
    fn align(&mut self, tag: u8) {
        while let Some(request) = self.front() {
            match request {
                Request::DoubtfulSync if tag == backend::READY_FOR_QUERY => {
                    return self.queue.spread_doubt();
                }
                Request::DoubtfulSync | Request::CopyEnd => self.queue.pop_front(),
                _ => return,
            };
        }
    }

    fn fail(&mut self, request: Request, batch: Batch, completion: Completion) -> Event {
        if self.copying {
            self.end_copy(completion);
        }
        let mut interrupted = Proposal::default();
        if let Some(execute) = self.queue.pop_front_if(|_| request == Request::Execute) {
            interrupted = execute.proposal;
        }
        let void = match request {
            Request::Parse
            | Request::Bind
            | Request::Describe
            | Request::Execute
            | Request::Close => self.skip_to_sync(),
            // These go on to their ReadyForQuery.
            Request::Startup
            | Request::Query
            | Request::Sync
            | Request::DoubtfulSync
            | Request::CopyEnd => Proposal::default(),
        };
        Event::Failed {
            batch,
            interrupted,
            completion,
            void,
        }
    }

    fn skip_to_sync(&mut self) -> Proposal {
        let mut void = Proposal::default();
        while let Some(skipped) = self.queue.pop_front_if(|owed| !owed.is_sync()) {
            void += skipped.proposal;
        }
        self.skipping = self.may_owe_nothing();
        void
    }

    #[inline]
    fn ready(&mut self, status: TransactionStatus) -> Option<Event> {
        let owed = self.queue.pop_front()?;
        self.status = status;
        match owed.request {
            Request::Startup => return Some(Event::Started),
            Request::DoubtfulSync => self.skipping = false,
            Request::Query => self.end_query(),
            _ => {}
        }
        if self.is_caught_up() {
            self.queue.shrink();
        }
        Some(Event::Ready(owed.proposal, owed.completion))
    }

    /// A Query has been answered. It ends a pipeline, unless that goes on as a transaction block,
    /// as an implicit one does since PostgreSQL 18.
    fn end_query(&mut self) {
        if self.pipeline == Pipeline::Synced || self.queue.tally().executes_and_syncs > 0 {
            return;
        }
        if self.status != TransactionStatus::Idle {
            self.pipeline = Pipeline::Working;
        } else if self.may_owe_nothing() {
            self.pipeline = Pipeline::Synced;
        }
    }

    /// The COPY FROM of the front request has ended. The server ignored the Syncs that it read.
    fn end_copy(&mut self, completion: Completion) {
        self.copying = false;
        if let Some(Handling::Remark(remarks)) = self.queue.front_mut().map(|it| &mut it.handling) {
            remarks.end_copy(completion);
        }
        let mut index = 1;
        while let Some(owed) = self.queue.entries().get(index) {
            match owed.request {
                Request::Sync if completion == Completion::Succeeded => self.queue.remove(index),
                Request::Sync => {
                    self.queue.doubt(index);
                    index += 1;
                }
                Request::CopyEnd => {
                    self.queue.remove(index);
                    break;
                }
                _ => break,
            }
        }
        if self
            .queue
            .entries()
            .back()
            .is_some_and(|owed| owed.request == Request::Execute)
        {
            self.pipeline = Pipeline::Working;
        }
    }
}

/// How things stand.
impl Ledger {
    /// The batch of the next message.
    pub(super) fn batch(&self) -> Batch {
        self.batch
    }

    pub(super) fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    pub(super) fn status(&self) -> TransactionStatus {
        self.status
    }

    pub(super) fn is_skipping(&self) -> bool {
        self.skipping
    }

    pub(super) fn is_copying(&self) -> bool {
        self.copying
    }

    pub(super) fn is_starting(&self) -> bool {
        self.front() == Some(Request::Startup)
    }

    /// Nothing is owed, and nothing awaits a Sync.
    #[inline]
    pub(super) fn is_caught_up(&self) -> bool {
        self.pipeline == Pipeline::Synced && !self.skipping && self.may_owe_nothing()
    }

    #[inline]
    pub(super) fn transaction_state(&self) -> TransactionState {
        if self.is_caught_up() && self.status == TransactionStatus::Idle {
            TransactionState::Idle
        } else {
            TransactionState::InTransaction
        }
    }

    /// Whether replies will come without the client sending more, given a Flush.
    pub(super) fn will_answer(&self) -> bool {
        let copy_will_end = self.queue.tally().copy_ends > 0;
        !self.may_owe_nothing() && (!self.copying || copy_will_end)
    }

    /// Whether the server has yet to answer a message of the client's that can commit. A COPY
    /// that waits for data cannot.
    pub(super) fn may_commit(&self) -> bool {
        let can_commit = |owed: &Owed| {
            matches!(
                owed.request,
                Request::Query | Request::Execute | Request::Sync
            ) && !owed.is_guards()
        };
        self.will_answer() && self.queue.entries().iter().any(can_commit)
    }

    /// Whether the next reply answers one of the guard's own messages.
    pub(super) fn answers_guard_next(&self) -> bool {
        self.owes_guard() && self.queue.entries().front().is_some_and(Owed::is_guards)
    }

    pub(super) fn owes_guard(&self) -> bool {
        self.queue.tally().guards > 0
    }

    /// Whether only the type of the next reply will tell what it answers.
    pub(super) fn next_is_in_doubt(&self) -> bool {
        self.front() == Some(Request::DoubtfulSync)
    }

    #[inline]
    pub(super) fn rows(&self) -> Rows {
        if self.answers_guard_next() {
            Rows::Collect
        } else {
            Rows::Route
        }
    }

    /// A COPY that had Syncs inside it is over for the client, and its outcome is not known yet.
    #[inline]
    pub(super) fn awaits_copy(&self) -> bool {
        let mut latest = self.queue.entries().iter().rev().map(|owed| owed.request);
        self.queue.tally().copy_ends > 0
            && latest.next() == Some(Request::CopyEnd)
            && latest.find(|request| *request != Request::CopyEnd) == Some(Request::Sync)
    }

    /// Whether the server is skipping depends on a doubtful Sync.
    pub(super) fn skipping_is_in_doubt(&self) -> bool {
        self.skipping && !self.queue.entries().is_empty()
    }

    fn front(&self) -> Option<Request> {
        self.queue.entries().front().map(|owed| owed.request)
    }

    #[inline]
    fn may_owe_nothing(&self) -> bool {
        let tally = self.queue.tally();
        self.queue.entries().len() == tally.doubtful_syncs + tally.copy_ends
    }
}

/// Whether the statement itself was turned down. The commit after it may fail with any code too,
/// in a deferred trigger, but that error has a context.
fn is_rejection(error: Body) -> bool {
    let code = error.field(field::CODE).unwrap_or_default();
    REJECTIONS.iter().any(|class| code.starts_with(class)) && error.field(field::CONTEXT).is_none()
}

/// Whether this is the last reply to an extended-protocol message that succeeds.
#[inline]
fn completes(tag: u8, request: Request) -> bool {
    use backend::*;
    match request {
        Request::Parse => tag == PARSE_COMPLETE,
        Request::Bind => tag == BIND_COMPLETE,
        Request::Close => tag == CLOSE_COMPLETE,
        Request::Describe => matches!(tag, ROW_DESCRIPTION | NO_DATA),
        Request::Execute => matches!(
            tag,
            COMMAND_COMPLETE | EMPTY_QUERY_RESPONSE | PORTAL_SUSPENDED
        ),
        _ => false,
    }
}
