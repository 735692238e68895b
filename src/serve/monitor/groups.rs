//! Like findings, each kind kept once with a count, so that a retry loop takes one place on the
//! status page.

use super::record::Record;
use std::{cmp::Reverse, collections::BTreeMap, time::SystemTime};

const MAX_GROUPS: usize = 50;

/// Findings with the same outcome, rule and object, from the same role, database and application.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub count: u64,
    pub first: SystemTime,
    pub latest: Record,
}

impl Group {
    /// The statement and the client's address may differ: a retry has other values in it, and
    /// comes from any of an application's hosts.
    fn takes(&self, record: &Record) -> bool {
        let latest = &self.latest;
        latest.outcome == record.outcome
            && latest.source == record.source
            && latest.rule == record.rule
            && latest.object == record.object
            && latest.role == record.role
            && latest.database == record.database
            && latest.application_name == record.application_name
    }

    /// Threads report in any order, so a record may be older than the one before it.
    fn add(&mut self, record: Record) {
        self.count += 1;
        self.first = self.first.min(record.time);
        if record.time >= self.latest.time {
            self.latest = record;
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Groups(Vec<Group>);

impl Groups {
    pub(super) fn add(&mut self, record: Record) {
        if let Some(group) = self.0.iter_mut().find(|group| group.takes(&record)) {
            group.add(record);
            return;
        }
        if self.0.len() >= MAX_GROUPS {
            self.make_room();
        }
        self.0.push(Group {
            count: 1,
            first: record.time,
            latest: record,
        });
    }

    /// Drops the stalest group of whoever has the most. A loop that names a new table each time
    /// so displaces its own groups, and nobody else's.
    fn make_room(&mut self) {
        let traits: [fn(&Record) -> &str; 5] = [
            |record| &record.role,
            |record| record.rule.name(),
            |record| &record.database,
            |record| &record.application_name,
            |record| &record.object,
        ];
        let records = self.0.iter().map(|group| &group.latest);
        let mut candidates: Vec<(usize, &Record)> = records.enumerate().collect();
        for trait_of in traits {
            let mut counts = BTreeMap::<&str, usize>::new();
            for (_, record) in &candidates {
                *counts.entry(trait_of(record)).or_default() += 1;
            }
            let most = counts.values().max();
            candidates.retain(|(_, record)| counts.get(trait_of(record)) == most);
        }
        let stalest = candidates.into_iter().min_by_key(|(_, record)| record.time);
        if let Some((index, _)) = stalest {
            self.0.remove(index);
        }
    }

    pub(super) fn newest_first(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.0.iter().rev().collect();
        groups.sort_by_key(|group| Reverse(group.latest.time));
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        policy::Rule,
        protocol::Outcome,
        serve::monitor::record::{Source, Treatment},
    };
    use std::time::{Duration, UNIX_EPOCH};

    fn at(second: u64) -> Record {
        Record {
            time: UNIX_EPOCH + Duration::from_secs(second),
            ..Record::example(Outcome::Blocked, Rule::DropObject)
        }
    }

    #[test]
    fn like_findings_make_one_group_with_their_first_time_and_their_latest_statement() {
        let mut groups = Groups::default();
        for second in [20, 10, 40, 30] {
            groups.add(Record {
                statement: format!("try {second}"),
                client_address: [10, 0, 0, second as u8].into(),
                ..at(second)
            });
        }
        let [group] = groups.newest_first()[..] else {
            panic!("not one group");
        };
        assert_eq!(group.count, 4);
        assert_eq!(group.first, at(10).time);
        assert_eq!(group.latest.time, at(40).time);
        assert_eq!(group.latest.statement, "try 40");
    }

    #[test]
    fn findings_that_differ_in_what_or_who_stay_apart() {
        let changes: [fn(&mut Record); 7] = [
            |record| record.outcome = Treatment::Audited,
            |record| record.source = Source::Backstop,
            |record| record.rule = Rule::Comment,
            |record| record.object.push('2'),
            |record| record.role.push('2'),
            |record| record.database.push('2'),
            |record| record.application_name.push('2'),
        ];
        let mut groups = Groups::default();
        groups.add(at(0));
        for change in changes {
            let mut record = at(1);
            change(&mut record);
            groups.add(record);
        }
        assert_eq!(groups.newest_first().len(), 1 + changes.len());
    }

    #[test]
    fn a_group_that_recurs_comes_to_the_top() {
        let mut groups = Groups::default();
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
    fn a_loop_whose_findings_all_differ_displaces_only_its_own() {
        let varying: [fn(&mut Record) -> &mut String; 4] = [
            |record| &mut record.object,
            |record| &mut record.role,
            |record| &mut record.database,
            |record| &mut record.application_name,
        ];
        for field in varying {
            let mut groups = Groups::default();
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
            assert_eq!(kept.len(), MAX_GROUPS);
            assert_eq!(kept[0].latest.time, at(200).time);
            assert_eq!(kept[MAX_GROUPS - 2].latest.time, at(152).time);
            assert_eq!(kept[MAX_GROUPS - 1].latest.application_name, "Studio");
        }
    }
}
