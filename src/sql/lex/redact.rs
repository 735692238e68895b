//! A statement as it may be logged: without its constants and comments, where secrets live.

use super::{cursor::Cursor, mark, scan::Kind};
use std::borrow::Cow;

/// What is known of a text's quotes from outside it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quotes {
    Unknown,
    /// The text is the start of a longer one, which may close its last quote.
    Cut,
    /// Its message or body leaves a quote open.
    Unbalanced,
}

impl Quotes {
    pub(crate) fn of_message(text: &[u8], conforming: bool) -> Self {
        Self::of_rest(Cursor::new(text, conforming))
    }

    pub(crate) fn of_rest(mut c: Cursor) -> Self {
        while !matches!(c.kind(), Kind::End | Kind::Unterminated) {
            c.bump();
        }
        match c.kind() {
            Kind::Unterminated => Self::Unbalanced,
            _ => Self::Unknown,
        }
    }
}

/// Appends `text` to `out` with `?` for each constant, stopping once `out` is past `limit`.
/// The PL/pgSQL body of a DO is redacted in the same way, so that its statements can be read.
/// Says whether it left out the text's rest, for not knowing which parts of it are constants.
pub(crate) fn redact(
    text: &[u8],
    conforming: bool,
    quotes: Quotes,
    limit: usize,
    out: &mut Vec<u8>,
) -> bool {
    let mut c = Cursor::new(text, conforming);
    let is_in_doubt = quotes == Quotes::Unbalanced || may_have_stray_quote(c, quotes);
    // From a DO that starts a statement to its body.
    let mut awaits_body = false;
    let mut starts_statement = true;
    let mut previous_end = c.start();
    let mut value_may_follow = false;
    while c.kind() != Kind::End && out.len() <= limit {
        if c.start() > previous_end {
            out.push(b' ');
        }
        previous_end = c.span().end;
        let is_quoted = matches!(c.kind(), Kind::String(_) | Kind::Unterminated);
        // After a stray double quote, a name takes in the constants that follow.
        let is_last = is_in_doubt && (is_quoted || c.raw().contains(&b'\''));
        awaits_body |= starts_statement && c.is("do");
        starts_statement = c.is(";");
        if awaits_body && let Some(body) = plpgsql_body(c, conforming, quotes) {
            out.extend(b"$$ ");
            if redact(&body, conforming, quotes, limit, out) || c.kind() == Kind::Unterminated {
                return true;
            }
            out.extend(b" $$");
        } else if is_quoted || is_last || c.kind() == Kind::Number {
            out.push(b'?');
        } else if c.kind() == Kind::Word
            && let Some((at, _)) = mark::marked_parts(c.raw()).next()
        {
            // The computed part may be a quote, which would make a constant of the word's rest.
            let shown = (at + mark::MARKED_LEN).min(limit + 1);
            out.extend(c.raw().iter().take(shown));
            // And of all the text up to a later part, which would be the closing quote.
            let begins_text = at == 0 && c.raw().len() > mark::MARKED_LEN;
            if (value_may_follow || begins_text) && mark::is_computed(c.ahead().remaining_text()) {
                out.extend(b" ?");
                return false;
            }
        } else {
            out.extend(c.raw().iter().take(limit + 1));
        }
        awaits_body &= !is_quoted && !starts_statement;
        value_may_follow = c.kind() == Kind::Operator || c.is_any(&["(", ",", "like", "ilike"]);
        c.bump();
        if is_last {
            return c.kind() != Kind::End;
        }
    }
    false
}

/// A quote that was not escaped, as in `'O'Brien'`, turns the later constants inside out. It leaves
/// the last one open, or a word right next to a quote.
fn may_have_stray_quote(mut c: Cursor, quotes: Quotes) -> bool {
    let is_bare = |kind| matches!(kind, Kind::Word | Kind::Number);
    while !matches!(c.kind(), Kind::End | Kind::Unterminated) {
        let next = c.ahead();
        let pair = [c.kind(), next.kind()];
        let touches_quote = c.span().end == next.start()
            && pair.into_iter().any(Kind::is_single_quoted)
            && pair.into_iter().any(is_bare);
        let holds_dollar_quote = c.kind() == Kind::Word && c.raw().ends_with(b"$");
        // No SQL has a brace outside quotes, and JSON starts with one.
        if touches_quote || holds_dollar_quote || c.raw() == b"{" {
            return true;
        }
        c = next;
    }
    c.kind() == Kind::Unterminated && quotes != Quotes::Cut
}

/// The string at `c`, if it begins as PL/pgSQL does.
fn plpgsql_body(mut c: Cursor<'_>, conforming: bool, quotes: Quotes) -> Option<Cow<'_, [u8]>> {
    let body = if c.kind() == Kind::Unterminated && quotes == Quotes::Cut {
        after_dollar_tag(c.raw())?.into()
    } else {
        c.string()?
    };
    let is_plpgsql = Cursor::new(&body, conforming).is_any(&["begin", "declare"]);
    is_plpgsql.then_some(body)
}

fn after_dollar_tag(token: &[u8]) -> Option<&[u8]> {
    token
        .strip_prefix(b"$")?
        .splitn(2, |byte| *byte == b'$')
        .nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_and_comments_are_left_out_even_inside_a_block() {
        let mut out = Vec::new();
        redact(
            b"do 'begin /* key */ perform f(''key'', 42); end'",
            true,
            Quotes::Unknown,
            100,
            &mut out,
        );
        assert_eq!(out, b"do $$ begin perform f(?, ?); end $$");
    }

    #[test]
    fn only_the_string_of_a_do_is_a_body() {
        let mut out = Vec::new();
        let text =
            b"do 'begin end'; select 'Begin here'; insert on conflict do update set a = 'begin'";
        redact(text, true, Quotes::Unknown, 100, &mut out);
        let shown = "do $$ begin end $$; select ?; insert on conflict do update set a = ?";
        assert_eq!(String::from_utf8_lossy(&out), shown);
    }

    #[test]
    fn text_between_computed_parts_is_left_out_where_they_may_be_its_quotes() {
        let computed = |text: &str| {
            let parts = Vec::from_iter(text.split('#').map(str::as_bytes));
            parts.join(&mark::unknown_text()[..])
        };
        for (text, shown) in [
            ("where a=#key and-key@b.c# and b", "where a=# ?"),
            ("values (# key key#)", "values (# ?"),
            (
                "comment on table t is #key key#",
                "comment on table t is # ?",
            ),
            ("where a = # and b = 1", "where a = # and b = ?"),
            ("drop policy # on s.#", "drop policy # on s.#"),
        ] {
            let mut out = Vec::new();
            redact(&computed(text), true, Quotes::Unknown, 100, &mut out);
            assert_eq!(out, computed(shown), "{text}");
        }
    }
}
