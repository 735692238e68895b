//! Passes over the rows that follow a COPY FROM STDIN, without keeping them.

use super::Window;
use crate::sql::Span;
use anyhow::Result;
use memchr::memmem;

/// A line `\.` ends the data.
const END_MARKER: &[u8] = b"\\.";

/// Postgres rejects blanks after the marker. But the writer meant the data to end, so what follows
/// is judged.
const MAX_BLANKS: usize = 80;

pub(crate) struct CopyData {
    /// The rows and their end marker.
    pub span: Span,
    /// Without a marker, the data runs to the end of the script.
    pub has_end_marker: bool,
}

/// `start` is the start of a line.
pub(super) fn skip(window: &mut Window, start: usize) -> Result<CopyData> {
    let finder = memmem::Finder::new(END_MARKER);
    // A CR alone ends the rows only if it ended the statement's line. Otherwise it is data.
    let line_ends: &[u8] = match window.get(start.saturating_sub(1), start) {
        b"\r" => b"\r\n",
        _ => b"\n",
    };
    let mut from = start;
    loop {
        let end = finder
            .find_iter(window.tail(from))
            .map(|at| from + at)
            .filter(|&at| matches!(window.get(at - 1, at), [byte] if line_ends.contains(byte)))
            .find_map(|at| end_of_blank_line(window, at + END_MARKER.len(), line_ends));
        if end.is_some() || window.at_end() {
            return Ok(CopyData {
                span: Span::new(start, end.unwrap_or(window.end())),
                has_end_marker: end.is_some(),
            });
        }
        // The window may end in the middle of the marker's line.
        from = from.max(window.end().saturating_sub(END_MARKER.len() + MAX_BLANKS));
        window.advance(from)?;
    }
}

/// Past the end of the line, if only blanks stand between `from` and there.
fn end_of_blank_line(window: &Window, from: usize, line_ends: &[u8]) -> Option<usize> {
    let rest = window.tail(from);
    let blanks = rest
        .iter()
        .take(MAX_BLANKS)
        .take_while(|byte| b" \t\r".contains(byte) && !line_ends.contains(byte))
        .count();
    match rest.get(blanks) {
        Some(byte) if line_ends.contains(byte) => Some(from + blanks + 1),
        None if window.at_end() => Some(window.end()),
        _ => None,
    }
}
