//! Every option once: as a flag, an environment variable and a key of the file.

use super::{
    schemas::SchemaOptions,
    values::{Listen, Name, Network, Size, Time},
};
use crate::{
    protocol::Mode,
    proxy::{Address, SslMode},
};
use clap::builder::BoolishValueParser;
use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

#[derive(Debug, Default, clap::Args, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// Where clients connect [default: 127.0.0.1:6433]
    #[arg(long, env = "REALTIME_GUARD_LISTEN", value_name = "HOST:PORT")]
    pub(super) listen: Option<Listen>,

    /// Postgres, as host:port or the path of a Unix socket [default: 127.0.0.1:5432]
    #[arg(long, env = "REALTIME_GUARD_UPSTREAM", value_name = "ADDRESS")]
    pub(super) upstream: Option<Address>,

    /// What to do with a forbidden statement [default: enforce]
    #[arg(long, env = "REALTIME_GUARD_MODE")]
    #[arg(ignore_case = true)]
    pub(super) mode: Option<Mode>,

    /// Threads that relay connections [default: one for each core]
    #[arg(long, env = "REALTIME_GUARD_THREADS", value_name = "N")]
    pub(super) threads: Option<NonZeroUsize>,

    /// Where /metrics, /healthz, /readyz and the status page are served [default: 127.0.0.1:9433]
    #[arg(long, env = "REALTIME_GUARD_ADMIN_LISTEN", value_name = "HOST:PORT")]
    #[arg(help_heading = "Monitoring")]
    pub(super) admin_listen: Option<Listen>,

    /// Serve the status page [default: true]
    #[arg(long, env = "REALTIME_GUARD_STATUS_PAGE")]
    #[arg(help_heading = "Monitoring", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) status_page: Option<bool>,

    /// Append a JSON line for each finding to this file, or to stdout
    #[arg(long, env = "REALTIME_GUARD_AUDIT_LOG", value_name = "FILE|-")]
    #[arg(help_heading = "Monitoring")]
    pub(super) audit_log: Option<PathBuf>,

    /// Hide the literals and comments of logged statements [default: true]
    #[arg(long, env = "REALTIME_GUARD_REDACT_LITERALS")]
    #[arg(help_heading = "Monitoring", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) redact_literals: Option<bool>,

    /// The certificate chain shown to clients, as PEM
    #[arg(long, env = "REALTIME_GUARD_TLS_CERT", value_name = "FILE")]
    #[arg(help_heading = "TLS")]
    pub(super) tls_cert: Option<PathBuf>,

    /// Its private key, as PEM
    #[arg(long, env = "REALTIME_GUARD_TLS_KEY", value_name = "FILE")]
    #[arg(help_heading = "TLS")]
    pub(super) tls_key: Option<PathBuf>,

    /// Refuse clients that do not use TLS [default: false]
    #[arg(long, env = "REALTIME_GUARD_TLS_REQUIRED")]
    #[arg(help_heading = "TLS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) tls_required: Option<bool>,

    /// TLS toward Postgres, as in libpq [default: disable on this host, otherwise prefer]
    #[arg(long, env = "REALTIME_GUARD_UPSTREAM_SSLMODE", value_name = "MODE")]
    #[arg(help_heading = "TLS", ignore_case = true)]
    pub(super) upstream_sslmode: Option<SslMode>,

    /// The certificates that Postgres's own is verified against, as PEM
    #[arg(long, env = "REALTIME_GUARD_UPSTREAM_CA", value_name = "FILE")]
    #[arg(help_heading = "TLS")]
    pub(super) upstream_ca: Option<PathBuf>,

    /// Admit clients from these networks only [default: anywhere]
    #[arg(long, env = "REALTIME_GUARD_ALLOW_FROM", value_name = "NETWORKS")]
    #[arg(help_heading = "Access", value_delimiter = ',')]
    pub(super) allow_from: Option<Vec<Network>>,

    /// Admit remote clients that Postgres lets in without a password [default: false]
    #[arg(long, env = "REALTIME_GUARD_ALLOW_PASSWORDLESS")]
    #[arg(help_heading = "Access", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) allow_passwordless: Option<bool>,

    /// Balancers that begin each connection with a PROXY protocol header
    #[arg(
        long,
        env = "REALTIME_GUARD_PROXY_PROTOCOL_FROM",
        value_name = "NETWORKS"
    )]
    #[arg(help_heading = "Access", value_delimiter = ',')]
    pub(super) proxy_protocol_from: Option<Vec<Network>>,

    /// Client sessions at a time [default: 4096]
    #[arg(long, env = "REALTIME_GUARD_MAX_CONNECTIONS", value_name = "N")]
    #[arg(help_heading = "Limits")]
    pub(super) max_connections: Option<NonZeroUsize>,

    /// The largest message that is judged [default: 256MiB]
    #[arg(long, env = "REALTIME_GUARD_MAX_STATEMENT_SIZE", value_name = "SIZE")]
    #[arg(help_heading = "Limits")]
    pub(super) max_statement_size: Option<Size>,

    /// Memory for large statements over all connections [default: 1GiB, or twice the largest]
    #[arg(long, env = "REALTIME_GUARD_MAX_BUFFERED_SIZE", value_name = "SIZE")]
    #[arg(help_heading = "Limits")]
    pub(super) max_buffered_size: Option<Size>,

    /// Time to connect to Postgres [default: 10s]
    #[arg(long, env = "REALTIME_GUARD_CONNECT_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) connect_timeout: Option<Time>,

    /// Time for a client to log in [default: 60s]
    #[arg(long, env = "REALTIME_GUARD_AUTH_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) auth_timeout: Option<Time>,

    /// Time for a client to finish a message once begun [default: 120s]
    #[arg(long, env = "REALTIME_GUARD_MESSAGE_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) message_timeout: Option<Time>,

    /// Time for transactions to finish after SIGTERM [default: 25s]
    #[arg(long, env = "REALTIME_GUARD_DRAIN_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) drain_timeout: Option<Time>,

    /// Idle time before TCP keepalive probes [default: 60s]
    #[arg(long, env = "REALTIME_GUARD_TCP_KEEPALIVE", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) tcp_keepalive: Option<Time>,

    #[arg(skip)]
    pub(super) executors: Option<Vec<String>>,

    #[arg(skip)]
    #[serde(default)]
    pub(super) schemas: BTreeMap<Name, SchemaOptions>,
}
