//! Whether a PL/pgSQL body has any use for values.

use crate::sql::{Cursor, Kind, Watchlist};

const WRITES: &[&str] = &["update", "delete from", "insert into", "merge into"];

/// Whether no value can reach a target's place, so that none need be worked out.
pub(super) fn is_static(body: Cursor, watchlist: &Watchlist) -> bool {
    let all = std::iter::successors(Some(body), |at| Some(at.ahead()));
    let mut tokens = all.take_while(|at| at.kind() != Kind::End);
    !tokens.any(|at| takes_values(at, watchlist))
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
