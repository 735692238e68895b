//! Whether a PL/pgSQL body has any use for values.

use crate::sql::{Cursor, Kind, Watchlist};

const WRITES: &[&str] = &["update", "delete from", "insert into", "merge into"];

/// Whether no value can reach a target's place, so that none need be worked out.
pub(super) fn is_static(body: Cursor, watchlist: &Watchlist) -> bool {
    !tokens(body).any(|at| takes_values(at, watchlist))
}

/// Only a string can bring a name into a value.
pub(super) fn has_watched_string(body: Cursor, watchlist: &Watchlist) -> bool {
    let mut strings = tokens(body).filter(|at| matches!(at.kind(), Kind::String(_)));
    strings.any(|at| watchlist.is_mentioned_in(at.raw()))
}

/// Past semicolons and into brackets.
pub(super) fn tokens(start: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    let all = std::iter::successors(Some(start), |at| Some(at.ahead()));
    all.take_while(|at| at.kind() != Kind::End)
}

/// Whether dynamic SQL, a call in which a string names a target, or a catalog write starts here.
fn takes_values(mut c: Cursor, watchlist: &Watchlist) -> bool {
    if c.is("execute") {
        return !c.ahead().is_any(&["on", "function", "procedure"]);
    }
    if c.eat_any(WRITES) {
        c.eat_any(&["only (", "only"]);
        let parts = c.positions().step_by(2).take(2);
        return parts
            .filter_map(|mut at| at.ident())
            .any(|it| it.bytes().starts_with(b"pg_"));
    }
    c.ident().is_some_and(|name| {
        let mut executors = watchlist.executors.iter();
        name.is("set_config") || name.is("setval") || executors.any(|it| it.1 == name)
    })
}
