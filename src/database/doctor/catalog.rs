//! Reads what a schema holds from the server.

use super::{neighbours, peek};
use crate::{
    database::client,
    policy::{
        BACKSTOP,
        inventory::{Class, Facts, Inventory, Object},
        realtime::{MESSAGES, SCHEMA},
    },
};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use tokio_postgres::{Row, Transaction, error::SqlState, types::ToSql};

/// One schema as it is.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub objects: BTreeMap<Object, Entry>,
    /// Why definitions and defaults could not be read.
    pub lacks_definitions: Option<Obstacle>,
    pub history: History,
    /// The migrations whose names speak of an index.
    pub index_migrations: BTreeSet<i64>,
    /// The indexes that the service may be building or dropping at this moment.
    pub unfinished: BTreeSet<String>,
    /// The daily partitions that are to be attached again. `objects` has them as partitions, so
    /// that one look finds all that would be wrong with them then.
    pub detached: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Entry {
    pub object: Object,
    pub facts: Facts,
    pub address: Address,
    /// For an object of another schema, the table of this one that it refers to or is a child of.
    pub tied_to: Option<String>,
    /// For a foreign key, the table of this schema that it refers to.
    pub refers_to: Option<String>,
    /// For a daily partition, attached or not, whether its owner can act as that of its parent.
    pub owner_has_parent: bool,
}

/// How `pg_depend` names an object.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Address {
    catalog: u32,
    oid: u32,
    part: i32,
}

/// The rows of the table that lists the migrations which have run.
#[derive(Debug, Default)]
pub(super) enum History {
    #[default]
    Absent,
    Unread {
        obstacle: Obstacle,
    },
    Read {
        versions: BTreeSet<i64>,
        /// Those that look as if Realtime wrote them.
        plausible: BTreeSet<i64>,
    },
}

impl History {
    pub(super) fn versions(&self) -> Option<&BTreeSet<i64>> {
        match self {
            Self::Read { versions, .. } => Some(versions),
            Self::Absent | Self::Unread { .. } => None,
        }
    }
}

/// Why something could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Obstacle {
    #[strum(to_string = "this login may not read it")]
    Denied,
    #[strum(to_string = "another session holds a lock")]
    Locked,
    #[strum(to_string = "reading it took too long")]
    Slow,
}

/// A sequence, and the column that it fills.
pub(super) struct Counter {
    pub sequence: Object,
    pub column: Object,
    reading: Reading,
}

/// A query of a table's rows, which the backstop can run for a login that may not.
pub(super) struct Reading {
    schema: String,
    query: String,
    is_readable: bool,
}

impl Reading {
    /// `schema` is the protected one for whose sake it is read.
    pub(super) fn new(schema: &str, row: &Row) -> Result<Self> {
        Ok(Self {
            schema: schema.to_owned(),
            query: row.try_get("query")?,
            is_readable: row.try_get("is_readable")?,
        })
    }
}

impl Found {
    /// What a baseline or the state keeps of it.
    pub(super) fn inventory(&self) -> Inventory {
        let is_kept = |entry: &&Entry| {
            let Entry { object, .. } = entry;
            let is_unfinished =
                object.class == Class::Index && self.unfinished.contains(&object.name);
            entry.tied_to.is_none()
                && !object.is_daily_partition()
                && !self.is_on_detached(object)
                && !is_unfinished
        };
        let entries = self.objects.values().filter(is_kept);
        Inventory {
            objects: entries
                .map(|it| (it.object.clone(), it.facts.clone()))
                .collect(),
            migrations: self.history.versions().cloned(),
        }
    }

    pub(super) fn is_on_detached(&self, part: &Object) -> bool {
        let table = part.table.as_ref();
        table.is_some_and(|it| self.detached.contains(it))
    }

    fn take_for_partition(&mut self, name: &str) {
        let table = Object::new(Class::Table, SCHEMA, name);
        if let Some(mut entry) = self.objects.remove(&table) {
            entry.object.class = Class::Partition;
            entry.object.table = Some(MESSAGES.to_owned());
            self.objects.insert(entry.object.clone(), entry);
            self.detached.insert(table.name);
        }
    }

    pub(super) fn lacks_history(&self) -> bool {
        matches!(self.history, History::Unread { .. })
    }

    /// Whether everything could be read.
    pub(super) fn is_whole(&self) -> bool {
        self.lacks_definitions.is_none() && !self.lacks_history()
    }
}

type Attempt<T> = Result<T, Obstacle>;

pub(super) struct Catalog<'a>(pub &'a Transaction<'a>);

impl Catalog<'_> {
    /// `None` if there is no such schema.
    pub(super) async fn schema(&self, name: &str) -> Result<Option<Found>> {
        const SQL: &str = include_str!("sql/objects.sql");
        let mut found = Found::default();
        let rows = match self.attempt(SQL, &[&name, &true, &BACKSTOP]).await? {
            Ok(rows) => rows,
            Err(obstacle) => {
                found.lacks_definitions = Some(obstacle);
                self.query(SQL, &[&name, &false, &BACKSTOP]).await?
            }
        };
        for row in rows {
            let entry: Entry = serde_json::from_str(row.try_get(0)?)
                .context("the server's catalog holds something that this release cannot read")?;
            found.objects.insert(entry.object.clone(), entry);
        }
        if found.objects.is_empty() {
            return Ok(None);
        }
        if name == SCHEMA {
            let sql = concat!(include_str!("sql/days.sql"), "select relname from detached");
            for row in self.query(sql, &[]).await? {
                found.take_for_partition(row.try_get(0)?);
            }
        }
        (found.history, found.index_migrations) = self.history(name).await?;
        if neighbours::migrates_concurrently(name) {
            let sql = include_str!("sql/unfinished.sql");
            for row in self.query(sql, &[&name]).await? {
                found.unfinished.insert(row.try_get(0)?);
            }
        }
        Ok(Some(found))
    }

    /// Also gives [`Found::index_migrations`].
    pub(super) async fn history(&self, schema: &str) -> Result<(History, BTreeSet<i64>)> {
        let mut of_indexes = BTreeSet::new();
        let sql = include_str!("sql/migrations.sql");
        let Some(table) = self.query(sql, &[&schema]).await?.pop() else {
            return Ok((History::Absent, of_indexes));
        };
        let columns = "version int8, is_plausible bool, is_of_index bool";
        let rows = match self.read(&Reading::new(schema, &table)?, columns).await? {
            Ok(rows) => rows,
            Err(obstacle) => return Ok((History::Unread { obstacle }, of_indexes)),
        };
        let mut versions = BTreeSet::new();
        let mut plausible = BTreeSet::new();
        for row in rows {
            let version = row.try_get(0)?;
            versions.insert(version);
            if row.try_get(1)? {
                plausible.insert(version);
            }
            if row.try_get(2)? {
                of_indexes.insert(version);
            }
        }
        let history = History::Read {
            versions,
            plausible,
        };
        Ok((history, of_indexes))
    }

    pub(super) async fn roles(&self) -> Result<BTreeSet<String>> {
        let rows = self.query("select rolname from pg_roles", &[]).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub(super) async fn counters(&self, schema: &str) -> Result<Vec<Counter>> {
        let sql = include_str!("sql/sequences.sql");
        let mut counters = Vec::new();
        for row in self.query(sql, &[&schema]).await? {
            let table: &str = row.try_get(1)?;
            let of_table = |class, name| Object {
                table: Some(table.to_owned()),
                ..Object::new(class, schema, name)
            };
            counters.push(Counter {
                sequence: of_table(Class::Sequence, row.try_get(0)?),
                column: of_table(Class::Column, row.try_get(2)?),
                reading: Reading::new(schema, &row)?,
            });
        }
        Ok(counters)
    }

    pub(super) async fn is_behind(&self, counter: &Counter) -> Result<Attempt<bool>> {
        self.ask(&counter.reading).await
    }

    /// For a query that says yes or no.
    pub(super) async fn ask(&self, reading: &Reading) -> Result<Attempt<bool>> {
        Ok(match self.read(reading, "answer bool").await? {
            Ok(rows) => Ok(rows.first().context("a query gave no row")?.try_get(0)?),
            Err(obstacle) => Err(obstacle),
        })
    }

    /// For each address, what depends on that object.
    pub(super) async fn dependents(&self, addresses: &[Address]) -> Result<Vec<Vec<String>>> {
        let mut dependents = vec![Vec::new(); addresses.len()];
        if addresses.is_empty() {
            return Ok(dependents);
        }
        let catalogs: Vec<_> = addresses.iter().map(|address| address.catalog).collect();
        let oids: Vec<_> = addresses.iter().map(|address| address.oid).collect();
        let parts: Vec<_> = addresses.iter().map(|address| address.part).collect();
        let sql = include_str!("sql/dependents.sql");
        for row in self.query(sql, &[&catalogs, &oids, &parts]).await? {
            let index = usize::try_from(row.try_get::<_, i64>(0)? - 1)?;
            if let Some(list) = dependents.get_mut(index) {
                list.push(row.try_get(1)?);
            }
        }
        Ok(dependents)
    }

    /// What the login is known not to be allowed is not tried: that would put an error in the
    /// server's log at every look.
    async fn read(&self, reading: &Reading, columns: &str) -> Result<Attempt<Vec<Row>>> {
        if reading.is_readable {
            return self.attempt(&reading.query, &[]).await;
        }
        let peek = peek::function(self.0, "peek").await;
        let Some(peek) = peek.map_err(client::explain)? else {
            return Ok(Err(Obstacle::Denied));
        };
        let sql = format!("select * from {peek}($1::name, $2::text) as found ({columns})");
        self.attempt(&sql, &[&reading.schema, &reading.query]).await
    }

    /// The rollback keeps the transaction usable, and gives up the query's locks at once.
    pub(super) async fn attempt(
        &self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Attempt<Vec<Row>>> {
        self.execute("savepoint attempt").await?;
        let attempt = match self.0.query(sql, values).await {
            Ok(rows) => Ok(rows),
            Err(error) => Err(match error.code() {
                Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Obstacle::Denied,
                Some(&SqlState::LOCK_NOT_AVAILABLE) => Obstacle::Locked,
                Some(&SqlState::QUERY_CANCELED) => Obstacle::Slow,
                _ => return Err(client::explain(error)),
            }),
        };
        self.execute("rollback to attempt; release attempt").await?;
        Ok(attempt)
    }

    pub(super) async fn query(
        &self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>> {
        self.0.query(sql, values).await.map_err(client::explain)
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        self.0.batch_execute(sql).await.map_err(client::explain)
    }
}
