//! The grammar that leads to the name of a changed object, as a module for each family of commands.
//!
//! A command is read by a plain function, which [`statement`] calls with the cursor after the
//! command's first word. It takes a `Sink` if it only reports names, and the [`Reader`] if it holds
//! other statements or expressions, or depends on where it stands. It may stop anywhere in its
//! statement: the rest is searched for function calls.

mod alter;
mod call;
mod catalog;
mod computed;
mod copy;
mod create;
mod drop;
mod executor;
mod explain;
mod foreign;
mod object;
mod plpgsql;
mod prepared;
mod privilege;
mod prose;
mod query;
mod reader;
mod routine;
mod rows;
mod setting;
mod statement;
mod table;
mod tablespace;
mod transaction;

pub(crate) use reader::Reader;
pub(crate) use rows::InsertHead;
