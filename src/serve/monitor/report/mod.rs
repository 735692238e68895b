//! The `report` command: audit logs → whether it is safe to enforce, and what would be refused.

mod logs;
mod summary;
mod text;

use crate::policy::Policy;
use anyhow::{Result, ensure};
use logs::Logs;
use std::{
    io::{self, Write},
    path::PathBuf,
    time::{Duration, SystemTime},
};
use summary::Summary;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Command {
    /// Leave out what is older than this, such as 7d or 12h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Audit logs, plain or gzipped, or - for stdin. Their rotated files are read too
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Command {
    pub(crate) fn run(self, policy: &Policy) -> Result<()> {
        let since = self
            .since
            .and_then(|age| SystemTime::now().checked_sub(age));
        let logs = Logs::read(&self.files, since);
        let summary = Summary::new(&logs, policy)?;
        let output = match self.format {
            Format::Text => text::render(&summary, &logs),
            Format::Json => serde_json::to_string_pretty(&summary)? + "\n",
        };
        if !logs.files.is_empty() || !summary.statements.is_empty() {
            io::stdout().write_all(output.as_bytes())?;
        }
        ensure!(logs.failures.is_empty(), "{}", logs.failures.join("\n"));
        Ok(())
    }
}
