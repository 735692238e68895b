//! A finding with its place in a file: all that any format needs, once the window has moved on.

use crate::{
    check::{
        Fix,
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
    /// The fixes up to this one do not remove it.
    Left(Fix),
    Removed,
}

pub(crate) struct Diagnostic {
    pub(super) file: String,
    pub(super) finding: Finding,
    fix: Fix,
    pub(super) start: Position,
    pub(super) end: Position,
    pub(super) excerpt: Excerpt,
}

impl Diagnostic {
    /// `span` is where the finding stands in the script.
    pub(crate) fn new(
        source: &Source,
        finding: Finding,
        fix: Fix,
        span: Span,
        window: &mut Window,
    ) -> Self {
        let start = window.position(span.start);
        Self {
            file: source.name().to_owned(),
            finding,
            fix,
            start,
            end: start.after(window.get(span.start, span.end)),
            excerpt: window.excerpt(span),
        }
    }

    pub(super) fn title(&self) -> String {
        format!("{} is not allowed", self.finding.summary)
    }

    pub(super) fn fix(&self, outcome: Outcome) -> Fix {
        match outcome {
            // It was spared, as a helper is that a remaining statement calls.
            Outcome::Left(reach) if self.fix <= reach => Fix::Manual,
            _ => self.fix,
        }
    }

    /// Which flag removes it, if any does.
    pub(super) fn fix_note(&self, outcome: Outcome) -> &'static str {
        match self.fix(outcome) {
            Fix::Safe => "--fix removes this statement",
            Fix::Unsafe => {
                "--fix leaves this, because it may be your own work; adding --unsafe-fixes \
                removes it, unless another statement needs it"
            }
            Fix::Manual => {
                "--fix leaves this, even with --unsafe-fixes, because other work would go with it"
            }
        }
    }

    /// The whole story, for a format that has room for one message only.
    pub(super) fn advice(&self, outcome: Outcome) -> String {
        let story = format!("{}. {}", self.title(), self.finding.remedy);
        match outcome {
            Outcome::Found | Outcome::Left(_) => format!("{story} {}.", self.fix_note(outcome)),
            Outcome::Removed => format!("Removed: {story}"),
        }
    }
}
