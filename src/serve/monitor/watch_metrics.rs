//! The watch's metrics. They are made afresh for each scrape, because a series is left out where
//! its value is not known, or its database has gone.

use super::registry::{opts, register};
use crate::{
    database::{
        doctor::{Kind, Presence},
        watch::{Database, Status},
    },
    policy::Mode,
};
use prometheus::{IntCounterVec, IntGaugeVec, Registry, Result, proto::MetricFamily};
use std::time::UNIX_EPOCH;
use strum::IntoEnumIterator;

const DATABASE: &str = "database";

pub(super) fn gather(status: &Status) -> Result<Vec<MetricFamily>> {
    let registry = Registry::new();
    let scrape = Scrape::new(&registry)?;
    for (name, database) in status.watched() {
        scrape.looks(name, database)?;
        scrape.problems(name, database)?;
        scrape.backstop(name, database)?;
    }
    if status.failure().is_some() || status.watched().next().is_none() {
        // The databases that are not known have no name, and must still raise the alarm.
        let unknown = Database {
            failed_looks: status.failed_listings,
            ..Database::default()
        };
        scrape.looks("", &unknown)?;
    }
    let mut families = registry.gather();
    for metric in families.iter_mut().flat_map(MetricFamily::mut_metric) {
        let mut labels = metric.take_label();
        labels.retain(|label| !label.value().is_empty());
        metric.set_label(labels);
    }
    Ok(families)
}

struct Scrape {
    up: IntGaugeVec,
    failures: IntCounterVec,
    last_look: IntGaugeVec,
    problems: IntGaugeVec,
    installed: IntGaugeVec,
    enforcing: IntGaugeVec,
    direct_refusals: IntCounterVec,
}

impl Scrape {
    fn new(registry: &Registry) -> Result<Self> {
        let gauge =
            |name, help| register(registry, IntGaugeVec::new(opts(name, help), &[DATABASE]));
        let counter =
            |name, help| register(registry, IntCounterVec::new(opts(name, help), &[DATABASE]));
        let problems = opts("problems", "Problems that the watch found, by kind.");
        Ok(Self {
            up: gauge(
                "watch_up",
                "1 if the watch's latest look at the database succeeded.",
            )?,
            failures: counter(
                "watch_failures_total",
                "Looks that failed or took too long.",
            )?,
            last_look: gauge(
                "watch_last_look_timestamp_seconds",
                "When a look last succeeded, or 0.",
            )?,
            problems: register(registry, IntGaugeVec::new(problems, &[DATABASE, "kind"]))?,
            installed: gauge(
                "backstop_installed",
                "1 if the backstop is in the database, whole or not.",
            )?,
            enforcing: gauge(
                "backstop_enforcing",
                "1 if the backstop enforces, 0 if it is in audit mode or not whole.",
            )?,
            direct_refusals: counter(
                "backstop_direct_refusals_total",
                "The backstop's refusals and warnings on connections that came through no guard.",
            )?,
        })
    }

    fn looks(&self, name: &str, database: &Database) -> Result<()> {
        let last_look = database.last_look.as_ref();
        let since_epoch = last_look.and_then(|look| look.time.duration_since(UNIX_EPOCH).ok());
        set(&self.up, name, database.current().is_some())?;
        set(
            &self.last_look,
            name,
            since_epoch.unwrap_or_default().as_secs() as i64,
        )?;
        count(&self.failures, name, database.failed_looks)
    }

    /// An old look still vouches for its problems, so that their alerts go on firing, but not for
    /// the absence of others.
    fn problems(&self, name: &str, database: &Database) -> Result<()> {
        let gauge = |kind: Kind| {
            self.problems
                .get_metric_with_label_values(&[name, kind.into()])
        };
        if database.current().is_some() {
            for kind in Kind::iter() {
                gauge(kind)?.set(0);
            }
        }
        for problem in database.problems() {
            gauge(problem.kind)?.inc();
        }
        Ok(())
    }

    fn backstop(&self, name: &str, database: &Database) -> Result<()> {
        if let Some(diagnosis) = database.current() {
            set(
                &self.installed,
                name,
                diagnosis.backstop != Presence::Absent,
            )?;
            match diagnosis.backstop {
                Presence::Installed { mode, .. } => {
                    set(&self.enforcing, name, mode == Mode::Enforce)?;
                }
                Presence::Broken { .. } => set(&self.enforcing, name, false)?,
                Presence::Absent | Presence::Unchecked => {}
            }
        }
        let last_look = database.last_look.as_ref();
        match last_look.and_then(|look| look.diagnosis.backstop.direct_refusals()) {
            Some(refusals) => count(&self.direct_refusals, name, refusals),
            None => Ok(()),
        }
    }
}

fn set(gauges: &IntGaugeVec, database: &str, value: impl Into<i64>) -> Result<()> {
    gauges
        .get_metric_with_label_values(&[database])?
        .set(value.into());
    Ok(())
}

fn count(counters: &IntCounterVec, database: &str, value: u64) -> Result<()> {
    counters
        .get_metric_with_label_values(&[database])?
        .inc_by(value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::watch::testing::{database_after, status_of, with_problems};
    use anyhow::anyhow;
    use prometheus::TextEncoder;

    fn series(metric: &str, status: &Status) -> Vec<String> {
        let text = TextEncoder::new().encode_to_string(&gather(status).unwrap());
        let text = text.unwrap();
        let name = format!("realtime_guard_{metric}");
        let series = text.lines().filter_map(|line| line.strip_prefix(&name));
        series.map(String::from).collect()
    }

    #[test]
    fn only_a_current_look_reports_zero_problems() {
        let problems = |database| series("problems", &status_of([("a", database)]));
        let found = || Ok(with_problems(Kind::Owner, &["a", "b"]));
        assert!(problems(database_after([])).is_empty());
        let current = problems(database_after([found()]));
        assert_eq!(current.len(), Kind::iter().count());
        let old = problems(database_after([found(), Err(anyhow!("down"))]));
        assert_eq!(old, [r#"{database="a",kind="owner"} 2"#]);
    }

    #[test]
    fn a_watch_without_databases_is_down() {
        assert_eq!(series("watch_up", &status_of([])), [" 0"]);
    }
}
