//! What the evaluator gives up as its work runs out.

use super::Evaluator;
use crate::sql::{
    Cursor, Value,
    dynamic::{hole::Hole, survey},
};

/// While work is low, a variable that builds on itself is followed up to this size.
const MAX_CHEAP_SIZE: usize = 2048;

impl Evaluator<'_, '_> {
    /// Once work is low, lets go of the variables that have grown costly. A log of what a block has
    /// done would else use up the rest, though it may reach no SQL.
    pub(super) fn economise(&mut self) {
        if !self.memory.work.is_low() {
            return;
        }
        let watchlist = self.watchlist();
        for name in std::mem::take(&mut self.memory.names.growing) {
            let variables = self.variables();
            if let Some(value) = variables.get(&name).map(|it| it.whole.first())
                && value.texts.len() > 1
                && value.size() > MAX_CHEAP_SIZE
            {
                variables.assign(name, value.lost(watchlist).into());
            }
        }
    }

    /// Stands for the expression at `c` when no work is left.
    pub(super) fn lost(&self, c: Cursor) -> Value {
        let is_watched =
            self.memory.names.is_watched || survey::has_watched_string(c, self.watchlist());
        Hole::Lost { is_watched }.into()
    }
}
