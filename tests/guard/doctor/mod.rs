//! `doctor` against real servers.

mod backstop;
mod baseline;
