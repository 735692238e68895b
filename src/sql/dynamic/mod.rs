//! Strings that are computed at run time, as far as the text shows them.
//!
//! The commands tell the [`Evaluator`] what a body declares and assigns, and ask it for the
//! [`Value`] of an expression: the texts that it may be, with a hole for each part that is not
//! known. Those texts are then read as any other SQL, so a protected name counts only if it lands
//! in a target's place. sqlparser gives expressions and queries their structure, in [`fragment`].
//! An OID or `reg*` value is carried as the name of its object.

mod array;
mod catalog;
mod condition;
mod cut;
mod evaluator;
mod expression;
mod filter;
mod fragment;
mod function;
mod hole;
mod loss;
mod query;
mod row;
mod survey;
#[cfg(test)]
mod tests;
mod value;
mod variable;

pub(super) use catalog::oid_class;
pub(crate) use evaluator::result_columns;
pub(super) use evaluator::{Evaluator, Memory, Surroundings};
pub(crate) use hole::Oid;
pub(crate) use value::Value;
pub(super) use variable::Arm;
