//! A summary for a terminal, with the verdict last.

use super::{
    logs::Logs,
    summary::{Sender, Statement, Summary},
};
use crate::{
    serve::monitor::{DIRECT_FINDINGS, record::Treatment},
    text::{counted, printable},
};
use humantime::format_rfc3339_seconds as time;

pub(super) fn render(summary: &Summary, logs: &Logs) -> String {
    let mut lines = Vec::from_iter(summary.statements.iter().flat_map(entry));
    let allowable = summary.statements.iter().filter(|it| it.config.is_some());
    if let Some(config) = summary.config.as_ref().filter(|_| allowable.count() > 1) {
        lines
            .push("To allow all that can be allowed, replace these keys in the config:".to_owned());
        lines.extend(indented(config));
        lines.push(String::new());
    }
    let files = counted(summary.files, "file");
    lines.push(match logs.period {
        Some((first, last)) => format!(
            "Read {files}, with findings from {} to {}.",
            time(first),
            time(last)
        ),
        None => format!("Read {files}, with no findings."),
    });
    for file in logs.files.iter().filter(|it| it.damaged_lines > 0) {
        let damaged = counted(file.damaged_lines, "damaged line");
        lines.push(format!("Passed over {damaged} in {}.", file.path.display()));
    }
    if summary.left_out > 0 {
        let findings = counted(summary.left_out, "more finding");
        lines.push(format!(
            "{findings} came in too many different statements to list."
        ));
    }
    if summary.blocked > 0 {
        lines.push(format!(
            "Refused already: {}.",
            counted(summary.blocked, "message")
        ));
    }
    lines.push(format!(
        "Direct connections are not in these logs. {DIRECT_FINDINGS}"
    ));
    lines.push(if summary.safe_to_enforce {
        "Safe to enforce for the guard's clients: nothing was let through that would be refused."
            .to_owned()
    } else if summary.audited == 0 {
        let unread = counted(logs.failures.len(), "file");
        format!("No verdict: {unread} could not be read.")
    } else {
        format!(
            "Not safe to enforce, unless you want these refused: audit mode let {} through.",
            counted(summary.audited, "message")
        )
    });
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn entry(statement: &Statement) -> Vec<String> {
    let heading = match statement.outcome {
        Treatment::Audited => "Would be refused",
        Treatment::Blocked | Treatment::Exempt => "Refused",
    };
    let when = match statement.count {
        1 => format!("once, at {}", time(statement.last)),
        count => format!(
            "{count} times, {} to {}",
            time(statement.first),
            time(statement.last)
        ),
    };
    let mut lines = vec![format!("{heading}: {when}")];
    lines.extend(
        statement
            .statement
            .lines()
            .map(|line| format!("  | {line}")),
    );
    for cause in &statement.findings {
        lines.push(format!("  rule {} {}", cause.rule.name(), cause.object));
    }
    lines.extend(statement.senders.iter().map(sender));
    if let Some(config) = &statement.config {
        lines.push("  To allow it, replace these keys in the config:".to_owned());
        lines.extend(indented(config));
    }
    lines.push(String::new());
    lines
}

fn indented(config: &str) -> impl Iterator<Item = String> {
    let lines = config.lines().filter(|it| !it.is_empty());
    lines.map(|line| format!("    {line}"))
}

fn sender(Sender { who, count }: &Sender) -> String {
    let mut line = format!("  by {} on {}", who.role, who.database);
    if !who.application_name.is_empty() {
        line += &format!(" with {}", who.application_name);
    }
    if let Some(actor) = who.actor {
        line += &format!(", claiming to be {actor}");
    }
    format!("{line}: {}", counted(*count, "time"))
}
