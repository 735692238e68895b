//! Tests that need more than Postgres. `.ci/install` installs it; `make test-ecosystem` runs them.

mod clients;
mod deployment;

use crate::harness::ROOT;
use std::process::Command;

/// A program that runs in `tests/clients`.
fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.current_dir(format!("{ROOT}/tests/clients"));
    command
}
