//! Walks a message's effects in order, following what they change and collecting findings.

mod change;
mod scope;

use super::{
    Oracle, Plan, Question, Session, Verdict, path::Paths, prepared::Definition, resolve::Event,
};
use crate::{
    policy::Finding,
    sql::{Effect, Ident, Lexing, Object, Reader, Span, Transaction},
};
use scope::Frame;
use std::borrow::Cow;

const MAX_FINDINGS: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// Text to run now. `Parse` is text whose plan is to be kept.
    Query(&'a [u8], Lexing),
    Parse(&'a [u8], Lexing),
    /// A prepared statement with its parameters, whose portal's plan is to be kept.
    Bind(&'a Plan, &'a [Option<&'a [u8]>]),
    Replay(&'a Plan),
}

struct Judge<'s> {
    session: &'s Session,
    oracle: Oracle,
    batch: u64,
    verdict: Verdict,
    paths: Cow<'s, Paths>,
    frames: Vec<Frame>,
    question: Question,
    must_ask: bool,
    /// The length of the history when the message's own transaction began.
    own_transaction: Option<usize>,
    /// The findings before the current statement, and whether it has an allowed change or is a DO.
    earlier_findings: usize,
    own_work: bool,
    is_block: bool,
    defined_bytes: usize,
    replayed: usize,
    executing: bool,
}

impl Session {
    /// Judges a message of this batch. Nothing changes until [`Self::run`].
    pub(crate) fn judge(&self, input: Input, oracle: Oracle, batch: u64) -> Verdict {
        let mut judge = Judge {
            session: self,
            oracle,
            batch,
            verdict: Verdict::default(),
            paths: Cow::Borrowed(&self.paths),
            frames: Vec::new(),
            question: Question::default(),
            must_ask: false,
            own_transaction: None,
            earlier_findings: 0,
            own_work: false,
            is_block: false,
            defined_bytes: 0,
            replayed: 0,
            executing: false,
        };
        let mut plan = Plan::default();
        let keeps_plan = matches!(input, Input::Parse(..) | Input::Bind(..));
        let mut sink = |effect: &Effect| {
            if keeps_plan {
                plan.push(effect);
            }
            judge.effect(effect);
        };
        let text = match input {
            Input::Query(text, lexing) | Input::Parse(text, lexing) => {
                Reader::new(
                    &self.policy.watchlist,
                    lexing.conforming,
                    text.len(),
                    &mut |effect| sink(&effect),
                )
                .read(text);
                text
            }
            Input::Bind(prepared, parameters) => {
                self.replay(prepared, parameters, &mut sink);
                &prepared.text
            }
            Input::Replay(prepared) => {
                prepared.effects.iter().for_each(sink);
                &prepared.text
            }
        };
        let mut verdict = judge.verdict;
        verdict.plan = plan.finish(text);
        verdict.question = judge.must_ask.then_some(judge.question);
        if let Cow::Owned(paths) = judge.paths {
            verdict.paths = Some(paths);
        }
        verdict
    }

    fn replay(&self, plan: &Plan, parameters: &[Option<&[u8]>], sink: &mut dyn FnMut(&Effect)) {
        let size = parameters
            .iter()
            .flatten()
            .map(|parameter| parameter.len())
            .sum::<usize>()
            + plan.size;
        for effect in &plan.effects {
            match effect {
                Effect::Deferred(call, span) => Reader::new(
                    &self.policy.watchlist,
                    self.lexing.conforming,
                    size,
                    &mut |effect| sink(&effect),
                )
                .bind(call, *span, parameters),
                _ => sink(effect),
            }
        }
    }
}

impl Judge<'_> {
    fn effect(&mut self, effect: &Effect) {
        if let Some(Frame::Prepare { plan, .. }) = self
            .frames
            .iter_mut()
            .rfind(|frame| matches!(frame, Frame::Prepare { .. }))
            && !matches!(effect, Effect::Leave(_) | Effect::Enter(_))
        {
            plan.push(effect);
        }
        match effect {
            Effect::End(span) => self.end_statement(*span),
            Effect::Change(change) => self.change(change),
            Effect::Moved { from, schema, name } => {
                let schema = schema.or_else(|| self.home(from));
                self.record(Event::Dropped(*from));
                self.record(Event::Created(Object {
                    schema,
                    name: *name,
                    ..*from
                }));
            }
            Effect::Cascade => self.verdict.history.push(Event::Cascade),
            Effect::DiscardTemp => self.verdict.history.push(Event::DiscardTemp),
            Effect::Path {
                value,
                local,
                certain,
            } => self.paths.to_mut().set(value, *local, *certain),
            Effect::Role(role) => {
                self.verdict.role = Some(
                    role.or(self.session.login.map(|login| login.role))
                        .unwrap_or(Ident::EMPTY),
                )
            }
            Effect::Conforming(value) if !self.in_routine() => {
                self.verdict.conforming = Some(*value)
            }
            Effect::ClientEncoding(value) if !self.in_routine() => {
                self.verdict.encoding = Some(*value)
            }
            Effect::Transaction(transaction) => self.transaction(*transaction),
            Effect::BeforeSnapshot => {
                self.verdict.before_snapshot |=
                    self.question.schemas.is_empty() && self.frames.is_empty()
            }
            Effect::Unseen => self.own_work = true,
            Effect::Standalone => self.verdict.standalone = true,
            Effect::Enter(scope) => self.enter(scope),
            Effect::Leave(span) => self.leave(*span),
            Effect::Execute {
                name,
                arguments,
                span,
            } if !self.executing => {
                let parameters: Vec<_> = arguments.iter().map(|argument| argument.only()).collect();
                self.execute(name, &parameters, *span);
            }
            Effect::Deallocate(name) => self.define(
                Definition {
                    name: *name,
                    plan: None,
                },
                Span::default(),
            ),
            Effect::Limit(limit, span) => self.report(Finding::limit(*limit, *span)),
            Effect::Conforming(_)
            | Effect::ClientEncoding(_)
            | Effect::Execute { .. }
            | Effect::Deferred(..) => {}
        }
    }

    fn in_routine(&self) -> bool {
        self.frames
            .iter()
            .any(|frame| matches!(frame, Frame::Routine { .. }))
    }

    fn report(&mut self, finding: Finding) {
        let findings = &mut self.verdict.findings;
        if findings.is_empty() {
            self.verdict.opens_transaction = self.own_transaction.is_some();
        }
        if findings.len() < MAX_FINDINGS && findings.last() != Some(&finding) {
            findings.push(finding);
        }
    }

    fn end_statement(&mut self, span: Span) {
        self.verdict.statements += 1;
        for finding in self.verdict.findings.iter_mut().skip(self.earlier_findings) {
            finding.statement = span;
            if finding.span.start < span.start || finding.span.end > span.end {
                finding.span = span;
            }
            if !self.is_block {
                finding.removable = (!self.own_work && !finding.rule.is_limit()).then_some(span);
            }
        }
        (self.earlier_findings, self.own_work, self.is_block) =
            (self.verdict.findings.len(), false, false);
    }

    fn transaction(&mut self, transaction: Transaction) {
        self.verdict.ends_transaction = matches!(
            transaction,
            Transaction::Commit { .. } | Transaction::Rollback { .. }
        );
        let history = &mut self.verdict.history;
        match transaction {
            Transaction::Begin if self.paths.in_block => {}
            Transaction::Begin => self.own_transaction = Some(history.0.len()),
            Transaction::Commit { chain } => {
                history.push(Event::DiscardTemp);
                self.own_transaction = self.own_transaction.filter(|_| chain);
            }
            Transaction::Rollback { .. } | Transaction::RollbackTo(_) => {
                history.roll_back(0);
                // The catalog was read inside the transaction, and may show what is now undone.
                if self.paths.in_block && self.own_transaction.is_none() {
                    history.push(Event::Doubt);
                }
                if transaction == (Transaction::Rollback { chain: false }) {
                    self.own_transaction = None;
                }
            }
            Transaction::Savepoint(_) | Transaction::Release(_) => {}
        }
        self.paths.to_mut().apply(transaction);
    }
}
