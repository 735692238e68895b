//! A *plan* is what is kept of a prepared statement: its effects, and the start of its text.

use super::MAX_BYTES;
use crate::sql::{Effect, Meter, PathValue, Quote, Scope, Value};
use std::sync::Arc;

const COPIED_BYTES_PER_EFFORT: usize = 64;

#[derive(Debug)]
pub(crate) struct Plan {
    effects: Vec<Effect>,
    quote: Quote,
    size: usize,
    takes_parameters: bool,
}

impl Plan {
    pub(crate) fn quote(&self) -> &Quote {
        &self.quote
    }

    pub(crate) fn takes_parameters(&self) -> bool {
        self.takes_parameters
    }

    pub(super) fn does_the_same_as(&self, other: &Self) -> bool {
        let mut pairs = self.effects.iter().zip(&other.effects);
        self.effects.len() == other.effects.len()
            && pairs.all(|(ours, theirs)| {
                let are_quotes = matches!((ours, theirs), (Effect::Quoted(_), Effect::Quoted(_)));
                are_quotes || ours == theirs || is_same_change(ours, theirs)
            })
    }

    /// Never empty.
    pub(in crate::session) fn effects(&self) -> &[Effect] {
        &self.effects
    }

    /// The memory that it takes.
    pub(in crate::session) fn size(&self) -> usize {
        self.size
    }

    /// One plan that does all that any of these does.
    #[inline]
    pub(in crate::session) fn merged<'p>(
        mut plans: impl Iterator<Item = &'p Arc<Self>>,
        meter: &Meter,
    ) -> Option<Arc<Self>> {
        let first = plans.next()?;
        let Some(second) = plans.next() else {
            return Some(Arc::clone(first));
        };
        let mut all = PlanBuilder::default();
        for plan in [first, second].into_iter().chain(plans) {
            meter.charge(plan.size / COPIED_BYTES_PER_EFFORT);
            if meter.has_run_out() {
                return Some(Arc::clone(first));
            }
            for effect in &plan.effects {
                all.push(effect);
            }
        }
        all.finish(|| first.quote.clone())
    }
}

#[derive(Debug, Default)]
pub(in crate::session) struct PlanBuilder {
    effects: Vec<Effect>,
    size: usize,
}

impl PlanBuilder {
    /// Past [`MAX_BYTES`] it keeps no more, since no namespace will take the plan.
    pub(in crate::session) fn push(&mut self, effect: &Effect) {
        if matches!(effect, Effect::End(_)) || self.size > MAX_BYTES || self.repeats(effect) {
            return;
        }
        self.size += size_of::<Effect>() + heap_size(effect);
        // Most plans have one effect, and a vector would start with room for four.
        if self.effects.is_empty() {
            self.effects.reserve_exact(1);
        }
        self.effects.push(effect.clone());
    }

    fn repeats(&self, effect: &Effect) -> bool {
        self.effects
            .last()
            .is_some_and(|last| is_same_change(last, effect))
    }

    /// `None` for a statement with no effects, which need not be remembered.
    pub(in crate::session) fn finish(self, quote: impl FnOnce() -> Quote) -> Option<Arc<Plan>> {
        if self.effects.is_empty() {
            return None;
        }
        let quote = quote();
        let is_deferred = |effect| matches!(effect, &Effect::Deferred(..));
        Some(Arc::new(Plan {
            takes_parameters: self.effects.iter().any(is_deferred),
            effects: self.effects,
            size: self.size + quote.text.len() + size_of::<Plan>(),
            quote,
        }))
    }
}

/// Whether both make one change, wherever in their texts.
fn is_same_change(one: &Effect, other: &Effect) -> bool {
    match (one, other) {
        (Effect::Change(one), Effect::Change(other)) => {
            one.action == other.action && one.object == other.object
        }
        _ => false,
    }
}

fn heap_size(effect: &Effect) -> usize {
    match effect {
        Effect::Path {
            value: PathValue::Schemas(path),
            ..
        }
        | Effect::Enter(Scope::Routine(Some(PathValue::Schemas(path)))) => {
            size_of_val(path.as_slice())
        }
        Effect::Execute { arguments, .. } => arguments.iter().map(Value::size).sum(),
        Effect::Deferred(call, _) => call.values().map(Value::size).sum(),
        Effect::Quoted(quoted) => quoted.quote.text.len(),
        _ => 0,
    }
}
