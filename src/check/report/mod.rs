//! Writes findings as they are found, in the chosen format, and counts them.

mod diagnostic;
mod document;
mod github;
mod json;
mod sarif;
#[cfg(test)]
mod tests;
mod text;

use super::{
    Action,
    source::{Failure, Source},
};
pub(super) use diagnostic::{Diagnostic, Outcome};
use document::Document;
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Github,
    Sarif,
}

/// A format, with what it must remember between findings.
enum Writer {
    Text,
    Json(Document),
    Github,
    Sarif(Document),
}

#[derive(Default)]
struct Counts {
    checked_files: usize,
    excluded_files: usize,
    /// Reported, and still in the files.
    found: usize,
    removed: usize,
    /// Shown by a diff, in place of being reported.
    removable: usize,
}

pub(super) struct Reporter<W> {
    writer: Writer,
    out: W,
    counts: Counts,
}

impl<W: Write> Reporter<W> {
    /// Writes nothing yet, so that an early failure leaves no half of a report.
    pub(super) fn new(format: Format, out: W) -> io::Result<Self> {
        let writer = match format {
            Format::Text => Writer::Text,
            Format::Json => Writer::Json(Document::new(&json::Report::outline(&[]), "findings")?),
            Format::Github => Writer::Github,
            Format::Sarif => Writer::Sarif(Document::new(&sarif::Log::outline(&[]), "results")?),
        };
        Ok(Self {
            writer,
            out,
            counts: Counts::default(),
        })
    }

    pub(super) fn write(&mut self, diagnostic: &Diagnostic, outcome: Outcome) -> io::Result<()> {
        let entry = match &mut self.writer {
            Writer::Text => text::entry(diagnostic, outcome),
            Writer::Json(document) => document.entry(&json::Entry::new(diagnostic, outcome))?,
            Writer::Github => github::annotation(diagnostic, outcome),
            Writer::Sarif(document) => document.entry(&sarif::Entry::new(diagnostic, outcome))?,
        };
        match outcome {
            Outcome::Found | Outcome::Left(_) => self.counts.found += 1,
            Outcome::Removed => self.counts.removed += 1,
        }
        self.out.write_all(entry.as_bytes())
    }

    /// Counts findings that a diff has shown.
    pub(super) fn count_removable(&mut self, count: usize) {
        self.counts.removable += count;
    }

    /// Counts a file that did not fail.
    pub(super) fn count_file(&mut self, source: &Source) {
        if source.is_excluded() {
            self.counts.excluded_files += 1;
        } else {
            self.counts.checked_files += 1;
        }
    }

    /// Says whether nothing forbidden is left.
    pub(super) fn finish(mut self, action: Action, failures: &[Failure]) -> io::Result<bool> {
        let ending = match self.writer {
            Writer::Text => text::summary(&self.counts, action),
            Writer::Json(document) => document.ending(&json::Report::outline(failures))?,
            Writer::Sarif(document) => document.ending(&sarif::Log::outline(failures))?,
            Writer::Github => failures.iter().map(github::failure).collect(),
        };
        self.out.write_all(ending.as_bytes())?;
        self.out.flush()?;
        Ok(self.counts.found + self.counts.removable == 0)
    }
}
