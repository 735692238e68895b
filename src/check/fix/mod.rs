//! `--fix` and `--diff`: decides what to cut out of each source, then does it or shows it.

mod cut;
mod diff;
mod lines;
mod needed;
mod plan;
mod rewrite;
mod staging;
#[cfg(test)]
mod tests;
mod triage;
mod words;

use super::source::Source;
use crate::policy::Policy;
use anyhow::Result;
pub(super) use diff::diff;
pub(super) use plan::Edits;
pub(super) use rewrite::apply;
use std::sync::Arc;
pub(crate) use triage::Fix;
use triage::Fixes;
pub(super) use triage::Triage;

/// A plan for each source, in order, with the fixes up to `reach`. Every source is read before any
/// is changed.
pub(super) fn plan(policy: &Arc<Policy>, sources: &mut [Source], reach: Fix) -> Result<Vec<Edits>> {
    for source in &mut *sources {
        source.make_rereadable()?;
    }
    let mut triage = Triage::new(policy);
    let mut plans = sources
        .iter()
        .map(|source| Edits::of(policy, &mut triage, source, reach))
        .collect::<Result<Vec<_>>>()?;
    let needed = needed::objects(policy, sources, &plans)?;
    for plan in &mut plans {
        plan.spare(&needed);
    }
    Ok(plans)
}
