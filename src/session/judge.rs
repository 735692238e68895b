//! Walks a message's effects in order, following what they change and collecting findings.

use super::{
    Oracle, Plan, Question, Session,
    path::{Paths, UNKNOWN},
    prepared::{Definition, MAX_BYTES},
    resolve::{Event, History, Resolver},
};
use crate::{
    policy::Finding,
    sql::{
        Action, BACKSTOP, Change, Class, Effect, Encoding, Ident, Lexing, Limit, Object, Reader,
        Scope, Transaction, scan::Span, value::Hole,
    },
};
use std::{borrow::Cow, sync::Arc};

const MAX_FINDINGS: usize = 1000;
const MAX_NAMES: usize = 10_000;
/// Effects of prepared statements that one message may have judged again.
const MAX_REPLAYED: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// Text to run now. `Parse` is text whose plan is to be kept.
    Query(&'a [u8], Lexing),
    Parse(&'a [u8], Lexing),
    /// A prepared statement with its parameters, whose portal's plan is to be kept.
    Bind(&'a Plan, &'a [Option<&'a [u8]>]),
    Replay(&'a Plan),
}

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// Complete only when there is no question.
    pub findings: Vec<Finding>,
    pub question: Option<Question>,
    pub statements: u64,
    /// The message has a transaction of its own open at the first finding.
    pub opens_transaction: bool,
    pub ends_transaction: bool,
    pub before_snapshot: bool,
    pub standalone: bool,
    pub plan: Option<Arc<Plan>>,
    pub definitions: Vec<Definition>,
    /// The last value given to each lexing setting, which the text may not show.
    pub conforming: Option<Option<bool>>,
    pub encoding: Option<Option<Encoding>>,
    pub(super) paths: Option<Paths>,
    pub(super) role: Option<Ident>,
    pub(super) history: History,
}

impl Verdict {
    /// How much the message matters to the guard, for comparing two readings of it.
    pub(crate) fn weight(&self) -> (bool, bool, bool) {
        let changes_session = self.paths.is_some()
            || self.role.is_some()
            || self.encoding.is_some()
            || !self.definitions.is_empty();
        (!self.findings.is_empty(), self.question.is_some(), changes_session)
    }
}

/// What to put back, or finish, at the end of a scope.
enum Frame {
    Routine { paths: Paths, role: Option<Ident>, history: usize, own_work: bool },
    Schema { paths: Paths },
    Prepare { name: Ident, plan: Plan, paths: Paths },
    Block,
    Step { findings: usize, own_work: bool },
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
                Reader::new(&self.policy.watchlist, lexing.conforming, text.len(), &mut |effect| {
                    sink(&effect)
                })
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
        let size =
            parameters.iter().flatten().map(|parameter| parameter.len()).sum::<usize>() + plan.size;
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
        if let Some(Frame::Prepare { plan, .. }) =
            self.frames.iter_mut().rfind(|frame| matches!(frame, Frame::Prepare { .. }))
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
                self.record(Event::Created(Object { schema, name: *name, ..*from }));
            }
            Effect::Cascade => self.verdict.history.push(Event::Cascade),
            Effect::DiscardTemp => self.verdict.history.push(Event::DiscardTemp),
            Effect::Path { value, local, certain } => {
                self.paths.to_mut().set(value, *local, *certain)
            }
            Effect::Role(role) => {
                self.verdict.role = Some(
                    role.or(self.session.login.map(|login| login.role)).unwrap_or(Ident::EMPTY),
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
            Effect::Execute { name, arguments, span } if !self.executing => {
                let parameters: Vec<_> = arguments.iter().map(|argument| argument.only()).collect();
                self.execute(name, &parameters, *span);
            }
            Effect::Deallocate(name) => {
                self.define(Definition { name: *name, plan: None }, Span::default())
            }
            Effect::Limit(limit, span) => self.report(Finding::limit(*limit, *span)),
            Effect::Conforming(_)
            | Effect::ClientEncoding(_)
            | Effect::Execute { .. }
            | Effect::Deferred(..) => {}
        }
    }

    fn in_routine(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame, Frame::Routine { .. }))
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
        self.verdict.ends_transaction =
            matches!(transaction, Transaction::Commit { .. } | Transaction::Rollback { .. });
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

    fn enter(&mut self, scope: &Scope) {
        let paths = Paths::clone(&self.paths);
        let frame = match scope {
            Scope::Routine(path) => {
                if let Some(path) = path {
                    self.paths.to_mut().set(path, true, true);
                }
                Frame::Routine {
                    paths,
                    role: self.verdict.role,
                    history: self.verdict.history.0.len(),
                    own_work: self.own_work,
                }
            }
            Scope::Schema(schema) => {
                self.paths.to_mut().lead_with(*schema);
                Frame::Schema { paths }
            }
            Scope::Prepare(name) => Frame::Prepare { name: *name, plan: Plan::default(), paths },
            Scope::Block => {
                self.is_block |= self.frames.is_empty();
                Frame::Block
            }
            Scope::Step => Frame::Step {
                findings: self.verdict.findings.len(),
                own_work: std::mem::take(&mut self.own_work),
            },
        };
        self.frames.push(frame);
    }

    fn leave(&mut self, span: Span) {
        match self.frames.pop() {
            Some(Frame::Routine { paths, role, history, own_work }) => {
                (self.paths, self.verdict.role, self.own_work) =
                    (Cow::Owned(paths), role, own_work);
                self.verdict.history.0.truncate(history);
            }
            Some(Frame::Schema { paths }) => self.paths = Cow::Owned(paths),
            Some(Frame::Prepare { name, plan, paths }) => {
                self.paths = Cow::Owned(paths);
                if let Some(plan) = plan.finish(b"") {
                    self.define(Definition { name: Some(name), plan: Some(plan) }, span);
                }
            }
            Some(Frame::Step { findings, own_work }) => {
                for finding in self
                    .verdict
                    .findings
                    .iter_mut()
                    .skip(findings)
                    .filter(|finding| !self.own_work && !finding.rule.is_limit())
                {
                    finding.removable = Some(span);
                }
                self.own_work |= own_work;
            }
            Some(Frame::Block) | None => {}
        }
    }

    fn define(&mut self, definition: Definition, span: Span) {
        self.defined_bytes +=
            size_of::<Definition>() + definition.plan.as_ref().map_or(0, |plan| plan.size);
        let fits = self.defined_bytes <= MAX_BYTES
            && definition.plan.as_ref().is_none_or(|plan| self.session.statements.has_room(plan));
        if fits {
            // A routine may never run: it can add to the statements, but not take any away.
            if definition.plan.is_some() || !self.in_routine() {
                self.verdict.definitions.push(definition);
            }
        } else if definition.plan.is_some() {
            self.report(Finding::limit(Limit::Prepared, span));
        }
    }

    fn execute(&mut self, name: &Ident, parameters: &[Option<&[u8]>], span: Span) {
        let definitions = &self.verdict.definitions;
        if self.replayed > MAX_REPLAYED {
            return self.report(Finding::limit(Limit::Depth, span));
        }
        let own = definitions
            .iter()
            .rposition(|definition| definition.name.is_none_or(|defined| defined == *name));
        self.replayed += (definitions.len() - own.unwrap_or(0)) / 256;
        let plans: Vec<Arc<Plan>> = match own.and_then(|index| definitions.get(index)) {
            Some(definition) => definition.plan.iter().cloned().collect(),
            None => self.session.statements.plans(name, self.batch).cloned().collect(),
        };
        let (earlier, session) = (self.verdict.findings.len(), self.session);
        self.executing = true;
        for plan in plans {
            self.replayed += plan.effects.len() - 1;
            session.replay(&plan, parameters, &mut |effect| self.effect(effect));
        }
        self.executing = false;
        self.verdict.findings.iter_mut().skip(earlier).for_each(|finding| finding.span = span);
    }

    fn resolver(&self) -> Resolver<'_> {
        let Session { fresh, role, user_schema, catalog, history, .. } = self.session;
        let user = self.verdict.role.or(user_schema.filter(|_| !fresh)).unwrap_or(*role);
        Resolver {
            policy: self.session.applied(),
            catalog: catalog.as_deref(),
            history: [history, &self.verdict.history],
            user,
        }
    }

    fn ask_settings(&mut self) {
        self.must_ask |= self.oracle != Oracle::Nobody
            && !self.session.fresh
            && !self.session.applied().is_wholly_exempt();
    }

    fn change(&mut self, change: &Change) {
        let mut change = *change;
        let object = &mut change.object;
        match object.class {
            Class::Role if object.name == Ident::EMPTY => {
                self.ask_settings();
                object.name = self.verdict.role.unwrap_or(self.session.role);
            }
            Class::Setting if change.action == Action::Disable && !self.backstop_is_installed() => {
                return;
            }
            class if class.in_schema() && object.schema.is_none() => {
                object.schema = self.locate(change.action, object)
            }
            _ => {}
        }
        match self.session.applied().judge(&change) {
            Some(finding) => self.report(finding),
            None => self.own_work |= !matches!(change.action, Action::References | Action::Inherit),
        }
        match change.action {
            Action::Create => self.record(Event::Created(change.object)),
            Action::Drop => self.record(Event::Dropped(change.object)),
            _ => {}
        }
    }

    fn backstop_is_installed(&mut self) -> bool {
        let schema = Ident::new(BACKSTOP);
        let known = self.session.catalog.as_ref().and_then(|catalog| catalog.usable(&schema));
        if self.oracle == Oracle::Server {
            self.question.schemas.insert(schema);
            self.must_ask |= known.is_none();
        }
        known.unwrap_or(self.oracle != Oracle::Server)
    }

    /// Keeps what can change the meaning of a later name.
    fn record(&mut self, event: Event) {
        let (Event::Created(object) | Event::Dropped(object)) = &event else { return };
        let policy = self.session.applied();
        let is_protected = |schema: &Ident| policy.protected(schema).is_some();
        let in_catalog = || {
            self.session
                .catalog
                .as_ref()
                .and_then(|catalog| catalog.named(object.class, object.name))
                .is_some_and(|entries| entries.iter().any(|entry| is_protected(&entry.schema)))
        };
        if object.class == Class::Schema
            || object.schema.as_ref().is_some_and(is_protected)
            || in_catalog()
            || policy.policy.configured().any(|schema| schema.lists(&object.name))
        {
            self.verdict.history.push(event);
        }
    }

    /// The schema in which an unqualified name was most likely found.
    fn home(&self, object: &Object) -> Option<Ident> {
        let mut paths = self.paths.candidates();
        paths
            .next()
            .filter(|_| object.class.in_schema())
            .and_then(|path| self.resolver().creation_schema(path))
    }

    /// The schema of an unqualified name: a protected one if any possible path leads there.
    fn locate(&mut self, action: Action, object: &Object) -> Option<Ident> {
        let resolver = self.resolver();
        let is_protected = |schema: &Ident| resolver.policy.protected(schema).is_some();
        let exposed: Vec<&[Ident]> = self
            .paths
            .candidates()
            .filter(|path| path.iter().any(|entry| is_protected(&resolver.expand(entry))))
            .collect();
        if exposed.is_empty() {
            // DML on an ordinary path is what must cost nothing.
            if !action.is_dml() || self.paths.current & UNKNOWN != 0 {
                self.ask_settings();
            }
            return (action == Action::Create).then(|| self.home(object)).flatten();
        }

        // A name can be sent only if its bytes mean the same to the server as they do here.
        let is_utf8 = self.session.lexing.encoding == Encoding::Utf8;
        let sendable = |name: &Ident| {
            Hole::find(name.bytes()).is_none()
                && (name.bytes().is_ascii() || (is_utf8 && str::from_utf8(name.bytes()).is_ok()))
        };
        let schemas: Vec<Ident> = exposed
            .iter()
            .flat_map(|path| path.iter().map(|entry| resolver.expand(entry)))
            .filter(sendable)
            .collect();
        let name = (action != Action::Create
            && sendable(&object.name)
            && self.question.names.len() < MAX_NAMES)
            .then_some((object.class, object.name));
        let is_known = resolver.catalog.is_some_and(|catalog| {
            schemas.iter().all(|schema| catalog.question.schemas.contains(schema))
                && name.is_none_or(|name| catalog.question.names.contains(&name))
        });
        let found = exposed
            .iter()
            .filter_map(|path| {
                if action == Action::Create {
                    resolver.creation_schema(path)
                } else {
                    resolver.protected_schema(object, path)
                }
            })
            .max_by_key(is_protected);

        self.ask_settings();
        if self.oracle == Oracle::Server {
            self.question.schemas.extend(schemas);
            self.question.names.extend(name);
            self.must_ask |= !is_known;
        }
        found.filter(|_| !self.must_ask)
    }
}
