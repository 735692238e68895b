//! `--format text`: diagnostics for a terminal, with the marked source and the remedy.

use super::{Counts, Diagnostic, Outcome};
use crate::check::{Action, script::Position};
use crate::text::{counted, printable};
use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

pub(super) fn entry(diagnostic: &Diagnostic, outcome: Outcome) -> String {
    match outcome {
        Outcome::Found | Outcome::Left(_) => {
            annotated(diagnostic, diagnostic.fix_note(outcome)) + "\n\n"
        }
        Outcome::Removed => removal(diagnostic) + "\n",
    }
}

fn annotated(diagnostic: &Diagnostic, note: &str) -> String {
    let finding = &diagnostic.finding;
    let Position { line, column } = diagnostic.start;
    let file = printable(&diagnostic.file);
    let before = printable(&diagnostic.excerpt.before);
    let marked = printable(&diagnostic.excerpt.marked);
    let after = printable(&diagnostic.excerpt.after);

    let mark = AnnotationKind::Primary
        .span(before.len()..before.len() + marked.len())
        .label(printable(&finding.message()));
    let snippet = Snippet::source(format!("{before}{marked}{after}"))
        .line_start(line)
        .annotation(mark);
    let title = Level::ERROR
        .primary_title(printable(&diagnostic.title()))
        .id(finding.rule.name());
    let group = if before.chars().count() + 1 == column {
        title.element(snippet.path(file))
    } else {
        // The excerpt of a long line has lost its start, and with it the column.
        let origin = Origin::path(file).line(line).char_column(column);
        title.element(origin).element(snippet)
    };
    let group = group
        .element(Level::HELP.message(finding.remedy))
        .element(Level::NOTE.message(note));
    Renderer::styled().render(&[group])
}

fn removal(diagnostic: &Diagnostic) -> String {
    let Diagnostic { file, finding, .. } = diagnostic;
    let Position { line, column } = diagnostic.start;
    printable(&format!(
        "removed {file}:{line}:{column}: {} [{}]",
        finding.summary,
        finding.rule.name()
    ))
}

pub(super) fn summary(counts: &Counts, action: Action) -> String {
    let findings = |count| counted(count, "finding");
    let left = counts.found;
    let result = match action {
        Action::Report => findings(left),
        Action::Fix => format!("{} removed, {left} left", findings(counts.removed)),
        Action::Diff => {
            let removable = findings(counts.removable);
            format!("--fix would remove {removable} and leave {left}")
        }
    };
    let files = counted(counts.checked_files, "file");
    match counts.excluded_files {
        0 => format!("Checked {files}: {result}.\n"),
        excluded => format!("Checked {files} ({excluded} excluded): {result}.\n"),
    }
}
