//! Runs of INSERTs that differ only in their constants, as `pg_dump --inserts` writes them.

use super::catalog::is_catalog;
use crate::sql::{Cursor, Kind, Scanner};

/// The start of an INSERT, through `VALUES (`. Whatever constants follow, its effects are the same.
pub(crate) struct InsertHead(Vec<u8>);

impl InsertHead {
    pub(crate) fn of(statement: &[u8]) -> Option<Self> {
        let mut c = Cursor::new(statement, true);
        // In a write to a catalog the constants say what is changed.
        if !c.eat("insert into") || is_catalog(&c.name()?) {
            return None;
        }
        if c.eat("(") {
            while c.ident().is_some() && c.eat(",") {}
            if !c.eat(")") {
                return None;
            }
        }
        c.eat("overriding system value");
        c.eat("values (")
            .then(|| Self(c.since(0).of(statement).to_vec()))
    }

    /// The length of the statements at the start of `text` that have this head and then only
    /// constants, each through its semicolon.
    pub(crate) fn run(&self, text: &[u8], conforming: bool) -> usize {
        let mut rest = text;
        while let Some(after) = self.statement(rest, conforming) {
            rest = after;
        }
        text.len() - rest.len()
    }

    fn statement<'t>(&self, text: &'t [u8], conforming: bool) -> Option<&'t [u8]> {
        let values = text.trim_ascii_start().strip_prefix(self.0.as_slice())?;
        let mut scanner = Scanner::new(values, conforming);
        // The head has opened a bracket.
        let mut depth = 1;
        loop {
            scanner.skip_constants(&mut depth);
            let token = scanner.token();
            match token.kind {
                Kind::Punct(b';') if depth == 0 => return values.get(token.span.end..),
                Kind::Number | Kind::String(_) | Kind::Punct(b',') => {}
                Kind::Operator if token.span.of(values) == b"-" => {}
                _ => return None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_inserts_ends_at_the_first_that_holds_more_than_constants() {
        let run = "insert into t values (1, 'a;');\ninsert into t values (-2.5, null);";
        let text = format!("{run} insert into t values (setval('s', 1));");
        let head = InsertHead::of(run.as_bytes()).unwrap();
        assert_eq!(head.run(text.as_bytes(), true), run.len());
    }
}
