//! The wire format: what messages are called, how bytes are cut into them, and the ones that the
//! guard writes. A *frame* is one message with its tag and length.

mod budget;
mod client_frames;
mod fatal;
mod frame;
pub(crate) mod message;
mod server_frames;
pub(crate) mod tag;

pub(crate) use budget::{Budget, Lease};
pub(super) use client_frames::{Arrival, ClientFrames, Disposal, Holding};
pub(crate) use fatal::{Fatal, FatalKind};
pub(super) use frame::TransactionStatus;
pub(crate) use frame::{Body, HEADER, Header};
pub(super) use server_frames::{Rows, ServerFrames, Visibility};
