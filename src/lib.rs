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

mod check;
mod cli;
mod database;
#[doc(hidden)]
pub mod internals;
mod net;
mod policy;
mod protocol;
mod serve;
mod session;
mod sql;
mod text;

#[doc(hidden)]
pub use cli::main;
