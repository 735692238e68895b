//! The `doctor` command: its arguments, and one look from connecting to printing.

use super::{
    Diagnosis, Expectation, examine, facts::Generator, repair, report::Format, take_baseline,
};
use crate::{
    database::client::{self, Url},
    policy::{Policy, inventory::Baseline},
};
use anyhow::{Context, Result};
use std::{
    io::{self, Write},
    path::PathBuf,
};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Command {
    /// postgres://USER:PASSWORD@HOST:PORT/DATABASE; a superuser can check the most
    #[arg(long, value_name = "URL")]
    #[arg(env = "REALTIME_GUARD_DATABASE_URL", hide_env_values = true)]
    database_url: Url,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Compare with this file instead of the built-in reference
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write what the protected schemas hold now to this file, and check nothing
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    save_baseline: Option<PathBuf>,
    /// Print one transaction that repairs the problems, to read and then run directly
    #[arg(long, conflicts_with_all = ["format", "save_baseline"])]
    repair_sql: bool,
    #[command(flatten)]
    generator: Generator,
}

impl Command {
    /// Returns whether the database is healthy.
    pub(crate) fn run(self, policy: Policy) -> Result<bool> {
        self.generator.try_out()?;
        let expectation = Expectation {
            policy: policy.into(),
            baseline: self.baseline.as_deref().map(Baseline::read).transpose()?,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(self.look(&expectation));
        // Dropping it would wait for a look-up of the host that has already timed out.
        runtime.shutdown_background();
        outcome
    }

    async fn look(&self, expectation: &Expectation) -> Result<bool> {
        let url = &self.database_url;
        let mut connection = client::connect_and_warn(url).await?;
        if let Some(path) = &self.generator.merge_facts {
            (self.generator.run(&mut connection.client, path).await)
                .with_context(|| format!("cannot merge {url} into {}", path.display()))?;
            connection.close().await;
            return Ok(true);
        }
        if let Some(path) = &self.save_baseline {
            let baseline = take_baseline(&mut connection.client, &expectation.policy)
                .await
                .with_context(|| format!("cannot take a baseline of {url}"))?;
            connection.close().await;
            baseline.write(path)?;
            writeln!(io::stderr(), "Saved the baseline {}.", path.display())?;
            return Ok(true);
        }
        let diagnosis = examine(&mut connection.client, expectation)
            .await
            .and_then(Diagnosis::unless_in_doubt)
            .with_context(|| format!("cannot examine {url}"))?;
        let output = if self.repair_sql {
            repair::script(&mut connection.client, expectation, &diagnosis)
                .await
                .with_context(|| format!("cannot work out a repair of {url}"))?
        } else {
            self.format.render(&diagnosis)?
        };
        connection.close().await;
        io::stdout().write_all(output.as_bytes())?;
        Ok(diagnosis.problems.is_empty())
    }
}
