//! The real binary between real clients and a real Postgres.

mod backstop;
mod binding;
mod cases;
mod check;
mod compatibility;
mod configuration;
mod connections;
mod database;
mod doctor;
mod ecosystem;
mod faults;
mod harness;
mod limits;
mod model;
mod monitoring;
mod policy;
mod properties;
mod refusal;
mod regress;
mod rules;
mod search_path;
mod signals;
mod status_page;
mod supabase;
mod tls;
mod watch;
