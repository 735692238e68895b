//! The statements that one message prepares, executes and deallocates with SQL, and the portals
//! that it closes.

use crate::{
    session::{
        Batch, Plan,
        prepared::{Defined, Definition, MAX_BYTES, Namespace, Place},
    },
    sql::{Effect, Ident, Meter},
};
use std::{collections::BTreeMap, sync::Arc};

/// Effects of prepared statements that one message may have judged again.
const MAX_REPLAYED: usize = 4 << 20;

/// How many of one message's statements that concern portals are followed.
const MAX_FOR_PORTALS: usize = 4096;

pub(super) struct Definitions<'s> {
    /// Those of earlier messages.
    earlier: &'s Namespace,
    batch: Batch,
    own: Defined,
    /// What each name stands for that the message has defined.
    latest: BTreeMap<Ident, Option<Arc<Plan>>>,
    has_closed_all: bool,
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
            own: Defined::default(),
            latest: BTreeMap::new(),
            has_closed_all: false,
            bytes: 0,
            replayed: 0,
            is_executing: false,
        }
    }

    /// Says whether there was room for it.
    pub(super) fn add(&mut self, definition: Definition, place: Place) -> bool {
        self.bytes += size_of::<Definition>() + definition.size();
        let fits = self.bytes <= MAX_BYTES
            && definition
                .plan()
                .is_none_or(|plan| self.earlier.has_room(plan));
        if !fits {
            return false;
        }
        if let Some(name) = definition.name() {
            self.latest.insert(*name, definition.plan().cloned());
        } else {
            self.latest.clear();
            self.has_closed_all = true;
        }
        self.own.statements.push((definition, place));
        true
    }

    pub(super) fn add_for_portals(&mut self, definition: Definition, place: Place) {
        let definition = match self.own.portals.len() {
            ..MAX_FOR_PORTALS => definition,
            // No savepoint has this name, so all are forgotten and close no portal wrongly.
            MAX_FOR_PORTALS => Definition::Release(Ident::EMPTY),
            _ => return,
        };
        self.own.portals.push((definition, place));
    }

    pub(super) fn is_executing(&self) -> bool {
        self.is_executing
    }

    /// The plans that a name may stand for, or `None` once the message has had its share of work.
    pub(super) fn begin_execution(
        &mut self,
        name: &Ident,
        meter: &Meter,
    ) -> Option<Vec<Arc<Plan>>> {
        if self.replayed > MAX_REPLAYED {
            return None;
        }
        let plans: Vec<Arc<Plan>> = match self.latest.get(name) {
            Some(plan) => plan.iter().cloned().collect(),
            None if self.has_closed_all => Vec::new(),
            None => self
                .earlier
                .plans(name, self.batch, meter)
                .take(meter.left())
                .cloned()
                .collect(),
        };
        meter.charge(plans.len());
        for plan in &plans {
            // The EXECUTE's own text pays for the first effect, and for a PREPARE's quote.
            let is_quoted = matches!(plan.effects(), [_, .., Effect::Quoted(_)]);
            self.replayed += plan.effects().len() - 1 - usize::from(is_quoted);
        }
        self.is_executing = true;
        Some(plans)
    }

    pub(super) fn end_execution(&mut self) {
        self.is_executing = false;
    }

    #[inline]
    pub(super) fn into_defined(self) -> Defined {
        self.own
    }
}
