//! `doctor` against real servers.

mod backstop;
mod baseline;
mod damage;
mod facts;
mod patient;
mod repair;
