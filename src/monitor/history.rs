//! The findings that the status page shows: the latest few, and counts by rule and by minute.

use super::record::Record;
use crate::policy::Rule;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    time::{SystemTime, UNIX_EPOCH},
};

const LATEST: usize = 25;
const MINUTES: u64 = 60;

#[derive(Clone, Default)]
pub(super) struct History {
    /// Newest first.
    latest: VecDeque<Record>,
    by_rule: BTreeMap<Rule, u64>,
    /// By minutes since the Unix epoch.
    by_minute: BTreeMap<u64, u64>,
}

pub(super) struct Minute {
    pub ago: u64,
    pub count: u64,
}

fn minute(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() / 60
}

impl History {
    pub(super) fn push(&mut self, time: SystemTime, record: Record) {
        let now = minute(time);
        *self.by_rule.entry(record.rule).or_default() += 1;
        *self.by_minute.entry(now).or_default() += 1;
        self.by_minute.retain(|past, _| past + MINUTES > now);
        self.latest.truncate(LATEST - 1);
        self.latest.push_front(record);
    }

    /// Newest first.
    pub(super) fn latest(&self) -> Vec<&Record> {
        self.latest.iter().collect()
    }

    /// Counts since the start, the highest first.
    pub(super) fn by_rule(&self) -> Vec<(Rule, u64)> {
        let mut counts = Vec::from_iter(self.by_rule.clone());
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    }

    /// Every minute of the hour up to `time`, the oldest first.
    pub(super) fn last_hour(&self, time: SystemTime) -> Vec<Minute> {
        let now = minute(time);
        let count = |ago| {
            let count = self.by_minute.get(&now.saturating_sub(ago));
            Minute {
                ago,
                count: count.copied().unwrap_or(0),
            }
        };
        (0..MINUTES).rev().map(count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Outcome;
    use std::time::Duration;

    #[test]
    fn old_findings_leave_the_list_and_the_chart_but_stay_in_the_totals() {
        let at = |minutes: u64| UNIX_EPOCH + Duration::from_secs(60 * minutes);
        let mut history = History::default();
        history.push(
            at(100),
            Record::example(Outcome::Blocked, Rule::CreateObject),
        );
        for _ in 0..30 {
            history.push(at(159), Record::example(Outcome::Blocked, Rule::Comment));
        }
        assert_eq!(history.latest().len(), LATEST);
        assert_eq!(
            history.by_rule(),
            [(Rule::Comment, 30), (Rule::CreateObject, 1)]
        );

        let chart = |time| -> Vec<(u64, u64)> {
            let minutes = history.last_hour(time).into_iter();
            let busy = minutes.filter(|minute| minute.count > 0);
            busy.map(|minute| (minute.ago, minute.count)).collect()
        };
        assert_eq!(chart(at(159)), [(59, 1), (0, 30)]);
        assert_eq!(chart(at(160)), [(1, 30)]);
    }
}
