//! SQL text in, the [`Effect`]s of running it out. Knows nothing of policy or protocol.
//!
//! Whole statements are never parsed. [`scan`] finds token boundaries exactly as Postgres does,
//! and the [`Reader`] follows only the grammar that leads to the name of a changed object.

mod alter;
mod call;
mod create;
mod cursor;
mod effect;
mod encoding;
mod fold;
mod function;
mod ident;
mod literal;
mod object;
mod plpgsql;
mod privilege;
mod query;
mod reader;
mod redact;
mod routine;
mod rows;
mod scan;
mod setting;
mod value;
mod variable;

pub(crate) use cursor::Cursor;
pub(crate) use effect::*;
pub(crate) use encoding::{Encoding, Lexing, display};
pub(crate) use ident::Ident;
pub(crate) use literal::{quoted, split_names};
pub(crate) use reader::{MAX_DEPTH, Reader, Watchlist};
pub(crate) use redact::redact;
pub(crate) use rows::InsertHead;
pub use scan::{Kind, Scanner};
pub(crate) use scan::{Quoting, Span, is_word_byte};
pub(crate) use setting::parse_bool;
pub(crate) use value::{Value, unknown_text};
