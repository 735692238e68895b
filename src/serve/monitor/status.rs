//! The status page.

use super::{
    Overview, Vitals,
    groups::Group,
    recent::{Minute, Recent, Tally},
    record::Treatment,
    watch_panel::Panel,
};
use crate::policy::{Mode, Rule, Schema};
use askama::Template;
use std::time::SystemTime;

#[derive(Template)]
#[template(path = "status.html")]
struct Page<'a> {
    overview: &'a Overview,
    watch_panel: Panel<'a>,
    enforcing: bool,
    schemas: Vec<&'a Schema>,
    vitals: &'a Vitals,
    statements: u64,
    notify_trouble: Option<String>,
    now: SystemTime,
    since: SystemTime,
    /// All findings since then.
    total: u64,
    last_hour: Tally,
    /// The most findings in one of `minutes`.
    peak: u64,
    minutes: Vec<Minute>,
    by_rule: Vec<(Rule, Tally)>,
    groups: Vec<&'a Group>,
}

/// Rounded up, so that one finding among thousands still shows.
fn percent(part: &u64, whole: &u64) -> u64 {
    (part * 100).div_ceil((*whole).max(1))
}

fn timestamp(time: &SystemTime) -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_seconds(*time)
}

/// In the largest unit of which there are at least two.
fn age(time: &SystemTime, now: &SystemTime) -> String {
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

pub(super) fn render(
    overview: &Overview,
    vitals: &Vitals,
    recent: &Recent,
    statements: u64,
    notify_trouble: Option<String>,
) -> askama::Result<String> {
    let now = SystemTime::now();
    let minutes = recent.last_hour(now);
    let tallies = || minutes.iter().map(|minute| minute.tally);
    let by_rule = recent.by_rule();
    let page = Page {
        overview,
        watch_panel: Panel::new(overview, vitals.watch.as_ref()),
        enforcing: overview.rules.mode == Mode::Enforce,
        schemas: overview.rules.policy.configured().collect(),
        vitals,
        statements,
        notify_trouble,
        now,
        since: recent.since(),
        total: by_rule.iter().map(|(_, tally)| tally.total()).sum(),
        last_hour: tallies().sum(),
        peak: tallies().map(Tally::total).max().unwrap_or(0),
        minutes,
        by_rule,
        groups: recent.groups(),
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
