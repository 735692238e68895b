//! A finding with its place in a file: all that any format needs, once the window has moved on.

use crate::{
    check::{
        script::{Excerpt, Position, Window},
        source::Source,
    },
    policy::Finding,
    sql::Span,
};

/// What became of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// No fix was asked for.
    Found,
    /// `--fix` does not remove it.
    Left,
    Removed,
}

pub(crate) struct Diagnostic {
    pub(super) file: String,
    pub(super) finding: Finding,
    pub(super) start: Position,
    pub(super) end: Position,
    pub(super) excerpt: Excerpt,
}

impl Diagnostic {
    /// `span` is where the finding stands in the script.
    pub(crate) fn new(source: &Source, finding: Finding, span: Span, window: &mut Window) -> Self {
        let start = window.position(span.start);
        Self {
            file: source.name().to_owned(),
            finding,
            start,
            end: start.after(window.get(span.start, span.end)),
            excerpt: window.excerpt(span),
        }
    }

    pub(super) fn title(&self) -> String {
        format!("{} is not allowed", self.finding.summary)
    }

    /// The whole story, for a format that has room for one message only.
    pub(super) fn advice(&self, outcome: Outcome) -> String {
        let prefix = match outcome {
            Outcome::Found | Outcome::Left => "",
            Outcome::Removed => "Removed: ",
        };
        format!("{prefix}{}. {}", self.title(), self.finding.remedy)
    }
}
