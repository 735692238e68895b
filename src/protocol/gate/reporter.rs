//! Turns the guard's findings, and the backstop's, into reports that may be logged.

use crate::{
    policy::Finding,
    protocol::{Evidence, Outcome, Report, Rules, settings::Settings},
    session::Batch,
    sql::{Charset, Ident, KEPT_TEXT, Lexing, Object, Quote, Quotes, redact, sender},
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ptr,
};

/// The longest statement in a report, in bytes.
const LOGGED_TEXT: usize = 1024;
const LOGGED_FINDINGS: usize = 100;

type Entry = (Finding, Evidence);

/// The text that findings are about.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The message's own, into which their spans point, and how it was read.
    Message(&'a [u8], Lexing),
    /// What was kept of a prepared statement.
    Kept(&'a Quote),
}

impl<'a> Source<'a> {
    #[inline]
    pub(super) fn text(self) -> &'a [u8] {
        self.whole().bytes
    }

    #[inline]
    fn whole(self) -> Text<'a> {
        match self {
            Self::Message(bytes, lexing) => Text {
                bytes,
                is_cut: false,
                conforming: lexing.conforming,
            },
            Self::Kept(quote) => Text {
                bytes: &quote.text,
                is_cut: quote.is_cut,
                conforming: quote.conforming,
            },
        }
    }

    fn statement(self, finding: &'a Finding) -> Text<'a> {
        match (&finding.quote, self) {
            (Some(quote), _) | (None, Self::Kept(quote)) => Self::Kept(quote).whole(),
            (None, Self::Message(text, lexing)) => {
                Self::Message(finding.statement.of(text), lexing).whole()
            }
        }
    }
}

/// A [`Quote`] that is borrowed, and may be of any length.
#[derive(Clone, Copy)]
struct Text<'a> {
    bytes: &'a [u8],
    is_cut: bool,
    conforming: bool,
}

/// The start of the latest statement that went on, in case the backstop refuses it.
#[derive(Debug, Default)]
struct Latest {
    text: Vec<u8>,
    is_cut: bool,
    conforming: bool,
    batch: Batch,
}

#[derive(Debug, Default)]
pub(super) struct Reporter {
    server_pid: u32,
    latest: Latest,
}

impl Reporter {
    pub(super) fn set_server_pid(&mut self, pid: u32) {
        self.server_pid = pid;
    }

    #[inline]
    pub(super) fn remember(&mut self, source: Source, batch: Batch) {
        let whole = source.whole();
        let start = whole.bytes.get(..KEPT_TEXT / 2).unwrap_or(whole.bytes);
        self.latest.text.clear();
        self.latest.text.extend_from_slice(start);
        self.latest.is_cut = whole.is_cut || start.len() < whole.bytes.len();
        self.latest.conforming = whole.conforming;
        self.latest.batch = batch;
    }

    pub(super) fn report(
        &self,
        outcome: Outcome,
        findings: Vec<Finding>,
        source: Source,
        style: Style,
    ) -> Report {
        let whole = source.whole();
        let actor = sender(whole.bytes, whole.is_cut, whole.conforming, style.charset);
        let quotes = match source {
            Source::Message(text, lexing) => Quotes::of_message(text, lexing.conforming),
            Source::Kept(_) => Quotes::Unknown,
        };
        // A statement may be as long as the message, so each is read once for all its findings.
        let mut statements = HashMap::new();
        let with_evidence = |mut finding: Finding| {
            let text = source.statement(&finding);
            let quotes = match &finding.quote {
                Some(quote) if quote.is_unbalanced => Quotes::Unbalanced,
                _ => quotes,
            };
            let statement = statements
                .entry(ptr::from_ref(text.bytes))
                .or_insert_with(|| style.statement(text, quotes));
            let evidence = Evidence {
                statement: statement.clone(),
                actor: actor.clone(),
                count: 1 + finding.unlisted,
                varied: finding.unlisted > 0,
            };
            if let Some(object) = &finding.named {
                finding.object = style.object(object, &finding.schema);
            }
            (finding, evidence)
        };
        let entries = findings.into_iter().map(with_evidence).collect();
        Report {
            outcome,
            findings: capped(without_repeats(entries)),
            continues: false,
            server_pid: self.server_pid,
        }
    }

    /// A report of what the backstop has found in a message of this batch.
    pub(super) fn backstop(
        &self,
        outcome: Outcome,
        finding: Finding,
        batch: Batch,
        style: Style,
    ) -> Report {
        let latest = &self.latest;
        let quote = if latest.batch == batch {
            Quote {
                is_cut: latest.is_cut,
                ..Quote::new(&latest.text, latest.conforming)
            }
        } else {
            Quote::new(b"", true)
        };
        self.report(outcome, vec![finding], Source::Kept(&quote), style)
    }
}

/// Like findings become one with a count, apart from the first, which stands for the message.
fn without_repeats(entries: Vec<Entry>) -> Vec<Entry> {
    let mut distinct = Vec::<Entry>::new();
    let mut places = HashMap::new();
    for (finding, evidence) in entries {
        let likeness = (
            distinct.is_empty(),
            evidence.varied,
            finding.rule,
            finding.object.clone(),
            finding.relief.clone(),
            evidence.statement.clone(),
        );
        let place = *places.entry(likeness).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some((_, earlier)) => earlier.count += evidence.count,
            None => distinct.push((finding, evidence)),
        }
    }
    distinct
}

/// Keeps the first entry of each rule, then of each object and allowance, then others. What finds
/// no room becomes one entry for each rule, with a count.
fn capped(entries: Vec<Entry>) -> Vec<Entry> {
    let mut rules = HashSet::new();
    let mut changes = HashSet::new();
    let mut ranks = Vec::new();
    for (place, (finding, _)) in entries.iter().enumerate() {
        let is_known_rule = !rules.insert(finding.rule);
        let is_known_change = !changes.insert((finding.rule, &finding.object, &finding.relief));
        ranks.push((is_known_rule, is_known_change, place));
    }
    let mut best_first = ranks.clone();
    best_first.sort_unstable();
    let first_cut = best_first.get(LOGGED_FINDINGS);

    let mut kept = Vec::new();
    let mut cut = BTreeMap::<_, Entry>::new();
    for (rank, (finding, mut evidence)) in ranks.iter().zip(entries) {
        if first_cut.is_none_or(|first_cut| rank < first_cut) {
            kept.push((finding, evidence));
            continue;
        }
        if let Some((_, earlier)) = cut.get(&finding.rule) {
            evidence.count += earlier.count;
            evidence.varied = true;
        }
        cut.insert(finding.rule, (finding, evidence));
    }
    kept.extend(cut.into_values());
    kept
}

/// How a client's text is written into a report.
#[derive(Clone, Copy)]
pub(super) struct Style {
    redacts: bool,
    charset: Charset,
}

impl Style {
    pub(super) fn new(rules: &Rules, settings: &Settings) -> Self {
        Self {
            redacts: rules.redact,
            charset: settings.charset(),
        }
    }

    fn statement(self, statement: Text, quotes: Quotes) -> String {
        // Decoding may shorten the text, so more is taken than will be shown.
        let mut start = Vec::new();
        let mut is_cut = statement.is_cut;
        if self.redacts {
            let quotes = match quotes {
                Quotes::Unknown if is_cut => Quotes::Cut,
                known => known,
            };
            is_cut |= redact(
                statement.bytes,
                statement.conforming,
                quotes,
                KEPT_TEXT,
                &mut start,
            );
        } else {
            start.extend(statement.bytes.iter().take(KEPT_TEXT + 1));
        }
        let mut text = self.charset.decode(&start);
        if text.len() > LOGGED_TEXT || is_cut || start.len() > KEPT_TEXT {
            text.truncate(text.floor_char_boundary(LOGGED_TEXT - '…'.len_utf8()));
            text.push('…');
        }
        text
    }

    /// The name of the protected schema may come from the policy, which is in UTF-8.
    fn object(self, object: &Object, protected: &str) -> String {
        let name = |name: Ident| {
            if name.is_computed() || name.is(protected) {
                name.to_string()
            } else {
                self.charset.decode(name.bytes())
            }
        };
        let names = object.schema.into_iter().chain([object.name]);
        names.map(name).collect::<Vec<_>>().join(".")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_statement_is_cut_between_characters() {
        let style = Style {
            redacts: false,
            charset: Charset::default(),
        };
        let text = "é".repeat(LOGGED_TEXT);
        let logged = style.statement(
            Source::Message(text.as_bytes(), Lexing::default()).whole(),
            Quotes::Unknown,
        );
        assert_eq!(logged, "é".repeat(510) + "…");
    }
}
