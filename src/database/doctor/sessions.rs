//! Notes on what surrounds the schemas: who is connected, and Realtime's publication.

use super::{Note, NoteKind, peek};
use crate::policy::{
    Policy,
    inventory::Name,
    realtime::{self, CHANGES_PUBLICATION, SERVICE_LOGINS},
};
use tokio_postgres::{Error, Transaction};

/// Postgres does not show one session the settings of another, so the marker cannot tell here
/// which came through a guard. Their addresses are all there is to go by.
pub(super) async fn unguarded(
    transaction: &Transaction<'_>,
    policy: &Policy,
    exempt_roles: &[String],
) -> Result<Vec<Note>, Error> {
    let services: Vec<&str> = policy
        .configured()
        .flat_map(|schema| schema.owner.iter().chain(&schema.exempt_roles))
        .chain(exempt_roles)
        .map(String::as_str)
        .chain(SERVICE_LOGINS)
        .collect();
    let own_application = env!("CARGO_PKG_NAME");
    let sql = peek::at_sessions(transaction, include_str!("sql/sessions.sql")).await?;
    let rows = transaction
        .query(&sql, &[&services, &own_application])
        .await?;
    let mut notes = Vec::new();
    for row in rows {
        let login = Name(row.try_get("login")?).to_string();
        let origins: Vec<&str> = row.try_get("origins")?;
        let sessions = match row.try_get::<_, i64>("sessions")? {
            1 => "1 session".to_owned(),
            count => format!("{count} sessions"),
        };
        let (origin, remedy) = if origins.is_empty() {
            let remedy = "To see where they come from, look as realtime_guard_watch with the backstop \
                          installed, or grant pg_read_all_stats to this login.";
            (String::new(), remedy)
        } else {
            let remedy = "If no guard connects from there, point that client at the guard, and \
                          close the direct way in pg_hba.conf.";
            (format!(" from {}", origins.join(", ")), remedy)
        };
        notes.push(Note {
            kind: NoteKind::Session,
            summary: format!(
                "{login} has {sessions}{origin}, which may not have come through a guard"
            ),
            object: login,
            remedy: remedy.into(),
        });
    }
    Ok(notes)
}

pub(super) fn auditing_guard() -> Note {
    Note {
        kind: NoteKind::Session,
        object: "guard".into(),
        summary: "this connection came through a guard in audit mode, which refuses nothing".into(),
        remedy: "When it reports only statements that you want refused, set its mode to enforce."
            .into(),
    }
}

pub(super) async fn missing_publication(
    transaction: &Transaction<'_>,
    policy: &Policy,
) -> Result<Option<Note>, Error> {
    if policy
        .configured()
        .all(|schema| schema.name != realtime::SCHEMA)
    {
        return Ok(None);
    }
    let query = "select from pg_publication where pubname = $1";
    let found = transaction
        .query_opt(query, &[&CHANGES_PUBLICATION])
        .await?;
    Ok(found.is_none().then(|| Note {
        kind: NoteKind::Publication,
        object: CHANGES_PUBLICATION.into(),
        summary: format!("the publication {CHANGES_PUBLICATION} is missing"),
        remedy: format!(
            "Postgres Changes needs it: run CREATE PUBLICATION {CHANGES_PUBLICATION}, and add your tables."
        ),
    }))
}
