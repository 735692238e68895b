//! `doctor` against real servers.

mod backstop;
mod baseline;
mod damage;
mod patient;
mod repair;
