//! The tokio shell around [`crate::protocol`]: listen, TLS, relay, reload, drain. Knows no SQL.

mod handshake;
mod health;
mod listener;
mod peer;
mod relay;
mod stream;
pub(crate) mod tls;
mod upstream;
mod worker;

use crate::{
    monitor::Cause,
    protocol::{Fatal, FatalKind, Rules},
};
use ipnet::IpNet;
pub(crate) use listener::serve;
use std::{path::PathBuf, time::Duration};
pub(crate) use upstream::{Address, SslMode, Upstream};

/// What only a restart changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fixed {
    pub listen: String,
    pub admin_listen: String,
    pub threads: usize,
    pub max_buffered_size: usize,
}

pub(crate) struct Settings {
    pub fixed: Fixed,
    pub rules: Rules,
    pub upstream: Upstream,
    pub identity: Option<tls::Identity>,
    pub tls_required: bool,
    /// Empty means anywhere.
    pub allow_from: Vec<IpNet>,
    pub allow_passwordless: bool,
    pub proxy_protocol_from: Vec<IpNet>,
    pub max_connections: usize,
    pub auth_timeout: Duration,
    pub message_timeout: Duration,
    pub drain_timeout: Duration,
    pub keepalive: Duration,
    pub audit_log: Option<PathBuf>,
    pub status_page: bool,
}

/// Why a connection ended early.
#[derive(Debug)]
enum Failure {
    /// The client left, or the server has already told it why.
    Silent(Cause),
    /// The client and the log are told.
    Fatal(Cause, Fatal),
}

impl Failure {
    fn new(cause: Cause, code: &'static str, message: impl std::fmt::Display) -> Self {
        Self::Fatal(
            cause,
            Fatal::new(code, format!("realtime-guard: {message}")),
        )
    }
}

impl From<Fatal> for Failure {
    fn from(fatal: Fatal) -> Self {
        Self::Fatal(
            if fatal.kind == FatalKind::Authentication {
                Cause::Authentication
            } else {
                Cause::Protocol
            },
            fatal,
        )
    }
}
