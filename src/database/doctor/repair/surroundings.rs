//! What a repair must know of the database beyond its damage.

use crate::{
    database::backstop::installed::Installed,
    policy::{BACKSTOP, backstop::EVENT_TRIGGERS, inventory::Object},
};
use std::collections::{BTreeMap, BTreeSet};
use tokio_postgres::{Error, Row, Transaction};

/// Where the user's objects go.
pub(super) const DESTINATION: &str = "public";

/// A schema, and a name in it.
pub(super) type Qualified = (String, String);

pub(super) struct Surroundings {
    /// The protected schemas.
    pub schemas: Vec<String>,
    /// Of objects of any class, in the protected schemas and the destination. Each has the number
    /// of routines that bear it.
    pub names: BTreeMap<Qualified, i64>,
    pub relations: BTreeMap<Qualified, Relation>,
    pub routines: Vec<Routine>,
    pub delegated: Vec<Delegated>,
    pub roles: BTreeSet<String>,
    /// The backstop's, each with whether it is enabled.
    pub event_triggers: BTreeMap<String, bool>,
    pub backstop: Installed,
}

pub(super) struct Relation {
    pub is_partition: bool,
    /// Whether it is the sequence of an identity column.
    pub is_identity: bool,
    pub row_type: Option<String>,
    /// The columns of its primary key.
    pub key: Vec<String>,
    /// Those in its own schema.
    pub children: Vec<String>,
    pub indexes: Vec<String>,
    pub sequences: Vec<String>,
    /// Whether it has the backstop's trigger.
    pub is_covered: bool,
}

/// One that may name an object of a protected schema.
pub(super) struct Routine {
    pub name: Qualified,
    pub identity: String,
    pub body: String,
    pub definition: String,
    pub has_schema_on_path: bool,
}

/// A privilege that was given with a grant option, and that only its grantor can revoke.
pub(super) struct Delegated {
    pub object: Qualified,
    pub grantee: String,
    pub grantor: String,
    pub privilege: String,
}

impl Surroundings {
    pub(super) async fn take(
        transaction: &mut Transaction<'_>,
        schemas: Vec<String>,
    ) -> Result<Self, Error> {
        let with_destination = [&schemas[..], &[DESTINATION.into()]].concat();
        let names = transaction
            .query(include_str!("sql/names.sql"), &[&with_destination])
            .await?;
        let relations = transaction
            .query(include_str!("sql/relations.sql"), &[&schemas, &BACKSTOP])
            .await?;
        let routines = transaction
            .query(include_str!("sql/routines.sql"), &[&schemas])
            .await?;
        let delegated = transaction
            .query(include_str!("sql/delegated.sql"), &[&schemas])
            .await?;
        let roles = transaction
            .query("select rolname::text from pg_roles", &[])
            .await?;
        let event_triggers = transaction
            .query(
                "select evtname::text, evtenabled <> 'D' from pg_event_trigger \
                 where evtname = any ($1::text[])",
                &[&EVENT_TRIGGERS.as_slice()],
            )
            .await?;
        Ok(Self {
            schemas,
            names: read(&names, |row| {
                Ok((qualified(row)?, row.try_get("routines")?))
            })?,
            relations: read(&relations, |row| Ok((qualified(row)?, relation(row)?)))?,
            routines: read(&routines, routine)?,
            delegated: read(&delegated, delegation)?,
            roles: read(&roles, |row| row.try_get(0))?,
            event_triggers: read(&event_triggers, |row| {
                Ok((row.try_get(0)?, row.try_get(1)?))
            })?,
            backstop: Installed::read(transaction).await?,
        })
    }

    pub(super) fn relation(&self, schema: &str, name: &str) -> Option<&Relation> {
        self.relations.get(&(schema.to_owned(), name.to_owned()))
    }
}

pub(super) fn name_of(object: &Object) -> Qualified {
    (object.schema.clone(), object.name.clone())
}

fn read<T, C: FromIterator<T>>(
    rows: &[Row],
    convert: impl Fn(&Row) -> Result<T, Error>,
) -> Result<C, Error> {
    rows.iter().map(convert).collect()
}

/// The first two columns.
fn qualified(row: &Row) -> Result<Qualified, Error> {
    Ok((row.try_get(0)?, row.try_get(1)?))
}

fn relation(row: &Row) -> Result<Relation, Error> {
    Ok(Relation {
        is_partition: row.try_get("is_partition")?,
        is_identity: row.try_get("is_identity")?,
        row_type: row.try_get("row_type")?,
        key: row.try_get("key")?,
        children: row.try_get("children")?,
        indexes: row.try_get("indexes")?,
        sequences: row.try_get("sequences")?,
        is_covered: row.try_get("is_covered")?,
    })
}

fn routine(row: &Row) -> Result<Routine, Error> {
    Ok(Routine {
        name: qualified(row)?,
        identity: row.try_get("identity")?,
        body: row.try_get("body")?,
        definition: row.try_get("definition")?,
        has_schema_on_path: row.try_get("has_schema_on_path")?,
    })
}

fn delegation(row: &Row) -> Result<Delegated, Error> {
    Ok(Delegated {
        object: qualified(row)?,
        grantee: row.try_get("grantee")?,
        grantor: row.try_get("grantor")?,
        privilege: row.try_get("privilege")?,
    })
}
