//! A statement both as the script has it and as the server would get it, and the way between them.

use super::{
    Recall, Window,
    meta_command::Dispatch,
    split::{Directive, Edit, Piece},
};
use crate::sql::Span;
use std::{borrow::Cow, iter, mem};

pub(crate) struct Statement {
    lead: usize,
    /// Its offsets are from `lead`.
    pub(super) piece: Piece,
    /// The same text, read with the other values that its variables may have.
    pub(super) alternatives: Vec<Self>,
    /// What it sends comes from elsewhere in the script.
    is_replaced: bool,
    pub(super) buffer: Buffer,
}

/// What a statement has to do with psql's previous query, which a lone `\g` runs again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Buffer {
    Untouched,
    Filled,
    Reused,
}

#[derive(Clone, Copy)]
enum Side {
    Start,
    End,
}

impl Statement {
    pub(super) fn new(lead: usize, piece: Piece) -> Self {
        Self {
            lead,
            piece,
            alternatives: Vec::new(),
            is_replaced: false,
            buffer: Buffer::Untouched,
        }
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

    /// What its meta-commands do before it is sent.
    pub(crate) fn directives(&self) -> &[Directive] {
        &self.piece.directives
    }

    pub(crate) fn buffer(&self) -> Buffer {
        self.buffer
    }

    pub(crate) fn recall(&self) -> Recall {
        match self.buffer {
            Buffer::Reused => self.piece.recall.max(Recall::LatestQuery),
            Buffer::Untouched | Buffer::Filled => self.piece.recall,
        }
    }

    /// Whether it is sure to become psql's latest query, without a look at the one before.
    pub(crate) fn supersedes_latest_query(&self) -> bool {
        self.piece.dispatch == Dispatch::Send
            && self.buffer == Buffer::Filled
            && self.stands_alone()
            && self.recall() == Recall::Nothing
    }

    /// Whether cutting it out would take away nothing but the SQL that was judged.
    pub(crate) fn stands_alone(&self) -> bool {
        self.alternatives.is_empty()
            && self.piece.directives.is_empty()
            && !self.is_replaced
            && !self.piece.is_interrupted
            && !matches!(self.piece.dispatch, Dispatch::Gset(_) | Dispatch::Gexec)
    }

    pub(super) fn readings(&self) -> impl Iterator<Item = &Self> {
        iter::once(self).chain(&self.alternatives)
    }

    /// Takes on the SQL of one of its alternatives.
    pub(crate) fn read_as(&mut self, alternative: Self) {
        self.piece.edits = alternative.piece.edits;
    }

    /// Leaves it with its first reading, and gives the others.
    pub(crate) fn take_alternatives(&mut self) -> Vec<Self> {
        mem::take(&mut self.alternatives)
    }

    /// Gives it a reading for each text. Any place in these is located at the whole statement.
    pub(super) fn send_instead(&mut self, texts: impl IntoIterator<Item = Vec<u8>>) {
        let whole = Span::new(self.piece.sql.start, self.piece.end);
        let edits = |text| vec![Edit::new(whole.start, whole.end, text)];
        let mut texts = texts.into_iter();
        let first = texts.next().unwrap_or_default();
        self.piece.reads_data &= !first.is_empty();
        self.piece.sql = whole;
        self.piece.edits = edits(first);
        self.is_replaced = true;
        let alternatives = texts.map(|text| Piece {
            sql: whole,
            end: whole.end,
            edits: edits(text),
            ..Piece::default()
        });
        self.alternatives = alternatives
            .map(|piece| Self::new(self.lead, piece))
            .collect();
    }

    pub(super) fn send_nothing(&mut self) {
        self.send_instead([]);
    }

    /// Puts SQL around what it sends.
    pub(super) fn wrap(&mut self, opening: &[u8], closing: &[u8]) {
        let Span { start, end } = self.piece.sql;
        self.piece.edits.insert(0, Edit::new(start, start, opening));
        self.piece.edits.push(Edit::new(end, end, closing));
        self.piece.reads_data = false;
        for alternative in &mut self.alternatives {
            alternative.wrap(opening, closing);
        }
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
