//! What psql keeps from one statement to the next, and what it sends for a piece in its light.

use super::{
    Buffer, Statement, Window,
    meta_command::Dispatch,
    split::{Binding, Directive},
    variables::Variables,
};
use crate::sql::{Cursor, Lexing, Scanner, Span, quoted, result_columns};
use anyhow::{Context, Result};
use memchr::memchr_iter;
use std::{collections::HashMap, iter, rc::Rc};

/// The most columns of one query whose values are followed through `\gexec`.
const MAX_GEXEC_COLUMNS: usize = 16;

/// The longest query that is kept for a lone `\g` or `\gexec`, or given its `\bind` values.
const MAX_QUERY: usize = 1 << 20;

/// Each reading of a query. `None` for one that is too long.
type Query = Rc<[Option<Vec<u8>>]>;

#[derive(Default)]
pub(super) struct Psql {
    pub variables: Variables,
    previous: Query,
    /// What `\parse` has named.
    prepared: HashMap<Vec<u8>, Query>,
    /// For the next query.
    binding: Option<Binding>,
}

impl Psql {
    /// Acts on a statement's meta-commands, and makes its SQL what the server would get.
    pub(super) fn run(
        &mut self,
        statement: &mut Statement,
        window: &Window,
        lexing: Lexing,
    ) -> Result<()> {
        self.follow_directives(statement)?;
        let dispatch = statement.piece.dispatch.clone();
        match dispatch {
            Dispatch::Nothing | Dispatch::Own => return Ok(()),
            Dispatch::Discard => {
                statement.send_nothing();
                return Ok(());
            }
            _ => {}
        }
        if statement.piece.sql.len() > 0 {
            self.remember(statement, window);
            statement.buffer = Buffer::Filled;
        } else if dispatch != Dispatch::Send {
            statement.buffer = Buffer::Reused;
        }
        let binding = self.binding.take().unwrap_or_default();
        if let Some(name) = &binding.statement {
            match self.prepared.get(name) {
                Some(query) => send(query, &binding.parameters, statement, lexing)?,
                None => statement.send_instead([execute(name, &binding.parameters)]),
            }
        } else if !binding.parameters.is_empty() || statement.buffer == Buffer::Reused {
            send(&self.previous, &binding.parameters, statement, lexing)?;
        }
        match dispatch {
            Dispatch::Gexec => gexec(statement, window),
            Dispatch::Parse(name) => {
                self.prepared.insert(name, Rc::clone(&self.previous));
                statement.send_nothing();
            }
            Dispatch::Describe => statement.send_nothing(),
            Dispatch::Gset(prefix) => self.gset(&prefix, statement, window, lexing),
            _ => {}
        }
        Ok(())
    }

    fn follow_directives(&mut self, statement: &Statement) -> Result<()> {
        for (index, directive) in statement.piece.directives.iter().enumerate() {
            match directive {
                Directive::Set { name, .. } => {
                    let values = statement.readings().filter_map(|reading| {
                        match reading.piece.directives.get(index)? {
                            Directive::Set { value, .. } => Some(value.clone()),
                            _ => None,
                        }
                    });
                    self.variables.set(name.clone(), values);
                }
                Directive::MayForget(name) => self.variables.may_forget(name),
                Directive::Bind(binding) => self.binding = Some(binding.clone()),
                Directive::Branch(branch) => self.variables.branch(*branch)?,
                Directive::Connect(_) => self.binding = None,
            }
        }
        Ok(())
    }

    fn remember(&mut self, statement: &Statement, window: &Window) {
        let texts = statement.readings().map(|reading| reading.sql(window));
        let kept = texts.map(|sql| (sql.len() <= MAX_QUERY).then(|| sql.into_owned()));
        self.previous = kept.collect();
    }

    fn gset(&mut self, prefix: &[u8], statement: &Statement, window: &Window, lexing: Lexing) {
        let mut values = HashMap::<_, Vec<_>>::new();
        for reading in statement.readings() {
            let sql = reading.sql(window);
            for (column, texts) in result_columns(last_statement(&sql, lexing)) {
                let name = [prefix, column.bytes()].concat();
                values.entry(name).or_default().extend(texts);
            }
        }
        for (name, values) in values {
            self.variables.set(name, values);
        }
    }
}

/// Of several statements joined by `\;`, the last gives the result.
fn last_statement(sql: &[u8], lexing: Lexing) -> Cursor<'_> {
    let mut c = Cursor::new(sql, lexing.conforming);
    let mut last = c.rest();
    while c.eat(";") {
        if !c.done() {
            last = c.rest();
        }
    }
    last
}

/// Makes a query the source of a loop that runs each value, as `\gexec` does. The loop's names are
/// ones that the query is not likely to use itself.
fn gexec(statement: &mut Statement, window: &Window) {
    // A variable that is left without a column runs nothing, so too many do no harm.
    let commas = |reading: &Statement| memchr_iter(b',', &reading.sql(window)).count();
    let columns = 1 + statement.readings().map(commas).max().unwrap_or(0);
    let cells = (1..=columns.min(MAX_GEXEC_COLUMNS)).map(|number| format!("psql_cell_{number}"));
    let cells: Vec<_> = cells.collect();
    let opening = format!(
        "do $psql_loop$ declare {} text; begin for {} in ",
        cells.join(" text; "),
        cells.join(", ")
    );
    let closing = format!(
        " loop execute {}; end loop; end $psql_loop$",
        cells.join("; execute ")
    );
    statement.wrap(opening.as_bytes(), closing.as_bytes());
}

/// Makes a statement send a query that was kept.
fn send(
    query: &Query,
    parameters: &[Vec<u8>],
    statement: &mut Statement,
    lexing: Lexing,
) -> Result<()> {
    let bind = |reading: &Option<Vec<u8>>| with_parameters(reading.as_ref()?, parameters, lexing);
    let readings: Option<Vec<_>> = query.iter().map(bind).collect();
    statement.send_instead(readings.context(
        "a query of more than 1 MiB cannot be followed through \\bind, or into a meta-command \
         that repeats it; write it out with its values",
    )?);
    Ok(())
}

/// For a statement that SQL's PREPARE has made.
fn execute(name: &[u8], parameters: &[Vec<u8>]) -> Vec<u8> {
    let mut sql = [b"execute ", &*quoted(name, b'"')].concat();
    let separators = iter::once(b'(').chain(iter::repeat(b','));
    for (separator, parameter) in separators.zip(parameters) {
        sql.push(separator);
        sql.extend(quoted(parameter, b'\''));
    }
    if !parameters.is_empty() {
        sql.push(b')');
    }
    sql
}

/// A query with strings in the place of `$1`, `$2` and so on. `None` if that makes it too long.
fn with_parameters(query: &[u8], parameters: &[Vec<u8>], lexing: Lexing) -> Option<Vec<u8>> {
    let value_of = |token: &[u8]| {
        let number: usize = str::from_utf8(token.strip_prefix(b"$")?)
            .ok()?
            .parse()
            .ok()?;
        parameters.get(number.checked_sub(1)?)
    };
    let mut scanner = Scanner::new(query, lexing.conforming);
    let mut sql = Vec::new();
    let mut from = 0;
    while scanner.position < query.len() {
        let span = scanner.token().span;
        if let Some(value) = value_of(span.of(query)) {
            sql.extend(Span::new(from, span.start).of(query));
            sql.extend(quoted(value, b'\''));
            from = span.end;
        }
        if sql.len() > MAX_QUERY {
            return None;
        }
    }
    sql.extend(query.get(from..)?);
    Some(sql)
}
