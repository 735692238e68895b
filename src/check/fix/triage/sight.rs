//! How much a statement can see of those before it. It sees everything, unless its form is one of
//! the few here, which run no query and no code.

use crate::{
    check::{
        judge::Judged,
        script::{Recall, Statement},
    },
    sql::{Cursor, Kind},
};

/// The commands that only touch the catalogs or the session.
const QUIET_COMMANDS: &[&str] = &[
    "begin",
    "comment",
    "drop",
    "grant",
    "notify",
    "release",
    "reset",
    "revoke",
    "savepoint",
    "start",
];

/// The objects for which CREATE and ALTER only touch the catalogs.
const QUIET_OBJECTS: &[&str] = &[
    "constraint trigger",
    "default privileges",
    "extension",
    "function",
    "index",
    "policy",
    "procedure",
    "publication",
    "role",
    "rule",
    "schema",
    "sequence",
    "trigger",
    "type",
    "view",
];

/// What SET can change that is more than a setting.
const TELLING_SETTINGS: &[&str] = &[
    "authorization",
    "constraints",
    "role",
    "session_authorization",
];

/// The commands of psql that do not reach the server.
const QUIET_META_COMMANDS: &[&str] = &[
    "echo",
    "elif",
    "else",
    "endif",
    "if",
    "pset",
    "restrict",
    "set",
    "timing",
    "unrestrict",
    "unset",
];

/// What a bracket may follow in a table's or index's definition with no call of anyone's code:
/// keywords, index methods, types and built-in functions.
const BUILT_IN: &str = "\
    all and any as between case cast check default else exclude from identity in include key not or \
    reset set then to unique using when where with \
    brin btree gin gist hash hnsw ivfflat \
    bit char character decimal geography geometry numeric time timestamp timestamptz varchar \
    varying vector \
    abs array_length btrim cardinality char_length clock_timestamp coalesce date_trunc \
    gen_random_uuid greatest jsonb_typeof least length lower md5 nextval now nullif num_nonnulls \
    setweight timezone to_tsvector trim upper";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight {
    /// Whether the objects that it names are there, and their shape.
    Names,
    /// A COMMIT fires the deferred triggers of earlier queries.
    Deferred,
    Everything,
}

impl Sight {
    pub(super) fn of(statement: &Statement, judged: &Judged, sql: &[u8]) -> Self {
        let span = statement.span();
        let written = judged.window.get(span.start, span.end);
        if statement.recall() != Recall::Nothing {
            return Self::Everything;
        }
        if sql.is_empty() && is_quiet_meta_command(written) {
            return Self::Names;
        }
        let terminator = written.strip_prefix(sql).map(<[u8]>::trim_ascii);
        let mut c = Cursor::new(sql, judged.lexing.conforming);
        let command = c.rest();
        if !matches!(terminator, Some(b"" | b";")) || c.kind() != Kind::End {
            Self::Everything
        } else if command.is_any(&["commit", "end"]) {
            Self::Deferred
        } else if is_quiet(command) {
            Self::Names
        } else {
            Self::Everything
        }
    }
}

/// Text in backquotes goes to the shell.
fn is_quiet_meta_command(written: &[u8]) -> bool {
    let mut c = Cursor::new(written, true);
    c.eat("\\") && c.is_any(QUIET_META_COMMANDS) && !written.contains(&b'`')
}

fn is_quiet(mut c: Cursor) -> bool {
    if c.eat("set") {
        c.eat_any(&["local", "session"]);
        let setting = c.ident();
        return setting.is_some_and(|it| !TELLING_SETTINGS.iter().any(|name| it.is(name)));
    }
    if c.eat("select") {
        return !c.positions().any(|at| at.at_ident());
    }
    if c.eat_any(&["create index", "create unique index"]) {
        return c.seek("on") && c.relation().is_some() && calls_only_built_ins(c);
    }
    if c.eat("alter table") {
        c.eat("if exists");
        return c.relation().is_some() && c.items().all(is_quiet_action);
    }
    if !c.eat_any(&["create or replace", "create", "alter"]) {
        return c.done() || c.is_any(QUIET_COMMANDS);
    }
    c.eat_any(&["temp", "temporary", "unlogged"]);
    if c.eat("table") {
        // A new table has no rows for which to work out a default or a check.
        let is_copy = |at: Cursor| at.is_any(&["(", ","]) && at.ahead().is("like");
        return !c.positions().any(is_copy) && !c.seek("as");
    }
    c.eat_any(QUIET_OBJECTS)
}

/// ALTER TABLE works out most expressions for the rows that are there.
fn is_quiet_action(action: Cursor) -> bool {
    let mut c = action;
    let is_for_later_rows =
        c.eat_any(&["alter column", "alter"]) && c.ahead().is_phrase("set default");
    is_for_later_rows || calls_only_built_ins(action)
}

fn calls_only_built_ins(mut c: Cursor) -> bool {
    while !c.done() {
        if c.eat("references") {
            c.relation();
        } else if !c.at_ident() {
            c.bump();
        } else if let Some(name) = c.name()
            && c.is("(")
            && !BUILT_IN.split(' ').any(|known| name.is_built_in(known))
        {
            return false;
        }
    }
    true
}
