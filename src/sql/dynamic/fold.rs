//! Computes as much of a string expression as its text shows. sqlparser gives a bounded run of
//! tokens its structure; anything longer or stranger is read as a plain concatenation.

use super::{
    Evaluator, Parameters, Value,
    hole::Hole,
    sign::{affirmed, may_be_statement},
    tree::{Leaves, evaluate},
};
use crate::sql::{Cursor, Ident, Kind};
use sqlparser::{dialect::PostgreSqlDialect, parser::Parser, tokenizer::Token};

const MAX_TOKENS: usize = 1024;
const MAX_NESTING: usize = 16;
const MAX_COLUMNS: usize = 32;

/// The value of an expression, whose unknown parts bear `sign`.
pub(super) fn expression(evaluator: &mut Evaluator, mut c: Cursor, sign: Option<usize>) -> Value {
    let whole = c;
    let mut tokens = Vec::new();
    let mut leaves = Leaves::new(sign);
    if c.done() {
        return Hole::Unknown.into();
    }
    while !c.done() && tokens.len() < MAX_TOKENS {
        if let Some(value) = leaf(evaluator, &mut c, sign) {
            if tokens.is_empty() && c.done() {
                return value;
            }
            tokens.push(leaves.push(value));
        } else if c.eat("operator ( pg_catalog . || )") {
            tokens.push(Token::StringConcat);
        } else if c.eat("variadic array") {
            // Its elements are the remaining arguments.
            array(evaluator, &mut c, sign, |elements| {
                for value in elements {
                    if tokens.len() < MAX_TOKENS {
                        tokens.extend([leaves.push(value), Token::Comma]);
                    }
                }
            });
            tokens.pop_if(|token| *token == Token::Comma);
        } else {
            tokens.push(token(c));
            c.bump();
        }
    }
    let mut parser = Parser::new(&PostgreSqlDialect {})
        .with_recursion_limit(MAX_NESTING)
        .with_tokens(tokens);
    match c.done().then(|| parser.parse_expr()) {
        Some(Ok(parsed)) => evaluate(evaluator, &parsed, &leaves),
        _ => {
            drop(leaves);
            concatenation(evaluator, whole, sign)
        }
    }
}

/// Folds what is assigned to an array, where `||` adds elements.
pub(super) fn array_expression(
    evaluator: &mut Evaluator,
    mut c: Cursor,
    sign: Option<usize>,
) -> Value {
    let watchlist = evaluator.watchlist();
    let operands = std::iter::from_fn(|| {
        let operand = (!c.done()).then(|| c.until(&["||"]))?;
        c.eat("||");
        Some(expression(evaluator, operand, sign).elements(evaluator.watchlist()))
    });
    Value::any_of(operands, watchlist)
}

/// Reads a constant, parameter, variable, array or subquery.
fn leaf(evaluator: &mut Evaluator, c: &mut Cursor, sign: Option<usize>) -> Option<Value> {
    if c.is_any(&["n", "text", "name", "varchar"]) && matches!(c.ahead().kind(), Kind::String(_)) {
        c.bump();
    }
    let raw = c.raw();
    let mut after = *c;
    let value = match c.kind() {
        Kind::String(_) => Value::text(after.string()?),
        Kind::Number => {
            after.bump();
            Value::text(raw)
        }
        Kind::Word if after.eat_any(&["true", "false"]) => Value::text(raw),
        Kind::Parameter => {
            after.bump();
            let number = str::from_utf8(raw)
                .ok()
                .and_then(|raw| raw.trim_start_matches('$').parse::<usize>().ok());
            number
                .and_then(|n| n.checked_sub(1))
                .filter(|_| evaluator.parameters() == Parameters::Bound)
                .map_or(Hole::Unknown, Hole::Parameter)
                .into()
        }
        Kind::Punct(b'(') if c.ahead().is_any(&["select", "values", "with"]) => {
            after.step();
            let mut value = Hole::signed(sign).into();
            if evaluator.spend(4 * after.since(c.start()).len(), c.span()) {
                let mut query = c.ahead().until(&[")"]);
                evaluator.nested(c.span(), |evaluator| {
                    if let Some((_, first)) = columns(evaluator, &mut query).into_iter().next() {
                        value = first;
                    }
                });
            }
            value
        }
        Kind::Word if c.is("array") && c.ahead().is("[") => {
            after.bump();
            let mut value = Value::unknown();
            let watchlist = evaluator.watchlist();
            array(evaluator, &mut after, sign, |elements| {
                value = Value::any_of(elements, watchlist)
            });
            value
        }
        _ if c.at_ident() => {
            let name = after.name().filter(|_| !after.is("("))?;
            let value = evaluator.variable(name.schema, name.name)?;
            if after.is("[") {
                after.step();
                value.elements(evaluator.watchlist())
            } else {
                value
            }
        }
        _ => return None,
    };
    *c = after;
    Some(value)
}

/// Reads the bracketed elements of an array, however many there are.
fn array(
    evaluator: &mut Evaluator,
    c: &mut Cursor,
    sign: Option<usize>,
    take: impl FnOnce(&mut dyn Iterator<Item = Value>),
) {
    let open = *c;
    c.step();
    if evaluator.spend(4 * c.since(open.start()).len(), open.span()) {
        evaluator.nested(open.span(), |evaluator| {
            take(
                &mut open
                    .ahead()
                    .up_to(c)
                    .items()
                    .map(|item| expression(evaluator, item, sign)),
            );
        });
    }
}

/// The labels and values of a query's columns. Any other source is one column.
pub(super) fn columns(evaluator: &mut Evaluator, c: &mut Cursor) -> Vec<(Option<Ident>, Value)> {
    let whole = *c;
    let sign = evaluator.sign(whole);
    while c.eat("(") {}
    if c.is("with") {
        c.until(&["select"]);
    }
    if !c.eat_any(&["select distinct", "select"]) {
        let value = if whole.is_any(&["execute", "values"]) {
            embedded(evaluator, whole, sign)
        } else {
            expression(evaluator, whole, sign)
        };
        return vec![(None, value.elements(evaluator.watchlist()))];
    }
    if c.eat_any(&["into strict", "into"]) {
        while c.name().is_some() && c.eat(",") {}
    }
    let items = c
        .until(&["from", "into", "where", "union"])
        .items()
        .take(MAX_COLUMNS);
    items
        .map(|mut item| {
            let column = item.until(&["as"]);
            let label = if item.eat("as") {
                item.ident()
            } else {
                column.positions().last().and_then(|mut last| last.ident())
            };
            let value = expression(evaluator, column, sign);
            // A bare column may come from a VALUES list or an array further on.
            let is_column = value
                .only()
                .is_some_and(|text| text == Hole::signed(sign).bytes());
            (
                label,
                if is_column {
                    embedded(evaluator, *c, sign)
                } else {
                    value
                },
            )
        })
        .collect()
}

/// An unknown value, or any of the strings in `c` that could be a statement about a watched schema.
pub(super) fn embedded(evaluator: &mut Evaluator, c: Cursor, sign: Option<usize>) -> Value {
    let mut value = Value::from(Hole::signed(sign));
    if !evaluator.spend(c.remaining().len(), c.span()) {
        return value;
    }
    for text in affirmed(c).filter_map(|mut at| at.string()) {
        if may_be_statement(evaluator.watchlist(), &text) {
            value.list(text.into_owned(), evaluator.watchlist());
        }
    }
    value
}

/// Joins the operands in order, with a hole for each name that is not known.
fn concatenation(evaluator: &mut Evaluator, mut c: Cursor, sign: Option<usize>) -> Value {
    let whole = c;
    let mut value = Value::text("");
    let mut is_chain = true;
    while !c.done() {
        if let Some(next) = leaf(evaluator, &mut c, sign) {
            value = evaluator.join(value, &next);
        } else if c.eat("::") || c.is_any(&["||", "(", ")"]) {
            if !c.done() {
                c.bump();
            }
        } else {
            is_chain = false;
            if c.at_ident() && !c.ahead().is("(") {
                value = evaluator.join(value, &Hole::signed(sign).into());
            }
            c.bump();
        }
    }
    if is_chain {
        value
    } else {
        value.and_listed(embedded(evaluator, whole, sign), evaluator.watchlist())
    }
}

/// The token at `c` as sqlparser takes it.
fn token(mut c: Cursor) -> Token {
    match c.raw() {
        b"(" => Token::LParen,
        b")" => Token::RParen,
        b"[" => Token::LBracket,
        b"]" => Token::RBracket,
        b"," => Token::Comma,
        b"." => Token::Period,
        b"||" => Token::StringConcat,
        b"::" => Token::DoubleColon,
        // No other operator yields a string that can be followed, so one stands for all.
        _ if c.kind() == Kind::Operator => Token::Plus,
        _ => {
            let quote = (c.kind() != Kind::Word).then_some('"');
            let word = c.ident().unwrap_or(Ident::EMPTY);
            Token::make_word(&word.to_string(), quote)
        }
    }
}
