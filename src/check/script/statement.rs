//! A statement both as the script has it and as the server would get it, and the way between them.

use super::{Window, split::Piece};
use crate::sql::Span;
use std::borrow::Cow;

pub(crate) struct Statement {
    lead: usize,
    /// Its offsets are from `lead`.
    piece: Piece,
}

#[derive(Clone, Copy)]
enum Side {
    Start,
    End,
}

impl Statement {
    pub(super) fn new(lead: usize, piece: Piece) -> Self {
        Self { lead, piece }
    }

    /// Where the comments and white space before it begin.
    pub(crate) fn lead(&self) -> usize {
        self.lead
    }

    /// From its first token through its terminator.
    pub(crate) fn span(&self) -> Span {
        Span::new(self.lead + self.piece.sql.start, self.lead + self.piece.end)
    }

    /// Whether COPY data follows it in the script.
    pub(crate) fn reads_data(&self) -> bool {
        self.piece.reads_data
    }

    /// Whether psql opens a new session before sending it.
    pub(crate) fn reconnects(&self) -> bool {
        self.piece.reconnects
    }

    pub(super) fn is_sent_as_written(&self) -> bool {
        self.piece.edits.is_empty()
    }

    /// What the server would be sent.
    pub(crate) fn sql<'w>(&self, window: &'w Window) -> Cow<'w, [u8]> {
        let text = window.tail(self.lead);
        if self.is_sent_as_written() {
            return Cow::Borrowed(self.piece.sql.of(text));
        }
        let mut sent = Vec::new();
        let mut from = self.piece.sql.start;
        for edit in &self.piece.edits {
            sent.extend(Span::new(from, edit.span.start).of(text));
            sent.extend(&edit.replacement);
            from = edit.span.end;
        }
        sent.extend(Span::new(from, self.piece.sql.end).of(text));
        Cow::Owned(sent)
    }

    /// Whether a span of [`Self::sql`] is all of it.
    pub(crate) fn is_covered_by(&self, span: Span) -> bool {
        span.start == 0 && self.place(span.end, Side::End) == self.piece.sql.end
    }

    /// A span of [`Self::sql`] as a span of the script. One that touches an edit covers all of it.
    pub(crate) fn locate(&self, span: Span) -> Span {
        Span::new(
            self.lead + self.place(span.start, Side::Start),
            self.lead + self.place(span.end, Side::End),
        )
    }

    /// An offset in [`Self::sql`] as an offset in the piece.
    fn place(&self, offset: usize, side: Side) -> usize {
        // One and the same place, just past the latest edit, in each of the two texts.
        let mut sent = 0;
        let mut written = self.piece.sql.start;
        for edit in &self.piece.edits {
            let replacement_start = sent + edit.span.start - written;
            let is_before = match side {
                Side::Start => offset < replacement_start,
                Side::End => offset <= replacement_start,
            };
            if is_before {
                break;
            }
            sent = replacement_start + edit.replacement.len();
            written = edit.span.end;
            if offset < sent {
                return match side {
                    Side::Start => edit.span.start,
                    Side::End => edit.span.end,
                };
            }
        }
        written + offset - sent
    }
}
