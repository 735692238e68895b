//! Commands on objects that exist: ALTER, DROP, COMMENT, SECURITY LABEL, CLUSTER and REFRESH.

use super::{
    Action, Class, Effect, Object, Reader,
    cursor::Cursor,
    object::{self, Form},
};

impl Reader<'_> {
    pub(super) fn alter(&mut self, c: &mut Cursor, head: Cursor) {
        if c.eat("default privileges") {
            return self.default_privileges(c);
        }
        if c.eat("system") {
            return self.stored_setting(*c);
        }
        let is_extension = c.is("extension");
        let Some(form) = object::form(c) else {
            return self.unknown(head);
        };
        if c.eat("all in tablespace") {
            if c.seek("owned") {
                self.owned(c);
            }
            return;
        }
        c.eat("if exists");
        let Form::Named(class) = form else {
            self.target(c, form, Action::Alter);
            return;
        };
        let Some((object, span)) = self.named(c, class) else {
            return;
        };
        let mut after = *c;
        let enables_rls = after.eat("enable row level security") && after.done();
        self.change_object(
            if enables_rls {
                Action::EnableRls
            } else {
                Action::Alter
            },
            object,
            span,
        );
        if matches!(class, Class::Opclass | Class::Opfamily) && c.eat("using") {
            c.bump();
        }

        if c.eat("set schema") {
            let schema = c.name();
            self.change(Action::MoveIn, Class::Schema, schema);
            self.emit(Effect::Moved {
                from: object,
                schema: schema.map(|schema| schema.name),
                name: object.name,
            });
        } else if c.eat("rename to") {
            let Some(name) = c.name() else { return };
            if !class.in_schema() {
                self.change(Action::Create, class, Some(name));
            }
            self.emit(Effect::Moved {
                from: object,
                schema: object.schema,
                name: name.name,
            });
        } else if is_extension && c.eat_any(&["add", "drop"]) {
            if let Some(member) = object::form(c) {
                self.target(c, member, Action::Alter);
            }
        } else if class == Class::Relation {
            self.alter_relation(*c);
        } else if class == Class::Operator {
            self.companions(*c, class);
        } else {
            self.stored_setting(*c);
        }
    }

    fn alter_relation(&mut self, c: Cursor) {
        for mut command in c.items() {
            if command.eat_any(&[
                "inherit",
                "no inherit",
                "attach partition",
                "detach partition",
            ]) {
                self.change(Action::Inherit, Class::Relation, command.name());
                if command.is("concurrently") {
                    self.emit(Effect::Standalone);
                }
            } else {
                self.table_clauses(command);
            }
        }
    }

    pub(super) fn drop(&mut self, c: &mut Cursor, head: Cursor) {
        if c.is("owned") {
            return self.owned(c);
        }
        let (is_table, holds_languages) = (
            c.is("table"),
            c.is_any(&["extension", "language", "procedural"]),
        );
        let Some(form) = object::form(c) else {
            return self.unknown(head);
        };
        if c.eat("concurrently") {
            self.emit(Effect::Standalone);
        }
        c.eat("if exists");
        let cascades = c.positions().last().is_some_and(|last| last.is("cascade"));
        for mut item in c.items() {
            let span = item.span();
            let object = self.target(&mut item, form, Action::Drop);
            // Triggers go with their functions, and those with their language.
            if cascades && holds_languages && object.is_some_and(|object| object.name.is("plpgsql"))
            {
                self.change_object(Action::Disable, Object::ALL_TRIGGERS, span);
            }
        }
        // A partitioned table takes its partitions along without CASCADE.
        if cascades || is_table {
            self.emit(Effect::Cascade);
        }
    }

    /// The roles after OWNED BY.
    pub(super) fn owned(&mut self, c: &mut Cursor) {
        c.seek("by");
        for mut role in c.until(&["to", "set"]).items() {
            self.target(&mut role, Form::Named(Class::Role), Action::Owned);
        }
    }

    pub(super) fn comment(&mut self, c: &mut Cursor, head: Cursor) {
        c.seek("on");
        match object::form(c) {
            Some(Form::Named(Class::Role)) => {}
            Some(form) => {
                self.target(c, form, Action::Comment);
            }
            None => self.unknown(head),
        }
    }

    pub(super) fn cluster(&mut self, c: &mut Cursor) {
        self.emit(Effect::Standalone);
        if c.is("(") {
            c.step();
        }
        c.eat("verbose");
        let name = c.name();
        let table = if c.eat("on") { c.name() } else { name };
        self.change(Action::Alter, Class::Relation, table);
    }

    pub(super) fn refresh(&mut self, c: &mut Cursor) {
        c.eat("materialized view");
        c.eat("concurrently");
        self.change(Action::Alter, Class::Relation, c.name());
    }
}
