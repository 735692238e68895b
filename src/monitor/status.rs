//! The status page, and the short history that it shows.

use super::{Monitor, Overview, Readiness, audit::Record, lock};
use crate::{
    policy::{Rule, Schema},
    protocol::Mode,
};
use askama::Template;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    time::{SystemTime, UNIX_EPOCH},
};

const LATEST: usize = 25;
const MINUTES: u64 = 60;
const CHART_HEIGHT: u64 = 100;

#[derive(Clone, Default)]
pub(super) struct History {
    /// Newest first.
    latest: VecDeque<(Rule, Record)>,
    by_rule: BTreeMap<Rule, u64>,
    /// By minutes since the Unix epoch.
    by_minute: BTreeMap<u64, u64>,
}

fn minute(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_secs() / 60)
}

impl History {
    pub(super) fn push(&mut self, time: SystemTime, rule: Rule, record: Record) {
        self.latest.truncate(LATEST - 1);
        self.latest.push_front((rule, record));
        *self.by_rule.entry(rule).or_default() += 1;
        *self.by_minute.entry(minute(time)).or_default() += 1;
        self.by_minute
            .retain(|past, _| past + MINUTES > minute(time));
    }
}

struct Bar {
    minutes_ago: u64,
    count: u64,
    height: u64,
}

#[derive(Template)]
#[template(path = "status.html")]
struct Page<'a> {
    overview: &'a Overview,
    enforcing: bool,
    noun: &'static str,
    schemas: Vec<&'a Schema>,
    readiness: Readiness,
    sessions: usize,
    statements: u64,
    total: u64,
    last_hour: u64,
    peak: u64,
    bars: Vec<Bar>,
    by_rule: Vec<(Rule, u64)>,
    latest: VecDeque<(Rule, Record)>,
}

pub(super) fn render(
    monitor: &Monitor,
    overview: &Overview,
    readiness: Readiness,
) -> askama::Result<String> {
    let History {
        latest,
        by_rule,
        by_minute,
    } = lock(&monitor.history).clone();
    let now = minute(SystemTime::now());
    let counts: Vec<(u64, u64)> = (0..MINUTES)
        .rev()
        .map(|ago| {
            (
                ago,
                by_minute
                    .get(&now.saturating_sub(ago))
                    .copied()
                    .unwrap_or(0),
            )
        })
        .collect();
    let peak = counts.iter().map(|(_, count)| *count).max().unwrap_or(0);
    let mut by_rule: Vec<_> = by_rule.into_iter().collect();
    by_rule.sort_by_key(|(_, count)| Reverse(*count));
    let (sessions, statements) = monitor.metrics.activity();
    Page {
        overview,
        noun: if overview.rules.mode == Mode::Enforce {
            "Refusals"
        } else {
            "Findings"
        },
        enforcing: overview.rules.mode == Mode::Enforce,
        schemas: overview.rules.policy.configured().collect(),
        readiness,
        sessions,
        statements,
        total: by_rule.iter().map(|(_, count)| count).sum(),
        last_hour: counts.iter().map(|(_, count)| count).sum(),
        peak,
        bars: counts
            .into_iter()
            .map(|(minutes_ago, count)| Bar {
                minutes_ago,
                count,
                height: (count * CHART_HEIGHT).div_ceil(peak.max(1)),
            })
            .collect(),
        by_rule,
        latest,
    }
    .render()
}
