//! Hands our scanner's tokens to sqlparser, within bounds that keep its trees shallow.
//!
//! A tree is dropped by recursion and must never be cloned or printed. Strings and names may hold
//! any byte, so each byte travels as the character of the same number.

use crate::sql::{Cursor, Ident, Kind};
use sqlparser::{
    ast::{self, Expr, Query, Select},
    dialect::PostgreSqlDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Token, TokenWithSpan},
};

/// Bounds the memory of a tree.
const MAX_TOKENS: usize = 1 << 15;
/// Operators, dots and keywords. sqlparser reads a chain of them in a loop, but each adds a level to
/// the tree.
const MAX_LINKS: usize = 2048;
/// sqlparser's own limit, which counts expressions, queries and tables inside each other.
const MAX_RECURSION: usize = 48;
/// sqlparser may recurse for each, and does not count that.
const MAX_JOINS: usize = 64;
/// The stack that sqlparser is given for each level. A debug build takes up to 100 KiB.
const STACK_PER_LEVEL: usize = 160 << 10;
pub(super) const MAX_BRACKETS: usize = 48;

/// What sqlparser does not know, and what it is given instead.
const REPHRASED: &[(&str, &str)] = &[
    ("perform", "select"),
    ("variadic", "variadic =>"),
    ("isnull", "is null"),
    ("notnull", "is not null"),
    ("rows from", "rows_from"),
    ("operator ( pg_catalog . || )", "||"),
    ("operator ( pg_catalog . = )", "="),
];

#[cfg(test)]
thread_local! {
    /// How many fragments this thread has begun to give to sqlparser.
    pub(super) static PARSED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// The expression that `parts` make together.
pub(super) fn expression(parts: &[Cursor]) -> Option<Expr> {
    parse(parts, |parser| parser.parse_expr())
}

/// The query that `parts` make together, without PL/pgSQL's INTO.
pub(super) fn query(parts: &[Cursor]) -> Option<Box<Query>> {
    parse(parts, |parser| parser.parse_query())
}

/// A part of a fragment that the text leaves unsaid.
pub(super) fn words(text: &str) -> Cursor<'_> {
    Cursor::new(text.as_bytes(), true)
}

pub(super) fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|char| char as u8).collect()
}

pub(super) fn ident(ident: &ast::Ident) -> Ident {
    Ident::new(bytes(&ident.value))
}

/// Where a SELECT starts in its text.
pub(super) fn offset(select: &Select) -> usize {
    select.select_token.0.span.start.column as usize
}

fn parse<T>(parts: &[Cursor], read: fn(&mut Parser) -> Result<T, ParserError>) -> Option<T> {
    #[cfg(test)]
    PARSED.set(PARSED.get() + 1);
    let mut tokens = Tokens::default();
    for part in parts {
        tokens.read(*part)?;
    }
    let levels = (2 + tokens.links + tokens.deepest).min(MAX_RECURSION) + tokens.joins;
    let stack = levels * STACK_PER_LEVEL;
    let mut parser = Parser::new(&PostgreSqlDialect {})
        .with_recursion_limit(MAX_RECURSION)
        .with_tokens_with_locations(tokens.list);
    let tree = stacker::maybe_grow(stack, stack, || read(&mut parser)).ok()?;
    (parser.peek_token_ref().token == Token::EOF).then_some(tree)
}

#[derive(Default)]
struct Tokens {
    list: Vec<TokenWithSpan>,
    links: usize,
    brackets: usize,
    deepest: usize,
    joins: usize,
}

impl Tokens {
    /// `None` past a bound.
    fn read(&mut self, mut c: Cursor) -> Option<()> {
        while !c.done() {
            let offset = c.start();
            if c.eat(".") {
                // After a dot no word is a keyword.
                self.push(Token::Period, offset)?;
                if let Some(name) = c.ident() {
                    self.push(Token::make_word(&text(name.bytes()), Some('"')), offset)?;
                }
            } else if c.is_phrase("insert into") || c.is_phrase("merge into") {
                self.push(token(&mut c)?, offset)?;
                self.push(token(&mut c)?, offset)?;
            } else if c.eat_any(&["into strict", "into"]) {
                while c.name().is_some() && c.eat(",") {}
            } else if let Some((_, known)) = REPHRASED.iter().find(|(phrase, _)| c.eat(phrase)) {
                for mut at in words(known).positions() {
                    self.push(token(&mut at)?, offset)?;
                }
            } else if is_typed_string(c) {
                let data_type = token(&mut c)?;
                for token in [token(&mut c)?, Token::DoubleColon, data_type] {
                    self.push(token, offset)?;
                }
            } else {
                self.push(token(&mut c)?, offset)?;
            }
        }
        Some(())
    }

    fn push(&mut self, token: Token, offset: usize) -> Option<()> {
        match &token {
            Token::LParen => self.brackets += 1,
            Token::LBracket => {
                self.brackets += 1;
                self.links += 1;
            }
            Token::RParen | Token::RBracket => self.brackets = self.brackets.checked_sub(1)?,
            Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            Token::Word(word) => {
                self.links += 1;
                self.joins += usize::from(word.keyword == Keyword::JOIN);
            }
            _ => self.links += 1,
        }
        self.deepest = self.deepest.max(self.brackets);
        let place = Location::new(1, offset as u64);
        self.list.push(TokenWithSpan::at(token, place, place));
        let fits = self.list.len() <= MAX_TOKENS
            && self.links <= MAX_LINKS
            && self.brackets <= MAX_BRACKETS
            && self.joins <= MAX_JOINS;
        fits.then_some(())
    }
}

/// A constant after a type that sqlparser does not know, as in `regnamespace 'a'`.
fn is_typed_string(c: Cursor) -> bool {
    (c.is("name") || super::catalog::reg_class(c.keyword().get()).is_some())
        && matches!(c.ahead().kind(), Kind::String(_))
}

fn text(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn token(c: &mut Cursor) -> Option<Token> {
    let (kind, raw) = (c.kind(), c.raw());
    if let Some(string) = c.string() {
        return Some(Token::SingleQuotedString(text(&string)));
    }
    if let Some(name) = c.ident() {
        let quote = (kind != Kind::Word).then_some('"');
        return Some(Token::make_word(&text(name.bytes()), quote));
    }
    c.bump();
    Some(match (kind, raw) {
        (Kind::Number, _) => Token::Number(text(raw), false),
        (Kind::Parameter, _) => Token::Placeholder(text(raw)),
        (_, b"(") => Token::LParen,
        (_, b")") => Token::RParen,
        (_, b"[") => Token::LBracket,
        (_, b"]") => Token::RBracket,
        (_, b",") => Token::Comma,
        (_, b":") => Token::Colon,
        (_, b"::") => Token::DoubleColon,
        (_, b"=>" | b":=") => Token::RArrow,
        (_, b"||") => Token::StringConcat,
        (_, b"=") => Token::Eq,
        (_, b"<>" | b"!=") => Token::Neq,
        (_, b"+") => Token::Plus,
        (_, b"-") => Token::Minus,
        (_, b"*") => Token::Mul,
        // The rest are not worked out, so one of the same precedence stands for each.
        (_, b"/" | b"%" | b"^") => Token::Div,
        (_, b"<" | b">" | b"<=" | b">=") => Token::Lt,
        (Kind::Operator, _) if raw.contains(&b'~') => Token::Tilde,
        (Kind::Operator, _) => Token::CustomBinaryOperator(text(raw)),
        _ => return None,
    })
}
