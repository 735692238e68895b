//! A position in a text's tokens. It is `Copy`, so looking ahead is reading from a copy.

use super::{
    Ident, literal,
    scan::{Kind, Quoting, Scanner, Span, Token},
    value::Hole,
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
pub(super) struct Name {
    pub outer: Option<Ident>,
    pub schema: Option<Ident>,
    pub name: Ident,
    /// A bare hole in dynamic SQL may stand for a qualified name.
    pub quoted: bool,
    pub span: Span,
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

    /// A copy that ends where `later` stands.
    pub(super) fn up_to(mut self, later: &Self) -> Self {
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
    pub(super) fn remaining(&self) -> Span {
        Span::new(self.start(), self.scanner.text.len())
    }

    /// From `start` to the end of the last token read.
    pub(super) fn since(&self, start: usize) -> Span {
        Span::new(start, self.previous_end.max(start))
    }

    #[inline]
    pub(crate) fn bump(&mut self) {
        self.previous_end = self.token.span.end;
        self.token = self.scanner.token();
    }

    /// Reads this token, and the bulk data after it.
    pub(super) fn skip_constants(&mut self, depth: &mut usize) {
        self.scanner.skip_constants(depth);
        self.previous_end = self.scanner.position;
        self.token = self.scanner.token();
    }

    pub(super) fn ahead(mut self) -> Self {
        self.bump();
        self
    }

    /// Whether the statement has ended.
    #[inline]
    pub(crate) fn done(&self) -> bool {
        matches!(self.kind(), Kind::End | Kind::Punct(b';'))
    }

    pub(super) fn finish(&mut self) {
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
        for token in phrase.split(' ') {
            if !after.is(token) {
                return false;
            }
            after.bump();
        }
        *self = after;
        true
    }

    pub(crate) fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Reads one token, or a whole bracketed group.
    pub(super) fn step(&mut self) {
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

    /// Stops before one of `stops` outside brackets, or at the statement's end, and returns what it passed.
    pub(super) fn until(&mut self, stops: &[&str]) -> Self {
        let start = *self;
        while !self.done() && !self.is_any(stops) {
            self.step();
        }
        start.up_to(self)
    }

    /// Reads through a keyword outside brackets.
    pub(super) fn seek(&mut self, keyword: &str) -> bool {
        self.until(&[keyword]);
        self.eat(keyword)
    }

    /// The comma-separated items from here to a closing bracket or the end.
    pub(super) fn items(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            (!self.done() && !self.is_any(&[")", "]"])).then(|| {
                let item = self.until(&[",", ")", "]"]);
                self.eat(",");
                item
            })
        })
    }

    /// Every later position in the statement, this one first.
    pub(super) fn positions(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |at| Some(at.ahead())).take_while(|at| !at.done())
    }

    pub(super) fn at_ident(&self) -> bool {
        matches!(
            self.kind(),
            Kind::Word | Kind::QuotedIdent | Kind::UnicodeIdent
        )
    }

    pub(crate) fn ident(&mut self) -> Option<Ident> {
        let (kind, raw) = (self.kind(), self.raw());
        self.at_ident().then(|| {
            self.bump();
            match kind {
                Kind::Word => Ident::folded(raw),
                Kind::QuotedIdent => literal::quoted_ident(raw, None),
                _ => literal::quoted_ident(raw, Some(self.uescape())),
            }
        })
    }

    fn uescape(&mut self) -> u8 {
        let mut escape = None;
        if self.eat("uescape")
            && let Kind::String(quoting) = self.kind()
        {
            escape = literal::string(self.raw(), quoting, b'\\')
                .0
                .first()
                .copied();
            self.bump();
        }
        escape.unwrap_or(b'\\')
    }

    pub(crate) fn string(&mut self) -> Option<Cow<'a, [u8]>> {
        self.located_string().map(|(value, _)| value)
    }

    /// A string's value, and the offset at which it starts in the text.
    pub(super) fn located_string(&mut self) -> Option<(Cow<'a, [u8]>, usize)> {
        let Kind::String(quoting) = self.kind() else {
            return None;
        };
        let (start, raw) = (self.start(), self.raw());
        self.bump();
        let escape = if quoting == Quoting::Unicode {
            self.uescape()
        } else {
            b'\\'
        };
        let (value, offset) = literal::string(raw, quoting, escape);
        Some((value, start + offset))
    }

    /// A dotted name. Its last part may be an operator, or missing as in a piece of dynamic SQL.
    pub(super) fn name(&mut self) -> Option<Name> {
        // In `drop table <hole> s.t` the hole is a clause such as IF EXISTS.
        if self.kind() == Kind::Word
            && Hole::starts(self.raw())
            && self.ahead().at_ident()
            && self.ahead().ahead().is(".")
        {
            self.bump();
        }
        let (start, quoted) = (self.start(), self.kind() != Kind::Word);
        let mut name = Name {
            outer: None,
            schema: None,
            name: self.name_part()?,
            quoted,
            span: Span::default(),
        };
        while self.eat(".") {
            (name.outer, name.schema) = (name.schema, Some(name.name));
            name.name = self.name_part().unwrap_or_else(|| Hole::Unknown.ident());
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
    pub(super) fn relation(&mut self) -> Option<Name> {
        let bracketed = self.eat("only") && self.eat("(");
        let name = self.name();
        self.eat(if bracketed { ")" } else { "*" });
        name
    }
}
