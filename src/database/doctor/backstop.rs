//! Whether the backstop is in force, and for whom.

use super::{Damage, Diagnosis, Kind, Note, NoteKind, Presence, Problem, invocation::flag};
use crate::{
    database::{
        backstop::installed::{Fault, Installed, Status},
        client,
    },
    policy::{
        Mode, Policy,
        inventory::Name,
        realtime::{MIGRATOR, OWNER},
    },
};
use anyhow::Result;
use tokio_postgres::Transaction;

const OBJECT: &str = "backstop";

/// The role that initdb makes always has the OID 10.
const SUPERUSER: &str =
    "select rolname::text from pg_roles where oid = 10 and current_setting('is_superuser') = 'off'";

/// Returns the logins that the backstop exempts.
pub(super) async fn examine(
    transaction: &mut Transaction<'_>,
    policy: &Policy,
    proxy_mode: Option<Mode>,
    diagnosis: &mut Diagnosis,
) -> Result<Vec<String>> {
    let installed = Installed::read(transaction)
        .await
        .map_err(client::explain)?;
    let superuser = transaction.query_opt(SUPERUSER, &[]).await;
    let superuser = superuser.map_err(client::explain)?;
    diagnosis.superuser = superuser.map(|row| row.try_get(0)).transpose()?;
    diagnosis.backstop = match &installed {
        Installed::Absent => Presence::Absent,
        Installed::Remains => Presence::Broken {
            direct_refusals: None,
        },
        Installed::Current(status) if !status.faults.is_empty() => Presence::Broken {
            direct_refusals: status.direct_refusals,
        },
        Installed::Current(status) => Presence::Installed {
            direct_refusals: status.direct_refusals,
            mode: mode(status),
        },
        Installed::Older { .. } => Presence::Installed {
            direct_refusals: None,
            mode: Mode::Enforce,
        },
        Installed::Newer { .. } => Presence::Unchecked,
    };
    match installed {
        Installed::Absent => diagnosis.notes.push(note(
            "the backstop is not installed".into(),
            &format!(
                "Nothing refuses a direct connection, or SQL that hides its target. {}",
                first_install(proxy_mode)
            ),
        )),
        Installed::Remains => diagnosis.problems.push(problem(
            "parts of the backstop are there, but its policy is missing or damaged".into(),
            &first_install(proxy_mode),
        )),
        Installed::Older { format } => diagnosis
            .problems
            .push(outdated(format, &first_install(proxy_mode))),
        Installed::Newer { format } => diagnosis.notes.push(Note {
            kind: NoteKind::Unchecked,
            ..note(
                format!("the backstop has format {format}, which this release cannot check"),
                "Use the release of realtime-guard that installed it.",
            )
        }),
        Installed::Current(status) => {
            judge_parts(&status, policy, diagnosis)?;
            judge_mode(&status, policy, proxy_mode, diagnosis);
            judge_roles(&status, policy, diagnosis);
            judge_role_settings(transaction, &status, diagnosis).await?;
            return Ok(status.exempt_roles().to_vec());
        }
    }
    Ok(Vec::new())
}

/// Nothing tells which flags it had, so these are the ones for Supabase.
pub(super) fn first_install(proxy_mode: Option<Mode>) -> String {
    let mode = proxy_mode.map_or_else(String::new, |mode| format!(" --mode={mode}"));
    let roles = [MIGRATOR, OWNER]
        .map(|role| flag("exempt-role", role))
        .concat();
    format!(
        "Install it with a superuser's login, and exempt every service that writes to a protected \
         schema: `backstop --apply{roles}{mode}`."
    )
}

fn install_again(status: &Status, policy: &Policy, mode: Mode) -> String {
    let roles = status.exempt_roles().iter();
    let mut roles: String = roles.map(|role| flag("exempt-role", role)).collect();
    roles.extend(status.exempt_in(policy).map(|it| flag("exempt-in", &it)));
    let schema = flag("schema", &status.schema);
    format!(
        "Install it again with a superuser's login: `backstop --apply{roles}{schema} --mode={mode}`."
    )
}

fn mode(status: &Status) -> Mode {
    if status.mode == Mode::Audit.to_string() {
        Mode::Audit
    } else {
        Mode::Enforce
    }
}

fn judge_parts(status: &Status, policy: &Policy, diagnosis: &mut Diagnosis) -> Result<()> {
    let again = install_again(status, policy, mode(status));
    if !status.faults.is_empty() {
        let summary = format!("the backstop is not whole: {}", abridge(&status.faults));
        let remedy = if status.fault_codes.contains(&Fault::SwitchedOff) {
            "Reset event_triggers where it is set: in the server's config, for the database or for \
             the role. Installing the backstop again mends the rest."
        } else {
            &again
        };
        let mut problem = problem(summary, remedy);
        if status.covering_function().is_some() {
            problem.damage = Damage::BackstopDisabled;
            problem.remedy = "Enable its triggers; doctor --repair-sql prints the SQL.".into();
        }
        diagnosis.problems.push(problem);
    }
    if let Some(format) = status.old_format() {
        diagnosis.problems.push(outdated(format, &again));
    } else if !status.enforces(policy)? {
        diagnosis.problems.push(problem(
            "the backstop was built from another policy than this config's".into(),
            &again,
        ));
    }
    Ok(())
}

fn judge_mode(
    status: &Status,
    policy: &Policy,
    proxy_mode: Option<Mode>,
    diagnosis: &mut Diagnosis,
) {
    let own = mode(status);
    if let Some(proxys) = proxy_mode.filter(|&proxys| proxys != own) {
        diagnosis.problems.push(problem(
            format!("the backstop is in {own} mode, and the proxy in {proxys} mode"),
            &format!(
                "Change the proxy's mode, or the backstop's. {}",
                install_again(status, policy, proxys)
            ),
        ));
    } else if own == Mode::Audit {
        diagnosis.notes.push(note(
            "the backstop is in audit mode: it warns, and refuses nothing".into(),
            &format!(
                "Wait until its warnings have stopped. {}",
                install_again(status, policy, Mode::Enforce)
            ),
        ));
    }
}

fn judge_roles(status: &Status, policy: &Policy, diagnosis: &mut Diagnosis) {
    for role in &status.unbound_roles {
        if !status.exempt_roles().contains(role) {
            let summary = format!(
                "the backstop does not bind the superuser {}: supautils makes it skip the event \
                 triggers",
                Name(role)
            );
            let remedy = "Take SUPERUSER from the role.";
            diagnosis.problems.push(role_problem(role, summary, remedy));
        }
    }
    let is_in_config = |role: &&String| {
        policy.configured().any(|schema| {
            schema.owner.as_ref() == Some(*role) || schema.exempt_roles.contains(role)
        })
    };
    let others = status
        .exempt_roles()
        .iter()
        .filter(|role| !is_in_config(role));
    let others: Vec<String> = others.map(|role| Name(role).to_string()).collect();
    if !others.is_empty() {
        diagnosis.notes.push(note(
            format!(
                "the backstop does not bind {} on a direct connection",
                others.join(", ")
            ),
            "That is right for a service's login. Have people and their tools use it only through \
             the guard.",
        ));
    }
}

async fn judge_role_settings(
    transaction: &Transaction<'_>,
    status: &Status,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let rows = transaction
        .query(include_str!("sql/switched_off.sql"), &[])
        .await
        .map_err(client::explain)?;
    for row in rows {
        let role: String = row.try_get(0)?;
        if !status.exempt_roles().contains(&role) {
            let summary = format!(
                "the backstop does not bind {}: its sessions start with event_triggers off",
                Name(&role)
            );
            let remedy = "Take the setting away with ALTER ROLE ... RESET event_triggers.";
            diagnosis
                .problems
                .push(role_problem(&role, summary, remedy));
        }
    }
    Ok(())
}

/// There can be a fault for each of a thousand partitions.
fn abridge(faults: &[String]) -> String {
    const SHOWN: usize = 5;
    match faults.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{}; and {} more", shown.join("; "), rest.len())
        }
        _ => faults.join("; "),
    }
}

pub(super) fn problem(summary: String, remedy: &str) -> Problem {
    Problem {
        kind: Kind::Backstop,
        object: OBJECT.into(),
        summary,
        remedy: remedy.into(),
        damage: Damage::Backstop,
    }
}

fn outdated(format: u32, remedy: &str) -> Problem {
    problem(format!("the backstop has the old format {format}"), remedy)
}

fn role_problem(role: &str, summary: String, remedy: &str) -> Problem {
    Problem {
        object: Name(role).to_string(),
        ..problem(summary, remedy)
    }
}

fn note(summary: String, remedy: &str) -> Note {
    Note {
        kind: NoteKind::Backstop,
        object: OBJECT.into(),
        summary,
        remedy: remedy.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_faults_ends_in_a_count() {
        let faults: Vec<String> = (1..=7).map(|number| number.to_string()).collect();
        assert_eq!(abridge(&faults[..5]), "1; 2; 3; 4; 5");
        assert_eq!(abridge(&faults), "1; 2; 3; 4; 5; and 2 more");
    }
}
