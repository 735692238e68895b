//! The value of an expression that sqlparser has given a structure.

use super::{Evaluator, Value, function, hole::Hole};
use sqlparser::{
    ast::{self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments},
    tokenizer::Token,
};

/// The operands of an expression, which sqlparser sees as numbered placeholders.
pub(super) struct Leaves {
    values: Vec<Value>,
    sign: Option<usize>,
}

impl Leaves {
    pub(super) fn new(sign: Option<usize>) -> Self {
        Self {
            values: Vec::new(),
            sign,
        }
    }

    pub(super) fn push(&mut self, value: Value) -> Token {
        self.values.push(value);
        Token::Placeholder((self.values.len() - 1).to_string())
    }
}

pub(super) fn evaluate(evaluator: &mut Evaluator, expression: &Expr, leaves: &Leaves) -> Value {
    let unknown = || Value::from(Hole::signed(leaves.sign));
    match expression {
        Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Placeholder(index),
            ..
        }) => index
            .parse()
            .ok()
            .and_then(|index: usize| leaves.values.get(index))
            .cloned()
            .unwrap_or_else(unknown),
        Expr::BinaryOp {
            op: BinaryOperator::StringConcat,
            ..
        }
        | Expr::Cast { .. }
        | Expr::Nested(_)
        | Expr::Collate { .. }
        | Expr::Trim { .. } => {
            // Chains lean left; walk down them without recursion.
            let (mut operands, mut left) = (Vec::new(), expression);
            loop {
                left = match left {
                    Expr::BinaryOp {
                        left,
                        op: BinaryOperator::StringConcat,
                        right,
                    } => {
                        operands.push(right);
                        left
                    }
                    Expr::Cast { expr, .. }
                    | Expr::Nested(expr)
                    | Expr::Collate { expr, .. }
                    | Expr::Trim { expr, .. } => expr,
                    _ => break,
                };
            }
            let first = evaluate(evaluator, left, leaves);
            operands.iter().rev().fold(first, |value, next| {
                let next = evaluate(evaluator, next, leaves);
                evaluator.join(value, &next)
            })
        }
        Expr::Case {
            conditions,
            else_result,
            ..
        } => either(
            evaluator,
            conditions
                .iter()
                .map(|arm| &arm.result)
                .chain(else_result.as_deref()),
            leaves,
        ),
        Expr::Substring { expr, .. } | Expr::Overlay { expr, .. } => {
            let whole = evaluate(evaluator, expr, leaves);
            function::apply(evaluator, "substring", &[whole], leaves.sign)
        }
        Expr::CompoundFieldAccess { root, .. } => {
            evaluate(evaluator, root, leaves).elements(evaluator.watchlist())
        }
        Expr::Array(array) => either(evaluator, array.elem.iter(), leaves),
        Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) => {
            let arguments: Vec<_> = list
                .args
                .iter()
                .map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => {
                        evaluate(evaluator, expression, leaves)
                    }
                    _ => unknown(),
                })
                .collect();
            let name = name
                .0
                .last()
                .and_then(|part| part.as_ident())
                .map(|ident| ident.value.to_ascii_lowercase());
            function::apply(
                evaluator,
                name.as_deref().unwrap_or_default(),
                &arguments,
                leaves.sign,
            )
        }
        _ => unknown(),
    }
}

fn either<'e>(
    evaluator: &mut Evaluator,
    expressions: impl Iterator<Item = &'e Expr>,
    leaves: &Leaves,
) -> Value {
    let watchlist = evaluator.watchlist();
    Value::any_of(
        expressions.map(|next| evaluate(evaluator, next, leaves)),
        watchlist,
    )
}
