//! The wire protocol as state machines: bytes in, bytes and reports out. No sockets or clocks.
//!
//! [`startup`] and [`auth`] cover a connection until the server accepts the login. From then on
//! it is a [`Connection`], which routes between parts that each keep their state private:
//!
//! | Part | Owns |
//! |---|---|
//! | `wire` | Framing in both directions, and held bytes |
//! | `gate` | Whether a message goes on, is refused or waits; audit mode |
//! | `refusal` | The rows that a refused COPY has yet to discard |
//! | `ledger` | What the server still owes |
//! | `prober` | The guard's own questions to the server |
//! | `settings` | What the server has reported, and what is in doubt |
//! | `binding` | What the backstop has been told of the session |

pub(crate) mod auth;
mod binding;
mod connection;
mod gate;
mod ledger;
mod outbox;
mod output;
mod prober;
pub(crate) mod proxy_header;
mod refusal;
mod rules;
#[cfg(test)]
mod samples;
mod settings;
pub(crate) mod startup;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

pub(crate) use connection::{Connection, Progress};
pub(crate) use output::{Evidence, MarkerFault, Outcome, Output, Report};
pub(crate) use rules::{ErrorStyle, Rules};
pub(crate) use wire::{Budget, Fatal, FatalKind, Lease, message};
