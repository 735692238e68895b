//! The watch's metrics. They are made afresh for each scrape, because a series is left out where
//! its value is not known.

use super::registry::{opts, register};
use crate::database::{
    doctor::{Diagnosis, Kind, Presence},
    watch::Status,
};
use prometheus::{IntCounter, IntGauge, IntGaugeVec, Registry, Result, proto::MetricFamily};
use std::time::UNIX_EPOCH;
use strum::IntoEnumIterator;

pub(super) fn gather(status: &Status) -> Result<Vec<MetricFamily>> {
    let scrape = Scrape::default();
    let current = status.current();
    scrape.gauge(
        "watch_up",
        "1 if the watch's latest look at the database succeeded.",
        i64::from(current.is_some()),
    )?;
    scrape.counter(
        "watch_failures_total",
        "Looks that failed or took too long.",
        status.failed_looks,
    )?;
    let last_look = status.last_look.as_ref();
    let since_epoch = last_look.and_then(|look| look.time.duration_since(UNIX_EPOCH).ok());
    scrape.gauge(
        "watch_last_look_timestamp_seconds",
        "When a look last succeeded, or 0.",
        since_epoch.unwrap_or_default().as_secs() as i64,
    )?;
    if let Some(look) = last_look {
        scrape.problems(&look.diagnosis, current.is_some())?;
        scrape.direct_refusals(look.diagnosis.backstop)?;
    }
    if let Some(diagnosis) = current {
        scrape.gauge(
            "backstop_installed",
            "1 if the backstop is in the watched database, whole or not.",
            i64::from(diagnosis.backstop != Presence::Absent),
        )?;
    }
    Ok(scrape.0.gather())
}

#[derive(Default)]
struct Scrape(Registry);

impl Scrape {
    fn gauge(&self, name: &str, help: &str, value: i64) -> Result<()> {
        register(&self.0, IntGauge::with_opts(opts(name, help)))?.set(value);
        Ok(())
    }

    fn counter(&self, name: &str, help: &str, value: u64) -> Result<()> {
        register(&self.0, IntCounter::with_opts(opts(name, help)))?.inc_by(value);
        Ok(())
    }

    /// An old look still vouches for its problems, so that their alerts go on firing, but not for
    /// the absence of others.
    fn problems(&self, diagnosis: &Diagnosis, is_current: bool) -> Result<()> {
        let opts = opts("problems", "Problems that the watch found, by kind.");
        let gauges = register(&self.0, IntGaugeVec::new(opts, &["kind"]))?;
        let gauge = |kind: Kind| gauges.get_metric_with_label_values(&[<&str>::from(kind)]);
        if is_current {
            for kind in Kind::iter() {
                gauge(kind)?.set(0);
            }
        }
        for problem in &diagnosis.problems {
            gauge(problem.kind)?.inc();
        }
        Ok(())
    }

    fn direct_refusals(&self, backstop: Presence) -> Result<()> {
        let Presence::Installed {
            direct_refusals: Some(count),
            ..
        } = backstop
        else {
            return Ok(());
        };
        self.counter(
            "backstop_direct_refusals_total",
            "The backstop's refusals and warnings on connections that came through no guard.",
            count,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::watch::testing::{status_after, with_problems};
    use anyhow::anyhow;
    use prometheus::TextEncoder;

    fn problem_series(status: &Status) -> Vec<String> {
        let text = TextEncoder::new().encode_to_string(&gather(status).unwrap());
        let text = text.unwrap();
        let series = text.lines();
        let series = series.filter_map(|line| line.strip_prefix("realtime_guard_problems"));
        series.map(String::from).collect()
    }

    #[test]
    fn only_a_current_look_reports_zero_problems() {
        let found = || Ok(with_problems(Kind::Owner, &["a", "b"]));
        assert!(problem_series(&status_after([])).is_empty());
        let current = problem_series(&status_after([found()]));
        assert_eq!(current.len(), Kind::iter().count());
        let old = problem_series(&status_after([found(), Err(anyhow!("down"))]));
        assert_eq!(old, [r#"{kind="owner"} 2"#]);
    }
}
