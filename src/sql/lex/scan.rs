//! Token boundaries, as Postgres's lexer draws them. No recursion and no allocation.

use memchr::{memchr, memchr2, memmem};

/// A range of bytes in a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }
    pub(crate) fn len(self) -> usize {
        self.end.saturating_sub(self.start)
    }
    pub(crate) fn of(self, text: &[u8]) -> &[u8] {
        text.get(self.start..self.end).unwrap_or_default()
    }
}

/// How a string constant is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Plain,
    /// `E'…'`, or `'…'` while `standard_conforming_strings` is off.
    Escape,
    Unicode,
    Dollar,
    Bits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedIdent,
    UnicodeIdent,
    String(Quoting),
    Number,
    Parameter,
    /// An operator, or one of `::`, `:=` and `..`.
    Operator,
    Punct(u8),
    /// A quote or comment that runs to the end of the text.
    Unterminated,
    End,
}

impl Kind {
    /// Whether it is a string in any quotes but dollar quotes.
    pub(crate) fn is_single_quoted(self) -> bool {
        matches!(self, Self::String(quoting) if quoting != Quoting::Dollar)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

/// The two ways that Postgres has read numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    /// Up to version 15.
    Legacy,
    /// Since version 16, with underscores between digits.
    Modern,
}

const SPACE: u8 = 1;
const DIGIT: u8 = 2;
const LETTER: u8 = 4;
const DOLLAR: u8 = 8;
const OPERATOR: u8 = 16;
/// An operator character that standard SQL does not have.
const FOREIGN: u8 = 32;
const COMMA: u8 = 64;
const WORD: u8 = LETTER | DIGIT | DOLLAR;

/// Postgres rejects an operator of 64 bytes; looking further would make `+++…` quadratic.
const OPERATOR_LOOKAHEAD: usize = 128;

#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b' ' | b'\t' | b'\n' | b'\r' | 0x0b | 0x0c => SPACE,
            b'0'..=b'9' => DIGIT,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => LETTER,
            b'$' => DOLLAR,
            b',' => COMMA,
            b'~' | b'!' | b'@' | b'#' | b'^' | b'&' | b'|' | b'`' | b'?' | b'%' => {
                OPERATOR | FOREIGN
            }
            b'+' | b'-' | b'*' | b'/' | b'<' | b'>' | b'=' => OPERATOR,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[inline]
fn has_class(byte: u8, class: u8) -> bool {
    CLASSES
        .get(usize::from(byte))
        .is_some_and(|c| c & class != 0)
}

pub(crate) fn is_word_byte(byte: u8) -> bool {
    has_class(byte, WORD)
}

#[derive(Clone, Copy, Debug)]
pub struct Scanner<'a> {
    pub(super) text: &'a [u8],
    pub(crate) position: usize,
    pub(super) conforming: bool,
}

impl<'a> Scanner<'a> {
    /// `conforming` is the value of `standard_conforming_strings`.
    pub fn new(text: &'a [u8], conforming: bool) -> Self {
        Self {
            text,
            position: 0,
            conforming,
        }
    }

    /// The next token, past white space and comments. Most are words, which take the short way.
    #[inline]
    pub fn token(&mut self) -> Token {
        let start = self.skip(self.position, SPACE);
        if has_class(self.at(start), LETTER) && has_class(self.at(start + 1), WORD) {
            self.position = self.skip(start + 2, WORD);
            return Token {
                kind: Kind::Word,
                span: Span::new(start, self.position),
            };
        }
        self.position = start;
        self.any_token()
    }

    #[inline(never)]
    fn any_token(&mut self) -> Token {
        loop {
            let start = self.skip(self.position, SPACE);
            let (kind, end) = match self.text.get(start) {
                None => (Kind::End, start),
                Some(&byte @ (b',' | b'(' | b')' | b';')) => (Kind::Punct(byte), start + 1),
                Some(b'0'..=b'9') => (Kind::Number, self.number(start)),
                Some(&byte) if has_class(byte, LETTER) => self.word(start),
                Some(b'\'') => self.string(start + 1, self.bare_quoting()),
                Some(b'-') if self.at(start + 1) == b'-' => {
                    self.position = self.line_end(start);
                    continue;
                }
                Some(b'/') if self.at(start + 1) == b'*' => match self.comment_end(start) {
                    Some(end) => {
                        self.position = end;
                        continue;
                    }
                    None => self.unterminated(),
                },
                Some(&byte) => self.symbol(byte, start),
            };
            self.position = end;
            return Token {
                kind,
                span: Span { start, end },
            };
        }
    }

    /// Passes over bulk data faster than token by token: commas, brackets, integers, plain strings,
    /// and lone words such as NULL. It stops at a token boundary before anything else, and keeps
    /// count of the open brackets.
    pub(crate) fn skip_constants(&mut self, depth: &mut usize) {
        let mut index = self.position;
        let mut open = *depth;
        loop {
            let byte = self.at(index);
            if has_class(byte, SPACE | COMMA) {
                index += 1;
                continue;
            }
            let end = match byte {
                b'(' => {
                    open += 1;
                    index + 1
                }
                b')' => {
                    open = open.saturating_sub(1);
                    index + 1
                }
                // A doubled quote reads as two strings here, which end where the one does.
                b'\''
                    if self.conforming
                        && let Some(quote) = self.next_quote(index + 1) =>
                {
                    quote + 1
                }
                _ if has_class(byte, LETTER | DIGIT) => {
                    let class = if byte.is_ascii_digit() { DIGIT } else { WORD };
                    let end = self.skip(index + 1, class);
                    if !matches!(self.at(end), b',' | b')') {
                        break;
                    }
                    end
                }
                _ => break,
            };
            index = end;
            self.position = end;
            *depth = open;
        }
    }

    /// Most strings are too short to pay for setting up `memchr`, so this first looks at eight
    /// bytes at a time.
    #[inline]
    fn next_quote(&self, from: usize) -> Option<usize> {
        const ONES: u64 = u64::MAX / 0xff;
        let (words, _) = self.tail(from).as_chunks();
        let mut index = from;
        for word in words.iter().take(8) {
            // Quotes become zero bytes, and the first of those gives the lowest bit of `quotes`.
            let others = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'\''));
            let quotes = others.wrapping_sub(ONES) & !others & (ONES << 7);
            if quotes != 0 {
                return Some(index + quotes.trailing_zeros() as usize / 8);
            }
            index += 8;
        }
        memchr(b'\'', self.tail(index)).map(|at| index + at)
    }

    #[inline]
    fn at(&self, index: usize) -> u8 {
        self.text.get(index).copied().unwrap_or(0)
    }

    #[inline]
    fn tail(&self, from: usize) -> &'a [u8] {
        self.text.get(from..).unwrap_or_default()
    }

    #[inline]
    fn skip(&self, from: usize, class: u8) -> usize {
        let bytes = self.tail(from).iter();
        from + bytes.take_while(|&&byte| has_class(byte, class)).count()
    }

    fn unterminated(&self) -> (Kind, usize) {
        (Kind::Unterminated, self.text.len())
    }

    fn bare_quoting(&self) -> Quoting {
        if self.conforming {
            Quoting::Plain
        } else {
            Quoting::Escape
        }
    }

    fn line_end(&self, from: usize) -> usize {
        memchr2(b'\n', b'\r', self.tail(from)).map_or(self.text.len(), |i| from + i)
    }

    pub(super) fn comment_end(&self, start: usize) -> Option<usize> {
        let mut index = start + 2;
        let mut depth = 1usize;
        while depth > 0 {
            index += memchr2(b'*', b'/', self.tail(index))?;
            match (self.at(index), self.at(index + 1)) {
                (b'*', b'/') => {
                    index += 2;
                    depth -= 1;
                }
                (b'/', b'*') => {
                    index += 2;
                    depth += 1;
                }
                _ => index += 1,
            }
        }
        Some(index)
    }

    #[inline]
    fn word(&self, start: usize) -> (Kind, usize) {
        let end = self.skip(start + 1, WORD);
        if end == start + 1 {
            match (self.at(start) | 0x20, self.at(end), self.at(end + 1)) {
                (b'e', b'\'', _) => return self.string(end + 1, Quoting::Escape),
                (b'b' | b'x', b'\'', _) => return self.string(end + 1, Quoting::Bits),
                (b'u', b'&', b'\'') => return self.string(end + 2, Quoting::Unicode),
                (b'u', b'&', b'"') => return self.quoted_ident(end + 2, Kind::UnicodeIdent),
                _ => {}
            }
        }
        (Kind::Word, end)
    }

    fn symbol(&self, byte: u8, start: usize) -> (Kind, usize) {
        match (byte, self.at(start + 1)) {
            (b'"', _) => self.quoted_ident(start + 1, Kind::QuotedIdent),
            (b'$', b'0'..=b'9') => (Kind::Parameter, self.skip(start + 1, DIGIT)),
            (b'$', _) => self.dollar_quoted(start),
            (b'.', b'0'..=b'9') => (Kind::Number, self.number(start)),
            (b'.', b'.') | (b':', b':' | b'=') => (Kind::Operator, start + 2),
            _ if has_class(byte, OPERATOR) => (Kind::Operator, self.operator(start)),
            _ => (Kind::Punct(byte), start + 1),
        }
    }

    fn quoted_ident(&self, mut index: usize, kind: Kind) -> (Kind, usize) {
        while let Some(quote) = memchr(b'"', self.tail(index)) {
            index += quote + 1;
            if self.at(index) != b'"' {
                return (kind, index);
            }
            index += 1;
        }
        self.unterminated()
    }

    #[inline]
    fn string(&self, mut index: usize, quoting: Quoting) -> (Kind, usize) {
        let escape = if quoting == Quoting::Escape {
            b'\\'
        } else {
            b'\''
        };
        while let Some(found) = memchr2(b'\'', escape, self.tail(index)) {
            index += found + 1;
            let is_escape = self.at(index - 1) == b'\\';
            if is_escape || (self.at(index) == b'\'' && quoting != Quoting::Bits) {
                index += 1;
            } else if let Some(inside) = self.continuation(index) {
                index = inside;
            } else {
                return (Kind::String(quoting), index);
            }
        }
        self.unterminated()
    }

    /// A string goes on, in the same quoting, at a quote that only white space with a line
    /// break, and `--` comments, keep from its closing quote. Returns where it goes on.
    #[inline]
    pub(super) fn continuation(&self, mut index: usize) -> Option<usize> {
        let mut line_break = false;
        loop {
            match self.at(index) {
                b'\'' if line_break => return Some(index + 1),
                b'\n' | b'\r' => {
                    index += 1;
                    line_break = true;
                }
                b'-' if self.at(index + 1) == b'-' => index = self.line_end(index),
                byte if has_class(byte, SPACE) => index += 1,
                _ => return None,
            }
        }
    }

    fn dollar_quoted(&self, start: usize) -> (Kind, usize) {
        let tag_end = self.skip(start + 1, LETTER | DIGIT);
        if self.at(tag_end) != b'$' {
            return (Kind::Punct(b'$'), start + 1);
        }
        let tag = Span::new(start, tag_end + 1).of(self.text);
        match memmem::find(self.tail(tag_end + 1), tag) {
            Some(body) => (
                Kind::String(Quoting::Dollar),
                tag_end + 1 + body + tag.len(),
            ),
            None => self.unterminated(),
        }
    }

    fn starts_comment(&self, index: usize) -> bool {
        matches!(self.tail(index), [b'-', b'-', ..] | [b'/', b'*', ..])
    }

    fn operator(&self, start: usize) -> usize {
        let mut end = start + 1;
        while end - start < OPERATOR_LOOKAHEAD
            && has_class(self.at(end), OPERATOR)
            && !self.starts_comment(end)
        {
            end += 1;
        }
        // `=-` is two operators; `?-`, which has a character foreign to standard SQL, is one.
        let operator = Span::new(start, end).of(self.text);
        if operator.len() > 1 && !operator.iter().any(|&byte| has_class(byte, FOREIGN)) {
            while end - start > 1 && matches!(self.at(end - 1), b'+' | b'-') {
                end -= 1;
            }
        }
        end
    }

    #[inline]
    fn number(&self, start: usize) -> usize {
        let digits = self.skip(start, DIGIT);
        if self.at(digits) != b'.' && !has_class(self.at(digits), LETTER) {
            return digits;
        }
        // `0x1F` and `1_000` are numbers since 16. Where a word runs on past one, 15 and later
        // reject the text, and 14 ends the number early and starts a word: follow 14 there.
        let modern = match (self.at(start), self.at(start + 1) | 0x20) {
            (b'0', b'x') => self.digits(start + 2, Syntax::Modern, |b| b.is_ascii_hexdigit()),
            (b'0', b'o' | b'b') => self.digits(start + 2, Syntax::Modern, |b| b.is_ascii_digit()),
            _ => self.decimal(start, Syntax::Modern),
        };
        let legacy = self.decimal(start, Syntax::Legacy);
        let is_junk = has_class(self.at(legacy), LETTER) && self.skip(legacy, WORD) > modern;
        if is_junk { legacy } else { modern }
    }

    fn digits(&self, mut index: usize, syntax: Syntax, is_digit: fn(u8) -> bool) -> usize {
        while is_digit(self.at(index))
            || (syntax == Syntax::Modern && self.at(index) == b'_' && is_digit(self.at(index + 1)))
        {
            index += 1;
        }
        index
    }

    fn decimal(&self, start: usize, syntax: Syntax) -> usize {
        let run = |from| {
            if self.at(from).is_ascii_digit() {
                self.digits(from, syntax, |b| b.is_ascii_digit())
            } else {
                from
            }
        };
        let mut end = run(start);
        if self.at(end) == b'.' && self.at(end + 1) != b'.' {
            end = run(end + 1);
        }
        if self.at(end) | 0x20 == b'e' {
            let exponent = end + 1 + usize::from(matches!(self.at(end + 1), b'+' | b'-'));
            if self.at(exponent).is_ascii_digit() {
                end = run(exponent);
            }
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(text: &str, conforming: bool) -> Vec<&str> {
        let mut scanner = Scanner::new(text.as_bytes(), conforming);
        std::iter::repeat_with(|| scanner.token())
            .take_while(|token| token.kind != Kind::End)
            .map(|token| &text[token.span.start..token.span.end])
            .collect()
    }

    #[test]
    fn block_comments_nest_and_end_an_operator() {
        assert_eq!(
            tokens("a @/* x /* y */ z */ b --c\rd", true),
            ["a", "@", "b", "d"]
        );
    }

    #[test]
    fn a_dollar_quote_ends_only_at_its_own_tag() {
        assert_eq!(
            tokens("$a$ $$; $A$ $a$ b$c$", true),
            ["$a$ $$; $A$ $a$", "b$c$"]
        );
    }

    #[test]
    fn a_backslash_escapes_a_quote_only_in_nonconforming_strings() {
        let text = r"'a\'; --'";
        assert_eq!(tokens(text, true), [r"'a\'", ";"]);
        assert_eq!(tokens(text, false), [text]);
    }

    #[test]
    fn a_sign_ends_only_an_operator_that_standard_sql_lacks() {
        assert_eq!(tokens("=-1 ?-1_0", true), ["=", "-", "1", "?-", "1_0"]);
    }

    /// The tokens other than strings from here on, each with the brackets open after it.
    fn rest(mut scanner: Scanner, mut depth: usize) -> Vec<(Span, Kind, usize)> {
        std::iter::from_fn(|| {
            let Token { kind, span } = scanner.token();
            depth = match kind {
                Kind::Punct(b'(') => depth + 1,
                Kind::Punct(b')') => depth.saturating_sub(1),
                _ => depth,
            };
            (kind != Kind::End).then_some((span, kind, depth))
        })
        .filter(|(_, kind, _)| !matches!(kind, Kind::String(_) | Kind::Unterminated))
        .collect()
    }

    #[test]
    fn skipping_constants_hides_nothing_and_changes_no_later_token() {
        let pieces = [
            ",",
            ",",
            "(",
            ")",
            " ",
            "\n",
            "'",
            "'",
            "'a longer string'",
            "1",
            "e",
            "x",
            "u&",
            "$",
            "\\",
            ";",
            ".",
            "--",
            "\"",
            "null",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let text: String = (0..random.usize(..12))
                .map(|_| random.choice(pieces).unwrap())
                .collect();
            let mut scanner = Scanner::new(text.as_bytes(), random.bool());
            let (all, mut depth) = (rest(scanner, 0), 0);
            scanner.skip_constants(&mut depth);
            let skipped = all
                .strip_suffix(rest(scanner, depth).as_slice())
                .unwrap_or_else(|| panic!("{text:?}"));
            assert!(
                skipped.iter().all(|(_, kind, _)| matches!(
                    kind,
                    Kind::Punct(b',' | b'(' | b')') | Kind::Number | Kind::Word
                )),
                "{text:?}"
            );
        }
    }
}
