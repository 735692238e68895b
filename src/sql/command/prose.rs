//! Tells a sentence from a statement, in a string that may be either.
//!
//! Such a string may be a template, or only the start of a statement. So it is prose only if it
//! holds something that Postgres would reject however it were filled in or continued.

use super::{create, object};
use crate::sql::{Cursor, Kind};

/// The start of a command that a table's name follows.
struct Head {
    phrases: &'static [&'static str],
    takes_alias: bool,
    /// Every word that may come after the name and alias.
    next: &'static [&'static str],
}

const HEADS: &[Head] = &[
    Head {
        phrases: &["update"],
        takes_alias: true,
        next: &["set", "for"],
    },
    Head {
        phrases: &["delete from"],
        takes_alias: true,
        next: &["using", "where", "returning", "for"],
    },
    Head {
        phrases: &["merge into"],
        takes_alias: true,
        next: &["using"],
    },
    Head {
        phrases: &["insert into"],
        takes_alias: false,
        next: &[
            "as",
            "overriding",
            "default",
            "values",
            "select",
            "with",
            "table",
        ],
    },
    Head {
        phrases: &["truncate table", "truncate", "drop table", "drop schema"],
        takes_alias: false,
        next: &["restart", "continue", "cascade", "restrict"],
    },
    Head {
        phrases: &["create table"],
        takes_alias: false,
        next: &[
            "as",
            "of",
            "partition",
            "using",
            "with",
            "without",
            "on",
            "tablespace",
        ],
    },
    Head {
        phrases: &["alter table"],
        takes_alias: false,
        next: object::ALTERATIONS,
    },
    Head {
        phrases: &["copy binary", "copy"],
        takes_alias: false,
        next: &["from", "to"],
    },
    Head {
        phrases: &["cluster verbose", "cluster"],
        takes_alias: false,
        next: &["using", "on"],
    },
];

pub(super) fn is_prose(text: &[u8]) -> bool {
    let c = Cursor::new(text, true);
    has_colon(c) || lacks_object_type(c) || strays_after_name(c)
}

/// Outside brackets SQL has no colon. A template may, in `:name` or between braces.
fn has_colon(mut c: Cursor) -> bool {
    c.until(&[":", "{"]);
    let after = c.ahead();
    c.is(":") && (after.done() || after.start() > c.span().end)
}

/// As in "Create a payload".
fn lacks_object_type(mut c: Cursor) -> bool {
    if c.eat_any(&["import", "security"]) {
        return c.kind() == Kind::Word && !c.is_any(&["foreign", "label"]);
    }
    if c.eat("create") {
        create::modifiers(&mut c);
    } else if !c.eat_any(&["alter", "drop", "comment on", "refresh"]) {
        return false;
    }
    c.kind() == Kind::Word
        && !c.ahead().done()
        && !c.is_any(&["owned", "default", "system"])
        && object::form(&mut c).is_none()
}

/// As in "Update s.t when it is due".
fn strays_after_name(mut c: Cursor) -> bool {
    let Some(head) = HEADS.iter().find(|head| c.eat_any(head.phrases)) else {
        return false;
    };
    c.eat_any(&["if exists", "if not exists"]);
    c.eat("only");
    // Anything but a name here may be a template's placeholder.
    if c.ident().is_none() || !c.eat(".") || c.ident().is_none() {
        return false;
    }
    if head.takes_alias && c.kind() == Kind::Word && !c.is_any(head.next) {
        c.eat("as");
        c.ident();
    }
    c.kind() == Kind::Word && !c.is_any(head.next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_that_starts_like_a_command_is_prose() {
        for text in [
            "Update s.t failed: not allowed",
            "Update s.t when it is due",
            "Delete from s.t is not allowed",
            "Insert into s.t failed",
            "Truncate s.t nightly",
            "Drop table s.t failed",
            "Drop old s.t partitions",
            "Create a payload and hand it to s.send().",
            "Alter table s.t was refused",
            "Refresh s.t rollup",
            "Import rows into s",
            "Grant on s.t failed:",
        ] {
            assert!(is_prose(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn a_statement_a_template_and_the_start_of_one_are_not() {
        for text in [
            "update only s.t as a set b = c[1: 2]::text",
            "update s.t a ",
            "delete from s.t a where b = :b",
            "delete from s.t where a = ${b ? 1 : 2}",
            "drop table if exists s.%s cascade",
            "drop table s.t_{day}",
            "drop table s.",
            "drop %s s.t",
            "drop owned by r",
            "truncate table s.t, u restart identity",
            "create or replace temp view v as select 1",
            "create unique index on s.t (a)",
            "alter default privileges in schema s grant all on tables to r",
            "alter table s.t owner to r",
            "refresh materialized view s.v",
        ] {
            assert!(!is_prose(text.as_bytes()), "{text}");
        }
    }
}
