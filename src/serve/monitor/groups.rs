//! Like findings, each kind kept once with a count, for the status page and for `report`.

use super::record::{Record, Source, Treatment};
use crate::policy::{Relief, Rule};
use std::{
    cmp::Reverse,
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::SystemTime,
};

/// What like findings have in common. The client's address may differ, since a retry comes from
/// any of an application's hosts.
#[derive(Hash)]
pub(super) struct Likeness<'a> {
    role: &'a str,
    database: &'a str,
    application_name: &'a str,
    actor: Option<&'a str>,
    rule: Rule,
    outcome: Treatment,
    source: Source,
    object: &'a str,
    statement: &'a str,
    /// One statement may do two things to one object, as an upsert does.
    relief: Option<&'a Relief>,
}

impl<'a> Likeness<'a> {
    pub(super) fn of(record: &'a Record) -> Self {
        Self {
            role: &record.role,
            database: &record.database,
            application_name: &record.application_name,
            actor: record.actor.as_deref(),
            rule: record.rule,
            outcome: record.outcome,
            source: record.source,
            object: &record.object,
            statement: &record.statement,
            relief: record.relief.as_ref(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub count: u64,
    pub first: SystemTime,
    pub latest: Record,
    /// Orders the groups of one moment, such as the findings of one message.
    number: u64,
}

#[derive(Clone)]
pub(super) struct Groups {
    /// By the hash of their likeness, under a key that no client knows.
    groups: HashMap<u64, Group>,
    hasher: RandomState,
    capacity: usize,
    added: u64,
    left_out: u64,
}

impl Groups {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            groups: HashMap::new(),
            hasher: RandomState::new(),
            capacity,
            added: 0,
            left_out: 0,
        }
    }

    /// Threads report in any order, so a record may be older than the one before it.
    pub(super) fn add(&mut self, record: Record) {
        if record.varied {
            self.left_out = self.left_out.saturating_add(record.count);
            return;
        }
        let key = self.hasher.hash_one(Likeness::of(&record));
        if let Some(group) = self.groups.get_mut(&key) {
            group.count = group.count.saturating_add(record.count);
            group.first = group.first.min(record.time);
            if record.time >= group.latest.time {
                group.latest = record;
            }
            return;
        }
        if self.groups.len() >= self.capacity {
            self.make_room();
        }
        self.added += 1;
        let group = Group {
            count: record.count,
            first: record.time,
            latest: record,
            number: self.added,
        };
        self.groups.insert(key, group);
    }

    /// Drops the stalest quarter of the groups of whoever has most of them. A loop that names a new
    /// table each time so displaces its own groups, and nobody else's.
    fn make_room(&mut self) {
        let traits: [fn(&Record) -> &str; 6] = [
            |record| &record.role,
            |record| record.rule.name(),
            |record| &record.database,
            |record| &record.application_name,
            |record| record.actor.as_deref().unwrap_or_default(),
            |record| &record.object,
        ];
        let mut candidates = Vec::from_iter(&self.groups);
        for trait_of in traits {
            let values = candidates.iter().map(|(_, group)| trait_of(&group.latest));
            if let Some((most, count)) = majority(values)
                && count < candidates.len()
            {
                candidates.retain(|(_, group)| trait_of(&group.latest) == most);
            }
        }
        let age = |(key, group): (&u64, &Group)| (group.latest.time, group.number, *key);
        let mut ages = Vec::from_iter(candidates.into_iter().map(age));
        ages.sort_unstable();
        ages.truncate(ages.len().div_ceil(4));
        for (_, _, key) in ages {
            let dropped = self.groups.remove(&key).map_or(0, |group| group.count);
            self.left_out = self.left_out.saturating_add(dropped);
        }
    }

    pub(super) fn newest_first(&self) -> Vec<&Group> {
        let mut groups = Vec::from_iter(self.groups.values());
        groups.sort_by_key(|group| Reverse((group.latest.time, group.number)));
        groups
    }

    /// How many findings are in no group, for lack of room here or in the audit log.
    pub(super) fn left_out(&self) -> u64 {
        self.left_out
    }
}

/// The value that more than half of them are, with its count, by Boyer and Moore's vote.
fn majority<'a>(
    values: impl ExactSizeIterator<Item = &'a str> + Clone,
) -> Option<(&'a str, usize)> {
    let half = values.len() / 2;
    let (leader, _) = values
        .clone()
        .fold(("", 0), |(leader, lead), value| match lead {
            0 => (value, 1),
            _ if value == leader => (leader, lead + 1),
            _ => (leader, lead - 1_usize),
        });
    let count = values.filter(|value| *value == leader).count();
    (count > half).then_some((leader, count))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Outcome;
    use std::time::{Duration, UNIX_EPOCH};

    fn at(second: u64) -> Record {
        Record {
            time: UNIX_EPOCH + Duration::from_secs(second),
            ..Record::example(Outcome::Blocked, Rule::DropObject)
        }
    }

    #[test]
    fn like_findings_make_one_group_with_their_first_time_and_their_latest_address() {
        let mut groups = Groups::new(50);
        for second in [20, 10, 40, 30] {
            groups.add(Record {
                client_address: [10, 0, 0, second as u8].into(),
                count: second,
                ..at(second)
            });
        }
        let [group] = groups.newest_first()[..] else {
            panic!("not one group");
        };
        assert_eq!(group.count, 100);
        assert_eq!(group.first, at(10).time);
        assert_eq!(group.latest.client_address.to_string(), "10.0.0.40");
    }

    #[test]
    fn findings_that_differ_in_what_or_who_stay_apart() {
        let changes: [fn(&mut Record); 10] = [
            |record| record.relief = Some(Relief::AllowGrantUsage),
            |record| record.outcome = Treatment::Audited,
            |record| record.source = Source::Backstop,
            |record| record.rule = Rule::Comment,
            |record| record.object.push('2'),
            |record| record.statement.push('2'),
            |record| record.role.push('2'),
            |record| record.database.push('2'),
            |record| record.application_name.push('2'),
            |record| record.actor = Some("user: 2".into()),
        ];
        let mut groups = Groups::new(50);
        groups.add(at(0));
        for change in changes {
            let mut record = at(1);
            change(&mut record);
            groups.add(record);
        }
        assert_eq!(groups.newest_first().len(), 1 + changes.len());
    }

    #[test]
    fn a_majority_is_more_than_half_wherever_they_stand() {
        let of = |values: &[&'static str]| majority(values.iter().copied());
        assert_eq!(of(&["a", "a", "b", "c", "a"]), Some(("a", 3)));
        assert_eq!(of(&["b", "c", "a", "a", "a"]), Some(("a", 3)));
        assert_eq!(of(&["b", "c", "a", "a"]), None);
        assert_eq!(of(&[]), None);
    }

    #[test]
    fn a_group_that_recurs_comes_to_the_top() {
        let mut groups = Groups::new(50);
        groups.add(at(1));
        groups.add(Record {
            rule: Rule::Comment,
            ..at(2)
        });
        groups.add(at(3));
        let counts = groups.newest_first().into_iter().map(|group| group.count);
        assert_eq!(Vec::from_iter(counts), [2, 1]);
    }

    #[test]
    fn a_loop_whose_findings_all_differ_displaces_only_its_own_and_those_are_counted() {
        let varying: [fn(&mut Record) -> &mut String; 5] = [
            |record| &mut record.object,
            |record| &mut record.statement,
            |record| &mut record.role,
            |record| &mut record.database,
            |record| &mut record.application_name,
        ];
        for field in varying {
            let mut groups = Groups::new(50);
            groups.add(Record {
                application_name: "Studio".into(),
                object: "realtime.subscription".into(),
                ..at(0)
            });
            for second in 1..=200 {
                let mut record = at(second);
                *field(&mut record) = second.to_string();
                groups.add(record);
            }
            let kept = groups.newest_first();
            assert!(kept.len() <= 50);
            assert_eq!(kept.len() as u64 + groups.left_out(), 201);
            assert_eq!(kept[0].latest.time, at(200).time);
            assert_eq!(kept.last().unwrap().latest.application_name, "Studio");
        }
    }
}
