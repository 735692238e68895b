//! The bodies of DO blocks, functions and procedures.

use super::{
    Reader, foreign, plpgsql, query,
    reader::{Body, Language, Runs},
    setting, statement,
};
use crate::sql::{Cursor, Ident, Kind, PathValue, Scope};

pub(super) fn do_block(reader: &mut Reader, c: &mut Cursor) {
    let mut language = None;
    let mut body = None;
    while !c.done() {
        if c.eat("language") {
            language = language_name(c);
        } else {
            if matches!(c.kind(), Kind::String(_)) {
                body.get_or_insert(*c);
            }
            c.bump();
        }
    }
    let Some(body) = body else { return };
    let language = language.unwrap_or_else(|| Ident::new("plpgsql"));
    reader.sink().enter(Scope::Block);
    quoted_body(reader, body, language, None);
    reader.sink().leave(body.span());
}

/// Reads CREATE FUNCTION or CREATE PROCEDURE from after the name.
pub(super) fn definition(reader: &mut Reader, c: &mut Cursor) {
    reader.defining_routine(|reader| {
        let start = *c;
        let options = options(reader, c);
        setting::stored(reader.sink(), start.up_to(c));
        if let Some(body) = options.body {
            let language = options.language.unwrap_or_else(|| Ident::new("sql"));
            let parameters = start.is("(").then(|| start.ahead());
            reader.sink().enter(Scope::Routine(options.path));
            quoted_body(reader, body, language, parameters);
        } else {
            // A body in standard SQL is resolved now, whatever path the routine will run under.
            reader.sink().enter(Scope::Routine(None));
        }
        if c.eat("begin atomic") {
            reader.inline_body(c.span(), |reader| atomic_body(reader, c));
        }
        query::expressions(reader, c);
        reader.sink().leave(c.since(start.start()));
    });
}

#[derive(Default)]
struct Options<'a> {
    language: Option<Ident>,
    /// What follows AS.
    body: Option<Cursor<'a>>,
    path: Option<PathValue>,
}

/// Reads to the end of the definition, or to a body in standard SQL.
fn options<'a>(reader: &mut Reader, c: &mut Cursor<'a>) -> Options<'a> {
    let mut options = Options::default();
    while !c.done() && !c.is("return") && !c.is_phrase("begin atomic") {
        if c.eat_any(&[".", "returns setof", "returns"]) {
            // A type may be called `language` or `set`.
            c.step();
        } else if c.eat("language") {
            options.language = language_name(c);
        } else if c.eat("as") {
            options.body = Some(*c);
        } else if c.eat("set") {
            let name = setting::name(c);
            if name.is("standard_conforming_strings") {
                reader.doubt_strings();
            }
            if name.is("search_path") && !c.is("from") {
                c.eat_any(&["to", "="]);
                options.path = Some(setting::path_value(reader.watchlist(), value_list(c)));
            }
        } else {
            c.step();
        }
    }
    options
}

/// Reads single tokens separated by commas, and returns them.
fn value_list<'a>(c: &mut Cursor<'a>) -> Cursor<'a> {
    let start = *c;
    c.bump();
    while c.eat(",") {
        c.bump();
    }
    start.up_to(c)
}

fn language_name(c: &mut Cursor) -> Option<Ident> {
    match c.string() {
        Some(name) => Some(Ident::folded(&name)),
        None => c.ident(),
    }
}

/// The statements between BEGIN ATOMIC and END.
fn atomic_body(reader: &mut Reader, c: &mut Cursor) {
    while c.kind() != Kind::End && !c.eat("end") {
        reader.quotable(c, statement::read);
        c.finish();
        c.eat(";");
    }
}

/// Reads the string at `c` as a body in `language`.
fn quoted_body(reader: &mut Reader, mut c: Cursor, language: Ident, parameters: Option<Cursor>) {
    let span = c.span();
    let Some(literal) = c.literal() else { return };
    match language.bytes() {
        b"sql" => {
            let body = Body::written(literal, span, Language::Sql);
            reader.body(&body, statement::read_all);
        }
        b"plpgsql" => {
            let body = Body::written(literal, span, Language::PlPgSql);
            reader.body(&body, |reader, c| {
                for item in parameters.into_iter().flat_map(Cursor::items) {
                    parameter(reader, item);
                }
                plpgsql::read(reader, c);
            });
        }
        b"c" | b"internal" => {}
        _ => reader.running(Runs::Maybe, |reader| {
            foreign::read(reader, &literal.value, span);
        }),
    }
}

/// One item of a routine's parameter list.
fn parameter(reader: &mut Reader, mut c: Cursor) {
    const BEFORE_DEFAULT: &[&str] = &["default", "="];
    c.eat_any(&["in out", "inout", "in", "variadic"]);
    let Some(name) = c.ident() else { return };
    let data_type = c.until(BEFORE_DEFAULT);
    c.eat_any(BEFORE_DEFAULT);
    let mut evaluator = reader.evaluator();
    let value = evaluator.default_of(c);
    evaluator.declare(name, data_type, value);
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn a_body_is_read_in_each_form_and_language() {
        for body in [
            "language sql as 'delete from t'",
            "begin atomic select 1; delete from t; end",
            "as $$ begin delete from t; end $$ language 'PLPGSQL'",
            "language plpython3u as $$ plpy.execute(\"delete\\nfrom t\") $$",
        ] {
            let sql = format!("create function f() returns void {body}");
            assert_eq!(changes(&sql), ["Create f", "Delete t"], "{sql}");
        }
    }
}
