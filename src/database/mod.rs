//! The guard's own `client`, and what uses it: the `backstop`, `doctor`, and the `watch` that
//! repeats `doctor`. Knows nothing of the proxy.

pub(crate) mod backstop;
pub(crate) mod client;
pub(crate) mod databases;
pub(crate) mod doctor;
pub(crate) mod watch;
