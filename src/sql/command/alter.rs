//! ALTER, COMMENT and SECURITY LABEL.

use super::{
    computed, create,
    object::{self, Form, Target},
    privilege, setting, table, tablespace,
};
use crate::sql::{Action, Class, Cursor, Effect, Object, sink::Sink};

pub(super) fn alter(sink: &mut Sink, c: &mut Cursor, head: Cursor) {
    if c.eat("default privileges") {
        return privilege::default_privileges(sink, c);
    }
    if c.eat("system") {
        return setting::stored(sink, *c);
    }
    if let Some(kind) = tablespace::all_in(c) {
        return tablespace::move_all(sink, c, kind);
    }
    let is_extension = c.is("extension");
    let Some(form) = computed::form(c) else {
        return object::unknown(sink, head);
    };
    c.eat("if exists");
    let Form::Named(class) = form else {
        object::change(sink, c, form, Action::Alter);
        return;
    };
    let Some(Target { object, span }) = object::named(c, class) else {
        return;
    };
    if object.is_computed_event_trigger() && c.is_phrase("enable always") {
        return sink.emit(Effect::Unseen);
    }
    sink.change_object(action(*c), object, span);
    if matches!(class, Class::Opclass | Class::Opfamily) && c.eat("using") {
        c.bump();
    }

    if c.eat("set schema") {
        set_schema(sink, c, object);
    } else if c.eat("rename to") {
        rename(sink, c, object);
    } else if is_extension && c.eat_any(&["add", "drop"]) {
        if let Some(member) = object::form(c) {
            object::change(sink, c, member, Action::Alter);
        }
    } else if class == Class::Relation {
        table::subcommands(sink, *c);
    } else if class == Class::Operator {
        create::companions(sink, *c, class);
    } else {
        setting::stored(sink, *c);
    }
}

/// Enabling row level security is an action of its own only when the statement does nothing else.
fn action(mut subcommands: Cursor) -> Action {
    if subcommands.eat("enable row level security") && subcommands.done() {
        Action::EnableRls
    } else {
        Action::Alter
    }
}

fn set_schema(sink: &mut Sink, c: &mut Cursor, object: Object) {
    let schema = c.name();
    sink.change(Action::MoveIn, Class::Schema, schema);
    sink.emit(Effect::Moved {
        from: object,
        schema: schema.map(|schema| schema.name),
        name: object.name,
    });
}

fn rename(sink: &mut Sink, c: &mut Cursor, object: Object) {
    let Some(name) = c.name() else { return };
    // A schema, role or publication could be given a protected name.
    if !object.class.in_schema() {
        sink.change(Action::Create, object.class, Some(name));
    }
    sink.emit(Effect::Moved {
        from: object,
        schema: object.schema,
        name: name.name,
    });
}

pub(super) fn comment(sink: &mut Sink, c: &mut Cursor, head: Cursor) {
    c.seek("on");
    match computed::form(c) {
        Some(Form::Named(Class::Role)) => {}
        Some(form) => {
            object::change(sink, c, form, Action::Comment);
        }
        None => object::unknown(sink, head),
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn enabling_row_level_security_is_special_only_when_alone() {
        let sql = "alter table s.t enable row level security";
        assert_eq!(changes(sql), ["EnableRls s.t"]);
        assert_eq!(changes(&format!("{sql}, add a int")), ["Alter s.t"]);
    }

    #[test]
    fn moving_an_object_changes_its_new_schema_too() {
        let sql = "alter function a.f(int) set schema b";
        assert_eq!(changes(sql), ["Alter a.f", "MoveIn b"]);
    }
}
