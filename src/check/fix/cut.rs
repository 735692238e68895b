//! A cut is a span that `--fix` removes: a forbidden statement, and the bytes that go with it.

use crate::{
    check::{
        report::Diagnostic,
        script::{Statement, Window},
    },
    policy::{Finding, Policy},
    sql::{Span, display, is_word_byte},
};

pub(super) struct Cut {
    pub span: Span,
    /// The findings that go with it. COPY data has none.
    pub diagnostics: Vec<Diagnostic>,
    /// What this makes or changes, if that is the user's.
    pub own_object: Option<OwnObject>,
}

/// The user's own object in a protected schema: one that the schema's `objects` do not list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OwnObject {
    pub schema: String,
    /// The first word of its name, in lower case.
    pub word: String,
}

impl OwnObject {
    pub(super) fn of(finding: &Finding, policy: &Policy) -> Option<Self> {
        let name = finding.name?;
        let is_listed = policy
            .configured()
            .any(|schema| schema.name == finding.schema && schema.lists(&name));
        if is_listed {
            return None;
        }
        let first_word = name.bytes().split(|&byte| !is_word_byte(byte)).next()?;
        Some(Self {
            schema: finding.schema.clone(),
            word: display(first_word).to_ascii_lowercase(),
        })
    }
}

/// What to cut to be rid of `removable`, a span of the statement's SQL.
pub(super) fn extent(statement: &Statement, removable: Span, window: &Window) -> Span {
    if !statement.is_covered_by(removable) {
        return with_its_lines(statement.locate(removable), window);
    }
    let span = with_its_lines(statement.span(), window);
    let header_len = dump_header_len(window.get(statement.lead(), span.start));
    Span::new(span.start - header_len.unwrap_or(0), span.end)
}

/// A statement that has its lines to itself takes them along.
fn with_its_lines(span: Span, window: &Window) -> Span {
    let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t');
    let before = window.get(0, span.start).iter().rev();
    let start = span.start - before.take_while(is_blank).count();
    let end = span.end + window.tail(span.end).iter().take_while(is_blank).count();
    // In a file with mixed line ends, a lone CR never takes the place of an LF, nor the reverse.
    let line_end_len = match (window.get(start.saturating_sub(1), start), window.tail(end)) {
        (b"" | b"\n", [b'\r', b'\n', ..]) => 2,
        (b"" | b"\n", [b'\n', ..]) => 1,
        (b"\r", [b'\r', b'\n', ..]) => return span,
        (b"" | b"\r", [b'\r', ..]) => 1,
        (b"" | b"\n" | b"\r", []) => 0,
        _ => return span,
    };
    Span::new(start, end + line_end_len)
}

/// The length of the comment with which pg_dump begins an entry, if `lead` ends in one:
///
/// ```text
/// --
/// -- TOC entry 215 (class 1259 OID 16385)
/// -- Name: messages; Type: TABLE; Schema: realtime; Owner: postgres
/// --
/// ```
pub(super) fn dump_header_len(lead: &[u8]) -> Option<usize> {
    const BORDER: &[u8] = b"--";
    let mut len = 0;
    let mut upwards = lead
        .split_inclusive(|&byte| byte == b'\n')
        .rev()
        .inspect(|line| len += line.len())
        .map(<[u8]>::trim_ascii_end);
    if upwards.find(|line| !line.is_empty())? != BORDER {
        return None;
    }
    let mut is_named = false;
    loop {
        let line = upwards.next()?;
        if line == BORDER {
            return is_named.then_some(len);
        }
        if line.starts_with(b"-- Name: ") || line.starts_with(b"-- Data for Name: ") {
            is_named = true;
        } else if !line.starts_with(b"-- TOC entry ") && !line.starts_with(b"-- Dependencies: ") {
            return None;
        }
    }
}
