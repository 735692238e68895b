//! Events in; metrics, the audit log and the status page out. Knows nothing of the wire.

mod admin;
mod audit;
mod metrics;
mod status;

use crate::{
    protocol::{Mode, Report, Rules},
    sql::Ident,
};
pub(crate) use admin::{Readiness, serve_admin};
use anyhow::Result;
pub(crate) use metrics::{Cause, Slot, Traffic};
use std::{
    fmt,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

/// Who is on a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Client {
    pub role: Ident,
    pub database: Ident,
    pub address: SocketAddr,
}

/// The settings that are shown.
#[derive(Clone, Debug)]
pub(crate) struct Overview {
    pub rules: Rules,
    pub upstream: String,
    pub status_page: bool,
    pub certificate_expiry: Option<Duration>,
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schemas: Vec<&str> = self
            .rules
            .policy
            .configured()
            .map(|schema| schema.name.as_str())
            .collect();
        let mode = match self.rules.mode {
            Mode::Enforce => "enforce",
            Mode::Audit => "audit",
        };
        write!(
            f,
            "protecting {} in {mode} mode",
            if schemas.is_empty() {
                "no schema".into()
            } else {
                schemas.join(", ")
            }
        )
    }
}

pub(crate) struct Monitor {
    metrics: metrics::Metrics,
    audit: audit::Log,
    overview: Mutex<Overview>,
    history: Mutex<status::History>,
    admin_slots: Arc<tokio::sync::Semaphore>,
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

impl Monitor {
    pub(crate) fn new(overview: Overview, audit_log: Option<&Path>) -> Result<Self> {
        let metrics = metrics::Metrics::new()?;
        metrics.describe(&overview);
        let audit = audit::Log::start(audit_log, metrics.audit_lines_lost.clone())?;
        Ok(Self {
            metrics,
            audit,
            overview: Mutex::new(overview),
            history: Mutex::default(),
            admin_slots: Arc::new(tokio::sync::Semaphore::new(admin::MAX_CONNECTIONS)),
        })
    }

    /// A message counts once, under its first finding. The audit log gets every finding.
    pub(crate) fn report(&self, report: Report, client: &Client, application_name: &str) {
        let (
            now,
            Report {
                outcome,
                findings,
                server_pid,
            },
        ) = (SystemTime::now(), report);
        for (index, (finding, statement)) in findings.into_iter().enumerate() {
            let rule = finding.rule;
            let record = audit::Record::new(
                now,
                outcome,
                finding,
                statement,
                client,
                application_name,
                server_pid,
            );
            self.audit.append(&record);
            if index == 0 {
                self.metrics.count(outcome, rule, &record.schema);
                tracing::info!(rule = %record.rule, object = record.object, role = record.role, client = %client.address, "{}", record.outcome);
                lock(&self.history).push(now, rule, record);
            }
        }
    }

    /// `None` for a reload that failed.
    pub(crate) fn reloaded(&self, overview: Option<Overview>) {
        self.metrics.reloaded(overview.is_some());
        if let Some(overview) = overview {
            self.metrics.describe(&overview);
            *lock(&self.overview) = overview;
        }
    }

    pub(crate) fn reopen_audit_log(&self, path: Option<&Path>) -> Result<()> {
        self.audit.reopen(path)
    }

    /// Gives the audit log a moment to be written, before the process ends.
    pub(crate) fn flush(&self) {
        self.audit.flush();
    }
}
