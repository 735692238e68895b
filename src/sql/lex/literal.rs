//! The values of string constants, quoted identifiers, and names written inside strings.

use super::{
    Ident,
    scan::{Quoting, Scanner, Span},
};
use std::borrow::Cow;

/// More than the longest identifier takes with every character escaped.
const MAX_ESCAPED_NAME: usize = 1024;

/// A string constant.
pub(crate) struct Literal<'a> {
    /// Borrowed where it stands in the text byte for byte.
    pub value: Cow<'a, [u8]>,
    /// Where the value starts, after the opening quote.
    pub offset: usize,
}

/// The constant in a string token, with its offset in that token.
pub(super) fn string(token: &[u8], quoting: Quoting, escape: u8) -> Literal<'_> {
    if quoting == Quoting::Dollar {
        let tag_len = token.iter().skip(1).position(|&b| b == b'$').unwrap_or(0) + 2;
        let inner = Span::new(tag_len, token.len().saturating_sub(tag_len)).of(token);
        return Literal {
            value: Cow::Borrowed(inner),
            offset: tag_len,
        };
    }
    let offset = memchr::memchr(b'\'', token).unwrap_or(0) + 1;
    let inner = Span::new(offset, token.len().saturating_sub(1)).of(token);
    Literal {
        value: unescaped(inner, quoting, escape),
        offset,
    }
}

/// The value of what stands between a string's first and last quote.
fn unescaped(inner: &[u8], quoting: Quoting, escape: u8) -> Cow<'_, [u8]> {
    let special = if quoting == Quoting::Plain {
        b'\''
    } else {
        escape
    };
    if memchr::memchr2(b'\'', special, inner).is_none() {
        return Cow::Borrowed(inner);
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
    Cow::Owned(value)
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

/// The name in a `"…"` token.
pub(super) fn quoted_ident(token: &[u8]) -> Ident {
    let inner = Span::new(1, token.len().saturating_sub(1)).of(token);
    if !inner.contains(&b'"') {
        return Ident::new(inner);
    }
    let mut rest = token.get(1..).unwrap_or_default();
    Ident::new(until_quote(&mut rest))
}

/// The name in a `U&"…"` token with this escape character.
pub(super) fn unicode_ident(token: &[u8], escape: u8) -> Ident {
    let mut rest = token.get("U&\"".len()..).unwrap_or_default();
    Ident::new(unicode_escapes(&until_quote(&mut rest), escape))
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
        if name.len() < MAX_ESCAPED_NAME {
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
        let start = rest.iter().position(|b| !is_gap(b))?;
        rest = rest.get(start..)?;
        if let Some(quoted) = rest.strip_prefix(b"\"") {
            rest = quoted;
            return Some(Ident::new(until_quote(&mut rest)));
        }
        let len = rest.iter().position(is_gap).unwrap_or(rest.len());
        rest.split_off(..len).map(Ident::folded)
    })
}

/// A Boolean setting's value. Postgres takes any unambiguous prefix of its words for each.
pub(crate) fn parse_bool(text: &[u8]) -> Option<bool> {
    let text = text.trim_ascii().to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|word| word.as_bytes().starts_with(&text));
    let may_be_true = begins(["true", "yes", "on", "1"]);
    let may_be_false = begins(["false", "no", "off", "0"]);
    (may_be_true != may_be_false).then_some(may_be_true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Cursor;

    #[test]
    fn every_quoting_gives_the_same_value() {
        for text in [
            "'it''s'",
            "'it' -- more\n'''s'",
            r"E'\151\x74\'\u0073'",
            r"U&'\0069\+000074''s'",
            "U&'#0069t''s' uescape '#'",
            "$tag$it's$tag$",
        ] {
            let value = Cursor::new(text.as_bytes(), true).string().unwrap();
            assert_eq!(*value, *b"it's", "{text}");
        }
    }

    #[test]
    fn names_in_a_list_are_folded_unless_quoted() {
        let names: Vec<_> = split_names(br#" $User,"A,""b" , c-d"#, b',').collect();
        assert_eq!(names, ["$user", "A,\"b", "c-d"].map(Ident::new));
    }

    #[test]
    fn a_boolean_may_be_cut_short_while_it_stays_unambiguous() {
        assert_eq!(parse_bool(b" Tr "), Some(true));
        assert_eq!(parse_bool(b"of"), Some(false));
        assert_eq!(parse_bool(b"o"), None);
        assert_eq!(parse_bool(b""), None);
    }
}
