//! SQL text in, the [`Effect`]s of running it out. Knows nothing of policy or protocol.
//!
//! Whole statements are never parsed. [`lex`] finds tokens exactly as Postgres does, [`command`]
//! follows only the grammar that leads to the name of a changed object, and [`dynamic`] works out
//! the strings that are computed at run time. The last two report to a [`sink`], within a
//! [`budget`].

mod budget;
mod command;
mod dynamic;
mod effect;
mod lex;
mod meter;
mod quote;
mod sink;
#[cfg(test)]
mod testing;
mod watchlist;

pub(crate) use budget::MAX_DEPTH;
pub(crate) use command::{InsertHead, Reader};
pub(crate) use dynamic::{Oid, Value, result_columns};
pub(crate) use effect::*;
pub(crate) use lex::mark::unknown_text;
pub(crate) use lex::{
    Charset, Cursor, Encoding, Ident, Lexing, Quotes, Quoting, Span, display, is_word_byte,
    parse_bool, quoted, redact, sender, split_names,
};
pub use lex::{Kind, Scanner};
pub(crate) use meter::Meter;
pub(crate) use quote::{KEPT_TEXT, Quote, Quoted};
pub(crate) use watchlist::Watchlist;
