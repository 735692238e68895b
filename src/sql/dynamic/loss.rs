//! What is left of a value that is too costly to follow. It is no cause for a refusal unless it
//! reaches SQL, and there it must not let a protected target pass unseen.

use super::{Value, hole::Hole, survey::tokens};
use crate::sql::{Cursor, Watchlist};

impl Value {
    /// Lets go of its texts.
    pub(super) fn lost(&self, watchlist: &Watchlist) -> Self {
        let is_watched = self.texts().any(|text| is_watched(text, watchlist));
        Hole::Lost { is_watched }.into()
    }

    /// Whether, read as SQL, it may name a watched object in a way that a loss hides.
    pub(in crate::sql) fn may_hide_target(&self, watchlist: &Watchlist) -> bool {
        self.texts()
            .any(|text| has_loss(text) && is_watched(text, watchlist) && has_loss_in_code(text))
    }
}

/// Whether a text holds a watched name, or may have lost one.
pub(super) fn is_watched(text: &[u8], watchlist: &Watchlist) -> bool {
    watchlist.is_mentioned_in(text)
        || Hole::all(text).any(|(_, hole)| hole == Hole::Lost { is_watched: true })
}

fn has_loss(text: &[u8]) -> bool {
    Hole::all(text).any(|(_, hole)| matches!(hole, Hole::Lost { .. }))
}

fn has_loss_in_code(text: &[u8]) -> bool {
    // Dollar quotes hold bodies.
    tokens(Cursor::new(text, true)).any(|at| !at.kind().is_single_quoted() && has_loss(at.raw()))
}
