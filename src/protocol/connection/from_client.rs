//! From the client to the server.

use super::{Connection, EFFORT_OF_MESSAGE, Progress, RELAYED_BYTES_PER_EFFORT, tag_of};
use crate::protocol::{
    Output,
    gate::Passage,
    ledger::{Handling, Request},
    outbox::{Outbox, StandIn},
    output::TURN,
    prober::Prober,
    refusal::{DuringCopy, Refusal},
    settings::Doubt,
    wire::{
        Arrival, Body, Disposal, Fatal, Holding,
        message::{self},
        tag::frontend,
    },
};
use crate::{
    session::{Proposal, Question, Update},
    sql::{Ident, Limit, Meter},
};
use std::borrow::Cow;

const SCANNED_BYTES_PER_EFFORT: usize = 4;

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

    #[inline(always)]
    fn dispose(&mut self, frame: Cow<[u8]>, disposal: Disposal, out: &mut Output) {
        if let Some(lease) = self
            .from_client
            .dispose(frame, disposal, &mut out.to_server)
        {
            out.lease = Some(lease);
        }
    }

    #[inline(always)]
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

    #[inline(always)]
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

    #[inline(always)]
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
            Passage::Wait(question) => self.ask(*question, out),
            Passage::WaitWithoutPortals(question) => {
                self.ledger.disregard_portals();
                self.ask(*question, out)
            }
            Passage::WaitForReplies => {
                self.with_prober(out, Prober::await_replies);
                Disposal::Wait
            }
            Passage::Costly => Disposal::Hold,
            Passage::WaitForSettings => self.ask(Question::default(), out),
        }
    }

    #[cold]
    fn ask(&mut self, question: Question, out: &mut Output) -> Disposal {
        self.with_prober(out, |prober, outbox| prober.ask(question, outbox));
        Disposal::Wait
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
    pub(super) fn begin_refusal(&mut self, refusal: Refusal, out: &mut Output) {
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
