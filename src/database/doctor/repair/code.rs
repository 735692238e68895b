//! Finds where code names an object by text, which does not follow the object when it moves.
//!
//! A *reference* is `schema.name` as plain tokens of SQL or PL/pgSQL, and can be followed exactly.
//! Any other text is only searched, in a way that errs toward finding a name.

use super::{quote, surroundings::Qualified};
use crate::sql::{Ident, Kind, Scanner, Span};
use std::collections::BTreeSet;

/// After these, `a.b` is the name of a setting.
const BEFORE_SETTING: [&str; 5] = ["set", "local", "session", "reset", "show"];
/// What shows that the name before it is only the start of one. `&` is that of `U&"…"`.
const JOINERS: [&str; 6] = ["|", "%", "$", "{", "+", "&"];

/// Words and marks, in lower case. Quotes are left out, since they may be nested to any depth.
#[derive(Default)]
pub(super) struct Words(Vec<String>);

impl Words {
    pub(super) fn of(text: &str) -> Self {
        let is_letter = |it: char| it.is_alphanumeric() || it == '_';
        let text = ["\\n", "\\t", "\\r"]
            .iter()
            .fold(text.to_lowercase(), |text, escape| {
                text.replace(escape, " ")
            });
        let mut words = Vec::new();
        for piece in text.split_inclusive(|it| !is_letter(it)) {
            let word = piece.trim_end_matches(|it| !is_letter(it));
            let mark = piece.trim_start_matches(is_letter);
            let mark = mark.trim_matches(|it: char| {
                it.is_whitespace() || it.is_control() || "\"'\\".contains(it)
            });
            let found = [word, mark].into_iter().filter(|it| !it.is_empty());
            words.extend(found.map(str::to_owned));
        }
        Self(words)
    }

    /// What follows each mention of the name.
    fn after(&self, name: &str) -> impl Iterator<Item = &[String]> {
        let name = Self::of(name).0;
        (0..self.0.len()).filter_map(move |at| self.0.get(at..)?.strip_prefix(name.as_slice()))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.after(name).next().is_some()
    }

    pub(super) fn has_within_words(&self, name: &str) -> bool {
        self.0.join(" ").contains(&Self::of(name).0.join(" "))
    }

    /// With `U&"…"`, a name need not look like itself.
    pub(super) fn has_unicode_escapes(&self) -> bool {
        self.has("u&")
    }

    /// Whether it has the schema's name with no object's after it, as a `search_path` does.
    pub(super) fn has_alone(&self, schema: &str) -> bool {
        (self.after(schema)).any(|rest| rest.first().is_none_or(|next| next != "."))
    }

    /// Whether it may put together the name of any object of the schema.
    fn builds_names_in(&self, schema: &str) -> bool {
        let is_word =
            |it: &str| it.starts_with(|first: char| first.is_alphabetic() || first == '_');
        let is_open = |rest: &[String]| match rest {
            [] => true,
            [_, next, ..] if JOINERS.contains(&next.as_str()) => true,
            [name, ..] => !is_word(name),
        };
        self.after(&format!("{schema}.")).any(is_open)
            || self.has_alone(schema) && (self.has("execute") || self.has("||'.'||"))
    }

    pub(super) fn may_name(&self, (schema, name): &Qualified, is_on_path: bool) -> bool {
        self.has(&format!("{schema}.{name}"))
            || self.builds_names_in(schema)
            || (is_on_path || self.has_alone(schema)) && self.has(name)
    }
}

pub(super) struct Reference {
    pub target: Qualified,
    /// Of the schema's name.
    span: Span,
}

/// The references that a source of SQL or PL/pgSQL has to `schemas`, and the rest of it, less its
/// comments.
pub(super) fn references(source: &str, schemas: &[&String]) -> (Vec<Reference>, String) {
    let mut scanner = Scanner::new(source.as_bytes(), true);
    let tokens: Vec<_> = std::iter::repeat_with(|| scanner.token())
        .take_while(|token| token.kind != Kind::End)
        .collect();
    let text = |span: Span| source.get(span.start..span.end).unwrap_or_default();
    let name = |at: usize| {
        let token = tokens.get(at)?;
        let name = match token.kind {
            Kind::Word => Ident::folded(text(token.span).as_bytes()),
            Kind::QuotedIdent => {
                let inner = text(token.span).strip_prefix('"')?.strip_suffix('"')?;
                Ident::clipped(inner.replace("\"\"", "\"").as_bytes())
            }
            _ => return None,
        };
        String::from_utf8(name.bytes().to_vec()).ok()
    };
    let is_dot = |at: usize| {
        tokens
            .get(at)
            .is_some_and(|it| it.kind == Kind::Punct(b'.'))
    };
    let schema = |at: usize| name(at).filter(|name| schemas.contains(&name));
    // An alias, a variable or a label with a schema's name makes `schema.name` mean something else.
    let shadowed: BTreeSet<String> = (0..tokens.len())
        .filter(|at| !is_dot(at + 1))
        .filter_map(schema)
        .collect();
    let target = |at: usize| {
        let schema = schema(at).filter(|it| !shadowed.contains(it))?;
        let is_setting = |at| name(at).is_some_and(|it| BEFORE_SETTING.contains(&it.as_str()));
        let is_other = at
            .checked_sub(1)
            .is_some_and(|it| is_dot(it) || is_setting(it));
        Some((schema, name(at + 2)?)).filter(|_| !is_other)
    };
    let mut references = Vec::new();
    let mut rest = Vec::new();
    let mut at = 0;
    while let Some(&token) = tokens.get(at) {
        if let Some(target) = target(at) {
            let span = token.span;
            references.push(Reference { target, span });
            at += 3;
        } else {
            rest.push(text(token.span));
            at += 1;
        }
    }
    (references, rest.join(" "))
}

/// The source with another schema in each reference for which `destination` gives one.
pub(super) fn follow(
    source: &str,
    references: &[Reference],
    destination: impl Fn(&Qualified) -> Option<String>,
) -> String {
    let mut followed = source.to_owned();
    for Reference { target, span } in references.iter().rev() {
        if let Some(schema) = destination(target) {
            followed.replace_range(span.start..span.end, &quote::identifier(&schema));
        }
    }
    followed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` if `realtime.rooms` must stay.
    fn followed(source: &str) -> Option<String> {
        let rooms = ("realtime".to_owned(), "rooms".to_owned());
        let (references, rest) = references(source, &[&rooms.0]);
        let destination = |it: &Qualified| (*it == rooms).then(|| "mine".to_owned());
        (!Words::of(&rest).may_name(&rooms, false))
            .then(|| follow(source, &references, destination))
    }

    #[test]
    fn a_plain_name_is_followed_and_nothing_else_changes() {
        for (source, expected) in [
            ("from REALTIME . Rooms r", r#"from "mine" . Rooms r"#),
            (r#"é "realtime"."rooms".id"#, r#"é "mine"."rooms".id"#),
            (
                "realtime.rooms -- realtime.rooms",
                r#""mine".rooms -- realtime.rooms"#,
            ),
        ] {
            assert_eq!(followed(source).as_deref(), Some(expected));
        }
        let others = r#"realtime.rooms2, _realtime.rooms, realtime."Rooms", 'realtime.topic' ""#;
        assert_eq!(followed(others).as_deref(), Some(others));
    }

    #[test]
    fn any_other_way_to_name_an_object_keeps_it_in_place() {
        for source in [
            "'realtime.rooms'::regclass",
            r#"execute E'table\n"realtime"."rooms"'"#,
            "execute $$table realtime.rooms$$",
            "execute 'table realtime.' || name",
            "execute 'table realtime.ro' || name",
            "execute format('table realtime.%I', name)",
            "execute format('table %I.%I', 'realtime', name)",
            "set local realtime.rooms = 1",
            "select realtime.rooms from hotels realtime",
            "set search_path = realtime; table rooms",
            "table work.realtime.rooms",
        ] {
            assert_eq!(followed(source), None, "{source}");
        }
    }
}
