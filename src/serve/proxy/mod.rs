//! The shell around [`crate::protocol`]: listen, TLS, relay, reload, drain. Knows no SQL.
//!
//! The `supervisor` takes each socket from a `listener`, keeps to the `socket_limit` and gives it
//! to a `worker`, where a `client` task sees it through the `handshake` and the `login`, and hands
//! it to the `relay`.

mod admission;
mod client;
mod descriptors;
mod drain;
mod failure;
mod handshake;
mod health;
mod listener;
mod login;
mod newcomer;
mod relay;
mod settings;
mod slots;
mod socket_limit;
mod state;
mod supervisor;
mod worker;

pub(crate) use settings::Settings;
pub(crate) use supervisor::serve;
