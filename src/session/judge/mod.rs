//! Walks a message's effects in order, and hands each to the part that follows it.

mod definitions;
mod draft;
mod findings;
mod locate;
mod tablespace;

use super::{
    Batch, Inquiry, Plan,
    names::{Event, Names},
    path::Reach,
    prepared::{Definition, Place, PlanBuilder},
    state::State,
    verdict::Aftermath,
};
use crate::{
    policy::Finding,
    sql::{
        Action, Change, Class, CopyIn, Effect, Ident, Lexing, Limit, Meter, MoveAll, Object, Quote,
        Reader, Scope, Span, Transaction, Value,
    },
};
use definitions::Definitions;
use draft::{Draft, SavedPaths, SavedSession};
use findings::{Findings, StepStart};
use locate::Locator;
use std::sync::Arc;

/// The effort of judging an effect, apart from searching the path for its name.
const EFFORT_OF_EFFECT: usize = 8;

/// The values bound to a statement. `None` is NULL, or a value that no text shows.
type Parameters<'a> = &'a [Option<&'a [u8]>];

/// A message to judge.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Query {
        text: &'a [u8],
        lexing: Lexing,
    },
    Parse {
        name: &'a Ident,
        text: &'a [u8],
        lexing: Lexing,
    },
    Bind {
        portal: &'a Ident,
        plan: &'a Arc<Plan>,
        /// Given if the plan [takes them](Plan::takes_parameters).
        parameters: Option<Parameters<'a>>,
    },
    Execute(&'a Arc<Plan>),
}

/// All that walking a message brings out.
pub(super) struct Judged {
    /// Complete only if there is no inquiry.
    pub findings: Vec<Finding>,
    /// What would be findings, were the login not exempt.
    pub exempted: Vec<Finding>,
    pub opens_transaction: bool,
    pub statements: u64,
    pub copies: Vec<CopyIn>,
    pub inquiry: Option<Inquiry>,
    pub aftermath: Aftermath,
}

/// What to put back, or finish, at the end of a [`Scope`].
enum OpenScope {
    Routine {
        saved: SavedSession,
        had_allowed_work: bool,
    },
    Schema(SavedPaths),
    Prepare {
        name: Ident,
        plan: PlanBuilder,
        saved: SavedPaths,
    },
    Block,
    Step(StepStart),
}

pub(super) struct Judge<'s> {
    state: &'s State,
    meter: &'s Meter,
    /// The session's, under which bound values are read.
    conforming: bool,
    scopes: Vec<OpenScope>,
    draft: Draft<'s>,
    locator: Locator<'s>,
    definitions: Definitions<'s>,
    findings: Findings,
    exempted: Findings,
    copies: Vec<CopyIn>,
    /// How many calls that may reach another database the current effect stands in.
    remote_depth: usize,
}

impl<'s> Judge<'s> {
    #[inline]
    pub(super) fn new(
        state: &'s State,
        names: Names<'s>,
        lexing: Lexing,
        batch: Batch,
        meter: &'s Meter,
    ) -> Self {
        Self {
            state,
            meter,
            conforming: lexing.conforming,
            scopes: Vec::new(),
            draft: Draft::new(&state.paths, matches!(names, Names::File(_))),
            locator: Locator::new(state, names, lexing.encoding),
            definitions: Definitions::new(&state.statements, batch),
            findings: Findings::new(names),
            exempted: Findings::new(names),
            copies: Vec::new(),
            remote_depth: 0,
        }
    }

    /// Judges a text.
    pub(super) fn read(&mut self, text: &[u8], lexing: Lexing) {
        let (state, meter) = (self.state, self.meter);
        read(state, text, lexing, meter, &mut |effect| {
            self.effect(&effect)
        });
    }

    /// Takes up a text after this many statements without effects.
    pub(super) fn skip(&mut self, statements: u64) {
        self.findings.skip(statements);
        self.exempted.skip(statements);
    }

    /// Judges a plan whose meaning does not depend on parameters.
    pub(super) fn replay(&mut self, plan: &Plan) {
        for effect in affordable(plan, self.meter) {
            self.effect(effect);
        }
    }

    /// Judges a plan with these parameters. Its effects with them also go to `kept`.
    pub(super) fn bind(
        &mut self,
        plan: &Plan,
        parameters: Parameters,
        mut kept: Option<&mut PlanBuilder>,
    ) {
        let watchlist = self.state.actor.watchlist();
        let conforming = self.conforming;
        let meter = self.meter;
        let lengths = parameters.iter().flatten().map(|value| value.len());
        let size = plan.size() + lengths.sum::<usize>();
        for effect in affordable(plan, self.meter) {
            if let Effect::Deferred(call, span) = effect {
                meter.charge(size / 8);
                let mut sink = |effect: Effect| self.keep_and_judge(&effect, &mut kept);
                Reader::new(watchlist, conforming, size, &mut sink)
                    .metered(meter, |reader| reader.bind(call, *span, parameters));
            } else {
                self.keep_and_judge(effect, &mut kept);
            }
        }
    }

    #[inline]
    pub(super) fn finish(self) -> Judged {
        Judged {
            opens_transaction: self.findings.first_is_in_own_transaction(),
            statements: self.findings.statements(),
            copies: self.copies,
            findings: self.findings.into_list(),
            exempted: self.exempted.into_list(),
            inquiry: self.locator.into_inquiry(),
            aftermath: self.draft.into_aftermath(self.definitions.into_defined()),
        }
    }

    #[inline]
    pub(super) fn keep_and_judge(&mut self, effect: &Effect, kept: &mut Option<&mut PlanBuilder>) {
        if let Some(plan) = kept {
            plan.push(effect);
        }
        self.effect(effect);
    }

    fn effect(&mut self, effect: &Effect) {
        if !matches!(effect, Effect::End(_)) && !self.afford_effect() {
            return;
        }
        self.add_to_prepare(effect);
        match effect {
            Effect::End(span) => {
                self.findings.end_statement(*span);
                self.exempted.end_statement(*span);
            }
            Effect::Quoted(quoted) => {
                self.findings.quote(quoted);
                self.exempted.quote(quoted);
            }
            Effect::Change(change) => self.change(change),
            Effect::Moved { from, schema, name } => self.moved(*from, *schema, *name),
            Effect::MoveAll(all) => self.move_all(*all),
            Effect::CopyIn(copy) if self.scopes.is_empty() => self.copies.push(*copy),
            Effect::Cascade => self.draft.record(Event::Cascade),
            Effect::DiscardTemp => self.draft.record(Event::DiscardTemp),
            Effect::ResetAll => self.draft.reset_settings(),
            Effect::Unseen => {
                self.draft.doubt_rights();
                self.findings.note_allowed_work();
            }
            Effect::Path {
                value,
                local,
                certain,
            } => {
                let reach = Reach {
                    local: *local,
                    certain: *certain,
                };
                self.draft.paths_mut().set(value, reach);
            }
            Effect::Membership => self.draft.doubt_rights(),
            Effect::Role(role) => {
                let role = role.unwrap_or(self.state.actor.login_role());
                self.draft.set_role(role);
            }
            // A routine's body does not run now.
            Effect::Conforming { .. } | Effect::ClientEncoding { .. } if self.in_routine() => {}
            Effect::Conforming { value, local } => self.draft.set_conforming(*value, *local),
            Effect::ClientEncoding { value, local } => self.draft.set_encoding(*value, *local),
            Effect::Transaction(transaction) => self.transaction(*transaction),
            Effect::OnCommitDrop(table) => self.record(Event::OnCommitDrop, *table),
            Effect::BeforeSnapshot if self.scopes.is_empty() => self.locator.precede_snapshot(),
            Effect::Standalone => self.locator.stand_alone(),
            Effect::Enter(scope) => self.enter(scope),
            Effect::Leave(span) => self.leave(*span),
            Effect::EnterRemote => self.set_remote_depth(self.remote_depth + 1),
            Effect::LeaveRemote => self.set_remote_depth(self.remote_depth.saturating_sub(1)),
            Effect::Execute {
                name,
                arguments,
                span,
            } => self.execute(name, arguments, *span),
            // A routine may never run: it can add to the statements, but not take any away.
            Effect::Deallocate(_) if self.in_routine() => {}
            Effect::Deallocate(name) => {
                let definition = name.map_or(Definition::CloseAll, Definition::Close);
                self.definitions.add(definition, self.place());
            }
            Effect::Close(name) => {
                let definition = name.map_or(Definition::CloseAll, Definition::Close);
                self.definitions.add_for_portals(definition, self.place());
            }
            Effect::Limit(limit, span) => self.limit(*limit, *span),
            Effect::BeforeSnapshot | Effect::CopyIn(_) | Effect::Deferred(..) => {}
        }
    }

    /// Charges for an effect, and says whether judging goes on.
    fn afford_effect(&self) -> bool {
        let schemas: usize = self.draft.paths().candidates().map(<[Ident]>::len).sum();
        let for_each = 1 + self.draft.events().search_effort();
        self.meter.charge(EFFORT_OF_EFFECT + schemas * for_each);
        !self.meter.has_run_out()
    }

    fn place(&self) -> Place {
        Place {
            statement: self.findings.statements(),
            is_nested: !self.scopes.is_empty(),
        }
    }

    fn follow_portals(&mut self, transaction: Transaction) {
        let definition = match transaction {
            Transaction::Begin => return,
            Transaction::Commit { .. } | Transaction::Rollback { .. } => Definition::EndTransaction,
            Transaction::Savepoint(name) => Definition::Savepoint(name),
            Transaction::Release(name) => Definition::Release(name),
            Transaction::RollbackTo(name) => Definition::RollbackTo(name),
        };
        self.definitions.add_for_portals(definition, self.place());
    }

    /// Keeps an effect in the plan of the PREPARE that it stands in, if any.
    #[inline]
    fn add_to_prepare(&mut self, effect: &Effect) {
        let innermost = self.scopes.iter_mut().rev().find_map(|open| match open {
            OpenScope::Prepare { plan, .. } => Some(plan),
            _ => None,
        });
        if let Some(plan) = innermost
            && !matches!(effect, Effect::Enter(_) | Effect::Leave(_))
        {
            plan.push(effect);
            // What is harmless now may be a finding when it is executed.
            if !matches!(effect, Effect::Quoted(_)) {
                self.meter.ask_for_quote();
            }
        }
    }

    fn in_routine(&self) -> bool {
        let is_routine = |open| matches!(open, &OpenScope::Routine { .. });
        self.scopes.iter().any(is_routine)
    }

    fn report(&mut self, finding: Finding) {
        self.draft.note_finding();
        self.findings.report(finding, &self.draft, self.meter);
    }

    fn limit(&mut self, limit: Limit, span: Span) {
        let finding = Finding::limit(limit, span);
        if self.locator.policy().waives_limits() {
            self.exempted.report(finding, &self.draft, self.meter);
        } else {
            self.report(finding);
        }
    }

    /// Judges an action that has passed once more, as if the login were not exempt. This comes
    /// second so that a schema from which it is exempt cannot hide one that binds it.
    #[inline]
    fn note_exempted(&mut self, action: Action, judge: impl FnOnce(&mut Self) -> Option<Finding>) {
        let Some(policy) = self.locator.policy().without_exemptions(action) else {
            return;
        };
        // A PREPARE changes nothing until it is executed.
        let is_prepare = |open| matches!(open, &OpenScope::Prepare { .. });
        if self.scopes.iter().any(is_prepare) {
            return;
        }
        let binding = self.locator.replace_policy(policy);
        if let Some(finding) = judge(self) {
            self.exempted.report(finding, &self.draft, self.meter);
        }
        self.locator.replace_policy(binding);
    }

    fn set_remote_depth(&mut self, depth: usize) {
        self.remote_depth = depth;
        let here = self.state.actor.policy();
        self.locator.replace_policy(match depth {
            0 => here,
            _ => here.in_any_database(),
        });
    }

    fn transaction(&mut self, transaction: Transaction) {
        self.follow_portals(transaction);
        if !self.scopes.is_empty() {
            // A body may not get this far, so it is not sure to undo anything.
            self.draft.forget_savepoints();
            self.draft.transaction(transaction);
            self.draft.forget_savepoints();
        } else if self.findings.statements() == 0 && self.locator.start_with(transaction) {
            // The catalog shows what it leaves.
            self.draft.follow_block(transaction);
        } else {
            self.draft.transaction(transaction);
        }
    }

    fn change(&mut self, written: &Change) {
        if matches!(written.object.class, Class::Role | Class::Schema) {
            self.draft.doubt_rights();
        }
        let Some(change) = self.locate(written) else {
            return;
        };
        if let Some(finding) = self.locator.policy().judge(&change) {
            self.report(finding);
        } else {
            // These only come with another change, which is the statement's work.
            if !matches!(change.action, Action::References | Action::Inherit) {
                self.findings.note_allowed_work();
            }
            self.note_exempted(change.action, |judge| {
                let change = judge.locate(written)?;
                judge.locator.policy().judge(&change)
            });
        }
        match change.action {
            Action::Create | Action::CreateIfMissing => self.record(Event::Created, change.object),
            Action::Drop => self.record(Event::Dropped, change.object),
            _ => {}
        }
    }

    /// The change with its object's full name. `None` if it is not to be judged, or not yet.
    #[inline]
    fn locate(&mut self, change: &Change) -> Option<Change> {
        let mut change = *change;
        if !self.locator.applies(&change) || !self.locator.identify(&mut change.object) {
            return None;
        }
        self.locator.complete(&mut change, &self.draft);
        Some(change)
    }

    fn move_all(&mut self, all: MoveAll) {
        match self.judge_move(all) {
            Some(finding) => self.report(finding),
            None => self.note_exempted(Action::MoveAll, |judge| judge.judge_move(all)),
        }
        // It moves the user's own relations too.
        self.findings.note_allowed_work();
    }

    fn judge_move(&mut self, mut all: MoveAll) -> Option<Finding> {
        if let Some(mut owned) = tablespace::owned(&all) {
            self.locator.identify(&mut owned.object);
            self.locator.complete(&mut owned, &self.draft);
            all.owner = Some(owned.object.name);
        }
        let storage = self.locator.storage();
        tablespace::judge(&all, storage, self.locator.policy())
    }

    fn moved(&mut self, mut from: Object, schema: Option<Ident>, name: Ident) {
        self.locator.identify(&mut from);
        let mut to = Object {
            schema: schema
                .or(from.schema)
                .or_else(|| self.locator.home(&from, &self.draft)),
            name,
            ..from
        };
        self.locator.identify(&mut to);
        self.record(Event::Dropped, from);
        self.record(Event::Created, to);
    }

    fn record(&mut self, event: fn(Object) -> Event, object: Object) {
        if self.locator.affects_later_names(&object) {
            self.draft.record(event(object));
        }
    }

    fn enter(&mut self, scope: &Scope) {
        let open = match scope {
            Scope::Routine(path) => OpenScope::Routine {
                saved: self.draft.enter_routine(path.as_ref()),
                had_allowed_work: self.findings.has_allowed_work(),
            },
            Scope::Schema(schema) => {
                let saved = self.draft.save_paths();
                self.draft.paths_mut().lead_with(*schema);
                OpenScope::Schema(saved)
            }
            Scope::Prepare(name) => OpenScope::Prepare {
                name: *name,
                plan: PlanBuilder::default(),
                saved: self.draft.save_paths(),
            },
            Scope::Block => {
                if self.scopes.is_empty() {
                    self.findings.note_block();
                }
                OpenScope::Block
            }
            Scope::Step => OpenScope::Step(self.findings.begin_step()),
        };
        self.scopes.push(open);
    }

    fn leave(&mut self, span: Span) {
        match self.scopes.pop() {
            Some(OpenScope::Routine {
                saved,
                had_allowed_work,
            }) => {
                self.draft.leave_routine(saved);
                if !had_allowed_work {
                    self.findings.forget_allowed_work();
                }
            }
            Some(OpenScope::Schema(saved)) => self.draft.restore_paths(saved),
            Some(OpenScope::Prepare { name, plan, saved }) => {
                self.draft.restore_paths(saved);
                // Its text is among its effects.
                if let Some(plan) = plan.finish(|| Quote::new(b"", true))
                    && !self
                        .definitions
                        .add(Definition::Open(name, plan), self.place())
                {
                    self.limit(Limit::Prepared, span);
                }
            }
            Some(OpenScope::Step(start)) => self.findings.end_step(start, span),
            Some(OpenScope::Block) | None => {}
        }
    }

    /// Judges the prepared statement that an EXECUTE names, as if it stood in its place.
    fn execute(&mut self, name: &Ident, arguments: &[Value], span: Span) {
        if self.definitions.is_executing() {
            return;
        }
        let Some(plans) = self.definitions.begin_execution(name, self.meter) else {
            return self.limit(Limit::Depth, span);
        };
        let parameters: Vec<_> = arguments.iter().map(Value::only).collect();
        for plan in plans {
            self.findings.begin_plan();
            self.exempted.begin_plan();
            self.bind(&plan, &parameters, None);
            self.findings.end_plan(plan.quote(), span);
            self.exempted.end_plan(plan.quote(), span);
        }
        self.definitions.end_execution();
    }
}

/// Gives a text's effects to `receive`.
#[inline]
pub(super) fn read(
    state: &State,
    text: &[u8],
    lexing: Lexing,
    meter: &Meter,
    receive: &mut dyn FnMut(Effect),
) {
    let watchlist = state.actor.watchlist();
    Reader::new(watchlist, lexing.conforming, text.len(), receive)
        .metered(meter, |reader| reader.read(text));
}

/// A plan's effects, until the meter runs out.
fn affordable<'p>(plan: &'p Plan, meter: &'p Meter) -> impl Iterator<Item = &'p Effect> {
    plan.effects().iter().take_while(|_| !meter.has_run_out())
}
