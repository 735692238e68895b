//! Walks a script as psql would, in constant memory: statements, backslash commands, COPY data.

use super::{
    split::{Piece, Split, Variables, split},
    window::Window,
};
use crate::sql::{InsertHead, Lexing, Span};
use anyhow::{Result, bail};
use memchr::{memchr, memmem};
use std::{borrow::Cow, io::Read};

/// Postgres rejects blanks after `\.`, but the writer meant the data to end, so what follows is judged.
const MAX_BLANKS: usize = 80;

/// Offsets here are from the start of the script.
pub(super) enum Item {
    Statement(Statement),
    /// INSERTs that differ from the latest statement, which was allowed, only in their constants.
    Repeats(Span),
    /// The rows of the latest COPY FROM STDIN, and whether a line `\.` ends them.
    Data {
        span: Span,
        is_closed: bool,
    },
}

pub(super) struct Statement {
    /// Where the comments and white space before it begin.
    pub lead: usize,
    pub piece: Piece,
}

impl Statement {
    /// From its first token through its terminator.
    pub(super) fn span(&self) -> Span {
        Span::new(self.lead + self.piece.sql.start, self.lead + self.piece.end)
    }

    /// What the server would be sent.
    pub(super) fn sql<'w>(&self, window: &'w Window) -> Cow<'w, [u8]> {
        let (text, Piece { sql, edits, .. }) = (window.tail(self.lead), &self.piece);
        if edits.is_empty() {
            return Cow::Borrowed(sql.of(text));
        }
        let (mut sent, mut from) = (Vec::new(), sql.start);
        for (span, replacement) in edits {
            sent.extend(Span::new(from, span.start).of(text));
            sent.extend(replacement);
            from = span.end;
        }
        sent.extend(Span::new(from, sql.end).of(text));
        Cow::Owned(sent)
    }

    /// A span of [`Self::sql`] as a span of the script. One that touches an edit covers all of it.
    pub(super) fn locate(&self, span: Span) -> Span {
        let place = |offset: usize, is_end: bool| {
            let (mut sent, mut from) = (0, self.piece.sql.start);
            for (edit, replacement) in &self.piece.edits {
                let start = sent + edit.start - from;
                if offset < start + usize::from(is_end) {
                    break;
                }
                (sent, from) = (start + replacement.len(), edit.end);
                if offset < sent {
                    return if is_end { edit.end } else { edit.start };
                }
            }
            from + offset - sent
        };
        Span::new(
            self.lead + place(span.start, false),
            self.lead + place(span.end, true),
        )
    }
}

pub(super) struct Script {
    pub window: Window,
    position: usize,
    variables: Variables,
    /// COPY data starts on the line after its statement; the rest of that line is still SQL.
    data_at: Option<usize>,
    /// Up to where multibyte characters have been made safe to scan.
    masked: usize,
    allowed: Option<InsertHead>,
}

impl Script {
    pub(super) fn new(reader: Box<dyn Read>) -> Self {
        Self {
            window: Window::new(reader),
            position: 0,
            variables: Variables::new(),
            data_at: None,
            masked: 0,
            allowed: None,
        }
    }

    /// Says that the latest statement was allowed, which spares judging its repeats.
    pub(super) fn allow(&mut self, statement: &Statement) {
        if statement.piece.edits.is_empty() && self.data_at.is_none() {
            self.allowed = InsertHead::of(statement.piece.sql.of(self.window.tail(statement.lead)));
        }
    }

    /// The item stays in the window until the next call.
    pub(super) fn next(&mut self, lexing: Lexing) -> Result<Option<Item>> {
        loop {
            if lexing.encoding.hides_ascii() && self.masked < self.window.end() {
                lexing.encoding.mask(self.window.tail_mut(self.position));
                self.masked = self.window.end();
            }
            let (lead, is_last) = (self.position, self.window.at_end || self.data_at.is_some());
            if let Some(head) = self.allowed.take()
                && let len @ 1.. = head.run(self.window.tail(lead), lexing.conforming)
            {
                self.position += len;
                return Ok(Some(Item::Repeats(Span::new(lead, self.position))));
            }
            let mut piece = match split(
                self.window.get(lead, self.data_at.unwrap_or(usize::MAX)),
                lexing.conforming,
                &self.variables,
            ) {
                // What follows on the line decides how a statement is cut out, and where its data starts.
                Split::Piece(piece)
                    if is_last || self.has_rest_of_line(lead + piece.end, piece.reads_data) =>
                {
                    piece
                }
                Split::Unfinished(piece) if is_last && piece.end > piece.sql.start => piece,
                Split::Unfinished(_) if is_last => {
                    return self
                        .data_at
                        .take()
                        .map(|start| self.skip_data(start))
                        .transpose();
                }
                Split::Unterminated(start) if is_last => {
                    let what = if self.window.tail(lead + start).starts_with(b"/*") {
                        "comment"
                    } else {
                        "quote"
                    };
                    let at = self.window.position(lead + start);
                    bail!(
                        "line {}, column {}: unterminated {what}; close it and run again",
                        at.line,
                        at.column
                    );
                }
                _ => {
                    self.window.advance(lead)?;
                    continue;
                }
            };
            self.position += piece.end;
            if !piece.assignments.is_empty() {
                self.variables
                    .extend(std::mem::take(&mut piece.assignments));
            }
            if piece.reads_data {
                self.data_at = Some(
                    memchr(b'\n', self.window.tail(self.position))
                        .map_or(self.window.end(), |at| self.position + at + 1),
                );
            }
            return Ok(Some(Item::Statement(Statement { lead, piece })));
        }
    }

    fn has_rest_of_line(&self, from: usize, all_of_it: bool) -> bool {
        let rest = self.window.tail(from);
        (!all_of_it && rest.len() > 1024) || memchr(b'\n', rest).is_some()
    }

    fn skip_data(&mut self, start: usize) -> Result<Item> {
        let (finder, mut from) = (memmem::Finder::new(b"\n\\."), start.saturating_sub(1));
        let (end, is_closed) = loop {
            let (rest, at_end) = (self.window.tail(from), self.window.at_end);
            let closing = finder.find_iter(rest).find_map(|at| {
                let after = rest.get(at + 3..)?;
                let blanks = after
                    .iter()
                    .take(MAX_BLANKS)
                    .take_while(|b| b" \t\r".contains(b))
                    .count();
                match after.get(blanks) {
                    Some(b'\n') => Some(at + 4 + blanks),
                    None if at_end => Some(rest.len()),
                    _ => None,
                }
            });
            match closing {
                Some(len) => break (from + len, true),
                None if at_end => break (self.window.end(), false),
                None => from = self.window.end().saturating_sub(3 + MAX_BLANKS).max(from),
            }
            self.window.advance(from)?;
        };
        self.position = end;
        Ok(Item::Data {
            span: Span::new(start, end),
            is_closed,
        })
    }
}
