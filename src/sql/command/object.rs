//! Object types, and the way that ALTER, DROP, COMMENT and GRANT name an object of each.

use crate::sql::{
    Action, Change, Class, Cursor, Effect, Ident, Object, Span, lex::Name, sink::Sink,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Named directly.
    Named(Class),
    /// `name ON table`, where changing it is this action on the table.
    OnTable(Action),
    /// `name ON table` or `name ON DOMAIN domain`.
    Constraint,
    /// `table.name`.
    Column,
}

/// An object, and where it is named.
pub(super) struct Target {
    pub object: Object,
    pub span: Span,
}

/// Longer phrases come before their prefixes.
const FORMS: &[(&[&str], Form)] = &[
    (
        &[
            "table",
            "view",
            "materialized view",
            "index",
            "sequence",
            "foreign table",
        ],
        Form::Named(Class::Relation),
    ),
    (
        &["function", "procedure", "routine", "aggregate"],
        Form::Named(Class::Routine),
    ),
    (&["type", "domain"], Form::Named(Class::Type)),
    (&["policy"], Form::OnTable(Action::Policy)),
    (&["trigger"], Form::OnTable(Action::Trigger)),
    (&["rule"], Form::OnTable(Action::Rule)),
    (&["constraint"], Form::Constraint),
    (&["column"], Form::Column),
    (&["schema"], Form::Named(Class::Schema)),
    (&["operator class"], Form::Named(Class::Opclass)),
    (&["operator family"], Form::Named(Class::Opfamily)),
    (&["operator"], Form::Named(Class::Operator)),
    (&["collation"], Form::Named(Class::Collation)),
    (&["conversion"], Form::Named(Class::Conversion)),
    (&["statistics"], Form::Named(Class::Statistics)),
    (
        &["text search configuration"],
        Form::Named(Class::TextSearchConfiguration),
    ),
    (
        &["text search dictionary"],
        Form::Named(Class::TextSearchDictionary),
    ),
    (
        &["text search parser"],
        Form::Named(Class::TextSearchParser),
    ),
    (
        &["text search template"],
        Form::Named(Class::TextSearchTemplate),
    ),
    (&["publication"], Form::Named(Class::Publication)),
    (&["event trigger"], Form::Named(Class::EventTrigger)),
    (
        &[
            "user mapping for",
            "user mapping if",
            "access method",
            "cast",
            "database",
            "extension",
            "foreign data wrapper",
            "foreign server",
            "language",
            "procedural language",
            "large object",
            "parameter",
            "server",
            "subscription",
            "tablespace",
            "transform",
        ],
        Form::Named(Class::Global),
    ),
    (&["role", "user", "group"], Form::Named(Class::Role)),
];

/// The words that may follow the name in ALTER TABLE. Most other ALTER commands use them too.
pub(super) const ALTERATIONS: &[&str] = &[
    "add", "alter", "attach", "cluster", "detach", "disable", "drop", "enable", "force", "inherit",
    "merge", "no", "not", "of", "options", "owner", "rename", "replica", "reset", "set", "split",
    "validate",
];

/// Reads the words that give an object's type.
pub(super) fn form(c: &mut Cursor) -> Option<Form> {
    // Most of these words are not reserved: in `on policy.t`, the word is a schema.
    if c.ahead().is(".") {
        return None;
    }
    FORMS
        .iter()
        .find(|(phrases, _)| c.eat_any(phrases))
        .map(|(_, form)| *form)
}

/// Reads an object's name and reports `action` on it. Returns the object if it stands alone.
pub(super) fn change(
    sink: &mut Sink,
    c: &mut Cursor,
    form: Form,
    action: Action,
) -> Option<Object> {
    match form {
        Form::Named(class) => {
            let Target { object, span } = named(c, class)?;
            sink.change_object(action, object, span);
            return Some(object);
        }
        Form::OnTable(on_table) => {
            let name = c.name()?;
            c.seek("on");
            let table = c.name()?;
            if on_table != Action::Trigger {
                sink.change(on_table, Class::Relation, Some(table));
                return None;
            }
            trigger(sink, &name, &table, table.span);
            if c.eat("rename to") {
                let new_name = c.name()?;
                trigger(sink, &new_name, &table, new_name.span);
            }
        }
        Form::Constraint => {
            c.name()?;
            c.seek("on");
            // A table or its schema may be called `domain`.
            let on_domain = !c.ahead().is_any(&[".", "is"]) && c.eat("domain");
            let class = if on_domain {
                Class::Type
            } else {
                Class::Relation
            };
            sink.change(action, class, c.name());
        }
        Form::Column => {
            let column = c.name()?;
            let table = Name {
                schema: column.outer,
                name: column.schema.unwrap_or(column.name),
                ..column
            };
            sink.change(action, Class::Relation, Some(table));
        }
    }
    None
}

/// Reports, at `span`, a change to a table's trigger of this name.
fn trigger(sink: &mut Sink, name: &Name, table: &Name, span: Span) {
    let object = Object::named(Class::Relation, table);
    if name.name == sink.watchlist().reserved {
        sink.change_object(Action::WatchedTrigger, object, name.span);
    }
    sink.emit(Effect::Change(Change {
        action: Action::Trigger,
        object,
        trigger: Some(name.name),
        span: sink.locate(span),
    }));
}

/// Reads the name of an object that stands alone, with its argument types if it has any.
pub(super) fn named(c: &mut Cursor, class: Class) -> Option<Target> {
    let is_own_role =
        class == Class::Role && c.is_any(&["current_user", "current_role", "session_user"]);
    let name = match class {
        Class::Relation => c.relation()?,
        _ => c.name()?,
    };
    let mut object = Object::named(class, &name);
    if is_own_role {
        object.name = Ident::EMPTY;
    }
    if class == Class::Routine && c.is("(") {
        object.arguments = argument_count(c.ahead());
    }
    if matches!(class, Class::Routine | Class::Operator) {
        c.skip_brackets();
    }
    Some(Target {
        object,
        span: name.span,
    })
}

/// `None` for an aggregate's `(*)` and `(… ORDER BY …)`, which are no plain lists.
fn argument_count(list: Cursor) -> Option<u8> {
    let mut rest = list;
    let mut tokens = rest.until(&[")"]).positions();
    if tokens.any(|at| at.is_any(&["*", "order"])) {
        return None;
    }
    u8::try_from(list.items().count()).ok()
}

/// A command of unknown meaning counts as changing every schema that it names.
pub(super) fn unknown(sink: &mut Sink, head: Cursor) {
    let mut after_schema = false;
    for mut at in head.positions() {
        let span = at.span();
        let is_schema = at.is("schema");
        if let Some(name) = at.ident()
            && (after_schema || at.is("."))
        {
            let schema = Object::unqualified(Class::Schema, name);
            sink.change_object(Action::Unknown, schema, span);
        }
        after_schema = is_schema;
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn a_change_to_part_of_a_table_is_a_change_to_the_table() {
        assert_eq!(changes("comment on column s.t.a is ''"), ["Comment s.t"]);
        assert_eq!(
            changes("comment on constraint k on s.t is ''"),
            ["Comment s.t"]
        );
        assert_eq!(changes("drop policy p on s.t"), ["Policy s.t"]);
    }

    #[test]
    fn only_a_watched_trigger_is_reported_by_name() {
        assert_eq!(changes("drop trigger watched_rows on t"), ["Trigger t"]);
        assert_eq!(
            changes("drop trigger watched on t"),
            ["WatchedTrigger t", "Trigger t"]
        );
    }
}
