//! The part of a stream that is in memory, and the line and column of any place in it.

use crate::sql::{Span, display};
use anyhow::{Result, ensure};
use memchr::{memchr_iter, memchr2, memrchr2};
use std::io::Read;

/// The least that is read at once.
const BLOCK: usize = 256 << 10;
const MAX_STATEMENT: usize = 1 << 30;

/// How much of a long line is shown on either side of a finding, in bytes.
const CONTEXT: usize = 160;

/// Both count from 1, the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    /// Where `text` ends, if it starts here.
    pub(crate) fn after(self, text: &[u8]) -> Self {
        match memrchr2(b'\n', b'\r', text) {
            Some(last) => Self {
                line: self.line + line_ends(text),
                column: 1 + characters(text.get(last + 1..).unwrap_or_default()),
            },
            None => Self {
                line: self.line,
                column: self.column + characters(text),
            },
        }
    }
}

/// A line ends in LF, CRLF or CR.
fn line_ends(text: &[u8]) -> usize {
    let lone_returns = memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + lone_returns.count()
}

fn characters(text: &[u8]) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        display(text).chars().count()
    }
}

/// The first line of a span, and what stands around it on that line.
pub(crate) struct Excerpt {
    pub before: String,
    pub marked: String,
    pub after: String,
}

/// An offset whose position is known, so that lines can be counted on from it.
#[derive(Clone, Copy)]
struct Landmark {
    offset: usize,
    position: Position,
}

/// All offsets are from the start of the stream.
pub(crate) struct Window {
    reader: Box<dyn Read>,
    block: usize,
    bytes: Vec<u8>,
    at_end: bool,
    /// The first byte in memory.
    start: Landmark,
    /// The place last asked for. Places are asked for nearly in order.
    latest: Landmark,
}

impl Window {
    pub(crate) fn new(reader: Box<dyn Read>) -> Self {
        let start = Landmark {
            offset: 0,
            position: Position { line: 1, column: 1 },
        };
        Self {
            reader,
            block: BLOCK,
            bytes: Vec::new(),
            at_end: false,
            start,
            latest: start,
        }
    }

    /// A window whose first read ends after `block` bytes.
    #[cfg(test)]
    pub(super) fn over(text: &str, block: usize) -> Self {
        Self {
            block,
            ..Self::new(Box::new(std::io::Cursor::new(text.to_owned())))
        }
    }

    /// Past the last byte in memory.
    pub(super) fn end(&self) -> usize {
        self.start.offset + self.bytes.len()
    }

    /// Whether the stream has no more to read.
    pub(super) fn at_end(&self) -> bool {
        self.at_end
    }

    /// As much of a span as is in memory.
    pub(crate) fn get(&self, start: usize, end: usize) -> &[u8] {
        let start = start.saturating_sub(self.start.offset);
        let end = end.min(self.end()).saturating_sub(self.start.offset);
        Span::new(start, end).of(&self.bytes)
    }

    pub(crate) fn tail(&self, start: usize) -> &[u8] {
        self.get(start, usize::MAX)
    }

    pub(super) fn tail_mut(&mut self, start: usize) -> &mut [u8] {
        let start = start.saturating_sub(self.start.offset);
        self.bytes.get_mut(start..).unwrap_or_default()
    }

    /// Lets go of what lies well before `keep`, and reads more. It reads as much as it keeps, so
    /// scanning a long statement again after each call takes linear time.
    pub(super) fn advance(&mut self, keep: usize) -> Result<()> {
        let offset = self.context_start(keep);
        let position = self.position(offset);
        self.bytes.drain(..offset - self.start.offset);
        self.start = Landmark { offset, position };
        ensure!(
            self.bytes.len() < MAX_STATEMENT,
            "line {}: a statement is larger than the 1 GiB that Postgres accepts; \
             look for an unclosed quote",
            position.line
        );
        let wanted = self.block.max(self.bytes.len());
        self.bytes.reserve_exact(wanted);
        let mut more = self.reader.by_ref().take(wanted as u64);
        self.at_end = more.read_to_end(&mut self.bytes)? < wanted;
        Ok(())
    }

    /// The earliest byte that an excerpt at `offset` may show.
    fn context_start(&self, offset: usize) -> usize {
        self.character_start(offset.saturating_sub(CONTEXT).max(self.start.offset))
    }

    /// The start of the UTF-8 character, or the CRLF, that holds `offset`.
    fn character_start(&self, offset: usize) -> usize {
        let continues = |at| matches!(self.tail(at), [0x80..=0xbf, ..]) || self.splits_line_end(at);
        let earliest = offset.saturating_sub(3).max(self.start.offset);
        (earliest..=offset)
            .rfind(|&at| !continues(at))
            .unwrap_or(offset)
    }

    fn splits_line_end(&self, offset: usize) -> bool {
        self.get(offset.saturating_sub(1), offset + 1) == b"\r\n"
    }

    pub(crate) fn position(&mut self, offset: usize) -> Position {
        let offset = offset - usize::from(self.splits_line_end(offset));
        let from = if self.latest.offset <= offset {
            self.latest
        } else {
            self.start
        };
        let position = from.position.after(self.get(from.offset, offset));
        self.latest = Landmark { offset, position };
        position
    }

    pub(crate) fn excerpt(&self, span: Span) -> Excerpt {
        let before = self.get(self.context_start(span.start), span.start);
        let line_start = memrchr2(b'\n', b'\r', before).map_or(0, |at| at + 1);
        let before = before.get(line_start..).unwrap_or_default();

        let rest = self.get(span.start, self.character_start(span.start + 2 * CONTEXT));
        let line_end = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let rest = rest.get(..line_end).unwrap_or_default().trim_ascii_end();
        let (marked, after) = rest.split_at(span.len().min(rest.len()));
        Excerpt {
            before: display(before).into_owned(),
            marked: display(marked).into_owned(),
            after: display(after).into_owned(),
        }
    }
}
