//! When a statement may read or call what it names.

use crate::sql::Cursor;

const INERT: &[&str] = &[
    "begin", "comment", "commit", "drop", "end", "grant", "notify", "reset", "revoke", "set",
];
const STORED_CODE: &[&str] = &["function", "procedure", "rule", "trigger", "view"];
/// The words after CREATE in the commands that can store a query's result.
const TABLES: &[&str] = &[
    "global",
    "local",
    "materialized",
    "table",
    "temp",
    "temporary",
    "unlogged",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Never,
    /// It stores code, which a later query may run.
    Later,
    /// It may evaluate what it names, as in a new column's default.
    Named,
    /// A query, which may also run any code that was stored before it.
    Anything,
}

impl Reach {
    /// A statement with findings names a protected object in order to change it.
    pub(super) fn of(mut statement: Cursor, has_findings: bool) -> Self {
        if statement.is_any(INERT) {
            return Self::Never;
        }
        if !statement.eat_any(&["create or replace", "create", "alter"]) {
            return Self::Anything;
        }
        let rest = statement;
        let has = |phrase| rest.positions().any(|it| it.is_phrase(phrase));
        if has_findings || statement.is("policy") || has("row level security") {
            Self::Never
        } else if statement.is_any(STORED_CODE) {
            Self::Later
        } else if statement.is_any(TABLES) && statement.seek("as") && !has("generated") {
            Self::Anything
        } else {
            Self::Named
        }
    }
}
