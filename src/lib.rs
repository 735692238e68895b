//! The insides of the `realtime-guard` binary. **This is no API**: what is public here serves the
//! project's benchmarks and fuzzers, and changes without notice. `ARCHITECTURE.md` is the map.

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing
    )
)]

mod backstop;
mod check;
mod cli;
mod config;
mod database;
mod doctor;
#[doc(hidden)]
pub mod internals;
mod inventory;
mod monitor;
mod policy;
mod protocol;
mod proxy;
mod session;
mod sql;
mod tcp;
mod text;
mod tls;
mod watch;

#[doc(hidden)]
pub use cli::main;
