//! From the server to the client.

use super::{Connection, EFFORT_OF_MESSAGE, RELAYED_BYTES_PER_EFFORT, tag_of};
use crate::protocol::{
    MarkerFault, Outcome, Output,
    gate::Objection,
    ledger::{Delivery, Event, Novelty, Reply},
    outbox::StandIn,
    prober::{Answer, Prober},
    refusal::{self, Refusal},
    wire::{
        Body, Fatal, TransactionStatus, Visibility,
        message::{self, Severity},
        tag::{backend, field},
    },
};
use crate::{
    session::{Batch, Completion},
    sql::Ident,
};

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
                    visibility = self.error(frame, batch, out);
                }
                if visibility == Visibility::Shown && self.take_over_copy(frame, out) {
                    visibility = Visibility::Hidden;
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
        if self.gate.has_refused()
            && refusal::may_follow_refusal(Body::of(error))
            && self.from_client.is_between_frames()
            && let Some(copies) = self.ledger.take_over_copy()
        {
            let restyled = self.gate.restyled(backend::ERROR_RESPONSE, error);
            let refusal = Refusal {
                stand_in: StandIn::Query,
                error: restyled.unwrap_or_else(|| error.to_vec()),
                copies,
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

    /// Reports a notice if it is the backstop's, and adds to what is known of its message.
    fn notice(&mut self, frame: &[u8], out: &mut Output) {
        if let Some(Objection::Raised(finding)) = self.gate.objection(Body::of(frame))
            && let Some((batch, novelty)) = self.ledger.note_warning(&finding)
            && novelty != Novelty::Repeated
        {
            let outcome = Outcome::AuditedByBackstop;
            let mut report = self
                .gate
                .backstop_report(outcome, finding, batch, &self.settings);
            report.continues = novelty == Novelty::Further;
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

fn is_fatal(error: Body) -> bool {
    matches!(error.field(field::SEVERITY), Some(b"FATAL" | b"PANIC"))
}
