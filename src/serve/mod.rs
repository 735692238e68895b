//! The `serve` command: the `proxy`, which is the tokio shell around [`crate::protocol`], and the
//! `monitor` that it reports to. Knows no SQL.

pub(crate) mod monitor;
pub(crate) mod options;
pub(crate) mod proxy;
