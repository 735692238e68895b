//! What a PL/pgSQL body's variables may hold at the statement being read.

mod escape;

use self::escape::Overwritten;
use super::{
    condition::{Cut, MAX_CUTS},
    expression::DataType,
    row::Row,
    value::{Pick, Turns},
};
use crate::sql::{Ident, Watchlist};
use std::{collections::BTreeMap, ops::Range, sync::Arc};

/// Later variables are unknown.
const MAX_VARIABLES: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Variable {
    /// A scalar has one column. A cursor has those of its query.
    pub whole: Row,
    /// What the conditions that lead to the current statement leave of that.
    narrowed: Option<Row>,
    /// Tells whether an earlier narrowing is still of this row.
    assignments: usize,
    /// How many fallible statements came before its last assignment.
    assigned_at: usize,
    /// How many choices were open at its declaration. It ends before they do.
    depth: usize,
    /// The lists of the last query whose row it received.
    pub own_lists: Range<usize>,
    /// It holds all its rows at once.
    pub is_cursor: bool,
    pub data_type: DataType,
    /// The text of a cursor that takes arguments, from its list of parameters on.
    pub definition: Option<Arc<[u8]>>,
}

impl Variable {
    pub(super) fn new(row: Row, data_type: DataType) -> Self {
        Self {
            whole: row,
            data_type,
            ..Self::default()
        }
    }

    pub(super) fn row(&self) -> &Row {
        self.narrowed.as_ref().unwrap_or(&self.whole)
    }
}

/// Statements that may be skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sql) enum Arm {
    /// A handler, or an arm with a condition.
    Conditional,
    Loop,
    /// It runs if none before it did.
    Else,
}

/// What the earlier arms left in a variable.
#[derive(Default)]
struct Outcome {
    row: Row,
    /// How many assigned it.
    arms: usize,
    /// How many did before the first that did not.
    first_arms: usize,
}

/// A conditional, a loop or a block's handlers, from its first arm on.
#[derive(Default)]
struct Choice {
    /// What the variables that the current arm has assigned held before it.
    before: BTreeMap<Ident, Row>,
    outcomes: BTreeMap<Ident, Outcome>,
    finished_arms: usize,
    is_loop: bool,
    /// What the variables held where a turn may have ended early, with their `assignments` at the
    /// last such place.
    at_jumps: BTreeMap<Ident, (Row, usize)>,
    /// For a loop, the list of its [`Turns`].
    turns: Option<usize>,
    /// The rows for which the current arm's condition holds.
    holds: Vec<Cut>,
    /// Those for which a condition fails, with the place of its arm.
    fails: Vec<(usize, Cut)>,
    /// With the arm that does nothing, unless there is an ELSE.
    arms: usize,
    /// The current arm. What one arm assigns never meets what another does.
    pick: Pick,
    /// How the variables were narrowed before the current arm.
    narrowed_before: BTreeMap<Ident, Option<Row>>,
    /// What is left of the variables if no condition so far holds.
    otherwise: BTreeMap<Ident, Row>,
    /// The same for the first arms, as long as each of them jumps away.
    afterwards: BTreeMap<Ident, Row>,
    jumps: bool,
    /// How many arms jump before the first that does not.
    first_jumps: usize,
}

impl Choice {
    /// The rows that get past the first `arms`.
    fn past(&self, arms: usize) -> impl Iterator<Item = &Cut> {
        let failed = self.fails.iter().filter(move |(arm, _)| *arm < arms);
        failed.map(|(_, cut)| cut)
    }
}

#[derive(Default)]
struct Block {
    /// The names of its own variables, and what they stand for outside it.
    hidden: Vec<(Ident, Option<Variable>)>,
    has_choice: bool,
    /// How many fallible statements came before it.
    started_at: usize,
    /// What its handlers see in the variables that it overwrote.
    at_error: BTreeMap<Ident, Row>,
    /// How the variables that its own statements have narrowed stood before, with their
    /// `assignments` then.
    narrowed_before: BTreeMap<Ident, (Option<Row>, usize)>,
}

#[derive(Default)]
pub(in crate::sql) struct Variables {
    known: BTreeMap<Ident, Variable>,
    /// Declarations come before the BEGIN of their block.
    next_block: Block,
    blocks: Vec<Block>,
    choices: Vec<Choice>,
    fallible_statements: usize,
    pub(super) overwritten: Vec<Overwritten>,
}

impl Variables {
    pub(super) fn get(&self, name: &Ident) -> Option<&Variable> {
        self.known.get(name)
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = (&Ident, &Variable)> {
        self.known.iter()
    }

    pub(super) fn get_mut(&mut self, name: &Ident) -> Option<&mut Variable> {
        self.known.get_mut(name)
    }

    pub(super) fn declare(&mut self, name: Ident, mut variable: Variable) {
        if self.known.len() < MAX_VARIABLES && self.next_block.hidden.len() < MAX_VARIABLES {
            variable.depth = self.choices.len();
            variable.assigned_at = self.fallible_statements;
            let outer = self.known.insert(name, variable);
            self.next_block.hidden.push((name, outer));
        }
    }

    /// Lets a name stand for another variable, or none, and gives the one it stood for.
    pub(super) fn swap(&mut self, name: Ident, variable: Option<Variable>) -> Option<Variable> {
        match variable {
            Some(variable) => self.known.insert(name, variable),
            None => self.known.remove(&name),
        }
    }

    pub(super) fn assign(&mut self, name: Ident, row: Row) {
        if self.known.len() >= MAX_VARIABLES && !self.known.contains_key(&name) {
            return;
        }
        self.narrow(name, None);
        let variable = self.known.entry(name).or_default();
        variable.assignments += 1;
        let old = std::mem::replace(&mut variable.whole, row);
        if let Some(choice) = innermost(&mut self.choices, variable) {
            choice.before.entry(name).or_insert(old);
        }
    }

    /// Holds to the end of the current arm or block, or until the variable is assigned.
    pub(super) fn narrow(&mut self, name: Ident, row: Option<Row>) {
        let Some(variable) = self.known.get_mut(&name) else {
            return;
        };
        let old = std::mem::replace(&mut variable.narrowed, row);
        if let Some(block) = self.blocks.last_mut().filter(|block| !block.has_choice) {
            let before = block.narrowed_before.entry(name);
            before.or_insert_with(|| (old.clone(), variable.assignments));
        }
        if let Some(choice) = innermost(&mut self.choices, variable) {
            choice.narrowed_before.entry(name).or_insert(old);
        }
    }

    /// An error or an EXIT may leave a block's statements before any of their conditions.
    fn leave_statements(&mut self) {
        let Some(block) = self.blocks.last_mut() else {
            return;
        };
        for (name, (narrowed, assignments)) in std::mem::take(&mut block.narrowed_before) {
            if let Some(variable) = self.known.get_mut(&name) {
                variable.narrowed = narrowed.filter(|_| variable.assignments == assignments);
            }
        }
    }

    /// Holds in the arms after the current one.
    pub(super) fn narrow_otherwise(&mut self, name: Ident, row: Row) {
        if let Some(choice) = self.choices.last_mut() {
            choice.otherwise.insert(name, row);
        }
    }

    /// Notes for which rows the current arm's condition holds and fails.
    pub(super) fn cut_arm(&mut self, holds: Vec<Cut>, fails: Vec<Cut>) {
        if let Some(choice) = self.choices.last_mut() {
            choice.holds = holds;
            let fails = fails.into_iter().take(MAX_CUTS - choice.fails.len());
            choice
                .fails
                .extend(fails.map(|cut| (choice.finished_arms, cut)));
        }
    }

    /// The current arm does not go on to what follows its conditional.
    pub(super) fn jump(&mut self) {
        if let Some(choice) = self.choices.last_mut() {
            choice.jumps = true;
        }
    }

    pub(super) fn in_arm(&self) -> bool {
        !self.choices.is_empty()
    }

    /// How many blocks, conditionals and loops are open.
    pub(super) fn depth(&self) -> usize {
        self.blocks.len()
    }

    /// Opens a block, conditional or loop.
    pub(super) fn enter_block(&mut self) {
        self.next_block.started_at = self.fallible_statements;
        self.blocks.push(std::mem::take(&mut self.next_block));
    }

    /// Starts an arm, which sees nothing of the ones before it. No other has its `number`.
    pub(super) fn enter_arm(&mut self, arm: Arm, number: usize, watchlist: &Watchlist) {
        self.leave_statements();
        let Some(block) = self.blocks.last_mut() else {
            return;
        };
        let at_error = block.at_error.clone();
        if std::mem::replace(&mut block.has_choice, true) {
            self.finish_arm(watchlist);
        } else {
            self.choices.push(Choice {
                arms: 1,
                pick: Pick {
                    list: number,
                    row: 0,
                },
                ..Choice::default()
            });
        }
        if let Some(choice) = self.choices.last_mut() {
            choice.arms += usize::from(arm != Arm::Else);
            choice.is_loop = arm == Arm::Loop;
            choice.pick.row = number;
            for (name, row) in choice.otherwise.clone().into_iter().chain(at_error) {
                self.narrow(name, Some(row));
            }
        }
    }

    /// How many bytes the next [`Self::enter_arm`] or [`Self::leave_block`] may have to handle.
    pub(super) fn pending_size(&self) -> usize {
        let Some(choice) = self.choices.last() else {
            return 0;
        };
        let assigned = choice.before.keys().filter_map(|name| self.known.get(name));
        let sizes = assigned.map(|variable| variable.whole.size());
        let block = self.blocks.last().into_iter();
        let at_error = block.flat_map(|block| block.at_error.values());
        let narrowed = choice.otherwise.values().chain(at_error).map(Row::size);
        let assigned = sizes.sum::<usize>() * (1 + choice.fails.len());
        assigned + narrowed.sum::<usize>() + choice.outcomes.len()
    }

    /// Puts the variables back as they were before the current arm, and gives those it assigned.
    fn undo_arm(&mut self, watchlist: &Watchlist) -> Vec<(Ident, Variable)> {
        let Some(choice) = self.choices.last_mut() else {
            return Vec::new();
        };
        let mut assigned = Vec::new();
        for (name, old) in std::mem::take(&mut choice.before) {
            let variable = self.known.entry(name).or_default();
            let row = std::mem::replace(&mut variable.whole, old);
            let mut left = Variable::new(row, variable.data_type);
            left.narrowed = variable.narrowed.take();
            if let Some((earlier, _)) = choice.at_jumps.remove(&name) {
                left.narrowed = left.narrowed.map(|it| it.or(earlier.clone(), watchlist));
                left.whole = left.whole.or(earlier, watchlist);
            }
            assigned.push((name, left));
        }
        for (name, narrowed) in std::mem::take(&mut choice.narrowed_before) {
            self.known.entry(name).or_default().narrowed = narrowed;
        }
        assigned
    }

    fn finish_arm(&mut self, watchlist: &Watchlist) {
        let assigned = self.undo_arm(watchlist);
        let Some(choice) = self.choices.last_mut() else {
            return;
        };
        let place = choice.finished_arms;
        choice.finished_arms += 1;
        if std::mem::take(&mut choice.jumps) && choice.first_jumps == place {
            choice.first_jumps += 1;
            choice.afterwards = choice.otherwise.clone();
        }
        let holds = std::mem::take(&mut choice.holds);
        for (name, left) in assigned {
            let new = left.whole.given(choice.past(place).chain(&holds));
            let outcome = choice.outcomes.entry(name).or_default();
            outcome.row = (new.picked(choice.pick)).or(std::mem::take(&mut outcome.row), watchlist);
            outcome.arms += 1;
            outcome.first_arms += usize::from(outcome.first_arms == place);
        }
    }

    /// Afterwards a variable may hold what any arm left in it.
    pub(super) fn leave_block(&mut self, watchlist: &Watchlist) {
        self.leave_statements();
        let block = self.blocks.pop().unwrap_or_default();
        if block.has_choice {
            self.finish_arm(watchlist);
            let mut choice = self.choices.pop().unwrap_or_default();
            for (name, row) in std::mem::take(&mut choice.afterwards) {
                self.narrow(name, Some(row));
            }
            for (name, outcome) in std::mem::take(&mut choice.outcomes) {
                let mut row = outcome.row;
                let is_replaced = outcome.arms == choice.arms
                    || choice
                        .past(outcome.first_arms)
                        .any(|cut| cut.exhausts(name));
                if let Some(old) = self.known.get(&name).filter(|_| !is_replaced) {
                    let mut old = old.row().clone().given(choice.past(outcome.first_arms));
                    old.take_as_replaced();
                    if outcome.arms == choice.finished_arms {
                        // It stays only if no arm runs.
                        let list = choice.pick.list;
                        old = old.picked(Pick { list, row: 0 });
                    }
                    row = row.or(old, watchlist);
                }
                let jumped = choice.past(choice.first_jumps).next();
                let goes_on = jumped.map(|_| row.clone().given(choice.past(choice.first_jumps)));
                self.assign(name, row);
                self.narrow(name, goes_on);
            }
        }
        for (name, outer) in block.hidden.into_iter().rev() {
            self.swap(name, outer);
        }
    }

    /// Closes a block as if no arm of it had run, and gives what the current one assigned.
    pub(super) fn discard_block(&mut self, watchlist: &Watchlist) -> Vec<(Ident, Variable)> {
        let mut assigned = Vec::new();
        if let Some(block) = self.blocks.last_mut()
            && std::mem::take(&mut block.has_choice)
        {
            assigned = self.undo_arm(watchlist);
            self.choices.pop();
        }
        self.leave_block(watchlist);
        assigned
    }

    /// Makes `list` that of the innermost loop's turns.
    pub(super) fn start_turns(&mut self, list: usize) -> Option<Turns> {
        let first_outer_list = self.choices.first()?.pick.list;
        let choice = self.choices.last_mut()?;
        choice.turns = Some(list);
        let first_list = choice.pick.list;
        Some(Turns {
            list,
            first_list,
            first_outer_list,
        })
    }

    /// Whether `list` is that of the turns of a loop that is still open.
    pub(super) fn is_turning(&self, list: usize) -> bool {
        let before = self.choices.partition_point(|it| it.pick.list < list);
        let choice = before.checked_sub(1).and_then(|at| self.choices.get(at));
        choice.is_some_and(|choice| choice.turns == Some(list))
    }

    /// Whether the current arm has assigned a variable.
    pub(super) fn is_assigned_in_arm(&self, name: &Ident) -> bool {
        (self.choices.last()).is_some_and(|choice| choice.before.contains_key(name))
    }

    /// Makes every variable unknown, for when there is no work left to follow them.
    pub(super) fn forget(&mut self) {
        self.known.clear();
        if let Some(choice) = self.choices.last_mut() {
            *choice = Choice::default();
        }
        if let Some(block) = self.blocks.last_mut() {
            block.at_error.clear();
        }
    }
}

/// The choice that has to undo a change to `variable`.
fn innermost<'c>(choices: &'c mut [Choice], variable: &Variable) -> Option<&'c mut Choice> {
    choices.get_mut(variable.depth..)?.last_mut()
}
