//! Queries and DML in one pass over the tokens, and the commands that wrap them.

use super::{
    Action, Class, Effect, Object, Reader, Scope, Transaction,
    call::Surroundings,
    cursor::{Cursor, Name},
    reader::Language,
    scan::Kind,
};

/// The state of a walk over one statement.
#[derive(Default)]
struct Walk {
    depth: usize,
    /// The depths of WITH lists whose main statement has not begun.
    with_lists: Vec<usize>,
    /// The target of the latest INSERT or MERGE, which later clauses act on.
    target: Option<Name>,
    merging: bool,
    /// The latest write to a system catalog.
    catalog: Option<Name>,
}

impl Reader<'_> {
    /// Reads a query or DML statement, which may hold others in WITH lists.
    pub(super) fn query(&mut self, c: &mut Cursor) {
        self.walk(c, true);
    }

    /// Reads the rest of a statement for calls alone.
    pub(super) fn expressions(&mut self, c: &mut Cursor) {
        if !c.done() {
            self.walk(c, false);
        }
    }

    fn walk(&mut self, c: &mut Cursor, is_query: bool) {
        let whole = *c;
        let (mut walk, mut around) = (Walk::default(), Surroundings::new(whole));
        let (mut at_head, mut after_dot) = (is_query, false);
        while !c.done() {
            match c.kind() {
                Kind::Word | Kind::QuotedIdent | Kind::UnicodeIdent => {
                    let here = *c;
                    let in_with_list = walk.with_lists.last() == Some(&walk.depth);
                    if is_query
                        && !after_dot
                        && (at_head || in_with_list)
                        && self.head(c, &mut walk, in_with_list)
                    {
                        at_head = false;
                        continue;
                    }
                    c.bump();
                    at_head = false;
                    if !after_dot
                        && (matches!(c.kind(), Kind::Punct(b'(' | b'.'))
                            || here.kind() == Kind::UnicodeIdent)
                    {
                        self.function_call(here, &mut around);
                    }
                    if is_query && !after_dot && here.span().len() <= "into".len() {
                        at_head = self.clause(here, c, &mut walk);
                    }
                    after_dot = false;
                    continue;
                }
                Kind::Punct(b',') if walk.with_lists.is_empty() => {
                    c.skip_constants(&mut walk.depth);
                    (at_head, after_dot) = (false, false);
                    continue;
                }
                Kind::Punct(b'(') => walk.depth += 1,
                Kind::Punct(b')') => {
                    walk.with_lists.pop_if(|depth| *depth == walk.depth);
                    (walk.depth, at_head) = (walk.depth.saturating_sub(1), false);
                }
                _ => at_head = false,
            }
            after_dot = c.kind() == Kind::Punct(b'.');
            c.bump();
        }
        if walk.merging {
            self.change(Action::Insert, Class::Relation, walk.target);
        }
        if let Some(catalog) = walk.catalog {
            self.catalog_write(&catalog, whole);
        }
    }

    /// Reads the start of a statement, if one starts here. None of the verbs is reserved, so
    /// `select delete from t` must not come this way.
    fn head(&mut self, c: &mut Cursor, walk: &mut Walk, in_with_list: bool) -> bool {
        let mut after = *c;
        let action = match c.keyword().get() {
            b"with" if !in_with_list => {
                walk.with_lists.push(walk.depth);
                c.bump();
                return true;
            }
            b"select" | b"table" => {
                walk.with_lists.pop_if(|_| in_with_list);
                c.bump();
                return true;
            }
            b"insert" if after.eat("insert into") => Some(Action::Insert),
            b"delete" if after.eat("delete from") => Some(Action::Delete),
            b"update" if after.eat("update") && !after.is_any(&["as", "(", ",", "using", "to"]) => {
                Some(Action::Update)
            }
            b"merge" if after.eat("merge into") => None,
            _ => return false,
        };
        walk.with_lists.pop_if(|_| in_with_list);
        *c = after;
        let name = c.relation();
        if name.as_ref().is_some_and(super::call::is_catalog) {
            walk.catalog = name;
        }
        if matches!(action, None | Some(Action::Insert)) {
            (walk.target, walk.merging) = (name, action.is_none());
        }
        if let Some(action) = action {
            self.change(action, Class::Relation, name);
        }
        true
    }

    /// Reads a clause that begins with the word `here`, and says whether a statement may follow.
    fn clause(&mut self, here: Cursor, c: &mut Cursor, walk: &mut Walk) -> bool {
        if here.is("as") {
            // A column label may be any keyword.
            if c.is("into") {
                c.bump();
            }
            c.eat_any(&["not materialized", "materialized"]);
            return c.is("(");
        } else if here.is("into") && self.context.language != Language::PlPgSql {
            let temporary = super::create::persistence(c);
            c.eat("table");
            self.create_named(c, Class::Relation, temporary);
        } else if walk.target.is_some() && (here.is("do") || here.is("then")) {
            let action = match c.keyword().get() {
                b"insert" => Action::Insert,
                b"update" if c.ahead().is("set") => Action::Update,
                b"delete" if !c.ahead().is_any(&["else", "end"]) => Action::Delete,
                _ => return false,
            };
            walk.merging = false;
            self.change(action, Class::Relation, walk.target);
        }
        false
    }

    pub(super) fn copy(&mut self, c: &mut Cursor) {
        if c.is("(") {
            return self.query(c);
        }
        c.eat("binary");
        let name = c.name();
        if c.is("(") {
            c.step();
        }
        if c.is("from") {
            self.change(Action::Insert, Class::Relation, name);
        }
    }

    pub(super) fn truncate(&mut self, c: &mut Cursor) {
        c.eat("table");
        for mut item in c.items() {
            self.change(Action::Truncate, Class::Relation, item.relation());
        }
    }

    pub(super) fn explain(&mut self, c: &mut Cursor) {
        if c.is("(")
            && !c
                .ahead()
                .is_any(&["select", "with", "values", "table", "("])
        {
            c.step();
        }
        while c.eat_any(&["analyze", "analyse", "verbose"]) {}
        self.nested(c.span(), |reader| reader.statement(c));
    }

    pub(super) fn prepare(&mut self, c: &mut Cursor) {
        if c.is("transaction") && matches!(c.ahead().kind(), Kind::String(_)) {
            return self.emit(Effect::Transaction(Transaction::Commit { chain: false }));
        }
        let start = c.start();
        if let Some(name) = c.ident()
            && c.seek("as")
        {
            self.emit(Effect::Enter(Scope::Prepare(name)));
            self.query(c);
            self.emit(Effect::Leave(self.locate(c.since(start))));
        }
    }

    pub(super) fn execute(&mut self, c: &mut Cursor) {
        const MAX_ARGUMENTS: usize = 100;
        let span = c.span();
        let Some(name) = c.ident() else { return };
        let list = c.is("(").then(|| c.ahead().items()).into_iter().flatten();
        let arguments = list
            .take(MAX_ARGUMENTS)
            .map(|argument| self.fold(argument))
            .collect();
        self.emit(Effect::Execute {
            name,
            arguments,
            span: self.locate(span),
        });
    }

    pub(super) fn deallocate(&mut self, c: &mut Cursor) {
        if !c.ahead().done() {
            c.eat("prepare");
        }
        let name = if c.eat("all") {
            None
        } else {
            Some(c.ident().unwrap_or(super::Ident::EMPTY))
        };
        if self.context.certain {
            self.emit(Effect::Deallocate(name));
        }
    }

    /// Creates the object named next, in `pg_temp` if it is temporary.
    pub(super) fn create_named(&mut self, c: &mut Cursor, class: Class, temporary: bool) {
        c.eat("if not exists");
        let Some(name) = c.name() else { return };
        let object = self.object(class, &name);
        let schema = object
            .schema
            .or(temporary.then(|| super::Ident::new("pg_temp")));
        self.change_object(Action::Create, Object { schema, ..object }, name.span);
    }
}
