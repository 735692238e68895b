//! One look: a function of a connection, what is expected, and what is remembered of that database.

use super::{
    Diagnosis, Expectation, begin,
    catalog::{Catalog, Found},
    examine_protection, routes, schemas,
    state::{Memory, StateFile, Store},
};
use crate::{
    database::{
        client,
        databases::{Target, has_protected_schema},
    },
    policy::Policy,
};
use anyhow::{Result, bail};
use std::{collections::BTreeMap, time::Duration};
use tokio_postgres::{
    Client,
    error::{DbError, SqlState},
};

/// How often a look starts over because a migration ran meanwhile, and the pause before it does.
const ATTEMPTS: usize = 8;
const PAUSE: Duration = Duration::from_millis(250);

/// Who looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Looker {
    /// Keeps nothing of what it learns.
    Doctor,
    Watch,
}

#[derive(Default)]
pub(crate) struct Look {
    pub diagnosis: Diagnosis,
    /// In words, what has come with migrations since the last look.
    pub learned: Vec<String>,
    /// Why the state file is not to be relied on.
    pub warnings: Vec<String>,
    pub(super) memory: Memory,
    /// The protected schemas that exist.
    pub(super) schemas: BTreeMap<String, Found>,
}

/// What earlier looks at one database have left.
#[derive(Default)]
pub(crate) struct Past {
    store: Store,
    /// The store remembers no schema that a baseline holds, or that the login cannot read whole.
    was_examined: bool,
}

impl Past {
    fn load(&mut self, file: &StateFile, policy: &Policy) -> Result<()> {
        let remembered = self.remembers(policy);
        self.store.load(file)?;
        if remembered && !self.remembers(policy) {
            // `--accept` has taken the loss of its schemas for deliberate.
            self.was_examined = false;
        }
        Ok(())
    }

    fn remembers(&self, policy: &Policy) -> bool {
        let memory = self.store.memory();
        let mut schemas = policy.configured();
        memory.has_seen_backstop || schemas.any(|it| memory.schemas.contains_key(&it.name))
    }
}

/// A look of the watch's, which keeps what it learns in `past`.
pub(crate) async fn watch(
    client: &mut Client,
    target: &Target,
    expectation: &Expectation,
    past: &mut Past,
) -> Result<Option<Look>> {
    with_state(client, target, expectation, past, Looker::Watch).await
}

/// A look of `doctor`'s.
pub(super) async fn once(
    client: &mut Client,
    target: &Target,
    expectation: &Expectation,
) -> Result<Option<Look>> {
    let mut past = Past::default();
    with_state(client, target, expectation, &mut past, Looker::Doctor).await
}

/// `None` for a matching database that has no protected schema, and is not known to have had one.
///
/// A state file that cannot be used is a note: it must not stop the rest from being checked.
async fn with_state(
    client: &mut Client,
    target: &Target,
    expectation: &Expectation,
    past: &mut Past,
    looker: Looker,
) -> Result<Option<Look>> {
    let policy = &expectation.policy;
    let file = state_file(client, expectation).await?;
    let mut outcome = file.as_ref().map_or(Ok(()), |file| past.load(file, policy));
    let is_known = past.was_examined || past.remembers(policy);
    if target.is_matched
        && !is_known
        && !has_protected_schema(&begin(client).await?, policy).await?
    {
        return Ok(None);
    }
    let store = &mut past.store;
    let mut look = examine(client, expectation, store.memory(), looker).await?;
    if !is_known {
        look.diagnosis = look.diagnosis.unless_in_doubt()?;
    }
    past.was_examined = true;
    if looker == Looker::Watch {
        store.remember(look.memory.clone());
        if let Some(file) = &file {
            outcome = outcome.and_then(|()| store.save(file).map(drop));
        }
    }
    if let Some(file) = file {
        // A schema that a baseline holds is in neither memory.
        let lacks_state = store.memory().schemas.is_empty() && !look.memory.schemas.is_empty();
        let unusable = match outcome {
            Ok(()) => lacks_state.then(|| file.note_on_absence()),
            Err(error) => Some(file.note_on(&error)),
        };
        for note in unusable.into_iter().chain(file.note_on_damage()) {
            look.warnings.push(note.summary.clone());
            look.diagnosis.notes.push(note);
        }
    }
    routes::examine(client, &expectation.routed, &mut look.diagnosis).await?;
    let invocation = expectation.invocation.narrowed_to(target);
    invocation.complete(&mut look);
    Ok(Some(look))
}

pub(super) async fn state_file(
    client: &mut Client,
    expectation: &Expectation,
) -> Result<Option<StateFile>> {
    let Some(directory) = &expectation.state_dir else {
        return Ok(None);
    };
    let row = begin(client)
        .await?
        .query_one("select current_database()", &[])
        .await
        .map_err(client::explain)?;
    Ok(Some(StateFile::new(directory, row.try_get(0)?)))
}

/// It changes nothing, and leaves the session as it was.
pub(super) async fn examine(
    client: &mut Client,
    expectation: &Expectation,
    memory: &Memory,
    looker: Looker,
) -> Result<Look> {
    for attempt in 1..=ATTEMPTS {
        match examine_once(client, expectation, memory, looker).await {
            Ok(look) if !has_migrated_since(client, &look).await? => return Ok(look),
            Err(error) if attempt == ATTEMPTS || !is_of_vanished_object(&error) => {
                return Err(error);
            }
            _ => tokio::time::sleep(PAUSE).await,
        }
    }
    bail!("migrations are running; look again when they have ended")
}

async fn examine_once(
    client: &mut Client,
    expectation: &Expectation,
    memory: &Memory,
    looker: Looker,
) -> Result<Look> {
    let mut transaction = begin(client).await?;
    let catalog = Catalog(&transaction);
    let mut look = schemas::examine(&catalog, expectation, memory, looker).await?;
    examine_protection(&mut transaction, expectation, &mut look).await?;
    transaction.rollback().await.map_err(client::explain)?;
    Ok(look)
}

/// Asked to print an object that was dropped after the snapshot, Postgres fails with "cache lookup
/// failed", an internal error.
fn is_of_vanished_object(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<DbError>().map(DbError::code);
    matches!(
        code,
        Some(&SqlState::INTERNAL_ERROR | &SqlState::UNDEFINED_TABLE)
    )
}

/// Postgres prints definitions from the catalog as it is, not from the transaction's snapshot. So a
/// migration that commits during a look shows its changes, but not its row in the history.
async fn has_migrated_since(client: &mut Client, look: &Look) -> Result<bool> {
    let transaction = begin(client).await?;
    let mut has_migrated = false;
    for (name, found) in &look.schemas {
        if let Some(before) = found.history.versions() {
            let (now, _) = Catalog(&transaction).history(name).await?;
            has_migrated |= now.versions() != Some(before);
        }
    }
    transaction.rollback().await.map_err(client::explain)?;
    Ok(has_migrated)
}
