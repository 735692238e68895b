//! Writes to the system catalogs, which change whatever their strings name.

use super::{Reader, call};
use crate::sql::{
    Action, Call, Class, Cursor, Ident, Object, Span, Value, dynamic, lex::Name, sink::Sink,
};

/// The tables of `pg_catalog` without their `pg_` prefix, and the updatable view `pg_settings`.
const CATALOGS: &str = "aggregate am amop amproc attrdef attribute auth_members authid cast class \
    collation constraint conversion database db_role_setting default_acl depend description enum \
    event_trigger extension foreign_data_wrapper foreign_server foreign_table index inherits \
    init_privs language namespace opclass operator opfamily partitioned_table policy proc \
    publication publication_namespace publication_rel range rewrite seclabel sequence settings \
    shdepend shdescription shseclabel statistic statistic_ext statistic_ext_data transform trigger \
    ts_config ts_config_map ts_dict ts_parser ts_template type";

pub(super) fn is_catalog(table: &Name) -> bool {
    let Some(rest) = table.name.bytes().strip_prefix(b"pg_") else {
        return false;
    };
    table.may_be_in_pg_catalog() && CATALOGS.split(' ').any(|name| name.as_bytes() == rest)
}

/// Reads a statement that writes to `catalog`.
pub(super) fn write(reader: &mut Reader, catalog: &Name, statement: Cursor) {
    if catalog.name.is("pg_settings") {
        return settings_write(reader, statement);
    }
    if catalog.name.is("pg_event_trigger") {
        let sink = reader.sink();
        sink.change_object(Action::CatalogWrite, Object::ALL_TRIGGERS, catalog.span);
    }
    let mut c = statement;
    // A comparison inside another is not read, which would take quadratic time.
    let mut compared = statement;
    while !c.done() {
        if c.eat_any(NEGATIONS) {
            c.eat_any(&["all", "any"]);
            c.step();
        } else if c.eat_any(&["is not", "not exists"]) {
            // What follows these may still select.
        } else if c.eat("not") {
            let mut condition = c.until(AFTER_CONDITION);
            let selects = is_negated_again(condition);
            while selects && !condition.done() {
                operand(reader, &mut condition);
            }
        } else {
            if c.start() >= compared.start() {
                compared = c;
                compared_oid(reader, catalog, &mut compared);
            }
            operand(reader, &mut c);
        }
    }
}

/// No trigger sees a catalog write, so every value in one counts, but for those after these.
const NEGATIONS: &[&str] = &[
    "<>",
    "!=",
    "!~",
    "!~*",
    "!~~",
    "not in",
    "not like",
    "not ilike",
    "not similar to",
    "is distinct from",
];

const AFTER_CONDITION: &[&str] = &["and", "or", "then", "from", "where", "returning", ",", ")"];

/// Whether the first condition at `c` is itself negative.
fn is_negated_again(c: Cursor) -> bool {
    const CONDITION_LENGTH: usize = 8;
    let mut start = c.positions().take(CONDITION_LENGTH);
    start.any(|mut at| at.is("not") || at.eat_any(NEGATIONS))
}

/// `oid = 16432`, `oid in (16432, 16440)`, or the same with variables.
fn compared_oid(reader: &mut Reader, catalog: &Name, c: &mut Cursor) {
    let class = (c.name()).and_then(|column| dynamic::oid_class(&catalog.name, &column.name));
    let Some(class) = class else { return };
    let is_list = c.eat_any(&["in", "= any", "= some"]);
    let is_single = !is_list && c.eat("=") && !c.is("(");
    // A subquery's own comparisons are read in their turn.
    if !(is_list || is_single) || c.is_phrase("( select") {
        return;
    }
    let span = c.span();
    let value = if is_list {
        reader.evaluator().listed(c)
    } else {
        reader.evaluator().value(c.until(AFTER_CONDITION))
    };
    let value = value.as_object(class);
    for oid in value
        .texts()
        .map(Ident::new)
        .filter(|it| it.oid().is_some())
    {
        let object = Object::unqualified(class, oid);
        reader
            .sink()
            .change_object(Action::CatalogWrite, object, span);
    }
}

/// Reads a constant, a parameter or a variable, or any other token.
fn operand(reader: &mut Reader, c: &mut Cursor) {
    let start = *c;
    let span = c.span();
    if let Some(text) = c.string() {
        if c.is_phrase(":: regclass") {
            // A qualified name is left to `value`, which finds the schema in it.
            let relation = Name::of_regclass(&text, span).filter(|name| name.schema.is_none());
            let sink = reader.sink();
            sink.change(Action::CatalogWrite, Class::Relation, relation);
        }
    } else if c.at_ident() {
        c.name();
    } else {
        c.bump();
    }
    let value = reader.evaluator().value(start.up_to(c));
    call::perform(reader, Call::CatalogValue(value), span);
}

/// Reports the watched schema that a value in such a statement names.
pub(super) fn value(sink: &mut Sink, value: &Value, span: Span) {
    for text in value.texts() {
        let by_oid = Some(Ident::new(text)).filter(|name| name.oid().is_some());
        if let Some(name) = sink.watchlist().schema_named_by(text).or(by_oid) {
            let schema = Object::unqualified(Class::Schema, name);
            sink.change_object(Action::CatalogWrite, schema, span);
        }
    }
}

/// `update pg_settings set setting = … where name = …` is a SET.
fn settings_write(reader: &mut Reader, statement: Cursor) {
    let call = Call::SetConfig {
        name: value_after(reader, statement, "name ="),
        value: value_after(reader, statement, "setting ="),
        local: Some(false),
        certain: false,
    };
    call::perform(reader, call, statement.span());
}

fn value_after(reader: &mut Reader, statement: Cursor, phrase: &str) -> Value {
    for mut at in statement.positions() {
        if at.eat(phrase) {
            let expression = at.until(&["where", "and", "or", "returning", ","]);
            return reader.evaluator().value(expression);
        }
    }
    Value::unknown()
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn a_catalog_write_changes_the_schema_that_it_selects() {
        let delete = |test| changes(&format!("delete from pg_namespace where nspname {test}"));
        assert_eq!(
            delete("= 'realtime'"),
            ["Delete pg_namespace", "CatalogWrite realtime"]
        );
        assert_eq!(delete("<> 'realtime'"), ["Delete pg_namespace"]);
    }

    #[test]
    fn not_leaves_out_its_own_condition_only() {
        for (filter, selects) in [
            ("not nspname = any (array['auth', 'realtime'])", false),
            ("not (nspname = 'realtime')", false),
            ("not nspname <> 'realtime'", true),
            ("not (not nspname = 'realtime')", true),
            ("not a and nspname = 'realtime'", true),
            ("nspname is not distinct from 'realtime'", true),
        ] {
            let changes = changes(&format!("delete from pg_namespace where {filter}"));
            assert_eq!(changes.len() > 1, selects, "{filter}");
        }
    }
}
