//! CREATE and IMPORT FOREIGN SCHEMA.

use super::{
    Reader, computed,
    object::{self, Form},
    prepared, query, routine, statement, table,
};
use crate::sql::{Action, Class, Cursor, Effect, Ident, Object, Scope, sink::Sink};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Persistence {
    Permanent,
    Temporary,
}

/// Reads TEMP, UNLOGGED and their kin.
pub(super) fn persistence(c: &mut Cursor) -> Persistence {
    // In SELECT INTO these words can also begin the table's name.
    if c.ahead().is_any(&[".", "from"]) {
        return Persistence::Permanent;
    }
    c.eat_any(&["global", "local", "unlogged"]);
    if c.eat_any(&["temp", "temporary"]) {
        Persistence::Temporary
    } else {
        Persistence::Permanent
    }
}

/// Reads the words between CREATE and the object's type.
pub(super) fn modifiers(c: &mut Cursor) -> Persistence {
    c.eat("or replace");
    let persistence = persistence(c);
    while c.eat_any(&["unique", "recursive", "constraint", "default", "trusted"]) {}
    persistence
}

pub(super) fn create(reader: &mut Reader, c: &mut Cursor, head: Cursor) {
    let mut persistence = modifiers(c);
    // Before an object's type, computed words are more modifiers.
    if computed::is_words(c) {
        let mut after = c.ahead();
        let later = modifiers(&mut after);
        if object::form(&mut after.clone()).is_some() {
            *c = after;
            persistence = later;
        }
    }
    match c.keyword().get() {
        b"index" => return index(reader.sink(), c),
        b"statistics" => return statistics(reader.sink(), c),
        b"extension" => return extension(reader.sink(), c),
        _ => {}
    }
    let has_body = c.is_any(&["function", "procedure"]);
    match computed::form(c) {
        None => object::unknown(reader.sink(), head),
        Some(Form::Named(Class::Schema)) => schema(reader, c),
        Some(Form::Named(class)) if class.in_schema() => {
            let name = *c;
            named(reader.sink(), c, class, persistence);
            if persistence == Persistence::Temporary {
                on_commit_drop(reader.sink(), name);
            }
            match class {
                Class::Routine if has_body => routine::definition(reader, c),
                Class::Relation => relation(reader, c),
                _ => companions(reader.sink(), *c, class),
            }
        }
        Some(Form::OnTable(Action::Rule)) => rule(reader, c),
        Some(form) => {
            let sink = reader.sink();
            object::change(sink, c, form, Action::Create);
            if form == Form::OnTable(Action::Trigger) && c.eat("from") {
                sink.change(Action::References, Class::Relation, c.name());
            }
        }
    }
}

/// Creates the object named next, in `pg_temp` if it is temporary.
pub(super) fn named(sink: &mut Sink, c: &mut Cursor, class: Class, persistence: Persistence) {
    c.eat("if not exists");
    let Some(name) = c.name() else { return };
    let mut object = Object::named(class, &name);
    if persistence == Persistence::Temporary {
        object.schema.get_or_insert(Ident::new("pg_temp"));
    }
    sink.change_object(Action::Create, object, name.span);
}

/// Reads a temporary relation's definition, from its name on, for that clause.
fn on_commit_drop(sink: &mut Sink, mut c: Cursor) {
    c.eat("if not exists");
    let Some(name) = c.name() else { return };
    let mut definition = c.until(&["as"]);
    if definition.seek("on") && definition.eat("commit drop") {
        sink.emit(Effect::OnCommitDrop(Object::named(Class::Relation, &name)));
    }
}

/// What follows the name of a new table, view or sequence.
fn relation(reader: &mut Reader, c: &mut Cursor) {
    if c.eat("partition of") {
        let parent = c.name();
        reader
            .sink()
            .change(Action::Inherit, Class::Relation, parent);
    }
    let mut definition = c.until(&["as"]);
    table::clauses(reader.sink(), definition);
    query::expressions(reader, &mut definition);
    if c.eat("as execute") {
        prepared::execute(reader, c);
    } else if c.eat("as") {
        query::read(reader, c);
    }
}

/// Objects that a definition creates or fills in beside the one that it names.
pub(super) fn companions(sink: &mut Sink, c: Cursor, class: Class) {
    let (introductions, action, companion): (&[&str], _, _) = match class {
        Class::Type => (&["multirange_type_name ="], Action::Create, class),
        Class::Operator => (&["commutator =", "negator ="], Action::Alter, class),
        Class::Opclass => (&["family"], Action::Alter, Class::Opfamily),
        _ => return,
    };
    for mut at in c.positions() {
        if at.eat_any(introductions) {
            at.eat("operator (");
            sink.change(action, companion, at.name());
        }
    }
}

fn index(sink: &mut Sink, c: &mut Cursor) {
    if c.eat("index concurrently") {
        sink.emit(Effect::Standalone);
    }
    if c.seek("on") {
        sink.change(Action::Index, Class::Relation, c.relation());
    }
}

fn statistics(sink: &mut Sink, c: &mut Cursor) {
    c.eat("statistics");
    let has_name = !c.is_any(&["on", "("]);
    if has_name {
        named(sink, c, Class::Statistics, Persistence::Permanent);
    }
    if c.seek("from") {
        sink.change(Action::Statistics, Class::Relation, c.relation());
    }
}

/// An extension's objects go to the schema named, or to the first on the path.
fn extension(sink: &mut Sink, c: &mut Cursor) {
    c.eat_any(&["extension if not exists", "extension"]);
    let Some(mut name) = c.name() else { return };
    if c.seek("schema") {
        name.span = c.span();
        name.schema = c.ident();
    }
    sink.change(Action::Create, Class::Type, Some(name));
}

fn schema(reader: &mut Reader, c: &mut Cursor) {
    // The elements of CREATE SCHEMA have no separator, but begin with a reserved word.
    const ELEMENT_STARTS: &[&str] = &["create", "grant"];
    let action = if c.eat("if not exists") {
        Action::CreateIfMissing
    } else {
        Action::Create
    };
    c.eat("authorization");
    let start = c.start();
    let form = Form::Named(Class::Schema);
    let Some(schema) = object::change(reader.sink(), c, form, action) else {
        return;
    };
    c.until(ELEMENT_STARTS);
    if c.done() {
        return;
    }
    reader.sink().enter(Scope::Schema(schema.name));
    while !c.done() {
        let head = *c;
        c.bump();
        c.until(ELEMENT_STARTS);
        let mut element = head.up_to(c);
        reader.nested(head.span(), |reader| statement::read(reader, &mut element));
    }
    reader.sink().leave(c.since(start));
}

fn rule(reader: &mut Reader, c: &mut Cursor) {
    if c.seek("to") {
        let table = c.name();
        reader.sink().change(Action::Rule, Class::Relation, table);
    }
    c.seek("do");
    c.eat_any(&["also", "instead"]);
    let start = c.start();
    reader.sink().enter(Scope::Routine(None));
    // A bracketed list of actions holds semicolons.
    let mut open_brackets = 0;
    loop {
        open_brackets += bracket_balance(*c);
        query::read(reader, c);
        if open_brackets <= 0 || !c.eat(";") {
            break;
        }
    }
    reader.sink().leave(c.since(start));
}

/// How many more brackets open than close before the next semicolon.
fn bracket_balance(c: Cursor) -> isize {
    c.positions()
        .map(|at| isize::from(at.is("(")) - isize::from(at.is(")")))
        .sum()
}

pub(super) fn import(sink: &mut Sink, c: &mut Cursor) {
    if c.seek("into") {
        sink.change(Action::MoveIn, Class::Schema, c.name());
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn a_temporary_table_is_created_in_pg_temp() {
        assert_eq!(changes("create temp table t ()"), ["Create pg_temp.t"]);
        assert_eq!(changes("select 1 into temp.t"), ["Create temp.t"]);
    }

    #[test]
    fn every_action_of_a_rule_is_read() {
        assert_eq!(
            changes("create rule r as on insert to t do (delete from a; delete from b)"),
            ["Rule t", "Delete a", "Delete b"]
        );
    }
}
