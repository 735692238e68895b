//! Names and their plans. A definition counts once the server has confirmed it: one that fails
//! or is skipped leaves the old statement in place there.

use super::{Batch, MAX_BYTES, Plan};
use crate::{session::Fate, sql::Ident};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

#[derive(Clone, Debug)]
pub(in crate::session) enum Definition {
    Open(Ident, Arc<Plan>),
    /// The name is closed, or given to a statement that needs no plan.
    Close(Ident),
    /// DEALLOCATE ALL, which spares the unnamed statement.
    CloseAll,
}

impl Definition {
    pub(in crate::session) fn of(name: Ident, plan: Option<Arc<Plan>>) -> Self {
        match plan {
            Some(plan) => Self::Open(name, plan),
            None => Self::Close(name),
        }
    }

    pub(in crate::session) fn name(&self) -> Option<&Ident> {
        match self {
            Self::Open(name, _) | Self::Close(name) => Some(name),
            Self::CloseAll => None,
        }
    }

    pub(in crate::session) fn plan(&self) -> Option<&Arc<Plan>> {
        match self {
            Self::Open(_, plan) => Some(plan),
            Self::Close(_) | Self::CloseAll => None,
        }
    }

    pub(in crate::session) fn size(&self) -> usize {
        self.plan().map_or(0, |plan| plan.size())
    }
}

#[derive(Debug)]
struct Pending {
    definition: Definition,
    batch: Batch,
}

#[derive(Debug, Default)]
pub(in crate::session) struct Namespace {
    /// More than one plan where an error left it open which one the server holds.
    confirmed: BTreeMap<Ident, Vec<Arc<Plan>>>,
    pending: VecDeque<Pending>,
    size: usize,
}

impl Namespace {
    pub(in crate::session) fn has_room(&self, plan: &Plan) -> bool {
        self.size + plan.size() <= MAX_BYTES
    }

    /// The plans that the server may hold under a name when it reaches a message of this batch.
    pub(in crate::session) fn plans(
        &self,
        name: &Ident,
        batch: Batch,
    ) -> impl Iterator<Item = &Arc<Plan>> {
        let latest_first = self
            .pending
            .iter()
            .rev()
            .filter(move |pending| pending.definition.name() == Some(name));
        // Had a definition in the same batch failed, this message would be skipped.
        let latest = latest_first.clone().next();
        let is_certain = latest.is_some_and(|pending| pending.batch == batch);
        let confirmed = self.confirmed.get(name).filter(|_| !is_certain);
        latest_first
            .take(if is_certain { 1 } else { usize::MAX })
            .filter_map(|pending| pending.definition.plan())
            .chain(confirmed.into_iter().flatten())
    }

    /// Notes a definition that was sent, and says how many more now need settling.
    #[inline]
    pub(in crate::session) fn propose(&mut self, definition: Definition, batch: Batch) -> usize {
        if let Definition::Close(name) = &definition
            && self.pending.is_empty()
            && !self.confirmed.contains_key(name)
        {
            return 0;
        }
        self.size += definition.size();
        self.pending.push_back(Pending { definition, batch });
        1
    }

    /// Settles the oldest `count` definitions.
    #[inline]
    pub(in crate::session) fn settle(&mut self, count: usize, fate: Fate) {
        for _ in 0..count {
            let Some(Pending { definition, .. }) = self.pending.pop_front() else {
                return;
            };
            self.size -= definition.size();
            match (fate, definition) {
                (Fate::Succeeded, definition) => self.confirm(definition),
                (Fate::Interrupted, Definition::Open(name, plan)) => self.add(name, plan),
                (Fate::Interrupted | Fate::Void, _) => {}
            }
        }
    }

    /// Takes a definition that is known to have succeeded.
    pub(in crate::session) fn confirm(&mut self, definition: Definition) {
        match definition {
            Definition::Open(name, plan) => {
                self.remove(&name);
                self.add(name, plan);
            }
            Definition::Close(name) => self.remove(&name),
            Definition::CloseAll => {
                let unnamed = self.confirmed.get(&Ident::EMPTY).cloned();
                self.clear_confirmed();
                for plan in unnamed.into_iter().flatten() {
                    self.add(Ident::EMPTY, plan);
                }
            }
        }
    }

    #[inline]
    pub(in crate::session) fn clear_confirmed(&mut self) {
        while let Some((_, plans)) = self.confirmed.pop_first() {
            self.size -= size_of_all(&plans);
        }
    }

    fn add(&mut self, name: Ident, plan: Arc<Plan>) {
        self.size += plan.size();
        self.confirmed.entry(name).or_default().push(plan);
    }

    fn remove(&mut self, name: &Ident) {
        if let Some(plans) = self.confirmed.remove(name) {
            self.size -= size_of_all(&plans);
        }
    }
}

fn size_of_all(plans: &[Arc<Plan>]) -> usize {
    plans.iter().map(|plan| plan.size()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{session::prepared::PlanBuilder, sql::Effect};

    fn open(name: &str, text: &str) -> Definition {
        let mut plan = PlanBuilder::default();
        plan.push(&Effect::Cascade);
        Definition::of(Ident::new(name), plan.finish(text.as_bytes()))
    }

    fn texts(namespace: &Namespace, name: &str, batch: Batch) -> Vec<String> {
        let name = Ident::new(name);
        let text = |plan: &Arc<Plan>| String::from_utf8(plan.text().to_vec()).unwrap();
        namespace.plans(&name, batch).map(text).collect()
    }

    /// `p` is confirmed as "old", and proposed as "new" in the first batch.
    fn redefined() -> Namespace {
        let mut namespace = Namespace::default();
        namespace.confirm(open("p", "old"));
        namespace.propose(open("p", "new"), Batch::default());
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
        for (fate, expected) in [
            (Fate::Succeeded, &["new"][..]),
            (Fate::Interrupted, &["old", "new"]),
            (Fate::Void, &["old"]),
        ] {
            let mut namespace = redefined();
            namespace.settle(1, fate);
            assert_eq!(
                texts(&namespace, "p", Batch::default()),
                expected,
                "{fate:?}"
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
        namespace.settle(1, Fate::Interrupted);
        assert!(namespace.size > 0);
        namespace.confirm(Definition::Close(Ident::new("p")));
        assert_eq!(namespace.size, 0);
    }
}
