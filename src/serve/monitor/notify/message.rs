//! What is posted: a text for people, and the same facts as fields. Add to those, and change none.

use super::{
    changes::{Change, Event, Problems},
    findings::{Entry, Untold},
};
use crate::{
    serve::monitor::{DIRECT_FINDINGS, record::Record},
    text::{counted, printable},
};
use serde::Serialize;
use std::time::SystemTime;

const FORMAT_VERSION: u32 = 1;
/// Of the findings, and again of the watch's changes.
const MOST_LISTED: usize = 6;
const MOST_CHARACTERS: usize = 200;

#[derive(Serialize)]
struct Finding {
    event: &'static str,
    #[serde(flatten)]
    record: Record,
}

#[derive(Serialize)]
pub(super) struct Message {
    version: u32,
    #[serde(with = "crate::serve::monitor::record::rfc3339")]
    time: SystemTime,
    findings: Vec<Finding>,
    findings_left_out: u64,
    watch: Vec<Change>,
    watch_left_out: usize,
    lost_messages: u64,
}

#[derive(Serialize)]
struct Body<'a> {
    text: String,
    /// Keeps Slack from making a link of a name such as `public.events`.
    parse: &'static str,
    unfurl_links: bool,
    #[serde(flatten)]
    message: &'a Message,
}

impl Message {
    pub(super) fn new(untold: Untold, mut watch: Vec<Change>, lost_messages: u64) -> Self {
        let mut entries = untold.entries.into_iter();
        let finding = |Entry { is_new, record }| Finding {
            event: if is_new { "new" } else { "repeat" },
            record,
        };
        Self {
            version: FORMAT_VERSION,
            time: SystemTime::now(),
            findings: entries.by_ref().take(MOST_LISTED).map(finding).collect(),
            findings_left_out: untold.left_out + entries.map(|it| it.record.count).sum::<u64>(),
            watch_left_out: watch.drain(watch.len().min(MOST_LISTED)..).count(),
            watch,
            lost_messages,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.watch.is_empty() && self.findings_left_out == 0
    }

    pub(super) fn body(&self) -> Vec<u8> {
        let body = Body {
            text: self.text(),
            parse: "none",
            unfurl_links: false,
            message: self,
        };
        serde_json::to_vec(&body).unwrap_or_default()
    }

    fn text(&self) -> String {
        let tally = |what, count: u64| (count > 0).then(|| format!("{what}: {count}."));
        let mut lines = vec!["realtime-guard:".to_owned()];
        lines.extend(self.watch.iter().map(change_line));
        let more_changes = self.watch_left_out as u64;
        lines.extend(tally("More changes that the watch saw", more_changes));
        lines.extend(self.findings.iter().map(finding_line));
        lines.extend(tally("More findings", self.findings_left_out));
        let lost = self.lost_messages;
        lines.extend(tally("Earlier messages that could not be sent", lost));
        lines.join("\n")
    }
}

fn finding_line(Finding { event, record }: &Finding) -> String {
    let outcome = record.outcome;
    let again = if *event == "repeat" { " again" } else { "" };
    let what = match record.count {
        count if record.varied => {
            format!("{} {outcome}, the latest", counted(count, "more finding"))
        }
        1 => format!("A change was {outcome}{again}"),
        count => format!("A change was {outcome}{again}, {count} times"),
    };
    let detail = |label, text: &str| match text.trim() {
        "" => String::new(),
        text => format!("{label} {}", code(text)),
    };
    [
        format!("{what}: {}", record.rule.name()),
        detail(" on", &record.object),
        detail(" by", &record.role),
        detail(" in", &record.database),
        detail(" with", &record.application_name),
        detail(", claimed by", record.actor.as_deref().unwrap_or_default()),
        detail(":", &record.statement),
    ]
    .concat()
}

fn change_line(change: &Change) -> String {
    let place = change.database.as_deref().map_or("the server".into(), code);
    let example = |problems: &Problems| match problems.count - 1 {
        0 => code(&problems.summary),
        more => format!("{} and {more} more of its kind", code(&problems.summary)),
    };
    match &change.event {
        Event::Problem(problems) => format!("Problem in {place}: {}", example(problems)),
        Event::Cleared(problems) => format!("Cleared in {place}: {}", example(problems)),
        Event::CannotLook { cause } => format!("The watch cannot look at {place}: {}", code(cause)),
        Event::LooksAgain => format!("The watch can look at {place} again."),
        Event::DirectFindings { count } => {
            format!(
                "Findings of the backstop on direct connections to {place}: {count}. {DIRECT_FINDINGS}"
            )
        }
    }
}

/// Users' text as a span of code on one line, in which neither Slack nor Mattermost reads markup.
/// Both read `<!channel>` and `<url|label>` even there. A space of no width breaks up what they
/// might take for a bare mention or address.
fn code(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    let line = printable(&words.join(" "));
    let mut span = String::from("`");
    for character in line.chars().take(MOST_CHARACTERS) {
        match character {
            '&' => span.push_str("&amp;"),
            '<' => span.push_str("&lt;"),
            '>' => span.push_str("&gt;"),
            '`' => span.push('\''),
            '@' => span.push_str("@\u{200b}"),
            other => span.push(other),
        }
    }
    if line.is_empty() || line.chars().count() > MOST_CHARACTERS {
        span.push('…');
    }
    let span = span.replace("://", ":\u{200b}//");
    span.replace("www.", "www\u{200b}.") + "`"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_makes_no_mention_link_or_markup() {
        for (text, expected) in [
            ("<!channel> &lt;", "`&lt;!channel&gt; &amp;lt;`"),
            ("` @all\n\n# *a* ```", "`' @\u{200b}all # *a* '''`"),
            ("[a](http://b)", "`[a](http:\u{200b}//b)`"),
            ("a\u{2028}b\u{1b}", "`a b\\u{1b}`"),
            (" ", "`…`"),
        ] {
            assert_eq!(code(text), expected);
        }
        assert_eq!(code(&"é".repeat(999)), format!("`{}…`", "é".repeat(200)));
    }

    #[test]
    fn fifty_databases_make_one_short_message() {
        let change = |number: u32| Change {
            database: Some(number.to_string()),
            event: Event::LooksAgain,
        };
        let text = Message::new(Untold::default(), (0..50).map(change).collect(), 0).text();
        assert_eq!(text.lines().count(), 8);
        assert!(text.ends_with("More changes that the watch saw: 44."));
    }
}
