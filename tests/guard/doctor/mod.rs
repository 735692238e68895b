//! `doctor` against real servers.

mod backstop;
mod baseline;
mod damage;
mod facts;
mod lapses;
mod level;
mod patient;
mod random_repairs;
mod repair;
mod routes;
mod service;
mod site;
mod state;
