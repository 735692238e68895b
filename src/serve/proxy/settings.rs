//! What the proxy runs with. `config` builds it, at the start and again on each reload.

use crate::{
    database::watch,
    net::{Upstream, tcp::TcpOptions, tls},
    protocol::Rules,
};
use ipnet::IpNet;
use std::{path::PathBuf, sync::Arc, time::Duration};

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
    pub health_login: HealthLogin,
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
    pub tcp: TcpOptions,
    pub audit_log: Option<PathBuf>,
    pub status_page: bool,
    pub watch: Option<Arc<watch::Settings>>,
    /// About the settings themselves, to be logged when they take effect.
    pub warnings: Vec<String>,
}

/// The login that a health check begins. It needs no password, only a line in `pg_hba.conf`.
pub(crate) struct HealthLogin {
    pub user: String,
    pub database: String,
}
