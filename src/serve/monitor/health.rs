//! The `health` command: whether a guard answers, for a container that has no HTTP client.
//! It reads no config file, since a mistake there does not make a running guard unhealthy.

use crate::serve::options::{DEFAULT_ADMIN_LISTEN, values};
use anyhow::{Context, Result};
use std::time::Duration;
use ureq::Agent;

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Command {
    /// Where the guard serves /healthz
    #[arg(long, value_name = "HOST:PORT", value_parser = values::listen)]
    #[arg(env = "REALTIME_GUARD_ADMIN_LISTEN", default_value = DEFAULT_ADMIN_LISTEN)]
    admin_listen: String,
}

impl Command {
    pub(crate) fn run(&self) -> Result<()> {
        let config = Agent::config_builder()
            // Docker can give every container an `http_proxy`, which cannot reach its loopback.
            .proxy(None)
            .timeout_global(Some(TIMEOUT));
        let url = format!("http://{}/healthz", self.admin_listen);
        let answer = Agent::from(config.build()).get(&url).call();
        answer.map(drop).with_context(|| format!("{url} failed"))
    }
}
