//! The values that a query's columns may have.

use super::{
    Evaluator, Value,
    catalog::{Catalog, Source},
    expression::{self, until},
    filter::Filter,
    row::{Column, MAX_COLUMNS, Row},
    value::Pick,
};
use crate::sql::{Cursor, Ident, Kind};

/// Later tables and WITH queries are unknown.
const MAX_TABLES: usize = 128;

const SET_OPERATORS: &[&str] = &["union", "except", "intersect"];
const CLAUSES: &[&str] = &[
    "from", "into", "where", "group", "having", "window", "order", "limit", "offset", "fetch",
    "for", ")",
];
const OUTER_JOINS: &[&str] = &["left join", "right join", "full join", "outer join"];
const BETWEEN_TABLES: &[&str] = &[
    ",",
    "join",
    "inner",
    "cross",
    "natural",
    "left join",
    "left outer",
    "right join",
    "right outer",
    "full",
];

/// What the names in an expression may refer to, beside variables.
#[derive(Clone, Default)]
pub(super) struct Scope {
    with_queries: Vec<(Ident, Row)>,
    /// Of the innermost query.
    pub columns: Row,
    pub aliases: Vec<Ident>,
}

pub(super) fn starts(c: Cursor) -> bool {
    c.is_any(&["select", "values", "with", "perform"])
}

/// Reads a query in brackets.
pub(super) fn bracketed(evaluator: &mut Evaluator, c: &mut Cursor) -> Row {
    let inside = c.ahead().until(&[")"]);
    c.step();
    read(evaluator, inside)
}

/// The columns of the query at `c`. Anything else has none.
pub(super) fn read(evaluator: &mut Evaluator, mut c: Cursor) -> Row {
    if !evaluator.reread(c) {
        return Row::default();
    }
    let outer_queries = evaluator.scope().with_queries.len();
    with_list(evaluator, &mut c);
    let list = evaluator.new_list();
    let mut rows = Row::default();
    // The other set operators only take rows away.
    let mut adds_rows = true;
    for row in 0.. {
        let mut term = c.until(SET_OPERATORS);
        if adds_rows && let Some(columns) = evaluator.nested(&mut term, self::term) {
            rows.add_row(columns, Pick { list, row }, evaluator.watchlist());
        }
        adds_rows = c.is("union");
        if !c.eat_any(SET_OPERATORS) {
            break;
        }
        c.eat_any(&["all", "distinct"]);
    }
    evaluator.scope().with_queries.truncate(outer_queries);
    rows
}

/// Brings into scope what the expression at `offset` in the query at `c` can refer to.
pub(super) fn enter(evaluator: &mut Evaluator, mut c: Cursor, offset: usize) {
    with_list(evaluator, &mut c);
    let mut term = c.until(SET_OPERATORS);
    while c.start() < offset && c.eat_any(SET_OPERATORS) {
        term = c.until(SET_OPERATORS);
    }
    until(&mut term, CLAUSES);
    tables(evaluator, term);
}

fn with_list(evaluator: &mut Evaluator, c: &mut Cursor) {
    if !c.eat_any(&["with recursive", "with"]) {
        return;
    }
    while let Some(name) = c.ident() {
        let mut names = *c;
        c.seek("as");
        c.eat_any(&["not materialized", "materialized"]);
        let mut row = evaluator.nested(c, bracketed).unwrap_or_default();
        row.rename(&mut names);
        let queries = &mut evaluator.scope().with_queries;
        if queries.len() < MAX_TABLES {
            queries.push((name, row));
        }
        if !c.eat(",") {
            break;
        }
    }
}

fn term(evaluator: &mut Evaluator, c: &mut Cursor) -> Row {
    if c.is("(") {
        bracketed(evaluator, c)
    } else if c.eat("values") {
        values(evaluator, c)
    } else if c.eat("select") {
        let scope = evaluator.scope();
        let outer_columns = std::mem::take(&mut scope.columns);
        let outer_aliases = std::mem::take(&mut scope.aliases);
        let row = select(evaluator, c);
        evaluator.scope().columns = outer_columns;
        evaluator.scope().aliases = outer_aliases;
        row
    } else {
        Row::default()
    }
}

pub(super) fn values(evaluator: &mut Evaluator, c: &mut Cursor) -> Row {
    let list = evaluator.new_list();
    let mut rows = Row::default();
    for row in 0.. {
        let mut columns = Row::default();
        for (item, number) in c.ahead().items().zip(1..) {
            let name = Ident::new(format!("column{number}"));
            columns.push(Column::new(None, name, expression::whole(evaluator, item)));
        }
        rows.add_row(columns, Pick { list, row }, evaluator.watchlist());
        c.step();
        if !c.eat(",") {
            break;
        }
    }
    rows
}

fn select(evaluator: &mut Evaluator, c: &mut Cursor) -> Row {
    if c.eat("distinct on") {
        c.step();
    }
    c.eat_any(&["distinct", "all"]);
    skip_into(c);
    let items = until(c, CLAUSES);
    let catalog = tables(evaluator, *c);
    let mut row = Row::default();
    for item in items.items().take(MAX_COLUMNS) {
        let table = item.ahead().is_phrase(". *").then_some(item);
        if item.is("*") || table.is_some() {
            let table = table.and_then(|mut name| name.ident());
            let columns = evaluator.scope().columns.clone().into_columns();
            for column in columns.filter(|column| column.is(table, column.name)) {
                row.push(Column::new(None, column.name, column.value));
            }
        } else {
            let mut column = select_item(evaluator, item);
            column.source = catalog.and_then(|(alias, catalog)| source(item, alias, &catalog));
            row.push(column);
        }
    }
    row
}

/// PL/pgSQL's INTO may stand before the columns or after them.
fn skip_into(c: &mut Cursor) {
    if c.eat_any(&["into strict", "into"]) {
        while c.name().is_some() && c.eat(",") {}
    }
}

fn select_item(evaluator: &mut Evaluator, mut c: Cursor) -> Column {
    let default_label = { c }.name().map(|name| name.name);
    let value = expression::chain(evaluator, &mut c);
    c.eat("as");
    let label = c.ident().or(default_label).unwrap_or(Ident::EMPTY);
    if c.done() {
        Column::new(None, label, value)
    } else {
        Column::new(None, Ident::EMPTY, Value::unknown())
    }
}

/// The column of a catalog that is all of a selected item, but for its label.
fn source(mut item: Cursor, alias: Ident, catalog: &Catalog) -> Option<Source> {
    let column = item.name()?;
    item.eat("as");
    item.ident();
    let is_its_own = item.done() && column.schema.is_none_or(|table| table == alias);
    catalog.source(column.name).filter(|_| is_its_own)
}

/// Reads FROM and WHERE into the scope. Gives the first catalog among the tables, with its alias.
fn tables(evaluator: &mut Evaluator, mut c: Cursor) -> Option<(Ident, Catalog)> {
    skip_into(&mut c);
    let mut filter = Filter::default();
    if c.eat("from") {
        joined_tables(evaluator, until(&mut c, CLAUSES), &mut filter);
    }
    skip_into(&mut c);
    if c.eat("where") {
        filter.read(evaluator, until(&mut c, CLAUSES));
    }
    let mut columns = std::mem::take(&mut evaluator.scope().columns);
    let catalog = filter.first_catalog();
    filter.apply(evaluator, &mut columns);
    evaluator.scope().columns = columns;
    catalog
}

fn joined_tables(evaluator: &mut Evaluator, mut c: Cursor, filter: &mut Filter) {
    while !c.done() {
        joined_table(evaluator, &mut c, filter);
    }
}

/// Reads one table, with the words that join it to those before.
fn joined_table(evaluator: &mut Evaluator, c: &mut Cursor, filter: &mut Filter) {
    c.eat_any(&[",", "natural"]);
    let is_outer = c.is_any(&["left", "right", "full"]);
    if is_outer && !c.eat_any(OUTER_JOINS) {
        c.bump();
        c.eat_any(OUTER_JOINS);
    }
    c.eat_any(&["inner", "cross"]);
    c.eat("join");
    c.eat_any(&["lateral", "only"]);
    let mut item = until(c, BETWEEN_TABLES);
    let mut source = until(&mut item, &["on", "using"]);
    let is_join = source.is("(")
        && source
            .positions()
            .find(|at| !at.is("("))
            .is_some_and(|at| !starts(at));
    if is_join && !is_outer && evaluator.reread(source) {
        evaluator.nested(&mut source, |evaluator, join| {
            joined_tables(evaluator, join.ahead().until(&[")"]), filter);
        });
    }
    let is_catalog = !is_join && table(evaluator, source, filter);
    if !is_outer && item.eat("using (") {
        filter.read_using(&evaluator.scope().aliases, item);
    } else if item.eat("on") {
        if !is_outer {
            filter.read(evaluator, item);
        } else if is_catalog {
            filter.read_outer_join(evaluator, item);
        }
    }
}

/// Reads the arguments of an `unnest` that makes a column of each.
fn parallel_arrays(evaluator: &mut Evaluator, c: &mut Cursor) -> Row {
    let list = evaluator.new_list();
    let mut row = Row::default();
    for item in c.ahead().items() {
        let array = expression::whole(evaluator, item);
        let value = array.parallel_element(list, evaluator.watchlist());
        row.push(Column::new(None, Ident::EMPTY, value));
    }
    c.step();
    row
}

/// Reads a table, function or subquery with its alias, and says whether it is a catalog.
fn table(evaluator: &mut Evaluator, mut c: Cursor, filter: &mut Filter) -> bool {
    let mut after_name = c;
    let name = after_name.name().map_or(Ident::EMPTY, |name| name.name);
    let is_function = name != Ident::EMPTY && after_name.is("(");
    let mut row = if c.kind() == Kind::Punct(b'(') {
        evaluator.nested(&mut c, bracketed).unwrap_or_default()
    } else if is_function && name.is("unnest") && after_name.ahead().items().nth(1).is_some() {
        c = after_name;
        evaluator
            .nested(&mut c, parallel_arrays)
            .unwrap_or_default()
    } else if is_function {
        expression::chain(evaluator, &mut c).into()
    } else {
        c = after_name;
        let mut queries = evaluator.scope().with_queries.iter();
        let found = queries.rfind(|(query, _)| *query == name);
        found.map(|(_, row)| row.clone()).unwrap_or_default()
    };
    c.eat("with ordinality");
    c.eat("as");
    let alias = c.ident().unwrap_or(name);
    if is_function && let Some(column) = row.first_mut() {
        let is_tree = name.is("pg_partition_tree") || name.is("pg_partition_ancestors");
        column.name = if is_tree { Ident::new("relid") } else { alias };
    }
    row.rename(&mut c);
    let catalog = Catalog::selected_by(&row).or_else(|| Catalog::named(&name));
    for column in row.into_columns() {
        if evaluator.handle(&column.value) {
            let column = Column::new(Some(alias), column.name, column.value);
            evaluator.scope().columns.push(column);
        }
    }
    let aliases = &mut evaluator.scope().aliases;
    if aliases.len() < MAX_TABLES {
        aliases.push(alias);
    }
    filter.add_table(catalog, alias)
}
