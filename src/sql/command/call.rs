//! Calls in which a string names a target: `set_config`, `setval`, and executors, the functions
//! that run their argument as SQL.

use super::{
    Reader, catalog,
    executor::{self, Argument},
    reader::{Body, Language, Runs},
    setting::{self, SetConfig},
    statement,
};
use crate::sql::{
    Action, Call, Class, Cursor, Effect, Ident, Span, Value, dynamic::Surroundings, lex::Name,
    parse_bool,
};
use std::cell::OnceCell;

/// What evaluating arguments costs, in readings of their text.
const ARGUMENT_COST: usize = 8;

#[derive(Clone, Copy)]
enum Function<'w> {
    SetConfig,
    Setval,
    Executor(&'w (Option<Ident>, Ident)),
}

/// Reads the calls of one statement, and keeps what it finds out about that statement.
pub(super) struct Calls<'a> {
    statement: Cursor<'a>,
    around: Surroundings<'a>,
    runs_once: OnceCell<bool>,
    spares_reserved: OnceCell<bool>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(statement: Cursor<'a>) -> Self {
        Self {
            statement,
            around: Surroundings::new(statement),
            runs_once: OnceCell::new(),
            spares_reserved: OnceCell::new(),
        }
    }

    /// Reads the call that starts at `c`, if it is one of interest.
    pub(super) fn read(&mut self, reader: &mut Reader, mut c: Cursor) {
        let Some(name) = &c.name() else { return };
        if !c.is("(") {
            return;
        }
        let function = if name.is_built_in("set_config") {
            Function::SetConfig
        } else if name.is_built_in("setval") {
            Function::Setval
        } else if let Some(listed) = reader.watchlist().executor(name) {
            Function::Executor(listed)
        } else {
            return;
        };
        // Finding the end of the call is work too, so some must be left.
        if !reader.spend(0, name.span) {
            return;
        }
        let list = c.ahead();
        let mut arguments = list.items().map(|item| Argument::new(item).value);
        c.step();
        let length = c.since(name.span.start).len();
        if !reader.spend(ARGUMENT_COST * length, name.span) {
            return;
        }
        match function {
            Function::SetConfig => self.set_config(reader, arguments, name.span),
            Function::Setval => {
                if let Some(sequence) = arguments.next() {
                    let value = reader.evaluator().argument(sequence, &mut self.around);
                    perform(reader, Call::Setval(value), sequence.span());
                }
            }
            Function::Executor(listed) => reader.running(Runs::Maybe, |reader| {
                let spares = *self.spares_reserved.get_or_init(|| {
                    let statement = { self.statement }.rest();
                    reader.watchlist().is_spared_in(statement)
                });
                let is_remote = executor::is_remote(listed);
                if is_remote {
                    reader.sink().emit(Effect::EnterRemote);
                }
                reader.filtered(spares, |reader| {
                    for argument in executor::sql_arguments(listed, list) {
                        self.run(reader, argument);
                    }
                });
                if is_remote {
                    reader.sink().emit(Effect::LeaveRemote);
                }
            }),
        }
    }

    fn set_config<'c>(
        &self,
        reader: &mut Reader,
        mut arguments: impl Iterator<Item = Cursor<'c>>,
        span: Span,
    ) {
        let (Some(name), Some(value), Some(is_local)) =
            (arguments.next(), arguments.next(), arguments.next())
        else {
            return;
        };
        let name = reader.evaluator().value(name);
        let watchlist = reader.watchlist();
        if !name
            .texts()
            .any(|name| setting::is_followed(watchlist, name))
        {
            return;
        }
        let local = if is_local.ahead().done() {
            let is_local = reader.evaluator().value(is_local);
            is_local.only().and_then(parse_bool)
        } else {
            None
        };
        let call = Call::SetConfig {
            name,
            value: reader.evaluator().value(value),
            local,
            certain: reader.is_certain() && self.runs_once(),
        };
        perform(reader, call, span);
    }

    /// Reads an executor's argument as SQL.
    fn run(&mut self, reader: &mut Reader, argument: Cursor) {
        let is_constant = argument.ahead().done() && !argument.at_ident();
        if is_constant {
            dynamic_sql(reader, argument, Vec::new());
        } else {
            let sql = reader.evaluator().argument(argument, &mut self.around);
            perform(reader, Call::Run(sql, Vec::new()), argument.remaining());
        }
    }

    /// Whether each call in the statement is made exactly once.
    fn runs_once(&self) -> bool {
        *self.runs_once.get_or_init(|| {
            let head = self.statement;
            let mut rest = head;
            rest.until(&["from", "where", "case", "limit", "having"]);
            rest.done() && head.is_any(&["select", "perform"])
        })
    }
}

/// Reads the SQL that an expression computes.
pub(super) fn dynamic_sql(reader: &mut Reader, expression: Cursor, using: Vec<Value>) {
    let mut after = expression;
    if let Some(literal) = after.literal()
        && after.done()
    {
        let body = Body::written(literal, expression.span(), Language::Guess);
        reader.body(&body.using(&using), statement::read_all);
    } else {
        let sql = reader.evaluator().value(expression);
        perform(reader, Call::Run(sql, using), expression.remaining());
    }
}

/// Reports the effects of a call, or defers it until its parameters are bound.
pub(super) fn perform(reader: &mut Reader, call: Call, span: Span) {
    if call.values().any(Value::has_parameter) {
        let sink = reader.sink();
        return sink.emit(Effect::Deferred(call, sink.locate(span)));
    }
    if let Call::Setval(target) | Call::Run(target, _) | Call::CatalogValue(target) = &call
        && target.may_hide_target(reader.watchlist())
    {
        reader.sink().too_deep(span);
    }
    match call {
        Call::SetConfig {
            name,
            value,
            local,
            certain,
        } => {
            let is_exact = local.is_some() && name.only().is_some() && value.only().is_some();
            for name in name.texts() {
                for value in value.texts() {
                    let call = SetConfig {
                        name,
                        value,
                        local: local == Some(true),
                        certain: certain && is_exact,
                    };
                    setting::set_config(reader, &call, span);
                }
            }
        }
        Call::Setval(sequence) => {
            for text in sequence.as_object(Class::Relation).texts() {
                let name = Name::of_regclass(text, span);
                reader.sink().change(Action::Setval, Class::Relation, name);
            }
        }
        Call::Run(sql, using) => run_each(reader, &sql, &using, span),
        Call::CatalogValue(value) => catalog::value(reader.sink(), &value, span),
    }
}

/// Reads each text that a dynamic statement may have.
fn run_each(reader: &mut Reader, sql: &Value, using: &[Value], span: Span) {
    if sql.has_unknown_part() {
        reader.sink().emit(Effect::Unseen);
    }
    let runs = match sql.only() {
        Some(_) => Runs::Always,
        None => Runs::Maybe,
    };
    reader.running(runs, |reader| {
        for text in sql.texts() {
            let body = Body::computed(text.to_vec(), span).using(using);
            reader.body(&body, statement::read_all);
        }
    });
}

/// A call with its parameters filled in, or `None` if a value would exceed `room` bytes.
pub(super) fn bind(call: &Call, parameters: &[Option<&[u8]>], room: usize) -> Option<Call> {
    let bind = |value: &Value| value.bind(parameters, room);
    Some(match call {
        Call::SetConfig {
            name,
            value,
            local,
            certain,
        } => Call::SetConfig {
            name: bind(name)?,
            value: bind(value)?,
            local: *local,
            certain: *certain,
        },
        Call::Setval(value) => Call::Setval(bind(value)?),
        Call::Run(value, using) => Call::Run(bind(value)?, using.clone()),
        Call::CatalogValue(value) => Call::CatalogValue(bind(value)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::testing::{changes, effects, watchlist};

    #[test]
    fn an_executor_runs_sql_unless_called_in_another_schema() {
        let call = |function| changes(&format!("select {function}(command => 'truncate t')"));
        assert_eq!(call("cron.schedule"), ["Truncate t"]);
        assert_eq!(call("schedule"), ["Truncate t"]);
        assert!(call("mine.schedule").is_empty());
    }

    #[test]
    fn a_call_with_a_parameter_waits_for_its_value() {
        let [Effect::Deferred(call, span)] = &effects("select setval('s.' || $1, 1)")[..] else {
            panic!("the call was not deferred");
        };
        let mut bound = Vec::new();
        let mut receive = |effect| bound.push(effect);
        Reader::new(&watchlist(), true, 0, &mut receive).bind(call, *span, &[Some(b"ids")]);
        let [Effect::Change(change)] = &bound[..] else {
            panic!("{bound:?}");
        };
        assert_eq!(change.action, Action::Setval);
        assert_eq!(change.object.to_string(), "s.ids");
    }
}
