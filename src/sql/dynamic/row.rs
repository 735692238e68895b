//! The columns of a query or a record, each with the values that it may have.

use super::{
    Value,
    catalog::Source,
    condition::Cut,
    value::{Pick, Text, Turns},
};
use crate::sql::{Ident, Watchlist};

/// Later columns are unknown.
pub(super) const MAX_COLUMNS: usize = 128;

#[derive(Clone)]
pub(super) struct Column {
    table: Option<Ident>,
    pub name: Ident,
    pub value: Value,
    /// Set if it is a column of the first catalog that its query reads.
    pub source: Option<Source>,
}

impl Column {
    pub(super) fn new(table: Option<Ident>, name: Ident, value: Value) -> Self {
        Self {
            table,
            name,
            value,
            source: None,
        }
    }

    /// Postgres rejects a name without its table if two tables have it.
    pub(super) fn is(&self, table: Option<Ident>, name: Ident) -> bool {
        self.name == name && (self.table.zip(table)).is_none_or(|(has, wanted)| has == wanted)
    }
}

/// Columns in order. After a `*` on a table, only those of which something is known.
#[derive(Clone, Default)]
pub(super) struct Row(Vec<Column>);

impl From<Value> for Row {
    fn from(value: Value) -> Self {
        Self(vec![Column::new(None, Ident::EMPTY, value)])
    }
}

impl Row {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|column| column.value.size()).sum()
    }

    pub(super) fn into_columns(self) -> impl Iterator<Item = Column> {
        self.0.into_iter()
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = (Ident, Source)> {
        self.0.iter().filter_map(|it| Some((it.name, it.source?)))
    }

    pub(super) fn first(&self) -> Value {
        (self.0.first()).map_or_else(Value::unknown, |column| column.value.clone())
    }

    pub(super) fn first_mut(&mut self) -> Option<&mut Column> {
        self.0.first_mut()
    }

    pub(super) fn known(&self, table: Option<Ident>, name: Ident) -> Option<&Value> {
        let columns = self.0.iter().filter(|column| column.is(table, name));
        columns.map(|it| &it.value).find(|it| !it.is_unknown())
    }

    pub(super) fn push(&mut self, column: Column) {
        if self.0.len() < MAX_COLUMNS {
            self.0.push(column);
        }
    }

    fn find(&mut self, other: &Column) -> Option<&mut Value> {
        let found = self.0.iter_mut().find(|it| it.is(other.table, other.name));
        found.map(|column| &mut column.value)
    }

    /// Gives a column a value, unless it has one.
    pub(super) fn learn(&mut self, column: Column) {
        if !column.value.is_unknown() && self.known(column.table, column.name).is_none() {
            self.push(column);
        }
    }

    /// Gives a column a value, unless it has one with fewer texts.
    pub(super) fn narrow(&mut self, column: Column) {
        match self.find(&column) {
            _ if column.value.is_unknown() => {}
            Some(old) if old.is_unknown() || column.value.texts.len() < old.texts.len() => {
                *old = column.value;
            }
            Some(_) => {}
            None => self.push(column),
        }
    }

    /// Replaces a column's value.
    pub(super) fn set(&mut self, column: Column) {
        match self.find(&column) {
            Some(old) => *old = column.value,
            None => self.push(column),
        }
    }

    /// Adds to the texts that a column may have.
    pub(super) fn list(&mut self, column: Column, watchlist: &Watchlist) {
        match self.find(&column) {
            Some(old) => old.list(column.value, watchlist),
            None => self.push(column),
        }
    }

    /// Adds a row of `list`, column by column.
    pub(super) fn add_row(&mut self, row: Self, pick: Pick, watchlist: &Watchlist) {
        for (index, mut column) in row.into_columns().enumerate() {
            column.value = column.value.picked(pick);
            match self.0.get_mut(index) {
                Some(old) => {
                    old.value.list(column.value, watchlist);
                    old.source = None;
                }
                None => self.push(column),
            }
        }
    }

    /// Marks its names as belonging together. Statements are left out, as [`Value::or`] lets one
    /// stand for another.
    pub(super) fn picked(mut self, pick: Pick) -> Self {
        let texts = self.0.iter_mut().flat_map(|it| &mut it.value.texts);
        for name in texts.filter(|text| !text.bytes().contains(&b' ')) {
            name.pick(pick);
        }
        self
    }

    pub(super) fn take_as_replaced(&mut self) {
        self.0.iter_mut().for_each(|it| it.value.take_as_replaced());
    }

    /// [`Cut::given`] for each column and cut.
    pub(super) fn given<'c>(mut self, cuts: impl IntoIterator<Item = &'c Cut>) -> Self {
        for cut in cuts {
            self.0.iter_mut().for_each(|it| cut.given(&mut it.value));
        }
        self
    }

    /// What a variable holds if either row may be in it.
    pub(super) fn or(mut self, other: Self, watchlist: &Watchlist) -> Self {
        for column in other.0 {
            match self.find(&column) {
                Some(old) => *old = std::mem::take(old).or(column.value, watchlist),
                None => self.push(column),
            }
        }
        self
    }

    /// [`Value::or_later`] for each column.
    pub(super) fn or_later(mut self, later: Self, turns: Turns, watchlist: &Watchlist) -> Self {
        for mut column in later.0 {
            let first = self.find(&column).map(std::mem::take);
            column.value = (first.unwrap_or_default()).or_later(column.value, turns, watchlist);
            self.set(column);
        }
        self
    }

    pub(super) fn rename(&mut self, names: impl Iterator<Item = Ident>) {
        for (column, name) in self.0.iter_mut().zip(names) {
            column.name = name;
        }
    }

    pub(super) fn has(&self, is_such: impl Fn(&Column, &Text) -> bool) -> bool {
        let mut columns = self.0.iter();
        columns.any(|column| column.value.texts.iter().any(|text| is_such(column, text)))
    }

    pub(super) fn count_texts(&self) -> usize {
        self.0.iter().map(|column| column.value.texts.len()).sum()
    }

    /// Keeps some texts. Nothing is known of a column that is left with none.
    pub(super) fn retain(&mut self, keep: impl Fn(&Column, &Text) -> bool) {
        for column in &mut self.0 {
            let mut texts = std::mem::take(&mut column.value.texts);
            texts.retain(|text| keep(column, text));
            if texts.is_empty() {
                texts = Value::unknown().texts;
            }
            column.value.texts = texts;
        }
    }
}
