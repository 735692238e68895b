//! What a PL/pgSQL body's variables may hold, and the signs of a watched schema that reach them.

use super::{
    Ident, Reader,
    cursor::Cursor,
    scan::Kind,
    value::{Hole, Value},
};
use std::collections::BTreeMap;

const MAX_VARIABLES: usize = 4096;
const MAX_ASSIGNMENTS: usize = 16;

#[derive(Default)]
struct Variable {
    /// Each assignment that may be the latest, with the branch that made it.
    values: Vec<(usize, Value)>,
    sign: Option<usize>,
    is_array: bool,
}

#[derive(Default)]
pub(super) struct Variables {
    known: BTreeMap<Ident, Variable>,
    /// Branches are numbered as they open, so an inner or later one has a higher number.
    pub branch: usize,
    /// A sign that went into a table, from where any query may read it back.
    pub stored_sign: Option<usize>,
    size: usize,
}

impl Variables {
    pub(super) fn is_array(&self, name: Ident) -> bool {
        self.known
            .get(&name)
            .is_some_and(|variable| variable.is_array)
    }

    pub(super) fn declare(&mut self, name: Ident, is_array: bool) {
        if let Some(variable) = self.known.get_mut(&name) {
            variable.is_array = is_array;
        }
    }
}

/// The key of a record's field.
pub(super) fn field(record: Ident, name: Ident) -> Ident {
    Ident::new([record.bytes(), b".", name.bytes()].concat())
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

/// A statement's positions, but for operands of `<>`, `!=`, `!~`, NOT IN, `NOT (…)` and their kin.
/// All of a `NOT (…)` that holds a second negation counts.
pub(super) fn affirmed(mut c: Cursor) -> impl Iterator<Item = Cursor> {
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

impl Reader<'_> {
    /// Whether a string could be a statement about a watched schema.
    pub(super) fn may_be_statement(&self, text: &[u8]) -> bool {
        !is_name_like(text) && self.watchlist.mention(text).is_some()
    }

    /// The watched schema that a stretch of tokens gives a sign of.
    pub(super) fn sign(&self, c: Cursor) -> Option<usize> {
        affirmed(c).find_map(|mut at| match at.kind() {
            Kind::String(_) => at
                .string()
                .filter(|text| is_name_like(text))
                .and_then(|text| self.watchlist.mention(&text)),
            _ if at.is("from") => self.variables.stored_sign,
            _ => self.variables.known.get(&at.ident()?)?.sign,
        })
    }

    pub(super) fn assign(&mut self, name: Ident, value: Value, sign: Option<usize>) {
        let Variables {
            known,
            branch,
            size,
            stored_sign,
        } = &mut self.variables;
        if known.len() >= MAX_VARIABLES && !known.contains_key(&name) {
            *stored_sign = stored_sign
                .or(sign)
                .or_else(|| value.texts().find_map(|text| self.watchlist.mention(text)));
            return;
        }
        let variable = known.entry(name).or_default();
        let before: usize = variable.values.iter().map(|(_, value)| value.size()).sum();
        variable.values.retain(|(made_in, _)| made_in < branch);
        variable.sign = sign.or(variable.sign.filter(|_| !variable.values.is_empty()));
        let fits = *size + value.size() <= self.context.room / 2;
        let value = if fits {
            value
        } else {
            Hole::signed(value.texts().find_map(|text| self.watchlist.mention(text))).into()
        };
        match variable.values.len() {
            ..MAX_ASSIGNMENTS => variable.values.push((*branch, value)),
            _ => {
                if let Some((_, last)) = variable.values.last_mut() {
                    *last = value.or(std::mem::take(last), self.watchlist);
                }
            }
        }
        *size = *size - before
            + variable
                .values
                .iter()
                .map(|(_, value)| value.size())
                .sum::<usize>();
    }

    /// Marks the variables of a condition with the sign that it holds.
    pub(super) fn test(&mut self, condition: Cursor) {
        let mut c = condition;
        while !c.done() {
            let term = c.until(&["and", "or"]);
            c.bump();
            // A subquery's names are columns.
            if term.positions().any(|at| at.is("select")) {
                continue;
            }
            let Some(sign) = self.sign(term) else {
                continue;
            };
            for mut at in term.positions() {
                if let Some(variable) = at
                    .ident()
                    .and_then(|name| self.variables.known.get_mut(&name))
                {
                    variable.sign = Some(sign);
                }
            }
        }
    }

    /// The value of a variable or a record's field.
    pub(super) fn variable(&mut self, record: Option<Ident>, name: Ident) -> Option<Value> {
        let known = &self.variables.known;
        let owner = known.get(&record.unwrap_or(name));
        let sign = owner.and_then(|variable| variable.sign);
        let Some(variable) = record.map_or(owner, |record| known.get(&field(record, name))) else {
            return owner.map(|_| Hole::signed(sign).into());
        };
        let size: usize = variable.values.iter().map(|(_, value)| value.size()).sum();
        self.fold_work = self.fold_work.saturating_sub(size);
        if self.fold_work == 0 {
            return Some(Hole::signed(sign).into());
        }
        let unknown = Hole::Unknown.bytes();
        let with_sign = |text: &[u8]| {
            if text == unknown {
                Hole::signed(sign).bytes()
            } else {
                text.to_vec()
            }
        };
        Some(
            variable
                .values
                .iter()
                .rev()
                .fold(Value::default(), |all, (_, value)| {
                    all.or(value.map(with_sign), self.watchlist)
                }),
        )
    }
}
