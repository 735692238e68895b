//! The findings that wait to be told, each kind once with its count, in bounded memory.

use crate::serve::monitor::{groups::Likeness, record::Record};
use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

/// A *family* is one login's findings of one rule and command. Its further kinds are counted
/// together, so that a restore or a loop of ever new names leaves the channel to others.
const OBJECTS_OF_A_FAMILY: usize = 5;
const KINDS_OF_AN_OBJECT: usize = 5;
const MAX_KINDS: usize = 1024;
/// A kind that has not been seen for this long is new again.
const MEMORY: Duration = Duration::from_hours(1);

pub(super) struct Entry {
    pub is_new: bool,
    /// The latest, with the count of all.
    pub record: Record,
}

#[derive(Default)]
pub(super) struct Untold {
    /// New kinds first.
    pub entries: Vec<Entry>,
    /// Findings for whose kind there was no room.
    pub left_out: u64,
}

struct Kind {
    family: u64,
    /// `None` for those that are counted together.
    object: Option<String>,
    seen: Instant,
    untold: Option<Entry>,
}

#[derive(Default)]
pub(super) struct Findings {
    /// By the hash of their likeness, or by their family for those that are counted together.
    kinds: HashMap<u64, Kind>,
    hasher: RandomState,
    left_out: u64,
}

impl Findings {
    pub(super) fn add(&mut self, record: &Record, now: Instant) {
        let like = self.hasher.hash_one(Likeness::of(record));
        let family = (&record.role, record.rule, record.outcome, record.command());
        let family = self.hasher.hash_one(family);
        let is_listed = self.kinds.contains_key(&like) || self.has_room(family, &record.object);
        let varied = record.varied || !is_listed;
        let key = if varied { family } else { like };
        let is_known = self.kinds.contains_key(&key);
        if !is_known && self.kinds.len() >= MAX_KINDS {
            self.left_out += record.count;
            return;
        }
        let earlier = self.kinds.remove(&key).and_then(|kind| kind.untold);
        let entry = Entry {
            is_new: !is_known || earlier.as_ref().is_some_and(|it| it.is_new),
            record: Record {
                count: record.count + earlier.map_or(0, |it| it.record.count),
                varied,
                ..record.clone()
            },
        };
        let kind = Kind {
            family,
            object: (!varied).then(|| record.object.clone()),
            seen: now,
            untold: Some(entry),
        };
        self.kinds.insert(key, kind);
    }

    fn has_room(&self, family: u64, object: &str) -> bool {
        let kinds = self.kinds.values().filter(|kind| kind.family == family);
        let objects = kinds.filter_map(|kind| kind.object.as_deref());
        match objects.clone().filter(|it| *it == object).count() {
            0 => objects.collect::<HashSet<_>>().len() < OBJECTS_OF_A_FAMILY,
            kinds => kinds < KINDS_OF_AN_OBJECT,
        }
    }

    pub(super) fn has_news(&self) -> bool {
        let mut untold = self.kinds.values().filter_map(|kind| kind.untold.as_ref());
        untold.any(|entry| entry.is_new)
    }

    pub(super) fn take(&mut self, now: Instant) -> Untold {
        let kinds = self.kinds.values_mut();
        let mut entries: Vec<_> = kinds.filter_map(|kind| kind.untold.take()).collect();
        entries.sort_by_key(|entry| (!entry.is_new, entry.record.time));
        self.kinds.retain(|_, kind| now < kind.seen + MEMORY);
        Untold {
            entries,
            left_out: std::mem::take(&mut self.left_out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{policy::Rule, protocol::Outcome};

    fn record(role: impl ToString, object: impl ToString) -> Record {
        Record {
            role: role.to_string(),
            object: object.to_string(),
            ..Record::example(Outcome::Blocked, Rule::DropObject)
        }
    }

    fn total(untold: &Untold) -> u64 {
        let listed = untold.entries.iter().map(|entry| entry.record.count);
        untold.left_out + listed.sum::<u64>()
    }

    #[test]
    fn a_repeat_is_no_news_until_its_kind_is_forgotten() {
        let (mut findings, now) = (Findings::default(), Instant::now());
        for (is_news, taken) in [(true, now), (false, now + MEMORY), (true, now)] {
            findings.add(&record("a", "t"), now);
            findings.add(&record("a", "t"), now);
            assert_eq!(findings.has_news(), is_news);
            assert_eq!(total(&findings.take(taken)), 2);
        }
    }

    #[test]
    fn a_restore_is_soon_only_a_count_and_another_login_is_still_news() {
        let (mut findings, now) = (Findings::default(), Instant::now());
        (0..5000).for_each(|it| findings.add(&record("a", it), now));
        let untold = findings.take(now);
        assert_eq!((untold.entries.len(), total(&untold)), (6, 5000));
        findings.add(&record("a", "one more"), now);
        assert!(!findings.has_news());
        findings.add(&record("b", "t"), now);
        assert!(findings.has_news());
    }

    #[test]
    fn what_finds_no_room_is_counted() {
        let (mut findings, now) = (Findings::default(), Instant::now());
        (0..5000).for_each(|it| findings.add(&record(it, "t"), now));
        let untold = findings.take(now);
        assert_eq!((untold.entries.len(), total(&untold)), (MAX_KINDS, 5000));
    }
}
