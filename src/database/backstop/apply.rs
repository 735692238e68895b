//! Where the backstop's script goes: to stdout, or with `--apply` to a database.

use crate::database::client::{self, Url};
use anyhow::{Context, Result};
use std::{
    env,
    io::{self, Write},
};

/// clap would take this variable for a `--database-url` without `--apply`, so it is read here.
const URL_VARIABLE: &str = "REALTIME_GUARD_DATABASE_URL";

#[derive(clap::Args)]
pub(crate) struct Destination {
    /// Run the SQL instead of printing it
    #[arg(long)]
    apply: bool,
    /// For --apply: postgres://USER:PASSWORD@HOST:PORT/DATABASE, of a superuser and directly to the
    /// server [env: REALTIME_GUARD_DATABASE_URL]
    #[arg(long, value_name = "URL", requires = "apply")]
    database_url: Option<Url>,
}

/// What a script does.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Install,
    Remove,
}

impl Destination {
    pub(crate) fn deliver(self, script: &str, change: Change) -> Result<()> {
        if !self.apply {
            return Ok(io::stdout().write_all(script.as_bytes())?);
        }
        let url = self.database_url.map_or_else(url_from_environment, Ok)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(run(&url, script));
        // Dropping it would wait for a look-up of the host that has already timed out.
        runtime.shutdown_background();
        outcome?;
        let state = match change {
            Change::Install => "installed in",
            Change::Remove => "removed from",
        };
        Ok(writeln!(io::stdout(), "The backstop is {state} {url}")?)
    }
}

fn url_from_environment() -> Result<Url> {
    let text = env::var_os(URL_VARIABLE)
        .filter(|text| !text.is_empty())
        .with_context(|| format!("--apply needs --database-url or {URL_VARIABLE}"))?;
    text.to_string_lossy().parse().context(URL_VARIABLE)
}

/// After an error, closing the connection rolls back the script's open transaction.
async fn run(url: &Url, script: &str) -> Result<()> {
    let mut connection = client::connect_and_warn(url).await?;
    let outcome = connection.client.batch_execute(script).await;
    while let Ok(notice) = connection.notices.try_recv() {
        let _ = writeln!(io::stderr(), "{notice}");
    }
    connection.close().await;
    outcome
        .map_err(client::explain)
        .with_context(|| format!("the script failed in {url}"))
}
