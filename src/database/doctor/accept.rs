//! Takes a database's schemas as they are for healthy: in its state file, or in a baseline.

use super::{
    Expectation, Look, Problem,
    lapses::BACKSTOP_GONE,
    look::{self, Looker},
    schemas,
    state::{self, Memory, Store},
    wording,
};
use crate::{database::databases::Target, policy::inventory::Baseline, text::printable};
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use tokio_postgres::Client;

pub(super) const NEEDS_STATE: &str = "--accept needs --state-dir, or state_dir in the config";

/// Fails if it would hide a problem, unless that `is_accepted`.
pub(super) async fn healthy_baseline(
    client: &mut Client,
    target: &Target,
    mut expectation: Expectation,
    is_accepted: bool,
) -> Result<Baseline> {
    // The baseline in use knows of problems only in schemas whose history has not grown since.
    if let Some(earlier) = &mut expectation.baseline {
        let now = super::take_baseline(client, &expectation.policy).await?;
        earlier.schemas.retain(|name, earlier| {
            let now = now.schemas.get(name);
            match (
                now.and_then(|it| it.migrations.as_ref()),
                &earlier.migrations,
            ) {
                (Some(now), Some(earlier)) => now.is_subset(earlier),
                (now, _) => now.is_none(),
            }
        });
    }
    let look = look::once(client, target, &expectation)
        .await?
        .unwrap_or_default();
    let baseline = schemas::whole(&expectation.policy, &look.schemas)?;
    let problems: Vec<_> = adoptable(&look).map(|it| printable(&it.summary)).collect();
    ensure!(
        problems.is_empty() || is_accepted,
        "it would pass these problems for healthy: {}. Repair them first, or add --accept",
        wording::list(&problems)
    );
    Ok(baseline)
}

fn adoptable(look: &Look) -> impl Iterator<Item = &Problem> {
    let problems = look.diagnosis.problems.iter();
    problems.filter(|it| state::can_accept(&it.damage))
}

/// Writes the schemas as they are to the state file, and lists the problems that this ends.
pub(super) async fn in_state(
    client: &mut Client,
    target: &Target,
    expectation: &Expectation,
) -> Result<()> {
    let file = look::state_file(client, expectation).await?;
    let file = file.context(NEEDS_STATE)?;
    // A baseline stays as it is, and so do its problems.
    let expectation = Expectation {
        baseline: None,
        ..expectation.clone()
    };
    let mut store = Store::default();
    loop {
        store.load(&file).with_context(|| file.failure())?;
        let look = look::examine(client, &expectation, store.memory(), Looker::Doctor).await?;
        let mut memory = store.memory().clone();
        if target.is_matched && look.schemas.is_empty() {
            // From now on it is passed over.
            memory = Memory::default();
        } else {
            let healthy = schemas::whole(&expectation.policy, &look.schemas)?;
            memory.accept(healthy.schemas, look.diagnosis.backstop);
        }
        let mut accepted = Vec::new();
        if memory != *store.memory() {
            accepted.extend(adoptable(&look).map(|it| it.summary.as_str()));
        }
        if store.memory().has_seen_backstop && !memory.has_seen_backstop {
            accepted.push(BACKSTOP_GONE);
        }
        store.remember(memory);
        if store.save(&file).with_context(|| file.failure())? {
            for summary in accepted {
                let summary = target.prefix() + summary;
                writeln!(io::stderr(), "Accepted: {}", printable(&summary))?;
            }
            return Ok(());
        }
    }
}
