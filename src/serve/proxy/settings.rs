//! What the proxy runs with: its options, and what they lead to. It is built at the start, and
//! again on each reload.

use crate::{
    database::{
        databases::Scope,
        doctor::{Expectation, Invocation},
        watch,
    },
    net::{Upstream, tcp::TcpOptions, tls},
    policy::{Policy, inventory::Baseline},
    protocol::Rules,
    serve::{
        monitor::{AuditLog, Webhook},
        options::{Options, mode_file::ModeFile},
    },
    text,
};
use anyhow::{Context, Result, bail, ensure};
use std::{collections::BTreeSet, path::Path, sync::Arc};

/// What only a restart changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fixed {
    pub listen: BTreeSet<String>,
    pub admin_listen: String,
    pub threads: usize,
    pub max_buffered_size: usize,
}

pub(crate) struct Settings {
    pub(super) options: Options,
    pub(super) fixed: Fixed,
    pub(super) mode_file: Option<ModeFile>,
    pub(super) rules: Rules,
    pub(super) upstream: Upstream,
    pub(super) identity: Option<tls::Identity>,
    pub(super) tcp: TcpOptions,
    pub(super) watch: Option<Arc<watch::Settings>>,
    pub(super) webhook: Option<Arc<Webhook>>,
    /// About the settings themselves, to be logged when they take effect.
    pub(super) warnings: Vec<String>,
}

impl Settings {
    pub(crate) fn new(
        mut options: Options,
        policy: Policy,
        config: Option<&Path>,
        mut warnings: Vec<String>,
    ) -> Result<Self> {
        let mode_file = options.mode_file.as_deref().map(ModeFile::at);
        if let Some(file) = &mode_file {
            options.mode = file.read()?;
        }
        let policy = Arc::new(policy);
        let tcp = tcp(&options)?;
        let watch = watch(&options, &policy, config)?;
        if watch.is_none() {
            let unheeded = asked_of_the_watch(&options);
            warnings
                .extend(unheeded.map(|key| format!("{key} has no effect without database_url")));
        }
        Ok(Self {
            fixed: Fixed {
                listen: options.listen.iter().cloned().collect(),
                admin_listen: options.admin_listen.clone(),
                threads: options.threads(),
                max_buffered_size: options.max_buffered_size(),
            },
            identity: identity(&options)?,
            watch: watch.map(Arc::new),
            webhook: webhook(&options)?.map(Arc::new),
            upstream: upstream(&options, tcp)?,
            rules: Rules {
                policy,
                mode: options.mode,
                error_style: options.error_style,
                max_statement_size: options.max_statement_size,
                redact: options.redact_literals,
            },
            mode_file,
            tcp,
            options,
            warnings,
        })
    }

    pub(super) fn audit_log(&self) -> AuditLog {
        AuditLog {
            path: self.options.audit_log.clone(),
            max_size: self.options.audit_log_max_size as u64,
        }
    }
}

fn tcp(options: &Options) -> Result<TcpOptions> {
    let user_timeout = Some(options.tcp_user_timeout).filter(|time| !time.is_zero());
    ensure!(
        user_timeout.is_none() || cfg!(target_os = "linux"),
        "tcp_user_timeout needs Linux"
    );
    Ok(TcpOptions {
        keepalive: options.tcp_keepalive,
        user_timeout,
    })
}

fn identity(options: &Options) -> Result<Option<tls::Identity>> {
    let (cert, key) = match (&options.tls_cert, &options.tls_key) {
        (Some(cert), Some(key)) => (cert, key),
        (None, None) if options.tls_required => bail!("tls_required needs tls_cert and tls_key"),
        (None, None) => return Ok(None),
        _ => bail!("tls_cert and tls_key must be set together"),
    };
    let identity = tls::Identity::new(&text::read(cert)?, &text::read(key)?)
        .with_context(|| format!("cannot use {} with {}", cert.display(), key.display()))?;
    Ok(Some(identity))
}

fn watch(
    options: &Options,
    policy: &Arc<Policy>,
    config: Option<&Path>,
) -> Result<Option<watch::Settings>> {
    let Some(url) = options
        .database_url
        .as_ref()
        .filter(|url| !url.trim().is_empty())
    else {
        return Ok(None);
    };
    let url = url.parse().context("cannot use database_url")?;
    let baseline = options.baseline.as_deref();
    let state_dir = options.state_dir.as_deref();
    Ok(Some(watch::Settings {
        expectation: Expectation {
            policy: Arc::clone(policy),
            baseline: baseline.map(Baseline::read).transpose()?,
            state_dir: state_dir.map(Path::to_owned),
            require_backstop: options.require_backstop,
            routed: options.routed.clone().unwrap_or_default(),
            mode: Some(options.mode),
            invocation: Invocation::new(Some(&url), config, baseline, state_dir),
        },
        scope: Scope {
            url,
            databases: options.databases.clone(),
        },
        fallbacks: tls::FallbackLog::default(),
        interval: options.watch_interval,
    }))
}

/// The settings in use that promise an alarm.
fn asked_of_the_watch(options: &Options) -> impl Iterator<Item = &'static str> {
    let settings = [
        ("databases", options.databases.is_some()),
        ("require_backstop", options.require_backstop),
        ("routed", options.routed.is_some()),
    ];
    (settings.into_iter()).filter_map(|(key, is_set)| is_set.then_some(key))
}

fn webhook(options: &Options) -> Result<Option<Webhook>> {
    let url = options.notify_url.as_deref();
    let url = url.filter(|url| !url.trim().is_empty());
    url.map(Webhook::new).transpose()
}

fn upstream(options: &Options, tcp: TcpOptions) -> Result<Upstream> {
    Upstream::new(
        options.upstream.clone(),
        options.upstream_sslmode(),
        options.upstream_ca.clone(),
        options.connect_timeout,
        tcp,
    )
}
