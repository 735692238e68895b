//! Strings that are computed at run time, as far as the text shows them.
//!
//! The commands tell the [`Evaluator`] what a body declares and assigns, and ask it for the
//! [`Value`] of an expression: the texts that it may be. Those texts are scanned as any others. How
//! an unknown part is stored in them, and what counts as evidence of a watched schema, is known
//! only in here.

mod evaluator;
mod fold;
mod function;
mod hole;
mod sign;
mod tree;
mod value;
mod variable;

pub(super) use evaluator::{Assigned, Declared, Evaluator, Memory, Parameters, Surroundings};
pub(super) use sign::{affirmed, reveal, schema_named_by, schema_within};
pub(crate) use value::Value;
