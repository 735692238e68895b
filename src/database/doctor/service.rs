//! Says when Realtime cannot work, for reasons that no comparison of its schema shows: its daily
//! partitions, its publication and its tenant.

use super::{
    Attachment, Cure, Damage, Diagnosis, Kind, Problem,
    catalog::{Catalog, Obstacle, Reading},
    peek,
    wording::{self, REPAIR},
};
use crate::policy::{
    Policy,
    inventory::{Class, Name, Object},
    realtime::{MESSAGES, MESSAGES_PUBLICATION, SCHEMA},
};
use anyhow::{Context, Result};
use serde::Deserialize;
use tokio_postgres::Row;

const TENANTS: &str = "_realtime.tenants";

/// What is wrong with a day's partition.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Fault {
    Detached(Box<Attachment>),
    Unlogged,
    NoReplicaIdentity,
    NotNull {
        columns: Vec<String>,
    },
    Missing {
        /// The statements that free its name and its day from other partitions.
        steps: Vec<String>,
        /// What else has its name.
        namesake: Option<String>,
    },
}

pub(super) async fn examine(
    catalog: &Catalog<'_>,
    policy: &Policy,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    if policy.configured().all(|schema| schema.name != SCHEMA) {
        return Ok(());
    }
    let sql = peek::at_sessions(catalog.0, include_str!("sql/connected.sql")).await?;
    let rows = catalog.query(&sql, &[]).await?;
    let is_connected = is_true(&rows)?;
    let sql = concat!(
        include_str!("sql/days.sql"),
        include_str!("sql/partitions.sql")
    );
    for row in catalog.query(sql, &[&is_connected]).await? {
        let fault = serde_json::from_str(row.try_get("fault")?)?;
        diagnosis
            .problems
            .push(partition(row.try_get("name")?, fault));
    }
    let sql = include_str!("sql/publication.sql");
    for row in catalog.query(sql, &[&MESSAGES_PUBLICATION]).await? {
        diagnosis.problems.extend(publication(&row, is_connected)?);
    }
    for row in catalog.query(include_str!("sql/tenants.sql"), &[]).await? {
        match lacks_tenant(catalog, &row, is_connected).await? {
            Ok(false) => {}
            Ok(true) => diagnosis.problems.push(no_tenant()),
            Err(obstacle) => {
                let mut note = wording::unchecked(TENANTS.to_owned(), "for a tenant in", obstacle);
                if obstacle == Obstacle::Denied {
                    // The table also holds secrets.
                    note.remedy = format!(
                        "A superuser can grant this login USAGE on schema _realtime and SELECT (id) on {TENANTS}."
                    );
                }
                diagnosis.notes.push(note);
            }
        }
    }
    Ok(())
}

fn problem(object: &str, summary: String, remedy: String, cure: Option<Cure>) -> Problem {
    Problem {
        kind: Kind::Service,
        object: object.to_owned(),
        summary,
        remedy,
        damage: Damage::Service { cure },
    }
}

fn partition(name: &str, fault: Fault) -> Problem {
    let partition = Object::new(Class::Table, SCHEMA, name);
    let table = partition.to_string();
    let (summary, remedy, cure) = match fault {
        Fault::Detached(attachment) => (
            format!("{table} is detached from {SCHEMA}.{MESSAGES}"),
            format!(
                "On that day private channels and broadcasts from the database fail, even after a \
                 restart. Attach it again; {REPAIR} prints the SQL."
            ),
            Some(Cure::Attach(partition, attachment)),
        ),
        Fault::Unlogged => (
            format!("partition {table} is unlogged"),
            format!(
                "Broadcasts from the database that it takes are never sent. Make it logged; \
                 {REPAIR} prints the SQL."
            ),
            Some(Cure::SetLogged(partition)),
        ),
        Fault::NoReplicaIdentity => (
            format!("partition {table} has no replica identity"),
            format!(
                "While it is published, updates and deletes fail. Change it back; {REPAIR} prints \
                 the SQL."
            ),
            Some(Cure::ResetReplicaIdentity(partition)),
        ),
        Fault::NotNull { columns } => {
            let names: Vec<_> = columns.iter().map(|it| Name(it).to_string()).collect();
            let names = wording::list(&names);
            (
                format!("partition {table} has a NOT NULL of its own on {names}"),
                format!("Inserts on that day can fail. Drop it; {REPAIR} prints the SQL."),
                Some(Cure::DropNotNull { partition, columns }),
            )
        }
        Fault::Missing { steps, namesake } => (
            format!("today's partition, {table}, is missing"),
            how_to_make_partition(&steps, namesake.as_deref()),
            None,
        ),
    };
    problem(&table, summary, remedy, cure)
}

/// Realtime makes it with IF NOT EXISTS, so a restart alone does nothing while the name is taken.
fn how_to_make_partition(steps: &[String], namesake: Option<&str>) -> String {
    let mut remedy =
        "Private channels cannot be joined, and broadcasts from the database are lost.".to_owned();
    if let Some(namesake) = namesake {
        remedy += &format!(" First see that {namesake}, which has its name, is moved or renamed.");
    }
    if !steps.is_empty() {
        remedy += &format!(
            " Another partition has its name or a part of its day. Run `{}`, which deletes no row.",
            steps.join("; ")
        );
    }
    let is_free = namesake.is_none() && steps.is_empty();
    let restart = if is_free { "Restart" } else { "Then restart" };
    format!("{remedy} {restart} Realtime, which makes the partition when a client next connects.")
}

/// Realtime makes the publication when it connects, so an idle project may have none.
fn publication(row: &Row, is_connected: bool) -> Result<Option<Problem>> {
    const NAME: &str = MESSAGES_PUBLICATION;
    let messages = format!("{SCHEMA}.{MESSAGES}");
    let Some(has_inserts) = row.try_get::<_, Option<bool>>("has_inserts")? else {
        let summary = format!("the publication {NAME} is missing, although Realtime is connected");
        let remedy =
            "No broadcast from the database arrives. Restart Realtime, which makes it again.";
        return Ok(is_connected.then(|| problem(NAME, summary, remedy.to_owned(), None)));
    };
    let mut faults = Vec::new();
    let mut cure = Vec::new();
    if !has_inserts {
        faults.push("leaves out inserts".to_owned());
        cure.push(format!(
            "alter publication {NAME} set (publish = 'insert, update, delete, truncate')"
        ));
    }
    let has_all_tables: bool = row.try_get("has_all_tables")?;
    let has_others: bool = row.try_get("has_others")?;
    if has_all_tables {
        faults.push("holds every table".to_owned());
        cure.push(format!("drop publication {NAME}"));
        cure.push(format!("create publication {NAME} for table {messages}"));
    } else if has_others || !row.try_get::<_, bool>("has_messages")? {
        faults.push(format!("does not hold all of {messages} and nothing else"));
        cure.push(format!("alter publication {NAME} set table {messages}"));
    }
    let summary = format!("the publication {NAME} {}", faults.join(", and "));
    // Only the user knows whether a subscriber reads the other tables.
    let (step, cure) = if has_all_tables || has_others {
        let step = format!(
            "Give the other tables a publication of their own if they need one. Then run `{}`, \
             and restart Realtime.",
            cure.join("; ")
        );
        (step, None)
    } else {
        let step = format!("Change it back, and restart Realtime; {REPAIR} prints the SQL.");
        (step, Some(Cure::Publish { statements: cure }))
    };
    let remedy = format!("Broadcasts from the database can be lost. {step}");
    Ok((!faults.is_empty()).then(|| problem(NAME, summary, remedy, cure)))
}

async fn lacks_tenant(
    catalog: &Catalog<'_>,
    row: &Row,
    is_connected: bool,
) -> Result<Result<bool, Obstacle>> {
    let Some(table) = row.try_get::<_, Option<u32>>("relation")? else {
        // A Realtime that is at work without this table keeps its tenants somewhere else.
        return Ok(Ok(!is_connected));
    };
    let answer = catalog.ask(&Reading::new(SCHEMA, row)?).await?;
    if answer != Err(Obstacle::Denied) {
        return Ok(answer);
    }
    // Any login may ask for a table's size, which tells only if the table has no page at all.
    let sql = "select (pg_relation_size($1::oid) = 0) is true";
    Ok(match catalog.attempt(sql, &[&table]).await? {
        Ok(rows) if is_true(&rows)? => Ok(true),
        Ok(_) => answer,
        Err(obstacle) => Err(obstacle),
    })
}

fn no_tenant() -> Problem {
    let summary = "schema _realtime holds no tenant, so Realtime turns every client away";
    let remedy = "Restart Realtime with SEED_SELF_HOST=true, as Supabase's compose file has it, and \
        it makes its tenant again. If only the table was dropped, restore it from a backup first.";
    problem(TENANTS, summary.to_owned(), remedy.to_owned(), None)
}

fn is_true(rows: &[Row]) -> Result<bool> {
    Ok(rows.first().context("a query gave no row")?.try_get(0)?)
}
