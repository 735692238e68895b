//! Bytes to tokens, and tokens to the names and values that Postgres would take from them.

mod charset;
mod cursor;
mod encoding;
mod ident;
mod literal;
pub(super) mod mark;
mod redact;
mod scan;
mod sender;

pub(crate) use charset::Charset;
pub(crate) use cursor::{Cursor, Name};
pub(crate) use encoding::{Encoding, Lexing, display};
pub(crate) use ident::Ident;
pub(crate) use literal::{Literal, parse_bool, quoted, split_names};
pub(crate) use redact::{Quotes, redact};
pub use scan::{Kind, Scanner};
pub(crate) use scan::{Quoting, Span, is_word_byte};
pub(crate) use sender::sender;
