//! Names and their plans. A definition counts once the server has confirmed it: one that fails
//! or is skipped leaves the old statement in place there.

use super::{
    Batch, Completion, Definition, MAX_BYTES, Place, Plan, confirmed::Confirmed,
    definition::Happened,
};
use crate::sql::{Ident, Meter};
use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    sync::Arc,
};

/// What plans may take that the server has yet to confirm. It is no refusal: the client waits.
const MAX_PENDING_BYTES: usize = MAX_BYTES / 4;

/// Room that the queue keeps once it is empty.
const SPARE_DEFINITIONS: usize = 16;

#[derive(Debug)]
struct Pending {
    definition: Definition,
    place: Place,
}

/// The pending definitions of one name.
#[derive(Debug, Default)]
struct Prospects {
    count: usize,
    /// Of those that open it, oldest first.
    plans: VecDeque<Arc<Plan>>,
    latest_batch: Batch,
    latest_opens: bool,
}

#[derive(Debug, Default)]
pub(in crate::session) struct Namespace {
    confirmed: Confirmed,
    pending: VecDeque<Pending>,
    pending_size: usize,
    prospects: BTreeMap<Ident, Prospects>,
}

impl Namespace {
    pub(in crate::session) fn has_room(&self, plan: &Plan) -> bool {
        self.size() + plan.size() <= MAX_BYTES
    }

    pub(in crate::session) fn size(&self) -> usize {
        self.confirmed.size() + self.pending_size
    }

    /// Whether so much is pending that the server should catch up before more is.
    #[inline]
    pub(in crate::session) fn is_far_ahead(&self) -> bool {
        self.pending_size > MAX_PENDING_BYTES
    }

    /// The plans that the server may hold under a name when it reaches a message of this batch.
    pub(in crate::session) fn plans(
        &self,
        name: &Ident,
        batch: Batch,
        meter: &Meter,
    ) -> impl Iterator<Item = &Arc<Plan>> {
        let prospects = self.prospects.get(name);
        let (pending, confirmed) = match prospects {
            // Had a definition in the same batch failed, this message would be skipped.
            Some(prospects) if prospects.latest_batch == batch => {
                (usize::from(prospects.latest_opens), &[][..])
            }
            Some(prospects) => (prospects.plans.len(), self.confirmed.plans(name)),
            None => (0, self.confirmed.plans(name)),
        };
        meter.note_alternatives(pending);
        prospects
            .into_iter()
            .flat_map(|prospects| prospects.plans.iter().rev())
            .take(pending)
            .chain(confirmed)
    }

    /// One plan for all of [those](Self::plans).
    #[inline]
    pub(in crate::session) fn plan(
        &self,
        name: &Ident,
        batch: Batch,
        meter: &Meter,
    ) -> Option<Arc<Plan>> {
        if !self.knows(name) {
            return None;
        }
        Plan::merged(self.plans(name, batch, meter), meter)
    }

    /// What gives a name this plan, or closes it. `None` if that would change nothing.
    #[inline]
    pub(in crate::session) fn definition(
        &self,
        name: &Ident,
        plan: Option<Arc<Plan>>,
    ) -> Option<Box<Definition>> {
        (plan.is_some() || self.knows(name)).then(|| Box::new(Definition::of(*name, plan)))
    }

    #[inline]
    fn knows(&self, name: &Ident) -> bool {
        self.prospects.contains_key(name) || !self.confirmed.plans(name).is_empty()
    }

    /// Notes a definition that was sent, and says how many more now need settling.
    #[inline]
    pub(in crate::session) fn propose(
        &mut self,
        definition: Definition,
        place: Place,
        batch: Batch,
    ) -> usize {
        if matches!(&definition, Definition::Close(name) if !self.knows(name)) {
            return 0;
        }
        if let Some(name) = definition.name() {
            let prospects = self.prospects.entry(*name).or_default();
            prospects.count += 1;
            prospects.plans.extend(definition.plan().cloned());
            prospects.latest_batch = batch;
            prospects.latest_opens = definition.plan().is_some();
        }
        self.pending_size += definition.size();
        self.pending.push_back(Pending { definition, place });
        1
    }

    /// Settles the oldest `count` definitions.
    #[inline]
    pub(in crate::session) fn settle(&mut self, count: usize, completion: Completion) {
        for _ in 0..count {
            let Some(Pending { definition, place }) = self.take_oldest() else {
                return;
            };
            match (completion.at(place), definition) {
                (Happened::Yes, definition) => self.confirm(definition),
                (Happened::Maybe, Definition::Open(name, plan)) => self.confirmed.add(name, plan),
                (Happened::Maybe | Happened::No, _) => {}
            }
        }
    }

    fn take_oldest(&mut self) -> Option<Pending> {
        let oldest = self.pending.pop_front()?;
        self.pending_size -= oldest.definition.size();
        if let Some(name) = oldest.definition.name()
            && let Entry::Occupied(mut entry) = self.prospects.entry(*name)
        {
            let prospects = entry.get_mut();
            prospects.count -= 1;
            if prospects.count == 0 {
                entry.remove();
            } else if oldest.definition.plan().is_some() {
                prospects.plans.pop_front();
            }
        }
        if self.pending.is_empty() {
            self.pending.shrink_to(SPARE_DEFINITIONS);
        }
        Some(oldest)
    }

    /// Takes a definition that is known to have succeeded.
    pub(in crate::session) fn confirm(&mut self, definition: Definition) {
        self.confirmed.apply(definition);
    }

    #[inline]
    pub(in crate::session) fn clear_confirmed(&mut self) {
        self.confirmed.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{session::prepared::PlanBuilder, sql::Effect};

    fn open(name: &str, text: &str) -> Definition {
        let mut plan = PlanBuilder::default();
        plan.push(&Effect::Role(Some(Ident::new(text))));
        Definition::of(
            Ident::new(name),
            plan.finish(|| crate::sql::Quote::new(text.as_bytes(), true)),
        )
    }

    fn texts(namespace: &Namespace, name: &str, batch: Batch) -> Vec<String> {
        let name = Ident::new(name);
        let text = |plan: &Arc<Plan>| String::from_utf8(plan.quote().text.to_vec()).unwrap();
        namespace
            .plans(&name, batch, &Meter::unlimited())
            .map(text)
            .collect()
    }

    fn interrupted(completed: u64, was_rejected: bool) -> Completion {
        Completion::Interrupted {
            completed,
            was_rejected,
        }
    }

    #[test]
    fn a_plan_that_may_have_been_made_many_times_is_kept_once() {
        let mut namespace = Namespace::default();
        for _ in 0..3 {
            namespace.propose(open("p", "same"), Place::default(), Batch::default());
            namespace.settle(1, interrupted(0, false));
        }
        assert_eq!(texts(&namespace, "p", Batch::default()), ["same"]);
    }

    #[test]
    fn rolling_back_closes_only_what_was_opened_since_the_savepoint() {
        let mut namespace = Namespace::default();
        let [outer, inner] = ["outer", "inner"].map(Ident::new);
        for definition in [
            open("a", "before"),
            Definition::Savepoint(outer),
            Definition::Savepoint(inner),
            open("b", "released"),
            Definition::Release(inner),
            Definition::Savepoint(inner),
            open("c", "undone"),
            Definition::RollbackTo(inner),
        ] {
            namespace.confirm(definition);
        }
        let left = |namespace: &Namespace| {
            ["a", "b", "c"]
                .map(|name| texts(namespace, name, Batch::default()))
                .concat()
        };
        assert_eq!(left(&namespace), ["before", "released"]);
        namespace.confirm(Definition::RollbackTo(outer));
        assert_eq!(left(&namespace), ["before"]);
    }

    /// `p` is confirmed as "old", and proposed as "new" in the first batch.
    fn redefined() -> Namespace {
        let mut namespace = Namespace::default();
        namespace.confirm(open("p", "old"));
        namespace.propose(open("p", "new"), Place::default(), Batch::default());
        namespace
    }

    #[test]
    fn an_unconfirmed_definition_is_certain_only_within_its_batch() {
        assert_eq!(texts(&redefined(), "p", Batch::default()), ["new"]);
        assert_eq!(
            texts(&redefined(), "p", Batch::default().next()),
            ["new", "old"]
        );
    }

    #[test]
    fn the_fate_of_a_definition_decides_which_plans_stay() {
        for (completion, expected) in [
            (Completion::Succeeded, &["new"][..]),
            (interrupted(0, false), &["old", "new"]),
            (interrupted(0, true), &["old"]),
            (interrupted(1, true), &["new"]),
            (Completion::Void, &["old"]),
        ] {
            let mut namespace = redefined();
            namespace.settle(1, completion);
            assert_eq!(
                texts(&namespace, "p", Batch::default()),
                expected,
                "{completion:?}"
            );
        }
    }

    #[test]
    fn closing_all_spares_the_unnamed_statement() {
        let mut namespace = Namespace::default();
        namespace.confirm(open("p", "named"));
        namespace.confirm(open("", "unnamed"));
        namespace.confirm(Definition::CloseAll);
        assert!(texts(&namespace, "p", Batch::default()).is_empty());
        assert_eq!(texts(&namespace, "", Batch::default()), ["unnamed"]);
    }

    #[test]
    fn what_is_closed_gives_its_room_back() {
        let mut namespace = redefined();
        namespace.settle(1, interrupted(0, false));
        assert!(namespace.size() > 0);
        namespace.confirm(Definition::Close(Ident::new("p")));
        assert_eq!(namespace.size(), 0);
    }
}
