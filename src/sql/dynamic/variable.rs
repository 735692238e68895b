//! What a PL/pgSQL body's variables may hold, and the signs of a watched schema that reach them.

use super::{
    Declared, Value,
    hole::Hole,
    sign::{affirmed, is_name_like, mention},
};
use crate::sql::{Cursor, Ident, Kind, Watchlist, budget::Work};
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

impl Variable {
    fn size(&self) -> usize {
        self.values.iter().map(|(_, value)| value.size()).sum()
    }
}

/// The key of a record's field.
pub(super) fn field(record: Ident, name: Ident) -> Ident {
    Ident::new([record.bytes(), b".", name.bytes()].concat())
}

#[derive(Default)]
pub(in crate::sql) struct Variables {
    known: BTreeMap<Ident, Variable>,
    /// Branches are numbered as they open, so an inner or later one has a higher number.
    /// Zero is the part of the body that always runs.
    branch: usize,
    last_branch: usize,
    /// The branch to go back to at the end of each open block.
    enclosing: Vec<usize>,
    /// A sign that went into a table, from where any query may read it back.
    stored_sign: Option<usize>,
    size: usize,
}

impl Variables {
    pub(super) fn enter_block(&mut self) {
        self.enclosing.push(self.branch);
    }

    /// What one arm assigned must outlive the assignments of the next, so each has its own number.
    pub(super) fn enter_branch(&mut self) {
        self.last_branch += 1;
        self.branch = self.last_branch;
    }

    pub(super) fn leave_block(&mut self) {
        self.branch = self.enclosing.pop().unwrap_or(0);
    }

    pub(super) fn in_branch(&self) -> bool {
        self.branch != 0
    }

    pub(super) fn is_array(&self, name: Ident) -> bool {
        self.known
            .get(&name)
            .is_some_and(|variable| variable.is_array)
    }

    pub(super) fn declare(&mut self, name: Ident, declared: Declared) {
        if let Some(variable) = self.known.get_mut(&name) {
            variable.is_array = declared == Declared::Array;
        }
    }

    pub(super) fn store(&mut self, statement: Cursor, watchlist: &Watchlist) {
        self.stored_sign = self.stored_sign.or(self.sign(statement, watchlist));
    }

    /// The watched schema that a stretch of tokens gives a sign of.
    pub(super) fn sign(&self, c: Cursor, watchlist: &Watchlist) -> Option<usize> {
        affirmed(c).find_map(|mut at| match at.kind() {
            Kind::String(_) => at
                .string()
                .filter(|text| is_name_like(text))
                .and_then(|text| mention(watchlist, &text)),
            _ if at.is("from") => self.stored_sign,
            _ => self.known.get(&at.ident()?)?.sign,
        })
    }

    pub(super) fn assign(
        &mut self,
        name: Ident,
        value: Value,
        sign: Option<usize>,
        room: usize,
        watchlist: &Watchlist,
    ) {
        let Variables {
            known,
            branch,
            size,
            stored_sign,
            ..
        } = self;
        if known.len() >= MAX_VARIABLES && !known.contains_key(&name) {
            *stored_sign = stored_sign
                .or(sign)
                .or_else(|| value.texts().find_map(|text| mention(watchlist, text)));
            return;
        }
        let variable = known.entry(name).or_default();
        let before = variable.size();
        variable.values.retain(|(made_in, _)| made_in < branch);
        variable.sign = sign.or(variable.sign.filter(|_| !variable.values.is_empty()));
        let fits = *size + value.size() <= room / 2;
        let value = if fits {
            value
        } else {
            Hole::signed(value.texts().find_map(|text| mention(watchlist, text))).into()
        };
        match variable.values.len() {
            ..MAX_ASSIGNMENTS => variable.values.push((*branch, value)),
            _ => {
                if let Some((_, last)) = variable.values.last_mut() {
                    *last = value.or(std::mem::take(last), watchlist);
                }
            }
        }
        *size = *size - before + variable.size();
    }

    /// Marks the variables of a condition with the sign that it holds.
    pub(super) fn assume(&mut self, condition: Cursor, watchlist: &Watchlist) {
        let mut c = condition;
        while !c.done() {
            let term = c.until(&["and", "or"]);
            c.bump();
            // A subquery's names are columns.
            if term.positions().any(|at| at.is("select")) {
                continue;
            }
            let Some(sign) = self.sign(term, watchlist) else {
                continue;
            };
            for mut at in term.positions() {
                if let Some(variable) = at.ident().and_then(|name| self.known.get_mut(&name)) {
                    variable.sign = Some(sign);
                }
            }
        }
    }

    /// The value of a variable or a record's field.
    pub(super) fn value(
        &self,
        record: Option<Ident>,
        name: Ident,
        work: &mut Work,
        watchlist: &Watchlist,
    ) -> Option<Value> {
        let known = &self.known;
        let owner = known.get(&record.unwrap_or(name));
        let sign = owner.and_then(|variable| variable.sign);
        let Some(variable) = record.map_or(owner, |record| known.get(&field(record, name))) else {
            return owner.map(|_| Hole::signed(sign).into());
        };

        if !work.spend(variable.size()) {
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
                    all.or(value.map(with_sign), watchlist)
                }),
        )
    }
}
