//! Events in; metrics, the audit log and the status page out. Knows nothing of the wire, and
//! decides nothing.

mod access;
mod admin;
mod audit;
mod groups;
pub(crate) mod health;
mod marker_warnings;
mod metrics;
mod notify;
mod recent;
mod record;
mod registry;
mod repeats;
pub(crate) mod report;
mod status;
mod tail;
mod traffic;
mod view;
mod watch_metrics;
mod watch_panel;

use crate::{
    database::watch,
    protocol::{MarkerFault, Report, Rules},
    sql::Ident,
};
pub(crate) use access::Password;
pub(crate) use admin::Admin;
use anyhow::Result;
pub(crate) use audit::AuditLog;
use marker_warnings::MarkerWarnings;
pub(crate) use metrics::Cause;
use metrics::{Metrics, Reload};
use notify::Notifier;
pub(crate) use notify::Webhook;
use recent::Recent;
use record::{Occasion, Record};
use std::{
    fmt,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};
use tail::Tail;
pub(crate) use traffic::Traffic;

/// Where the backstop's findings on direct connections are, which the guard only counts.
const DIRECT_FINDINGS: &str = "Search Postgres's log for \"realtime-guard backstop finding\".";

/// Who is on a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Client {
    pub role: Ident,
    pub database: Ident,
    pub address: SocketAddr,
}

/// How the proxy is at this moment.
pub(crate) struct Vitals {
    pub draining: bool,
    /// Why Postgres does not answer.
    pub upstream: Result<(), String>,
    pub sessions: usize,
    pub watch: Option<watch::Status>,
}

/// The settings that are shown.
#[derive(Clone, Debug)]
pub(crate) struct Overview {
    pub rules: Rules,
    pub upstream: String,
    pub status_page: bool,
    pub status_password: Option<Password>,
    pub certificate_expiry: Option<Duration>,
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schemas = self.rules.policy.configured();
        let mut names: Vec<&str> = schemas.map(|schema| schema.name.as_str()).collect();
        if names.is_empty() {
            names.push("no schema");
        }
        write!(
            f,
            "protecting {} in {} mode",
            names.join(", "),
            self.rules.mode
        )
    }
}

pub(crate) struct Monitor {
    metrics: Metrics,
    traffic: traffic::Threads,
    audit: Arc<audit::Log>,
    notifier: Notifier,
    overview: Mutex<Overview>,
    recent: Mutex<Recent>,
    marker_warnings: Mutex<MarkerWarnings>,
}

/// Nothing here is left half-changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Logs to stderr from a thread of its own, dropping lines rather than waiting for a blocked pipe.
pub(crate) fn start_logging() -> impl Drop {
    let (writer, guard) = tracing_appender::non_blocking::NonBlockingBuilder::default()
        .buffered_lines_limit(4096)
        .finish(std::io::stderr());
    tracing_subscriber::fmt()
        .with_target(false)
        .with_writer(writer)
        .init();
    guard
}

/// A log that can be written but not read is no reason to refuse to start.
fn read_tail(audit_log: &Path) -> Tail {
    Tail::read(audit_log).unwrap_or_else(|error| {
        let path = audit_log.display();
        tracing::warn!("the status page starts empty: cannot read the audit log {path}: {error}");
        Tail::default()
    })
}

/// The recent findings, as the process that wrote the log had them.
fn recall(tail: &Tail, rules: &Rules) -> Recent {
    let now = SystemTime::now();
    let mut recent = Recent::new(now);
    for mut record in tail.records() {
        if rules.redact {
            record.redact();
        }
        recent.push(record, now);
    }
    recent
}

impl Monitor {
    pub(crate) fn new(overview: Overview, audit_log: &AuditLog) -> Result<Self> {
        let metrics = Metrics::new()?;
        metrics.describe(&overview);
        let tail = audit_log.path.as_deref().map(read_tail).unwrap_or_default();
        let recent = recall(&tail, &overview.rules);
        let audit = audit::Log::start(audit_log, metrics.audit_lines_lost())?;
        Ok(Self {
            notifier: Notifier::start(metrics.notifications())?,
            metrics,
            traffic: traffic::Threads::default(),
            audit,
            overview: Mutex::new(overview),
            recent: Mutex::new(recent),
            marker_warnings: Mutex::default(),
        })
    }

    /// Counters for one more thread.
    pub(crate) fn new_traffic(&self) -> Arc<Traffic> {
        self.traffic.add()
    }

    pub(crate) fn connection_accepted(&self) {
        self.metrics.count_connection();
    }

    pub(crate) fn connection_failed(&self, cause: Cause) {
        self.metrics.count_failure(cause);
    }

    /// A message counts once, under its first finding. The page and the log get every finding.
    pub(crate) fn report(&self, report: Report, client: &Client, application_name: &str) {
        let occasion = Occasion {
            time: SystemTime::now(),
            outcome: report.outcome,
            client,
            application_name,
            server_pid: report.server_pid,
        };
        for (index, (finding, evidence)) in report.findings.into_iter().enumerate() {
            let record = Record {
                continuation: report.continues || index > 0,
                ..Record::new(&occasion, finding, evidence)
            };
            if !record.continuation {
                self.metrics.count_finding(&record);
            }
            lock(&self.recent).push(record.clone(), occasion.time);
            self.notifier.add(&record);
            self.audit.append(record);
        }
    }

    pub(crate) fn marker_fault(&self, marker_fault: MarkerFault, client: &Client) {
        if let Some(warning) = lock(&self.marker_warnings).warning(marker_fault, Instant::now()) {
            tracing::warn!(client = %client.address, "{warning}");
        }
    }

    pub(crate) fn reloaded(&self, overview: Overview) {
        self.metrics.count_reload(Reload::Success);
        self.metrics.describe(&overview);
        *lock(&self.overview) = overview;
    }

    pub(crate) fn reload_failed(&self) {
        self.metrics.count_reload(Reload::Failure);
    }

    pub(crate) fn reopen_audit_log(&self, audit_log: &AuditLog) -> Result<()> {
        self.audit.reopen(audit_log)
    }

    pub(crate) fn notify(&self, webhook: Option<Arc<Webhook>>, watch: &Arc<watch::Watch>) {
        self.notifier.configure(webhook, Arc::clone(watch));
    }

    /// Gives the audit log and the notifications a moment, before the process ends.
    pub(crate) fn flush(&self) {
        self.audit.flush();
        self.notifier.flush();
    }

    fn metrics_text(&self, vitals: &Vitals) -> prometheus::Result<String> {
        self.metrics.render(vitals, &self.traffic.totals())
    }

    fn has_status_page(&self) -> bool {
        lock(&self.overview).status_page
    }

    fn status_password(&self) -> Option<Password> {
        lock(&self.overview).status_password
    }
}
