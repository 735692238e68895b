//! psql's variables: what `\set` gives them, and what takes the place of `:name`.

use crate::{
    session::Branch,
    sql::{Cursor, Kind, Quoting, Scanner, is_word_byte, quoted, unknown_text},
};
use anyhow::{Result, ensure};
use std::{collections::HashMap, mem};

/// What variables may add to one statement or `\set`; past it, their values count as unknown.
const MAX_EXPANSION: usize = 1 << 20;
/// The most values that a variable keeps, and the most ways in which a statement is read.
const MAX_READINGS: usize = 64;
const MAX_NESTING: usize = 256;

/// The values that a variable may have, one for each way through the `\if`s so far.
#[derive(Clone, Debug, Default)]
struct Values(Vec<Vec<u8>>);

impl Values {
    fn unknown() -> Self {
        Self(vec![unknown_text()])
    }

    fn add(&mut self, values: impl IntoIterator<Item = Vec<u8>>) {
        for value in values {
            if self.0.len() < MAX_READINGS && !self.0.contains(&value) {
                self.0.push(value);
            }
        }
    }
}

type Assignments = HashMap<Vec<u8>, Values>;

/// An `\if` that has yet to meet its `\endif`.
#[derive(Debug, Default)]
struct Conditional {
    earlier_arms: Vec<Assignments>,
    arm: Assignments,
    has_else: bool,
}

#[derive(Debug, Default)]
pub(super) struct Variables {
    unconditional: Assignments,
    /// Innermost last.
    open: Vec<Conditional>,
}

impl Variables {
    fn get(&self, name: &[u8]) -> Option<&Values> {
        let arms = self.open.iter().rev().map(|open| &open.arm);
        let mut innermost_first = arms.chain([&self.unconditional]);
        innermost_first.find_map(|assignments| assignments.get(name))
    }

    fn possible(&self, name: &[u8]) -> Values {
        self.get(name).cloned().unwrap_or_else(Values::unknown)
    }

    pub(super) fn set(&mut self, name: Vec<u8>, possible: impl IntoIterator<Item = Vec<u8>>) {
        let mut values = Values::default();
        values.add(possible);
        let assignments = match self.open.last_mut() {
            Some(innermost) => &mut innermost.arm,
            None => &mut self.unconditional,
        };
        assignments.insert(name, values);
    }

    /// The variable keeps its value, or takes one that the script does not show.
    pub(super) fn may_forget(&mut self, name: &[u8]) {
        let mut values = self.possible(name);
        values.add([unknown_text()]);
        self.set(name.to_vec(), values.0);
    }

    pub(super) fn branch(&mut self, branch: Branch) -> Result<()> {
        if branch == Branch::If {
            ensure!(
                self.open.len() < MAX_NESTING,
                "\\if is nested more than {MAX_NESTING} deep; look for a missing \\endif"
            );
            self.open.push(Conditional::default());
        } else if let Some(mut innermost) = self.open.pop() {
            innermost.earlier_arms.push(mem::take(&mut innermost.arm));
            innermost.has_else |= branch == Branch::Else;
            match branch {
                Branch::End => self.join(innermost.earlier_arms, innermost.has_else),
                _ => self.open.push(innermost),
            }
        }
        Ok(())
    }

    /// A variable may have the value from any arm, and its old one unless every way sets it.
    fn join(&mut self, arms: Vec<Assignments>, has_else: bool) {
        let ways = arms.len() + usize::from(!has_else);
        let mut outcomes = HashMap::<_, Vec<Values>>::new();
        for (name, values) in arms.into_iter().flatten() {
            outcomes.entry(name).or_default().push(values);
        }
        for (name, mut values) in outcomes {
            if values.len() < ways {
                values.push(self.possible(&name));
            }
            self.set(name, values.into_iter().flat_map(|values| values.0));
        }
    }
}

/// The first `len` bytes of a text stand for `value`.
pub(super) struct Substitution {
    pub len: usize,
    pub value: Vec<u8>,
}

/// The variables as one reading of a piece of script sees them, each with a single value. What it
/// sets is kept apart, because the piece is read again if the window ends inside it.
pub(super) struct Scope<'v> {
    earlier: &'v Variables,
    /// What the piece has set, and the choices that this reading has made.
    settled: HashMap<Vec<u8>, Vec<u8>>,
    /// Its digits choose among the values: one digit for each variable that has several.
    reading: usize,
    /// The worth of the next digit.
    stride: usize,
    readings: usize,
    /// What is left of [`MAX_EXPANSION`].
    room: usize,
}

impl<'v> Scope<'v> {
    pub(super) fn new(earlier: &'v Variables, reading: usize) -> Self {
        Self {
            earlier,
            settled: HashMap::new(),
            reading,
            stride: 1,
            readings: 1,
            room: MAX_EXPANSION,
        }
    }

    /// How many readings the text so far has.
    pub(super) fn readings(&self) -> usize {
        self.readings
    }

    /// `None` also for a value that there is no room for.
    fn get(&mut self, name: &[u8]) -> Option<Vec<u8>> {
        if let Some(value) = self.settled.get(name) {
            return (value.len() <= self.room).then(|| value.clone());
        }
        let Values(values) = self.earlier.get(name)?;
        // With too many combinations to try, each value still gets its turn.
        if self.stride * values.len() > MAX_READINGS {
            self.stride = 1;
        }
        let value = values.get((self.reading / self.stride).checked_rem(values.len())?)?;
        self.stride *= values.len();
        self.readings = self.readings.max(self.stride);
        if value.len() > self.room {
            return None;
        }
        self.set(name, value);
        Some(value.clone())
    }

    pub(super) fn set(&mut self, name: &[u8], value: &[u8]) {
        self.settled.insert(name.to_vec(), value.to_vec());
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
            Some(value) => value,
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

    /// A meta-command's arguments, which have a [`MAX_EXPANSION`] of their own.
    pub(super) fn arguments(&mut self, mut text: &[u8]) -> Vec<Vec<u8>> {
        let statement_room = mem::replace(&mut self.room, MAX_EXPANSION);
        let mut arguments = Vec::new();
        while !text.trim_ascii_start().is_empty() {
            let argument = self.argument(text.trim_ascii_start());
            text = text
                .trim_ascii_start()
                .get(argument.len..)
                .unwrap_or_default();
            arguments.push(argument.value);
        }
        self.room = statement_room;
        arguments
    }

    /// The argument that `text` starts with, without its single quotes.
    fn argument(&mut self, text: &[u8]) -> Substitution {
        let mut len = 0;
        let mut value = Vec::new();
        while let Some(rest @ &[byte, ..]) = text.get(len..)
            && !byte.is_ascii_whitespace()
        {
            let part = match byte {
                b'\'' | b'"' => quoted_value(rest),
                b'`' => shell_output(rest),
                b':' if let Some(variable) = self.interpolate(rest) => variable,
                _ => Substitution {
                    len: 1,
                    value: vec![byte],
                },
            };
            value.extend(part.value);
            len += part.len;
        }
        Substitution { len, value }
    }
}

fn shell_output(text: &[u8]) -> Substitution {
    let closing = memchr::memchr_iter(b'`', text).nth(1);
    Substitution {
        len: closing.map_or(text.len(), |at| at + 1),
        value: unknown_text(),
    }
}

pub(super) fn is_name_byte(byte: u8) -> bool {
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
