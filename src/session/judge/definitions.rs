//! The statements that one message prepares, executes and deallocates with SQL.

use crate::{
    session::{
        Batch, Plan,
        prepared::{Definition, MAX_BYTES, Namespace},
    },
    sql::Ident,
};
use std::sync::Arc;

/// Effects of prepared statements that one message may have judged again.
const MAX_REPLAYED: usize = 4 << 20;

/// Passing over this many definitions costs about as much as judging one effect.
const DEFINITIONS_PER_EFFECT: usize = 256;

pub(super) struct Definitions<'s> {
    /// Those of earlier messages.
    earlier: &'s Namespace,
    batch: Batch,
    own: Vec<Definition>,
    bytes: usize,
    replayed: usize,
    is_executing: bool,
}

impl<'s> Definitions<'s> {
    #[inline]
    pub(super) fn new(earlier: &'s Namespace, batch: Batch) -> Self {
        Self {
            earlier,
            batch,
            own: Vec::new(),
            bytes: 0,
            replayed: 0,
            is_executing: false,
        }
    }

    /// Says whether there was room for it.
    pub(super) fn add(&mut self, definition: Definition) -> bool {
        self.bytes += size_of::<Definition>() + definition.size();
        let fits = self.bytes <= MAX_BYTES
            && definition
                .plan()
                .is_none_or(|plan| self.earlier.has_room(plan));
        if fits {
            self.own.push(definition);
        }
        fits
    }

    pub(super) fn is_executing(&self) -> bool {
        self.is_executing
    }

    /// The plans that a name may stand for, or `None` once the message has had its share of work.
    pub(super) fn begin_execution(&mut self, name: &Ident) -> Option<Vec<Arc<Plan>>> {
        if self.replayed > MAX_REPLAYED {
            return None;
        }
        let concerns_it = |definition: &Definition| definition.name().is_none_or(|own| own == name);
        let latest = self.own.iter().rposition(concerns_it);
        let plans: Vec<Arc<Plan>> = match latest.and_then(|index| self.own.get(index)) {
            Some(definition) => definition.plan().into_iter().cloned().collect(),
            None => self.earlier.plans(name, self.batch).cloned().collect(),
        };
        self.replayed += (self.own.len() - latest.unwrap_or(0)) / DEFINITIONS_PER_EFFECT;
        for plan in &plans {
            // The EXECUTE's own text pays for the first effect.
            self.replayed += plan.effects().len() - 1;
        }
        self.is_executing = true;
        Some(plans)
    }

    pub(super) fn end_execution(&mut self) {
        self.is_executing = false;
    }

    #[inline]
    pub(super) fn into_list(self) -> Vec<Definition> {
        self.own
    }
}
