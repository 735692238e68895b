//! Turns the guard's findings, and the backstop's, into reports that may be logged.

use crate::{
    policy::Finding,
    protocol::{Outcome, Report, Rules},
    session::{Batch, KEPT_TEXT},
    sql::{Lexing, display, redact},
};

/// The longest statement in a report, in bytes.
const LOGGED_TEXT: usize = 1024;
const LOGGED_FINDINGS: usize = 100;
const LONGEST_CHARACTER: usize = 4;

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

    /// A report of what the backstop has found in a message of this batch.
    pub(super) fn backstop(
        &self,
        outcome: Outcome,
        finding: Finding,
        batch: Batch,
        style: Style,
    ) -> Report {
        let text: &[u8] = if self.latest_batch == batch {
            &self.latest_text
        } else {
            b""
        };
        self.report(outcome, vec![finding], Source::Kept(text), style)
    }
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

    #[test]
    fn a_long_statement_is_cut_between_characters() {
        let logged = Style::Verbatim.loggable("é".repeat(LOGGED_TEXT).as_bytes());
        assert_eq!(logged, "é".repeat(510) + "…");
    }
}
