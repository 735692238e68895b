//! Protection that has lapsed, although every part that is there may be whole.

use super::{
    Damage, Diagnosis, Expectation, Kind, NoteKind, Presence, Problem, backstop, state::Memory,
};
use crate::policy::{Mode, Policy, backstop::MARKER, inventory::Name, realtime};
use tokio_postgres::{Error, Transaction};

pub(super) const BACKSTOP_GONE: &str = "the backstop was installed, and has gone";

/// Without a reason to expect one, an absent backstop is the operator's choice, and only a note.
pub(super) fn missing_backstop(
    expectation: &Expectation,
    proxy_mode: Option<Mode>,
    memory: &mut Memory,
    diagnosis: &mut Diagnosis,
) {
    if diagnosis.backstop != Presence::Absent {
        memory.has_seen_backstop = true;
        return;
    }
    let summary = match (memory.has_seen_backstop, expectation.require_backstop) {
        (true, _) => BACKSTOP_GONE,
        (false, true) => "the backstop is required, and is not installed",
        (false, false) => return,
    };
    let is_damaged = diagnosis.problems.iter().any(|it| it.kind.is_damage());
    let otherwise = match (expectation.require_backstop, &expectation.state_dir) {
        (true, _) => "",
        // Accepting would take the damage for healthy too.
        (false, Some(_)) if is_damaged => {
            " If it was removed on purpose, repair the schemas first."
        }
        (false, Some(_)) => " If it was removed on purpose, run doctor --accept.",
        (false, None) => " If it was removed on purpose, restart the guard.",
    };
    let remedy = backstop::first_install(proxy_mode) + otherwise;
    diagnosis.notes.retain(|it| it.kind != NoteKind::Backstop);
    let problem = backstop::problem(summary.to_owned(), &remedy);
    diagnosis.problems.push(problem);
}

/// The mode of the guard that this very session came through, which is in the marker.
pub(super) async fn mode_of_guard(transaction: &Transaction<'_>) -> Result<Option<Mode>, Error> {
    let row = transaction
        .query_one("select current_setting($1, true)", &[&MARKER])
        .await?;
    let marker = row.try_get::<_, Option<&str>>(0)?.unwrap_or_default();
    let is_marked = |mode: &Mode| marker.starts_with(&mode.to_string());
    Ok([Mode::Enforce, Mode::Audit].into_iter().find(is_marked))
}

/// Realtime's exempt roles are for a deliberate change, after which they must not log in. Those of
/// other schemas are their services' logins.
pub(super) async fn open_exemptions(
    transaction: &Transaction<'_>,
    policy: &Policy,
) -> Result<Vec<Problem>, Error> {
    let mut schemas = policy.configured();
    let Some(schema) = schemas.find(|it| it.name == realtime::SCHEMA) else {
        return Ok(Vec::new());
    };
    if !schema.exempt_networks.is_empty() {
        return Ok(Vec::new());
    }
    let rows = transaction
        .query(
            include_str!("sql/exempt_logins.sql"),
            &[
                &schema.exempt_roles,
                &schema.name,
                &realtime::HISTORY,
                &realtime::OWNER,
            ],
        )
        .await?;
    let problem = |row: &tokio_postgres::Row| {
        let role = Name(row.try_get("role")?);
        let lock: &str = row.try_get("lock")?;
        Ok(Problem {
            kind: Kind::Exempt,
            object: role.to_string(),
            summary: format!("the exempt role {role} can log in, and the guard does not bind it"),
            remedy: format!(
                "As a superuser, run `{lock}`. If a service logs in as it, name that service's \
                 address in exempt_networks."
            ),
            damage: Damage::ExemptLogin,
        })
    };
    rows.iter().map(problem).collect()
}
