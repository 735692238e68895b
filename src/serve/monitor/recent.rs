//! The findings that the status page shows: groups of like ones, and counts by rule and by minute.

use super::{
    groups::Groups,
    record::{Record, Treatment},
    view::{Listing, View},
};
use crate::policy::Rule;
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    iter::Sum,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

const MINUTES: u64 = 60;
const MAX_GROUPS: usize = 2000;

/// A count of messages, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub refused: u64,
    pub audited: u64,
}

impl Tally {
    /// A message counts once, under its first finding.
    pub(super) fn count(&mut self, record: &Record) {
        let sum = match record.outcome {
            _ if record.continuation => return,
            Treatment::Blocked => &mut self.refused,
            Treatment::Audited => &mut self.audited,
            Treatment::Exempt => return,
        };
        *sum = sum.saturating_add(record.count);
    }

    pub(super) fn total(self) -> u64 {
        self.refused + self.audited
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |sum, tally| Self {
            refused: sum.refused + tally.refused,
            audited: sum.audited + tally.audited,
        })
    }
}

pub(super) struct Recent {
    /// The process's start, or the oldest finding from before it.
    since: SystemTime,
    groups: Groups,
    by_rule: BTreeMap<Rule, Tally>,
    /// By minutes since the Unix epoch.
    by_minute: BTreeMap<u64, Tally>,
    /// Good until the next finding, so that an open tab's refreshes do not go through the groups.
    last_listing: Option<(View, Arc<Listing>)>,
}

/// What one page shows. It is a copy, so that no report waits while the page is rendered.
pub(super) struct Excerpt {
    pub since: SystemTime,
    pub listing: Arc<Listing>,
    pub left_out: u64,
    pub by_rule: Vec<(Rule, Tally)>,
    pub minutes: Vec<Minute>,
}

pub(super) struct Minute {
    pub ago: u64,
    pub tally: Tally,
}

fn minute(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() / 60
}

impl Recent {
    pub(super) fn new(now: SystemTime) -> Self {
        Self {
            since: now,
            groups: Groups::new(MAX_GROUPS),
            by_rule: BTreeMap::new(),
            by_minute: BTreeMap::new(),
            last_listing: None,
        }
    }

    /// A record from the audit log may be of any age, even from a clock that was ahead. An exempt
    /// login's is no finding, and is left out.
    pub(super) fn push(&mut self, record: Record, now: SystemTime) {
        if record.outcome == Treatment::Exempt {
            return;
        }
        self.since = self.since.min(record.time);
        let of_rule = self.by_rule.entry(record.rule).or_default();
        of_rule.count(&record);
        if record.time <= now {
            let of_minute = self.by_minute.entry(minute(record.time)).or_default();
            of_minute.count(&record);
        }
        let now = minute(now);
        self.by_minute.retain(|past, _| past + MINUTES > now);
        self.groups.add(record);
        self.last_listing = None;
    }

    pub(super) fn excerpt(&mut self, view: &View, now: SystemTime) -> Excerpt {
        Excerpt {
            since: self.since,
            listing: self.listing(view),
            left_out: self.groups.left_out(),
            by_rule: self.by_rule(),
            minutes: self.last_hour(now),
        }
    }

    fn listing(&mut self, view: &View) -> Arc<Listing> {
        self.last_listing.take_if(|(listed, _)| listed != view);
        let (_, listing) = self.last_listing.get_or_insert_with(|| {
            let listing = view.list(self.groups.newest_first());
            (view.clone(), Arc::new(listing))
        });
        Arc::clone(listing)
    }

    /// The highest first.
    fn by_rule(&self) -> Vec<(Rule, Tally)> {
        let mut tallies = Vec::from_iter(self.by_rule.clone());
        tallies.retain(|(_, tally)| tally.total() > 0);
        tallies.sort_by_key(|&(_, tally)| Reverse(tally.total()));
        tallies
    }

    /// Every minute of the hour up to `time`, the oldest first.
    fn last_hour(&self, time: SystemTime) -> Vec<Minute> {
        let now = minute(time);
        let count = |ago| {
            let tally = self.by_minute.get(&now.saturating_sub(ago));
            Minute {
                ago,
                tally: tally.copied().unwrap_or_default(),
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

    fn at(minutes: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(60 * minutes)
    }

    fn record(minutes: u64, outcome: Outcome, rule: Rule) -> Record {
        Record {
            time: at(minutes),
            ..Record::example(outcome, rule)
        }
    }

    fn tally(refused: u64, audited: u64) -> Tally {
        Tally { refused, audited }
    }

    fn chart(recent: &Recent, time: SystemTime) -> Vec<(u64, Tally)> {
        let minutes = recent.last_hour(time).into_iter();
        let busy = minutes.filter(|minute| minute.tally.total() > 0);
        busy.map(|minute| (minute.ago, minute.tally)).collect()
    }

    #[test]
    fn old_findings_leave_the_chart_but_stay_in_the_totals() {
        let mut recent = Recent::new(at(100));
        recent.push(record(100, Outcome::Blocked, Rule::Policy), at(100));
        for _ in 0..30 {
            recent.push(record(159, Outcome::Blocked, Rule::Comment), at(159));
        }
        assert_eq!(
            recent.by_rule(),
            [(Rule::Comment, tally(30, 0)), (Rule::Policy, tally(1, 0))]
        );
        assert_eq!(
            chart(&recent, at(159)),
            [(59, tally(1, 0)), (0, tally(30, 0))]
        );
        assert_eq!(chart(&recent, at(160)), [(1, tally(30, 0))]);
    }

    #[test]
    fn refused_and_audited_messages_count_apart() {
        let mut recent = Recent::new(at(100));
        for outcome in [
            Outcome::Blocked,
            Outcome::Audited,
            Outcome::AuditedByBackstop,
        ] {
            recent.push(record(100, outcome, Rule::Comment), at(100));
        }
        assert_eq!(recent.by_rule(), [(Rule::Comment, tally(1, 2))]);
        assert_eq!(chart(&recent, at(100)), [(0, tally(1, 2))]);
    }

    #[test]
    fn findings_from_long_ago_or_from_the_future_do_not_disturb_the_chart() {
        let mut recent = Recent::new(at(100));
        for minutes in [90, 5, 9000] {
            recent.push(record(minutes, Outcome::Blocked, Rule::Comment), at(100));
        }
        assert_eq!(recent.since, at(5));
        assert_eq!(recent.by_minute.len(), 1);
        assert_eq!(chart(&recent, at(100)), [(10, tally(1, 0))]);
    }
}
