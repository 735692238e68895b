//! The part of a stream that is in memory, and the line and column of any place in it.

use crate::sql::{Span, display};
use anyhow::{Result, ensure};
use memchr::{memchr, memchr_iter, memrchr};
use std::io::Read;

const BLOCK: usize = 256 << 10;
const MAX_STATEMENT: usize = 1 << 30;

/// How much of a long line is shown on either side of a finding, in bytes.
const CONTEXT: usize = 160;

/// Both count from 1, the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub(super) fn after(self, text: &[u8]) -> Self {
        let width = |text: &[u8]| {
            if text.is_ascii() {
                text.len()
            } else {
                display(text).chars().count()
            }
        };
        match memrchr(b'\n', text) {
            Some(last) => Self {
                line: self.line + memchr_iter(b'\n', text).count(),
                column: 1 + width(text.get(last + 1..).unwrap_or_default()),
            },
            None => Self {
                column: self.column + width(text),
                ..self
            },
        }
    }
}

/// All offsets are from the start of the stream.
pub(super) struct Window {
    reader: Box<dyn Read>,
    bytes: Vec<u8>,
    base: usize,
    pub at_end: bool,
    /// Places are asked for nearly in order, so lines are counted on from the latest.
    known: (usize, Position),
    first: Position,
}

impl Window {
    pub(super) fn new(reader: Box<dyn Read>) -> Self {
        let first = Position { line: 1, column: 1 };
        Self {
            reader,
            bytes: Vec::new(),
            base: 0,
            at_end: false,
            known: (0, first),
            first,
        }
    }

    pub(super) fn end(&self) -> usize {
        self.base + self.bytes.len()
    }

    /// As much of a span as is in memory.
    pub(super) fn get(&self, start: usize, end: usize) -> &[u8] {
        Span::new(
            start.saturating_sub(self.base),
            end.min(self.end()).saturating_sub(self.base),
        )
        .of(&self.bytes)
    }

    pub(super) fn tail(&self, start: usize) -> &[u8] {
        self.get(start, usize::MAX)
    }

    pub(super) fn tail_mut(&mut self, start: usize) -> &mut [u8] {
        self.bytes
            .get_mut(start.saturating_sub(self.base)..)
            .unwrap_or_default()
    }

    /// Lets go of what lies well before `keep`, and reads more. It reads as much as it keeps, so
    /// scanning a long statement again after each call takes linear time.
    pub(super) fn advance(&mut self, keep: usize) -> Result<()> {
        let keep = self.character_start(keep.saturating_sub(CONTEXT).max(self.base));
        self.first = self.position(keep);
        self.bytes.drain(..keep - self.base);
        self.base = keep;
        ensure!(
            self.bytes.len() < MAX_STATEMENT,
            "line {}: a statement is larger than the 1 GiB that Postgres accepts; look for an unclosed quote",
            self.first.line
        );
        let wanted = BLOCK.max(self.bytes.len());
        self.bytes.reserve_exact(wanted);
        self.at_end = self
            .reader
            .by_ref()
            .take(wanted as u64)
            .read_to_end(&mut self.bytes)?
            < wanted;
        Ok(())
    }

    fn character_start(&self, offset: usize) -> usize {
        (offset.saturating_sub(3).max(self.base)..=offset)
            .rev()
            .find(|&at| self.tail(at).first().is_none_or(|byte| byte & 0xc0 != 0x80))
            .unwrap_or(offset)
    }

    pub(super) fn position(&mut self, offset: usize) -> Position {
        let (from, position) = if self.known.0 <= offset {
            self.known
        } else {
            (self.base, self.first)
        };
        self.known = (offset, position.after(self.get(from, offset)));
        self.known.1
    }

    /// The first line of a span: what stands before it, in it and after it.
    pub(super) fn excerpt(&self, span: Span) -> [String; 3] {
        let before = self.get(
            self.character_start(span.start.saturating_sub(CONTEXT).max(self.base)),
            span.start,
        );
        let before = before
            .get(memrchr(b'\n', before).map_or(0, |at| at + 1)..)
            .unwrap_or_default();
        let rest = self.get(span.start, self.character_start(span.start + 2 * CONTEXT));
        let rest = rest
            .get(..memchr(b'\n', rest).unwrap_or(rest.len()))
            .unwrap_or_default()
            .trim_ascii_end();
        let (marked, after) = rest.split_at(span.len().min(rest.len()));
        [before, marked, after].map(|text| display(text).into_owned())
    }
}
