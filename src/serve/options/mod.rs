//! Every setting of `serve`, once. A field's name makes its flag, its variable and its key in the
//! config file, and all three go through the same parser.

pub(crate) mod mode_file;
pub(crate) mod values;

use crate::{
    database::{databases::Databases, doctor::Routes},
    net::{Address, tls::SslMode},
    policy::Mode,
    protocol::ErrorStyle,
};
use clap::{Arg, ArgAction, builder::BoolishValueParser};
use ipnet::IpNet;
use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

pub(crate) const DEFAULT_ADMIN_LISTEN: &str = "127.0.0.1:9433";

const LEAST_BUFFERED_SIZE: usize = 1 << 30;

// `hide_env_values` marks a secret, which no message shows.
#[derive(Clone, PartialEq, clap::Parser)]
#[command(no_binary_name = true, about = None)]
pub(crate) struct Options {
    /// Where clients connect: one address, or several
    #[arg(long, value_name = "HOST:PORT", value_parser = values::listen)]
    #[arg(default_value = "127.0.0.1:6433", value_delimiter = ',')]
    pub listen: Vec<String>,

    /// Postgres, as host:port or the path of a Unix socket
    #[arg(long, value_name = "ADDRESS", value_parser = values::address)]
    #[arg(default_value = "127.0.0.1:5432")]
    pub upstream: Address,

    /// What to do with a forbidden statement
    #[arg(long, ignore_case = true, default_value_t)]
    pub mode: Mode,

    /// Take the mode from this file instead, and reload whenever it is written
    #[arg(long, value_name = "FILE")]
    pub mode_file: Option<PathBuf>,

    /// How much the message of a refusal says
    #[arg(long, value_name = "STYLE", ignore_case = true, default_value_t)]
    pub error_style: ErrorStyle,

    /// Threads that relay connections [default: one for every two cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Where /metrics, /healthz, /readyz and the status page are served
    #[arg(long, value_name = "HOST:PORT", value_parser = values::listen)]
    #[arg(help_heading = "Monitoring", default_value = DEFAULT_ADMIN_LISTEN)]
    pub admin_listen: String,

    /// The user in the login that health checks begin
    #[arg(long, value_name = "ROLE", value_parser = values::name)]
    #[arg(help_heading = "Monitoring", default_value = "postgres")]
    pub health_user: String,

    /// The database in that login
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    #[arg(help_heading = "Monitoring", default_value = "postgres")]
    pub health_database: String,

    /// Serve the status page
    #[arg(long, help_heading = "Monitoring", switch = true)]
    pub status_page: bool,

    /// The page's password, for requests that are not from and to loopback [default: refuse those]
    #[arg(long, value_name = "PASSWORD", hide_env_values = true)]
    #[arg(help_heading = "Monitoring")]
    pub status_password: Option<String>,

    /// Append a JSON line for each finding to this file, or to stdout
    #[arg(long, value_name = "FILE|-", help_heading = "Monitoring")]
    pub audit_log: Option<PathBuf>,

    /// Rotate that file at this size; four earlier ones are kept
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    #[arg(help_heading = "Monitoring", default_value = "64MiB")]
    pub audit_log_max_size: usize,

    /// Hide the literals and comments of logged statements
    #[arg(long, help_heading = "Monitoring", switch = true)]
    pub redact_literals: bool,

    /// Post new findings and problems to this webhook, such as Slack's or Mattermost's
    #[arg(long, value_name = "URL", help_heading = "Monitoring")]
    #[arg(hide_env_values = true)]
    pub notify_url: Option<String>,

    /// Keep running doctor's checks in this database, with a login that may read its migration history
    #[arg(
        long,
        value_name = "URL",
        help_heading = "The watch",
        hide_env_values = true
    )]
    pub database_url: Option<String>,

    /// Watch each matching database of that server that has a protected schema [default: the URL's]
    #[arg(long, value_name = "GLOB", help_heading = "The watch")]
    pub databases: Option<Databases>,

    /// Time between two looks at a database
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    #[arg(help_heading = "The watch", default_value = "30s")]
    pub watch_interval: Duration,

    /// Compare each with this file, which `doctor --save-baseline` wrote
    #[arg(long, value_name = "FILE", help_heading = "The watch")]
    pub baseline: Option<PathBuf>,

    /// Keep what the watch learns in this directory [default: in memory]
    #[arg(long, value_name = "DIR", help_heading = "The watch")]
    pub state_dir: Option<PathBuf>,

    /// Make a missing backstop a problem
    #[arg(long, help_heading = "The watch", switch = false)]
    pub require_backstop: bool,

    /// Hosts that must reach Postgres through the guard
    #[arg(long, value_name = "HOST[=ALIAS],...", help_heading = "The watch")]
    pub routed: Option<Routes>,

    /// The certificate chain shown to clients, as PEM
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,

    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,

    /// Refuse clients that do not use TLS
    #[arg(long, help_heading = "TLS", switch = false)]
    pub tls_required: bool,

    /// TLS toward Postgres, as in libpq [default: prefer, but disable on this host without
    /// --upstream-ca]
    #[arg(long, value_name = "MODE", help_heading = "TLS", ignore_case = true)]
    upstream_sslmode: Option<SslMode>,

    /// The certificates that Postgres's own is verified against, as PEM
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub upstream_ca: Option<PathBuf>,

    /// Admit clients from these networks only [default: anywhere]
    #[arg(long, value_name = "NETWORKS", value_parser = values::network)]
    #[arg(help_heading = "Access", value_delimiter = ',')]
    pub allow_from: Vec<IpNet>,

    /// Admit remote clients that Postgres lets in without a password
    #[arg(long, help_heading = "Access", switch = false)]
    pub allow_passwordless: bool,

    /// Balancers that begin each connection with a PROXY protocol header
    #[arg(long, value_name = "NETWORKS", value_parser = values::network)]
    #[arg(help_heading = "Access", value_delimiter = ',')]
    pub proxy_protocol_from: Vec<IpNet>,

    /// Client sessions at a time
    #[arg(
        long,
        value_name = "N",
        help_heading = "Limits",
        default_value = "4096"
    )]
    pub max_connections: NonZeroUsize,

    /// The largest message that is judged
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    #[arg(help_heading = "Limits", default_value = "256MiB")]
    pub max_statement_size: usize,

    /// Memory for large statements over all connections [default: 1GiB, or twice the largest]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    #[arg(help_heading = "Limits")]
    max_buffered_size: Option<usize>,

    /// Time to connect to Postgres
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    #[arg(help_heading = "Limits", default_value = "10s")]
    pub connect_timeout: Duration,

    /// Time for a client to log in
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    #[arg(help_heading = "Limits", default_value = "60s")]
    pub auth_timeout: Duration,

    /// Time for a client to finish a message once begun
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    #[arg(help_heading = "Limits", default_value = "120s")]
    pub message_timeout: Duration,

    /// Time for transactions to finish after SIGTERM
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    #[arg(help_heading = "Limits", default_value = "25s")]
    pub drain_timeout: Duration,

    /// Idle time before TCP keepalive probes
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    #[arg(help_heading = "Limits", default_value = "60s")]
    pub tcp_keepalive: Duration,

    /// Cut a connection whose peer takes no data for this long; 0 is never
    #[arg(long, value_name = "TIME", value_parser = values::time_or_zero)]
    #[arg(help_heading = "Limits", default_value = "0")]
    pub tcp_user_timeout: Duration,
}

/// The defaults that depend on something else.
impl Options {
    /// A busier thread finds more to do each time it wakes, and so spends less on a query.
    pub(super) fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.map_or((cores / 2).max(1), NonZeroUsize::get)
    }

    pub(super) fn upstream_sslmode(&self) -> SslMode {
        let default = if self.upstream.is_local() && self.upstream_ca.is_none() {
            SslMode::Disable
        } else {
            SslMode::Prefer
        };
        self.upstream_sslmode.unwrap_or(default)
    }

    pub(super) fn max_buffered_size(&self) -> usize {
        let two_statements = self.max_statement_size.saturating_mul(2);
        self.max_buffered_size
            .unwrap_or(two_statements.max(LEAST_BUFFERED_SIZE))
    }
}

/// A setting that is on or off. Its flag alone turns it on.
trait Switch {
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
            .num_args(0..=1)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[test]
    fn the_default_budget_grows_to_hold_two_of_the_largest_statements() {
        let budget = |size| Options::parse_from(["--max-statement-size", size]).max_buffered_size();
        assert_eq!(budget("1MiB"), 1 << 30);
        assert_eq!(budget("1GiB"), 2 << 30);
    }

    #[test]
    fn tls_is_off_by_default_only_on_this_host_with_no_authority_given() {
        let sslmode = |flags: &[&str]| Options::parse_from(flags).upstream_sslmode();
        assert_eq!(sslmode(&[]), SslMode::Disable);
        assert_eq!(sslmode(&["--upstream=db:5432"]), SslMode::Prefer);
        assert_eq!(sslmode(&["--upstream-ca=ca.pem"]), SslMode::Prefer);
    }
}
