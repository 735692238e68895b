//! Transaction control.

use super::Reader;
use crate::sql::{Cursor, Effect, Ident, Transaction};

/// The first word of the statement, with its synonyms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Begin,
    Commit,
    Rollback,
    Savepoint,
    Release,
}

pub(super) fn read(reader: &mut Reader, c: &mut Cursor, verb: Verb) {
    // A savepoint may be called `work`, `transaction` or `savepoint`.
    if !matches!(verb, Verb::Savepoint | Verb::Release) {
        c.eat_any(&["work", "transaction"]);
    }
    let to_savepoint = c.eat("to");
    if !c.ahead().done() {
        c.eat("savepoint");
    }
    let chain = c.eat("and chain");
    let sets_modes = verb == Verb::Begin && !c.done();
    if sets_modes {
        reader.sink().emit(Effect::BeforeSnapshot);
    }
    let name = c.ident().unwrap_or(Ident::EMPTY);
    let transaction = match verb {
        Verb::Begin => Transaction::Begin,
        Verb::Savepoint => Transaction::Savepoint(name),
        Verb::Release => Transaction::Release(name),
        _ if to_savepoint => Transaction::RollbackTo(name),
        // COMMIT PREPARED and ROLLBACK PREPARED end another transaction than the session's.
        _ if name.is("prepared") => return,
        Verb::Commit => Transaction::Commit { chain },
        Verb::Rollback => Transaction::Rollback { chain },
    };
    if !reader.in_body() {
        reader.sink().emit(Effect::Transaction(transaction));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::testing::effects;

    #[test]
    fn only_the_sessions_own_transaction_is_followed() {
        let expected = [
            Transaction::RollbackTo(Ident::new("savepoint")),
            Transaction::Commit { chain: true },
        ];
        assert_eq!(
            effects("rollback to savepoint; commit prepared 'x'; end work and chain"),
            expected.map(Effect::Transaction)
        );
    }
}
