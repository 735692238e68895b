//! Commands on a whole table, and the clauses by which one table's definition reaches another.

use super::object::{self, Form};
use crate::sql::{Action, Class, Cursor, Effect, sink::Sink};

const INHERITANCE: &[&str] = &[
    "inherit",
    "no inherit",
    "attach partition",
    "detach partition",
];

/// The comma-separated subcommands of ALTER TABLE.
pub(super) fn subcommands(sink: &mut Sink, c: Cursor) {
    for mut subcommand in c.items() {
        if subcommand.eat_any(INHERITANCE) {
            sink.change(Action::Inherit, Class::Relation, subcommand.name());
            if subcommand.is("concurrently") {
                sink.emit(Effect::Standalone);
            }
        } else {
            clauses(sink, subcommand);
        }
    }
}

/// The clauses of CREATE and ALTER that reach another relation.
pub(super) fn clauses(sink: &mut Sink, mut c: Cursor) {
    while !c.done() {
        if c.eat("references") {
            sink.change(Action::References, Class::Relation, c.name());
        } else if c.eat("inherits (") {
            sink.change(Action::Inherit, Class::Relation, c.name());
            while c.eat(",") {
                sink.change(Action::Inherit, Class::Relation, c.name());
            }
        } else if c.eat("sequence name") {
            // Without a schema, an identity column's sequence goes where its table is.
            let sequence = c.name().filter(|name| name.schema.is_some());
            sink.change(Action::Create, Class::Relation, sequence);
        } else if c.eat("owned by") {
            if !c.is("none") {
                object::change(sink, &mut c, Form::Column, Action::Alter);
            }
        } else {
            c.bump();
        }
    }
}

pub(super) fn truncate(sink: &mut Sink, c: &mut Cursor) {
    c.eat("table");
    for mut item in c.items() {
        sink.change(Action::Truncate, Class::Relation, item.relation());
    }
}

pub(super) fn cluster(sink: &mut Sink, c: &mut Cursor) {
    sink.emit(Effect::Standalone);
    c.skip_brackets();
    c.eat("verbose");
    let first = c.name();
    // The old form is `CLUSTER index ON table`.
    let table = if c.eat("on") { c.name() } else { first };
    sink.change(Action::Alter, Class::Relation, table);
}

/// PostgreSQL 19's REPACK is a CLUSTER with USING INDEX, and a VACUUM FULL without.
pub(super) fn repack(sink: &mut Sink, c: &mut Cursor) {
    sink.emit(Effect::Standalone);
    c.skip_brackets();
    let mut table = c.until(&["using"]);
    if c.is("using") {
        sink.change(Action::Alter, Class::Relation, table.relation());
    }
}

pub(super) fn refresh(sink: &mut Sink, c: &mut Cursor) {
    c.eat("materialized view");
    c.eat("concurrently");
    sink.change(Action::Alter, Class::Relation, c.name());
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn repack_alters_a_table_only_with_an_index() {
        assert!(changes("repack (analyze) s.t (a, b)").is_empty());
        assert!(changes("repack using index").is_empty());
        assert_eq!(changes("repack s.t using index"), ["Alter s.t"]);
        assert_eq!(
            changes("repack (verbose) s.t (a) using index i"),
            ["Alter s.t"]
        );
    }

    #[test]
    fn a_definition_changes_the_tables_that_it_leans_on() {
        assert_eq!(
            changes("create table t (a int references s.u) inherits (s.v, w)"),
            ["Create t", "References s.u", "Inherit s.v", "Inherit w"]
        );
    }
}
