//! The Prometheus metrics. Every label comes from a closed set or from the config.

use super::{Monitor, Overview, lock};
use crate::{
    policy::Rule,
    protocol::{Mode, Outcome},
};
use prometheus::{
    Counter, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, Result, TextEncoder,
    core::Collector,
};
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

/// Why a connection failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Authentication,
    ClientGone,
    Denied,
    Limit,
    Protocol,
    Shutdown,
    Timeout,
    Tls,
    Upstream,
    UpstreamLost,
}

const CAUSES: [(Cause, &str); 10] = [
    (Cause::Authentication, "authentication"),
    (Cause::ClientGone, "client_gone"),
    (Cause::Denied, "denied"),
    (Cause::Limit, "limit"),
    (Cause::Protocol, "protocol"),
    (Cause::Shutdown, "shutdown"),
    (Cause::Timeout, "timeout"),
    (Cause::Tls, "tls"),
    (Cause::Upstream, "upstream_unreachable"),
    (Cause::UpstreamLost, "upstream_lost"),
];

/// What is counted for every message. Each thread has its own, on its own cache line, and a
/// scrape adds them up.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Traffic {
    statements: AtomicU64,
    judging_nanos: AtomicU64,
    client_bytes: AtomicU64,
    server_bytes: AtomicU64,
}

/// Only the owning thread adds, so no locked instruction is needed.
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

impl Traffic {
    pub(crate) fn statements(&self, count: u64) {
        add(&self.statements, count);
    }
    pub(crate) fn judged(&self, time: Duration) {
        add(&self.judging_nanos, time.as_nanos() as u64);
    }
    pub(crate) fn client_sent(&self, bytes: usize) {
        add(&self.client_bytes, bytes as u64);
    }
    pub(crate) fn server_sent(&self, bytes: usize) {
        add(&self.server_bytes, bytes as u64);
    }
}

/// One of the `max_connections` sessions, given back on drop.
#[derive(Debug)]
pub(crate) struct Slot(Arc<AtomicUsize>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub(super) struct Metrics {
    registry: Registry,
    traffic: Mutex<Vec<Arc<Traffic>>>,
    sessions: Arc<AtomicUsize>,
    blocked: IntCounterVec,
    audited: IntCounterVec,
    backstop: IntCounter,
    statements: IntCounter,
    judging: Counter,
    bytes: IntCounterVec,
    open: IntGauge,
    accepted: IntCounter,
    failed: IntCounterVec,
    upstream_errors: IntCounter,
    upstream_up: IntGauge,
    reloads: IntCounterVec,
    reload_succeeded: IntGauge,
    enforcing: IntGauge,
    certificate_expiry: IntGaugeVec,
    pub audit_lines_lost: IntCounter,
}

fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: Result<M>) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub(super) fn new() -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("realtime_guard");
        let counter = |name, help| register(&registry, IntCounter::with_opts(opts(name, help)));
        let counters =
            |name, help, labels| register(&registry, IntCounterVec::new(opts(name, help), labels));
        let gauge = |name, help| register(&registry, IntGauge::with_opts(opts(name, help)));
        let build = opts("build_info", "Always 1, labelled with the version.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build))?.set(1);
        let metrics = Self {
            blocked: counters(
                "blocked_statements_total",
                "Statements refused, by the proxy or the backstop.",
                &["rule", "schema"],
            )?,
            audited: counters(
                "audited_statements_total",
                "Forbidden statements forwarded in audit mode.",
                &["rule", "schema"],
            )?,
            backstop: counter(
                "backstop_refusals_total",
                "Of the refused statements, those that the backstop refused.",
            )?,
            statements: counter(
                "statements_total",
                "Statements in Query messages, and Execute messages.",
            )?,
            judging: register(
                &registry,
                Counter::with_opts(opts(
                    "judging_seconds_total",
                    "Time spent reading and judging client messages.",
                )),
            )?,
            bytes: counters(
                "received_bytes_total",
                "Bytes received after login.",
                &["from"],
            )?,
            open: gauge("connections_open", "Client sessions that are open.")?,
            accepted: counter("connections_accepted_total", "TCP connections accepted.")?,
            failed: counters(
                "connections_failed_total",
                "Connections that were refused or ended early.",
                &["cause"],
            )?,
            upstream_errors: counter(
                "upstream_errors_total",
                "Connections to Postgres that could not be made, or were lost.",
            )?,
            upstream_up: gauge("upstream_up", "Whether Postgres answers.")?,
            reloads: counters("reloads_total", "Reloads of the config.", &["result"])?,
            reload_succeeded: gauge(
                "last_reload_successful",
                "Whether the latest load of the config succeeded.",
            )?,
            enforcing: gauge("enforcing", "1 in enforce mode, 0 in audit mode.")?,
            certificate_expiry: register(
                &registry,
                IntGaugeVec::new(
                    opts(
                        "certificate_expiry_timestamp_seconds",
                        "When the certificate shown to clients expires.",
                    ),
                    &[],
                ),
            )?,
            audit_lines_lost: counter(
                "audit_lines_lost_total",
                "Audit log lines that could not be written.",
            )?,
            traffic: Mutex::default(),
            sessions: Arc::default(),
            registry,
        };
        for (_, cause) in CAUSES {
            metrics.failed.with_label_values(&[cause]);
        }
        for result in ["success", "failure"] {
            metrics.reloads.with_label_values(&[result]);
        }
        metrics.reload_succeeded.set(1);
        Ok(metrics)
    }

    /// Series exist from the start, or `increase()` would miss the first refusal.
    pub(super) fn describe(&self, overview: &Overview) {
        for (rule, schema) in overview.rules.policy.labels() {
            for counters in [&self.blocked, &self.audited] {
                counters.with_label_values(&[rule.name(), schema]);
            }
        }
        self.enforcing
            .set(i64::from(overview.rules.mode == Mode::Enforce));
        self.certificate_expiry.reset();
        if let Some(expiry) = overview.certificate_expiry {
            self.certificate_expiry
                .with_label_values::<&str>(&[])
                .set(expiry.as_secs() as i64);
        }
    }

    pub(super) fn count(&self, outcome: Outcome, rule: Rule, schema: &str) {
        let counters = if outcome == Outcome::Audited {
            &self.audited
        } else {
            &self.blocked
        };
        counters.with_label_values(&[rule.name(), schema]).inc();
        self.backstop
            .inc_by(u64::from(outcome == Outcome::BlockedByBackstop));
    }

    pub(super) fn reloaded(&self, succeeded: bool) {
        self.reloads
            .with_label_values(&[if succeeded { "success" } else { "failure" }])
            .inc();
        self.reload_succeeded.set(i64::from(succeeded));
    }

    /// Sessions open, and statements seen.
    pub(super) fn activity(&self) -> (usize, u64) {
        (
            self.sessions.load(Relaxed),
            lock(&self.traffic)
                .iter()
                .map(|traffic| traffic.statements.load(Relaxed))
                .sum(),
        )
    }

    pub(super) fn render(&self, upstream_up: bool) -> Result<String> {
        let traffic = lock(&self.traffic);
        let total = |counter: fn(&Traffic) -> &AtomicU64| {
            traffic
                .iter()
                .map(|traffic| counter(traffic).load(Relaxed))
                .sum::<u64>()
        };
        let raise =
            |counter: &IntCounter, total: u64| counter.inc_by(total.saturating_sub(counter.get()));
        raise(&self.statements, total(|traffic| &traffic.statements));
        raise(
            &self.bytes.with_label_values(&["client"]),
            total(|traffic| &traffic.client_bytes),
        );
        raise(
            &self.bytes.with_label_values(&["server"]),
            total(|traffic| &traffic.server_bytes),
        );
        self.judging.inc_by(
            (total(|traffic| &traffic.judging_nanos) as f64 / 1e9 - self.judging.get()).max(0.0),
        );
        self.open.set(self.sessions.load(Relaxed) as i64);
        self.upstream_up.set(i64::from(upstream_up));
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

impl Monitor {
    /// Counters for one more thread.
    pub(crate) fn new_traffic(&self) -> Arc<Traffic> {
        let traffic = Arc::<Traffic>::default();
        lock(&self.metrics.traffic).push(traffic.clone());
        traffic
    }

    pub(crate) fn open_slot(&self, limit: usize) -> Option<Slot> {
        let sessions = &self.metrics.sessions;
        sessions
            .fetch_update(Relaxed, Relaxed, |open| (open < limit).then_some(open + 1))
            .ok()
            .map(|_| Slot(sessions.clone()))
    }

    pub(crate) fn connection_accepted(&self) {
        self.metrics.accepted.inc();
    }

    pub(crate) fn connection_failed(&self, cause: Cause) {
        if let Some((_, label)) = CAUSES.iter().find(|(known, _)| *known == cause) {
            self.metrics.failed.with_label_values(&[label]).inc();
        }
        self.metrics.upstream_errors.inc_by(u64::from(matches!(
            cause,
            Cause::Upstream | Cause::UpstreamLost
        )));
    }
}
