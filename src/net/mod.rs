//! TCP, TLS, and the one way to reach Postgres. Knows no SQL.

pub(crate) mod tcp;
pub(crate) mod tls;
