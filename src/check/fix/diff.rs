//! A plan as a unified diff. The change is known, so nothing is searched for.

use super::{Edits, lines::Lines};
use crate::{check::source::Source, text::printable};
use anyhow::Result;
use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
};

/// How many unchanged lines are shown on either side of a change.
const CONTEXT: usize = 3;

/// Writes nothing if the plan changes nothing.
pub(crate) fn diff(source: &Source, plan: &Edits, out: &mut impl Write) -> Result<()> {
    if plan.cuts().is_empty() {
        return Ok(());
    }
    let name = printable(source.name().trim_start_matches('/'));
    writeln!(out, "--- a/{name}\n+++ b/{name}")?;
    let text = source.open()?;
    // The diff is never UTF-16. Any other byte order mark belongs to the first line.
    let mut mark = if text.form.is_utf16() {
        b""
    } else {
        text.form.byte_order_mark()
    };
    let mut lines = Lines::new(text.reader, plan);
    let mut hunks = Hunks::default();
    while let Some(line) = lines.next()? {
        let mark = mem::take(&mut mark);
        hunks.line([mark, line.whole].concat(), [mark, line.kept].concat(), out)?;
    }
    hunks.finish(out)?;
    Ok(out.flush()?)
}

/// Groups the changed lines into hunks, and writes each when it is complete.
#[derive(Default)]
struct Hunks {
    open: Option<Hunk>,
    /// The unchanged lines since the last change that a hunk may yet show.
    context: VecDeque<Vec<u8>>,
    /// A new line so far. A cut that takes a line end joins what is left of two lines.
    new_line: Vec<u8>,
    lines_read: usize,
    /// How many lines shorter the written hunks make the file.
    lines_removed: usize,
}

impl Hunks {
    fn line(&mut self, whole: Vec<u8>, kept: Vec<u8>, out: &mut impl Write) -> io::Result<()> {
        self.lines_read += 1;
        if whole == kept && self.new_line.is_empty() {
            return self.unchanged(whole, out);
        }
        self.changed(&whole, &kept);
        Ok(())
    }

    fn unchanged(&mut self, line: Vec<u8>, out: &mut impl Write) -> io::Result<()> {
        self.context.push_back(line);
        if self.context.len() > 2 * CONTEXT {
            self.close(out)?;
        }
        if self.open.is_none() && self.context.len() > CONTEXT {
            self.context.pop_front();
        }
        Ok(())
    }

    fn changed(&mut self, whole: &[u8], kept: &[u8]) {
        let old_start = self.lines_read - self.context.len();
        let hunk = self.open.get_or_insert_with(|| Hunk {
            old_start,
            new_start: old_start - self.lines_removed,
            ..Hunk::default()
        });
        for line in self.context.drain(..) {
            hunk.push(Sign::Context, &line);
        }
        hunk.push(Sign::Removed, whole);
        self.new_line.extend(kept);
        if self.new_line.ends_with(b"\n") {
            hunk.push(Sign::Added, &mem::take(&mut self.new_line));
        }
    }

    fn close(&mut self, out: &mut impl Write) -> io::Result<()> {
        let Some(mut hunk) = self.open.take() else {
            return Ok(());
        };
        for line in self.context.drain(..CONTEXT.min(self.context.len())) {
            hunk.push(Sign::Context, &line);
        }
        self.lines_removed += hunk.old_lines - hunk.new_lines;
        hunk.write(out)
    }

    fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        if let Some(hunk) = &mut self.open
            && !self.new_line.is_empty()
        {
            hunk.push(Sign::Added, &self.new_line);
        }
        self.close(out)
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Sign {
    Context = b' ',
    Removed = b'-',
    Added = b'+',
}

#[derive(Default)]
struct Hunk {
    old_start: usize,
    new_start: usize,
    old_lines: usize,
    new_lines: usize,
    text: Vec<u8>,
}

impl Hunk {
    fn push(&mut self, sign: Sign, line: &[u8]) {
        self.old_lines += usize::from(sign != Sign::Added);
        self.new_lines += usize::from(sign != Sign::Removed);
        self.text.push(sign as u8);
        self.text.extend(line);
        if !line.ends_with(b"\n") {
            self.text.extend(b"\n\\ No newline at end of file\n");
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        // An empty range is named by the line before it.
        let new_start = self.new_start - usize::from(self.new_lines == 0);
        writeln!(
            out,
            "@@ -{},{} +{new_start},{} @@",
            self.old_start, self.old_lines, self.new_lines
        )?;
        out.write_all(&self.text)
    }
}
