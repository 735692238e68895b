//! What one turn of a loop leaves for the next. A *rehearsal* finds that out: it goes through the
//! loop's body once before the reading that counts, for its assignments alone.

use super::{Evaluator, Memory};
use crate::sql::dynamic::{Arm, variable::Variable};

/// A rehearsal that is under way.
pub(in crate::sql) struct Rehearsal {
    /// How many blocks are open at the top level of the loop's body.
    depth: usize,
    /// How many values were kept for handlers before it.
    overwritten: usize,
}

impl Evaluator<'_, '_> {
    /// Loops inside a rehearsal get none, so a statement is read once for each loop around it.
    pub(in crate::sql) fn start_rehearsal(&mut self) -> Option<Rehearsal> {
        if self.is_rehearsing() || self.memory.names.is_static {
            return None;
        }
        self.switch_work();
        self.enter_block();
        self.enter_arm(Arm::Loop);
        Some(Rehearsal {
            depth: self.variables().depth(),
            overwritten: self.variables().overwritten.len(),
        })
    }

    pub(in crate::sql) fn is_rehearsing(&self) -> bool {
        self.memory.is_rehearsing
    }

    /// Whether the next END is that of the rehearsed loop.
    pub(in crate::sql) fn is_at_top_of(&mut self, rehearsal: &Rehearsal) -> bool {
        self.variables().depth() <= rehearsal.depth
    }

    /// Undoes it. A variable may then hold what it left, or what it held before.
    pub(in crate::sql) fn end_rehearsal(&mut self, rehearsal: Rehearsal) {
        let watchlist = self.watchlist();
        while !self.is_at_top_of(&rehearsal) {
            self.variables().discard_block(watchlist);
        }
        let assigned = self.variables().discard_block(watchlist);
        self.variables().overwritten.truncate(rehearsal.overwritten);
        let list = self.new_list();
        let turns = self.variables().start_turns(list);
        for (name, left) in assigned {
            let later = left.row();
            let variables = &mut self.memory.names.variables;
            // The loop has assigned nothing yet but its own variables, which each turn sets anew.
            if !variables.is_assigned_in_arm(&name)
                && let Some(turns) = turns
                && let Some(first) = variables.get(&name).map(Variable::row)
                && self.memory.work.spend((first.size() + later.size()) / 8)
            {
                let any = first.clone().or_later(later.clone(), turns, watchlist);
                variables.assign(name, any);
            }
        }
        self.memory.names.lacks_turns |= !self.spend(0);
        self.switch_work();
    }

    pub(in crate::sql) fn end_turn(&mut self, has_label: bool) {
        let watchlist = self.watchlist();
        let Memory { names, work, .. } = self.memory;
        names.variables.end_turn(has_label, work, watchlist);
    }

    fn switch_work(&mut self) {
        let memory = &mut *self.memory;
        memory.is_rehearsing = !memory.is_rehearsing;
        std::mem::swap(&mut memory.work, &mut memory.other_work);
    }
}
