//! What the commands ask of dynamic SQL: the value of an expression, given what a body has
//! declared and assigned so far.

mod branch;
mod cursor;
mod economy;
mod result;
mod turn;

pub(crate) use result::result_columns;

use super::{
    Arm, Value,
    condition::Subject,
    expression::{self, DataType},
    fragment::{self, MAX_BRACKETS, words},
    hole::Hole,
    query::{self, Scope},
    row::{Column, Row},
    survey,
    value::Pick,
    variable::{Variable, Variables},
};
use crate::sql::{Cursor, Ident, Kind, Span, Watchlist, budget::Work, lex::Name, sink::Sink};
use std::{collections::BTreeSet, ops::Range};

/// How deep a tree is followed. A deeper one is refused if it holds a watched name.
const MAX_NESTING: usize = 48;

/// What parsing costs, in readings of the text.
const PARSING_COST: usize = 8;

/// How many calls of one statement may take columns from it. Each reads the statement again.
const MAX_CALLS: usize = 16;

/// Later values of a USING list, or arguments of a cursor, are unknown.
const MAX_VALUES: usize = 100;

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
    /// No value can reach a target's place, so none is worked out.
    is_static: bool,
    /// A loop was too costly to rehearse, so any variable may hold more than is known.
    lacks_turns: bool,
    /// A string of the body, or of one around it, holds a watched name.
    is_watched: bool,
    /// The variables that have built on themselves since work was last found to be low.
    growing: BTreeSet<Ident>,
}

impl Names {
    fn new(parameters: Parameters) -> Self {
        Self {
            variables: Variables::default(),
            parameters,
            is_static: false,
            lacks_turns: false,
            is_watched: false,
            growing: BTreeSet::new(),
        }
    }
}

/// What lasts from one expression to the next.
pub(in crate::sql) struct Memory {
    names: Names,
    /// Apart from the reader's, so that costly strings become unknown and the rest is still read.
    work: Work,
    /// For rehearsals, which so take nothing from the reading that counts. The two change places
    /// during one.
    other_work: Work,
    is_rehearsing: bool,
    lists: usize,
}

impl Memory {
    /// For a text of `size` bytes.
    pub(in crate::sql) fn new(size: usize) -> Self {
        Self {
            names: Names::new(Parameters::Bound),
            work: Work::for_strings(size),
            other_work: Work::for_strings(size),
            is_rehearsing: false,
            lists: 0,
        }
    }

    pub(in crate::sql) fn cap_at(&mut self, cap: usize) {
        self.work.cap_at(cap);
        self.other_work.cap_at(cap);
    }

    pub(in crate::sql) fn spent(&self) -> usize {
        self.work.spent() + self.other_work.spent()
    }

    /// An outermost body brings work of its own, whatever the ones before it have used up.
    pub(in crate::sql) fn add_share(&mut self, size: usize) {
        self.work.add_share(size);
        self.other_work.add_share(size);
    }

    /// A body sees no names but its own. Returns the others, for [`Self::leave_body`].
    pub(in crate::sql) fn enter_body(&mut self, using: &[Value]) -> Names {
        let inner = Names {
            is_watched: self.names.is_watched,
            ..Names::new(Parameters::Given(using.to_vec()))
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
    is_cut_short: bool,
    has_reported: bool,
    /// Set while a condition is read.
    subjects: Option<Vec<Subject>>,
}

/// For the commands.
impl<'e, 'r> Evaluator<'e, 'r> {
    pub(in crate::sql) fn new(memory: &'e mut Memory, sink: &'e mut Sink<'r>) -> Self {
        Self {
            has_reported: memory.is_rehearsing,
            memory,
            sink,
            scope: Scope::default(),
            depth: 0,
            is_cut_short: false,
            subjects: None,
        }
    }

    /// Looks over a PL/pgSQL body before its statements are read.
    pub(in crate::sql) fn survey(&mut self, body: Cursor) {
        let watchlist = self.watchlist();
        let names = &mut self.memory.names;
        names.is_static = survey::is_static(body, watchlist);
        names.is_watched |= !names.is_static && survey::has_watched_string(body, watchlist);
    }

    /// Whatever was skipped for want of work, before or now, shows in it as a lost text.
    pub(in crate::sql) fn value(&mut self, c: Cursor) -> Value {
        let mut value = self.work_out(c);
        if !self.spend(0) {
            value.texts.extend(self.lost(c).texts);
        }
        value
    }

    fn work_out(&mut self, c: Cursor) -> Value {
        if let Some(value) = expression::lone(self, c) {
            return value;
        }
        // In PL/pgSQL an expression may go on as a query does.
        if { c }.seek("from") {
            return self.query(words("select"), c).first();
        }
        match self.parse(c, || fragment::expression(&[c])) {
            Some(tree) => self.follow(c, |evaluator| expression::value(evaluator, &tree)),
            None => self.literals(c),
        }
    }

    /// The same without a parser, unless the expression holds a string.
    pub(in crate::sql) fn value_if_text(&mut self, c: Cursor) -> Value {
        if c.positions().any(|at| matches!(at.kind(), Kind::String(_))) {
            return self.value(c);
        }
        expression::lone(self, c).unwrap_or_else(Value::unknown)
    }

    /// Any of the values in the brackets after IN or `= ANY`.
    pub(in crate::sql) fn listed(&mut self, c: &mut Cursor) -> Value {
        let inside = c.ahead().until(&[")"]);
        c.step();
        if query::starts(inside) {
            return self.query(words(""), inside).first();
        }
        let mut any = Value::default();
        for item in inside.items() {
            // After `= ANY`, the one item is an array.
            let item = self.value(item).element(None, self.watchlist());
            any.list(item, self.watchlist());
        }
        any
    }

    /// The value of a call's argument.
    pub(in crate::sql) fn argument(&mut self, c: Cursor, around: &mut Surroundings) -> Value {
        let value = self.value(c);
        if !value.has_unknown_part() || around.calls == MAX_CALLS {
            return value;
        }
        around.calls += 1;
        for mut query in around.queries(c.start()) {
            let query = query.until(&[")"]);
            if !self.spend(query.remaining().len()) {
                return self.lost(query);
            }
            self.scope.columns = Row::default();
            if let Some(tree) = fragment::query(&[query]) {
                query::enter(self, &tree, c.start());
            }
        }
        self.value(c)
    }

    /// The tree of the fragment at `c`, if it is wanted and can be had.
    fn parse<T>(&mut self, c: Cursor, parse: impl FnOnce() -> Option<T>) -> Option<T> {
        if self.memory.names.is_static || !self.spend(PARSING_COST * c.remaining().len()) {
            return None;
        }
        parse()
    }

    /// The columns of the query that `opening` and the text at `c` make.
    fn query(&mut self, opening: Cursor, c: Cursor) -> Row {
        match self.parse(c, || fragment::query(&[opening, c])) {
            Some(tree) => self.follow(c, |evaluator| query::rows(evaluator, &tree)),
            None => self.literals(c).into(),
        }
    }

    /// Runs `read` on the tree of the fragment at `c`, and gives up on it if that is too deep.
    fn follow<T>(&mut self, c: Cursor, read: impl FnOnce(&mut Self) -> T) -> T {
        self.is_cut_short = false;
        let result = read(self);
        if self.is_cut_short {
            self.give_up(c.remaining_text());
        }
        result
    }

    /// What is known of a fragment without its tree.
    fn literals(&mut self, c: Cursor) -> Value {
        if self.memory.names.is_static {
            return Value::unknown();
        }
        let mut depth = 0usize;
        let is_too_deep = c.positions().any(|at| {
            depth += usize::from(at.is_any(&["(", "["]));
            depth = depth.saturating_sub(usize::from(at.is_any(&[")", "]"])));
            depth > MAX_BRACKETS
        });
        if is_too_deep {
            self.give_up(c.remaining_text());
            return Value::unknown();
        }
        expression::literals(c)
    }

    /// Declares a variable, of the type at `data_type`.
    pub(in crate::sql) fn declare(&mut self, name: Ident, mut data_type: Cursor, value: Value) {
        data_type.eat("constant");
        let data_type = DataType::read(&mut data_type);
        let row = data_type.cast(value, self).into();
        self.variables()
            .declare(name, Variable::new(row, data_type));
    }

    /// A routine's parameter holds its default, or whatever the caller passes.
    pub(in crate::sql) fn default_of(&mut self, default: Cursor) -> Value {
        self.value(default).or(Value::unknown(), self.watchlist())
    }

    /// Assigns the expression at `c`.
    pub(in crate::sql) fn assign(&mut self, target: &Name, c: Cursor) {
        self.economise();
        let mut value = self.named(target);
        let mut tail = c;
        let grows = target.schema.is_none() && tail.ident() == Some(target.name) && tail.eat("||");
        if grows && !value.is_array {
            let tail = self.value(tail);
            // Once the variable lets go of its bytes, they grow in place and are not copied.
            self.variables().assign(target.name, Row::default());
            value = expression::concatenate(self, value, tail);
        } else {
            value = self.value(c);
        }
        if names(c).any(|name| name == target.name) {
            value.gather();
            self.memory.names.growing.insert(target.name);
        }
        self.store(target, value.into());
    }

    pub(in crate::sql) fn assign_unknown(&mut self, target: &Name) {
        self.store(target, Value::unknown().into());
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
        let first_list = self.new_list();
        let row = self.rows(source, is_sliced);
        let own_lists = first_list..self.new_list();
        if source.is("fetch") {
            for name in names(source.clone().until(&["into"])) {
                if let Some(variable) = self.variables().get_mut(&name) {
                    variable.is_cursor = true;
                }
            }
        }
        let Some(first) = targets.name() else { return };
        if !targets.is(",") {
            return self.store_rows(&first, row, own_lists);
        }
        let later = std::iter::from_fn(|| targets.eat(",").then(|| targets.name())?);
        let mut values = row.into_columns().map(|column| column.value);
        for target in std::iter::once(first).chain(later) {
            let value = values.next().unwrap_or_else(Value::unknown);
            self.store_rows(&target, value.into(), own_lists.clone());
        }
    }

    fn store_rows(&mut self, target: &Name, row: Row, own_lists: Range<usize>) {
        self.store(target, row);
        if let Some(variable) = self.variables().get_mut(&target.name) {
            variable.own_lists = own_lists;
        }
    }

    /// The values after the USING of an EXECUTE, whose text ends at `c`.
    pub(in crate::sql) fn using(&mut self, mut c: Cursor) -> Vec<Value> {
        c.seek("using");
        let list = c.until(&["into"]).items().take(MAX_VALUES);
        list.map(|item| self.value(item)).collect()
    }

    /// Opens a block, conditional or loop.
    pub(in crate::sql) fn enter_block(&mut self) {
        self.economise();
        self.variables().enter_block();
    }

    pub(in crate::sql) fn enter_arm(&mut self, arm: Arm) {
        let watchlist = self.watchlist();
        let number = self.new_list();
        self.merging().enter_arm(arm, number, watchlist);
    }

    pub(in crate::sql) fn count_fallible_statement(&mut self) {
        self.variables().count_fallible_statement();
    }

    pub(in crate::sql) fn start_handlers(&mut self) {
        let (list, watchlist) = (self.new_list(), self.watchlist());
        // An error may keep a turn from emptying what it gathers.
        let always_lasts = self.is_rehearsing();
        let Memory { names, work, .. } = self.memory;
        names
            .variables
            .start_handlers(list, always_lasts, work, watchlist);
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
        // A rehearsal stops instead.
        if !self.memory.work.spend(size / 8) && !self.is_rehearsing() {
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
            let queries = sql
                .texts()
                .filter(|text| yields_rows(Cursor::new(text, true)));
            for (row, text) in queries.enumerate() {
                let columns = self.query(words(""), Cursor::new(text, true));
                rows = columns
                    .picked(Pick { list, row })
                    .or(rows, self.watchlist());
            }
            self.memory.leave_body(outer);
            rows
        } else if yields_rows(c) {
            self.query(words(""), c)
        } else if let Some(definition) = self.cursor_definition(c) {
            if !self.spend(definition.len()) {
                return Row::default();
            }
            self.open(c.over(&definition), c.ahead().ahead())
        } else {
            let fetched = c.is("fetch").then(|| c.until(&["into"]).positions().last());
            let cursor = fetched.flatten().unwrap_or(c).ident();
            let variable = cursor.and_then(|name| self.memory.names.variables.get(&name));
            // The bounds of an integer loop are no cursor.
            let variable = variable.filter(|_| !c.positions().any(|at| at.is("..")));
            let row = variable.map(|it| it.row().clone()).unwrap_or_default();
            let is_affordable = self.memory.work.spend(row.size());
            if is_affordable { row } else { Row::default() }
        }
    }

    fn store(&mut self, target: &Name, mut row: Row) {
        let name = target.schema.unwrap_or(target.name);
        let old = self.memory.names.variables.get(&name);
        if target.schema.is_some() {
            let field = Column::new(None, target.name, row.first());
            row = old.map(|old| old.row().clone()).unwrap_or_default();
            row.set(field);
            if !self.memory.work.spend(row.size()) {
                row = Row::default();
            }
        } else if let Some((old, first)) = old.zip(row.first_mut()) {
            first.value = old.data_type.cast(std::mem::take(&mut first.value), self);
            // Arms are brought together by the names of their columns.
            if old.data_type.is_scalar {
                row = std::mem::take(&mut first.value).into();
            }
        }
        self.variables().remember(name);
        self.variables().assign(name, row);
    }
}

fn names(c: Cursor<'_>) -> impl Iterator<Item = Ident> {
    c.positions().filter_map(|mut at| at.ident())
}

fn yields_rows(c: Cursor) -> bool {
    query::starts(c) || c.is("(")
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
            Some(scalar) if name.schema.is_none() => Some(scalar.row().first()),
            Some(record) => record.row().known(None, name.name).cloned(),
            None => self.scope.columns.known(name.schema, name.name).cloned(),
        };
        let value = self.copied(value);
        if self.subjects.is_none() || value.is_unknown() {
            return value;
        }
        self.subject(name, value)
    }

    /// Says whether `work` is affordable.
    pub(in crate::sql) fn spend(&mut self, work: usize) -> bool {
        self.memory.work.spend(work)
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
        left.append(right, &mut self.memory.work);
    }

    /// Accounts for going through a value's bytes, and says whether that is affordable.
    pub(super) fn handle(&mut self, value: &Value) -> bool {
        self.spend(value.texts().map(<[u8]>::len).sum())
    }

    /// Runs `read` one level deeper in a tree, if there is one.
    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_NESTING {
            self.is_cut_short = true;
            return None;
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        Some(result)
    }

    /// A text that cannot be followed is refused only if it holds a watched name.
    fn give_up(&mut self, text: &[u8]) {
        if !self.has_reported && self.watchlist().is_mentioned_in(text) {
            self.has_reported = true;
            self.sink.too_deep(Span::default());
        }
    }
}
