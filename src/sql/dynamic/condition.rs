//! Which values a condition takes out: `=`, `<>`, IN and LIKE on known values, under AND, OR and
//! NOT. A condition that cannot be worked out may go either way.

use super::{
    Evaluator, Value,
    expression::{operands, value},
    row::{Column, Row},
    value::{Age, Pick, Text},
};
use crate::sql::{
    Ident,
    lex::{Name, mark},
};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator};

/// A condition that takes more comparisons says nothing.
const MAX_COMPARISONS: usize = 1 << 18;
/// Longer texts are not compared.
const MAX_TEXT: usize = 128;

/// A column or variable that a condition names. Each of its texts is marked as a row of a list of
/// its own, so that what is computed from one is known by the mark.
pub(super) struct Subject {
    pub name: Name,
    pub value: Value,
}

impl Subject {
    pub(super) fn new(name: Name, mut value: Value, list: usize) -> Self {
        for (row, text) in value.texts.iter_mut().enumerate() {
            text.pick(Pick { list, row });
        }
        Self { name, value }
    }
}

type Comparison = fn(&[u8], &[u8]) -> Option<bool>;

enum Test {
    Unknown,
    Not(Box<Test>),
    Any(Vec<Test>),
    Compare(Value, Comparison, Value),
}

pub(super) struct Condition {
    test: Test,
    pub subjects: Vec<Subject>,
}

impl Condition {
    pub(super) fn new(evaluator: &mut Evaluator, expr: &Expr) -> Option<Self> {
        let (test, subjects) = evaluator.noting_subjects(|evaluator| test(evaluator, expr));
        let texts: usize = subjects.iter().map(|it| it.value.texts.len()).sum();
        let comparisons = texts.saturating_mul(test.size() + texts);
        let is_affordable = comparisons <= MAX_COMPARISONS && evaluator.spend(comparisons / 16);
        is_affordable.then_some(Self { test, subjects })
    }

    /// Which texts of `subject` cannot give `outcome`, if there are any.
    pub(super) fn cut<'s>(&self, subject: &'s Subject, outcome: bool) -> Option<Cut<'s>> {
        let texts = subject.value.texts.iter();
        let (kept, gone): (Vec<_>, Vec<_>) = texts.partition(|it| self.test.may_be(outcome, it));
        let name = subject.name;
        (!gone.is_empty()).then_some(Cut { name, kept, gone })
    }
}

/// A subject's texts, by whether a condition leaves them.
pub(super) struct Cut<'s> {
    name: Name,
    kept: Vec<&'s Text>,
    gone: Vec<&'s Text>,
}

impl Cut<'_> {
    /// Narrows the row that holds the subject.
    pub(super) fn narrow(&self, row: &mut Row) {
        let (table, name) = (self.name.schema, self.name.name);
        row.retain(|column, text| {
            // A scalar variable's one column has no name.
            let is_subject =
                column.is(table, name) || table.is_none() && column.name == Ident::EMPTY;
            let is_it = |it: &Text| it.can_meet(text) && it.bytes() == text.bytes();
            !(self.are_all_gone(|it| it.can_meet(text)) || is_subject && self.are_all_gone(is_it))
        });
    }

    /// Another variable's row without what was built from the texts that are gone, if it has any.
    pub(super) fn narrowed_other(&self, row: &Row) -> Option<Row> {
        // An array holds its rows all at once. With no text kept, nothing tells the rows apart.
        let goes = |column: &Column, text: &Text| {
            !column.value.is_array
                && text.age != Age::Gathered
                && !self.kept.is_empty()
                && self.are_all_gone(|it| it.can_meet(text))
        };
        row.has(goes).then(|| {
            let mut row = row.clone();
            row.retain(|column, text| !goes(column, text));
            row
        })
    }

    /// Whether there are such texts, and none is kept.
    fn are_all_gone(&self, is_such: impl Fn(&Text) -> bool) -> bool {
        self.gone.iter().any(|it| is_such(it)) && !self.kept.iter().any(|it| is_such(it))
    }
}

/// Takes out of the columns in scope the rows that a WHERE leaves out.
pub(super) fn narrow_columns(evaluator: &mut Evaluator, selection: &Expr) {
    let Some(condition) = Condition::new(evaluator, selection) else {
        return;
    };
    for subject in &condition.subjects {
        let size = evaluator.scope().columns.size();
        if !evaluator.is_variable(&subject.name)
            && evaluator.spend(size / 8)
            && let Some(cut) = condition.cut(subject, true)
        {
            cut.narrow(&mut evaluator.scope().columns);
        }
    }
}

impl Test {
    fn negated_if(self, is_negated: bool) -> Self {
        if is_negated {
            Self::Not(Box::new(self))
        } else {
            self
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Unknown => 1,
            Self::Not(test) => test.size(),
            Self::Any(tests) => tests.iter().map(Self::size).sum(),
            Self::Compare(left, _, right) => left.texts.len() * right.texts.len(),
        }
    }

    /// Whether it can have this outcome while a subject holds `given`.
    fn may_be(&self, outcome: bool, given: &Text) -> bool {
        match self {
            Self::Unknown => true,
            Self::Not(test) => test.may_be(!outcome, given),
            Self::Any(tests) if outcome => tests.iter().any(|test| test.may_be(true, given)),
            Self::Any(tests) => tests.iter().all(|test| test.may_be(false, given)),
            Self::Compare(left, compare, right) => {
                let lefts = left.texts.iter().filter(|it| it.can_meet(given));
                let rights = right.texts.iter().filter(|it| it.can_meet(given));
                let pairs = lefts.flat_map(|a| rights.clone().map(|b| (a.bytes(), b.bytes())));
                let is_known = |text: &[u8]| text.len() <= MAX_TEXT && !mark::is_computed(text);
                let mut results = pairs
                    .map(|(a, b)| (is_known(a) && is_known(b)).then(|| compare(a, b))?)
                    .peekable();
                results.peek().is_none() || results.any(|result| result != Some(!outcome))
            }
        }
    }
}

fn test(evaluator: &mut Evaluator, expr: &Expr) -> Test {
    let test = evaluator.nested(|evaluator| known(evaluator, expr));
    test.unwrap_or(Test::Unknown)
}

fn known(evaluator: &mut Evaluator, expr: &Expr) -> Test {
    use BinaryOperator::{And, Eq, NotEq, Or};
    let mut compare = |left, comparison, right| {
        Test::Compare(value(evaluator, left), comparison, value(evaluator, right))
    };
    match expr {
        Expr::BinaryOp { left, op, right } if matches!(op, Eq | NotEq) => {
            compare(left, equal, right).negated_if(*op == NotEq)
        }
        Expr::IsDistinctFrom(left, right) => compare(left, equal, right).negated_if(true),
        Expr::IsNotDistinctFrom(left, right) => compare(left, equal, right),
        Expr::Like {
            negated,
            any: false,
            expr,
            pattern,
            escape_char: None,
        } => compare(expr, like, pattern).negated_if(*negated),
        Expr::In {
            expr,
            target: InTarget::List(items),
            negated,
            ..
        } => {
            let left = value(evaluator, expr);
            if !evaluator.spend(left.texts.len() * items.len()) {
                return Test::Unknown;
            }
            let tests = items
                .iter()
                .map(|it| Test::Compare(left.clone(), equal, value(evaluator, it)));
            Test::Any(tests.collect()).negated_if(*negated)
        }
        Expr::AnyOp {
            left,
            compare_op: Eq,
            right,
            ..
        } => is_element(evaluator, left, right),
        Expr::AllOp {
            left,
            compare_op: NotEq,
            right,
        } => is_element(evaluator, left, right).negated_if(true),
        // `a AND b` is `NOT (NOT a OR NOT b)`.
        Expr::BinaryOp { op, .. } if matches!(op, And | Or) => {
            let tests = operands(expr, op).into_iter();
            let tests = tests.map(|it| test(evaluator, it).negated_if(*op == And));
            Test::Any(tests.collect()).negated_if(*op == And)
        }
        Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr,
        } => test(evaluator, expr).negated_if(true),
        Expr::Nested(inner) => test(evaluator, inner),
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
            let is_true = |text: &[u8], _: &[u8]| crate::sql::parse_bool(text);
            Test::Compare(value(evaluator, expr), is_true, Value::text(""))
        }
        _ => Test::Unknown,
    }
}

fn is_element(evaluator: &mut Evaluator, item: &Expr, array: &Expr) -> Test {
    let item = value(evaluator, item);
    let array = value(evaluator, array).into_array(evaluator.watchlist());
    if !array.is_one_array() || !evaluator.spend(item.texts.len() * array.texts.len()) {
        return Test::Unknown;
    }
    let tests = array.texts();
    Test::Any(Vec::from_iter(tests.map(|element| {
        Test::Compare(item.clone(), equal, Value::text(element))
    })))
}

/// Types are not known. Texts that differ may be one number, one padded `char`, or one object by
/// its OID, in quotes or in another case.
fn equal(left: &[u8], right: &[u8]) -> Option<bool> {
    let is_plain =
        |text: &[u8]| !text.contains(&b'"') && !text.first().is_some_and(u8::is_ascii_digit);
    let are_alike = left.trim_ascii().eq_ignore_ascii_case(right.trim_ascii());
    (left == right || is_plain(left) && is_plain(right) && !are_alike).then_some(left == right)
}

/// A `reg*` value is shown in lower case, however it was written.
fn like(text: &[u8], pattern: &[u8]) -> Option<bool> {
    if !text.is_ascii() || text.contains(&b'"') {
        return None;
    }
    let is_match = matches(text, pattern)?;
    (is_match || !matches(&text.to_ascii_lowercase(), pattern)?).then_some(is_match)
}

fn matches(text: &[u8], mut pattern: &[u8]) -> Option<bool> {
    // The lengths of the text's starts that the pattern so far matches, in order.
    let mut ends = vec![0];
    while let Some(&symbol) = pattern.split_off_first() {
        let wanted = match symbol {
            b'%' => {
                ends = ends
                    .first()
                    .map_or_else(Vec::new, |&at| (at..=text.len()).collect());
                continue;
            }
            b'_' => None,
            b'\\' => Some(*pattern.split_off_first()?),
            byte => Some(byte),
        };
        ends.retain(|&at| {
            text.get(at)
                .is_some_and(|&byte| wanted.is_none_or(|it| it == byte))
        });
        ends.iter_mut().for_each(|at| *at += 1);
    }
    Some(ends.last() == Some(&text.len()))
}
