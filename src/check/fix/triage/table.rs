//! CREATE TABLE and ALTER TABLE on a service's table, where a column or constraint may be the
//! user's.

use super::statement::{Recogniser, require};
use crate::{
    policy::inventory::Class,
    sql::{Cursor, Ident},
};

/// Actions of ALTER TABLE that add nothing of the user's, and keep nobody out.
const SETTINGS: &[&str] = &[
    "disable row level security",
    "no force row level security",
    "replica identity",
    "reset (",
    "set (",
    "set logged",
    "set unlogged",
];

impl Recogniser<'_> {
    /// From after the table's name.
    pub(super) fn create_table(&self, table: &Ident, mut c: Cursor) -> Option<()> {
        if c.eat("partition of") {
            self.stock.read(Class::Table, &mut c)?;
            return require(self.stock.is_partition(table) && c.is_phrase("for values"));
        }
        require(c.is("("))?;
        let elements = c.ahead();
        c.skip_brackets();
        require(c.done() || c.is_phrase("partition by") || c.is_phrase("with ("))?;
        require(!c.seek("as"))?;
        if !self.stock.has_inventory() {
            return Some(());
        }
        let columns: Vec<_> = elements.items().filter_map(|mut it| it.ident()).collect();
        require(self.in_dump || !self.stock.is_sketch(table, &columns))?;
        elements
            .items()
            .try_for_each(|element| self.element(table, element))
    }

    /// The definition of a column or constraint.
    fn element(&self, table: &Ident, mut c: Cursor) -> Option<()> {
        if c.eat("constraint") {
            // From version 18 on, NOT NULL has a name too.
            let is_not_null = c.ahead().is_phrase("not null");
            return match is_not_null {
                true => self.element(table, c.ahead()),
                false => self.part(table, Class::Constraint, &mut c),
            };
        }
        if c.is_phrase("primary key") {
            return Some(());
        }
        c.eat("not null");
        self.column(table, c)
    }

    /// A column's name, and what is said of it.
    fn column(&self, table: &Ident, mut c: Cursor) -> Option<()> {
        self.part(table, Class::Column, &mut c)?;
        let constrains = |at: Cursor| at.is_any(&["references", "unique"]);
        require(self.calls_nothing(c) && !c.positions().any(constrains))
    }

    /// One of the comma-separated actions.
    pub(super) fn alter_table(&self, table: &Ident, mut c: Cursor) -> Option<()> {
        if c.eat("owner to") {
            self.administrator(c)
        } else if c.eat("enable row level security") {
            require(self.stock.has_row_security(table))
        } else if c.eat("attach partition") {
            let partition = self.stock.read(Class::Table, &mut c)?;
            require(self.stock.is_partition(&partition.name))
        } else if c.eat_any(&["enable trigger", "disable trigger"]) {
            self.part(table, Class::Trigger, &mut c)
        } else if c.eat_any(&["drop constraint", "validate constraint"]) {
            c.eat("if exists");
            self.part(table, Class::Constraint, &mut c)
        } else if c.eat_any(&["add column", "add"]) {
            c.eat("if not exists");
            self.element(table, c)
        } else if c.eat_any(&["alter column", "alter", "drop column", "drop"]) {
            c.eat("if exists");
            self.column(table, c)
        } else {
            require(c.eat_any(SETTINGS))
        }
    }
}
