//! Judges one message, and lets it go on, has it refused, or asks the server first.

use super::{
    Connection, Mode, Output,
    decide::Decision,
    ledger::{Handling, Pipeline, Request},
    probe,
};
use crate::{
    policy::Finding,
    session::{Input, Oracle, Question, Verdict},
    sql::{Encoding, Lexing, Limit, Span},
};

/// The message being judged.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub request: Request,
    pub text: &'a [u8],
    /// A Parse of the unnamed statement destroys the previous one even if it fails.
    pub unnamed: bool,
    /// In audit mode: an earlier message of the same execution has had the warning.
    pub reported: bool,
}

/// A message that may go on, with the handling of its replies, or the decision to stop it.
type Ruling = Result<(Verdict, Handling), Decision>;

impl Connection {
    /// Settings apply from the next message but are reported only before ReadyForQuery. Where
    /// they are in doubt and another reading would matter, the server is asked.
    #[inline]
    pub(super) fn rule_on_text(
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
        self.rule(
            Subject {
                request,
                text,
                unnamed,
                reported: false,
            },
            input,
            out,
        )
    }

    /// Possible settings under which the text would do more than under the reported ones.
    fn other_reading(&self, text: &[u8]) -> Option<Lexing> {
        let current = self.session.lexing;
        let encodings: &[Encoding] = if self.encoding_in_doubt && !text.is_ascii() {
            &[
                Encoding::Utf8,
                Encoding::ShiftJis,
                Encoding::ShiftJis2004,
                Encoding::DoubleByte,
            ]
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
        let readings = encodings.iter().flat_map(|&encoding| {
            [true, false].map(|conforming| Lexing {
                conforming,
                encoding,
            })
        });
        let weights: Vec<_> = readings.map(|lexing| (weigh(lexing), lexing)).collect();
        weights
            .iter()
            .max_by_key(|(weight, _)| *weight)
            .filter(|(most, _)| weights.iter().any(|(weight, _)| weight != most))
            .map(|(_, lexing)| *lexing)
    }

    fn oracle(&self) -> Oracle {
        let is_aborted = self.ledger.status == b'E' && self.ledger.is_caught_up();
        let gave_up = matches!(
            self.probe,
            probe::State::Unanswered | probe::State::Failed(_)
        ) || self.rounds >= 4;
        if gave_up || is_aborted || self.ledger.skipping {
            Oracle::Nobody
        } else {
            Oracle::Server
        }
    }

    #[inline]
    pub(super) fn rule(&mut self, subject: Subject, input: Input, out: &mut Output) -> Ruling {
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
        let namespace = if subject.request == Request::Bind {
            &self.portals
        } else {
            &self.session.statements
        };
        if verdict
            .plan
            .as_ref()
            .is_some_and(|plan| !namespace.has_room(plan))
        {
            verdict
                .findings
                .push(Finding::limit(Limit::Prepared, Span::default()));
            verdict.plan = None;
        }
        if verdict.findings.is_empty() || (subject.reported && self.rules.mode == Mode::Audit) {
            return Ok((verdict, Handling::Relay));
        }
        let handling = self.act_on(
            subject,
            std::mem::take(&mut verdict.findings),
            verdict.opens_transaction,
            out,
        )?;
        Ok((verdict, handling))
    }
}
