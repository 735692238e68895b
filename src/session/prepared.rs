//! Prepared statements and portals, kept as their effects so that they can be judged again.

use crate::sql::{Effect, Ident, PathValue, Scope, Value};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, atomic::AtomicBool},
};

/// What one connection's prepared statements may take, and its portals as much again.
pub(super) const MAX_BYTES: usize = 32 << 20;

/// How much of a statement's text is kept for the audit log.
pub(crate) const KEPT_TEXT: usize = 2048;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(super) effects: Vec<Effect>,
    pub(super) size: usize,
    pub text: Box<[u8]>,
    /// In audit mode: the next execution has been reported already, at its Parse or Bind.
    pub reported: AtomicBool,
}

impl Plan {
    pub(super) fn push(&mut self, effect: &Effect) {
        let repeats = matches!((self.effects.last(), effect), (Some(Effect::Change(last)), Effect::Change(next)) if (last.action, last.object) == (next.action, next.object));
        if repeats || self.size > MAX_BYTES || matches!(effect, Effect::End(_)) {
            return;
        }
        self.size += size_of::<Effect>()
            + match effect {
                Effect::Path {
                    value: PathValue::Schemas(path),
                    ..
                }
                | Effect::Enter(Scope::Routine(Some(PathValue::Schemas(path)))) => {
                    size_of_val(path.as_slice())
                }
                Effect::Execute { arguments, .. } => arguments.iter().map(Value::size).sum(),
                Effect::Deferred(call, _) => call.values().map(Value::size).sum(),
                _ => 0,
            };
        if self.effects.is_empty() {
            self.effects.reserve_exact(1);
        }
        self.effects.push(effect.clone());
    }

    /// `None` for a statement with no effects, which need not be remembered.
    pub(super) fn finish(mut self, text: &[u8]) -> Option<Arc<Self>> {
        if self.effects.is_empty() {
            return None;
        }
        self.text = text.get(..KEPT_TEXT).unwrap_or(text).into();
        self.size += self.text.len() + size_of::<Self>();
        Some(Arc::new(self))
    }

    /// One plan that does all that any of these does.
    #[inline]
    pub(crate) fn merged<'p>(mut plans: impl Iterator<Item = &'p Arc<Self>>) -> Option<Arc<Self>> {
        let first = plans.next()?;
        let Some(second) = plans.next() else {
            return Some(Arc::clone(first));
        };
        let mut all = Self::default();
        [first, second]
            .into_iter()
            .chain(plans)
            .flat_map(|plan| &plan.effects)
            .for_each(|effect| all.push(effect));
        all.finish(&first.text)
    }

    pub(crate) fn takes_parameters(&self) -> bool {
        self.effects
            .iter()
            .any(|effect| matches!(effect, Effect::Deferred(..)))
    }
}

/// A name takes a plan or is closed. Without a name, all named ones are closed.
#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub name: Option<Ident>,
    pub plan: Option<Arc<Plan>>,
}

/// Names and their plans. A definition counts once the server has confirmed it: one that fails
/// or is skipped leaves the old statement in place there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Namespace {
    /// More than one plan where an error left it open which one the server holds.
    confirmed: BTreeMap<Ident, Vec<Arc<Plan>>>,
    /// With the number of the batch, from one Sync to the next, that each was sent in.
    pending: VecDeque<(Definition, u64)>,
    size: usize,
}

impl Namespace {
    pub(crate) fn has_room(&self, plan: &Plan) -> bool {
        self.size + plan.size <= MAX_BYTES
    }

    /// The plans that the server may hold under a name when it reaches a message of this batch.
    pub(crate) fn plans(&self, name: &Ident, batch: u64) -> impl Iterator<Item = &Arc<Plan>> {
        let pending = self
            .pending
            .iter()
            .rev()
            .filter(move |(definition, _)| definition.name.as_ref() == Some(name));
        // If an earlier message of the same batch fails, this one is skipped.
        let certain = pending
            .clone()
            .next()
            .is_some_and(|(_, sent_in)| *sent_in == batch);
        let confirmed = self
            .confirmed
            .get(name)
            .filter(|_| !certain)
            .into_iter()
            .flatten();
        pending
            .take(if certain { 1 } else { usize::MAX })
            .filter_map(|(definition, _)| definition.plan.as_ref())
            .chain(confirmed)
    }

    /// Proposes one definition, and says whether it needs settling.
    pub(crate) fn define(&mut self, name: Ident, plan: Option<Arc<Plan>>, batch: u64) -> usize {
        if plan.is_none() && self.pending.is_empty() && !self.confirmed.contains_key(&name) {
            return 0;
        }
        self.propose(
            [Definition {
                name: Some(name),
                plan,
            }],
            batch,
        );
        1
    }

    pub(crate) fn propose(
        &mut self,
        definitions: impl IntoIterator<Item = Definition>,
        batch: u64,
    ) {
        for definition in definitions {
            self.size += definition.plan.as_ref().map_or(0, |plan| plan.size);
            self.pending.push_back((definition, batch));
        }
    }

    /// The oldest `count` definitions all took effect, or else any of them may have.
    pub(crate) fn settle(&mut self, count: usize, succeeded: bool) {
        for _ in 0..count {
            let Some((Definition { name, plan }, _)) = self.pending.pop_front() else {
                return;
            };
            match name {
                Some(name) if succeeded => self.remove(&name),
                None if succeeded => self
                    .confirmed
                    .keys()
                    .copied()
                    .filter(|name| *name != Ident::EMPTY)
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|name| self.remove(name)),
                _ => {}
            }
            if let Some((name, plan)) = name.zip(plan) {
                self.confirmed.entry(name).or_default().push(plan);
            }
        }
    }

    /// The oldest `count` definitions did not take effect.
    pub(crate) fn withdraw(&mut self, count: usize) {
        for (definition, _) in self.pending.drain(..count.min(self.pending.len())) {
            self.size -= definition.plan.map_or(0, |plan| plan.size);
        }
    }

    fn remove(&mut self, name: &Ident) {
        self.size -= self
            .confirmed
            .remove(name)
            .into_iter()
            .flatten()
            .map(|plan| plan.size)
            .sum::<usize>();
    }

    pub(crate) fn clear_confirmed(&mut self) {
        while let Some(name) = self.confirmed.keys().next().copied() {
            self.remove(&name);
        }
    }
}
