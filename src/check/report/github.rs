//! `--format github`: the workflow commands that GitHub Actions shows as annotations.

use super::{Diagnostic, Failure, Outcome};

pub(super) fn annotation(diagnostic: &Diagnostic, outcome: Outcome) -> String {
    let Diagnostic { start, end, .. } = diagnostic;
    let level = match outcome {
        Outcome::Found | Outcome::Left(_) => "error",
        Outcome::Removed => "notice",
    };
    let file = escape_property(&diagnostic.file);
    let mut place = format!("file={file},line={},endLine={}", start.line, end.line);
    // GitHub takes columns only within one line.
    if start.line == end.line {
        place += &format!(",col={},endColumn={}", start.column, end.column);
    }
    let rule = diagnostic.finding.rule.name();
    let message = escape_message(&diagnostic.advice(outcome));
    format!("::{level} {place},title=realtime-guard {rule}::{message}\n")
}

pub(super) fn failure(failure: &Failure) -> String {
    let file = escape_property(&failure.file);
    let message = escape_message(&failure.message);
    format!("::error file={file},title=realtime-guard::{message}\n")
}

/// GitHub undoes these escapes and no others, so this is not percent-encoding.
fn escape_message(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
