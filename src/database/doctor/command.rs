//! The `doctor` command: its arguments, and one look from connecting to printing.

use super::{
    Expectation, Invocation, Look, Problem, Store,
    facts::Generator,
    look::{self, Looker},
    repair,
    report::Format,
    schemas, state, wording,
};
use crate::{
    database::client::{self, Url},
    policy::{Mode, Policy, inventory::Baseline},
    text::printable,
};
use anyhow::{Context, Result, ensure};
use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
};
use tokio_postgres::Client;

const URL_VARIABLE: &str = "REALTIME_GUARD_DATABASE_URL";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Command {
    /// postgres://USER:PASSWORD@HOST:PORT/DATABASE; a superuser can check the most
    #[arg(long, value_name = "URL")]
    #[arg(env = URL_VARIABLE, hide_env_values = true)]
    database_url: Url,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Compare with this file [default: the config's baseline]
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Compare with what the watch has learned [default: the config's state_dir]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Make a missing backstop a problem [default: the config's require_backstop]
    #[arg(long)]
    pub require_backstop: bool,
    /// The proxy's, if the config or its variable says.
    #[arg(skip)]
    pub mode: Option<Mode>,
    /// Take the schemas as they are for healthy, in the state directory or with --save-baseline
    #[arg(long, conflicts_with = "repair_sql")]
    accept: bool,
    /// Write what the protected schemas hold now to this file, unless they have a problem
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
    pub(crate) fn run(self, policy: Policy, config: Option<&Path>) -> Result<bool> {
        self.generator.try_out()?;
        let baseline = match self.baseline.as_deref().map(Baseline::read) {
            // The config may name the file that is about to be written.
            Some(Err(_)) if self.save_baseline.is_some() => None,
            baseline => baseline.transpose()?,
        };
        let expectation = Expectation {
            policy: policy.into(),
            baseline,
            state_dir: self.state_dir.clone(),
            require_backstop: self.require_backstop,
            mode: self.mode,
            invocation: self.invocation(config),
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(async {
            let mut connection = client::connect_and_warn(&self.database_url).await?;
            let outcome = self.act(&mut connection.client, expectation).await?;
            connection.close().await;
            Ok(outcome)
        });
        // Dropping it would wait for a look-up of the host that has already timed out.
        runtime.shutdown_background();
        outcome
    }

    fn invocation(&self, config: Option<&Path>) -> Invocation {
        let inherited = env::var(URL_VARIABLE).ok().and_then(|it| it.parse().ok());
        let url = Some(&self.database_url).filter(|&url| inherited.as_ref() != Some(url));
        Invocation::new(
            url,
            config,
            self.baseline.as_deref(),
            self.state_dir.as_deref(),
        )
    }

    async fn act(&self, client: &mut Client, expectation: Expectation) -> Result<bool> {
        let url = &self.database_url;
        if let Some(path) = &self.generator.merge_facts {
            (self.generator.run(client, path).await)
                .with_context(|| format!("cannot merge {url} into {}", path.display()))?;
            return Ok(true);
        }
        if let Some(path) = &self.save_baseline {
            (self.healthy_baseline(client, expectation).await)
                .with_context(|| format!("cannot take a baseline of {url}"))?
                .write(path)?;
            writeln!(io::stderr(), "Saved the baseline {}.", path.display())?;
            return Ok(true);
        }
        if self.accept {
            (accept(client, &expectation).await)
                .with_context(|| format!("cannot accept {url} as it is"))?;
        }
        let diagnosis = (examine(client, &expectation).await)
            .and_then(|look| look.diagnosis.unless_in_doubt())
            .with_context(|| format!("cannot examine {url}"))?;
        let output = if self.repair_sql {
            repair::script(client, &expectation, &diagnosis)
                .await
                .with_context(|| format!("cannot work out a repair of {url}"))?
        } else {
            self.format.render(&diagnosis)?
        };
        io::stdout().write_all(output.as_bytes())?;
        Ok(diagnosis.problems.is_empty())
    }

    async fn healthy_baseline(
        &self,
        client: &mut Client,
        mut expectation: Expectation,
    ) -> Result<Baseline> {
        // The baseline in use knows of problems only in schemas whose history has not grown since.
        if let Some(earlier) = &mut expectation.baseline {
            let now = super::take_baseline(client, &expectation.policy).await?;
            earlier.schemas.retain(|name, earlier| {
                let now = now.schemas.get(name);
                match (
                    now.and_then(|it| it.migrations.as_ref()),
                    &earlier.migrations,
                ) {
                    (Some(now), Some(earlier)) => now.is_subset(earlier),
                    (now, _) => now.is_none(),
                }
            });
        }
        let look = examine(client, &expectation).await?;
        let baseline = schemas::whole(&expectation.policy, &look.schemas)?;
        let problems: Vec<_> = adoptable(&look).map(|it| printable(&it.summary)).collect();
        ensure!(
            problems.is_empty() || self.accept,
            "it would pass these problems for healthy: {}. Repair them first, or add --accept",
            wording::list(&problems)
        );
        Ok(baseline)
    }
}

async fn examine(client: &mut Client, expectation: &Expectation) -> Result<Look> {
    look::with_state(client, expectation, &mut Store::default(), Looker::Doctor).await
}

fn adoptable(look: &Look) -> impl Iterator<Item = &Problem> {
    let problems = look.diagnosis.problems.iter();
    problems.filter(|it| state::can_accept(&it.damage))
}

/// Writes the schemas as they are to the state file, and lists the problems that this ends.
async fn accept(client: &mut Client, expectation: &Expectation) -> Result<()> {
    let file = look::state_file(client, expectation).await?;
    let file = file.context("--accept needs --state-dir, or state_dir in the config")?;
    // A baseline stays as it is, and so do its problems.
    let expectation = Expectation {
        baseline: None,
        ..expectation.clone()
    };
    let mut store = Store::default();
    loop {
        store.load(&file).with_context(|| file.failure())?;
        let look = look::examine(client, &expectation, store.memory(), Looker::Doctor).await?;
        let mut memory = store.memory().clone();
        let healthy = schemas::whole(&expectation.policy, &look.schemas)?;
        memory.accept(healthy.schemas, look.diagnosis.backstop);
        store.remember(memory);
        if store.save(&file).with_context(|| file.failure())? {
            for problem in adoptable(&look) {
                writeln!(io::stderr(), "Accepted: {}", printable(&problem.summary))?;
            }
            return Ok(());
        }
    }
}
