//! Recognises the statements that only copy, alter or drop a service's own objects, or bring a
//! dump's rows for them.
//!
//! Each function reads one form, and gives `None` at the first thing that it does not know.

use super::{
    cursor,
    stock::{Stock, Target},
};
use crate::{
    policy::{Schema, inventory::Class},
    sql::{Cursor, Ident, Kind},
};

const CLASSES: [(&str, Class); 7] = [
    ("schema", Class::Schema),
    ("table", Class::Table),
    ("sequence", Class::Sequence),
    ("index", Class::Index),
    ("type", Class::Type),
    ("function", Class::Function),
    ("routine", Class::Function),
];

/// Keywords that a bracket may follow, and built-in functions that change nothing.
const INERT: &[&str] = &[
    "and",
    "any",
    "as",
    "cast",
    "clock_timestamp",
    "coalesce",
    "default",
    "gen_random_uuid",
    "identity",
    "in",
    "not",
    "now",
    "or",
    "timestamp",
    "timezone",
];

pub(super) struct Recogniser<'a> {
    pub schema: &'a Schema,
    pub stock: Stock<'a>,
    pub in_dump: bool,
    /// The statement is a step of a DO block.
    pub in_block: bool,
}

impl Recogniser<'_> {
    pub(super) fn accepts(&self, text: &[u8]) -> bool {
        let mut c = cursor(text);
        if self.in_block && c.eat("execute") {
            return c.string().is_some_and(|sql| c.done() && self.accepts(&sql));
        }
        let statement = c.rest();
        c.eat(";");
        let recognised = if self.in_block {
            self.needless_step(statement)
        } else {
            self.statement(statement)
        };
        c.kind() == Kind::End && recognised.is_some()
    }

    /// Any later step of a block may depend on a change. This one makes none: the service has
    /// turned row level security on already.
    fn needless_step(&self, mut c: Cursor) -> Option<()> {
        require(c.eat_any(&["alter table if exists", "alter table"]))?;
        let table = self.stock.read(Class::Table, &mut c)?.name;
        require(c.eat("enable row level security") && c.done())?;
        require(self.stock.has_row_security(&table))
    }

    fn statement(&self, mut c: Cursor) -> Option<()> {
        let keyword = c.keyword();
        c.bump();
        match keyword.get() {
            b"create" | b"alter" | b"drop" if c.is("publication") => self.publication(c.ahead()),
            b"create" => self.create(c),
            b"alter" => self.alter(c),
            b"drop" => self.drop(c),
            b"grant" => self.grant(c),
            b"revoke" => self.revoke(c),
            b"copy" => self.copy(c),
            b"insert" => self.insert(c),
            b"select" => self.setval(c),
            _ => None,
        }
    }

    fn create(&self, mut c: Cursor) -> Option<()> {
        // A name alone does not tell a copy from the user's overload or stand-in.
        require(self.in_dump || self.stock.has_inventory())?;
        c.eat_any(&["or replace", "unique"]);
        if c.eat("trigger") {
            self.trigger(&mut c)?;
            c.seek("execute");
            require(c.eat_any(&["function", "procedure"]))?;
            return self.stock.read(Class::Function, &mut c).map(drop);
        }
        let class = class(&mut c)?;
        if class == Class::Index {
            return self.create_index(c);
        }
        let is_conditional = c.eat("if not exists");
        let target = self.stock.read(class, &mut c)?;
        // It is a stand-in, unless the Supabase CLI has put these words into a dump.
        require(!is_conditional || self.in_dump || self.stock.is_partition(&target.name))?;
        match class {
            // It can only succeed where the service is missing.
            Class::Schema if !self.in_dump => None,
            Class::Schema if c.eat("authorization") => self.administrator(c),
            Class::Schema => require(c.done()),
            Class::Table => self.create_table(&target.name, c),
            _ => Some(()),
        }
    }

    /// The service makes its publication anew where there is none. Outside a dump, a change to it
    /// is the user's intent.
    fn publication(&self, mut c: Cursor) -> Option<()> {
        c.eat("if exists");
        require(self.in_dump && self.schema.has_publication(&c.ident()?))?;
        require(!c.is_any(&[",", "rename"]))
    }

    fn create_index(&self, mut c: Cursor) -> Option<()> {
        c.eat("concurrently");
        c.eat("if not exists");
        let index = c.ident()?;
        require(c.eat("on"))?;
        let table = self.stock.read(Class::Table, &mut c)?;
        require(self.stock.has_part(&table.name, Class::Index, &index))
    }

    /// `name ... ON table`.
    fn trigger(&self, c: &mut Cursor) -> Option<()> {
        let trigger = c.ident()?;
        require(c.seek("on"))?;
        let table = self.stock.read(Class::Table, c)?;
        require(self.stock.has_part(&table.name, Class::Trigger, &trigger))
    }

    /// A new name or schema is never accepted, since later statements may use it.
    fn alter(&self, mut c: Cursor) -> Option<()> {
        if c.eat("default privileges") {
            return self.default_privileges(c);
        }
        let class = class(&mut c)?;
        c.eat("if exists");
        let target = self.read_relation_or(class, &mut c)?;
        match target.class {
            Class::Table => c
                .items()
                .try_for_each(|action| self.alter_table(&target.name, action)),
            _ if c.eat("owner to") => self.administrator(c),
            Class::Index if c.eat("attach partition") => self.stock.read(class, &mut c).map(drop),
            Class::Function | Class::Sequence => {
                let moves = |at: Cursor| at.is_any(&["rename", "schema", "depends", "owned"]);
                require(!c.positions().any(moves))
            }
            _ => None,
        }
    }

    fn drop(&self, mut c: Cursor) -> Option<()> {
        // It also drops whatever of the user's depends on the object.
        if !self.in_dump && c.positions().any(|at| at.is("cascade")) {
            return None;
        }
        if c.eat_any(&["trigger if exists", "trigger"]) {
            return self.trigger(&mut c);
        }
        let class = class(&mut c)?;
        c.eat("concurrently");
        c.eat("if exists");
        let mut names = c.items();
        names.try_for_each(|mut name| self.stock.read(class, &mut name).map(drop))
    }

    /// After ALTER TABLE or GRANT ON TABLE, the name may also be a sequence's.
    pub(super) fn read_relation_or<'t>(
        &self,
        class: Class,
        c: &mut Cursor<'t>,
    ) -> Option<Target<'t>> {
        let mut again = *c;
        let target = self.stock.read(class, c);
        let is_relation = class == Class::Table;
        target.or_else(|| is_relation.then(|| self.stock.read(Class::Sequence, &mut again))?)
    }

    /// A role that ends the statement or clause.
    pub(super) fn administrator(&self, mut c: Cursor) -> Option<()> {
        require(self.stock.is_administrator(&c.ident()?) && c.done())
    }

    fn copy(&self, mut c: Cursor) -> Option<()> {
        self.rows(&mut c)?;
        require(c.eat("from stdin") && self.calls_nothing(c))
    }

    /// As pg_dump writes it: rows of constants, each with its key.
    fn insert(&self, mut c: Cursor) -> Option<()> {
        require(c.eat("into"))?;
        let table = self.rows(&mut c)?;
        require(c.eat("overriding system value") || !self.stock.has_identity(&table))?;
        require(c.eat("values"))?;
        let rows = c.until(&["on"]);
        c.eat("on conflict do nothing");
        require(c.done() && rows.positions().all(is_part_of_constants))
    }

    /// A table whose new rows can be left out, and the list of columns after it.
    fn rows(&self, c: &mut Cursor) -> Option<Ident> {
        let table = self.stock.read(Class::Table, c)?.name;
        if c.is("(") && self.stock.has_inventory() {
            let mut columns = c.ahead().items();
            columns.try_for_each(|mut column| self.part(&table, Class::Column, &mut column))?;
        }
        c.skip_brackets();
        self.can_leave_out_rows(&table).then_some(table)
    }

    /// A dump's rows for Realtime are another server's, and pass in days. Those that a script
    /// writes are there to be read, and those of Auth or Storage are users' data.
    fn can_leave_out_rows(&self, relation: &Ident) -> bool {
        (self.in_dump && self.stock.has_inventory()) || self.stock.is_migration_list(relation)
    }

    /// A SELECT of one `setval` and nothing else.
    fn setval(&self, mut c: Cursor) -> Option<()> {
        require(c.name()?.is_built_in("setval") && c.is("("))?;
        let mut arguments = c.ahead();
        c.skip_brackets();
        let name = arguments.string()?;
        let sequence = self.stock.read(Class::Sequence, &mut cursor(&name))?;
        let is_whole_name = arguments.eat_any(&[",", ":: regclass ,"]);
        require(c.done() && is_whole_name && self.calls_nothing(arguments))?;
        require(self.can_leave_out_rows(&sequence.name))
    }

    /// Reads the name of a column, constraint or trigger that the service gave this table.
    pub(super) fn part(&self, table: &Ident, class: Class, c: &mut Cursor) -> Option<()> {
        require(self.stock.has_part(table, class, &c.ident()?))
    }

    pub(super) fn calls_nothing(&self, mut c: Cursor) -> bool {
        while !c.done() {
            if !c.at_ident() {
                c.bump();
            } else if let Some(name) = c.name()
                && c.is("(")
            {
                // The one function that Realtime's own tables call.
                let is_to_regrole = name.name.is("to_regrole") && self.stock.is_named(name.schema);
                if !is_to_regrole && !INERT.iter().any(|inert| name.is_built_in(inert)) {
                    return false;
                }
            }
        }
        true
    }
}

fn is_part_of_constants(at: Cursor) -> bool {
    !at.at_ident() || at.is_any(&["null", "true", "false", "default"])
}

pub(super) fn class(c: &mut Cursor) -> Option<Class> {
    let (_, class) = CLASSES.iter().find(|(keyword, _)| c.eat(keyword))?;
    Some(*class)
}

pub(super) fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}
