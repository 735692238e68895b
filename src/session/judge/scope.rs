//! Effects that stand apart from their message: routine bodies, the steps of a DO, and statements
//! that SQL prepares and executes.

use super::Judge;
use crate::{
    policy::Finding,
    session::{
        Plan,
        path::Paths,
        prepared::{Definition, MAX_BYTES},
    },
    sql::{Ident, Limit, Scope, Span},
};
use std::{borrow::Cow, sync::Arc};

/// Effects of prepared statements that one message may have judged again.
const MAX_REPLAYED: usize = 4 << 20;

/// What to put back, or finish, at the end of a scope.
pub(super) enum Frame {
    Routine {
        paths: Paths,
        role: Option<Ident>,
        history: usize,
        own_work: bool,
    },
    Schema {
        paths: Paths,
    },
    Prepare {
        name: Ident,
        plan: Plan,
        paths: Paths,
    },
    Block,
    Step {
        findings: usize,
        own_work: bool,
    },
}

impl Judge<'_> {
    pub(super) fn enter(&mut self, scope: &Scope) {
        let frame = match scope {
            Scope::Routine(path) => {
                let paths = Paths::clone(&self.paths);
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
                let paths = Paths::clone(&self.paths);
                self.paths.to_mut().lead_with(*schema);
                Frame::Schema { paths }
            }
            Scope::Prepare(name) => Frame::Prepare {
                name: *name,
                plan: Plan::default(),
                paths: Paths::clone(&self.paths),
            },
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

    pub(super) fn leave(&mut self, span: Span) {
        match self.frames.pop() {
            Some(Frame::Routine {
                paths,
                role,
                history,
                own_work,
            }) => {
                (self.paths, self.verdict.role, self.own_work) =
                    (Cow::Owned(paths), role, own_work);
                self.verdict.history.0.truncate(history);
            }
            Some(Frame::Schema { paths }) => self.paths = Cow::Owned(paths),
            Some(Frame::Prepare { name, plan, paths }) => {
                self.paths = Cow::Owned(paths);
                if let Some(plan) = plan.finish(b"") {
                    self.define(
                        Definition {
                            name: Some(name),
                            plan: Some(plan),
                        },
                        span,
                    );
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

    pub(super) fn define(&mut self, definition: Definition, span: Span) {
        self.defined_bytes +=
            size_of::<Definition>() + definition.plan.as_ref().map_or(0, |plan| plan.size);
        let fits = self.defined_bytes <= MAX_BYTES
            && definition
                .plan
                .as_ref()
                .is_none_or(|plan| self.session.statements.has_room(plan));
        if fits {
            // A routine may never run: it can add to the statements, but not take any away.
            if definition.plan.is_some() || !self.in_routine() {
                self.verdict.definitions.push(definition);
            }
        } else if definition.plan.is_some() {
            self.report(Finding::limit(Limit::Prepared, span));
        }
    }

    pub(super) fn execute(&mut self, name: &Ident, parameters: &[Option<&[u8]>], span: Span) {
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
            None => self
                .session
                .statements
                .plans(name, self.batch)
                .cloned()
                .collect(),
        };
        let (earlier, session) = (self.verdict.findings.len(), self.session);
        self.executing = true;
        for plan in plans {
            self.replayed += plan.effects.len() - 1;
            session.replay(&plan, parameters, &mut |effect| self.effect(effect));
        }
        self.executing = false;
        self.verdict
            .findings
            .iter_mut()
            .skip(earlier)
            .for_each(|finding| finding.span = span);
    }
}
