//! The value of an expression. Only `||` is followed: any other operator makes it unknown.

use super::{Evaluator, Value, function, query, value::Pick};
use crate::sql::{Class, Cursor, Kind, lex::Name};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Words that may follow an expression. Any other makes it part of something that is not followed.
const ENDS: &[&str] = &[",", ")", "]", "when", "then", "else", "end"];

/// A type, as far as it matters.
#[derive(Clone, Copy, Default)]
pub(super) struct DataType {
    is_array: bool,
    /// What a `reg*` type stands for.
    class: Option<Class>,
}

impl DataType {
    pub(super) fn read(c: &mut Cursor) -> Self {
        let name = c.name();
        c.eat("varying");
        c.skip_brackets();
        let is_array = c.eat("array") || c.is("[");
        while c.is("[") {
            c.step();
        }
        Self {
            is_array,
            class: name.and_then(|name| super::catalog::reg_class(name.name.bytes())),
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

/// The value of all that is left at `c`.
pub(super) fn whole(evaluator: &mut Evaluator, mut c: Cursor) -> Value {
    let value = read(evaluator, &mut c);
    if c.done() { value } else { Value::unknown() }
}

/// Reads up to one of [`ENDS`].
fn read(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    let value = chain(evaluator, c);
    if c.done() || c.is_any(ENDS) {
        return value;
    }
    until(c, ENDS);
    Value::unknown()
}

/// Like [`Cursor::until`], for phrases, and takes a CASE as one thing.
pub(super) fn until<'a>(c: &mut Cursor<'a>, stops: &[&str]) -> Cursor<'a> {
    let start = *c;
    let mut open_cases = 0usize;
    while !c.done() && (open_cases > 0 || !stops.iter().any(|stop| c.is_phrase(stop))) {
        if c.is("case") {
            open_cases += 1;
        } else if c.is("end") {
            open_cases = open_cases.saturating_sub(1);
        }
        // Neither of these starts a clause.
        if !c.eat_any(&["distinct from", "within group"]) {
            c.eat(".");
            c.step();
        }
    }
    start.up_to(c)
}

/// Reads operands joined by `||`.
pub(super) fn chain(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    let mut value = operand(evaluator, c);
    while c.eat_any(&["||", "operator ( pg_catalog . || )"]) {
        let next = operand(evaluator, c);
        value = concatenate(evaluator, value, next);
    }
    value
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

fn operand(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    let mut value = evaluator.nested(c, primary).unwrap_or_else(Value::unknown);
    loop {
        if c.eat("::") {
            value = DataType::read(c).cast(value, evaluator);
        } else if c.eat("collate") {
            c.name();
        } else if c.is("[") {
            value = element(evaluator, value, c);
        } else {
            return value;
        }
    }
}

/// Reads subscripts. A variable among them counts through the array, whatever it starts from.
fn element(evaluator: &Evaluator, array: Value, c: &mut Cursor) -> Value {
    let mut last = *c;
    while c.is("[") {
        last = c.ahead().until(&["]"]);
        c.step();
    }
    let subscript = last.remaining_text().trim_ascii();
    match Value::text(subscript).number() {
        Some(number) => array.element(Some(number), evaluator.watchlist()),
        None => {
            // Arrays that are read with the same subscript make one list.
            let list = BuildHasherDefault::<DefaultHasher>::new().hash_one(subscript);
            array.parallel_element(list as usize, evaluator.watchlist())
        }
    }
}

fn primary(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    if let Some(text) = c.string() {
        return Value::text(text);
    }
    let token = *c;
    match c.kind() {
        Kind::Parameter => {
            c.bump();
            evaluator.parameter(token.raw())
        }
        _ if c.kind() == Kind::Number || c.is_any(&["true", "false"]) => {
            c.bump();
            Value::text(token.raw())
        }
        Kind::Punct(b'(') => bracketed(evaluator, c),
        _ if c.is_phrase("array (") => {
            c.bump();
            bracketed(evaluator, c).into_array(evaluator.watchlist())
        }
        _ if c.eat("array [") || c.eat("[") => array(evaluator, c),
        _ if c.eat("case") => case(evaluator, c),
        _ if c.eat("cast (") => {
            let value = chain(evaluator, c);
            let data_type = c.eat("as").then(|| DataType::read(c));
            close(c);
            data_type.map_or_else(Value::unknown, |it| it.cast(value, evaluator))
        }
        _ if c.at_ident() && !c.is_any(ENDS) => named(evaluator, c),
        _ => Value::unknown(),
    }
}

/// A call, a constant after its type, a column or a variable.
fn named(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    let mut start = *c;
    let Some(name) = c.name() else {
        return Value::unknown();
    };
    if c.is("(") {
        call(evaluator, &name, c)
    } else if let Some(text) = c.string() {
        DataType::read(&mut start).cast(Value::text(text), evaluator)
    } else {
        evaluator.named(&name)
    }
}

/// An expression or a query in brackets of either shape.
pub(super) fn bracketed(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    if query::starts(c.ahead()) {
        return query::bracketed(evaluator, c).first();
    }
    c.bump();
    let value = read(evaluator, c);
    let is_alone = !c.is(",");
    close(c);
    if is_alone { value } else { Value::unknown() }
}

/// Reads through the bracket that closes the current one.
fn close(c: &mut Cursor) {
    c.until(&[")", "]"]);
    if !c.done() {
        c.bump();
    }
}

/// Reads the items of an array or an IN list, from after the opening bracket.
pub(super) fn array(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    let list = evaluator.new_list();
    let mut array = Value::empty_array();
    for row in 1.. {
        if c.is("]") {
            break;
        }
        let mut item = read(evaluator, c);
        if item.is_array {
            item = item.picked(Pick { list, row });
        }
        array.add_element(item, row, evaluator.watchlist());
        if !c.eat(",") {
            break;
        }
    }
    close(c);
    array
}

fn case(evaluator: &mut Evaluator, c: &mut Cursor) -> Value {
    let mut value = Value::default();
    loop {
        until(c, &["then", "else", "end", ")"]);
        if !c.eat_any(&["then", "else"]) {
            c.eat("end");
            return value;
        }
        value.list(read(evaluator, c), evaluator.watchlist());
    }
}

fn call(evaluator: &mut Evaluator, name: &Name, c: &mut Cursor) -> Value {
    /// Postgres allows no more.
    const MAX_ARGUMENTS: usize = 100;
    c.bump();
    c.eat("distinct");
    let mut arguments = Vec::new();
    while arguments.len() < MAX_ARGUMENTS {
        let is_variadic = c.eat("variadic");
        let mut argument = chain(evaluator, c);
        if !c.is_any(&[",", ")", "order"]) {
            argument = Value::unknown();
        }
        if is_variadic {
            let places = 1..=argument.texts.len().min(MAX_ARGUMENTS);
            let watchlist = evaluator.watchlist();
            arguments.extend(places.map(|at| argument.clone().element(Some(at), watchlist)));
        } else {
            arguments.push(argument);
        }
        c.until(&[",", ")", "]", "order"]);
        if !c.eat(",") {
            break;
        }
    }
    close(c);
    if name.may_be_in_pg_catalog() {
        function::apply(evaluator, name.name.bytes(), &arguments)
    } else {
        Value::unknown()
    }
}
