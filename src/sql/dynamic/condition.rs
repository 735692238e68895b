//! Which values a condition takes out: `=`, `<>`, IN and LIKE on known values, under AND, OR and
//! NOT. A condition that cannot be worked out may go either way.

use super::{
    Evaluator, Value,
    expression::{name, operands, value},
    row::{Column, Row},
    value::{Age, MAX_TEXTS, Text},
};
use crate::sql::{
    Ident,
    lex::{Name, mark},
    parse_bool,
};
use sqlparser::ast::{BinaryOperator, CaseWhen, Expr, InTarget, UnaryOperator};
use std::ops::Range;

/// A condition that takes more comparisons says nothing.
const MAX_COMPARISONS: usize = 1 << 18;
/// The conditions of later arms do not mark rows.
pub(super) const MAX_CUTS: usize = 8;
/// Nor do the later names of one condition.
const MAX_OWN_CUTS: usize = 3;
/// Longer texts are not compared.
const MAX_TEXT: usize = 128;

/// A column or variable that a condition names. Each of its texts is marked as a row of a list of
/// its own, so that what is computed from one is known by the mark.
pub(super) struct Subject {
    pub name: Name,
    pub value: Value,
    /// The lists that were made for it, and so are at no other row than it is.
    pub own_lists: Range<usize>,
    /// The name is a subscript's, and the texts are those of the array.
    pub is_element: bool,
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
    /// Off in a rehearsal, whose values are for a turn at another row.
    marks_rows: bool,
}

impl Condition {
    pub(super) fn new(evaluator: &mut Evaluator, expr: &Expr) -> Option<Self> {
        Self::read(evaluator, |evaluator| test(evaluator, expr))
    }

    /// That of an arm of a CASE expression.
    fn of_arm(evaluator: &mut Evaluator, operand: Option<&Expr>, when: &Expr) -> Option<Self> {
        let Some(operand) = operand else {
            return Self::new(evaluator, when);
        };
        // Any other operand could be costly to work out for each arm.
        name(operand)?;
        Self::read(evaluator, |it| {
            Test::Compare(value(it, operand), equal, value(it, when))
        })
    }

    fn read(evaluator: &mut Evaluator, read: impl FnOnce(&mut Evaluator) -> Test) -> Option<Self> {
        let (test, subjects) = evaluator.noting_subjects(read)?;
        let texts: usize = subjects.iter().map(|it| it.value.texts.len()).sum();
        let comparisons = texts.saturating_mul(test.size() + texts);
        let is_affordable = comparisons <= MAX_COMPARISONS && evaluator.spend(comparisons / 16);
        is_affordable.then_some(Self {
            test,
            subjects,
            marks_rows: !evaluator.is_rehearsing(),
        })
    }

    /// Which texts of `subject` cannot give `outcome`, if there are any.
    pub(super) fn cut(&self, subject: &Subject, outcome: bool) -> Option<Cut> {
        let texts = subject.value.texts.iter().cloned();
        let (kept, gone): (Vec<_>, Vec<_>) = texts.partition(|it| self.test.may_be(outcome, it));
        (!gone.is_empty()).then(|| Cut {
            name: subject.name,
            own_lists: subject.own_lists.clone(),
            kept,
            gone,
        })
    }

    /// The first few cuts, for [`Cut::given`].
    pub(super) fn cuts(&self, outcome: bool) -> Vec<Cut> {
        let is_fit = |it: &&Subject| !it.is_element && it.value.texts.len() <= MAX_TEXTS;
        let subjects = self.subjects.iter().filter(is_fit);
        let cuts = subjects.filter_map(|subject| self.cut(subject, outcome));
        let mut cuts = Vec::from_iter(cuts.take(MAX_OWN_CUTS));
        if !self.marks_rows {
            cuts.iter_mut()
                .for_each(|cut| cut.own_lists = Range::default());
        }
        cuts
    }
}

/// A comparison as a value: `true` in the rows where it may hold, and `false` where it may not.
pub(super) fn truth(evaluator: &mut Evaluator, expr: &Expr) -> Option<Value> {
    let condition = Condition::new(evaluator, expr)?;
    let mut any = Value::default();
    for outcome in [true, false] {
        let mut text = Value::text(outcome.to_string());
        for cut in condition.cuts(outcome) {
            cut.given(&mut text);
        }
        any.texts.extend(text.texts);
    }
    Some(any).filter(|_| !condition.subjects.is_empty())
}

/// A CASE expression: each of its results, in the rows that can get to it.
pub(super) fn case(
    evaluator: &mut Evaluator,
    operand: Option<&Expr>,
    arms: &[CaseWhen],
    otherwise: Option<&Expr>,
) -> Value {
    let mut any = Value::default();
    let mut failed = Vec::new();
    let arms = arms.iter().map(|arm| (Some(&arm.condition), &arm.result));
    for (when, result) in arms.chain(otherwise.map(|result| (None, result))) {
        let when = when.filter(|_| failed.len() < MAX_CUTS);
        let condition = when.and_then(|when| Condition::of_arm(evaluator, operand, when));
        let cuts = |outcome| condition.iter().flat_map(move |it| it.cuts(outcome));
        let mut result = value(evaluator, result);
        let holds = Vec::from_iter(cuts(true));
        for cut in failed.iter().chain(&holds) {
            if evaluator.spend(MAX_TEXTS * result.texts.len()) {
                cut.given(&mut result);
            }
        }
        failed.extend(cuts(false));
        any.list(result, evaluator.watchlist());
    }
    any
}

/// A subject's texts, by whether a condition leaves them.
pub(super) struct Cut {
    name: Name,
    own_lists: Range<usize>,
    kept: Vec<Text>,
    gone: Vec<Text>,
}

impl Cut {
    /// Restricts a value to the rows that are kept. A text that is of no row becomes one of each.
    pub(super) fn given(&self, value: &mut Value) {
        if value.is_array {
            return;
        }
        if self.kept.is_empty() {
            // No row gets here, so no earlier turn's value does.
            if value.texts.iter().any(|text| text.age == Age::Current) {
                value.texts.retain(|text| text.age == Age::Current);
            }
            return;
        }
        let mut given = Vec::new();
        let mut left = value.texts.len();
        for text in std::mem::take(&mut value.texts) {
            left -= 1;
            let is_of_this_turn = text.age == Age::Current;
            if is_of_this_turn && self.are_all_gone(|it| it.can_meet(&text)) {
                continue;
            }
            let rows = self
                .kept
                .iter()
                .filter(|it| is_of_this_turn && it.can_meet(&text));
            let mut copies = Vec::from_iter(rows.map(|row| text.in_row_of(row, &self.own_lists)));
            copies.dedup();
            // The other arms need room too.
            if copies.is_empty() || given.len() + copies.len() + left > MAX_TEXTS / 2 {
                copies = vec![text];
            }
            given.extend(copies);
        }
        value.texts = given;
    }

    /// Whether it leaves none of the texts of this variable.
    pub(super) fn exhausts(&self, variable: Ident) -> bool {
        self.kept.is_empty() && self.name.schema.is_none() && self.name.name == variable
    }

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
            !column.value.is_array && !self.kept.is_empty() && self.is_of_gone_rows(text)
        };
        row.has(goes).then(|| {
            let mut row = row.clone();
            row.retain(|column, text| !goes(column, text));
            row
        })
    }

    fn is_of_gone_rows(&self, text: &Text) -> bool {
        if text.age != Age::Gathered {
            return self.are_all_gone(|it| it.can_meet(text));
        }
        // Only the row of a loop further out is still the same.
        let outer_row = Text::new("").in_row_of(text, &self.own_lists);
        self.own_lists.end <= text.carried_from && self.are_all_gone(|it| it.can_meet(&outer_row))
    }

    /// Whether there are such texts, and none is kept.
    fn are_all_gone(&self, is_such: impl Fn(&Text) -> bool) -> bool {
        self.gone.iter().any(&is_such) && !self.kept.iter().any(&is_such)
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
        Expr::IsFalse(inner) | Expr::IsNotTrue(inner) => test(evaluator, inner).negated_if(true),
        Expr::Nested(inner) | Expr::IsTrue(inner) => test(evaluator, inner),
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
            let is_true = |text: &[u8], _: &[u8]| parse_bool(text);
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

/// Types are not known. Texts that differ may be one number, one truth value, one padded `char`, or
/// one object by its OID, in quotes or in another case.
fn equal(left: &[u8], right: &[u8]) -> Option<bool> {
    let is_plain =
        |text: &[u8]| !text.contains(&b'"') && !text.first().is_some_and(u8::is_ascii_digit);
    let are_alike = left.trim_ascii().eq_ignore_ascii_case(right.trim_ascii())
        || parse_bool(left).is_some_and(|truth| parse_bool(right) == Some(truth));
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
