//! The Prometheus metrics. Every label comes from a closed set or from the config.

use super::{
    Overview, Vitals, notify,
    record::{Record, Treatment},
    registry::{opts, register},
    traffic::Totals,
    watch_metrics,
};
use crate::policy::Mode;
use prometheus::{
    Counter, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry, Result, TextEncoder,
};
use strum::{AsRefStr, EnumIter, IntoEnumIterator};

/// Why a connection failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Cause {
    Authentication,
    ClientGone,
    Denied,
    Limit,
    Protocol,
    Shutdown,
    Timeout,
    Tls,
    UpstreamUnreachable,
    UpstreamLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Reload {
    Success,
    Failure,
}

pub(super) struct Metrics {
    registry: Registry,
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
    audit_lines_lost: IntCounter,
    notifications: notify::Counters,
}

impl Metrics {
    pub(super) fn new() -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        let counter = |name, help| register(&registry, IntCounter::with_opts(opts(name, help)));
        let counters =
            |name, help, labels| register(&registry, IntCounterVec::new(opts(name, help), labels));
        let gauge = |name, help| register(&registry, IntGauge::with_opts(opts(name, help)));
        let seconds = |name, help| register(&registry, Counter::with_opts(opts(name, help)));
        // With no labels, a vector is a gauge that can be absent.
        let optional_gauge =
            |name, help| register(&registry, IntGaugeVec::new(opts(name, help), &[]));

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
            judging: seconds(
                "judging_seconds_total",
                "Time spent reading and judging client messages.",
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
            certificate_expiry: optional_gauge(
                "certificate_expiry_timestamp_seconds",
                "When the certificate shown to clients expires.",
            )?,
            audit_lines_lost: counter(
                "audit_lines_lost_total",
                "Audit log lines that could not be written.",
            )?,
            notifications: notify::Counters {
                sent: counter("notifications_sent_total", "Messages that notify_url took.")?,
                failed: counter(
                    "notification_failures_total",
                    "Failed requests to notify_url.",
                )?,
                lost: counter("notifications_lost_total", "Messages that were given up.")?,
            },
            registry,
        };
        for cause in Cause::iter() {
            metrics.failed.with_label_values(&[cause]);
        }
        for result in Reload::iter() {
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

    pub(super) fn count_finding(&self, record: &Record) {
        let counters = match record.outcome {
            Treatment::Blocked => &self.blocked,
            Treatment::Audited => &self.audited,
            Treatment::Exempt => return,
        };
        let labels = [record.rule.name(), &record.schema];
        counters.with_label_values(&labels).inc();
        if record.is_from_backstop() && record.outcome == Treatment::Blocked {
            self.backstop.inc();
        }
    }

    pub(super) fn count_connection(&self) {
        self.accepted.inc();
    }

    pub(super) fn count_failure(&self, cause: Cause) {
        self.failed.with_label_values(&[cause]).inc();
        if matches!(cause, Cause::UpstreamUnreachable | Cause::UpstreamLost) {
            self.upstream_errors.inc();
        }
    }

    pub(super) fn count_reload(&self, result: Reload) {
        self.reloads.with_label_values(&[result]).inc();
        self.reload_succeeded
            .set(i64::from(result == Reload::Success));
    }

    pub(super) fn last_reload_failed(&self) -> bool {
        self.reload_succeeded.get() == 0
    }

    pub(super) fn audit_lines_lost(&self) -> IntCounter {
        self.audit_lines_lost.clone()
    }

    pub(super) fn notifications(&self) -> notify::Counters {
        self.notifications.clone()
    }

    /// Catches up with what is counted elsewhere. Scrapes come one at a time, on the main thread.
    pub(super) fn render(&self, vitals: &Vitals, traffic: &Totals) -> Result<String> {
        let bytes_from = |peer| self.bytes.with_label_values(&[peer]);
        raise_to(&self.statements, traffic.statements);
        raise_to(&bytes_from("client"), traffic.client_bytes);
        raise_to(&bytes_from("server"), traffic.server_bytes);
        let uncounted = traffic.judging.as_secs_f64() - self.judging.get();
        self.judging.inc_by(uncounted.max(0.0));
        self.open.set(vitals.sessions as i64);
        self.upstream_up.set(i64::from(vitals.upstream.is_ok()));
        let mut families = self.registry.gather();
        if let Some(status) = &vitals.watch {
            families.extend(watch_metrics::gather(status)?);
        }
        TextEncoder::new().encode_to_string(&families)
    }
}

/// A counter cannot be set.
fn raise_to(counter: &IntCounter, total: u64) {
    counter.inc_by(total.saturating_sub(counter.get()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_keep_their_released_labels() {
        let labels: Vec<String> = Cause::iter().map(|cause| cause.as_ref().into()).collect();
        let released = "authentication client_gone denied limit protocol shutdown timeout tls \
            upstream_unreachable upstream_lost";
        assert_eq!(labels.join(" "), released);
    }
}
