//! The status page.

use super::{Overview, Vitals, history::History, record::Record};
use crate::{
    policy::{Rule, Schema},
    protocol::Mode,
};
use askama::Template;
use std::time::SystemTime;

struct Bar {
    minutes_ago: u64,
    count: u64,
    /// In percent of the highest.
    height: u64,
}

#[derive(Template)]
#[template(path = "status.html")]
struct Page<'a> {
    overview: &'a Overview,
    enforcing: bool,
    noun: &'static str,
    schemas: Vec<&'a Schema>,
    vitals: &'a Vitals,
    statements: u64,
    total: u64,
    last_hour: u64,
    peak: u64,
    bars: Vec<Bar>,
    by_rule: Vec<(Rule, u64)>,
    latest: Vec<&'a Record>,
}

pub(super) fn render(
    overview: &Overview,
    vitals: &Vitals,
    history: &History,
    statements: u64,
) -> askama::Result<String> {
    let minutes = history.last_hour(SystemTime::now());
    let peak = minutes.iter().map(|minute| minute.count).max().unwrap_or(0);
    let bars = minutes.iter().map(|minute| Bar {
        minutes_ago: minute.ago,
        count: minute.count,
        height: (minute.count * 100).div_ceil(peak.max(1)),
    });
    let by_rule = history.by_rule();
    let page = Page {
        overview,
        enforcing: overview.rules.mode == Mode::Enforce,
        noun: match overview.rules.mode {
            Mode::Enforce => "Refusals",
            Mode::Audit => "Findings",
        },
        schemas: overview.rules.policy.configured().collect(),
        vitals,
        statements,
        total: by_rule.iter().map(|(_, count)| count).sum(),
        last_hour: minutes.iter().map(|minute| minute.count).sum(),
        peak,
        bars: bars.collect(),
        by_rule,
        latest: history.latest(),
    };
    page.render()
}
