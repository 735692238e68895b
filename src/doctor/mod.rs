//! Looks at a database as it is, and says what is wrong with its protected schemas.

mod backstop;
mod catalog;
mod command;
mod compare;
mod level;
mod problem;
mod repair;
mod report;
mod schemas;
mod sessions;
mod wording;

use crate::{
    database,
    inventory::{Baseline, Name},
    policy::Policy,
    sql::Ident,
};
use anyhow::Result;
use catalog::Catalog;
pub(crate) use command::Command;
pub(crate) use problem::{Damage, Diagnosis, Grant, Kind, Note, NoteKind, Presence, Problem};
use std::sync::Arc;
use tokio_postgres::{Client, IsolationLevel, Transaction};

/// What a healthy database is like.
#[derive(Clone, Debug)]
pub(crate) struct Expectation {
    pub policy: Arc<Policy>,
    /// For the schemas that it holds, it takes the place of the built-in reference.
    pub baseline: Option<Baseline>,
}

/// One look. It changes nothing, and leaves the session as it was.
pub(crate) async fn examine(client: &mut Client, expectation: &Expectation) -> Result<Diagnosis> {
    let mut transaction = begin(client).await?;
    let mut diagnosis = schemas::examine(&Catalog(&transaction), expectation).await?;
    examine_protection(&mut transaction, &expectation.policy, &mut diagnosis).await?;
    transaction.rollback().await.map_err(database::explain)?;
    Ok(diagnosis)
}

/// The backstop, and what surrounds the schemas.
async fn examine_protection(
    transaction: &mut Transaction<'_>,
    policy: &Policy,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let exempt_roles = backstop::examine(transaction, policy, diagnosis).await?;
    let sessions = sessions::unguarded(transaction, policy, &exempt_roles).await;
    diagnosis.notes.extend(sessions.map_err(database::explain)?);
    let publication = sessions::missing_publication(transaction, policy).await;
    diagnosis
        .notes
        .extend(publication.map_err(database::explain)?);
    let exemptions = exemptions(transaction, policy).await;
    diagnosis
        .notes
        .extend(exemptions.map_err(database::explain)?);
    Ok(())
}

/// A pattern that is meant for shadow databases may match a real one.
async fn exemptions(
    transaction: &Transaction<'_>,
    policy: &Policy,
) -> Result<Vec<Note>, tokio_postgres::Error> {
    let row = transaction
        .query_one("select current_database()", &[])
        .await?;
    let database = Ident::new(row.try_get::<_, &str>(0)?);
    let open = policy
        .configured()
        .filter(|schema| schema.exempts_database(&database));
    let notes = open.map(|schema| Note {
        kind: NoteKind::Exempt,
        object: Name(&schema.name).to_string(),
        summary: format!(
            "schema {} is not protected in this database",
            Name(&schema.name)
        ),
        remedy: "Unless this is a shadow database, narrow the schema's exempt_databases.".into(),
    });
    Ok(notes.collect())
}

/// The protected schemas as they are now.
async fn take_baseline(client: &mut Client, policy: &Policy) -> Result<Baseline> {
    let transaction = begin(client).await?;
    let baseline = schemas::baseline(&Catalog(&transaction), policy).await?;
    transaction.rollback().await.map_err(database::explain)?;
    Ok(baseline)
}

/// The settings make the server print names and expressions the same way for every login.
async fn begin(client: &mut Client) -> Result<Transaction<'_>> {
    let transaction = client
        .build_transaction()
        .isolation_level(IsolationLevel::RepeatableRead)
        .read_only(true)
        .start()
        .await
        .map_err(database::explain)?;
    transaction
        .batch_execute(include_str!("sql/settings.sql"))
        .await
        .map_err(database::explain)?;
    Ok(transaction)
}
