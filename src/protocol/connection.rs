//! One authenticated connection. It routes between its parts, and decides nothing itself.

use super::{
    MarkerFault, Outcome, Output, Rules,
    binding::Binding,
    gate::{Gate, Objection, Passage, View},
    ledger::{Delivery, Event, Handling, Ledger, Pipeline, Reply, Request},
    outbox::{Nonce, Outbox, StandIn},
    output::TURN,
    prober::{Answer, Prober},
    refusal::{self, DuringCopy, Refusal},
    settings::{Doubt, Settings},
    startup::{self, Replication},
    wire::{
        Arrival, Body, Budget, ClientFrames, Disposal, Fatal, Holding, ServerFrames,
        TransactionStatus, Visibility,
        message::{self, Severity},
        tag::{backend, field, frontend},
    },
};
use crate::{
    policy::Login,
    session::{Batch, Completion, LiveSession, Proposal, Question, TransactionState, Update},
    sql::{Ident, Limit, Meter},
};
use std::{borrow::Cow, sync::Arc, time::Instant};

/// The effort of passing a message on, apart from its bytes and from judging it.
const EFFORT_OF_MESSAGE: usize = 8;
const SCANNED_BYTES_PER_EFFORT: usize = 4;
const RELAYED_BYTES_PER_EFFORT: usize = 64;

/// Why [`Connection::frontend`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It took all of the input.
    Consumed,
    /// Call again once the server has sent more.
    AwaitsServer,
    /// Call [`Connection::judge_held`] where blocking does no harm, then call again.
    HoldsCostly,
    /// Call again once other connections have had their turn.
    Yields,
}

pub(crate) struct Connection {
    from_client: ClientFrames,
    from_server: ServerFrames,
    gate: Gate,
    session: LiveSession,
    ledger: Ledger,
    prober: Prober,
    settings: Settings,
    binding: Binding,
    /// A refusal that is taking the rows of a COPY.
    refusal: Option<Box<Refusal>>,
    nonce: Nonce,
    /// The body of BackendKeyData.
    cancel_key: Box<[u8]>,
    is_terminated: bool,
}

impl Connection {
    /// `nonce` is random, and makes the guard's names differ from all of the client's.
    pub(crate) fn new(
        rules: Rules,
        budget: Arc<Budget>,
        login: Login,
        replication: Replication,
        nonce: u64,
    ) -> Self {
        Self {
            from_client: ClientFrames::new(budget),
            from_server: ServerFrames::default(),
            session: LiveSession::new(Arc::clone(&rules.policy), login),
            binding: Binding::new(&rules, login),
            gate: Gate::new(rules),
            ledger: Ledger::default(),
            prober: Prober::new(replication),
            settings: Settings::default(),
            refusal: None,
            nonce: Nonce(nonce),
            cancel_key: Box::default(),
            is_terminated: false,
        }
    }

    pub(crate) fn reload(&mut self, rules: Rules) {
        if !Arc::ptr_eq(&rules.policy, &self.gate.rules().policy) {
            self.session.set_policy(Arc::clone(&rules.policy));
        }
        self.binding.reload(&rules);
        self.gate.set_rules(rules);
    }

    /// Whether a look-up's answer may spare a later one, and so [the time](Self::set_time) matters.
    #[inline]
    pub(crate) fn remembers_names(&self) -> bool {
        self.session.remembers_names()
    }

    /// Tells the time, by which remembered names expire. Call it before [`Self::frontend`] if there
    /// are any, and afterwards if that waits for the server.
    #[inline]
    pub(crate) fn set_time(&mut self, now: Instant) {
        self.session.set_time(now);
    }

    /// No transaction is open, and no message is under way in either direction.
    pub(crate) fn is_idle(&self) -> bool {
        self.ledger.transaction_state() == TransactionState::Idle
            && self.from_client.unfinished().is_none()
            && self.refusal.is_none()
            && self.can_interject()
    }

    /// Whether the client stands between two messages, so that one of the guard's may follow.
    pub(crate) fn can_interject(&self) -> bool {
        self.from_server.is_between_frames()
    }

    /// Whether work of the client's could commit, or has unseen, even if the server got no more.
    pub(crate) fn may_commit(&self) -> bool {
        self.ledger.may_commit()
    }

    /// Whether the client has had the outcome of all that could commit, and can be sent a FATAL.
    pub(crate) fn is_settled(&self) -> bool {
        self.can_interject() && !self.may_commit()
    }

    /// What makes the server send the replies that it keeps for a Sync, when none will come.
    pub(crate) fn last_flush(&self) -> Vec<u8> {
        if self.ledger.pipeline() == Pipeline::Synced || !self.from_client.is_between_frames() {
            return Vec::new();
        }
        message::FLUSH.to_vec()
    }

    pub(crate) fn cancel_request(&self) -> Vec<u8> {
        startup::cancel_request(&self.cancel_key)
    }

    pub(crate) fn is_copying(&self) -> bool {
        self.ledger.is_copying() || self.refusal.is_some()
    }

    /// Whether the client has said goodbye.
    pub(crate) fn is_terminated(&self) -> bool {
        self.is_terminated
    }

    /// The number of the frame that the client has begun and not finished. During COPY it may
    /// take its time: libpq sends whole blocks, and keeps the rest of a frame until it has more.
    pub(crate) fn unfinished_frame(&self) -> Option<u64> {
        self.from_client.unfinished().filter(|_| !self.is_copying())
    }

    #[cfg(test)]
    pub(super) fn remembered(&self) -> usize {
        self.session.remembered()
    }

    pub(crate) fn application_name(&self) -> &str {
        self.settings.application_name()
    }

    #[inline]
    fn with_prober<T>(
        &mut self,
        out: &mut Output,
        act: impl FnOnce(&mut Prober, &mut Outbox) -> T,
    ) -> T {
        let mut outbox = Outbox::new(&mut self.ledger, &mut out.to_server, self.nonce);
        act(&mut self.prober, &mut outbox)
    }

    #[inline]
    fn with_gate<T>(&mut self, meter: &Meter, act: impl FnOnce(&mut Gate, View) -> T) -> T {
        let view = View {
            session: &self.session,
            ledger: &self.ledger,
            prober: &self.prober,
            settings: &self.settings,
            meter,
            can_interject: self.can_interject(),
        };
        act(&mut self.gate, view)
    }
}

/// From the client to the server.
impl Connection {
    /// Takes as many bytes from the client as it can, off the front of `input`.
    pub(crate) fn frontend(
        &mut self,
        input: &mut &[u8],
        out: &mut Output,
    ) -> Result<Progress, Fatal> {
        out.effort += input.len() / RELAYED_BYTES_PER_EFFORT;
        loop {
            let meter = Meter::new(TURN);
            let holding = Holding {
                max_statement_size: self.gate.rules().max_statement_size,
                needs_values: |statement: &[u8]| {
                    let statement = Ident::clipped(statement);
                    self.session
                        .reads_parameters(&statement, self.ledger.batch())
                },
            };
            let (disposal, frame) =
                match self.from_client.next(input, &mut out.to_server, &holding)? {
                    Arrival::Nothing => return Ok(Progress::Consumed),
                    Arrival::Large if self.must_wait(out) => return Ok(Progress::AwaitsServer),
                    Arrival::Large => return Ok(Progress::HoldsCostly),
                    Arrival::Frame(frame) => (self.route_message(&frame, &meter, out)?, frame),
                    Arrival::Excess(limit, start) => {
                        (self.route_excess(limit, &start, out), start.into())
                    }
                };
            out.effort += EFFORT_OF_MESSAGE
                + frame.len() / SCANNED_BYTES_PER_EFFORT
                + meter.spent().min(TURN);
            self.dispose(frame, disposal, out);
            match disposal {
                Disposal::Wait => return Ok(Progress::AwaitsServer),
                Disposal::Hold => return Ok(Progress::HoldsCostly),
                _ if out.ends_turn() && !input.is_empty() => return Ok(Progress::Yields),
                Disposal::Forward | Disposal::Drop => {}
            }
        }
    }

    /// Deals with the large or costly frame that is held, however long that takes.
    pub(crate) fn judge_held(&mut self, out: &mut Output) -> Result<(), Fatal> {
        let frame = self.from_client.take_held();
        let disposal = self.route_message(&frame, &Meter::unlimited(), out)?;
        self.dispose(frame.into(), disposal, out);
        Ok(())
    }

    #[inline]
    fn dispose(&mut self, frame: Cow<[u8]>, disposal: Disposal, out: &mut Output) {
        if let Some(lease) = self
            .from_client
            .dispose(frame, disposal, &mut out.to_server)
        {
            out.lease = Some(lease);
        }
    }

    #[inline]
    fn must_wait(&mut self, out: &mut Output) -> bool {
        self.with_prober(out, Prober::holds_back)
            || (self.binding.is_stale() && self.update_binding(out))
            || (self.session.is_far_ahead() && self.await_replies(out))
    }

    /// Says whether any will come.
    #[cold]
    fn await_replies(&mut self, out: &mut Output) -> bool {
        let will_answer = self.ledger.will_answer();
        if will_answer {
            self.with_prober(out, Prober::await_replies);
        }
        will_answer
    }

    /// Says whether an update is under way.
    #[cold]
    fn update_binding(&mut self, out: &mut Output) -> bool {
        let can_update = self.prober.can_update(&self.ledger);
        if can_update {
            let sql = self.binding.update();
            self.with_prober(out, |prober, outbox| prober.update(sql, outbox));
        }
        can_update
    }

    fn route_message(
        &mut self,
        frame: &[u8],
        meter: &Meter,
        out: &mut Output,
    ) -> Result<Disposal, Fatal> {
        if self.refusal.is_some()
            && let Some(disposal) = self.route_during_refusal(tag_of(frame), out)
        {
            return Ok(disposal);
        }
        match tag_of(frame) {
            // The first probe is written at the first ReadyForQuery, so nothing may stream before.
            _ if self.ledger.is_starting() => return Ok(Disposal::Wait),
            frontend::COPY_DATA | frontend::FLUSH => {}
            frontend::TERMINATE => self.is_terminated = true,
            frontend::COPY_DONE | frontend::COPY_FAIL => self.record(Request::CopyEnd),
            frontend::SYNC => {
                self.session.end_of_batch();
                self.record(Request::Sync);
            }
            _ if self.must_wait(out) => return Ok(Disposal::Wait),
            frontend::DESCRIBE => {
                self.prober.conclude();
                self.record(Request::Describe);
            }
            tag => {
                let passage = self
                    .with_gate(meter, |gate, view| {
                        gate.pass(tag, Body::of(frame), view, out)
                    })
                    .ok_or_else(|| Fatal::protocol("invalid message format"))?;
                return Ok(self.follow(passage, out));
            }
        }
        Ok(Disposal::Forward)
    }

    /// `None` if the message is to be routed as usual.
    #[cold]
    fn route_during_refusal(&mut self, tag: u8, out: &mut Output) -> Option<Disposal> {
        let can_interject = self.can_interject();
        let refusal = self.refusal.as_mut()?;
        match refusal.meaning_of(tag) {
            DuringCopy::Ignored => {}
            DuringCopy::EndsOne if !can_interject => return Some(Disposal::Wait),
            DuringCopy::EndsOne => refusal.go_to_next_copy(&mut out.to_client),
            DuringCopy::EndsAll => self.end_refusal(out),
            DuringCopy::BreaksOff => {
                self.end_refusal(out);
                return None;
            }
        }
        Some(Disposal::Drop)
    }

    fn route_excess(&mut self, limit: Limit, start: &[u8], out: &mut Output) -> Disposal {
        self.end_refusal(out);
        if self.must_wait(out) {
            return Disposal::Wait;
        }
        let passage = self.with_gate(&Meter::unlimited(), |gate, view| {
            gate.pass_excess(tag_of(start), Body::of(start), limit, view, out)
        });
        self.follow(passage, out)
    }

    fn record(&mut self, request: Request) {
        self.ledger
            .record(request, Handling::Relay, Proposal::default());
    }

    #[inline]
    fn follow(&mut self, passage: Passage, out: &mut Output) -> Disposal {
        match passage {
            Passage::Forward {
                request,
                handling,
                update,
            } => {
                self.prober.conclude();
                if !self.ledger.is_skipping() {
                    self.forwarded(request, handling, update);
                }
                Disposal::Forward
            }
            Passage::Refuse(refusal) => {
                self.prober.conclude();
                self.begin_refusal(refusal, out);
                Disposal::Drop
            }
            Passage::Wait(question) => {
                self.with_prober(out, |prober, outbox| prober.ask(question, outbox));
                Disposal::Wait
            }
            Passage::WaitWithoutPortals(question) => {
                self.ledger.disregard_portals();
                self.follow(Passage::Wait(question), out)
            }
            Passage::WaitForReplies => {
                self.with_prober(out, Prober::await_replies);
                Disposal::Wait
            }
            Passage::Costly => Disposal::Hold,
            Passage::WaitForSettings => self.follow(Passage::Wait(Question::default()), out),
        }
    }

    /// Tells each part of a message that the server will act on.
    #[inline]
    fn forwarded(&mut self, request: Request, handling: Handling, update: Update) {
        if update.sets_encoding() {
            self.settings.doubt(Doubt::StringsAndEncoding);
        } else if matches!(request, Request::Query | Request::Execute) {
            self.settings.doubt(Doubt::Strings);
        }
        if update.resets_settings() {
            self.binding.reset();
        }
        let ends_transaction = update.ends_transaction();
        let proposal = self.session.apply(update, self.ledger.batch());
        self.ledger.record(request, handling, proposal);
        if ends_transaction {
            self.ledger.end_work();
        }
        if request == Request::Query {
            self.session.end_of_batch();
        }
    }

    #[cold]
    fn begin_refusal(&mut self, refusal: Refusal, out: &mut Output) {
        // A server that is skipping, or inside another COPY, would not have started this one.
        if refusal.copies.is_empty() || self.ledger.is_skipping() || self.ledger.is_copying() {
            return self.send_stand_in(refusal, out);
        }
        refusal.ask_for_rows(&mut out.to_client);
        // Any message stops the server's idle timeouts, until its next ReadyForQuery.
        out.to_server.extend(message::FLUSH);
        self.refusal = Some(Box::new(refusal));
    }

    fn end_refusal(&mut self, out: &mut Output) {
        if let Some(refusal) = self.refusal.take() {
            self.send_stand_in(*refusal, out);
        }
    }

    fn send_stand_in(&mut self, refusal: Refusal, out: &mut Output) {
        let Refusal {
            stand_in, error, ..
        } = refusal;
        // The abort undoes the transaction's SETs.
        if matches!(stand_in, StandIn::Query | StandIn::QueryAfterBegin) {
            self.settings.doubt(Doubt::Strings);
        }
        self.session.forget_answers();
        Outbox::new(&mut self.ledger, &mut out.to_server, self.nonce).stand_in(stand_in, error);
    }
}

/// From the server to the client.
impl Connection {
    /// Takes bytes from the server. It always takes them all.
    pub(crate) fn backend(&mut self, mut input: &[u8], out: &mut Output) -> Result<(), Fatal> {
        out.effort += input.len() / RELAYED_BYTES_PER_EFFORT;
        while !input.is_empty() {
            let is_fencing = self.prober.is_fencing();
            self.from_server
                .stream(&mut input, &mut out.to_client, |tag| {
                    let confirmed = (!is_fencing).then(|| self.ledger.result(tag)).flatten();
                    let settle = |proposal| self.session.settle(proposal, Completion::Succeeded);
                    confirmed.map(settle).is_some()
                });
            if let Some(start) = self.from_server.next(&mut input, self.ledger.rows())? {
                out.effort += EFFORT_OF_MESSAGE;
                let mut visibility = self.route_reply(&start, out);
                if visibility == Visibility::Shown
                    && let Some(restyled) = self.gate.restyled(tag_of(&start), &start)
                {
                    out.to_client.extend(restyled);
                    visibility = Visibility::Hidden;
                }
                self.from_server
                    .dispose(&start, visibility, &mut out.to_client);
            }
        }
        Ok(())
    }

    /// Deals with a frame, given all of it or its header.
    #[inline]
    fn route_reply(&mut self, frame: &[u8], out: &mut Output) -> Visibility {
        let mut body = Body::of(frame);
        let is_fencing = self.prober.is_fencing();
        match tag_of(frame) {
            backend::PARAMETER_STATUS => self.settings.report(body),
            backend::BACKEND_KEY_DATA => {
                self.cancel_key = body.0.into();
                self.gate.set_server_pid(body.u32().unwrap_or(0));
            }
            backend::NOTIFICATION_RESPONSE => {}
            backend::ERROR_RESPONSE if is_fatal(body) => {}
            // A notice comes at any time, and so must not resolve a doubt.
            backend::NOTICE_RESPONSE if is_fencing || self.ledger.next_is_in_doubt() => {}
            backend::READY_FOR_QUERY if is_fencing => {
                let released = self.prober.fence_ready(frame);
                out.to_client.extend(released.unwrap_or_default());
                return Visibility::Hidden;
            }
            tag => {
                if is_fencing {
                    let released =
                        self.with_prober(out, |prober, outbox| prober.end_fence(tag, outbox));
                    out.to_client.extend(released.unwrap_or_default());
                }
                if let Some(reply) = self.ledger.reply(tag, body) {
                    return self.route_owed(reply, frame, out);
                }
            }
        }
        Visibility::Shown
    }

    #[inline]
    fn route_owed(&mut self, reply: Reply, frame: &[u8], out: &mut Output) -> Visibility {
        let mut visibility = self.deliver(reply.delivery, frame, out);
        match reply.event {
            Event::Nothing if tag_of(frame) == backend::NOTICE_RESPONSE => self.notice(frame, out),
            Event::Nothing => {}
            Event::Completed(proposal) => self.session.settle(proposal, Completion::Succeeded),
            Event::Failed {
                batch,
                interrupted,
                completion,
                void,
            } => {
                self.session.failed();
                self.session.settle(interrupted, completion);
                self.session.settle(void, Completion::Void);
                if visibility == Visibility::Shown {
                    visibility = if self.take_over_copy(frame, out) {
                        Visibility::Hidden
                    } else {
                        self.error(frame, batch, out)
                    };
                }
            }
            Event::Ready(proposal, completion) => {
                self.session.settle(proposal, completion);
                self.ready();
            }
            Event::Started => {
                self.ready();
                self.with_prober(out, Prober::ask_at_startup);
            }
        }
        if self.prober.can_finish(&self.ledger)
            && let Some(answer) = self.with_prober(out, Prober::finish)
        {
            self.learn(answer, out);
        }
        visibility
    }

    #[inline]
    fn deliver(&mut self, delivery: Delivery, frame: &[u8], out: &mut Output) -> Visibility {
        match delivery {
            Delivery::Relay => Visibility::Shown,
            Delivery::RelayAfter(warning) => {
                out.to_client.extend(warning);
                Visibility::Shown
            }
            Delivery::Replace(error) => {
                out.to_client.extend(error);
                Visibility::Hidden
            }
            Delivery::Discard => Visibility::Hidden,
            Delivery::ToGuard(topic) => {
                if let Some(answer) = self.prober.reply(topic, tag_of(frame), frame) {
                    self.learn(answer, out);
                }
                Visibility::Hidden
            }
        }
    }

    /// Puts off the error of a COPY until its rows are taken, if a refusal may have caused it.
    fn take_over_copy(&mut self, error: &[u8], out: &mut Output) -> bool {
        if refusal::may_follow_refusal(Body::of(error))
            && self.from_client.is_between_frames()
            && let Some(copies) = self.ledger.take_over_copy()
        {
            let refusal = Refusal {
                stand_in: StandIn::Query,
                error: error.to_vec(),
                copies: copies.into(),
            };
            self.begin_refusal(refusal, out);
            return true;
        }
        false
    }

    /// Reports an error of the client's if it is a refusal by the backstop.
    fn error(&mut self, frame: &[u8], batch: Batch, out: &mut Output) -> Visibility {
        let lexing = self.settings.lexing();
        let (finding, visibility) = match self.gate.objection(Body::of(frame)) {
            None => return Visibility::Shown,
            Some(Objection::Raised(finding)) => (finding, Visibility::Shown),
            Some(Objection::Anchored(finding)) => {
                let style = self.gate.rules().error_style;
                let refusal =
                    message::refusal(&finding, Severity::Error, None, lexing.encoding, style);
                out.to_client.extend(refusal);
                (finding, Visibility::Hidden)
            }
        };
        self.gate.note_refusal();
        let outcome = Outcome::BlockedByBackstop;
        let report = self
            .gate
            .backstop_report(outcome, finding, batch, &self.settings);
        out.reports.push(report);
        visibility
    }

    /// Reports a notice if it is the backstop's, and the first warning of its message.
    fn notice(&mut self, frame: &[u8], out: &mut Output) {
        if let Some(Objection::Raised(finding)) = self.gate.objection(Body::of(frame))
            && let Some(batch) = self.ledger.note_warning()
        {
            let outcome = Outcome::AuditedByBackstop;
            let report = self
                .gate
                .backstop_report(outcome, finding, batch, &self.settings);
            out.reports.push(report);
        }
    }

    fn ready(&mut self) {
        let status = self.ledger.status();
        if status == TransactionStatus::Idle {
            self.session.close_portals();
        }
        if !self.ledger.is_caught_up() {
            return;
        }
        let transaction_state = self.ledger.transaction_state();
        self.settings.confirm();
        self.session.caught_up(transaction_state);
        // In an aborted transaction the next statement is a rollback, which may change the path.
        if status != TransactionStatus::Aborted
            && (self.settings.take_path_is_new() || self.session.path_is_in_doubt())
            && let Some(path) = self.settings.path()
        {
            self.session.learn_path(path, transaction_state);
        }
    }

    fn learn(&mut self, answer: Answer, out: &mut Output) {
        match answer {
            Answer::Role(role) => self.session.learn_role(Ident::new(role)),
            Answer::Conforming(value) => self.settings.learn_conforming(&value),
            Answer::Encoding(value) => self.settings.learn_encoding(&value),
            Answer::StartingPath(path) => self.session.learn_starting_path(&path),
            Answer::NoMarker => {
                self.binding.abandon();
                out.marker_fault = Some(MarkerFault::Lost);
            }
            Answer::UpdateCancelled => self.binding.outdate(),
            Answer::UpdateFailed => out.marker_fault = Some(MarkerFault::Outdated),
            Answer::Complete { path, catalog } => {
                self.session
                    .learn_path(&path, self.ledger.transaction_state());
                self.session.answered(catalog);
                self.settings.confirm();
            }
        }
    }
}

fn tag_of(frame: &[u8]) -> u8 {
    frame.first().copied().unwrap_or(0)
}

fn is_fatal(error: Body) -> bool {
    matches!(error.field(field::SEVERITY), Some(b"FATAL" | b"PANIC"))
}
