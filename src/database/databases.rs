//! The databases of a server that `--databases` covers.

use super::client::{self, Slot, Url};
use crate::{policy::Policy, sql::Ident};
use anyhow::{Context, Result};
use globset::{Glob, GlobMatcher};
use std::{fmt, str::FromStr};
use tokio_postgres::{Client, Row, Transaction};

/// How many connections a run, or the watch, holds at once.
pub(crate) const MOST_CONNECTIONS: usize = 4;

/// The databases to look at: those that match, or else the URL's.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub url: Url,
    pub databases: Option<Databases>,
}

/// One database of a [`Scope`].
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub name: String,
    pub url: Url,
    /// Whether a glob found it. One that the URL names is never passed over.
    pub is_matched: bool,
    /// Of one that a glob found. It outlasts a rename.
    pub oid: Option<u32>,
}

impl Scope {
    /// In the order of their names. A database that `was_watched` stays when it is made a template,
    /// as its owner can do.
    pub(crate) async fn targets(
        &self,
        slot: &Slot,
        was_watched: impl Fn(&str) -> bool,
    ) -> Result<Vec<Target>> {
        match &self.databases {
            Some(databases) => databases.targets(&self.url, slot, was_watched).await,
            None => Ok(vec![Target::of(&self.url)]),
        }
    }

    /// The failure of a glob that leaves nothing to look at.
    pub(crate) fn emptiness(&self, passed_over: usize) -> String {
        let glob = self.databases.as_ref().map(Databases::to_string);
        let glob = glob.unwrap_or_default();
        match passed_over {
            0 => format!("no database matches `{glob}`"),
            _ => {
                format!("each database that matches `{glob}` is exempt or has no protected schema")
            }
        }
    }
}

impl Target {
    pub(crate) fn of(url: &Url) -> Self {
        Self {
            name: url.database().unwrap_or_default().to_owned(),
            url: url.clone(),
            is_matched: false,
            oid: None,
        }
    }

    /// Such a database is not even connected to: a session would hold up a tool that drops it.
    pub(crate) fn is_exempt(&self, policy: &Policy) -> bool {
        let name = Ident::new(&self.name);
        self.is_matched && policy.configured().all(|it| it.exempts_database(&name))
    }

    /// What begins a line about it. Nothing, where there is no other database.
    pub(crate) fn prefix(&self) -> String {
        if self.is_matched {
            format!("database {}: ", self.name)
        } else {
            String::new()
        }
    }

    /// A glob that matches it alone.
    pub(crate) fn glob(&self) -> String {
        literal_glob(&self.name)
    }
}

fn literal_glob(name: &str) -> String {
    globset::escape(&name.replace('\\', "\\\\"))
}

/// A glob for the names of databases.
#[derive(Clone, Debug)]
pub(crate) struct Databases(GlobMatcher);

impl Databases {
    /// The names that match now, in order. The URL's own database is only where they are listed.
    pub(crate) async fn list(&self, url: &Url) -> Result<Vec<String>> {
        let targets = self.targets(url, &Slot::default(), |_| false).await?;
        Ok(targets.into_iter().map(|it| it.name).collect())
    }

    /// A wildcard leaves templates out, since a session in one holds up CREATE DATABASE.
    async fn targets(
        &self,
        url: &Url,
        slot: &Slot,
        was_watched: impl Fn(&str) -> bool,
    ) -> Result<Vec<Target>> {
        let mut connection = client::connect(url, slot).await?;
        let rows = all_databases(&mut connection.client).await;
        connection.close().await;
        let mut targets = Vec::new();
        for row in rows.with_context(|| format!("cannot list the databases in {url}"))? {
            let name: &str = row.try_get("datname")?;
            let is_template: bool = row.try_get("datistemplate")?;
            let is_named = self.0.glob().glob() == literal_glob(name);
            if self.0.is_match(name) && (!is_template || is_named || was_watched(name)) {
                targets.push(Target {
                    name: name.to_owned(),
                    url: url.in_database(name),
                    is_matched: true,
                    oid: Some(row.try_get("oid")?),
                });
            }
        }
        Ok(targets)
    }
}

async fn all_databases(client: &mut Client) -> Result<Vec<Row>> {
    const SQL: &str = "select datname, datistemplate, oid from pg_database \
        where datallowconn or not datistemplate order by 1";
    let transaction = begin(client).await?;
    transaction.query(SQL, &[]).await.map_err(client::explain)
}

/// Any query can wait for a lock on a catalog, so none runs without a limit.
pub(crate) async fn begin(client: &mut Client) -> Result<Transaction<'_>> {
    const SETTINGS: &str =
        "set local lock_timeout = '10s'; set local search_path = pg_catalog, pg_temp";
    let transaction = client.transaction().await.map_err(client::explain)?;
    let outcome = transaction.batch_execute(SETTINGS).await;
    outcome.map_err(client::explain)?;
    Ok(transaction)
}

/// A matching database that has none is passed over.
pub(crate) async fn has_protected_schema(
    transaction: &Transaction<'_>,
    policy: &Policy,
) -> Result<bool> {
    const SQL: &str = "select exists (select from pg_namespace where nspname = any ($1::name[]))";
    let schemas = Vec::from_iter(policy.configured().map(|schema| schema.name.as_str()));
    let row = transaction.query_one(SQL, &[&schemas]).await;
    Ok(row.map_err(client::explain)?.try_get(0)?)
}

impl FromStr for Databases {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(Glob::new(text)?.compile_matcher()))
    }
}

impl fmt::Display for Databases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}

impl PartialEq for Databases {
    fn eq(&self, other: &Self) -> bool {
        self.0.glob() == other.0.glob()
    }
}
