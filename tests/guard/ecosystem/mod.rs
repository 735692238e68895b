//! Tests that need more than Postgres. `.ci/install` installs it; `make test-ecosystem` runs them.

mod binding;
mod browser;
mod clients;
pub mod compose;
mod deployment;
mod installer;
mod installer_database;
mod installer_routes;
mod kubernetes;
mod many_databases;
mod partitions;
mod prometheus;
mod routed;
mod upgrade;

use crate::harness::{Guard, Postgres, ROOT};
use std::process::Command;

/// A program that runs in `tests/clients`.
fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.current_dir(format!("{ROOT}/tests/clients"));
    command
}

/// A server with Supabase's roles, and a guard with this config in front of it.
fn supabase_stack(config: &str) -> (Postgres, Guard) {
    let postgres = Postgres::supabase();
    let guard = Guard::start(postgres.port, config);
    (postgres, guard)
}
