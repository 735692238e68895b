//! What the commands ask of dynamic SQL: the value of an expression, given what a body has
//! declared and assigned so far.

use super::{
    Value, fold,
    hole::Hole,
    sign::mention,
    variable::{Variables, field},
};
use crate::sql::lex::mark::starts_computed;
use crate::sql::{
    Cursor, Ident, Span, Watchlist,
    budget::{Budget, Work},
    lex::Name,
    sink::Sink,
};
use std::cell::OnceCell;

/// What lasts from one expression to the next.
pub(in crate::sql) struct Memory {
    variables: Variables,
    /// Apart from the reader's, so that costly strings become unknown and the rest is still read.
    work: Work,
}

impl Memory {
    /// For a text of `size` bytes.
    pub(in crate::sql) fn new(size: usize) -> Self {
        Self {
            variables: Variables::default(),
            work: Work::for_strings(size),
        }
    }

    /// A body sees no variables but its own. Returns the others, for [`Self::leave_body`].
    pub(in crate::sql) fn enter_body(&mut self) -> Variables {
        std::mem::take(&mut self.variables)
    }

    pub(in crate::sql) fn leave_body(&mut self, outer: Variables) {
        self.variables = outer;
    }
}

/// What `$1` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sql) enum Parameters {
    /// A value that Bind or EXECUTE will show.
    Bound,
    /// An argument, which stays unknown.
    OfRoutine,
}

/// The type of a variable, as far as it matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sql) enum Declared {
    Scalar,
    Array,
    Cursor,
}

/// How much of a variable an assignment replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sql) enum Assigned {
    Whole,
    Element,
}

/// The statement around a call. What is found out about it is kept for its other calls.
pub(in crate::sql) struct Surroundings<'a> {
    statement: Cursor<'a>,
    sign: OnceCell<Option<usize>>,
    strings_are_read: bool,
}

impl<'a> Surroundings<'a> {
    pub(in crate::sql) fn new(statement: Cursor<'a>) -> Self {
        Self {
            statement,
            sign: OnceCell::new(),
            strings_are_read: false,
        }
    }

    pub(in crate::sql) fn statement(&self) -> Cursor<'a> {
        self.statement
    }
}

/// A [`Memory`] at work. It reads no statements, and reports nothing but an exceeded budget.
pub(in crate::sql) struct Evaluator<'e, 'r> {
    memory: &'e mut Memory,
    budget: &'e mut Budget,
    sink: &'e mut Sink<'r>,
    parameters: Parameters,
}

/// For the commands.
impl<'e, 'r> Evaluator<'e, 'r> {
    pub(in crate::sql) fn new(
        memory: &'e mut Memory,
        budget: &'e mut Budget,
        sink: &'e mut Sink<'r>,
        parameters: Parameters,
    ) -> Self {
        Self {
            memory,
            budget,
            sink,
            parameters,
        }
    }

    pub(in crate::sql) fn value(&mut self, expression: Cursor) -> Value {
        let sign = self.sign(expression);
        fold::expression(self, expression, sign)
    }

    /// The value of an argument, whose columns come from the rest of the statement.
    pub(in crate::sql) fn argument(&mut self, argument: Cursor, around: &Surroundings) -> Value {
        let statement_sign = || *around.sign.get_or_init(|| self.sign(around.statement));
        let sign = self.sign(argument).or_else(statement_sign);
        fold::expression(self, argument, sign)
    }

    /// The value of an argument that is run as SQL.
    pub(in crate::sql) fn sql_argument(
        &mut self,
        argument: Cursor,
        around: &mut Surroundings,
    ) -> Value {
        let sql = self.argument(argument, around);
        let is_column = sql
            .only()
            .is_some_and(|text| starts_computed(text) && !text.contains(&b' '));
        if !is_column || around.strings_are_read {
            return sql;
        }
        // A bare column may come from a VALUES list or a WITH query.
        around.strings_are_read = true;
        let strings = fold::embedded(self, around.statement, None);
        sql.or(strings, self.watchlist())
    }

    pub(in crate::sql) fn declare(&mut self, name: Ident, declared: Declared, definition: Cursor) {
        let sign = self.sign(definition);
        let value = match declared {
            Declared::Scalar => fold::expression(self, definition, sign),
            Declared::Array => fold::array_expression(self, definition, sign),
            Declared::Cursor => Value::unknown(),
        };
        self.set(name, value, sign);
        self.memory.variables.declare(name, declared);
    }

    /// A routine's parameter holds its default, or whatever the caller passes.
    pub(in crate::sql) fn declare_parameter(&mut self, name: Ident, default: Cursor) {
        let sign = self.sign(default);
        let value = fold::expression(self, default, sign).or(Value::unknown(), self.watchlist());
        self.set(name, value, sign);
    }

    pub(in crate::sql) fn assign(&mut self, target: &Name, assigned: Assigned, expression: Cursor) {
        let sign = self.sign(expression);
        let is_array = assigned == Assigned::Whole && self.memory.variables.is_array(target.name);
        let mut value = if is_array {
            fold::array_expression(self, expression, sign)
        } else {
            fold::expression(self, expression, sign)
        };
        if assigned == Assigned::Element
            && let Some(others) = self.variable(target.schema, target.name)
        {
            value = value.or(others, self.watchlist());
        }
        let name = match target.schema {
            Some(record) => field(record, target.name),
            None => target.name,
        };
        self.set(name, value, sign);
    }

    /// Assigns what `source` yields to the variables listed at `targets`.
    pub(in crate::sql) fn receive(&mut self, mut targets: Cursor, mut source: Cursor) {
        let sign = self.sign(source);
        let columns = fold::columns(self, &mut source);
        let mut values = columns.iter().map(|(_, value)| value.clone());
        while let Some(target) = targets.name() {
            let value = values.next().unwrap_or_else(|| Hole::signed(sign).into());
            self.set(target.name, value, sign);
            if targets.eat(",") {
                continue;
            }
            // The last target may be a record.
            for (label, value) in &columns {
                if let Some(label) = label {
                    self.set(field(target.name, *label), value.clone(), sign);
                }
            }
            break;
        }
    }

    pub(in crate::sql) fn open_cursor(&mut self, name: Ident, query: Cursor) {
        self.set(name, Value::unknown(), self.sign(query));
    }

    /// Notes a statement that puts rows in a table, from where any query may read them back.
    pub(in crate::sql) fn store(&mut self, statement: Cursor) {
        self.memory.variables.store(statement, self.watchlist());
    }

    /// Notes the condition under which the statements that follow run.
    pub(in crate::sql) fn assume(&mut self, condition: Cursor) {
        self.memory.variables.assume(condition, self.watchlist());
    }

    /// Opens a block, conditional or loop.
    pub(in crate::sql) fn enter_block(&mut self) {
        self.memory.variables.enter_block();
    }

    /// Starts on statements that may be skipped: an arm, a loop's body or a handler.
    pub(in crate::sql) fn enter_branch(&mut self) {
        self.memory.variables.enter_branch();
    }

    pub(in crate::sql) fn leave_block(&mut self) {
        self.memory.variables.leave_block();
    }

    pub(in crate::sql) fn in_branch(&self) -> bool {
        self.memory.variables.in_branch()
    }
}

/// For the functions that fold an expression.
impl<'r> Evaluator<'_, 'r> {
    pub(super) fn watchlist(&self) -> &'r Watchlist {
        self.sink.watchlist()
    }

    pub(super) fn parameters(&self) -> Parameters {
        self.parameters
    }

    pub(super) fn sign(&self, c: Cursor) -> Option<usize> {
        self.memory.variables.sign(c, self.watchlist())
    }

    /// The value of a variable or a record's field.
    pub(super) fn variable(&mut self, record: Option<Ident>, name: Ident) -> Option<Value> {
        let watchlist = self.watchlist();
        let Memory { variables, work } = self.memory;
        variables.value(record, name, work, watchlist)
    }

    fn set(&mut self, name: Ident, value: Value, sign: Option<usize>) {
        let watchlist = self.watchlist();
        let room = self.budget.room();
        self.memory
            .variables
            .assign(name, value, sign, room, watchlist);
    }

    /// Concatenates, or gives up the text once that has grown too costly.
    pub(super) fn join(&mut self, left: Value, right: &Value) -> Value {
        let watchlist = self.watchlist();
        let added = left.growth(right);
        let is_affordable = self.memory.work.spend(added);
        if is_affordable && left.size() + added <= self.budget.room() {
            return left.then(right, watchlist);
        }
        let mut texts = left.texts().chain(right.texts());
        let sign = texts.find_map(|text| mention(watchlist, text));
        if sign.is_some() {
            self.sink.too_deep(Span::default());
        }
        Hole::signed(sign).into()
    }

    /// Accounts for reading `bytes` again. If that is too much, reports `span` and says no.
    pub(super) fn spend(&mut self, bytes: usize, span: Span) -> bool {
        let is_affordable = self.budget.spend(bytes);
        if !is_affordable {
            self.sink.too_deep(span);
        }
        is_affordable
    }

    /// Runs `read` one level deeper.
    pub(super) fn nested(&mut self, span: Span, read: impl FnOnce(&mut Self)) {
        if !self.budget.descend() {
            return self.sink.too_deep(span);
        }
        read(self);
        self.budget.ascend();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{Effect, testing::watchlist, unknown_text};

    fn cursor(text: &str) -> Cursor<'_> {
        Cursor::new(text.as_bytes(), true)
    }

    fn assign(evaluator: &mut Evaluator, name: &str, expression: &str) {
        let target = cursor(name).name().unwrap();
        evaluator.assign(&target, Assigned::Whole, cursor(expression));
    }

    fn texts(evaluator: &mut Evaluator, expression: &str) -> Vec<Vec<u8>> {
        evaluator.value(cursor(expression)).into_texts().collect()
    }

    /// Runs `test` on a new evaluator, and returns what that reported.
    fn with_evaluator(test: impl FnOnce(&mut Evaluator)) -> Vec<Effect> {
        let watchlist = watchlist();
        let mut effects = Vec::new();
        let mut receive = |effect| effects.push(effect);
        test(&mut Evaluator::new(
            &mut Memory::new(0),
            &mut Budget::new(0),
            &mut Sink::new(&watchlist, &mut receive),
            Parameters::OfRoutine,
        ));
        effects
    }

    #[test]
    fn format_and_concatenation_are_computed() {
        with_evaluator(|evaluator| {
            let expression = "format('%2$I %1$L', 'a', lower('B')) || '!'::text";
            assert_eq!(texts(evaluator, expression), [b"\"b\" 'a'!"]);
        });
    }

    #[test]
    fn the_text_around_an_unknown_part_is_kept() {
        with_evaluator(|evaluator| {
            let expected = [b"drop ".to_vec(), unknown_text()].concat();
            assert_eq!(texts(evaluator, "'drop ' || mystery()"), [expected]);
        });
    }

    #[test]
    fn an_assignment_replaces_the_value_unless_it_may_be_skipped() {
        with_evaluator(|evaluator| {
            assign(evaluator, "v", "'a'");
            assign(evaluator, "v", "'b'");
            assert_eq!(texts(evaluator, "v"), [b"b"]);

            evaluator.enter_block();
            evaluator.enter_branch();
            assign(evaluator, "v", "'c'");
            evaluator.leave_block();
            assert_eq!(texts(evaluator, "v"), [b"c", b"b"]);
        });
    }

    #[test]
    fn a_record_receives_the_columns_of_a_query_by_label() {
        with_evaluator(|evaluator| {
            evaluator.receive(cursor("r"), cursor("select 'a' as x, 'b' as y"));
            assert_eq!(texts(evaluator, "r.y || r.x"), [b"ba"]);
        });
    }

    #[test]
    fn a_string_that_keeps_doubling_is_given_up() {
        let reported = with_evaluator(|evaluator| {
            assign(evaluator, "v", "'0123456789'");
            for _ in 0..40 {
                assign(evaluator, "v", "v || v");
                assert!(evaluator.value(cursor("v")).size() <= evaluator.budget.room());
            }
        });
        assert_eq!(reported, []);
    }
}
