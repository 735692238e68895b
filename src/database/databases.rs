//! The databases of a server that `--databases` covers.

use super::client::{self, Url};
use crate::policy::Policy;
use anyhow::{Context, Result};
use globset::{Glob, GlobMatcher};
use std::{fmt, str::FromStr};
use tokio_postgres::Client;

/// A glob for the names of databases.
#[derive(Clone, Debug)]
pub(crate) struct Databases(GlobMatcher);

impl Databases {
    /// The names that match now, in order. The URL's own database is only where they are listed.
    ///
    /// Templates are left out, since a session in one stands in the way of CREATE DATABASE.
    pub(crate) async fn list(&self, url: &Url) -> Result<Vec<String>> {
        const SQL: &str =
            "select datname from pg_catalog.pg_database where not datistemplate order by 1";
        let connection = client::connect(url).await?;
        let rows = connection.client.query(SQL, &[]).await;
        connection.close().await;
        let rows = rows
            .map_err(client::explain)
            .with_context(|| format!("cannot list the databases in {url}"))?;
        let names = rows.iter().map(|row| row.try_get(0));
        let mut names: Vec<String> = names.collect::<Result<_, _>>()?;
        names.retain(|name| self.0.is_match(name));
        Ok(names)
    }
}

/// A matching database that has none is passed over.
pub(crate) async fn has_protected_schema(client: &Client, policy: &Policy) -> Result<bool> {
    const SQL: &str = "select exists (select from pg_catalog.pg_namespace \
        where nspname operator(pg_catalog.=) any ($1::pg_catalog.name[]))";
    let schemas = Vec::from_iter(policy.configured().map(|schema| schema.name.as_str()));
    let row = client.query_one(SQL, &[&schemas]).await;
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
