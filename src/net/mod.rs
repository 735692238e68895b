//! TCP, TLS, and the one way to reach Postgres: the [`Dialer`]. Knows no SQL.

mod address;
pub(crate) mod bare;
mod dialer;
pub(crate) mod stream;
pub(crate) mod tcp;
pub(crate) mod tls;
mod upstream;

pub(crate) use address::Address;
pub(crate) use dialer::{Dialer, was_reached};
pub(crate) use upstream::{Started, Upstream};
