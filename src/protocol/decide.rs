//! Judges one client message, and forwards it, replaces it, or asks the server first.
//!
//! A refused message is replaced by a stand-in that fails, and the server's error is swapped for
//! the guard's. Aborts, savepoints and skipping to Sync are then the server's own.

use super::{
    Connection, Mode, Outcome, Output, Report,
    frame::Body,
    ledger::{Handling, Pipeline, Request},
    message, probe,
};
use crate::{
    policy::Finding,
    session::{Input, KEPT_TEXT, Oracle, Plan, Question, Verdict},
    sql::{Encoding, Ident, Lexing, Limit, display, redact, scan::Span},
};
use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering::Relaxed},
};

/// The OID of `set_config`, which a FunctionCall can run.
const SET_CONFIG: u32 = 2078;

/// The longest statement in a report, in bytes.
const LOGGED_TEXT: usize = 1024;
const LOGGED_FINDINGS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Forward,
    Drop,
    Wait,
}

/// The message being judged.
#[derive(Clone, Copy)]
struct Subject<'a> {
    request: Request,
    text: &'a [u8],
    /// A Parse of the unnamed statement destroys the previous one even if it fails.
    unnamed: bool,
    /// In audit mode: an earlier message of the same execution has had the warning.
    reported: bool,
}

/// A message that may go on, with the handling of its replies, or the decision to stop it.
type Ruling = Result<(Verdict, Handling), Decision>;

impl Connection {
    /// `None` if the message is malformed.
    #[inline]
    pub(super) fn decide(&mut self, tag: u8, mut body: Body, out: &mut Output) -> Option<Decision> {
        let outcome = match tag {
            b'Q' => self.query(body.cstring()?, out),
            b'P' => self.parse(Ident::clipped(body.cstring()?), body.cstring()?, out),
            b'B' => self.bind(
                Ident::clipped(body.cstring()?),
                Ident::clipped(body.cstring()?),
                body,
                out,
            ),
            b'E' => {
                let outcome = self.execute(Ident::clipped(body.cstring()?), out);
                out.statements += u64::from(outcome != Err(Decision::Wait));
                outcome
            }
            b'C' => {
                let (is_portal, name) = (body.bytes()? == [b'P'], Ident::clipped(body.cstring()?));
                self.define(Request::Close(is_portal), Handling::Relay, name, None);
                Ok(())
            }
            _ => {
                if body.u32()? == SET_CONFIG {
                    self.session.lose_path();
                }
                self.run(Request::Query, Verdict::default(), Handling::Relay, b"");
                Ok(())
            }
        };
        Some(outcome.err().unwrap_or(Decision::Forward))
    }

    fn query(&mut self, text: &[u8], out: &mut Output) -> Result<(), Decision> {
        let (verdict, handling) = self.rule_on_text(Request::Query, false, text, out)?;
        self.run(Request::Query, verdict, handling, text);
        Ok(())
    }

    fn parse(&mut self, name: Ident, text: &[u8], out: &mut Output) -> Result<(), Decision> {
        let (verdict, handling) =
            self.rule_on_text(Request::Parse, name == Ident::EMPTY, text, out)?;
        if let Some(plan) = &verdict.plan {
            plan.reported.store(handling != Handling::Relay, Relaxed);
        }
        self.remember(text);
        self.define(Request::Parse, handling, name, verdict.plan);
        Ok(())
    }

    pub(super) fn reads_parameters(&self, statement: &[u8]) -> bool {
        self.session
            .statements
            .plans(&Ident::clipped(statement), self.ledger.batch)
            .any(|plan| plan.takes_parameters())
    }

    fn bind(
        &mut self,
        portal: Ident,
        statement: Ident,
        mut body: Body,
        out: &mut Output,
    ) -> Result<(), Decision> {
        let plan = Plan::merged(self.session.statements.plans(&statement, self.ledger.batch));
        let Some(plan) = plan else {
            self.define(Request::Bind, Handling::Relay, portal, None);
            return Ok(());
        };
        let subject = Subject {
            request: Request::Bind,
            text: &plan.text,
            unnamed: false,
            reported: plan.reported.load(Relaxed),
        };
        let (bound, handling) = if plan.takes_parameters() {
            // Text has the same bytes in either format. The server rejects a malformed list.
            let values = body
                .u16()
                .and_then(|formats| body.0.split_off(..2 * formats))
                .and_then(|_| body.values())
                .unwrap_or_default();
            let values: Vec<Option<Cow<[u8]>>> = values
                .into_iter()
                .map(|value| value.map(|value| self.session.lexing.encoding.scannable(value)))
                .collect();
            let values: Vec<Option<&[u8]>> = values.iter().map(Option::as_deref).collect();
            let (verdict, handling) = self.rule(subject, Input::Bind(&plan, &values), out)?;
            (verdict.plan, handling)
        } else {
            (Some(Arc::clone(&plan)), self.rule(subject, Input::Replay(&plan), out)?.1)
        };
        let reported = plan.reported.swap(false, Relaxed) || handling != Handling::Relay;
        if let Some(bound) = &bound {
            bound.reported.store(reported, Relaxed);
        }
        self.define(Request::Bind, handling, portal, bound);
        Ok(())
    }

    fn execute(&mut self, portal: Ident, out: &mut Output) -> Result<(), Decision> {
        let Some(plan) = Plan::merged(self.portals.plans(&portal, self.ledger.batch)) else {
            self.session.forget_answers();
            self.ledger.push(Request::Execute, Handling::Relay);
            return Ok(());
        };
        let subject = Subject {
            request: Request::Execute,
            text: &plan.text,
            unnamed: false,
            reported: plan.reported.load(Relaxed),
        };
        let (verdict, handling) = self.rule(subject, Input::Replay(&plan), out)?;
        plan.reported.store(false, Relaxed);
        self.run(Request::Execute, verdict, handling, &plan.text);
        Ok(())
    }

    /// Records a forwarded message that runs SQL.
    fn run(&mut self, request: Request, mut verdict: Verdict, handling: Handling, text: &[u8]) {
        self.remember(text);
        let batch = self.ledger.batch;
        let Some(owed) = self.ledger.push(request, handling) else { return };
        owed.statements = verdict.definitions.len();
        if verdict.ends_transaction {
            self.ledger.pipeline = self.ledger.pipeline.min(Pipeline::Open);
        }
        self.encoding_in_doubt |= verdict.encoding.is_some();
        self.session.run(&mut verdict);
        self.session.statements.propose(verdict.definitions, batch);
        if request == Request::Query {
            self.session.end_of_batch();
        }
    }

    /// Records a forwarded Parse, Bind or Close.
    fn define(
        &mut self,
        request: Request,
        handling: Handling,
        name: Ident,
        plan: Option<Arc<Plan>>,
    ) {
        let Some(owed) = self.ledger.push(request, handling) else { return };
        match request {
            Request::Bind | Request::Close(true) => {
                owed.portals = self.portals.define(name, plan, owed.batch)
            }
            _ => owed.statements = self.session.statements.define(name, plan, owed.batch),
        }
    }

    fn remember(&mut self, text: &[u8]) {
        self.latest.0.clear();
        self.latest.0.extend_from_slice(text.get(..KEPT_TEXT / 2).unwrap_or(text));
        self.latest.1 = self.ledger.batch;
    }

    /// Settings apply from the next message but are reported only before ReadyForQuery. Where
    /// they are in doubt and another reading would matter, the server is asked.
    #[inline]
    fn rule_on_text(
        &mut self,
        request: Request,
        unnamed: bool,
        text: &[u8],
        out: &mut Output,
    ) -> Ruling {
        let mut lexing = self.session.lexing;
        if self.ledger.unreported
            && let Some(other) = self.other_reading(text)
        {
            if self.oracle() != Oracle::Nobody {
                self.ask(Question::default(), out);
                return Err(Decision::Wait);
            }
            lexing = other;
        }
        let text = &lexing.encoding.scannable(text);
        let input = if request == Request::Query {
            Input::Query(text, lexing)
        } else {
            Input::Parse(text, lexing)
        };
        self.rule(Subject { request, text, unnamed, reported: false }, input, out)
    }

    /// Possible settings under which the text would do more than under the reported ones.
    fn other_reading(&self, text: &[u8]) -> Option<Lexing> {
        let current = self.session.lexing;
        let encodings: &[Encoding] = if self.encoding_in_doubt && !text.is_ascii() {
            &[Encoding::Utf8, Encoding::ShiftJis, Encoding::ShiftJis2004, Encoding::DoubleByte]
        } else {
            &[current.encoding]
        };
        if encodings.len() == 1
            && memchr::memchr(b'\\', &current.encoding.scannable(text)).is_none()
        {
            return None;
        }
        let weigh = |lexing: Lexing| {
            self.session
                .judge(
                    Input::Query(&lexing.encoding.scannable(text), lexing),
                    Oracle::Settings,
                    self.ledger.batch,
                )
                .weight()
        };
        let readings = encodings
            .iter()
            .flat_map(|&encoding| [true, false].map(|conforming| Lexing { conforming, encoding }));
        let weights: Vec<_> = readings.map(|lexing| (weigh(lexing), lexing)).collect();
        weights
            .iter()
            .max_by_key(|(weight, _)| *weight)
            .filter(|(most, _)| weights.iter().any(|(weight, _)| weight != most))
            .map(|(_, lexing)| *lexing)
    }

    fn oracle(&self) -> Oracle {
        let is_aborted = self.ledger.status == b'E' && self.ledger.is_caught_up();
        let gave_up = matches!(self.probe, probe::State::Unanswered | probe::State::Failed(_))
            || self.rounds >= 4;
        if gave_up || is_aborted || self.ledger.skipping { Oracle::Nobody } else { Oracle::Server }
    }

    #[inline]
    fn rule(&mut self, subject: Subject, input: Input, out: &mut Output) -> Ruling {
        // The Query would close the portals anyway, but an Execute's work must not commit early.
        if subject.request == Request::Query {
            self.ledger.disregard_portals();
        }
        let batch = self.ledger.batch;
        let mut verdict = self.session.judge(input, self.oracle(), batch);
        if verdict.question.is_some()
            && (verdict.findings.is_empty() || self.rules.mode == Mode::Audit)
        {
            if verdict.standalone && self.ledger.pipeline > Pipeline::Open {
                // A probe would be an earlier statement of its transaction.
                verdict = self.session.judge(input, Oracle::Nobody, batch);
            } else if verdict.before_snapshot && !self.ledger.is_idle() {
                verdict = self.session.judge(input, Oracle::Settings, batch);
            }
            if let Some(question) = verdict.question.take() {
                self.rounds += 1;
                self.ask(question, out);
                return Err(Decision::Wait);
            }
        }
        self.rounds = 0;
        if subject.request == Request::Query {
            out.statements += verdict.statements;
        }
        if !matches!(self.probe, probe::State::Idle | probe::State::Waiting(_))
            && let probe::State::Failed(error) = std::mem::take(&mut self.probe)
        {
            self.stand_in(subject, false, error, out);
            return Err(Decision::Drop);
        }
        let namespace =
            if subject.request == Request::Bind { &self.portals } else { &self.session.statements };
        if verdict.plan.as_ref().is_some_and(|plan| !namespace.has_room(plan)) {
            verdict.findings.push(Finding::limit(Limit::Prepared, Span::default()));
            verdict.plan = None;
        }
        if verdict.findings.is_empty() || (subject.reported && self.rules.mode == Mode::Audit) {
            return Ok((verdict, Handling::Relay));
        }
        let handling = self.object(
            subject,
            std::mem::take(&mut verdict.findings),
            verdict.opens_transaction,
            out,
        )?;
        Ok((verdict, handling))
    }

    /// Reports findings, and refuses the message unless auditing.
    #[cold]
    fn object(
        &mut self,
        subject: Subject,
        findings: Vec<Finding>,
        opens_transaction: bool,
        out: &mut Output,
    ) -> Result<Handling, Decision> {
        let Some(first) = findings.first() else { return Ok(Handling::Relay) };
        let (audit, encoding) = (self.rules.mode == Mode::Audit, self.session.lexing.encoding);
        let has_text = matches!(subject.request, Request::Query | Request::Parse);
        let position = (has_text && first.span.len() > 0).then(|| {
            encoding.characters(Span::new(0, first.span.start).of(subject.text)).count() + 1
        });
        let reply = message::refusal(first, position, encoding, audit);
        // A message that the server is skipping would not have run, and gets no reply.
        if !self.ledger.skipping {
            let findings = findings
                .into_iter()
                .take(LOGGED_FINDINGS)
                .map(|finding| {
                    let statement = self.loggable(if has_text {
                        finding.statement.of(subject.text)
                    } else {
                        subject.text
                    });
                    (finding, statement)
                })
                .collect();
            out.reports.push(Report {
                outcome: if audit { Outcome::Audited } else { Outcome::Blocked },
                findings,
                server_pid: self.server_pid,
            });
        }
        if audit {
            return Ok(Handling::Warn(reply));
        }
        self.stand_in(subject, opens_transaction, reply, out);
        Err(Decision::Drop)
    }

    /// A syntax error fails for any role, on a standby and in an aborted transaction. But it
    /// would stop a BEGIN too, so a message that opens a transaction gets an unknown column.
    fn stand_in(
        &mut self,
        subject: Subject,
        opens_transaction: bool,
        error: Vec<u8>,
        out: &mut Output,
    ) {
        let failing = format!("{} /* refused by realtime-guard */", self.marker());
        if subject.request == Request::Query {
            message::query(
                &mut out.to_server,
                if opens_transaction { format!("BEGIN; SELECT {failing}") } else { failing },
            );
            self.ledger.push(Request::Query, Handling::Refuse(error));
        } else {
            message::parse(&mut out.to_server, (!subject.unnamed).then(|| self.marker()), failing);
            self.ledger.push(Request::Parse, Handling::Refuse(error));
        }
        self.session.forget_answers();
    }

    /// Refuses a message that cannot be held, or in audit mode lets it go unread.
    pub(super) fn over_limit(&mut self, limit: Limit, start: &[u8], out: &mut Output) {
        let request = match start.first() {
            Some(b'Q') => Request::Query,
            Some(b'P') => Request::Parse,
            _ => Request::Bind,
        };
        let subject = Subject { request, text: b"", unnamed: false, reported: false };
        if let Ok(handling) =
            self.object(subject, vec![Finding::limit(limit, Span::default())], false, out)
        {
            self.session.lose_path();
            self.session.forget_answers();
            self.ledger.push(request, handling);
        }
    }

    pub(super) fn loggable(&self, statement: &[u8]) -> String {
        let mut text = Vec::new();
        if self.rules.redact {
            redact(statement, self.session.lexing.conforming, LOGGED_TEXT, &mut text);
        } else {
            text.extend(statement.iter().take(LOGGED_TEXT + 4));
        }
        let mut text = display(&text).into_owned();
        if text.len() > LOGGED_TEXT {
            text.truncate(text.floor_char_boundary(LOGGED_TEXT - '…'.len_utf8()));
            text.push('…');
        }
        text
    }
}
