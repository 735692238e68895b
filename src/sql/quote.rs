//! A *quote* is the start of a statement that stands inside another, or that is computed. It is
//! kept so that a finding can show the statement that it is about.

use super::Span;
use std::sync::Arc;

/// How much of a statement's text is kept for the audit log.
pub(crate) const KEPT_TEXT: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Quote {
    pub text: Arc<[u8]>,
    /// The statement goes on after `text`.
    pub is_cut: bool,
    /// The `standard_conforming_strings` under which it was read.
    pub conforming: bool,
    /// The body that it stands in leaves a quote open.
    pub is_unbalanced: bool,
}

impl Quote {
    pub(crate) fn new(statement: &[u8], conforming: bool) -> Self {
        Self::up_to(KEPT_TEXT, statement, conforming)
    }

    /// Where `standard_conforming_strings` is in doubt, nobody can tell what is a constant after
    /// the first backslash.
    pub(super) fn before_backslash(statement: &[u8]) -> Self {
        let end = memchr::memchr(b'\\', statement).unwrap_or(KEPT_TEXT);
        Self::up_to(end.min(KEPT_TEXT), statement, true)
    }

    fn up_to(end: usize, statement: &[u8], conforming: bool) -> Self {
        Self {
            text: statement.get(..end).unwrap_or(statement).into(),
            is_cut: statement.len() > end,
            conforming,
            is_unbalanced: false,
        }
    }
}

/// A quote, and which findings it is for: the latest within `span` that have none yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Quoted {
    pub quote: Quote,
    pub span: Span,
    /// At most this many.
    pub findings: usize,
}
