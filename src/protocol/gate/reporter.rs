//! Turns the guard's findings, and the backstop's errors, into reports that may be logged.

use crate::{
    policy::{Finding, Policy, Rule, backstop},
    protocol::{
        Outcome, Report, Rules,
        wire::{Body, tag::field},
    },
    session::{Batch, KEPT_TEXT},
    sql::{Lexing, Span, display, redact},
};

/// The longest statement in a report, in bytes.
const LOGGED_TEXT: usize = 1024;
const LOGGED_FINDINGS: usize = 100;
const LOGGED_SUMMARY_CHARACTERS: usize = 256;
const LONGEST_CHARACTER: usize = 4;
const LONGEST_NAME: usize = 63;

/// The text that findings are about.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The message's own, into which their spans point.
    Message(&'a [u8]),
    /// What was kept of a prepared statement, if anything.
    Kept(&'a [u8]),
}

impl<'a> Source<'a> {
    pub(super) fn text(self) -> &'a [u8] {
        match self {
            Self::Message(text) | Self::Kept(text) => text,
        }
    }

    fn statement(self, finding: &Finding) -> &'a [u8] {
        match self {
            Self::Message(text) => finding.statement.of(text),
            Self::Kept(text) => text,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Reporter {
    server_pid: u32,
    /// The start of the latest statement that went on, in case the backstop refuses it.
    latest_text: Vec<u8>,
    latest_batch: Batch,
}

impl Reporter {
    pub(super) fn set_server_pid(&mut self, pid: u32) {
        self.server_pid = pid;
    }

    #[inline]
    pub(super) fn remember(&mut self, text: &[u8], batch: Batch) {
        let start = text.get(..KEPT_TEXT / 2).unwrap_or(text);
        self.latest_text.clear();
        self.latest_text.extend_from_slice(start);
        self.latest_batch = batch;
    }

    pub(super) fn report(
        &self,
        outcome: Outcome,
        findings: Vec<Finding>,
        source: Source,
        style: Style,
    ) -> Report {
        let with_statement = |finding| {
            let statement = style.loggable(source.statement(&finding));
            (finding, statement)
        };
        Report {
            outcome,
            findings: findings
                .into_iter()
                .take(LOGGED_FINDINGS)
                .map(with_statement)
                .collect(),
            server_pid: self.server_pid,
        }
    }

    /// A report of this error of the server's, if it is a refusal by the backstop.
    pub(super) fn backstop(
        &self,
        error: Body,
        batch: Batch,
        policy: &Policy,
        style: Style,
    ) -> Option<Report> {
        let findings = vec![backstop_finding(error, policy)?];
        let text: &[u8] = if self.latest_batch == batch {
            &self.latest_text
        } else {
            b""
        };
        Some(self.report(
            Outcome::BlockedByBackstop,
            findings,
            Source::Kept(text),
            style,
        ))
    }
}

/// The backstop names its rule in the error's constraint field. Anyone can raise such an error,
/// so only labels that the policy has are believed.
fn backstop_finding(error: Body, policy: &Policy) -> Option<Finding> {
    let detail = error
        .field(field::DETAIL)?
        .strip_prefix(backstop::DETAIL.as_bytes())?;
    let rule = Rule::from_name(error.field(field::CONSTRAINT)?)?;
    let claimed = error.field(field::SCHEMA)?;
    let (_, schema) = policy
        .labels()
        .find(|(known, schema)| *known == rule && schema.as_bytes() == claimed)?;
    let detail = display(detail);
    let summary = detail.split(" (rule ").next()?;
    let summary = summary.chars().take(LOGGED_SUMMARY_CHARACTERS).collect();
    let table = error
        .field(field::TABLE)
        .filter(|table| (1..=LONGEST_NAME).contains(&table.len()))
        .map(|table| display(table).into_owned());
    let object = match &table {
        Some(table) => format!("{schema}.{table}"),
        None => schema.to_owned(),
    };
    Some(Finding {
        schema: schema.to_owned(),
        object,
        table,
        ..Finding::bare(rule, summary, Span::default())
    })
}

/// How a statement is written into a report.
#[derive(Clone, Copy)]
pub(super) enum Style {
    Verbatim,
    /// Without its constants, which takes knowing where they end.
    Redacted(Lexing),
}

impl Style {
    pub(super) fn new(rules: &Rules, lexing: Lexing) -> Self {
        if rules.redact {
            Self::Redacted(lexing)
        } else {
            Self::Verbatim
        }
    }

    fn loggable(self, statement: &[u8]) -> String {
        let mut start = Vec::new();
        match self {
            Self::Redacted(lexing) => redact(statement, lexing.conforming, LOGGED_TEXT, &mut start),
            Self::Verbatim => start.extend(statement.iter().take(LOGGED_TEXT + LONGEST_CHARACTER)),
        }
        let mut text = display(&start).into_owned();
        if text.len() > LOGGED_TEXT {
            text.truncate(text.floor_char_boundary(LOGGED_TEXT - '…'.len_utf8()));
            text.push('…');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(rule: &str, schema: &str) -> Option<Finding> {
        let detail = "realtime-guard backstop does not allow dropping it (rule x). Remedy.";
        let body = format!("D{detail}\0n{rule}\0s{schema}\0tmessages\0\0");
        backstop_finding(Body(body.as_bytes()), &Policy::default())
    }

    #[test]
    fn an_error_of_the_backstop_is_believed_only_with_the_policys_labels() {
        let believed = finding("drop-object", "realtime").unwrap();
        assert_eq!(believed.object, "realtime.messages");
        assert_eq!(believed.summary, "dropping it");
        assert_eq!(finding("made-up", "realtime"), None);
        assert_eq!(finding("drop-object", "public"), None);
    }

    #[test]
    fn a_long_statement_is_cut_between_characters() {
        let logged = Style::Verbatim.loggable("é".repeat(LOGGED_TEXT).as_bytes());
        assert_eq!(logged, "é".repeat(510) + "…");
    }
}
