//! What a database's catalogs say of the backstop in it. Reading them takes no privilege.

use super::{
    Home,
    document::{self, FORMAT},
    script,
};
use crate::{
    policy::{Policy, backstop::EVENT_TRIGGERS},
    sql::Ident,
};
use serde::Deserialize;
use std::cmp::Ordering;
use tokio_postgres::{Transaction, error::SqlState};

pub(crate) enum Installed {
    Absent,
    /// Some parts are there, but no policy that can be read.
    Remains,
    Older {
        format: u32,
    },
    Newer {
        format: u32,
    },
    Current(Box<Status>),
}

/// A row of `status.sql`, with the columns of `here.sql`.
#[derive(Deserialize)]
pub(crate) struct Status {
    schema: String,
    pub mode: String,
    pub faults: Vec<String>,
    /// The superusers for which supautils skips the event triggers.
    pub unbound_roles: Vec<String>,
    pub direct_refusals: Option<u64>,
    policy: InstalledPolicy,
    database: String,
    /// The schemas for which it exempts this database.
    exempt_here: Vec<String>,
}

#[derive(Deserialize)]
struct InstalledPolicy {
    exempt_roles: Vec<String>,
    schemas: serde_json::Value,
}

impl Status {
    pub(crate) fn exempt_roles(&self) -> &[String] {
        &self.policy.exempt_roles
    }

    /// Whether it has the same rules for the same schemas. Its exempt roles are not in a config.
    /// Its exempt databases count only if they leave this one open against the policy.
    pub(crate) fn enforces(&self, policy: &Policy) -> serde_json::Result<bool> {
        let database = Ident::new(&self.database);
        let leaves_open = policy.configured().any(|schema| {
            self.exempt_here.contains(&schema.name) && !schema.exempts_database(&database)
        });
        Ok(!leaves_open && serde_json::to_value(document::schemas(policy))? == self.policy.schemas)
    }

    /// The function that puts its trigger on the protected tables, if its functions can be trusted:
    /// nothing is wrong with it but for disabled event triggers, and what that function mends.
    pub(crate) fn covering_function(&self) -> Option<String> {
        let home: Home = self.schema.parse().ok()?;
        let is_mendable = |fault: &String| {
            fault.starts_with("the trigger on ") || fault.ends_with(" is not enabled always")
        };
        let is_sound = self.faults.iter().all(is_mendable);
        is_sound.then(|| format!("{}.{}cover_all()", home.quoted(), home.prefix()))
    }
}

impl Installed {
    /// Calls none of the backstop's functions, which may have been replaced. The search path must
    /// be `pg_catalog`.
    pub(crate) async fn read(
        transaction: &mut Transaction<'_>,
    ) -> Result<Self, tokio_postgres::Error> {
        let traces = transaction
            .query_one(&script::traces(), &[&EVENT_TRIGGERS.as_slice()])
            .await?;
        let has_event_trigger: bool = traces.try_get("has_event_trigger")?;
        let format: Option<i32> = traces.try_get("format")?;
        if let Some(format) = format.map(i32::unsigned_abs) {
            match format.cmp(&FORMAT) {
                Ordering::Less => return Ok(Self::Older { format }),
                Ordering::Greater => return Ok(Self::Newer { format }),
                Ordering::Equal => {}
            }
        }

        let query = format!(
            "select to_json(found)::text from (select * from ({}) status, lateral ({}) here) found",
            script::status(),
            include_str!("sql/here.sql"),
        );
        let savepoint = transaction.transaction().await?;
        let outcome = savepoint.query(&query, &[]).await;
        savepoint.rollback().await?;
        let rows = match outcome {
            Ok(rows) => rows,
            // The policy is no longer JSON.
            Err(error) if error.code() == Some(&SqlState::INVALID_TEXT_REPRESENTATION) => {
                return Ok(Self::Remains);
            }
            Err(error) => return Err(error),
        };
        Ok(match rows.first() {
            Some(row) => serde_json::from_str(row.try_get(0)?).map_or(Self::Remains, Self::Current),
            None if has_event_trigger || format.is_some() => Self::Remains,
            None => Self::Absent,
        })
    }
}
