//! The planned cuts as a unified diff. The change is known, so nothing is searched for.

use super::{
    cut::{Cut, Lines},
    report::printable,
    source::Source,
};
use anyhow::Result;
use std::{
    collections::VecDeque,
    io::{self, Write},
};

const CONTEXT: usize = 3;

#[derive(Default)]
struct Hunk {
    old_start: usize,
    new_start: usize,
    old_lines: usize,
    new_lines: usize,
    text: Vec<u8>,
}

impl Hunk {
    fn push(&mut self, sign: u8, line: &[u8]) {
        self.old_lines += usize::from(sign != b'+');
        self.new_lines += usize::from(sign != b'-');
        self.text.push(sign);
        self.text.extend(line);
        if !line.ends_with(b"\n") {
            self.text.extend(b"\n\\ No newline at end of file\n");
        }
    }

    /// Returns how many lines shorter the file has become.
    fn finish(
        mut self,
        trailing: impl Iterator<Item = Vec<u8>>,
        out: &mut impl Write,
    ) -> io::Result<usize> {
        trailing.for_each(|line| self.push(b' ', &line));
        writeln!(
            out,
            "@@ -{},{} +{},{} @@",
            self.old_start,
            self.old_lines,
            self.new_start - usize::from(self.new_lines == 0),
            self.new_lines
        )?;
        out.write_all(&self.text)
            .map(|()| self.old_lines - self.new_lines)
    }
}

pub(super) fn write(source: &Source, cuts: &[Cut], out: &mut impl Write) -> Result<()> {
    let name = printable(source.name.trim_start_matches('/'));
    writeln!(out, "--- a/{name}\n+++ b/{name}")?;
    let mut lines = Lines::open(source, cuts)?;
    // A UTF-8 byte order mark belongs to the first line.
    let mut mark = if lines.form.mark.len() == 3 {
        lines.form.mark
    } else {
        b""
    };
    let (mut hunk, mut unchanged, mut joined) = (None::<Hunk>, VecDeque::new(), Vec::new());
    let (mut number, mut removed) = (0, 0);
    while let Some((line, kept)) = lines.next()? {
        let [line, kept] = [line, kept].map(|text| [mark, text].concat());
        (number, mark) = (number + 1, b"");
        if line == kept && joined.is_empty() {
            unchanged.push_back(line);
            if let Some(hunk) = hunk.take_if(|_| unchanged.len() > 2 * CONTEXT) {
                removed += hunk.finish(unchanged.drain(..CONTEXT), out)?;
            }
            if hunk.is_none() && unchanged.len() > CONTEXT {
                unchanged.pop_front();
            }
            continue;
        }
        let old_start = number - unchanged.len();
        let hunk = hunk.get_or_insert_with(|| Hunk {
            old_start,
            new_start: old_start - removed,
            ..Hunk::default()
        });
        unchanged.drain(..).for_each(|line| hunk.push(b' ', &line));
        hunk.push(b'-', &line);
        joined.extend(kept);
        if joined.ends_with(b"\n") {
            hunk.push(b'+', &std::mem::take(&mut joined));
        }
    }
    if let Some(mut hunk) = hunk {
        if !joined.is_empty() {
            hunk.push(b'+', &joined);
        }
        hunk.finish(unchanged.into_iter().take(CONTEXT), out)?;
    }
    Ok(out.flush()?)
}
