//! Looks at a database as it is, and says what is wrong with its protected schemas.

mod accept;
mod backstop;
mod catalog;
mod command;
mod compare;
mod exemption;
mod facts;
mod invocation;
mod lapses;
mod level;
mod look;
mod neighbours;
mod peek;
mod problem;
mod repair;
mod report;
mod routes;
mod schemas;
mod service;
mod sessions;
mod standard;
mod state;
mod wording;

use crate::{
    database::client,
    policy::{Mode, Policy, inventory::Baseline},
};
use anyhow::Result;
use catalog::Catalog;
pub(crate) use command::Command;
pub(crate) use invocation::Invocation;
pub(crate) use look::{Look, Past, watch};
pub(crate) use problem::{
    Attachment, Cure, Damage, Diagnosis, Grant, Kind, Note, NoteKind, Presence, Problem, Proof,
};
pub(crate) use routes::Routes;
use state::StateFile;
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};
use tokio_postgres::{Client, IsolationLevel, Transaction};

/// What a healthy database is like, and how this run was told.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expectation {
    pub policy: Arc<Policy>,
    /// For the schemas that it holds, it takes the place of the built-in facts and the state.
    pub baseline: Option<Baseline>,
    pub state_dir: Option<PathBuf>,
    pub require_backstop: bool,
    pub routed: Routes,
    /// The proxy's, where that is known.
    pub mode: Option<Mode>,
    pub invocation: Invocation,
}

impl Expectation {
    pub(crate) fn has_state_of(&self, database: &str) -> bool {
        let directory = self.state_dir.as_ref();
        directory.is_some_and(|it| StateFile::new(it, database).exists())
    }
}

/// The backstop, and what surrounds the schemas.
async fn examine_protection(
    transaction: &mut Transaction<'_>,
    expectation: &Expectation,
    look: &mut Look,
) -> Result<()> {
    let policy = &expectation.policy;
    let diagnosis = &mut look.diagnosis;
    let on_the_way = lapses::mode_of_guard(transaction)
        .await
        .map_err(client::explain)?;
    let proxy_mode = on_the_way.or(expectation.mode);
    service::examine(&Catalog(transaction), policy, diagnosis).await?;
    let exempt_roles = backstop::examine(transaction, policy, proxy_mode, diagnosis).await?;
    lapses::missing_backstop(expectation, proxy_mode, &mut look.memory, diagnosis);
    let open = lapses::open_exemptions(transaction, policy).await;
    diagnosis.problems.extend(open.map_err(client::explain)?);
    let sessions = sessions::unguarded(transaction, policy, &exempt_roles).await;
    diagnosis.notes.extend(sessions.map_err(client::explain)?);
    diagnosis
        .notes
        .extend((on_the_way == Some(Mode::Audit)).then(sessions::auditing_guard));
    let publication = sessions::missing_publication(transaction, policy).await;
    diagnosis
        .notes
        .extend(publication.map_err(client::explain)?);
    let exemptions = exemption::examine(transaction, policy).await;
    diagnosis
        .problems
        .extend(exemptions.map_err(client::explain)?);
    // Much damage must not push a gap in the protection out of sight.
    diagnosis.problems.sort_by_key(|it| it.kind.is_damage());
    Ok(())
}

/// The protected schemas as they are now.
async fn take_baseline(client: &mut Client, policy: &Policy) -> Result<Baseline> {
    let transaction = begin(client).await?;
    let mut found = BTreeMap::new();
    for schema in policy.configured() {
        let name = &schema.name;
        found.extend((Catalog(&transaction).schema(name).await?).map(|it| (name.clone(), it)));
    }
    transaction.rollback().await.map_err(client::explain)?;
    schemas::whole(policy, &found)
}

/// The settings make the server print names and expressions the same way for every login.
async fn begin(client: &mut Client) -> Result<Transaction<'_>> {
    let transaction = client
        .build_transaction()
        .isolation_level(IsolationLevel::RepeatableRead)
        .read_only(true)
        .start()
        .await
        .map_err(client::explain)?;
    transaction
        .batch_execute(include_str!("sql/settings.sql"))
        .await
        .map_err(client::explain)?;
    Ok(transaction)
}
