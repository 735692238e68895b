//! The values that a query's columns may have.

use super::{
    Evaluator,
    catalog::Catalog,
    condition,
    expression::{self, object},
    filter::Filter,
    fragment::{self, ident},
    row::{Column, MAX_COLUMNS, Row},
    value::Pick,
};
use crate::sql::{Cursor, Ident};
use sqlparser::ast::{
    Expr, JoinConstraint, JoinOperator, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, SetOperator, TableAlias, TableFactor, TableWithJoins,
};

/// Later tables and WITH queries are unknown.
const MAX_TABLES: usize = 128;

/// What the names in an expression may refer to, beside variables.
#[derive(Default)]
pub(super) struct Scope {
    with_queries: Vec<(Ident, Row)>,
    /// Of the innermost query.
    pub columns: Row,
    pub aliases: Vec<Ident>,
}

pub(super) fn starts(c: Cursor) -> bool {
    c.is_any(&["select", "values", "with", "perform"])
}

pub(super) fn rows(evaluator: &mut Evaluator, query: &Query) -> Row {
    // It may have fewer rows than the text shows, so it decides no condition.
    if evaluator.in_condition() {
        return Row::default();
    }
    let outer_queries = evaluator.scope().with_queries.len();
    with_list(evaluator, query);
    let rows = union(evaluator, &query.body);
    evaluator.scope().with_queries.truncate(outer_queries);
    rows
}

/// Brings into scope what the expression at `offset` in a query can refer to.
pub(super) fn enter(evaluator: &mut Evaluator, query: &Query, offset: usize) {
    with_list(evaluator, query);
    let mut last_first = terms(&query.body).into_iter().rev();
    let around = last_first.find_map(|(term, _)| match term {
        SetExpr::Select(select) if fragment::offset(select) <= offset => Some(select),
        _ => None,
    });
    if let Some(select) = around {
        tables(evaluator, select);
    }
}

fn with_list(evaluator: &mut Evaluator, query: &Query) {
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        let mut row = rows(evaluator, &table.query);
        rename(&mut row, &table.alias);
        let queries = &mut evaluator.scope().with_queries;
        if queries.len() < MAX_TABLES {
            queries.push((ident(&table.alias.name), row));
        }
    }
}

fn rename(row: &mut Row, alias: &TableAlias) {
    row.rename(alias.columns.iter().map(|column| ident(&column.name)));
}

/// The terms of a chain of set operators in order, and whether each adds rows.
fn terms(mut body: &SetExpr) -> Vec<(&SetExpr, bool)> {
    let mut terms = Vec::new();
    while let SetExpr::SetOperation {
        left, op, right, ..
    } = body
    {
        terms.push((&**right, *op == SetOperator::Union));
        body = left;
    }
    terms.push((body, true));
    terms.reverse();
    terms
}

fn union(evaluator: &mut Evaluator, body: &SetExpr) -> Row {
    let list = evaluator.new_list();
    let mut all = Row::default();
    let adding = terms(body).into_iter().filter(|(_, adds_rows)| *adds_rows);
    for (row, (term, _)) in adding.enumerate() {
        let columns = evaluator.nested(|evaluator| match term {
            SetExpr::Select(query) => select(evaluator, query),
            SetExpr::Query(query) => rows(evaluator, query),
            SetExpr::SetOperation { .. } => union(evaluator, term),
            SetExpr::Values(list) => values(evaluator, list.rows.iter().map(|it| &*it.content)),
            _ => Row::default(),
        });
        let pick = Pick { list, row };
        all.add_row(columns.unwrap_or_default(), pick, evaluator.watchlist());
    }
    all
}

pub(super) fn values<'t>(evaluator: &mut Evaluator, rows: impl Iterator<Item = &'t [Expr]>) -> Row {
    let list = evaluator.new_list();
    let mut all = Row::default();
    for (row, items) in rows.enumerate() {
        let mut columns = Row::default();
        for (item, number) in items.iter().zip(1..) {
            let name = Ident::new(format!("column{number}"));
            columns.push(Column::new(None, name, expression::value(evaluator, item)));
        }
        all.add_row(columns, Pick { list, row }, evaluator.watchlist());
    }
    all
}

fn select(evaluator: &mut Evaluator, select: &Select) -> Row {
    let outer_columns = std::mem::take(&mut evaluator.scope().columns);
    let outer_aliases = std::mem::take(&mut evaluator.scope().aliases);
    let catalog = tables(evaluator, select);
    let mut row = Row::default();
    for item in select.projection.iter().take(MAX_COLUMNS) {
        let (expr, label) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, label(expr)),
            SelectItem::ExprWithAlias { expr, alias } => (expr, ident(alias)),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(of), _) => {
                star(evaluator, Some(object(of).name), &mut row);
                continue;
            }
            _ => {
                star(evaluator, None, &mut row);
                continue;
            }
        };
        let mut column = Column::new(None, label, expression::value(evaluator, expr));
        if let Some(((alias, catalog), name)) = catalog.zip(expression::name(expr))
            && name.schema.is_none_or(|table| table == alias)
            && !matches!(expr, Expr::Cast { .. })
        {
            column.source = catalog.source(name.name);
        }
        row.push(column);
    }
    evaluator.scope().columns = outer_columns;
    evaluator.scope().aliases = outer_aliases;
    row
}

fn star(evaluator: &mut Evaluator, table: Option<Ident>, row: &mut Row) {
    let columns = evaluator.scope().columns.clone().into_columns();
    for column in columns.filter(|column| column.is(table, column.name)) {
        if evaluator.handle(&column.value) {
            row.push(Column::new(None, column.name, column.value));
        }
    }
}

/// What Postgres calls a column that has no AS.
fn label(mut expr: &Expr) -> Ident {
    loop {
        match expr {
            Expr::Nested(inner)
            | Expr::Cast { expr: inner, .. }
            | Expr::CompoundFieldAccess { root: inner, .. } => expr = inner,
            Expr::Function(function) => return object(&function.name).name,
            _ => return expression::name(expr).map_or(Ident::EMPTY, |name| name.name),
        }
    }
}

/// Reads FROM and WHERE into the scope. Gives the first catalog among the tables, with its alias.
fn tables(evaluator: &mut Evaluator, select: &Select) -> Option<(Ident, Catalog)> {
    let mut filter = Filter::default();
    for tables in &select.from {
        joined_tables(evaluator, tables, &mut filter);
    }
    if let Some(selection) = &select.selection {
        filter.read(evaluator, selection);
    }
    let mut columns = std::mem::take(&mut evaluator.scope().columns);
    let catalog = filter.first_catalog();
    filter.apply(evaluator, &mut columns);
    evaluator.scope().columns = columns;
    if let Some(selection) = &select.selection {
        condition::narrow_columns(evaluator, selection);
    }
    catalog
}

fn joined_tables(evaluator: &mut Evaluator, tables: &TableWithJoins, filter: &mut Filter) {
    use JoinConstraint::{On, Using};
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    table(evaluator, &tables.relation, filter);
    for join in &tables.joins {
        let (constraint, is_outer) = match &join.join_operator {
            Join(on) | Inner(on) => (Some(on), false),
            Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => {
                (Some(on), true)
            }
            _ => (None, false),
        };
        if is_outer && matches!(join.relation, TableFactor::NestedJoin { .. }) {
            continue;
        }
        let is_catalog = table(evaluator, &join.relation, filter);
        match constraint {
            Some(On(condition)) if !is_outer => filter.read(evaluator, condition),
            Some(On(condition)) if is_catalog => filter.read_outer_join(evaluator, condition),
            Some(Using(columns)) if !is_outer => {
                let columns = columns.iter().map(|column| object(column).name);
                filter.read_using(&evaluator.scope().aliases, columns);
            }
            _ => {}
        }
    }
}

/// An `unnest` in FROM makes a column of each argument.
fn unnest(evaluator: &mut Evaluator, arrays: &[Expr]) -> Row {
    if let [array] = arrays {
        return expression::apply(evaluator, b"unnest", [array]).into();
    }
    let list = evaluator.new_list();
    let mut row = Row::default();
    for array in arrays {
        let array = expression::value(evaluator, array);
        let value = array.parallel_element(list, evaluator.watchlist());
        row.push(Column::new(None, Ident::EMPTY, value));
    }
    row
}

/// Reads a table, function or subquery with its alias, and says whether it is a catalog.
fn table(evaluator: &mut Evaluator, table: &TableFactor, filter: &mut Filter) -> bool {
    let (name, alias, mut row) = match table {
        TableFactor::Table {
            name,
            alias,
            args: None,
            ..
        } => {
            let name = object(name).name;
            let mut queries = evaluator.scope().with_queries.iter();
            let found = queries.rfind(|(query, _)| *query == name);
            (
                name,
                alias,
                found.map(|it| it.1.clone()).unwrap_or_default(),
            )
        }
        TableFactor::Table {
            name,
            alias,
            args: Some(sqlparser::ast::TableFunctionArgs { args, .. }),
            ..
        }
        | TableFactor::Function {
            name, alias, args, ..
        } => {
            let value = expression::call(evaluator, name, args);
            (object(name).name, alias, value.into())
        }
        TableFactor::UNNEST {
            alias, array_exprs, ..
        } => (Ident::new("unnest"), alias, unnest(evaluator, array_exprs)),
        TableFactor::Derived {
            subquery, alias, ..
        } => (Ident::EMPTY, alias, rows(evaluator, subquery)),
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => {
            evaluator.nested(|evaluator| joined_tables(evaluator, table_with_joins, filter));
            return false;
        }
        _ => return false,
    };
    let label = alias.as_ref().map_or(name, |alias| ident(&alias.name));
    if let Some(column) = row.first_mut().filter(|it| it.name == Ident::EMPTY) {
        let is_tree = name.is("pg_partition_tree") || name.is("pg_partition_ancestors");
        column.name = if is_tree { Ident::new("relid") } else { label };
    }
    if let Some(alias) = alias {
        rename(&mut row, alias);
    }
    let catalog = Catalog::selected_by(&row).or_else(|| Catalog::named(&name));
    for column in row.into_columns() {
        if evaluator.handle(&column.value) {
            let column = Column::new(Some(label), column.name, column.value);
            evaluator.scope().columns.push(column);
        }
    }
    let aliases = &mut evaluator.scope().aliases;
    if aliases.len() < MAX_TABLES {
        aliases.push(label);
    }
    filter.add_table(catalog, label)
}
