//! The string functions that dynamic SQL is built with, on values that may have holes.

use super::{Evaluator, Value, hole::Hole, sign::may_be_statement};
use crate::sql::{Span, quoted};

/// Whether a regular expression stands for itself.
fn is_plain_pattern(pattern: &[u8]) -> bool {
    pattern
        .iter()
        .all(|&byte| byte == b'_' || byte.is_ascii_alphanumeric())
}

/// The result of calling the function `name`.
pub(super) fn apply(
    evaluator: &mut Evaluator,
    name: &str,
    arguments: &[Value],
    sign: Option<usize>,
) -> Value {
    match (name, arguments) {
        ("format", [formats, arguments @ ..]) => {
            formats.texts().fold(Value::default(), |all, template| {
                all.or(
                    format(evaluator, template, arguments),
                    evaluator.watchlist(),
                )
            })
        }
        ("concat" | "textcat", _) => arguments
            .iter()
            .fold(Value::text(""), |all, next| evaluator.join(all, next)),
        ("concat_ws", [separator, first, rest @ ..]) => {
            rest.iter().fold(first.clone(), |all, next| {
                let all = evaluator.join(all, separator);
                evaluator.join(all, next)
            })
        }
        ("quote_ident", [value]) => value.map(|text| quoted(text, b'"')),
        ("quote_literal" | "quote_nullable", [value]) => value.map(|text| quoted(text, b'\'')),
        ("lower", [value]) => value.map(<[u8]>::to_ascii_lowercase),
        ("upper", [value]) => value.map(<[u8]>::to_ascii_uppercase),
        ("chr", [code]) => code.map(|code| {
            str::from_utf8(code)
                .ok()
                .and_then(|code| code.parse::<u8>().ok())
                .map_or_else(|| Hole::Unknown.bytes(), |byte| vec![byte])
        }),
        ("replace", [value, from, to]) | ("regexp_replace", [value, from, to, ..])
            if let Some(from) = from.only().filter(|from| !from.is_empty())
                && (name == "replace" || is_plain_pattern(from)) =>
        {
            value.texts().fold(Value::default(), |all, text| {
                all.or(replace(evaluator, text, from, to), evaluator.watchlist())
            })
        }
        ("array_to_string", [array, separator, ..]) => {
            let elements: Vec<Value> = [separator.clone()]
                .into_iter()
                .chain(array.texts().map(Value::text))
                .collect();
            apply(evaluator, "concat_ws", &elements, sign)
                .and_listed(array.clone(), evaluator.watchlist())
        }
        ("unnest", [array]) => array.clone().elements(evaluator.watchlist()),
        (
            "string_agg"
            | "array_agg"
            | "btrim"
            | "ltrim"
            | "rtrim"
            | "nullif"
            | "to_regclass"
            | "pg_get_serial_sequence",
            [value, ..],
        ) => value.clone(),
        ("coalesce" | "array_append" | "array_prepend" | "array_cat", [_, ..]) => Value::any_of(
            arguments
                .iter()
                .map(|next| next.clone().elements(evaluator.watchlist())),
            evaluator.watchlist(),
        ),
        // Any other function may hand back a statement that it was given.
        _ => {
            let statements = arguments
                .iter()
                .flat_map(Value::texts)
                .filter(|text| may_be_statement(evaluator.watchlist(), text));
            Value::from(Hole::signed(sign)).and_listed(
                statements.map(<[u8]>::to_vec).collect(),
                evaluator.watchlist(),
            )
        }
    }
}

fn replace(evaluator: &mut Evaluator, mut text: &[u8], from: &[u8], to: &Value) -> Value {
    let mut value = Value::text("");
    while let Some(at) = memchr::memmem::find(text, from) {
        value = evaluator.join(value, &Value::text(Span::new(0, at).of(text)));
        value = evaluator.join(value, to);
        let _ = text.split_off(..at + from.len());
    }
    evaluator.join(value, &Value::text(text))
}

/// `format()`, whose specifiers are `%[position$][flags][width]type`.
fn format(evaluator: &mut Evaluator, mut rest: &[u8], arguments: &[Value]) -> Value {
    let mut value = Value::text("");
    let mut next = 0;
    while let Some(percent) = memchr::memchr(b'%', rest) {
        value = evaluator.join(value, &Value::text(Span::new(0, percent).of(rest)));
        let _ = rest.split_off(..=percent);
        let options = rest
            .iter()
            .take_while(|b| matches!(b, b'0'..=b'9' | b'$' | b'-' | b'*'))
            .count();
        let options = rest
            .split_off(..options)
            .and_then(|options| str::from_utf8(options).ok())
            .unwrap_or_default();
        if let Some(position) = options
            .split_once('$')
            .and_then(|(position, _)| position.parse::<usize>().ok())
        {
            next = position.saturating_sub(1);
        }
        let argument = arguments
            .get(next)
            .cloned()
            .unwrap_or_else(|| Hole::Unknown.into());
        let piece = match rest.split_off_first() {
            Some(b'I') => argument.map(|text| quoted(text, b'"')),
            Some(b'L') => argument.map(|text| quoted(text, b'\'')),
            Some(b's') => argument,
            _ => {
                value = evaluator.join(value, &Value::text("%"));
                continue;
            }
        };
        value = evaluator.join(value, &piece);
        next = next.saturating_add(1);
    }
    evaluator.join(value, &Value::text(rest))
}
