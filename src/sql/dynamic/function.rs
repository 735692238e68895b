//! The functions that dynamic SQL is built with, on values that may have holes.

use super::{Evaluator, Value, catalog, hole::Hole};
use crate::sql::{Class, Span, lex::mark, quoted};
use memchr::memmem;

/// The result of calling the built-in function `name`.
pub(super) fn apply(evaluator: &mut Evaluator, name: &[u8], arguments: &[Value]) -> Value {
    let watchlist = evaluator.watchlist();
    if !arguments.iter().all(|value| evaluator.handle(value)) {
        return Value::unknown();
    }
    if let (Some(class), [value]) = (name.strip_prefix(b"to_"), arguments)
        && let Some(class) = catalog::reg_class(class)
    {
        return value.as_object(class);
    }
    match (name, arguments) {
        (b"format", [templates, arguments @ ..]) => {
            for_each(evaluator, templates, |evaluator, start, template| {
                format(evaluator, start, template, arguments)
            })
        }
        (b"concat" | b"textcat", _) => join(evaluator, &Value::text(""), arguments),
        (b"concat_ws", [separator, parts @ ..]) => join(evaluator, separator, parts),
        (b"array_to_string", [array, separator, ..]) => {
            let array = array.clone().into_array(watchlist);
            let places = array.texts.iter().map(|text| text.subscript);
            if !places.eq((1..=array.texts.len()).map(Some)) {
                return array.element(None, watchlist);
            }
            let parts: Vec<_> = array.texts().map(Value::text).collect();
            join(evaluator, separator, &parts)
        }
        (b"quote_ident", [value]) => value.map(|text| quoted(text, b'"')),
        (b"quote_literal" | b"quote_nullable", [value]) => value.map(|text| quoted(text, b'\'')),
        (b"lower", [value]) => value.map(<[u8]>::to_ascii_lowercase),
        (b"upper", [value]) => value.map(<[u8]>::to_ascii_uppercase),
        (b"trim" | b"btrim", [value]) => value.map(|text| text.trim_ascii().to_vec()),
        (b"ltrim", [value]) => value.map(|text| text.trim_ascii_start().to_vec()),
        (b"rtrim", [value]) => value.map(|text| text.trim_ascii_end().to_vec()),
        (b"rtrim", [value, end]) if let Some(end) = end.only() => value.map(|text| {
            let cut = text.iter().rev().take_while(|byte| end.contains(byte));
            Span::new(0, text.len() - cut.count()).of(text).to_vec()
        }),
        (b"split_part", [value, separator, place])
            if let (Some(separator), Some(place @ 1..)) =
                (pattern(name, separator), place.number()) =>
        {
            value.map(|text| {
                let part = split(text, separator).nth(place - 1);
                part.map_or_else(|| Hole::Unknown.bytes(), <[u8]>::to_vec)
            })
        }
        (b"chr", [code]) => {
            let byte = code.number().and_then(|code| u8::try_from(code).ok());
            byte.filter(u8::is_ascii)
                .map_or_else(Value::unknown, |byte| Value::text([byte]))
        }
        (b"substr" | b"substring", [value, from]) if let Some(from @ 1..) = from.number() => value
            .map(|text| match text.split_at_checked(from - 1) {
                Some((cut, kept)) if cut.is_ascii() => kept.to_vec(),
                _ => Hole::Unknown.bytes(),
            }),
        (b"replace" | b"regexp_replace", [value, from, to, ..])
            if let Some(from) = pattern(name, from) =>
        {
            for_each(evaluator, value, |evaluator, start, text| {
                let parts: Vec<_> = split(text, from).map(Value::text).collect();
                let mut replaced = start;
                let joined = join(evaluator, to, &parts);
                evaluator.append(&mut replaced, &joined);
                replaced
            })
        }
        (b"string_to_array" | b"regexp_split_to_array", [value, separator])
            if let Some(separator) = pattern(name, separator) =>
        {
            let mut array = Value::empty_array();
            for text in value.texts() {
                for (part, subscript) in split(text, separator).zip(1..) {
                    array.add_element(Value::text(part), subscript, watchlist);
                }
            }
            array
        }
        (b"string_to_table", _) => unnested(evaluator, b"string_to_array", arguments),
        (b"regexp_split_to_table", _) => unnested(evaluator, b"regexp_split_to_array", arguments),
        (b"unnest", [array]) => array.clone().unnest(evaluator.new_list(), watchlist),
        (b"array_agg", [value]) => value.clone().into_array(watchlist),
        (b"array_append" | b"array_prepend" | b"array_cat", [left, right]) => {
            let mut array = left.clone().into_array(watchlist);
            array.add_elements(right.clone(), watchlist);
            array
        }
        (b"coalesce", _) => {
            let mut any = Value::default();
            for value in arguments {
                any.list(value.clone(), watchlist);
            }
            any
        }
        (b"string_agg" | b"min" | b"max", [value, ..]) => value.clone(),
        (b"pg_get_userbyid", [role]) => role.as_object(Class::Role),
        (
            b"pg_get_serial_sequence"
            | b"pg_partition_tree"
            | b"pg_partition_root"
            | b"pg_partition_ancestors",
            [table, ..],
        ) => table.as_object(Class::Relation).sibling(),
        _ => Value::unknown(),
    }
}

fn unnested(evaluator: &mut Evaluator, function: &[u8], arguments: &[Value]) -> Value {
    let array = apply(evaluator, function, arguments);
    array.unnest(evaluator.new_list(), evaluator.watchlist())
}

/// The text that `function` looks for, if it is known and stands for itself.
fn pattern<'v>(function: &[u8], pattern: &'v Value) -> Option<&'v [u8]> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_, ".contains(byte);
    pattern
        .only()
        .filter(|text| !text.is_empty() && !mark::is_computed(text))
        .filter(|text| !function.starts_with(b"regexp") || text.iter().all(is_plain))
}

fn split<'t>(text: &'t [u8], separator: &'t [u8]) -> impl Iterator<Item = &'t [u8]> {
    let ends = memmem::find_iter(text, separator).chain([text.len()]);
    ends.scan(0, move |start, end| {
        let part = Span::new(*start, end).of(text);
        *start = end + separator.len();
        Some(part)
    })
}

fn join(evaluator: &mut Evaluator, separator: &Value, parts: &[Value]) -> Value {
    let mut value = Value::text("");
    for (index, part) in parts.iter().enumerate() {
        if !evaluator.handle(part) {
            break;
        }
        if index > 0 {
            evaluator.append(&mut value, separator);
        }
        evaluator.append(&mut value, part);
    }
    value
}

/// What `build` makes of each text. It starts from an empty text of the same rows.
fn for_each(
    evaluator: &mut Evaluator,
    value: &Value,
    mut build: impl FnMut(&mut Evaluator, Value, &[u8]) -> Value,
) -> Value {
    let mut all = Value::default();
    for text in &value.texts {
        let built = build(evaluator, Value::from_iter([text.with("")]), text.bytes());
        all.list(built, evaluator.watchlist());
    }
    all
}

/// `format()`, whose specifiers are `%[position$][flags][width]type`.
fn format(
    evaluator: &mut Evaluator,
    mut value: Value,
    mut rest: &[u8],
    arguments: &[Value],
) -> Value {
    let unknown = Value::unknown();
    let mut next = 0;
    while let Some(percent) = memchr::memchr(b'%', rest) {
        evaluator.append(&mut value, &Value::text(Span::new(0, percent).of(rest)));
        let _ = rest.split_off(..=percent);
        let is_option = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'$' | b'-' | b'*');
        let options = rest.split_off(..rest.iter().take_while(is_option).count());
        let position = options.and_then(|options| {
            let (position, _) = str::from_utf8(options).ok()?.split_once('$')?;
            position.parse::<usize>().ok()?.checked_sub(1)
        });
        next = position.unwrap_or(next);
        let argument = arguments.get(next).unwrap_or(&unknown);
        if !evaluator.handle(argument) {
            break;
        }
        let piece = match rest.split_off_first() {
            Some(b'I') => argument.map(|text| quoted(text, b'"')),
            Some(b'L') => argument.map(|text| quoted(text, b'\'')),
            Some(b's') => argument.clone(),
            _ => {
                evaluator.append(&mut value, &Value::text("%"));
                continue;
            }
        };
        evaluator.append(&mut value, &piece);
        next = next.saturating_add(1);
    }
    evaluator.append(&mut value, &Value::text(rest));
    value
}
