//! Streams a script's lines, each with what a plan leaves of it.

use super::{Edits, cut::Cut};
use crate::sql::Span;
use std::io::{self, BufRead, BufReader, Read};

const BLOCK: usize = 256 << 10;

/// Each part has its line end, if there is one.
pub(super) struct Line<'l> {
    pub whole: &'l [u8],
    pub kept: &'l [u8],
}

pub(super) struct Lines<'p> {
    reader: BufReader<Box<dyn Read>>,
    /// The cuts that do not yet lie behind.
    cuts: &'p [Cut],
    /// Where the next line starts.
    offset: usize,
    whole: Vec<u8>,
    kept: Vec<u8>,
}

impl<'p> Lines<'p> {
    pub(super) fn new(reader: Box<dyn Read>, plan: &'p Edits) -> Self {
        Self {
            reader: BufReader::with_capacity(BLOCK, reader),
            cuts: plan.cuts(),
            offset: 0,
            whole: Vec::new(),
            kept: Vec::new(),
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.whole.clear();
        let start = self.offset;
        self.offset += self.reader.read_until(b'\n', &mut self.whole)?;
        if self.whole.is_empty() {
            return Ok(None);
        }
        self.cut_line(Span::new(start, self.offset));
        Ok(Some(Line {
            whole: &self.whole,
            kept: &self.kept,
        }))
    }

    fn cut_line(&mut self, line: Span) {
        let in_line = |offset: usize| offset.saturating_sub(line.start);
        self.kept.clear();
        let mut from = 0;
        while let Some(cut) = self.cuts.first().filter(|cut| cut.span.start < line.end) {
            let before_cut = Span::new(from, in_line(cut.span.start));
            self.kept.extend(before_cut.of(&self.whole));
            from = from.max(in_line(cut.span.end));
            if cut.span.end > line.end {
                break;
            }
            self.cuts.split_off_first();
        }
        self.kept.extend(self.whole.get(from..).unwrap_or_default());
    }
}
