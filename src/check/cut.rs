//! The bytes that go with a forbidden statement, and a script's lines without them.

use super::{
    report::Diagnostic,
    script::Statement,
    source::{Form, Source},
    window::Window,
};
use crate::sql::Span;
use anyhow::Result;
use std::io::{BufRead, BufReader};

pub(super) struct Cut {
    pub span: Span,
    pub diagnostics: Vec<Diagnostic>,
    /// The user's own object in a protected schema that this makes or changes.
    pub own_object: Option<(String, String)>,
}

/// The cut, of some in order, that holds an offset.
pub(super) fn holding(cuts: &[Cut], offset: usize) -> Option<&Cut> {
    cuts.get(cuts.partition_point(|cut| cut.span.end <= offset))
        .filter(|cut| cut.span.start <= offset)
}

/// What to cut to be rid of `removable`, a span of the statement's SQL.
pub(super) fn extent(statement: &Statement, removable: Span, window: &Window) -> Span {
    let (span, whole) = (statement.locate(removable), statement.span());
    let is_whole = removable.start == 0 && span.end == statement.lead + statement.piece.sql.end;
    let span = with_its_lines(if is_whole { whole } else { span }, window);
    let header = is_whole
        .then(|| dump_header(window.get(statement.lead, span.start)))
        .flatten();
    Span::new(span.start - header.unwrap_or(0), span.end)
}

/// A statement that has its lines to itself takes them along.
fn with_its_lines(span: Span, window: &Window) -> Span {
    let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r');
    let start = span.start
        - window
            .get(0, span.start)
            .iter()
            .rev()
            .take_while(is_blank)
            .count();
    let end = span.end + window.tail(span.end).iter().take_while(is_blank).count();
    match window.tail(end).first() {
        next @ (None | Some(b'\n')) if start == 0 || window.get(start - 1, start) == b"\n" => {
            Span::new(start, end + next.iter().len())
        }
        _ => span,
    }
}

/// The length of the comment with which pg_dump begins an entry, if `lead` ends in one.
fn dump_header(lead: &[u8]) -> Option<usize> {
    let (mut len, mut rules, mut is_named) = (0, 0, false);
    for line in lead.split_inclusive(|&byte| byte == b'\n').rev() {
        len += line.len();
        match line.trim_ascii_end() {
            b"" if rules == 0 => {}
            b"--" if rules == 0 => rules = 1,
            b"--" => return is_named.then_some(len),
            line if rules == 1
                && (line.starts_with(b"-- Name: ") || line.starts_with(b"-- Data for Name: ")) =>
            {
                is_named = true
            }
            line if rules == 1
                && (line.starts_with(b"-- TOC entry ")
                    || line.starts_with(b"-- Dependencies: ")) => {}
            _ => return None,
        }
    }
    None
}

/// A script's lines, each with what the cuts leave of it.
pub(super) struct Lines<'c> {
    reader: BufReader<Box<dyn std::io::Read>>,
    pub form: Form,
    cuts: &'c [Cut],
    offset: usize,
    line: Vec<u8>,
    kept: Vec<u8>,
}

impl<'c> Lines<'c> {
    pub(super) fn open(source: &Source, cuts: &'c [Cut]) -> Result<Self> {
        let (form, reader) = source.open(&super::progress_bar(source))?;
        Ok(Self {
            reader: BufReader::with_capacity(256 << 10, reader),
            form,
            cuts,
            offset: 0,
            line: Vec::new(),
            kept: Vec::new(),
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.line.clear();
        self.kept.clear();
        let (start, mut from) = (self.offset, 0);
        self.offset += self.reader.read_until(b'\n', &mut self.line)?;
        while let Some(Cut { span, .. }) =
            self.cuts.first().filter(|cut| cut.span.start < self.offset)
        {
            self.kept
                .extend(Span::new(from, span.start.saturating_sub(start)).of(&self.line));
            from = from.max(span.end.saturating_sub(start));
            if span.end > self.offset {
                break;
            }
            self.cuts.split_off_first();
        }
        self.kept.extend(self.line.get(from..).unwrap_or_default());
        Ok((!self.line.is_empty()).then_some((&self.line, &self.kept)))
    }
}
