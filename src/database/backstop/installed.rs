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
use std::collections::BTreeMap;
use tokio_postgres::{Transaction, error::SqlState};

/// The oldest format that `status.sql` can read.
const OLDEST_READABLE: u32 = 2;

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

/// The kinds of fault that `status.sql` finds.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    EventTriggerMissing,
    EventTriggerDisabled,
    /// The setting `event_triggers` is off.
    SwitchedOff,
    /// A table's trigger is missing or disabled.
    TableUncovered,
    FunctionsChanged,
    AnchorMissing,
}

/// A row of `status.sql`, with the columns of `here.sql`.
#[derive(Deserialize)]
pub(crate) struct Status {
    pub schema: String,
    pub mode: String,
    format: u32,
    /// In words, for people.
    pub faults: Vec<String>,
    pub fault_codes: Vec<Fault>,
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
    #[serde(default)]
    exempt_in: BTreeMap<String, Vec<String>>,
    schemas: serde_json::Value,
}

impl Status {
    pub(crate) fn exempt_roles(&self) -> &[String] {
        &self.policy.exempt_roles
    }

    /// The values of `--exempt-in` that it has, for the schemas that `policy` still protects.
    pub(crate) fn exempt_in(&self, policy: &Policy) -> impl Iterator<Item = String> {
        let by_schema = self.policy.exempt_in.iter();
        by_schema
            .filter(|(schema, _)| policy.configured().any(|it| it.name == **schema))
            .flat_map(|(schema, roles)| roles.iter().map(move |role| format!("{schema}={role}")))
    }

    pub(crate) fn old_format(&self) -> Option<u32> {
        (self.format < FORMAT).then_some(self.format)
    }

    /// Whether it has the same rules for the same schemas. The roles of its flags are not in a config.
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
        let is_mendable =
            |fault: &Fault| matches!(fault, Fault::TableUncovered | Fault::EventTriggerDisabled);
        let is_sound = self.fault_codes.iter().all(is_mendable);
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
        match format.map(i32::unsigned_abs) {
            Some(format) if format < OLDEST_READABLE => return Ok(Self::Older { format }),
            Some(format) if format > FORMAT => return Ok(Self::Newer { format }),
            _ => {}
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
