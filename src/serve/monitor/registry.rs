//! How every metric is named and registered.

use prometheus::{Opts, Registry, Result, core::Collector};

pub(super) fn opts(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("realtime_guard")
}

pub(super) fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: Result<M>,
) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
