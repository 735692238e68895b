//! `doctor` against real servers.

mod backstop;
mod baseline;
mod damage;
mod facts;
mod lapses;
mod level;
mod patient;
mod peek;
mod random_repairs;
mod repair;
mod service;
pub mod site;
mod state;
