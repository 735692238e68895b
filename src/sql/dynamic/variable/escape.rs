//! The values that get past the statements that would replace them: by an error to a handler, or
//! by CONTINUE or EXIT to the end of a turn.

use super::{MAX_VARIABLES, Variable, Variables};
use crate::sql::{
    Ident, Watchlist,
    budget::Work,
    dynamic::{row::Row, value::Pick},
};
use std::collections::BTreeSet;

/// What it costs to find a variable by its name.
const NAME_COST: usize = 32;

/// What a variable held while a statement could fail.
pub(in crate::sql::dynamic) struct Overwritten {
    name: Ident,
    row: Row,
    /// The last such statement.
    statement: usize,
    /// Its `assignments` at a RAISE that keeps these values from later statements.
    raised_at: Option<usize>,
}

impl Variables {
    pub(in crate::sql::dynamic) fn count_fallible_statement(&mut self) {
        self.fallible_statements += 1;
    }

    /// Keeps for the handlers what a variable holds, before a statement assigns it.
    pub(in crate::sql::dynamic) fn remember(&mut self, name: Ident) {
        let statement = self.fallible_statements;
        if let Some(variable) = self.known.get_mut(&name)
            && std::mem::replace(&mut variable.assigned_at, statement) < statement
            && self.overwritten.len() < MAX_VARIABLES
        {
            self.overwritten.push(Overwritten {
                name,
                row: variable.row().clone(),
                statement,
                raised_at: None,
            });
        }
    }

    /// Follows EXCEPTION. What was overwritten at the same statement makes a row of `list`. It
    /// outlasts the block if a RAISE left it, or if it `always_lasts`.
    pub(in crate::sql::dynamic) fn start_handlers(
        &mut self,
        list: usize,
        always_lasts: bool,
        work: &mut Work,
        watchlist: &Watchlist,
    ) {
        self.leave_statements();
        let Some(block) = self.blocks.last_mut() else {
            return;
        };
        let mut lasting = BTreeSet::new();
        let latest_first = self.overwritten.iter().rev();
        for old in latest_first.take_while(|it| it.statement > block.started_at) {
            let variable = self.known.get(&old.name);
            let seen = (block.at_error.get(&old.name)).or(variable.map(Variable::row));
            if !work.spend(1 + (old.row.size() + seen.map_or(0, Row::size)) / 8) {
                break;
            }
            if let Some(seen) = seen
                && old.raised_at != variable.map(|it| it.assignments)
            {
                let row = old.statement;
                let earlier = old.row.clone().picked(Pick { list, row });
                let later = seen.clone().picked(Pick { list, row: 0 });
                let any = later.or(earlier, watchlist);
                block.at_error.insert(old.name, any);
                if always_lasts || old.raised_at.is_some() {
                    lasting.insert(old.name);
                }
            }
        }
        let rows = lasting
            .iter()
            .filter_map(|it| block.at_error.remove_entry(it));
        for (name, row) in Vec::from_iter(rows) {
            self.assign(name, row);
        }
    }

    /// Notes that a turn of the innermost loop may end here, or with a label, of any loop.
    pub(in crate::sql::dynamic) fn end_turn(
        &mut self,
        has_label: bool,
        work: &mut Work,
        watchlist: &Watchlist,
    ) {
        let mut assigned = BTreeSet::new();
        for choice in self.choices.iter_mut().rev() {
            if !work.spend(1 + NAME_COST * (choice.before.len() + assigned.len())) {
                return;
            }
            assigned.extend(choice.before.keys().copied());
            if !choice.is_loop {
                continue;
            }
            for name in &assigned {
                let (row, assignments) = choice.at_jumps.entry(*name).or_default();
                if let Some(variable) = self.known.get(name)
                    && *assignments != variable.assignments
                    && work.spend((variable.whole.size() + row.size()) / 8)
                {
                    *row = variable.whole.clone().or(std::mem::take(row), watchlist);
                    *assignments = variable.assignments;
                }
            }
            if !has_label {
                return;
            }
        }
    }

    /// Follows a RAISE, which is a jump unless a block inside the arm may catch it.
    pub(in crate::sql::dynamic) fn raise(&mut self) {
        let is_in_arm = self.blocks.last().is_some_and(|block| block.has_choice);
        let has_room = self.overwritten.len() < MAX_VARIABLES;
        let Some(choice) = self.choices.last_mut().filter(|_| is_in_arm && has_room) else {
            return;
        };
        if std::mem::replace(&mut choice.jumps, true) {
            return;
        }
        let raised = choice.otherwise.keys().filter_map(|name| {
            let variable = self.known.get(name)?;
            Some(Overwritten {
                name: *name,
                row: variable.row().clone(),
                statement: self.fallible_statements,
                raised_at: Some(variable.assignments),
            })
        });
        self.overwritten.extend(raised);
    }
}
