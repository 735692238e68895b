//! Signs: the guess that an unknown string has to do with a watched schema, because that schema's
//! name stands near where it was computed. A sign is the schema's index in the watchlist.

use super::hole::Hole;
use crate::sql::lex::mark::starts_computed;
use crate::sql::{Cursor, Ident, Watchlist, is_word_byte};

/// Takes a schema name that was computed from a watched one to be that one.
pub(in crate::sql) fn reveal(watchlist: &Watchlist, schema: Ident) -> Ident {
    if starts_computed(schema.bytes())
        && let Some(index) = Hole::suspect(schema.bytes())
        && let Some(watched) = watchlist.schemas.get(index)
    {
        return *watched;
    }
    schema
}

/// The schema, for [`reveal`], that a computed name may be qualified with.
pub(in crate::sql) fn schema_within(name: &Ident) -> Option<Ident> {
    Hole::suspect(name.bytes()).map(suspect_name)
}

/// The schema, for [`reveal`], that a string names as a name or pattern would.
pub(in crate::sql) fn schema_named_by(watchlist: &Watchlist, text: &[u8]) -> Option<Ident> {
    let index = mention(watchlist, text)?;
    is_name_like(text).then(|| suspect_name(index))
}

fn suspect_name(index: usize) -> Ident {
    Ident::new(Hole::Suspect(index).bytes())
}

/// The first watched schema that `text` holds a sign of, or holds as a whole word.
pub(super) fn mention(watchlist: &Watchlist, text: &[u8]) -> Option<usize> {
    let mut schemas = watchlist.schemas.iter();
    Hole::suspect(text).or_else(|| schemas.position(|schema| has_word(text, schema.bytes())))
}

fn has_word(text: &[u8], word: &[u8]) -> bool {
    let is_gap = |at: Option<usize>| {
        at.and_then(|at| text.get(at))
            .is_none_or(|&b| b == b'$' || !b.is_ascii() || !is_word_byte(b))
    };
    let mut windows = text.windows(word.len().max(1)).enumerate();
    windows.any(|(at, window)| {
        window.eq_ignore_ascii_case(word)
            && is_gap(at.checked_sub(1))
            && is_gap(Some(at + word.len()))
    })
}

/// Whether a string could be a statement about a watched schema.
pub(super) fn may_be_statement(watchlist: &Watchlist, text: &[u8]) -> bool {
    !is_name_like(text) && mention(watchlist, text).is_some()
}

/// Whether a string is a name, a pattern or an array of them, and not prose or SQL.
pub(super) fn is_name_like(text: &[u8]) -> bool {
    text.split(|&b| b == b',')
        .all(|part| !part.trim_ascii().iter().any(u8::is_ascii_whitespace))
}

const NEGATIONS: &[&str] = &[
    "<>",
    "!=",
    "!~",
    "!~*",
    "!~~",
    "not in",
    "not like",
    "not ilike",
    "not similar to",
    "is distinct from",
];

/// A statement's positions, but for operands of `<>`, `!=`, NOT IN, `NOT (…)` and their kin.
/// All of a `NOT (…)` that holds a second negation counts.
pub(in crate::sql) fn affirmed(mut c: Cursor) -> impl Iterator<Item = Cursor> {
    let mut doubted_until = 0;
    std::iter::from_fn(move || {
        while c.start() >= doubted_until {
            if c.eat_any(NEGATIONS) {
                c.eat_any(&["all", "any"]);
                c.step();
            } else if c.is("not") && c.ahead().is("(") {
                let (group, mut after) = (c.ahead(), c.ahead());
                after.step();
                let negates = |mut at: Cursor| at.is("not") || at.eat_any(NEGATIONS);
                if group.up_to(&after).positions().any(negates) {
                    doubted_until = after.start();
                } else {
                    c = after;
                }
            } else {
                break;
            }
        }
        let here = c;
        (!c.done()).then(|| {
            c.bump();
            here
        })
    })
}
