//! What a query's filter says of its columns: `=`, IN and `= ANY`, under AND and OR. Any other
//! form says nothing, so no way of leaving a schema out needs to be known.

use super::{
    Evaluator,
    catalog::{Catalog, SCHEMA_COLUMNS, SYNONYMS, TABLE_COLUMNS},
    expression::{self, DataType},
    query,
    row::{Column, Row},
    value::Pick,
};
use crate::sql::{Cursor, Ident, lex::Name};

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

    pub(super) fn read(&mut self, evaluator: &mut Evaluator, mut c: Cursor) {
        if !evaluator.reread(c) {
            return;
        }
        let first = expression::until(&mut c, &["or"]);
        if c.done() {
            return self.conjunction(evaluator, first);
        }
        let later = std::iter::from_fn(|| c.eat("or").then(|| expression::until(&mut c, &["or"])));
        let list = evaluator.new_list();
        let mut any = Row::default();
        for (row, arm) in std::iter::once(first).chain(later).enumerate() {
            let mut filter = Self::default();
            filter.conjunction(evaluator, arm);
            for mut column in filter.selected {
                column.value = column.value.picked(Pick { list, row });
                any.list(column, evaluator.watchlist());
            }
        }
        self.selected.extend(any.into_columns());
    }

    /// The ON of an outer join drops no rows, so it only tells which rows belong together.
    pub(super) fn read_outer_join(&mut self, evaluator: &mut Evaluator, c: Cursor) {
        let mut filter = Self::default();
        filter.read(evaluator, c);
        self.equal.extend(filter.equal);
    }

    fn conjunction(&mut self, evaluator: &mut Evaluator, mut c: Cursor) {
        while !c.done() && self.selected.len() + self.equal.len() < MAX_ITEMS {
            let mut condition = expression::until(&mut c, &["and"]);
            c.eat("and");
            let mut after = condition;
            after.step();
            if condition.is("(") && after.done() && !query::starts(condition.ahead()) {
                evaluator.nested(&mut condition, |evaluator, group| {
                    self.read(evaluator, group.ahead().until(&[")"]));
                });
            } else {
                self.comparison(evaluator, condition);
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

    fn comparison(&mut self, evaluator: &mut Evaluator, mut c: Cursor) {
        let left = expression::until(&mut c, &["=", "in"]);
        if left.is("(") && left.ahead().items().nth(1).is_some() {
            return self.row_comparison(evaluator, left, c);
        }
        let (column, value) = if c.eat_any(&["in", "= any", "= some"]) {
            let Some(column) = reference(evaluator, left) else {
                return;
            };
            let items = evaluator.listed(&mut c);
            if !c.done() {
                return;
            }
            let list = evaluator.new_list();
            (column, items.unnest(list, evaluator.watchlist()))
        } else if c.eat("=") {
            match (reference(evaluator, left), reference(evaluator, c)) {
                (Some(left), Some(right)) => return self.equal.push((left, right)),
                (Some(column), None) => (column, expression::whole(evaluator, c)),
                (None, Some(column)) => (column, expression::whole(evaluator, left)),
                (None, None) => return,
            }
        } else {
            return;
        };
        self.selected
            .push(Column::new(column.table, column.name, value));
    }

    /// `(a, b) = (…)` or `(a, b) IN (…)`, with `c` at the operator.
    fn row_comparison(&mut self, evaluator: &mut Evaluator, mut columns: Cursor, mut c: Cursor) {
        let items = columns.ahead().items().take(MAX_ITEMS);
        let is_list = c.is("in");
        c.bump();
        let mut right = c;
        columns.step();
        c.step();
        if !columns.done() || !c.done() || !right.is("(") {
            return;
        }
        let rows = if query::starts(right.ahead()) {
            evaluator
                .nested(&mut right, query::bracketed)
                .unwrap_or_default()
        } else if is_list {
            query::values(evaluator, &mut right.ahead())
        } else {
            query::values(evaluator, &mut right)
        };
        for (item, Column { value, .. }) in items.zip(rows.into_columns()) {
            let column = reference(evaluator, item);
            self.selected
                .extend(column.map(|it| Column::new(it.table, it.name, value)));
        }
    }

    /// The columns after the USING of an inner join to the last of `tables`.
    pub(super) fn read_using(&mut self, tables: &[Ident], columns: Cursor) {
        let Some((joined, earlier)) = tables.split_last() else {
            return;
        };
        for name in columns.items().filter_map(|mut item| item.ident()) {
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

/// The column that is all of `c`, but for casts.
fn reference(evaluator: &Evaluator, mut c: Cursor) -> Option<Reference> {
    if !c.at_ident() {
        return None;
    }
    let name: Name = c.name()?;
    while c.eat("::") {
        DataType::read(&mut c);
    }
    (c.done() && !evaluator.is_variable(&name)).then_some(Reference {
        table: name.schema,
        name: name.name,
    })
}
