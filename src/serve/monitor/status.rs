//! The status page.

use super::{
    Monitor, Overview, Vitals,
    groups::Likeness,
    lock,
    recent::{Excerpt, Tally},
    record::{Record, Treatment},
    view::{Field, Listing, View},
    watch_panel::Panel,
};
use crate::policy::{Mode, Schema};
use askama::Template;
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::SystemTime,
};

pub(super) const SCRIPT: &str = include_str!("status.js");

#[derive(Template)]
#[template(path = "status.html")]
struct Page<'a> {
    overview: &'a Overview,
    watch_panel: Panel<'a>,
    enforcing: bool,
    schemas: Vec<&'a Schema>,
    vitals: &'a Vitals,
    statements: u64,
    reload_failed: bool,
    audit_lines_lost: u64,
    notify_trouble: Option<String>,
    now: SystemTime,
    view: &'a View,
    recent: &'a Excerpt,
    listing: &'a Listing,
    /// Of all rules.
    total: u64,
    last_hour: Tally,
    /// The most findings in one minute of it.
    peak: u64,
}

/// Rounded up, so that one finding among thousands still shows.
fn percent(part: &u64, whole: &u64) -> u64 {
    (part * 100).div_ceil((*whole).max(1))
}

/// Such as `2026-01-02 03:04:05 UTC`.
pub(super) fn timestamp(time: &SystemTime) -> String {
    let rfc3339 = humantime::format_rfc3339_seconds(*time).to_string();
    rfc3339.replace('T', " ").replace('Z', " UTC")
}

/// By this the script knows a group again, wherever it has moved.
fn identity(record: &Record) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(Likeness::of(record))
}

fn or_none(name: &str) -> &str {
    if name.is_empty() { "(none)" } else { name }
}

/// In the largest unit of which there are at least two.
pub(super) fn age(time: &SystemTime, now: &SystemTime) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    let seconds = now.duration_since(*time).unwrap_or_default().as_secs();
    let (length, unit) = [(DAY, "days"), (HOUR, "h"), (MINUTE, "min")]
        .into_iter()
        .find(|(length, _)| seconds >= 2 * length)
        .unwrap_or((1, "s"));
    format!("{} {unit} ago", seconds / length)
}

fn verb(fate: &Treatment) -> &'static str {
    match fate {
        Treatment::Blocked => "refused",
        Treatment::Audited => "audited",
        Treatment::Exempt => "exempt",
    }
}

pub(super) fn render(monitor: &Monitor, vitals: &Vitals, view: &View) -> askama::Result<String> {
    let now = SystemTime::now();
    let overview = lock(&monitor.overview).clone();
    let recent = lock(&monitor.recent).excerpt(view, now);
    let tallies = || recent.minutes.iter().map(|minute| minute.tally);
    let page = Page {
        overview: &overview,
        watch_panel: Panel::new(&overview, vitals.watch.as_ref(), now),
        enforcing: overview.rules.mode == Mode::Enforce,
        schemas: overview.rules.policy.configured().collect(),
        vitals,
        statements: monitor.traffic.totals().statements,
        reload_failed: monitor.metrics.last_reload_failed(),
        audit_lines_lost: monitor.metrics.audit_lines_lost().get(),
        notify_trouble: monitor.notifier.trouble(),
        now,
        view,
        recent: &recent,
        listing: &recent.listing,
        total: recent.by_rule.iter().map(|(_, tally)| tally.total()).sum(),
        last_hour: tallies().sum(),
        peak: tallies().map(Tally::total).max().unwrap_or(0),
    };
    page.render()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, UNIX_EPOCH};

    #[test]
    fn an_age_is_given_in_one_unit() {
        for (seconds, expected) in [
            (0, "0 s ago"),
            (119, "119 s ago"),
            (120, "2 min ago"),
            (7200, "2 h ago"),
            (300_000, "3 days ago"),
        ] {
            let now = UNIX_EPOCH + Duration::from_secs(seconds);
            assert_eq!(age(&UNIX_EPOCH, &now), expected);
        }
    }
}
