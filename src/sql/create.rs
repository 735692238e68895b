//! CREATE and IMPORT FOREIGN SCHEMA.

use super::{
    Action, Class, Effect, Object, Reader, Scope,
    cursor::Cursor,
    object::{self, Form},
};

/// Reads TEMP, UNLOGGED and their kin, and says whether the table is temporary.
pub(super) fn persistence(c: &mut Cursor) -> bool {
    // In SELECT INTO these words can also begin the table's name.
    if c.ahead().is_any(&[".", "from"]) {
        return false;
    }
    c.eat_any(&["global", "local", "unlogged"]);
    c.eat_any(&["temp", "temporary"])
}

impl Reader<'_> {
    pub(super) fn create(&mut self, c: &mut Cursor, head: Cursor) {
        c.eat("or replace");
        let temporary = persistence(c);
        while c.eat_any(&["unique", "recursive", "constraint", "default", "trusted"]) {}
        match c.keyword().get() {
            b"index" => return self.create_index(c),
            b"statistics" => return self.create_statistics(c),
            b"extension" => return self.create_extension(c),
            _ => {}
        }
        let is_routine = c.is_any(&["function", "procedure"]);
        match object::form(c) {
            None => self.unknown(head),
            Some(Form::Named(Class::Schema)) => self.create_schema(c),
            Some(Form::Named(class)) if class.in_schema() => {
                self.create_named(c, class, temporary);
                match class {
                    Class::Routine if is_routine => self.routine(c),
                    Class::Relation => self.create_relation(c),
                    _ => self.companions(*c, class),
                }
            }
            Some(Form::OnTable(Action::Rule)) => self.create_rule(c),
            Some(form) => {
                self.target(c, form, Action::Create);
                if form == Form::OnTable(Action::Trigger) && c.eat("from") {
                    self.change(Action::References, Class::Relation, c.name());
                }
            }
        }
    }

    fn create_relation(&mut self, c: &mut Cursor) {
        if c.eat("partition of") {
            self.change(Action::Inherit, Class::Relation, c.name());
        }
        let definition = c.until(&["as"]);
        self.table_clauses(definition);
        self.expressions(&mut { definition });
        if c.eat("as") {
            if c.eat("execute") {
                self.execute(c);
            } else {
                self.query(c);
            }
        }
    }

    /// The clauses of CREATE and ALTER TABLE that reach another relation.
    pub(super) fn table_clauses(&mut self, mut c: Cursor) {
        while !c.done() {
            if c.eat("references") {
                self.change(Action::References, Class::Relation, c.name());
            } else if c.eat("inherits (") {
                loop {
                    self.change(Action::Inherit, Class::Relation, c.name());
                    if !c.eat(",") {
                        break;
                    }
                }
            } else if c.eat("sequence name") {
                self.change(
                    Action::Create,
                    Class::Relation,
                    c.name().filter(|name| name.schema.is_some()),
                );
            } else if c.eat("owned by") {
                if !c.is("none") {
                    self.target(&mut c, Form::Column, Action::Alter);
                }
            } else {
                c.bump();
            }
        }
    }

    /// Objects that a definition creates or fills in beside the one that it names.
    pub(super) fn companions(&mut self, c: Cursor, class: Class) {
        for mut at in c.positions() {
            let (action, companion) = match class {
                Class::Type if at.eat("multirange_type_name =") => (Action::Create, class),
                Class::Operator if at.eat_any(&["commutator =", "negator ="]) => {
                    (Action::Alter, class)
                }
                Class::Opclass if at.eat("family") => (Action::Alter, Class::Opfamily),
                _ => continue,
            };
            at.eat("operator (");
            self.change(action, companion, at.name());
        }
    }

    fn create_index(&mut self, c: &mut Cursor) {
        if c.eat("index concurrently") {
            self.emit(Effect::Standalone);
        }
        if c.seek("on") {
            self.change(Action::Index, Class::Relation, c.relation());
        }
    }

    fn create_statistics(&mut self, c: &mut Cursor) {
        c.bump();
        if !c.is_any(&["on", "("]) {
            self.create_named(c, Class::Statistics, false);
        }
        if c.seek("from") {
            self.change(Action::Statistics, Class::Relation, c.relation());
        }
    }

    /// An extension's objects go to the schema named, or to the first on the path.
    fn create_extension(&mut self, c: &mut Cursor) {
        c.eat_any(&["extension if not exists", "extension"]);
        let Some(mut name) = c.name() else { return };
        if c.seek("schema") {
            (name.span, name.schema) = (c.span(), c.ident());
        }
        self.change(Action::Create, Class::Type, Some(name));
    }

    fn create_schema(&mut self, c: &mut Cursor) {
        c.eat("if not exists");
        c.eat("authorization");
        let start = c.start();
        let Some(Object { name, .. }) = self.target(c, Form::Named(Class::Schema), Action::Create)
        else {
            return;
        };
        c.until(&["create", "grant"]);
        if c.done() {
            return;
        }
        self.emit(Effect::Enter(Scope::Schema(name)));
        while !c.done() {
            // Elements have no separator, but begin with a reserved word.
            let element = *c;
            c.bump();
            c.until(&["create", "grant"]);
            self.nested(element.span(), |reader| {
                reader.statement(&mut element.up_to(c))
            });
        }
        self.emit(Effect::Leave(self.locate(c.since(start))));
    }

    fn create_rule(&mut self, c: &mut Cursor) {
        if c.seek("to") {
            self.change(Action::Rule, Class::Relation, c.name());
        }
        c.seek("do");
        c.eat_any(&["also", "instead"]);
        let start = c.start();
        self.emit(Effect::Enter(Scope::Routine(None)));
        // A bracketed list of actions holds semicolons.
        let mut depth = 0isize;
        loop {
            depth += c
                .positions()
                .map(|at| isize::from(at.is("(")) - isize::from(at.is(")")))
                .sum::<isize>();
            self.query(c);
            if depth <= 0 || !c.eat(";") {
                break;
            }
        }
        self.emit(Effect::Leave(self.locate(c.since(start))));
    }

    pub(super) fn import(&mut self, c: &mut Cursor) {
        if c.seek("into") {
            self.change(Action::MoveIn, Class::Schema, c.name());
        }
    }
}
