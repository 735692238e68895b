//! Every option once: as a flag, an environment variable and a key of the file.

use super::{
    defaults,
    schemas::SchemaOptions,
    url_text::UrlText,
    values::{Listen, Name, Network, Size, Time, Timeout},
};
use crate::{
    net::{Address, tls::SslMode},
    policy::Mode,
    protocol::ErrorStyle,
};
use clap::builder::BoolishValueParser;
use std::{collections::BTreeMap, fmt::Display, num::NonZeroUsize, path::PathBuf};

// What is serialized is what `flags` compares and shows.
#[derive(Clone, Debug, Default, clap::Args, serde::Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    #[arg(help = help("Where clients connect", defaults::LISTEN))]
    #[arg(long, env = "REALTIME_GUARD_LISTEN", value_name = "HOST:PORT")]
    pub(super) listen: Option<Listen>,

    #[arg(help = help("Postgres, as host:port or the path of a Unix socket", defaults::upstream()))]
    #[arg(long, env = "REALTIME_GUARD_UPSTREAM", value_name = "ADDRESS")]
    pub(super) upstream: Option<Address>,

    #[arg(help = help("What to do with a forbidden statement", Mode::default()))]
    #[arg(long, env = "REALTIME_GUARD_MODE")]
    #[arg(ignore_case = true)]
    pub(super) mode: Option<Mode>,

    #[arg(help = help("How much the message of a refusal says", ErrorStyle::default()))]
    #[arg(long, env = "REALTIME_GUARD_ERROR_STYLE", value_name = "STYLE")]
    #[arg(ignore_case = true)]
    pub(super) error_style: Option<ErrorStyle>,

    /// Threads that relay connections [default: one for every two cores]
    #[arg(long, env = "REALTIME_GUARD_THREADS", value_name = "N")]
    pub(super) threads: Option<NonZeroUsize>,

    #[arg(help = help(
        "Where /metrics, /healthz, /readyz and the status page are served",
        defaults::ADMIN_LISTEN,
    ))]
    #[arg(long, env = "REALTIME_GUARD_ADMIN_LISTEN", value_name = "HOST:PORT")]
    #[arg(help_heading = "Monitoring")]
    pub(super) admin_listen: Option<Listen>,

    #[arg(help = help("The user in the login that health checks begin", defaults::HEALTH_USER))]
    #[arg(long, env = "REALTIME_GUARD_HEALTH_USER", value_name = "ROLE")]
    #[arg(help_heading = "Monitoring")]
    pub(super) health_user: Option<Name>,

    #[arg(help = help("The database in that login", defaults::HEALTH_DATABASE))]
    #[arg(long, env = "REALTIME_GUARD_HEALTH_DATABASE", value_name = "NAME")]
    #[arg(help_heading = "Monitoring")]
    pub(super) health_database: Option<Name>,

    #[arg(help = help("Serve the status page", defaults::STATUS_PAGE))]
    #[arg(long, env = "REALTIME_GUARD_STATUS_PAGE")]
    #[arg(help_heading = "Monitoring")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) status_page: Option<bool>,

    /// Append a JSON line for each finding to this file, or to stdout
    #[arg(long, env = "REALTIME_GUARD_AUDIT_LOG", value_name = "FILE|-")]
    #[arg(help_heading = "Monitoring")]
    pub(super) audit_log: Option<PathBuf>,

    #[arg(help = help(
        "Hide the literals and comments of logged statements",
        defaults::REDACT_LITERALS,
    ))]
    #[arg(long, env = "REALTIME_GUARD_REDACT_LITERALS")]
    #[arg(help_heading = "Monitoring")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) redact_literals: Option<bool>,

    /// Keep running doctor's checks in this database, with a login that needs no privileges
    #[arg(long, env = "REALTIME_GUARD_DATABASE_URL", value_name = "URL")]
    #[arg(help_heading = "The watch", hide_env_values = true)]
    #[serde(skip_serializing)]
    database_url: Option<UrlText>,

    #[arg(help = help("Time between two looks at it", defaults::WATCH_INTERVAL))]
    #[arg(long, env = "REALTIME_GUARD_WATCH_INTERVAL", value_name = "TIME")]
    #[arg(help_heading = "The watch")]
    pub(super) watch_interval: Option<Time>,

    /// Compare it with this file, which `doctor --save-baseline` wrote
    #[arg(long, env = "REALTIME_GUARD_BASELINE", value_name = "FILE")]
    #[arg(help_heading = "The watch")]
    pub(super) baseline: Option<PathBuf>,

    /// The certificate chain shown to clients, as PEM
    #[arg(long, env = "REALTIME_GUARD_TLS_CERT", value_name = "FILE")]
    #[arg(help_heading = "TLS")]
    pub(super) tls_cert: Option<PathBuf>,

    /// Its private key, as PEM
    #[arg(long, env = "REALTIME_GUARD_TLS_KEY", value_name = "FILE")]
    #[arg(help_heading = "TLS")]
    pub(super) tls_key: Option<PathBuf>,

    #[arg(help = help("Refuse clients that do not use TLS", defaults::TLS_REQUIRED))]
    #[arg(long, env = "REALTIME_GUARD_TLS_REQUIRED")]
    #[arg(help_heading = "TLS")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub(super) tls_required: Option<bool>,

    #[arg(help = sslmode_help())]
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

    #[arg(help = help(
        "Admit remote clients that Postgres lets in without a password",
        defaults::ALLOW_PASSWORDLESS,
    ))]
    #[arg(long, env = "REALTIME_GUARD_ALLOW_PASSWORDLESS")]
    #[arg(help_heading = "Access")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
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

    #[arg(help = help("Client sessions at a time", defaults::MAX_CONNECTIONS))]
    #[arg(long, env = "REALTIME_GUARD_MAX_CONNECTIONS", value_name = "N")]
    #[arg(help_heading = "Limits")]
    pub(super) max_connections: Option<NonZeroUsize>,

    #[arg(help = help("The largest message that is judged", defaults::MAX_STATEMENT_SIZE))]
    #[arg(long, env = "REALTIME_GUARD_MAX_STATEMENT_SIZE", value_name = "SIZE")]
    #[arg(help_heading = "Limits")]
    pub(super) max_statement_size: Option<Size>,

    #[arg(help = buffered_size_help())]
    #[arg(long, env = "REALTIME_GUARD_MAX_BUFFERED_SIZE", value_name = "SIZE")]
    #[arg(help_heading = "Limits")]
    pub(super) max_buffered_size: Option<Size>,

    #[arg(help = help("Time to connect to Postgres", defaults::CONNECT_TIMEOUT))]
    #[arg(long, env = "REALTIME_GUARD_CONNECT_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) connect_timeout: Option<Time>,

    #[arg(help = help("Time for a client to log in", defaults::AUTH_TIMEOUT))]
    #[arg(long, env = "REALTIME_GUARD_AUTH_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) auth_timeout: Option<Time>,

    #[arg(help = help(
        "Time for a client to finish a message once begun",
        defaults::MESSAGE_TIMEOUT,
    ))]
    #[arg(long, env = "REALTIME_GUARD_MESSAGE_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) message_timeout: Option<Time>,

    #[arg(help = help("Time for transactions to finish after SIGTERM", defaults::DRAIN_TIMEOUT))]
    #[arg(long, env = "REALTIME_GUARD_DRAIN_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) drain_timeout: Option<Time>,

    #[arg(help = help("Idle time before TCP keepalive probes", defaults::TCP_KEEPALIVE))]
    #[arg(long, env = "REALTIME_GUARD_TCP_KEEPALIVE", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) tcp_keepalive: Option<Time>,

    /// Cut a connection whose peer takes no data for this long [default: 0, for never]
    #[arg(long, env = "REALTIME_GUARD_TCP_USER_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = "Limits")]
    pub(super) tcp_user_timeout: Option<Timeout>,

    #[arg(skip)]
    #[serde(default, skip_serializing)]
    exclude: Vec<String>,

    #[arg(skip)]
    #[serde(skip_serializing)]
    pub(super) executors: Option<Vec<String>>,

    #[arg(skip)]
    #[serde(default, skip_serializing)]
    pub(super) schemas: BTreeMap<Name, SchemaOptions>,
}

impl Options {
    /// The globs of the files that `check` reads as history only.
    pub(crate) fn exclude(&self) -> &[String] {
        &self.exclude
    }

    pub(super) fn database_url(&self) -> Option<&UrlText> {
        self.database_url.as_ref().filter(|url| url.is_given())
    }

    /// The paths that are given.
    pub(super) fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [
            &mut self.audit_log,
            &mut self.baseline,
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut self.upstream_ca,
        ];
        files.into_iter().flatten()
    }
}

/// clap is not given the defaults themselves: it would put them over the file's values.
fn help(text: &str, default: impl Display) -> String {
    format!("{text} [default: {default}]")
}

fn sslmode_help() -> String {
    let local = defaults::LOCAL_SSLMODE;
    let remote = defaults::REMOTE_SSLMODE;
    let default = format!("{local} on this host, otherwise {remote}");
    help("TLS toward Postgres, as in libpq", default)
}

fn buffered_size_help() -> String {
    let default = format!("{}, or twice the largest", defaults::LEAST_BUFFERED_SIZE);
    help("Memory for large statements over all connections", default)
}
