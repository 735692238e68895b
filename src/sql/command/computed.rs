//! Dynamic statements whose command word or object type is computed. The words that follow show
//! which command it can be, and so where its target stands.

use super::{
    Reader, alter, create,
    object::{self, ALTERATIONS, Form},
    privilege, query, statement,
};
use crate::sql::{Action, Class, Cursor, lex::mark, sink::Sink};

/// Whether computed words stand here, other than the schema of a name.
pub(super) fn is_words(c: &Cursor) -> bool {
    mark::starts_computed(c.raw()) && !c.ahead().is(".")
}

/// With these next, the computed part holds the target too, and they may name a second one.
const CLAUSES: &str = "add all attach column detach in inherit inherits partition references";

/// With these next, the computed part is the start of a query.
const QUERY_TAILS: &str = "and as cross distinct except full group having inner intersect join \
    left limit or order returning right union using where";

/// Reads what follows the computed word at `head`.
pub(super) fn command<'a>(reader: &mut Reader, c: &mut Cursor<'a>, head: Cursor<'a>) {
    let mut last_computed = head;
    while is_words(c) {
        last_computed = *c;
        c.bump();
    }
    let mut after_modifiers = *c;
    create::modifiers(&mut after_modifiers);
    let has_type = object::form(&mut c.clone()).is_some();

    if c.ahead().is(".") {
        definition(reader, c, head, last_computed);
    } else if follows_grant(*c) {
        privilege::grant_or_revoke(reader.sink(), c);
    } else if is_among(c, CLAUSES) || c.is(".") || c.eat_any(&["set schema", "foreign key"]) {
        object::unknown(reader.sink(), head);
    } else if c.is("owned") {
        privilege::owned(reader.sink(), c);
    } else if c.is_phrase("default privileges") {
        alter::alter(reader.sink(), c, head);
    } else if after_modifiers.start() != c.start() {
        create::create(reader, c, head);
    } else if c.is_any(&["from", "into"]) {
        write(reader.sink(), c);
    } else if statement::is_command(c.raw()) {
        // The computed part is a prefix, such as EXPLAIN ANALYZE.
        reader.nested(head.span(), |reader| statement::read(reader, c));
    } else if !c.at_ident() || is_among(c, QUERY_TAILS) {
        query::read(reader, c);
    } else {
        let object_type = if has_type { *c } else { last_computed };
        definition(reader, c, head, object_type);
    }
}

fn is_among(c: &Cursor, words: &str) -> bool {
    words.split(' ').any(|word| c.is(word))
}

/// Reads from the FROM of a DELETE, or the INTO of an INSERT or MERGE.
fn write(sink: &mut Sink, c: &mut Cursor) {
    let only_inserts = c.is("into") && !c.positions().any(|at| at.is_any(&["update", "delete"]));
    let action = if only_inserts {
        Action::Insert
    } else {
        Action::Unknown
    };
    c.bump();
    sink.change(action, Class::Relation, c.relation());
}

/// Whether a list of privileges, which may be empty, leads to ON.
fn follows_grant(mut c: Cursor) -> bool {
    const PRIVILEGES: &str = "all privileges select insert update delete truncate references \
        trigger maintain usage create execute ( ,";
    while is_among(&c, PRIVILEGES) {
        c.step();
    }
    c.is("on")
}

/// Reads from an object's type as CREATE or ALTER, if what follows its name belongs to one.
fn definition<'a>(reader: &mut Reader, c: &mut Cursor<'a>, head: Cursor, object_type: Cursor<'a>) {
    *c = object_type;
    let mut name = object_type;
    let Some(form) = form(&mut name) else {
        return object::unknown(reader.sink(), head);
    };
    name.eat("concurrently");
    name.eat("if exists");
    let mut next = name;
    next.relation();
    if form == Form::Named(Class::Routine) {
        next.skip_brackets();
    }
    let is_on_table = next.is("on") && !matches!(form, Form::Named(_));
    if next.done() || is_on_table || next.is_any(&[",", "cascade", "restrict", "restart"]) {
        for mut item in name.items() {
            object::change(reader.sink(), &mut item, form, Action::Unknown);
        }
    } else if next.is_any(ALTERATIONS) && !next.is_any(&["of", "not"]) {
        alter::alter(reader.sink(), c, head);
    } else if !next.is("in") {
        // `TABLE name IN …` is a LOCK.
        create::create(reader, c, head);
    }
}

/// Reads the object type after CREATE, ALTER, DROP or COMMENT ON, which may be computed.
pub(super) fn form(c: &mut Cursor) -> Option<Form> {
    if !is_words(c) {
        return object::form(c);
    }
    let mut name = c.ahead();
    if let Some(form) = object::form(&mut name) {
        *c = name;
        return Some(form);
    }
    let holds_name = !name.at_ident() || name.is_any(ALTERATIONS) || name.is_any(&["as", "on"]);
    if !holds_name || name.ahead().is(".") {
        c.bump();
    }
    let mut next = *c;
    next.eat("concurrently");
    next.eat_any(&["if exists", "if not exists"]);
    next.name();
    if next.is_any(&["before", "after", "instead"]) {
        Some(Form::OnTable(Action::Trigger))
    } else if next.is_phrase("as on") {
        Some(Form::OnTable(Action::Rule))
    } else if next.eat("on") {
        next.relation();
        let has_columns = next.is("(") || (next.eat("using") && next.at_ident());
        let action = if has_columns {
            Action::Index
        } else {
            Action::Policy
        };
        Some(Form::OnTable(action))
    } else {
        Some(Form::Named(Class::Relation))
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    fn check(cases: &[(&str, &[&str])]) {
        for (template, expected) in cases {
            let sql = format!("do $$ begin execute format('{template}', f(), g()); end $$");
            assert_eq!(changes(&sql), *expected, "{template}");
        }
    }

    #[test]
    fn a_computed_command_is_told_by_what_follows() {
        check(&[
            ("%s policy p on s.t using (u.f())", &["Policy s.t"]),
            ("%s policy if exists p on s.t", &["Policy s.t"]),
            ("%s table a, s.t", &["Unknown a", "Unknown s.t"]),
            ("%s %s s.t", &["Unknown s.t"]),
            ("%s function s.f(int)", &["Unknown s.f"]),
            ("%s table s.t add a int", &["Alter s.t"]),
            ("%s table t set schema s", &["Alter t", "MoveIn s"]),
            ("%s table s.t in share mode", &[]),
            ("%s view v as select * from s.t", &["Create v"]),
            ("%s unique index i on s.t (a)", &["Index s.t"]),
            ("%s index on s.t (a)", &["Index s.t"]),
            ("%s trigger g after insert on s.t", &["Trigger s.t"]),
            ("%s select, update (a) on s.t to r", &["Grant s.t"]),
            ("%s if exists s.t", &["Unknown s.t"]),
            ("%s if not exists s.t (a int)", &["Create s.t"]),
            ("%s i on s.t (a)", &["Index s.t"]),
            ("%s p on s.t for select using (true)", &["Policy s.t"]),
            ("%s u.t set schema s", &["Alter u.t", "MoveIn s"]),
            ("%s, d as (delete from s.t) select", &["Delete s.t"]),
            ("%s from s.t", &["Unknown s.t"]),
            ("%s into s.t select * from s.u", &["Insert s.t"]),
            ("%s delete from s.t", &["Delete s.t"]),
            ("%s set schema s", &["Unknown s"]),
            ("%s select * from s.t", &[]),
            ("%s where a in (select a from s.t)", &[]),
        ]);
    }

    #[test]
    fn a_computed_object_type_is_told_by_what_follows() {
        check(&[
            ("create %s v as select * from s.t", &["Create v"]),
            ("create %s table t (like s.t)", &["Create t"]),
            ("create %s index on s.t (a)", &["Index s.t"]),
            ("create %s i on s.t using gin (a)", &["Index s.t"]),
            ("create %s g before insert on s.t", &["Trigger s.t"]),
            ("create %s p on s.t using (true)", &["Policy s.t"]),
            ("drop %s if exists s.f()", &["Drop s.f"]),
            ("alter %s t set schema s", &["Alter t", "MoveIn s"]),
            ("comment on %s t is ''s.t''", &["Comment t"]),
        ]);
    }
}
