//! PREPARE, EXECUTE, DEALLOCATE and CLOSE.

use super::{Reader, query};
use crate::sql::{Cursor, Effect, Ident, Kind, Scope, Transaction};

/// Later arguments of an EXECUTE count as unknown.
const MAX_ARGUMENTS: usize = 100;

pub(super) fn prepare(reader: &mut Reader, c: &mut Cursor) {
    // PREPARE TRANSACTION ends the session's transaction as a commit does.
    if c.is("transaction") && matches!(c.ahead().kind(), Kind::String(_)) {
        let commit = Transaction::Commit { chain: false };
        return reader.sink().emit(Effect::Transaction(commit));
    }
    let start = c.start();
    if let Some(name) = c.ident()
        && c.seek("as")
    {
        reader.sink().enter(Scope::Prepare(name));
        reader.quotable(c, query::read);
        reader.sink().leave(c.since(start));
    }
}

pub(super) fn execute(reader: &mut Reader, c: &mut Cursor) {
    let span = reader.sink().locate(c.span());
    let Some(name) = c.ident() else { return };
    let mut arguments = Vec::new();
    if c.is("(") {
        let mut evaluator = reader.evaluator();
        let list = c.ahead().items().take(MAX_ARGUMENTS);
        arguments.extend(list.map(|argument| evaluator.value_if_text(argument)));
    }
    reader.sink().emit(Effect::Execute {
        name,
        arguments,
        span,
    });
}

pub(super) fn deallocate(reader: &mut Reader, c: &mut Cursor) {
    // A statement may be called `prepare`.
    if !c.ahead().done() {
        c.eat("prepare");
    }
    let name = if c.eat("all") {
        None
    } else {
        Some(c.ident().unwrap_or(Ident::EMPTY))
    };
    if reader.is_certain() {
        reader.sink().emit(Effect::Deallocate(name));
    }
}

pub(super) fn close(reader: &mut Reader, c: &mut Cursor) {
    // In PL/pgSQL the name is that of a variable.
    if !reader.in_body() {
        let name = (!c.eat("all")).then(|| c.ident().unwrap_or(Ident::EMPTY));
        reader.sink().emit(Effect::Close(name));
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::{Effect, testing::effects};

    #[test]
    fn a_statement_is_forgotten_only_if_deallocate_surely_runs() {
        let forgets = |sql| effects(sql).contains(&Effect::Deallocate(None));
        assert!(forgets("do 'begin deallocate all; end'"));
        assert!(!forgets("do 'begin if a then deallocate all; end if; end'"));
    }
}
