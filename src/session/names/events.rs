//! What a message has created and dropped, as far as that changes the meaning of a later name.

use crate::sql::{Object, Transaction};
use std::collections::BTreeMap;

/// Only schemas, and names that a protected schema also has, are recorded. A drop can take two
/// events, so this is enough for 10,000 names, in about 8 MiB.
const MAX_EVENTS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::session) enum Event {
    Created(Object),
    /// Without a schema, from whichever unprotected one held it.
    Dropped(Object),
    /// The temporary table lasts only to the end of the transaction.
    OnCommitDrop(Object),
    /// Only in a file, where it is known what a transaction has done.
    Transaction(Transaction),
    /// What was created before is undone. Drops stand, which can only refuse more.
    RolledBack,
    Cascade,
    DiscardTemp,
    /// Anything that the catalog showed outside the protected schemas may be gone.
    Doubt,
}

impl Event {
    /// Without what does not tell one name from another.
    fn by_name(mut self) -> Self {
        if let Self::Created(object) | Self::Dropped(object) = &mut self {
            object.arguments = None;
            object.schema = object.schema.filter(|_| object.class.in_schema());
        }
        self
    }
}

#[derive(Debug, Default)]
pub(in crate::session) struct Events {
    /// Each with the point at which it had last happened before.
    list: Vec<(Event, Option<Mark>)>,
    latest: BTreeMap<Event, Mark>,
}

/// A point among the events: how many have happened up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::session) struct Mark(usize);

impl Events {
    pub(in crate::session) fn iter(&self) -> impl Iterator<Item = Event> {
        self.list.iter().map(|(event, _)| *event)
    }

    /// When it last happened, unless that is undone.
    pub(in crate::session) fn when(&self, event: Event) -> Option<Mark> {
        let mark = *self.latest.get(&event.by_name())?;
        let is_undone =
            matches!(event, Event::Created(_)) && self.when(Event::RolledBack) > Some(mark);
        (!is_undone).then_some(mark)
    }

    /// About how many comparisons it takes to say [`when`](Self::when).
    #[inline]
    pub(in crate::session) fn search_effort(&self) -> usize {
        (self.latest.len() + 1).ilog2() as usize
    }

    pub(in crate::session) fn push(&mut self, event: Event) {
        let is_full = self.list.len() >= MAX_EVENTS;
        let event = match event {
            Event::Created(_) | Event::OnCommitDrop(_) | Event::Transaction(_) if is_full => return,
            Event::Dropped(_) if is_full => Event::Doubt,
            event => event.by_name(),
        };
        // It adds nothing unless something may have been created since it last happened.
        let earlier = self.latest.get(&event).copied();
        if earlier < Some(self.mark().min(Mark(MAX_EVENTS))) {
            self.list.push((event, earlier));
            self.latest.insert(event, self.mark());
        }
    }

    pub(in crate::session) fn mark(&self) -> Mark {
        Mark(self.list.len())
    }

    pub(in crate::session) fn forget_since(&mut self, mark: Mark) {
        while self.mark() > mark
            && let Some((event, earlier)) = self.list.pop()
        {
            match earlier {
                Some(earlier) => self.latest.insert(event, earlier),
                None => self.latest.remove(&event),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{Class, Ident};

    fn schema(number: usize) -> Object {
        Object::unqualified(Class::Schema, Ident::new(format!("s{number}")))
    }

    #[test]
    fn a_rollback_undoes_what_was_created_until_it_is_itself_forgotten() {
        let [created, dropped] = [Event::Created(schema(0)), Event::Dropped(schema(1))];
        let mut events = Events::default();
        events.push(created);
        events.push(dropped);
        let before = events.mark();
        events.push(Event::RolledBack);
        assert_eq!(events.when(created), None);
        assert_eq!(events.when(dropped), Some(Mark(2)));
        events.push(created);
        assert_eq!(events.when(created), Some(Mark(4)));
        events.forget_since(before);
        assert_eq!(events.when(created), Some(Mark(1)));
    }

    #[test]
    fn past_the_limit_only_what_takes_names_away_is_kept_and_that_once() {
        let mut events = Events::default();
        for number in 0..MAX_EVENTS + 3 {
            events.push(Event::Created(schema(number)));
        }
        for number in 0..3 {
            events.push(Event::Dropped(schema(number)));
            events.push(Event::RolledBack);
        }
        let past = Vec::from_iter(events.iter().skip(MAX_EVENTS));
        assert_eq!(past, [Event::Doubt, Event::RolledBack]);
    }
}
