//! A position in a text's tokens. It is `Copy`, so looking ahead is reading from a copy.

use super::mark;
use super::{
    Ident, Literal, literal,
    scan::{Kind, Quoting, Scanner, Span, Token},
    split_names,
};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    scanner: Scanner<'a>,
    token: Token,
    previous_end: usize,
}

/// The last three parts of a dotted name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Name {
    pub outer: Option<Ident>,
    pub schema: Option<Ident>,
    pub name: Ident,
    pub span: Span,
}

impl Name {
    /// The relation that a `regclass` input names.
    pub(crate) fn of_regclass(text: &[u8], span: Span) -> Option<Self> {
        let mut parts = split_names(text, b'.');
        let mut name = parts.next()?;
        let mut schema = None;
        for part in parts {
            schema = Some(name);
            name = part;
        }
        Some(Self {
            outer: None,
            schema,
            name,
            span,
        })
    }

    pub(crate) fn may_be_in_pg_catalog(&self) -> bool {
        self.schema
            .as_ref()
            .is_none_or(|schema| schema.is("pg_catalog"))
    }

    pub(crate) fn is_built_in(&self, name: &str) -> bool {
        self.name.is(name) && self.may_be_in_pg_catalog()
    }
}

/// A short unquoted word in lower case, for matching against keywords. Empty for other tokens.
pub(crate) struct Keyword {
    bytes: [u8; 16],
    len: usize,
}

impl Keyword {
    pub(crate) fn get(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a [u8], conforming: bool) -> Self {
        let mut scanner = Scanner::new(text, conforming);
        Self {
            token: scanner.token(),
            scanner,
            previous_end: 0,
        }
    }

    /// The start of another text, whose strings are read as this one's are.
    pub(crate) fn over<'t>(&self, text: &'t [u8]) -> Cursor<'t> {
        Cursor::new(text, self.scanner.conforming)
    }

    /// A copy that ends where `later` stands.
    pub(crate) fn up_to(mut self, later: &Self) -> Self {
        self.scanner.text = Span::new(0, later.start()).of(self.scanner.text);
        if self.start() >= later.start() {
            self.scanner.position = later.start();
            self.bump();
        }
        self
    }

    pub(crate) fn kind(&self) -> Kind {
        self.token.kind
    }
    pub(crate) fn span(&self) -> Span {
        self.token.span
    }
    pub(crate) fn start(&self) -> usize {
        self.token.span.start
    }
    pub(crate) fn raw(&self) -> &'a [u8] {
        self.token.span.of(self.scanner.text)
    }

    /// The bytes from here to the end of the cursor's text.
    pub(crate) fn remaining(&self) -> Span {
        Span::new(self.start(), self.scanner.text.len())
    }

    pub(crate) fn remaining_text(&self) -> &'a [u8] {
        self.remaining().of(self.scanner.text)
    }

    /// From `start` to the end of the last token read.
    pub(crate) fn since(&self, start: usize) -> Span {
        Span::new(start, self.previous_end.max(start))
    }

    pub(crate) fn text_since(&self, start: usize) -> &'a [u8] {
        self.since(start).of(self.scanner.text)
    }

    #[inline]
    pub(crate) fn bump(&mut self) {
        self.previous_end = self.token.span.end;
        self.token = self.scanner.token();
    }

    /// Reads this token, and the bulk data after it.
    pub(crate) fn skip_constants(&mut self, depth: &mut usize) {
        self.scanner.skip_constants(depth);
        self.previous_end = self.scanner.position;
        self.token = self.scanner.token();
    }

    pub(crate) fn ahead(mut self) -> Self {
        self.bump();
        self
    }

    /// Whether the statement has ended.
    #[inline]
    pub(crate) fn done(&self) -> bool {
        matches!(self.kind(), Kind::End | Kind::Punct(b';'))
    }

    pub(crate) fn finish(&mut self) {
        while !self.done() {
            self.bump();
        }
    }

    #[inline]
    pub(crate) fn keyword(&self) -> Keyword {
        let mut keyword = Keyword {
            bytes: [0; 16],
            len: 0,
        };
        if self.kind() == Kind::Word
            && let Some(bytes) = keyword.bytes.get_mut(..self.raw().len())
        {
            bytes.copy_from_slice(self.raw());
            keyword.len = bytes.len();
            keyword.bytes.make_ascii_lowercase();
        }
        keyword
    }

    /// Whether the token is this keyword, operator or punctuation. No quoted token can match.
    #[inline]
    pub(crate) fn is(&self, token: &str) -> bool {
        self.raw().eq_ignore_ascii_case(token.as_bytes())
    }

    pub(crate) fn is_any(&self, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.is(token))
    }

    /// Reads all of a space-separated phrase, or nothing.
    #[inline]
    pub(crate) fn eat(&mut self, phrase: &str) -> bool {
        if self.raw().first().map(u8::to_ascii_lowercase) != phrase.bytes().next() {
            return false;
        }
        let mut after = *self;
        for token in phrase.as_bytes().split(|&byte| byte == b' ') {
            if !after.raw().eq_ignore_ascii_case(token) {
                return false;
            }
            after.bump();
        }
        *self = after;
        true
    }

    /// Whether a space-separated phrase starts here.
    pub(crate) fn is_phrase(mut self, phrase: &str) -> bool {
        self.eat(phrase)
    }

    pub(crate) fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Reads one token, or a whole bracketed group.
    pub(crate) fn step(&mut self) {
        let mut depth = 0usize;
        while !self.done() {
            match self.kind() {
                Kind::Punct(b'(' | b'[') => depth += 1,
                Kind::Punct(b')' | b']') => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.bump();
            if depth == 0 {
                return;
            }
        }
    }

    /// Reads a group in round brackets, if one starts here.
    pub(crate) fn skip_brackets(&mut self) {
        if self.is("(") {
            self.step();
        }
    }

    /// Reads to the statement's end, and returns what it passed.
    pub(crate) fn rest(&mut self) -> Self {
        self.until(&[])
    }

    /// Reads up to one of `stops` outside brackets, or the statement's end. Returns what it passed.
    pub(crate) fn until(&mut self, stops: &[&str]) -> Self {
        let start = *self;
        while !self.done() && !self.is_any(stops) {
            self.step();
        }
        start.up_to(self)
    }

    /// Reads through a keyword outside brackets.
    pub(crate) fn seek(&mut self, keyword: &str) -> bool {
        self.until(&[keyword]);
        self.eat(keyword)
    }

    /// The comma-separated items from here to a closing bracket or the end.
    pub(crate) fn items(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            if self.done() || self.is_any(&[")", "]"]) {
                return None;
            }
            let item = self.until(&[",", ")", "]"]);
            self.eat(",");
            Some(item)
        })
    }

    /// Every later position in the statement, this one first.
    pub(crate) fn positions(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |at| Some(at.ahead())).take_while(|at| !at.done())
    }

    pub(crate) fn at_ident(&self) -> bool {
        matches!(
            self.kind(),
            Kind::Word | Kind::QuotedIdent | Kind::UnicodeIdent
        )
    }

    pub(crate) fn ident(&mut self) -> Option<Ident> {
        if !self.at_ident() {
            return None;
        }
        let kind = self.kind();
        let raw = self.raw();
        self.bump();
        Some(match kind {
            Kind::Word => Ident::folded(raw),
            Kind::QuotedIdent => literal::quoted_ident(raw),
            _ => literal::unicode_ident(raw, self.uescape()),
        })
    }

    /// Reads the UESCAPE clause that may follow a `U&` token, and gives the escape character.
    fn uescape(&mut self) -> u8 {
        if self.eat("uescape")
            && let Kind::String(quoting) = self.kind()
        {
            let escape = literal::string(self.raw(), quoting, b'\\').value;
            self.bump();
            return escape.first().copied().unwrap_or(b'\\');
        }
        b'\\'
    }

    pub(crate) fn string(&mut self) -> Option<Cow<'a, [u8]>> {
        self.literal().map(|literal| literal.value)
    }

    /// Reads a string constant, with its offset in the cursor's text.
    pub(crate) fn literal(&mut self) -> Option<Literal<'a>> {
        let Kind::String(quoting) = self.kind() else {
            return None;
        };
        let start = self.start();
        let raw = self.raw();
        self.bump();
        let escape = match quoting {
            Quoting::Unicode => self.uescape(),
            _ => b'\\',
        };
        let mut literal = literal::string(raw, quoting, escape);
        literal.offset += start;
        Some(literal)
    }

    /// A dotted name. Its last part may be an operator, or missing as in a piece of dynamic SQL.
    pub(crate) fn name(&mut self) -> Option<Name> {
        // In `drop table <computed> s.t` the computed part is a clause such as IF EXISTS.
        if self.kind() == Kind::Word
            && mark::starts_computed(self.raw())
            && self.ahead().at_ident()
            && self.ahead().ahead().is(".")
        {
            self.bump();
        }
        let start = self.start();
        let mut name = Name {
            outer: None,
            schema: None,
            name: self.name_part()?,
            span: Span::default(),
        };
        while self.eat(".") {
            name.outer = name.schema;
            name.schema = Some(name.name);
            name.name = self
                .name_part()
                .unwrap_or_else(|| Ident::new(mark::unknown_text()));
        }
        name.span = self.since(start);
        Some(name)
    }

    fn name_part(&mut self) -> Option<Ident> {
        if self.kind() != Kind::Operator {
            return self.ident();
        }
        let operator = Ident::new(self.raw());
        self.bump();
        Some(operator)
    }

    /// A table name in any of its forms: `t`, `t *`, `ONLY t` and `ONLY (t)`.
    pub(crate) fn relation(&mut self) -> Option<Name> {
        let bracketed = self.eat("only") && self.eat("(");
        let name = self.name();
        self.eat(if bracketed { ")" } else { "*" });
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_read_whole_or_not_at_all() {
        let mut c = Cursor::new(b"IF /* so */ Not EXISTS \"if\"", true);
        assert!(!c.eat("if exists"));
        assert!(c.eat("if not exists"));
        assert!(!c.eat("if"));
    }

    #[test]
    fn items_are_split_outside_brackets_only() {
        let text = b"f(a, b),c[1, 2],d) e, g";
        let items: Vec<_> = Cursor::new(text, true)
            .items()
            .map(|item| item.remaining().of(text))
            .collect();
        assert_eq!(items, [&b"f(a, b)"[..], b"c[1, 2]", b"d"]);
    }

    #[test]
    fn each_part_of_a_name_is_decoded_in_its_own_quoting() {
        let text = br#"Db . U&"r!0065al" uescape '!' . "A""b""#;
        let name = Cursor::new(text, true).name().unwrap();
        assert_eq!(name.outer, Some(Ident::new("db")));
        assert_eq!(name.schema, Some(Ident::new("real")));
        assert_eq!(name.name, Ident::new("A\"b"));
    }
}
