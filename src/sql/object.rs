//! Object types, and the way that ALTER, DROP, COMMENT and GRANT name an object of each.

use super::{Action, Class, Ident, Object, Reader, cursor::Cursor, scan::Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Named directly.
    Named(Class),
    /// `name ON table`, where changing it is this action on the table.
    OnTable(Action),
    Column,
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
    (&["constraint"], Form::OnTable(Action::Alter)),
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
            "publication",
            "server",
            "subscription",
            "tablespace",
            "transform",
        ],
        Form::Named(Class::Global),
    ),
    (&["role", "user", "group"], Form::Named(Class::Role)),
];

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

impl Reader<'_> {
    /// Reads an object's name and reports `action` on it. Returns the object if it stands alone.
    pub(super) fn target(&mut self, c: &mut Cursor, form: Form, action: Action) -> Option<Object> {
        match form {
            Form::Named(class) => {
                let (object, span) = self.named(c, class)?;
                self.change_object(action, object, span);
                return Some(object);
            }
            Form::OnTable(on_table) => {
                let name = c.name()?;
                if on_table == Action::Trigger
                    && name
                        .name
                        .bytes()
                        .starts_with(self.watchlist.trigger_prefix.bytes())
                {
                    self.change_object(
                        action,
                        Object::unqualified(Class::EventTrigger, name.name),
                        name.span,
                    );
                }
                c.seek("on");
                let class = if on_table == Action::Alter
                    && !c.ahead().is_any(&[".", "is"])
                    && c.eat("domain")
                {
                    Class::Type
                } else {
                    Class::Relation
                };
                let action = if on_table == Action::Alter {
                    action
                } else {
                    on_table
                };
                self.change(action, class, c.name());
            }
            Form::Column => {
                let mut name = c.name()?;
                (name.name, name.schema) = (name.schema.unwrap_or(name.name), name.outer);
                self.change(action, Class::Relation, Some(name));
            }
        }
        None
    }

    pub(super) fn named(&self, c: &mut Cursor, class: Class) -> Option<(Object, Span)> {
        let is_self =
            class == Class::Role && c.is_any(&["current_user", "current_role", "session_user"]);
        let name = if class == Class::Relation {
            c.relation()
        } else {
            c.name()
        }?;
        let mut object = self.object(class, &name);
        if is_self {
            object.name = Ident::EMPTY;
        }
        if matches!(class, Class::Routine | Class::Operator) && c.is("(") {
            let is_plain = class == Class::Routine
                && !c
                    .ahead()
                    .until(&[")"])
                    .positions()
                    .any(|at| at.is_any(&["*", "order"]));
            object.arguments = u8::try_from(c.ahead().items().count())
                .ok()
                .filter(|_| is_plain);
            c.step();
        }
        Some((object, name.span))
    }
}
