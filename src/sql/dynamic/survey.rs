//! What is worth knowing of a whole PL/pgSQL body before its statements are read in order.

use crate::sql::{Cursor, Ident, Kind, Watchlist};
use std::collections::BTreeMap;

const WRITES: &[&str] = &["update", "delete from", "insert into", "merge into"];
const BEFORE_STATEMENT: &[&str] = &[";", "begin", "then", "else", "loop", "diagnostics"];

#[derive(Default)]
pub(super) struct Survey {
    /// No value can reach a target's place, so none is worked out.
    pub is_static: bool,
    /// Where each variable is assigned for the last time.
    last_assignments: BTreeMap<Ident, usize>,
}

impl Survey {
    pub(super) fn of(body: Cursor, watchlist: &Watchlist) -> Self {
        let tokens = || {
            let all = std::iter::successors(Some(body), |at| Some(at.ahead()));
            all.take_while(|at| at.kind() != Kind::End)
        };
        let mut survey = Self {
            is_static: !tokens().any(|at| takes_values(at, watchlist)),
            ..Self::default()
        };
        if !survey.is_static {
            tokens().for_each(|at| survey.note_assignment(at));
        }
        survey
    }

    /// If so, a loop may come back to `offset` with a value that has not been read yet.
    pub(super) fn is_assigned_after(&self, variable: &Ident, offset: usize) -> bool {
        let last = self.last_assignments.get(variable);
        last.is_some_and(|&last| last > offset)
    }

    fn note_assignment(&mut self, mut c: Cursor) {
        let is_list = c.is("into");
        if !is_list && !c.is_any(BEFORE_STATEMENT) {
            return;
        }
        c.bump();
        if is_list {
            c.eat("strict");
        }
        while !c.is("into")
            && let Some(name) = c.ident()
        {
            let has_room = self.last_assignments.len() < super::variable::MAX_VARIABLES;
            if has_room && (is_list || c.is_any(&[":=", "=", "[", "."])) {
                self.last_assignments.insert(name, c.start());
            }
            if !(is_list && c.eat(",")) {
                break;
            }
        }
    }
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
