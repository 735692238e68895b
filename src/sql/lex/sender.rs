//! What a message's comments say of who sent it.

use super::{Charset, Kind, Scanner, Span};
use percent_encoding::percent_decode_str;

/// The tags that name a sender, in the order that they are shown. Those that differ from one
/// request to the next, such as `traceparent`, `date` and `route`, would split up its findings.
const TAGS: [&str; 8] = [
    "source",
    "user",
    "application",
    "app_name",
    "service",
    "job",
    "controller",
    "action",
];

/// Those that Studio appends to a query as lines, such as `-- source: dashboard`.
const LINE_TAGS: [&str; 2] = ["source", "user"];

/// In bytes.
const LONGEST_VALUE: usize = 80;
const LONGEST_SENDER: usize = 256;
const LONGEST_COMMENT: usize = 4096;

/// The latest value of each of [`TAGS`].
#[derive(Default)]
struct Claims([Option<String>; TAGS.len()]);

/// Such as `source: dashboard, user: 42`. `is_cut` says that `text` is only a message's start.
pub(crate) fn sender(
    text: &[u8],
    is_cut: bool,
    conforming: bool,
    charset: Charset,
) -> Option<String> {
    let mut claims = Claims::default();
    let mut scanner = Scanner::new(text, conforming);
    let mut previous_end = 0;
    let mut query_end = 0;
    loop {
        let token = scanner.token();
        for comment in comments(Span::new(previous_end, token.span.start).of(text)) {
            if let Some(pairs) = comment.strip_prefix(b"/*") {
                claims.read_sqlcommenter(&charset.decode(pairs));
            }
        }
        previous_end = token.span.end;
        match token.kind {
            Kind::End => break,
            Kind::Punct(b';') => {}
            _ => query_end = token.span.end,
        }
    }
    for comment in comments(text.get(query_end..).unwrap_or_default()) {
        if let Some(line) = comment.strip_prefix(b"--")
            && (!is_cut || line.last().is_some_and(is_line_break))
        {
            claims.read_line(&charset.decode(line));
        }
    }
    claims.summary()
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The comments in a text that has only white space and semicolons besides.
fn comments(mut gap: &[u8]) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        gap = gap.get(gap.iter().position(|byte| b"-/".contains(byte))?..)?;
        let end = if gap.starts_with(b"--") {
            let line_break = gap.iter().position(is_line_break);
            line_break.map_or(gap.len(), |at| at + 1)
        } else {
            Scanner::new(gap, true).comment_end(0)?
        };
        gap.split_off(..end)
    });
    all.filter(|comment| comment.len() <= LONGEST_COMMENT)
}

impl Claims {
    fn read_line(&mut self, line: &str) {
        if let Some((tag, value)) = line.trim().split_once(':')
            && LINE_TAGS.contains(&tag)
        {
            self.set(tag, value);
        }
    }

    /// `tag='value',tag='value'*/`, with the values URL-encoded.
    fn read_sqlcommenter(&mut self, pairs: &str) {
        for pair in pairs.trim_end_matches("*/").split(',') {
            if let Some((tag, value)) = pair.trim().split_once("='")
                && let Some(value) = value.strip_suffix('\'')
            {
                let value = value.replace("\\'", "'");
                self.set(tag, &percent_decode_str(&value).decode_utf8_lossy());
            }
        }
    }

    fn set(&mut self, tag: &str, value: &str) {
        let value = value.trim();
        if let Some((_, claim)) = TAGS.iter().zip(&mut self.0).find(|(it, _)| **it == tag)
            && !value.is_empty()
        {
            *claim = Some(bounded(value.replace(char::is_control, " "), LONGEST_VALUE));
        }
    }

    fn summary(self) -> Option<String> {
        let claims = TAGS.iter().zip(self.0);
        let pairs = claims.filter_map(|(tag, value)| Some(format!("{tag}: {}", value?)));
        let summary = pairs.collect::<Vec<_>>().join(", ");
        (!summary.is_empty()).then(|| bounded(summary, LONGEST_SENDER))
    }
}

fn bounded(mut text: String, bytes: usize) -> String {
    text.truncate(text.floor_char_boundary(bytes));
    text
}
