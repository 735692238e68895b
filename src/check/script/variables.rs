//! psql's variables: what `\set` gives them, and what takes the place of `:name`.

use crate::sql::{Cursor, Kind, Quoting, Scanner, is_word_byte, quoted, unknown_text};
use std::{collections::HashMap, mem};

/// What variables may add to one statement or `\set`; past it, their values count as unknown.
const MAX_EXPANSION: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Variables(HashMap<Vec<u8>, Vec<u8>>);

impl Variables {
    pub(super) fn take_from(&mut self, newer: &mut Self) {
        if !newer.0.is_empty() {
            self.0.extend(newer.0.drain());
        }
    }
}

/// The first `len` bytes of a text stand for `value`.
pub(super) struct Substitution {
    pub len: usize,
    pub value: Vec<u8>,
}

/// The variables as one piece of script sees them. What it sets is kept apart, because the piece
/// is read again if the window ends inside it.
pub(super) struct Scope<'v> {
    earlier: &'v Variables,
    assignments: Variables,
    /// What is left of [`MAX_EXPANSION`].
    room: usize,
}

impl<'v> Scope<'v> {
    pub(super) fn new(earlier: &'v Variables) -> Self {
        Self {
            earlier,
            assignments: Variables::default(),
            room: MAX_EXPANSION,
        }
    }

    pub(super) fn into_assignments(self) -> Variables {
        self.assignments
    }

    fn get(&self, name: &[u8]) -> Option<&Vec<u8>> {
        let assigned = self.assignments.0.get(name);
        assigned.or_else(|| self.earlier.0.get(name))
    }

    /// Reads the `:name`, `:'name'` or `:"name"` that `text` starts with. A name that the script
    /// has not set may be given on psql's command line, so its value is unknown, not absent.
    pub(super) fn interpolate(&mut self, text: &[u8]) -> Option<Substitution> {
        let quote = text.get(1).copied().filter(|byte| b"'\"".contains(byte));
        let quote_len = usize::from(quote.is_some());
        let rest = text.get(1 + quote_len..)?;
        let name_len = rest.iter().take_while(|&&byte| is_name_byte(byte)).count();
        let (name, after) = rest.split_at(name_len);
        if name.is_empty() || quote.is_some_and(|quote| !after.starts_with(&[quote])) {
            return None;
        }
        // In `a[1:n]` and `a[1:2]` the colon is SQL's own.
        let may_be_slice = name.first()?.is_ascii_digit() || after.starts_with(b"]");
        let value = match self.get(name) {
            Some(value) if value.len() <= self.room => value.clone(),
            _ if may_be_slice && quote.is_none() => return None,
            _ => unknown_text(),
        };
        self.room = self.room.saturating_sub(value.len());
        Some(Substitution {
            len: 1 + name.len() + 2 * quote_len,
            value: match quote {
                Some(quote) => quoted(&value, quote),
                None => value,
            },
        })
    }

    /// Runs `\set`, which has a [`MAX_EXPANSION`] of its own.
    pub(super) fn set(&mut self, name: &[u8], values: &[u8]) {
        let statement_room = mem::replace(&mut self.room, MAX_EXPANSION);
        let value = self.join(values);
        self.room = statement_room;
        self.assignments.0.insert(name.to_vec(), value);
    }

    /// `\set` joins its values, without their single quotes.
    fn join(&mut self, mut values: &[u8]) -> Vec<u8> {
        let mut joined = Vec::new();
        while let Some(&byte) = values.first() {
            let part = match byte {
                b'\'' | b'"' => quoted_value(values),
                // The output of a shell command.
                b'`' => return unknown_text(),
                b':' if let Some(variable) = self.interpolate(values) => variable,
                _ => Substitution {
                    len: 1,
                    value: [byte].trim_ascii().to_vec(),
                },
            };
            joined.extend(part.value);
            values = values.get(part.len..).unwrap_or_default();
        }
        joined
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte != b'$' && is_word_byte(byte)
}

/// Single quotes go, and backslashes escape within them. Double quotes stay.
fn quoted_value(text: &[u8]) -> Substitution {
    let conforming = false;
    let token = Scanner::new(text, conforming).token();
    let string = match token.kind {
        Kind::String(Quoting::Escape) => Cursor::new(text, conforming).string(),
        _ => None,
    };
    Substitution {
        len: token.span.end,
        value: string.map_or_else(|| token.span.of(text).to_vec(), Vec::from),
    }
}
