//! The generator of `src/policy/realtime/facts.json`: hidden flags of `doctor`, run by `make facts`.
//!
//! Start a server with the roles of supabase/postgres. In a database that holds nothing of a
//! user's, run Realtime's migrations as `supabase_admin`, one at a time, and after each:
//!
//! ```sh
//! make facts URL=postgres://supabase_admin@127.0.0.1:5432/postgres
//! ```
//!
//! The level is read from the history table. Merging a level again replaces it. `FLAGS` takes:
//!
//! - `--inexact send,topic` where the migration is a copy, which may differ from Realtime's in
//!   those routines. The mark lasts through later levels until the body changes.
//! - `--shape NAME` for another healthy way to a level, merged after the plain one. The file has
//!   `dump` (the first boot loaded Realtime's dump), `withdrawn` (2.105.0 to 2.112.6 ran a migration
//!   that later releases do not list) and `unlogged` (`subscription`, at one level before 2.34.47).
//!   Bring `dump` and `withdrawn` to each new level too.
//! - `--names-only` where the migrations' versions are not known.
//!
//! `doctor --facts FILE` compares with such a file, to try it before it is built in.
//!
//! The levels up to 20260709120000 come from the source of Realtime 2.129.8, and the later ones from
//! public copies. The copy of 20260827120000 was rebuilt from a dump, so `apply_rls`, which that
//! migration may also have replaced, is inexact from there on.

use super::take_baseline;
use crate::policy::{
    Policy,
    realtime::{self, Record},
};
use anyhow::{Context, Result};
use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};
use tokio_postgres::Client;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Generator {
    #[arg(long, hide = true, value_name = "FILE")]
    #[arg(conflicts_with_all = ["baseline", "save_baseline", "repair_sql"])]
    pub merge_facts: Option<PathBuf>,
    #[arg(long, hide = true, requires = "merge_facts")]
    shape: Option<String>,
    #[arg(long, hide = true, requires = "merge_facts", value_delimiter = ',')]
    inexact: Vec<String>,
    #[arg(long, hide = true, requires = "merge_facts")]
    #[arg(conflicts_with_all = ["shape", "inexact"])]
    names_only: bool,
    #[arg(long, hide = true, value_name = "FILE", conflicts_with = "merge_facts")]
    facts: Option<PathBuf>,
}

impl Generator {
    /// Puts the file that `--facts` names in the place of the built-in facts.
    pub(super) fn try_out(&self) -> Result<()> {
        let Some(path) = &self.facts else {
            return Ok(());
        };
        let record = Record::parse(&fs::read_to_string(path)?);
        record
            .context("the file cannot be read as facts")?
            .replace_built_in()
    }

    pub(super) async fn run(&self, client: &mut Client, path: &Path) -> Result<()> {
        let mut record = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Record::default(),
            text => Record::parse(&text?).context("the file cannot be read as facts")?,
        };
        let mut baseline = take_baseline(client, &Policy::default()).await?;
        let database = baseline.schemas.remove(realtime::SCHEMA);
        let database = database.context("Realtime's schema was not read")?;
        if self.names_only {
            record.merge_names(&database);
        } else {
            record.merge(&database, self.shape.as_deref(), &self.inexact)?;
        }
        fs::write(path, record.to_json()?)?;
        if let Some(expected) = record.expected(&database.migrations.unwrap_or_default()) {
            let (must, may) = (expected.must.len(), expected.may.len());
            writeln!(
                io::stderr(),
                "With this history, {must} facts must hold and {may} may."
            )?;
        }
        Ok(())
    }
}
