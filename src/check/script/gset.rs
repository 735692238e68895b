//! The variables that `\gset` takes from a query's columns, as far as the query's text shows them.

use crate::sql::{Cursor, Ident, Kind, Scanner, Span, Token, unknown_text};

/// Words that begin a list of result columns, and words that end one.
const OPENINGS: [&str; 2] = ["select", "returning"];
const ENDINGS: [&str; 6] = ["from", "where", "union", "order", "limit", "group"];

/// Postgres refuses a query with more.
const MAX_COLUMNS: usize = 1664;

pub(super) struct Column {
    pub name: Ident,
    pub value: Vec<u8>,
}

pub(super) fn columns(sql: &[u8], conforming: bool) -> Vec<Column> {
    let query = Query::new(sql, conforming);
    let tokens = query.tokens.as_slice();
    let mut from_opening = tokens.rsplit(|token| query.is_any(token, &OPENINGS));
    let after_opening = from_opening.next().unwrap_or_default();
    let list = query.list(after_opening);
    list.split(|token| token.kind == Kind::Punct(b','))
        .take(MAX_COLUMNS)
        .filter_map(|item| query.column(item))
        .collect()
}

struct Query<'t> {
    sql: &'t [u8],
    conforming: bool,
    /// Those outside brackets.
    tokens: Vec<Token>,
}

impl<'t> Query<'t> {
    fn new(sql: &'t [u8], conforming: bool) -> Self {
        let mut scanner = Scanner::new(sql, conforming);
        let mut tokens = Vec::new();
        let mut depth = 0_usize;
        loop {
            let token = scanner.token();
            match token.kind {
                Kind::End | Kind::Unterminated => break,
                Kind::Punct(b'(' | b'[') => depth += 1,
                Kind::Punct(b')' | b']') => depth = depth.saturating_sub(1),
                _ if depth == 0 => tokens.push(token),
                _ => {}
            }
        }
        Self {
            sql,
            conforming,
            tokens,
        }
    }

    fn at(&self, token: &Token) -> Cursor<'t> {
        Cursor::new(token.span.of(self.sql), self.conforming)
    }

    fn is_any(&self, token: &Token, words: &[&str]) -> bool {
        self.at(token).is_any(words)
    }

    /// The result columns among the tokens that follow their opening word.
    fn list<'l>(&self, tokens: &'l [Token]) -> &'l [Token] {
        // The FROM of IS DISTINCT FROM ends nothing.
        let ends = |pair: &[Token]| match pair {
            [before, token] => self.is_any(token, &ENDINGS) && !self.is_any(before, &["distinct"]),
            _ => false,
        };
        let len = tokens.windows(2).position(ends).map(|last| last + 1);
        let list = len.and_then(|len| tokens.get(..len)).unwrap_or(tokens);
        match list {
            [first, rest @ ..] if self.is_any(first, &["distinct", "all"]) => rest,
            _ => list,
        }
    }

    /// Its label, its column or its function names an item.
    fn column(&self, item: &[Token]) -> Option<Column> {
        let last = item.last()?;
        let text = Span::new(item.first()?.span.start, last.span.end).of(self.sql);
        Some(Column {
            name: self.at(last).ident()?,
            value: self.value(text).unwrap_or_else(unknown_text),
        })
    }

    /// The value of an item that is a string, or a column that the query equates with one.
    fn value(&self, item: &[u8]) -> Option<Vec<u8>> {
        let mut c = Cursor::new(item, self.conforming);
        let value = match c.string() {
            Some(string) => Vec::from(string),
            None => self.equated(c.name()?.name)?,
        };
        if c.eat("::") {
            c.ident();
        }
        c.eat("as");
        c.ident();
        c.done().then_some(value)
    }

    fn equated(&self, column: Ident) -> Option<Vec<u8>> {
        self.tokens.windows(3).find_map(|tokens| {
            let [left, operator, right] = tokens else {
                return None;
            };
            if operator.span.of(self.sql) != b"=" || self.at(left).ident()? != column {
                return None;
            }
            self.at(right).string().map(Vec::from)
        })
    }
}
