//! What earlier statements left behind, and the judging of new ones in its light.
//!
//! Judging does no I/O and changes nothing. A [`LiveSession`] follows a connection: it gives a
//! [`Verdict`], or a [`Question`] for the server. A [`FileSession`] follows a script, and has
//! nobody to ask: it goes by what the script has done and by the policy's object names.

mod file;
mod judge;
mod lexing;
mod live;
mod names;
mod path;
mod prepared;
mod state;
mod verdict;

pub(crate) use file::{Branch, FileSession};
pub(crate) use judge::Input;
pub(crate) use live::{Goal, LiveSession, Proposal, Situation};
pub(crate) use names::{Access, Catalog, Entry, Oracle, Question, Stored};
pub(crate) use path::TransactionState;
pub(crate) use prepared::{Batch, Completion, Plan};
pub(crate) use verdict::{Inquiry, Judgement, Update, Verdict, Weight};
