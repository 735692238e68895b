//! Finds where psql would end a statement, and what it would put in place of its own syntax.

use crate::sql::{Cursor, Kind, Quoting, Scanner, Span, is_word_byte, unknown_text};
use std::collections::HashMap;

pub(super) type Variables = HashMap<Vec<u8>, Vec<u8>>;

/// What variables may add to one statement or `\set`; past it, their values count as unknown.
const MAX_EXPANSION: usize = 1 << 20;

/// A stretch of script that psql acts on at once. Offsets are from its start.
#[derive(Debug, Default)]
pub(super) struct Piece {
    /// The SQL, without its terminator. Empty for a lone backslash command.
    pub sql: Span,
    /// Past the terminator.
    pub end: usize,
    /// In order: parts of `sql`, and what the server gets in their place.
    pub edits: Vec<(Span, Vec<u8>)>,
    /// Variables set on the way.
    pub assignments: Variables,
    pub reads_data: bool,
    pub reconnects: bool,
}

pub(super) enum Split {
    Piece(Piece),
    /// The text ran out. The piece is whole if nothing follows.
    Unfinished(Piece),
    /// A quote or comment that starts here does not end in the text.
    Unterminated(usize),
}

/// Tracks what keeps a semicolon from ending the statement, as psql does.
#[derive(Default)]
struct Nesting {
    brackets: usize,
    blocks: usize,
    after_begin: bool,
    after_from: bool,
}

impl Nesting {
    /// Takes a word of a CREATE or COPY, and says whether it completes `FROM STDIN`.
    fn word(&mut self, word: &[u8]) -> bool {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        if (self.after_begin && is("atomic")) || (self.blocks > 0 && is("case")) {
            self.blocks += 1;
        }
        if is("end") {
            self.blocks = self.blocks.saturating_sub(1);
        }
        let reads_data = self.after_from && is("stdin");
        (self.after_begin, self.after_from) = (is("begin"), is("from"));
        reads_data
    }
}

pub(super) fn split(text: &[u8], conforming: bool, variables: &Variables) -> Split {
    let mut scanner = Scanner::new(text, conforming);
    let (mut piece, mut nesting, mut room) = (Piece::default(), Nesting::default(), MAX_EXPANSION);
    let mut token = scanner.token();
    piece.sql = Span::new(token.span.start, token.span.start);
    let is_copy = token.span.of(text).eq_ignore_ascii_case(b"copy");
    let reads_words = is_copy || token.span.of(text).eq_ignore_ascii_case(b"create");
    loop {
        let start = token.span.start;
        match token.kind {
            Kind::Punct(b'(') => nesting.brackets += 1,
            Kind::Punct(b')') => nesting.brackets = nesting.brackets.saturating_sub(1),
            Kind::Punct(b',') if !reads_words => scanner.skip_constants(&mut nesting.brackets),
            Kind::Word if reads_words && nesting.brackets == 0 => {
                piece.reads_data |= nesting.word(token.span.of(text)) && is_copy
            }
            Kind::Punct(b';') if nesting.brackets == 0 && nesting.blocks == 0 => {
                return Split::Piece(Piece {
                    end: token.span.end,
                    ..piece
                });
            }
            Kind::End => {
                return Split::Unfinished(Piece {
                    end: piece.sql.end,
                    ..piece
                });
            }
            Kind::Unterminated => return Split::Unterminated(start),
            Kind::Punct(b':') => {
                if let Some((len, value)) = interpolate(
                    text.get(start..).unwrap_or_default(),
                    [&piece.assignments, variables],
                    &mut room,
                ) {
                    scanner.position = start + len;
                    piece.edits.push((Span::new(start, start + len), value));
                }
            }
            Kind::Punct(b'\\') if matches!(text.get(start + 1), Some(b';' | b':')) => {
                scanner.position += 1;
                piece.edits.push((token.span, Vec::new()));
            }
            Kind::Punct(b'\\') => {
                piece.end = command_end(text, start);
                scanner.position = piece.end;
                if piece.command(text, Span::new(start, piece.end), variables) {
                    return if piece.end < text.len() {
                        Split::Piece(piece)
                    } else {
                        Split::Unfinished(piece)
                    };
                }
            }
            _ => {}
        }
        piece.sql.end = scanner.position;
        token = scanner.token();
    }
}

/// A backslash command ends with its line, at `\\`, or where the next one starts.
fn command_end(text: &[u8], start: usize) -> usize {
    let rest = text.get(start..).unwrap_or_default();
    let takes_line = [b"\\copy".as_slice(), b"\\!"].iter().any(|name| {
        rest.get(..name.len())
            .is_some_and(|word| word.eq_ignore_ascii_case(name))
    });
    let (mut quote, mut bytes) = (None, rest.iter().enumerate().skip(1));
    while let Some((at, &byte)) = bytes.next() {
        match (byte, quote) {
            (b'\n' | b'\r', _) => return start + at,
            _ if takes_line => {}
            (b'\\', None) if at == 1 => return start + 2,
            (b'\\', None) => return start + at,
            (b'\\', Some(b'\'')) if rest.get(at + 1) != Some(&b'\n') => drop(bytes.next()),
            (b'\'' | b'"' | b'`', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
    }
    text.len()
}

impl Piece {
    /// Takes a backslash command, and says whether it ends the piece.
    fn command(&mut self, text: &[u8], span: Span, variables: &Variables) -> bool {
        let line = span.of(text).get(1..).unwrap_or_default();
        let (name, arguments) = line.split_at(
            line.iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(line.len()),
        );
        let is_alone = self.sql.len() == 0;
        match name.to_ascii_lowercase().as_slice() {
            b"g" | b"gx" | b"gset" | b"watch" | b"crosstabview" => return true,
            b"gexec" if !is_alone => {
                let at = |offset| Span::new(offset, offset);
                self.edits.insert(
                    0,
                    (
                        at(self.sql.start),
                        b"do $gexec$ declare line text; begin for line in ".to_vec(),
                    ),
                );
                self.edits.push((
                    at(self.sql.end),
                    b" loop execute line; end loop; end $gexec$".to_vec(),
                ));
                return true;
            }
            b"copy" if is_alone => {
                self.reads_data = matches!(split(line, true, &Variables::new()), Split::Piece(copy) | Split::Unfinished(copy) if copy.reads_data);
                (self.sql, self.edits) = (
                    span,
                    vec![(Span::new(span.start, span.start + 1), Vec::new())],
                );
                return true;
            }
            b"c" | b"connect" => self.reconnects = true,
            b"set" => {
                let arguments = arguments.trim_ascii();
                let (name, value) = arguments.split_at(
                    arguments
                        .iter()
                        .position(u8::is_ascii_whitespace)
                        .unwrap_or(arguments.len()),
                );
                let value = assigned_value(value, [&self.assignments, variables]);
                self.assignments.insert(name.to_vec(), value);
            }
            _ => {}
        }
        if !is_alone {
            self.edits.push((span, b" ".to_vec()));
        }
        is_alone
    }
}

/// The length and value of the `:name`, `:'name'` or `:"name"` that `text` starts with. A name
/// that the script has not set may be given on psql's command line, so its value is a hole.
fn interpolate(text: &[u8], scopes: [&Variables; 2], room: &mut usize) -> Option<(usize, Vec<u8>)> {
    let quote = text
        .get(1)
        .copied()
        .filter(|byte| matches!(byte, b'\'' | b'"'));
    let rest = text.get(1 + quote.iter().len()..)?;
    let (name, after) = rest.split_at(
        rest.iter()
            .position(|&byte| byte == b'$' || !is_word_byte(byte))
            .unwrap_or(rest.len()),
    );
    if name.is_empty() || (quote.is_some() && after.first().copied() != quote) {
        return None;
    }
    let known = scopes
        .iter()
        .find_map(|variables| variables.get(name))
        .filter(|value| value.len() <= *room);
    // In `a[1:n]` and `a[1:2]` the colon is SQL's own.
    if known.is_none()
        && quote.is_none()
        && (name.first()?.is_ascii_digit() || after.starts_with(b"]"))
    {
        return None;
    }
    let value = known.cloned().unwrap_or_else(unknown_text);
    *room = room.saturating_sub(value.len());
    Some((
        1 + name.len() + 2 * quote.iter().len(),
        match quote {
            Some(quote) => crate::sql::quoted(&value, quote),
            None => value,
        },
    ))
}

/// `\set` joins its arguments, without their single quotes.
fn assigned_value(arguments: &[u8], scopes: [&Variables; 2]) -> Vec<u8> {
    let (mut value, mut rest, mut room) = (Vec::new(), arguments, MAX_EXPANSION);
    while let Some(&byte) = rest.first() {
        let (len, part) = match byte {
            b'\'' | b'"' => {
                let token = Scanner::new(rest, false).token();
                let string = (token.kind == Kind::String(Quoting::Escape))
                    .then(|| Cursor::new(rest, false).string())
                    .flatten();
                (
                    token.span.end,
                    string.map_or_else(|| token.span.of(rest).to_vec(), Vec::from),
                )
            }
            b'`' => return unknown_text(),
            b':' if let Some(variable) = interpolate(rest, scopes, &mut room) => variable,
            _ => (
                1,
                if byte.is_ascii_whitespace() {
                    Vec::new()
                } else {
                    vec![byte]
                },
            ),
        };
        value.extend(part);
        rest = rest.get(len..).unwrap_or_default();
    }
    value
}
