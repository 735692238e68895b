//! The bodies of DO blocks, functions and procedures.

use super::{
    Effect, Ident, Reader, Scope,
    cursor::Cursor,
    reader::Language,
    scan::{Kind, Span},
    setting::setting_name,
    value::Hole,
};
use std::borrow::Cow;

fn language_name(c: &mut Cursor) -> Option<Ident> {
    c.string()
        .map(|name| Ident::folded(&name))
        .or_else(|| c.ident())
}

impl Reader<'_> {
    pub(super) fn do_block(&mut self, c: &mut Cursor) {
        let (mut language, mut body) = (None, None);
        while !c.done() {
            if c.eat("language") {
                language = language_name(c);
            } else {
                if matches!(c.kind(), Kind::String(_)) {
                    body = body.or(Some(*c));
                }
                c.bump();
            }
        }
        let Some(body) = body else { return };
        self.emit(Effect::Enter(Scope::Block));
        self.routine_body(
            body,
            language.unwrap_or_else(|| Ident::new("plpgsql")),
            None,
        );
        self.emit(Effect::Leave(self.locate(body.span())));
    }

    /// Reads CREATE FUNCTION or CREATE PROCEDURE from after the name.
    pub(super) fn routine(&mut self, c: &mut Cursor) {
        let (start, in_doubt) = (*c, self.strings_in_doubt);
        let (mut language, mut body, mut path) = (None, None, None);
        while !c.done() && !c.is("return") && !{ *c }.eat("begin atomic") {
            if c.eat_any(&[".", "returns setof", "returns"]) {
                // A type may be called `language` or `set`.
                c.step();
            } else if c.eat("language") {
                language = language_name(c);
            } else if c.eat("as") {
                body = Some(*c);
            } else if c.eat("set") {
                let name = setting_name(c);
                self.strings_in_doubt |= name.is("standard_conforming_strings");
                if name.is("search_path") && !c.is("from") {
                    c.eat_any(&["to", "="]);
                    let list = *c;
                    c.bump();
                    while c.eat(",") {
                        c.bump();
                    }
                    path = Some(self.path_value(list.up_to(c)));
                }
            } else {
                c.step();
            }
        }
        self.stored_setting(start.up_to(c));
        // A body in standard SQL is resolved now, whatever path the routine will run under.
        self.emit(Effect::Enter(Scope::Routine(
            path.filter(|_| body.is_some()),
        )));
        if let Some(body) = body {
            let parameters = start.is("(").then(|| start.ahead());
            self.routine_body(
                body,
                language.unwrap_or_else(|| Ident::new("sql")),
                parameters,
            );
        }
        if c.eat("begin atomic") {
            self.nested(c.span(), |reader| {
                reader.context.in_body = true;
                while c.kind() != Kind::End && !c.eat("end") {
                    if !c.done() {
                        reader.statement(c);
                    }
                    c.finish();
                    c.eat(";");
                }
            });
        }
        self.expressions(c);
        self.emit(Effect::Leave(self.locate(c.since(start.start()))));
        self.strings_in_doubt = in_doubt;
    }

    fn routine_body(&mut self, mut c: Cursor, language: Ident, parameters: Option<Cursor>) {
        let span = c.span();
        let Some((text, offset)) = c.located_string() else {
            return;
        };
        match language.bytes() {
            b"sql" => self.body(&text, Some(offset), span, Language::Sql, Self::statements),
            b"plpgsql" => self.body(&text, Some(offset), span, Language::PlPgSql, |reader, c| {
                parameters
                    .into_iter()
                    .flat_map(Cursor::items)
                    .for_each(|p| reader.parameter(p));
                reader.plpgsql(c);
            }),
            b"c" | b"internal" => {}
            _ => self.foreign_body(&text, span),
        }
    }

    /// A parameter holds its default, or whatever the caller passes.
    fn parameter(&mut self, mut c: Cursor) {
        c.eat_any(&["in out", "inout", "in", "variadic"]);
        let name = c.ident();
        c.until(&["default", "="]);
        if let Some(name) = name.filter(|_| c.eat_any(&["default", "="])) {
            let sign = self.sign(c);
            let value = self
                .fold_signed(c, sign)
                .or(Hole::Unknown.into(), self.watchlist);
            self.assign(name, value, sign);
        }
    }

    /// Reads as SQL each string of a body in another language that begins like a statement.
    fn foreign_body(&mut self, mut rest: &[u8], span: Span) {
        const VERBS: &str = "alter begin call cluster comment copy create delete do drop explain grant import insert \
            merge prepare reassign refresh revoke security select set truncate update with -- /*";
        let certain = std::mem::replace(&mut self.context.certain, false);
        while let Some(&open) = rest.split_off_first() {
            // Brackets are Tcl's strings, and those of Perl's `q{…}`.
            let close = match open {
                b'\'' | b'"' | b'`' => open,
                b'{' => b'}',
                _ => continue,
            };
            let inside = rest.trim_ascii_start();
            let begins = |verb: &str| {
                inside
                    .get(..verb.len())
                    .is_some_and(|word| word.eq_ignore_ascii_case(verb.as_bytes()))
            };
            if !VERBS.split(' ').any(begins) {
                continue;
            }
            let mut text = Vec::new();
            while let Some(&byte) = rest.split_off_first().filter(|&&byte| byte != close) {
                text.push(match byte {
                    b'\\' => match rest.split_off_first() {
                        Some(b'n' | b'r' | b't') | None => b'\n',
                        Some(&other) => other,
                    },
                    _ => byte,
                });
            }
            self.body(
                &Cow::Owned(text),
                None,
                span,
                Language::Guess,
                Self::statements,
            );
        }
        self.context.certain = certain;
    }
}
