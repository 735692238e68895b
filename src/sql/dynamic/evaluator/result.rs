//! What psql's `\gset` takes from a statement.

use super::{Evaluator, Memory};
use crate::sql::{
    Cursor, Ident, Value, Watchlist,
    dynamic::{fragment::words, row::Column},
    sink::Sink,
};

/// The columns of a statement's result by name, each with the texts that it may hold.
pub(crate) fn result_columns(mut statement: Cursor) -> Vec<(Ident, Vec<Vec<u8>>)> {
    let watchlist = Watchlist {
        schemas: Vec::new(),
        owners: Vec::new(),
        roles: Vec::new(),
        platform_roles: Vec::new(),
        publications: Vec::new(),
        executors: Vec::new(),
        reserved: Ident::EMPTY,
    };
    let mut ignore = |_| {};
    let mut sink = Sink::new(&watchlist, &mut ignore);
    let mut memory = Memory::new(statement.remaining().len());
    memory.enter_body(&[]);
    let mut evaluator = Evaluator::new(&mut memory, &mut sink);
    let whole = statement;
    let mut row = if statement.seek("returning") {
        evaluator.query(words("select"), statement)
    } else {
        evaluator.query(words(""), whole)
    };
    // A query that has no tree still replaces what its labels stood for.
    let mut labels = whole;
    while labels.seek("as") {
        let label = labels.ident().filter(|it| row.known(None, *it).is_none());
        if let Some(label) = label.filter(|_| !labels.is("(")) {
            row.set(Column::new(None, label, Value::unknown()));
        }
    }
    let named = row.into_columns().filter(|it| it.name != Ident::EMPTY);
    let texts = |value: Value| value.texts().map(<[u8]>::to_vec).collect();
    named.map(|it| (it.name, texts(it.value))).collect()
}
