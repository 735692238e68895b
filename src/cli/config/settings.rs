//! Turns options into what `serve` runs with: a flag, or else the file's key, or else the default.

use super::{
    Flags, Options, defaults, read_text,
    values::{Listen, Name, Network, Size, Time},
};
use crate::{
    database::{doctor::Expectation, watch},
    net::{Upstream, tcp::TcpOptions, tls},
    policy::inventory::Baseline,
    protocol::Rules,
    serve::proxy::{Fixed, HealthLogin, Settings},
};
use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use std::{sync::Arc, time::Duration};

/// Picks one option.
type Field<T> = fn(&Options) -> &Option<T>;

/// The options that were given.
struct Given<'a> {
    /// With the environment already under them.
    flags: &'a Options,
    file: Options,
}

pub(crate) fn settings(flags: &Flags, file: Options) -> Result<Settings> {
    let warnings = flags.overriding(&file)?;
    let given = Given {
        flags: &flags.options,
        file,
    };
    let identity = given.identity()?;
    let tls_required = given.or(|o| &o.tls_required, defaults::TLS_REQUIRED);
    ensure!(
        !tls_required || identity.is_some(),
        "tls_required needs tls_cert and tls_key"
    );
    let tcp = TcpOptions {
        keepalive: given.time(|o| &o.tcp_keepalive, defaults::TCP_KEEPALIVE),
        user_timeout: given.get(|o| &o.tcp_user_timeout).and_then(|time| time.0),
    };
    ensure!(
        tcp.user_timeout.is_none() || cfg!(target_os = "linux"),
        "tcp_user_timeout needs Linux"
    );
    let max_connections = given.get(|o| &o.max_connections);
    let rules = given.rules();
    Ok(Settings {
        fixed: given.fixed(Size(rules.max_statement_size)),
        watch: given.watch(&rules)?.map(Arc::new),
        rules,
        upstream: given.upstream(tcp)?,
        health_login: HealthLogin {
            user: given.name(|o| &o.health_user, defaults::HEALTH_USER),
            database: given.name(|o| &o.health_database, defaults::HEALTH_DATABASE),
        },
        identity,
        tls_required,
        allow_from: given.networks(|o| &o.allow_from),
        allow_passwordless: given.or(|o| &o.allow_passwordless, defaults::ALLOW_PASSWORDLESS),
        proxy_protocol_from: given.networks(|o| &o.proxy_protocol_from),
        max_connections: max_connections.map_or(defaults::MAX_CONNECTIONS, usize::from),
        auth_timeout: given.time(|o| &o.auth_timeout, defaults::AUTH_TIMEOUT),
        message_timeout: given.time(|o| &o.message_timeout, defaults::MESSAGE_TIMEOUT),
        drain_timeout: given.time(|o| &o.drain_timeout, defaults::DRAIN_TIMEOUT),
        tcp,
        audit_log: given.get(|o| &o.audit_log),
        status_page: given.or(|o| &o.status_page, defaults::STATUS_PAGE),
        warnings,
    })
}

impl Given<'_> {
    fn get<T: Clone>(&self, field: Field<T>) -> Option<T> {
        let flag = field(self.flags).as_ref();
        flag.or(field(&self.file).as_ref()).cloned()
    }

    fn or<T: Clone>(&self, field: Field<T>, default: T) -> T {
        self.get(field).unwrap_or(default)
    }

    fn time(&self, field: Field<Time>, default: Time) -> Duration {
        self.or(field, default).0
    }

    fn size(&self, field: Field<Size>, default: Size) -> usize {
        self.or(field, default).0
    }

    fn listen(&self, field: Field<Listen>, default: &str) -> String {
        self.or(field, Listen(default.into())).0
    }

    fn name(&self, field: Field<Name>, default: &str) -> String {
        self.or(field, Name(default.into())).0
    }

    fn networks(&self, field: Field<Vec<Network>>) -> Vec<IpNet> {
        let networks = self.get(field).unwrap_or_default();
        networks.into_iter().map(|network| network.0).collect()
    }

    fn fixed(&self, max_statement_size: Size) -> Fixed {
        let max_buffered_size = defaults::max_buffered_size(max_statement_size);
        Fixed {
            listen: self.listen(|o| &o.listen, defaults::LISTEN),
            admin_listen: self.listen(|o| &o.admin_listen, defaults::ADMIN_LISTEN),
            threads: self.or(|o| &o.threads, defaults::threads()).get(),
            max_buffered_size: self.size(|o| &o.max_buffered_size, max_buffered_size),
        }
    }

    fn rules(&self) -> Rules {
        Rules {
            policy: Arc::new(self.file.policy()),
            mode: self.get(|o| &o.mode).unwrap_or_default(),
            error_style: self.get(|o| &o.error_style).unwrap_or_default(),
            max_statement_size: self.size(|o| &o.max_statement_size, defaults::MAX_STATEMENT_SIZE),
            redact: self.or(|o| &o.redact_literals, defaults::REDACT_LITERALS),
        }
    }

    fn watch(&self, rules: &Rules) -> Result<Option<watch::Settings>> {
        let Some(url) = self.flags.database_url().or(self.file.database_url()) else {
            return Ok(None);
        };
        let baseline = self.get(|o| &o.baseline);
        Ok(Some(watch::Settings {
            url: url.to_url().context("cannot use database_url")?,
            fallbacks: tls::FallbackLog::default(),
            interval: self.time(|o| &o.watch_interval, defaults::WATCH_INTERVAL),
            expectation: Expectation {
                policy: Arc::clone(&rules.policy),
                baseline: baseline.as_deref().map(Baseline::read).transpose()?,
            },
        }))
    }

    fn identity(&self) -> Result<Option<tls::Identity>> {
        let (cert, key) = match (self.get(|o| &o.tls_cert), self.get(|o| &o.tls_key)) {
            (Some(cert), Some(key)) => (cert, key),
            (None, None) => return Ok(None),
            _ => bail!("tls_cert and tls_key must be set together"),
        };
        let identity = tls::Identity::new(&read_text(&cert)?, &read_text(&key)?)
            .with_context(|| format!("cannot use {} with {}", cert.display(), key.display()))?;
        Ok(Some(identity))
    }

    fn upstream(&self, tcp: TcpOptions) -> Result<Upstream> {
        let address = self.or(|o| &o.upstream, defaults::upstream());
        let sslmode = self.or(
            |o| &o.upstream_sslmode,
            defaults::upstream_sslmode(&address),
        );
        let authorities = self.get(|o| &o.upstream_ca);
        let timeout = self.time(|o| &o.connect_timeout, defaults::CONNECT_TIMEOUT);
        Upstream::new(address, sslmode, authorities, timeout, tcp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Flags are written as TOML too, which keeps the test's environment out of it.
    fn load(flags: &str, file: &str) -> Result<Settings> {
        let flags: Options = toml::from_str(flags)?;
        settings(&flags.into(), toml::from_str(file)?)
    }

    #[test]
    fn a_flag_overrides_the_file_which_overrides_the_default() {
        let file = "auth_timeout = '2s'\ndrain_timeout = '3s'";
        let settings = load("auth_timeout = '1s'", file).unwrap();
        assert_eq!(settings.auth_timeout.as_secs(), 1);
        assert_eq!(settings.drain_timeout.as_secs(), 3);
        assert_eq!(settings.message_timeout, defaults::MESSAGE_TIMEOUT.0);
    }

    #[test]
    fn a_list_in_a_flag_replaces_the_files() {
        let settings = load("allow_from = ['::1']", "allow_from = ['10.0.0.0/8']").unwrap();
        assert_eq!(settings.allow_from, ["::1/128".parse().unwrap()]);
    }

    #[test]
    fn the_default_budget_grows_to_hold_two_of_the_largest_statements() {
        let budget = |file| load("", file).unwrap().fixed.max_buffered_size;
        assert_eq!(budget("max_statement_size = '1MiB'"), 1 << 30);
        assert_eq!(budget("max_statement_size = '1GiB'"), 2 << 30);
    }

    #[test]
    fn a_certificate_without_its_key_is_refused() {
        let error = load("tls_cert = 'guard.pem'", "").err().unwrap();
        assert_eq!(
            error.to_string(),
            "tls_cert and tls_key must be set together"
        );
    }
}
