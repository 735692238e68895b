//! The real binary between real clients and a real Postgres.

mod cases;
mod harness;
