//! `doctor` against real servers.
