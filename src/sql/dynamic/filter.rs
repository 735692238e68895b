//! What a query's filter says of its columns: `=`, IN and `= ANY`, under AND and OR. Any other
//! form says nothing, so no way of leaving a schema out needs to be known.

use super::{
    Evaluator, Value,
    catalog::{Catalog, SCHEMA_COLUMNS, SYNONYMS, TABLE_COLUMNS},
    expression::{self, operands},
    query,
    row::{Column, Row},
    value::Pick,
};
use crate::sql::Ident;
use sqlparser::ast::{BinaryOperator, Expr, InTarget};

/// How many joins away from the filtered column a value is still followed.
const ROUNDS: usize = 4;
/// Later conditions and tables say nothing.
const MAX_ITEMS: usize = 64;

/// A column as a condition names it.
#[derive(Clone, Copy)]
struct Reference {
    table: Option<Ident>,
    name: Ident,
}

/// The conditions that every row of a query meets.
#[derive(Default)]
pub(super) struct Filter {
    selected: Vec<Column>,
    equal: Vec<(Reference, Reference)>,
    catalogs: Vec<(Ident, Catalog)>,
}

impl Filter {
    /// Notes a table of the FROM list, and says whether it is a catalog.
    pub(super) fn add_table(&mut self, catalog: Option<Catalog>, alias: Ident) -> bool {
        let catalog = catalog.filter(|_| self.catalogs.len() < MAX_ITEMS);
        let is_catalog = catalog.is_some();
        self.catalogs.extend(catalog.map(|it| (alias, it)));
        is_catalog
    }

    /// The first catalog of the FROM list, with its alias.
    pub(super) fn first_catalog(&self) -> Option<(Ident, Catalog)> {
        self.catalogs.first().copied()
    }

    pub(super) fn read(&mut self, evaluator: &mut Evaluator, condition: &Expr) {
        let arms = operands(condition, &BinaryOperator::Or);
        if arms.len() == 1 {
            return self.conjunction(evaluator, condition);
        }
        let list = evaluator.new_list();
        let mut any = Row::default();
        let mut selections = Vec::new();
        for (row, arm) in arms.into_iter().enumerate() {
            let mut filter = Self::default();
            filter.conjunction(evaluator, arm);
            selections.push(Vec::from_iter(filter.selected.iter().map(|it| it.name)));
            for mut column in filter.selected {
                column.value = column.value.picked(Pick { list, row });
                any.list(column, evaluator.watchlist());
            }
        }
        for mut column in any.into_columns() {
            // In an arm that says nothing of it, a column may have any value.
            let arms = selections.iter().enumerate();
            let name = column.name;
            for (row, _) in arms.filter(|(_, selected)| !selected.contains(&name)) {
                let other = Value::unknown().picked(Pick { list, row });
                column.value.list(other, evaluator.watchlist());
            }
            self.selected.push(column);
        }
    }

    /// The ON of an outer join drops no rows, so it only tells which rows belong together.
    pub(super) fn read_outer_join(&mut self, evaluator: &mut Evaluator, on: &Expr) {
        let mut filter = Self::default();
        filter.read(evaluator, on);
        self.equal.extend(filter.equal);
    }

    fn conjunction(&mut self, evaluator: &mut Evaluator, conditions: &Expr) {
        for condition in operands(conditions, &BinaryOperator::And) {
            if self.selected.len() + self.equal.len() < MAX_ITEMS {
                evaluator.nested(|evaluator| self.comparison(evaluator, condition));
            }
        }
        self.drop_unpaired_names();
    }

    /// A list of schemas beside a list of tables does not say that each table is in each schema.
    fn drop_unpaired_names(&mut self) {
        let is_among = |column: &Column, names: &[&str]| names.iter().any(|it| column.name.is(it));
        let mut columns = self.selected.iter();
        if let Some(schemas) = columns.find(|column| is_among(column, SCHEMA_COLUMNS)) {
            let schemas = schemas.value.clone();
            self.selected.retain(|column| {
                !(is_among(column, TABLE_COLUMNS) && column.value.varies_apart_from(&schemas))
            });
        }
    }

    fn comparison(&mut self, evaluator: &mut Evaluator, condition: &Expr) {
        let (left, right) = match condition {
            Expr::Nested(inner) => return self.read(evaluator, inner),
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            } => match (reference(evaluator, left), reference(evaluator, right)) {
                (Some(left), Some(right)) => return self.equal.push((left, right)),
                (None, Some(_)) => (right, one_of(evaluator, std::slice::from_ref(left))),
                _ => (left, one_of(evaluator, std::slice::from_ref(right))),
            },
            Expr::In {
                expr,
                target,
                negated: false,
                ..
            } => match target {
                InTarget::List(items) => (expr, one_of(evaluator, items)),
                InTarget::Subquery(query) => (expr, query::rows(evaluator, query)),
                _ => return,
            },
            Expr::AnyOp {
                left,
                compare_op: BinaryOperator::Eq,
                right,
                ..
            } => (
                left,
                expression::apply(evaluator, b"unnest", [&**right]).into(),
            ),
            _ => return,
        };
        for (item, Column { value, .. }) in fields(left).iter().zip(right.into_columns()) {
            let column = reference(evaluator, item);
            self.selected
                .extend(column.map(|it| Column::new(it.table, it.name, value)));
        }
    }

    /// The columns after the USING of an inner join to the last of `tables`.
    pub(super) fn read_using(&mut self, tables: &[Ident], columns: impl Iterator<Item = Ident>) {
        let Some((joined, earlier)) = tables.split_last() else {
            return;
        };
        for name in columns {
            let of = |table: &Ident| Reference {
                table: Some(*table),
                name,
            };
            let room = MAX_ITEMS.saturating_sub(self.equal.len());
            let pairs = earlier.iter().map(|table| (of(table), of(joined)));
            self.equal.extend(pairs.take(room));
        }
    }

    /// Adds to `row` all that follows for its columns.
    pub(super) fn apply(mut self, evaluator: &mut Evaluator, row: &mut Row) {
        for column in self.selected {
            row.narrow(column);
        }
        let anywhere = |name| Reference {
            table: None,
            name: Ident::new(name),
        };
        let synonyms = SYNONYMS.iter().map(|(a, b)| (anywhere(a), anywhere(b)));
        self.equal.extend(synonyms);
        for _ in 0..ROUNDS {
            let before = row.len();
            for (from, to) in self.equal.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
                if let Some(value) = row.known(from.table, from.name).cloned()
                    && evaluator.handle(&value)
                {
                    row.learn(Column::new(to.table, to.name, value));
                }
            }
            for (alias, catalog) in &self.catalogs {
                catalog.complete(evaluator, *alias, row);
            }
            if row.len() == before {
                break;
            }
        }
    }
}

/// The fields of `(a, b)`. Any other expression is its own only field.
fn fields(expr: &Expr) -> &[Expr] {
    match expr {
        Expr::Tuple(fields) => fields,
        _ => std::slice::from_ref(expr),
    }
}

fn one_of(evaluator: &mut Evaluator, items: &[Expr]) -> Row {
    query::values(evaluator, items.iter().map(fields))
}

/// The column that is all of an expression, but for casts.
fn reference(evaluator: &Evaluator, expr: &Expr) -> Option<Reference> {
    let name = expression::name(expr).filter(|name| !evaluator.is_variable(name))?;
    Some(Reference {
        table: name.schema,
        name: name.name,
    })
}
