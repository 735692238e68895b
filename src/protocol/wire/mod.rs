//! The wire format: what messages are called, how bytes are cut into them, and the ones that the
//! guard writes. A *frame* is one message with its tag and length.

mod budget;
mod fatal;
mod frame;
pub(crate) mod message;
pub(crate) mod tag;

pub(crate) use budget::{Budget, Lease};
pub(crate) use fatal::{Fatal, FatalKind};
pub(crate) use frame::{Body, HEADER, Header};
