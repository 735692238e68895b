//! Where the backstop's script goes: to stdout, or with `--apply` to one database or many.

use super::{Installation, script};
use crate::database::{
    client::{self, Connection, Url},
    databases::{self, Databases, has_protected_schema},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    env,
    io::{self, IsTerminal, Write},
};
use tokio_postgres::Client;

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
    /// For --apply: each matching database of that server that has a protected schema, or with
    /// --remove a backstop
    #[arg(long, value_name = "GLOB", requires = "apply")]
    databases: Option<Databases>,
}

/// What a script does.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Install(&'a Installation<'a>),
    Remove,
}

impl Destination {
    pub(crate) fn is_one_database(&self) -> bool {
        self.apply && self.databases.is_none()
    }

    pub(crate) fn deliver(self, change: Change) -> Result<()> {
        let job = Job::new(change)?;
        if !self.apply {
            return Ok(io::stdout().write_all(job.script.as_bytes())?);
        }
        let url = self.database_url.map_or_else(url_from_environment, Ok)?;
        client::block_on(async {
            match &self.databases {
                Some(databases) => job.run_in_each(databases, &url).await,
                None => job.run(client::connect_and_warn(&url).await?, &url).await,
            }
        })
    }
}

/// Like `--apply --databases`, but the URL's database gets the backstop before it has a protected
/// schema, since Realtime's first boot may be yet to come. `afterwards` is more SQL for each.
pub(crate) async fn to_stack(
    change: Change<'_>,
    afterwards: &str,
    databases: &Databases,
    url: &Url,
) -> Result<()> {
    let mut job = Job::new(change)?;
    job.script += afterwards;
    job.always_in = url.database();
    job.run_in_each(databases, url).await
}

fn url_from_environment() -> Result<Url> {
    let text = env::var_os(URL_VARIABLE)
        .filter(|text| !text.is_empty())
        .with_context(|| format!("--apply needs --database-url or {URL_VARIABLE}"))?;
    text.to_string_lossy().parse().context(URL_VARIABLE)
}

struct Job<'a> {
    change: Change<'a>,
    script: String,
    always_in: Option<&'a str>,
}

impl<'a> Job<'a> {
    fn new(change: Change<'a>) -> Result<Self> {
        let script = match change {
            Change::Install(installation) => installation.script()?,
            Change::Remove => script::removal(),
        };
        Ok(Self {
            change,
            script,
            always_in: None,
        })
    }

    /// A database that fails is reported, and the others go on.
    async fn run_in_each(&self, databases: &Databases, server: &Url) -> Result<()> {
        let names = databases.list(server).await?;
        ensure!(!names.is_empty(), "no database matches {databases}");
        let mut done = 0;
        let mut failed = Vec::new();
        for (index, name) in names.iter().enumerate() {
            show_progress(&format!("database {} of {}", index + 1, names.len()));
            let outcome = self.run_if_concerned(&server.in_database(name)).await;
            show_progress("");
            match outcome {
                Ok(was_run) => done += usize::from(was_run),
                Err(error) => {
                    let name = name.escape_debug().to_string();
                    let _ = writeln!(io::stderr(), "error: database {name}: {error:#}");
                    failed.push(name);
                }
            }
        }
        if !failed.is_empty() {
            bail!("done in {done}, and failed in {}", failed.join(", "));
        }
        match self.change {
            _ if done > 0 => Ok(()),
            Change::Install(_) => {
                bail!("no database that matches {databases} has a protected schema")
            }
            Change::Remove => Ok(writeln!(
                io::stdout(),
                "No database that matches {databases} has a backstop"
            )?),
        }
    }

    /// Says whether it ran.
    async fn run_if_concerned(&self, url: &Url) -> Result<bool> {
        let mut connection = client::connect_and_warn(url).await?;
        if url.database() != self.always_in && !self.concerns(&mut connection.client).await? {
            connection.close().await;
            return Ok(false);
        }
        self.run(connection, url).await?;
        Ok(true)
    }

    async fn concerns(&self, client: &mut Client) -> Result<bool> {
        let transaction = databases::begin(client).await?;
        match self.change {
            Change::Install(installation) => {
                has_protected_schema(&transaction, installation.policy).await
            }
            Change::Remove => {
                let row = transaction.query_one(&script::has_parts(), &[]).await;
                Ok(row.map_err(client::explain)?.try_get(0)?)
            }
        }
    }

    async fn run(&self, connection: Connection, url: &Url) -> Result<()> {
        let transcript = connection.run_script(&self.script, url).await;
        show_progress("");
        let mut stdout = io::stdout();
        if transcript.outcome.is_ok() {
            let state = match self.change {
                Change::Install(_) => "installed in",
                Change::Remove => "removed from",
            };
            writeln!(stdout, "The backstop is {state} {url}")?;
        }
        for line in transcript.report {
            writeln!(stdout, "  {}", line.message())?;
        }
        for warning in transcript.warnings {
            let _ = writeln!(io::stderr(), "{url}: {warning}");
        }
        transcript.outcome
    }
}

/// Replaces the last line of a terminal.
fn show_progress(text: &str) {
    let mut stderr = io::stderr();
    if stderr.is_terminal() {
        let _ = write!(stderr, "\r\x1b[K{text}");
    }
}
