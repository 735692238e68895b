//! Findings in each output format, written as they are found.

use super::{
    Action,
    source::Source,
    window::{Position, Window},
};
use crate::{
    policy::{Finding, Rule},
    sql::Span,
};
use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde_json::{Value, json};
use std::{
    fmt::Write as _,
    io::{self, Write},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Github,
    Sarif,
}

pub(super) struct Diagnostic {
    file: String,
    finding: Finding,
    start: Position,
    end: Position,
    excerpt: [String; 3],
}

impl Diagnostic {
    pub(super) fn new(source: &Source, finding: Finding, span: Span, window: &mut Window) -> Self {
        let start = window.position(span.start);
        Self {
            file: source.name.clone(),
            finding,
            start,
            end: start.after(window.get(span.start, span.end)),
            excerpt: window.excerpt(span),
        }
    }

    fn title(&self) -> String {
        format!("{} is not allowed", self.finding.summary)
    }

    fn advice(&self) -> String {
        format!("{}. {}", self.title(), self.finding.rule.remedy())
    }

    fn text(&self, was_left: bool) -> String {
        let [before, marked, after] = self.excerpt.each_ref().map(|part| printable(part));
        let (file, line) = (printable(&self.file), format!("{before}{marked}{after}"));
        let snippet = Snippet::source(line)
            .line_start(self.start.line)
            .annotation(
                AnnotationKind::Primary
                    .span(before.len()..before.len() + marked.len())
                    .label(printable(&self.finding.message())),
            );
        let report = Level::ERROR
            .primary_title(printable(&self.title()))
            .id(self.finding.rule.name());
        // The excerpt of a long line has lost its start, and with it the column.
        let report = if before.chars().count() + 1 == self.start.column {
            report.element(snippet.path(file))
        } else {
            report
                .element(
                    Origin::path(file)
                        .line(self.start.line)
                        .char_column(self.start.column),
                )
                .element(snippet)
        };
        let left = was_left.then(|| {
            Level::NOTE.message("--fix leaves this, because removing it could lose your own work")
        });
        Renderer::styled().render(&[report
            .element(Level::HELP.message(self.finding.rule.remedy()))
            .elements(left)])
    }

    fn json(&self, removed: bool) -> Value {
        let Self {
            file,
            finding,
            start,
            end,
            ..
        } = self;
        json!({
            "file": file, "line": start.line, "column": start.column, "end_line": end.line, "end_column": end.column,
            "rule": finding.rule.name(), "schema": finding.schema, "object": finding.object,
            "message": finding.message(), "summary": self.title(), "remedy": finding.rule.remedy(), "removed": removed,
        })
    }

    fn github(&self, removed: bool) -> String {
        let data = |text: &str| {
            text.replace('%', "%25")
                .replace('\r', "%0D")
                .replace('\n', "%0A")
        };
        let file = data(&self.file).replace(':', "%3A").replace(',', "%2C");
        let (level, prefix) = if removed {
            ("notice", "Removed: ")
        } else {
            ("error", "")
        };
        let (start, end) = (self.start, self.end);
        // GitHub takes columns only within one line.
        let columns = if start.line == end.line {
            format!(",col={},endColumn={}", start.column, end.column)
        } else {
            String::new()
        };
        format!(
            "::{level} file={file},line={},endLine={}{columns},title=realtime-guard {}::{prefix}{}",
            start.line,
            end.line,
            self.finding.rule.name(),
            data(&self.advice())
        )
    }

    fn sarif(&self, removed: bool) -> Value {
        let mut uri = String::from(if self.file.starts_with('/') {
            "file://"
        } else {
            ""
        });
        for byte in self.file.bytes() {
            if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
                uri.push(char::from(byte));
            } else {
                let _ = write!(uri, "%{byte:02X}");
            }
        }
        let region = json!({ "startLine": self.start.line, "startColumn": self.start.column, "endLine": self.end.line, "endColumn": self.end.column });
        // In a SARIF message, brackets make links and braces make placeholders.
        let text = self
            .advice()
            .replace('[', "\\[")
            .replace(']', "\\]")
            .replace('{', "{{")
            .replace('}', "}}");
        json!({
            "ruleId": self.finding.rule.name(), "level": if removed { "note" } else { "error" },
            "message": { "text": if removed { format!("Removed: {text}") } else { text } },
            "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": region } }],
        })
    }
}

/// Text from a file must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}")
}

pub(super) struct Reporter {
    format: Format,
    out: Box<dyn Write>,
    found: usize,
    removed: usize,
    /// Findings that a diff has shown instead.
    pub removable: usize,
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Reporter {
    pub(super) fn new(format: Format, out: Box<dyn Write>) -> Self {
        Self {
            format,
            out,
            found: 0,
            removed: 0,
            removable: 0,
        }
    }

    pub(super) fn found(&mut self, diagnostic: &Diagnostic, was_left: bool) -> io::Result<()> {
        self.write(diagnostic, false, || diagnostic.text(was_left) + "\n")?;
        self.found += 1;
        Ok(())
    }

    pub(super) fn removed(&mut self, diagnostic: &Diagnostic) -> io::Result<()> {
        let Diagnostic {
            file,
            start,
            finding,
            ..
        } = diagnostic;
        self.write(diagnostic, true, || {
            printable(&format!(
                "removed {file}:{}:{}: {} [{}]",
                start.line,
                start.column,
                finding.summary,
                finding.rule.name()
            ))
        })?;
        self.removed += 1;
        Ok(())
    }

    fn write(
        &mut self,
        diagnostic: &Diagnostic,
        removed: bool,
        text: impl FnOnce() -> String,
    ) -> io::Result<()> {
        let lead = if self.found + self.removed == 0 {
            self.opening()
        } else {
            ",".into()
        };
        let entry = match self.format {
            Format::Text => text() + "\n",
            Format::Github => diagnostic.github(removed) + "\n",
            Format::Json => format!("{lead}\n{}", diagnostic.json(removed)),
            Format::Sarif => format!("{lead}\n{}", diagnostic.sarif(removed)),
        };
        self.out.write_all(entry.as_bytes())
    }

    /// A JSON document up to its list of findings.
    fn opening(&self) -> String {
        if self.format != Format::Sarif {
            return r#"{"version":1,"findings":["#.into();
        }
        let rules: Vec<_> = Rule::all().map(|rule| json!({ "id": rule.name(), "shortDescription": { "text": rule.name() }, "help": { "text": rule.remedy() } })).collect();
        let tool = json!({ "driver": { "name": "realtime-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
        format!(
            r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{{"tool":{tool},"columnKind":"unicodeCodePoints","results":["#
        )
    }

    /// Says whether nothing forbidden is left.
    pub(super) fn finish(mut self, files: usize, action: Action) -> io::Result<bool> {
        let opening = if self.found + self.removed == 0 {
            self.opening()
        } else {
            String::new()
        };
        let (files, found) = (counted(files, "file"), self.found);
        match (self.format, action) {
            (Format::Json, _) => writeln!(self.out, "{opening}\n]}}"),
            (Format::Sarif, _) => writeln!(self.out, "{opening}\n]}}]}}"),
            (Format::Github, _) => Ok(()),
            (_, Action::Report) => {
                writeln!(self.out, "Checked {files}: {}.", counted(found, "finding"))
            }
            (_, Action::Fix) => writeln!(
                self.out,
                "Checked {files}: {} removed, {found} left.",
                counted(self.removed, "finding")
            ),
            (_, Action::Diff) => writeln!(
                self.out,
                "Checked {files}: --fix would remove {} and leave {found}.",
                counted(self.removable, "finding")
            ),
        }?;
        self.out.flush().map(|()| found + self.removable == 0)
    }
}
