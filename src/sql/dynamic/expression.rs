//! The value of an expression. Of the operators only `||` and those of conditions are worked out.

use super::{
    Evaluator, Value, catalog, condition, cut,
    fragment::{bytes, ident},
    function, query,
    value::Pick,
};
use crate::sql::{Class, Cursor, Ident, Kind, Span, lex::Name};
use sqlparser::ast::{
    self, AccessExpr, ArrayElemTypeDef, BinaryOperator, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, ObjectName, Subscript, TrimWhereField,
};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Postgres allows no more.
const MAX_ARGUMENTS: usize = 100;

const STRING_TYPES: &[&str] = &["text", "name", "varchar", "character", "char"];

/// A type, as far as it matters.
#[derive(Clone, Copy, Default)]
pub(super) struct DataType {
    is_array: bool,
    /// It is certainly no record or cursor.
    pub is_scalar: bool,
    /// What a `reg*` type stands for.
    class: Option<Class>,
}

impl DataType {
    pub(super) fn read(c: &mut Cursor) -> Self {
        let name = c.name();
        let is_string = name.is_some_and(|name| STRING_TYPES.iter().any(|it| name.name.is(it)));
        let is_column = c.is_phrase("% type") && name.is_some_and(|name| name.schema.is_some());
        let class = name.and_then(|name| catalog::reg_class(name.name.bytes()));
        c.eat("varying");
        c.skip_brackets();
        let is_array = c.eat("array") || c.is("[");
        while c.is("[") {
            c.step();
        }
        Self {
            is_array,
            is_scalar: is_array || is_string || is_column || class.is_some(),
            class,
        }
    }

    fn of(data_type: &ast::DataType) -> Self {
        use ArrayElemTypeDef::{Qualified, SquareBracket};
        let element = match data_type {
            ast::DataType::Array(SquareBracket(element, _) | Qualified(element, _)) => element,
            scalar => scalar,
        };
        Self {
            is_array: matches!(data_type, ast::DataType::Array(_)),
            is_scalar: false,
            class: match element {
                ast::DataType::Regclass => Some(Class::Relation),
                ast::DataType::Custom(name, _) => catalog::reg_class(object(name).name.bytes()),
                _ => None,
            },
        }
    }

    pub(super) fn cast(self, mut value: Value, evaluator: &Evaluator) -> Value {
        if self.is_array {
            value = value.into_array(evaluator.watchlist());
        }
        match self.class {
            Some(class) => value.as_object(class),
            None => value,
        }
    }
}

/// The value of a lone constant, parameter or name, with its casts. These need no parser.
pub(super) fn lone(evaluator: &mut Evaluator, mut c: Cursor) -> Option<Value> {
    let mut value = if let Some(text) = c.string() {
        Value::text(text)
    } else if c.at_ident() && !c.is_any(&["true", "false"]) {
        evaluator.named(&c.name()?)
    } else {
        let token = c;
        c.bump();
        match token.kind() {
            Kind::Parameter => evaluator.parameter(token.raw()),
            Kind::Number | Kind::Word => Value::text(token.raw().to_ascii_lowercase()),
            _ => Value::unknown(),
        }
    };
    while c.eat("::") && evaluator.handle(&value) {
        value = DataType::read(&mut c).cast(value, evaluator);
    }
    c.done().then_some(value)
}

/// What is known of a fragment that has no tree: its strings in order, with holes between them.
pub(super) fn literals(mut c: Cursor) -> Value {
    let hole = crate::sql::unknown_text();
    let mut text = Vec::new();
    let mut has_gap = false;
    let mut has_begun = false;
    while !c.done() {
        if let Some(string) = c.string() {
            if std::mem::take(&mut has_gap) && has_begun {
                text.extend(&hole);
            }
            text.extend(string.iter());
            has_begun = true;
        } else {
            has_begun |= c.is("||");
            has_gap |= !c.is_any(&["||", "(", ")"]);
            c.bump();
        }
    }
    if has_gap || !has_begun {
        text.extend(hole);
    }
    Value::text(text)
}

fn dotted(parts: impl DoubleEndedIterator<Item = Ident>) -> Name {
    let mut parts = parts.rev();
    Name {
        name: parts.next().unwrap_or(Ident::EMPTY),
        schema: parts.next(),
        outer: parts.next(),
        span: Span::default(),
    }
}

pub(super) fn object(name: &ObjectName) -> Name {
    dotted(name.0.iter().filter_map(|part| part.as_ident().map(ident)))
}

/// The column or variable that is all of an expression, but for brackets and casts.
pub(super) fn name(mut expr: &Expr) -> Option<Name> {
    loop {
        match expr {
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => expr = inner,
            Expr::Identifier(name) => return Some(dotted([ident(name)].into_iter())),
            Expr::CompoundIdentifier(parts) => return Some(dotted(parts.iter().map(ident))),
            _ => return None,
        }
    }
}

/// The operands of a chain of one operator, in order. Its tree is as deep as the chain is long.
pub(super) fn operands<'t>(mut expr: &'t Expr, operator: &BinaryOperator) -> Vec<&'t Expr> {
    let mut operands = Vec::new();
    while let Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

pub(super) fn value(evaluator: &mut Evaluator, expr: &Expr) -> Value {
    let value = evaluator.nested(|evaluator| known(evaluator, expr));
    value.flatten().unwrap_or_else(Value::unknown)
}

fn known(evaluator: &mut Evaluator, expr: &Expr) -> Option<Value> {
    if let Some((whole, characters)) = cut::at_end(expr) {
        let whole = value(evaluator, whole);
        return evaluator
            .handle(&whole)
            .then(|| whole.without_last(characters));
    }
    Some(match expr {
        Expr::Value(constant) => self::constant(evaluator, &constant.value)?,
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => evaluator.named(&name(expr)?),
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => value(evaluator, inner),
        Expr::Cast {
            expr, data_type, ..
        } => DataType::of(data_type).cast(value(evaluator, expr), evaluator),
        Expr::TypedString(typed) => {
            DataType::of(&typed.data_type).cast(constant(evaluator, &typed.value.value)?, evaluator)
        }
        Expr::BinaryOp { op, .. } if *op == BinaryOperator::StringConcat => {
            let mut operands = operands(expr, op).into_iter();
            let first = value(evaluator, operands.next()?);
            operands.fold(first, |left, operand| {
                let right = value(evaluator, operand);
                concatenate(evaluator, left, right)
            })
        }
        Expr::CompoundFieldAccess { root, access_chain } => element(evaluator, root, access_chain)?,
        Expr::Array(items) => array(evaluator, &items.elem),
        Expr::Subquery(query) => query::rows(evaluator, query).first(),
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => condition::case(
            evaluator,
            operand.as_deref(),
            conditions,
            else_result.as_deref(),
        ),
        Expr::Function(function) => match &function.args {
            FunctionArguments::List(list) => call(evaluator, &function.name, &list.args),
            FunctionArguments::Subquery(query) => {
                let column = query::rows(evaluator, query).first();
                column.into_array(evaluator.watchlist())
            }
            FunctionArguments::None => return None,
        },
        Expr::Substring {
            expr,
            substring_from: Some(from),
            substring_for: None,
            ..
        } => apply(evaluator, b"substr", [&**expr, from]),
        Expr::Trim {
            expr,
            trim_where,
            trim_what,
            trim_characters: None,
        } => {
            let function = match trim_where {
                Some(TrimWhereField::Leading) => b"ltrim",
                Some(TrimWhereField::Trailing) => b"rtrim",
                _ => b"btrim",
            };
            let arguments = [&**expr].into_iter().chain(trim_what.as_deref());
            apply(evaluator, function, arguments)
        }
        Expr::BinaryOp {
            op:
                BinaryOperator::Eq | BinaryOperator::NotEq | BinaryOperator::And | BinaryOperator::Or,
            ..
        }
        | Expr::In { .. }
        | Expr::Like { .. }
        | Expr::AnyOp { .. }
        | Expr::AllOp { .. } => condition::truth(evaluator, expr)?,
        _ => return None,
    })
}

fn constant(evaluator: &mut Evaluator, constant: &ast::Value) -> Option<Value> {
    Some(match constant {
        ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _) => {
            Value::text(bytes(text))
        }
        ast::Value::Boolean(truth) => Value::text(truth.to_string()),
        ast::Value::Placeholder(name) => evaluator.parameter(name.as_bytes()),
        _ => return None,
    })
}

/// `value || next`.
pub(super) fn concatenate(evaluator: &mut Evaluator, mut value: Value, next: Value) -> Value {
    if value.is_array || next.is_array {
        value = value.into_array(evaluator.watchlist());
        value.add_elements(next, evaluator.watchlist());
    } else {
        evaluator.append(&mut value, &next);
    }
    value
}

/// `a[1]` or `r.a[i][j]`. A variable subscript counts through the array, whatever it starts from.
fn element(evaluator: &mut Evaluator, root: &Expr, chain: &[AccessExpr]) -> Option<Value> {
    let array = match chain.first()? {
        AccessExpr::Dot(field) => {
            let parts = [name(root)?.name, name(field)?.name];
            evaluator.named(&dotted(parts.into_iter()))
        }
        AccessExpr::Subscript(_) => value(evaluator, root),
    };
    let watchlist = evaluator.watchlist();
    Some(match chain.last()? {
        AccessExpr::Dot(_) => return (chain.len() == 1).then_some(array),
        AccessExpr::Subscript(Subscript::Index { index }) => match name(index) {
            Some(counter) => {
                // Arrays that are read with the same subscript make one list.
                let hasher = BuildHasherDefault::<DefaultHasher>::new();
                let list = hasher.hash_one((counter.schema, counter.name));
                evaluator.counted_element(array, &counter, list as usize)
            }
            None => array.element(value(evaluator, index).number(), watchlist),
        },
        AccessExpr::Subscript(_) => array.element(None, watchlist).into_array(watchlist),
    })
}

/// The items of an array or an IN list.
pub(super) fn array(evaluator: &mut Evaluator, items: &[Expr]) -> Value {
    let list = evaluator.new_list();
    let mut array = Value::empty_array();
    for (item, row) in items.iter().zip(1..) {
        let mut item = value(evaluator, item);
        if item.is_array {
            item = item.picked(Pick { list, row });
        }
        array.add_element(item, row, evaluator.watchlist());
    }
    array
}

pub(super) fn apply<'t>(
    evaluator: &mut Evaluator,
    function: &[u8],
    arguments: impl IntoIterator<Item = &'t Expr>,
) -> Value {
    let values = arguments.into_iter().map(|it| value(evaluator, it));
    let values: Vec<_> = values.collect();
    function::apply(evaluator, function, &values)
}

pub(super) fn call(
    evaluator: &mut Evaluator,
    function: &ObjectName,
    list: &[FunctionArg],
) -> Value {
    let function = object(function);
    if !function.may_be_in_pg_catalog() {
        return Value::unknown();
    }
    let mut arguments = Vec::new();
    for argument in list.iter().take(MAX_ARGUMENTS) {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                arguments.push(value(evaluator, expr));
            }
            FunctionArg::ExprNamed {
                name: label,
                arg: FunctionArgExpr::Expr(expr),
                ..
            } if name(label).is_some_and(|label| label.name.is("variadic")) => {
                let array = value(evaluator, expr);
                let places = 1..=array.texts.len().min(MAX_ARGUMENTS);
                let watchlist = evaluator.watchlist();
                arguments.extend(places.map(|at| array.clone().element(Some(at), watchlist)));
            }
            _ => arguments.push(Value::unknown()),
        }
    }
    function::apply(evaluator, function.name.bytes(), &arguments)
}
