//! Starts real servers and the real binary for tests and benchmarks, and talks to them.

mod certificates;
mod guard;
mod peers;
mod postgres;
mod process;
mod tags;
pub mod wire;

pub use certificates::Certificates;
pub use guard::{Guard, guard_command};
pub use peers::Peer;
pub use postgres::{PASSWORD, Postgres};
pub use process::{Process, Run, free_port, http_get, http_get_with};
use std::time::{Duration, Instant};
pub use wire::{Client, Reply};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// How long anything may take before a test calls it a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A server with the fixture, and a guard with this config in front of it.
pub fn stack(config: &str) -> (Postgres, Guard) {
    let postgres = Postgres::start();
    let guard = Guard::start(postgres.port, config);
    (postgres, guard)
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}"))
        .unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}
