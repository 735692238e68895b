//! What the commands ask of dynamic SQL: the value of an expression, given what a body has
//! declared and assigned so far.

use super::{
    Arm, Value,
    expression::{self, DataType},
    hole::Hole,
    query::{self, Scope},
    row::{Column, Row},
    value::Pick,
    variable::{Variable, Variables},
};
use crate::sql::{Cursor, Ident, Span, Watchlist, budget::Work, lex::Name, sink::Sink};

/// How deep brackets, calls and subqueries are followed.
const MAX_NESTING: usize = 48;

/// How many calls of one statement may take columns from it. Each reads the statement again.
const MAX_CALLS: usize = 16;

/// What `$1` stands for.
#[derive(Clone, Debug)]
enum Parameters {
    /// A value that Bind or EXECUTE will show.
    Bound,
    /// The values after USING. A routine's arguments are not given.
    Given(Vec<Value>),
}

/// The names that a text can use.
pub(in crate::sql) struct Names {
    variables: Variables,
    parameters: Parameters,
}

/// What lasts from one expression to the next.
pub(in crate::sql) struct Memory {
    names: Names,
    /// Apart from the reader's, so that costly strings become unknown and the rest is still read.
    work: Work,
    lists: usize,
}

impl Memory {
    /// For a text of `size` bytes.
    pub(in crate::sql) fn new(size: usize) -> Self {
        Self {
            names: Names {
                variables: Variables::default(),
                parameters: Parameters::Bound,
            },
            work: Work::for_strings(size),
            lists: 0,
        }
    }

    pub(in crate::sql) fn work(&mut self) -> &mut Work {
        &mut self.work
    }

    /// An outermost body brings work of its own, whatever the ones before it have used up.
    pub(in crate::sql) fn add_share(&mut self, size: usize) {
        self.work.add_share(size);
    }

    /// A body sees no names but its own. Returns the others, for [`Self::leave_body`].
    pub(in crate::sql) fn enter_body(&mut self, using: &[Value]) -> Names {
        let inner = Names {
            variables: Variables::default(),
            parameters: Parameters::Given(using.to_vec()),
        };
        std::mem::replace(&mut self.names, inner)
    }

    pub(in crate::sql) fn leave_body(&mut self, outer: Names) {
        self.names = outer;
    }
}

/// The statement around a call, from which its arguments may take columns.
pub(in crate::sql) struct Surroundings<'a> {
    /// How far the statement has been searched for the queries around a call.
    searched: Cursor<'a>,
    /// What follows each bracket that is open there. The statement itself comes first.
    open: Vec<Cursor<'a>>,
    calls: usize,
}

impl<'a> Surroundings<'a> {
    /// Allocates nothing, as nearly every statement has no call of interest.
    pub(in crate::sql) fn new(statement: Cursor<'a>) -> Self {
        Self {
            searched: statement,
            open: Vec::new(),
            calls: 0,
        }
    }

    /// The queries around `offset`, outermost first. Offsets must not go back.
    fn queries(&mut self, offset: usize) -> impl Iterator<Item = Cursor<'a>> {
        let c = &mut self.searched;
        if self.open.is_empty() {
            self.open.push(*c);
        }
        while c.start() < offset && !c.done() {
            if c.is("(") {
                self.open.push(c.ahead());
            } else if c.is(")") && self.open.len() > 1 {
                self.open.pop();
            }
            c.bump();
        }
        let innermost = self.open.len().saturating_sub(MAX_NESTING);
        let open = self.open.iter().skip(innermost).copied();
        open.filter(|c| query::starts(*c))
    }
}

/// A [`Memory`] at work. It reads no statements, and reports nothing but an exceeded limit.
pub(in crate::sql) struct Evaluator<'e, 'r> {
    memory: &'e mut Memory,
    sink: &'e mut Sink<'r>,
    scope: Scope,
    depth: usize,
    has_reported: bool,
}

/// For the commands.
impl<'e, 'r> Evaluator<'e, 'r> {
    pub(in crate::sql) fn new(memory: &'e mut Memory, sink: &'e mut Sink<'r>) -> Self {
        Self {
            memory,
            sink,
            scope: Scope::default(),
            depth: 0,
            has_reported: false,
        }
    }

    pub(in crate::sql) fn value(&mut self, mut c: Cursor) -> Value {
        let start = c;
        let value = expression::chain(self, &mut c);
        // In PL/pgSQL an expression may go on as a query does.
        if c.is("from") && self.reread(start) {
            query::enter(self, start, start.start());
            return expression::whole(self, start.up_to(&c));
        }
        if c.done() { value } else { Value::unknown() }
    }

    /// The value of the operands that start at `c`, whatever follows them.
    pub(in crate::sql) fn operands(&mut self, c: &mut Cursor) -> Value {
        expression::chain(self, c)
    }

    /// Any of the values in the brackets after IN or `= ANY`.
    pub(in crate::sql) fn listed(&mut self, c: &mut Cursor) -> Value {
        let items = if query::starts(c.ahead()) {
            expression::bracketed(self, c)
        } else {
            c.eat("(");
            expression::array(self, c)
        };
        let item = items.element(None, self.watchlist());
        // After `= ANY`, the one item may be an array constant.
        item.element(None, self.watchlist())
    }

    /// The value of a call's argument.
    pub(in crate::sql) fn argument(&mut self, c: Cursor, around: &mut Surroundings) -> Value {
        let value = expression::whole(self, c);
        if !value.has_unknown_part() || around.calls == MAX_CALLS {
            return value;
        }
        around.calls += 1;
        for mut query in around.queries(c.start()) {
            let query = query.until(&[")"]);
            if !self.memory.work.spend(query.remaining().len()) {
                return value;
            }
            self.scope.columns = Row::default();
            query::enter(self, query, c.start());
        }
        expression::whole(self, c)
    }

    /// Declares a variable, of the type at `data_type`.
    pub(in crate::sql) fn declare(&mut self, name: Ident, mut data_type: Cursor, value: Value) {
        data_type.eat("constant");
        let data_type = DataType::read(&mut data_type);
        let row = data_type.cast(value, self).into();
        self.variables().declare(name, Variable { row, data_type });
    }

    /// A routine's parameter holds its default, or whatever the caller passes.
    pub(in crate::sql) fn default_of(&mut self, default: Cursor) -> Value {
        self.value(default).or(Value::unknown(), self.watchlist())
    }

    /// Assigns the expression at `c`.
    pub(in crate::sql) fn assign(&mut self, target: &Name, c: Cursor) {
        let mut value = self.named(target);
        let mut tail = c;
        let grows = target.schema.is_none() && tail.ident() == Some(target.name) && tail.eat("||");
        if grows && !value.is_array {
            let tail = self.value(tail);
            // Once the variable lets go of its bytes, they grow in place and are not copied.
            self.store(target, Row::default());
            value = expression::concatenate(self, value, tail);
        } else {
            value = self.value(c);
        }
        self.store(target, value.into());
    }

    pub(in crate::sql) fn assign_element(&mut self, target: &Name, c: Cursor) {
        let mut array = self.named(target).into_array(self.watchlist());
        array.add_elements(self.value(c), self.watchlist());
        self.store(target, array.into());
    }

    /// Assigns what `source` yields to the variables listed at `targets`. The source is a query,
    /// EXECUTE, FETCH, a cursor, or ARRAY and an expression.
    pub(in crate::sql) fn receive(&mut self, mut targets: Cursor, source: Cursor) {
        let is_sliced = targets.ahead().is("slice");
        let row = self.rows(source, is_sliced);
        let Some(first) = targets.name() else { return };
        if !targets.is(",") {
            return self.store(&first, row);
        }
        let later = std::iter::from_fn(|| targets.eat(",").then(|| targets.name())?);
        let mut values = row.into_columns().map(|column| column.value);
        for target in std::iter::once(first).chain(later) {
            self.store(&target, values.next().unwrap_or_else(Value::unknown).into());
        }
    }

    /// The values after the USING of an EXECUTE, whose text ends at `c`.
    pub(in crate::sql) fn using(&mut self, mut c: Cursor) -> Vec<Value> {
        /// Later ones are unknown.
        const MAX_VALUES: usize = 100;
        c.seek("using");
        let list = c.until(&["into"]).items().take(MAX_VALUES);
        list.map(|item| self.value(item)).collect()
    }

    /// Opens a block, conditional or loop.
    pub(in crate::sql) fn enter_block(&mut self) {
        self.variables().enter_block();
    }

    pub(in crate::sql) fn enter_arm(&mut self, arm: Arm) {
        let watchlist = self.watchlist();
        let number = self.new_list();
        self.merging().enter_arm(arm, number, watchlist);
    }

    pub(in crate::sql) fn leave_block(&mut self) {
        let watchlist = self.watchlist();
        self.merging().leave_block(watchlist);
    }

    pub(in crate::sql) fn in_arm(&self) -> bool {
        self.memory.names.variables.in_arm()
    }

    fn variables(&mut self) -> &mut Variables {
        &mut self.memory.names.variables
    }

    /// The variables, with the work of bringing their arms together accounted for.
    fn merging(&mut self) -> &mut Variables {
        let size = self.variables().pending_size();
        if !self.memory.work.spend(size / 8) {
            self.variables().forget();
        }
        self.variables()
    }

    fn rows(&mut self, mut c: Cursor, is_sliced: bool) -> Row {
        if c.eat("array") {
            let array = self.value(c).into_array(self.watchlist());
            if is_sliced {
                return array.into();
            }
            array.unnest(self.new_list(), self.watchlist()).into()
        } else if c.eat("execute") {
            let sql = self.value(c.until(&["into", "using"]));
            let using = self.using(c);
            let outer = self.memory.enter_body(&using);
            let list = self.new_list();
            let mut rows = Row::default();
            for (row, text) in sql.texts().enumerate() {
                let columns = query::read(self, Cursor::new(text, true));
                rows = columns
                    .picked(Pick { list, row })
                    .or(rows, self.watchlist());
            }
            self.memory.leave_body(outer);
            rows
        } else if query::starts(c) || c.is("(") {
            query::read(self, c)
        } else {
            let fetched = c.is("fetch").then(|| c.until(&["into"]).positions().last());
            let cursor = fetched.flatten().unwrap_or(c).ident();
            let variable = cursor.and_then(|name| self.memory.names.variables.get(&name));
            // The bounds of an integer loop are no cursor.
            let variable = variable.filter(|_| !c.positions().any(|at| at.is("..")));
            let row = variable.map(|it| it.row.clone()).unwrap_or_default();
            let is_affordable = self.memory.work.spend(row.size());
            if is_affordable { row } else { Row::default() }
        }
    }

    fn store(&mut self, target: &Name, mut row: Row) {
        let name = target.schema.unwrap_or(target.name);
        let old = self.memory.names.variables.get(&name);
        if target.schema.is_some() {
            let field = Column::new(None, target.name, row.first());
            row = old.map(|old| old.row.clone()).unwrap_or_default();
            row.set(field);
            if !self.memory.work.spend(row.size()) {
                row = Row::default();
            }
        } else if let Some((old, first)) = old.zip(row.first_mut()) {
            first.value = old.data_type.cast(std::mem::take(&mut first.value), self);
        }
        self.variables().assign(name, row);
    }
}

/// For expressions and queries.
impl<'r> Evaluator<'_, 'r> {
    pub(super) fn watchlist(&self) -> &'r Watchlist {
        self.sink.watchlist()
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        &mut self.scope
    }

    /// A number for a list whose rows belong together.
    pub(super) fn new_list(&mut self) -> usize {
        self.memory.lists += 1;
        self.memory.lists
    }

    /// The value of `$1`.
    pub(super) fn parameter(&mut self, token: &[u8]) -> Value {
        let number = str::from_utf8(token).ok().and_then(|token| {
            let number: u32 = token.trim_start_matches('$').parse().ok()?;
            number.checked_sub(1)
        });
        let value = number.and_then(|index| match &self.memory.names.parameters {
            Parameters::Bound => Some(Hole::Parameter(index).into()),
            Parameters::Given(values) => values.get(index as usize).cloned(),
        });
        self.copied(value)
    }

    pub(super) fn is_variable(&self, name: &Name) -> bool {
        let is_table = |alias| self.scope.aliases.contains(&alias);
        let variables = &self.memory.names.variables;
        !name.schema.is_some_and(is_table)
            && variables.get(&name.schema.unwrap_or(name.name)).is_some()
    }

    /// The value of a column, a variable or a record's field.
    pub(super) fn named(&mut self, name: &Name) -> Value {
        let variables = &self.memory.names.variables;
        let variable = variables.get(&name.schema.unwrap_or(name.name));
        let value = match variable.filter(|_| self.is_variable(name)) {
            Some(scalar) if name.schema.is_none() => Some(scalar.row.first()),
            Some(record) => record.row.known(None, name.name).cloned(),
            None => self.scope.columns.known(name.schema, name.name).cloned(),
        };
        self.copied(value)
    }

    /// Accounts for a copy of a value, which shares its bytes.
    fn copied(&mut self, value: Option<Value>) -> Value {
        let Some(mut value) = value else {
            return Value::unknown();
        };
        if !self.memory.work.spend(8 * value.texts.len()) {
            value.texts.truncate(1);
        }
        value
    }

    /// Concatenates. Once that has grown too costly, `left` stays as it is.
    pub(super) fn append(&mut self, left: &mut Value, right: &Value) {
        if !left.append(right, &mut self.memory.work) {
            right.texts().take(1).for_each(|text| self.give_up(text));
        }
    }

    /// Accounts for going through a value's bytes, and says whether that is affordable.
    pub(super) fn handle(&mut self, value: &Value) -> bool {
        let is_affordable = self.memory.work.spend(value.texts().map(<[u8]>::len).sum());
        if !is_affordable {
            value.texts().take(1).for_each(|text| self.give_up(text));
        }
        is_affordable
    }

    /// Accounts for reading the rest of `c` again, and says whether that is affordable.
    pub(super) fn reread(&mut self, c: Cursor) -> bool {
        let is_affordable = self.memory.work.spend(2 * c.remaining().len());
        if !is_affordable {
            self.give_up(c.remaining_text());
        }
        is_affordable
    }

    /// Runs `read` one level deeper, or passes over what it would have read.
    pub(super) fn nested<'a, T>(
        &mut self,
        c: &mut Cursor<'a>,
        read: impl FnOnce(&mut Self, &mut Cursor<'a>) -> T,
    ) -> Option<T> {
        if self.depth == MAX_NESTING {
            let skipped = c.until(&[",", ")", "]"]);
            self.give_up_on_all_of(skipped.remaining_text());
            return None;
        }
        self.depth += 1;
        let result = read(self, c);
        self.depth -= 1;
        Some(result)
    }

    /// With no work left, only the start of a text can be searched.
    fn give_up(&mut self, text: &[u8]) {
        const SEARCHED: usize = 1024;
        self.give_up_on_all_of(text.get(..SEARCHED).unwrap_or(text));
    }

    /// A text that cannot be followed is refused only if it holds a watched name.
    fn give_up_on_all_of(&mut self, text: &[u8]) {
        if !self.has_reported && self.watchlist().is_mentioned_in(text) {
            self.has_reported = true;
            self.sink.too_deep(Span::default());
        }
    }
}
