//! The ways to take the last separator off a list that a loop has gathered.

use super::{
    Value,
    expression::{name, object},
    hole::Hole,
};
use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
};

const LENGTHS: &[&str] = &["length", "char_length", "character_length"];

/// The text and the count of `left(s, -2)`, `left(s, length(s) - 2)` or the same with `substring`.
pub(super) fn at_end(expr: &Expr) -> Option<(&Expr, usize)> {
    let (whole, kept) = match expr {
        Expr::Substring {
            expr,
            substring_from,
            substring_for: Some(kept),
            ..
        } if substring_from
            .as_deref()
            .is_none_or(|it| number(it) == Some(1)) =>
        {
            (&**expr, &**kept)
        }
        _ => match arguments(expr, &["left"])?[..] {
            [
                whole,
                Expr::UnaryOp {
                    op: UnaryOperator::Minus,
                    expr,
                },
            ] => {
                return Some((whole, number(expr)?));
            }
            [whole, kept] => (whole, kept),
            _ => return None,
        },
    };
    let Expr::BinaryOp {
        left: length,
        op: BinaryOperator::Minus,
        right: count,
    } = kept
    else {
        return None;
    };
    let measured = name(arguments(length, LENGTHS)?.first()?)?;
    let is_same =
        name(whole).is_some_and(|it| (it.schema, it.name) == (measured.schema, measured.name));
    is_same.then_some((whole, number(count)?))
}

/// Those of a call of one of these built-in functions.
fn arguments<'t>(expr: &'t Expr, functions: &[&str]) -> Option<Vec<&'t Expr>> {
    let Expr::Function(call) = expr else {
        return None;
    };
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let called = object(&call.name);
    functions.iter().find(|it| called.is_built_in(it))?;
    let unnamed = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    unnamed.collect()
}

fn number(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Value(constant) => match &constant.value {
            ast::Value::Number(digits, _) => digits.parse().ok(),
            _ => None,
        },
        _ => None,
    }
}

impl Value {
    pub(super) fn without_last(&self, characters: usize) -> Self {
        self.map(
            |text| match text.split_at(text.len().saturating_sub(characters)) {
                (kept, cut) if cut.is_ascii() => kept.to_vec(),
                _ => Hole::Unknown.bytes(),
            },
        )
    }
}
