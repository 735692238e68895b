//! The values of string constants, quoted identifiers, and names written inside strings.

use super::{
    Ident,
    scan::{Quoting, Scanner, Span},
};
use std::borrow::Cow;

/// The value of a string token, and how far into the token it starts.
pub(super) fn string(token: &[u8], quoting: Quoting, escape: u8) -> (Cow<'_, [u8]>, usize) {
    if quoting == Quoting::Dollar {
        let tag = token.iter().skip(1).position(|&b| b == b'$').unwrap_or(0) + 2;
        return (
            Cow::Borrowed(Span::new(tag, token.len().saturating_sub(tag)).of(token)),
            tag,
        );
    }
    let start = memchr::memchr(b'\'', token).unwrap_or(0) + 1;
    let inner = Span::new(start, token.len().saturating_sub(1)).of(token);
    let special = if quoting == Quoting::Plain {
        b'\''
    } else {
        escape
    };
    if memchr::memchr2(b'\'', special, inner).is_none() {
        return (Cow::Borrowed(inner), start);
    }
    let mut value = Vec::with_capacity(inner.len());
    let mut rest = inner;
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'\'' => match Scanner::new(rest, true).continuation(0) {
                Some(next) => rest = rest.get(next..).unwrap_or_default(),
                None => value.extend(rest.split_off_first()),
            },
            b'\\' if quoting == Quoting::Escape => backslash_escape(&mut rest, &mut value),
            _ => value.push(byte),
        }
    }
    if quoting == Quoting::Unicode {
        value = unicode_escapes(&value, escape);
    }
    (Cow::Owned(value), start)
}

fn backslash_escape(rest: &mut &[u8], value: &mut Vec<u8>) {
    if let Some(code) = take_number(rest, 8, 3) {
        return value.push(code as u8);
    }
    match rest.split_off_first() {
        Some(b'b') => value.push(0x08),
        Some(b'f') => value.push(0x0c),
        Some(b'n') => value.push(b'\n'),
        Some(b'r') => value.push(b'\r'),
        Some(b't') => value.push(b'\t'),
        Some(b'v') => value.push(0x0b),
        Some(b'x') => value.push(take_number(rest, 16, 2).map_or(b'x', |code| code as u8)),
        Some(b'u') => push_code_point(value, take_number(rest, 16, 4)),
        Some(b'U') => push_code_point(value, take_number(rest, 16, 8)),
        other => value.extend(other),
    }
}

fn take_number(rest: &mut &[u8], radix: u32, most: usize) -> Option<u32> {
    let digits = rest
        .iter()
        .take(most)
        .map_while(|&b| char::from(b).to_digit(radix));
    let (count, number) = digits.fold((0, 0), |(count, number), digit| {
        (count + 1, number * radix + digit)
    });
    let _ = rest.split_off(..count);
    (count > 0).then_some(number)
}

fn push_code_point(value: &mut Vec<u8>, code: Option<u32>) {
    let character = code
        .and_then(char::from_u32)
        .unwrap_or(char::REPLACEMENT_CHARACTER);
    value.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
}

fn unicode_escapes(mut rest: &[u8], escape: u8) -> Vec<u8> {
    let mut value = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        if byte != escape {
            value.push(byte);
        } else if rest.first() == Some(&escape) {
            value.extend(rest.split_off_first());
        } else if let Some(digits) = rest.strip_prefix(b"+") {
            rest = digits;
            push_code_point(&mut value, take_number(&mut rest, 16, 6));
        } else {
            push_code_point(&mut value, take_number(&mut rest, 16, 4));
        }
    }
    value
}

/// Text between quotes, in which that quote is doubled.
pub(crate) fn quoted(text: &[u8], quote: u8) -> Vec<u8> {
    let doubled = text
        .iter()
        .flat_map(|&byte| std::iter::repeat_n(byte, 1 + usize::from(byte == quote)));
    [quote].into_iter().chain(doubled).chain([quote]).collect()
}

/// The name in a `"…"` token, or in a `U&"…"` token with this escape character.
pub(super) fn quoted_ident(token: &[u8], escape: Option<u8>) -> Ident {
    let start = if escape.is_some() { 3 } else { 1 };
    let inner = Span::new(start, token.len().saturating_sub(1)).of(token);
    if escape.is_none() && !inner.contains(&b'"') {
        return Ident::new(inner);
    }
    let name = until_quote(&mut token.get(start..).unwrap_or_default());
    Ident::new(escape.map_or_else(|| name.clone(), |escape| unicode_escapes(&name, escape)))
}

/// Reads past a closing double quote, keeping as much as can matter to an identifier.
fn until_quote(rest: &mut &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        if byte == b'"' {
            let Some(after) = rest.strip_prefix(b"\"") else {
                break;
            };
            *rest = after;
        }
        if name.len() < 1024 {
            name.push(byte);
        }
    }
    name
}

/// The names in a `search_path` value or a `regclass` input. Unlike in SQL, an unquoted name
/// holds anything but white space and the separator.
pub(crate) fn split_names(mut rest: &[u8], separator: u8) -> impl Iterator<Item = Ident> {
    let is_gap = move |b: &u8| *b == separator || b.is_ascii_whitespace() || *b == 0x0b;
    std::iter::from_fn(move || {
        let _ = rest.split_off(..rest.iter().position(|b| !is_gap(b))?);
        if let Some(quoted) = rest.strip_prefix(b"\"") {
            rest = quoted;
            return Some(Ident::new(until_quote(&mut rest)));
        }
        rest.split_off(..rest.iter().position(is_gap).unwrap_or(rest.len()))
            .map(Ident::folded)
    })
}
