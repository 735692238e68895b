//! The `doctor` command: its arguments, and a look at each database from connecting to printing.

use super::{
    Expectation, Invocation, Routes, accept,
    facts::Generator,
    look, repair,
    report::{Format, Outcome, Report},
};
use crate::{
    database::{
        client::{self, Slot, Url},
        databases::{Databases, MOST_CONNECTIONS, Scope, Target},
    },
    policy::{Mode, Policy, inventory::Baseline},
};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish};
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
    /// Examine each matching database that has a protected schema [default: the config's
    /// databases, or else the URL's]
    #[arg(long, value_name = "GLOB")]
    pub databases: Option<Databases>,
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
    /// Hosts that must reach Postgres through the guard [default: the config's routed]
    #[arg(long, value_name = "HOST[=ALIAS],...")]
    pub routed: Option<Routes>,
    /// The proxy's, if the config or its variable says.
    #[arg(skip)]
    pub mode: Option<Mode>,
    /// Take the schemas as they are for healthy, in the state directory or with --save-baseline
    #[arg(long, conflicts_with = "repair_sql")]
    pub accept: bool,
    /// Write what the protected schemas of the URL's database hold now to this file, unless they have a problem
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    save_baseline: Option<PathBuf>,
    /// Print a transaction for each database that repairs its problems, to read and then run directly
    #[arg(long, conflicts_with_all = ["format", "save_baseline"])]
    repair_sql: bool,
    #[command(flatten)]
    generator: Generator,
}

impl Command {
    /// Returns whether every database is healthy.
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
            routed: self.routed.clone().unwrap_or_default(),
            mode: self.mode,
            invocation: self.invocation(config),
        };
        client::block_on(self.act(expectation))
    }

    fn invocation(&self, config: Option<&Path>) -> Invocation {
        let inherited = env::var(URL_VARIABLE).ok().and_then(|it| it.parse().ok());
        let mut invocation = Invocation::new(
            Some(&self.database_url),
            config,
            self.baseline.as_deref(),
            self.state_dir.as_deref(),
        );
        invocation.is_url_inherited = inherited.as_ref() == Some(&self.database_url);
        invocation
    }

    async fn act(&self, expectation: Expectation) -> Result<bool> {
        let url = &self.database_url;
        if let Some(path) = &self.generator.merge_facts {
            let mut connection = client::connect_and_warn(url).await?;
            (self.generator.run(&mut connection.client, path).await)
                .with_context(|| format!("cannot merge {url} into {}", path.display()))?;
            connection.close().await;
            return Ok(true);
        }
        if let Some(path) = &self.save_baseline {
            let mut connection = client::connect_and_warn(url).await?;
            let (client, target) = (&mut connection.client, Target::of(url));
            (accept::healthy_baseline(client, &target, expectation, self.accept).await)
                .with_context(|| format!("cannot take a baseline of {url}"))?
                .write(path)?;
            connection.close().await;
            writeln!(io::stderr(), "Saved the baseline {}.", path.display())?;
            return Ok(true);
        }
        ensure!(
            !self.accept || self.state_dir.is_some(),
            accept::NEEDS_STATE
        );
        let report = self.survey(&expectation).await?;
        let output = if self.repair_sql {
            report.repair()
        } else {
            self.format.render(&report)?
        };
        io::stdout().write_all(output.as_bytes())?;
        report.is_healthy()
    }

    async fn survey(&self, expectation: &Expectation) -> Result<Report> {
        let scope = Scope {
            url: self.database_url.clone(),
            databases: self.databases.clone(),
        };
        let was_watched = |name: &str| expectation.has_state_of(name);
        let targets = scope.targets(&Slot::default(), was_watched).await?;
        // It draws on a terminal only.
        let progress = match targets.len() {
            0 | 1 => ProgressBar::hidden(),
            count => ProgressBar::new(count as u64).with_finish(ProgressFinish::AndClear),
        };
        let visits = stream::iter(targets).map(async |target| {
            let outcome = self.visit(&target, expectation).await;
            progress.inc(1);
            (target, outcome.unwrap_or_else(Outcome::Failed))
        });
        let outcomes = visits.buffer_unordered(MOST_CONNECTIONS).collect().await;
        Report::new(&scope, outcomes)
    }

    async fn visit(&self, target: &Target, expectation: &Expectation) -> Result<Outcome> {
        if target.is_exempt(&expectation.policy) {
            return Ok(Outcome::Exempt);
        }
        let mut connection = client::connect_and_warn(&target.url).await?;
        let outcome = self
            .examine(&mut connection.client, target, expectation)
            .await?;
        connection.close().await;
        Ok(outcome)
    }

    async fn examine(
        &self,
        client: &mut Client,
        target: &Target,
        expectation: &Expectation,
    ) -> Result<Outcome> {
        let url = &target.url;
        if self.accept {
            (accept::in_state(client, target, expectation).await)
                .with_context(|| format!("cannot accept {url} as it is"))?;
        }
        let look = (look::once(client, target, expectation).await)
            .with_context(|| format!("cannot examine {url}"))?;
        let Some(look) = look else {
            return Ok(Outcome::NoProtectedSchema);
        };
        let diagnosis = look.diagnosis;
        let mut repair = String::new();
        if self.repair_sql {
            repair = (repair::script(client, target, expectation, &diagnosis).await)
                .with_context(|| format!("cannot work out a repair of {url}"))?;
        }
        Ok(Outcome::Examined { diagnosis, repair })
    }
}
