//! `doctor` against real servers.

mod backstop;
