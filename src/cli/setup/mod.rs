//! The command `setup`: what the installer's one-shot services do to the database, as a superuser,
//! so that the long-running guard needs no such login.

use super::{
    config::{self, Flags},
    install::{GUARD, GUARD_PORT},
};
use crate::{
    database::{
        backstop::{
            Exemption, Installation,
            apply::{self, Change},
        },
        client::{self, Url},
        databases::Databases,
    },
    policy::{
        Mode,
        backstop::WATCH_LOGIN,
        realtime::{MIGRATOR, OWNER},
    },
    serve::options::{mode_file::ModeFile, values},
};
use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use postgres_protocol::{escape::escape_literal, password::scram_sha_256};
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

/// What `unroute-supavisor.sql` says if Supavisor must forget what it has cached.
pub(super) const TENANTS_MOVED_BACK: &str = "Supavisor's tenants connect directly again";

/// Realtime logs in as one of these.
const EXEMPT_ROLES: [&str; 2] = [MIGRATOR, OWNER];

/// Auth and Storage go on working if the config protects their schemas, whomever it exempts.
const SERVICE_SCHEMAS: [&str; 2] = ["auth", "storage"];

#[derive(Subcommand)]
pub(super) enum Command {
    /// Give a new guard its first mode, and fail if `serve` could not load these settings
    Settings(Flags),
    /// Create the watch's login, install the backstop, and then have the guard reload
    Backstop(Box<Backstop>),
    /// Point the tenants of Supavisor, whose database the URL names, at the guard
    Supavisor {
        #[command(flatten)]
        server: Server,
        /// The port of the tenants to move
        port: u16,
        /// Their hosts
        #[arg(required = true)]
        hosts: Vec<String>,
    },
    /// Undo those two, in every database
    Remove(Server),
}

#[derive(Args)]
pub(super) struct Server {
    /// Of a superuser, and directly to the server
    #[arg(long = "database-url", env = "REALTIME_GUARD_DATABASE_URL")]
    #[arg(hide_env_values = true)]
    url: Url,
}

#[derive(Args)]
pub(super) struct Switch {
    #[arg(long, env = "REALTIME_GUARD_MODE", ignore_case = true, default_value_t)]
    mode: Mode,
    /// The guard's mode_file
    #[arg(long, value_name = "FILE", env = "REALTIME_GUARD_MODE_FILE")]
    mode_file: PathBuf,
}

#[derive(Args)]
pub(super) struct Backstop {
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    switch: Switch,
    #[arg(long, value_name = "GLOB", env = "REALTIME_GUARD_DATABASES")]
    #[arg(default_value = "*")]
    databases: Databases,
    #[arg(long, env = "GUARD_WATCH_PASSWORD", hide_env_values = true)]
    watch_password: String,
    /// Logins that may change every protected schema on a direct connection, beside Realtime's
    #[arg(value_name = "ROLE", value_parser = values::name)]
    exempt_roles: Vec<String>,
}

impl Command {
    pub(super) fn run(self, config: Option<&Path>) -> Result<()> {
        match self {
            Self::Settings(flags) => check_settings(&flags, config),
            Self::Backstop(backstop) => client::block_on(backstop.run(config)),
            Self::Supavisor {
                server,
                port,
                hosts,
            } => client::block_on(route_supavisor(&server.url, port, &hosts)),
            Self::Remove(server) => client::block_on(remove(&server.url)),
        }
    }
}

fn check_settings(flags: &Flags, config: Option<&Path>) -> Result<()> {
    let file = config::read(config)?;
    let (options, _) = flags.over(&file)?;
    let switch = Switch {
        mode: options.mode,
        mode_file: options.mode_file.context("mode_file is not set")?,
    };
    if ModeFile::at(&switch.mode_file).read().is_err() {
        switch.write()?;
    }
    flags.settings(&file).map(drop)
}

impl Backstop {
    async fn run(self, path: Option<&Path>) -> Result<()> {
        let url = &self.server.url;
        let policy = config::read(path)?.policy_with_warnings()?;
        let exempt_roles = [EXEMPT_ROLES.map(String::from).into(), self.exempt_roles].concat();
        let installation = Installation {
            policy: &policy,
            has_config: path.is_some(),
            exempt_roles: &exempt_roles,
            exempt_in: &SERVICE_SCHEMAS.map(|schema| Exemption {
                schema: schema.to_owned(),
                role: format!("supabase_{schema}_admin"),
            }),
            home: None,
            mode: self.switch.mode,
        };
        for warning in installation.warnings() {
            writeln!(io::stderr(), "warning: {warning}")?;
        }
        let login = create_watch_login(url, &self.databases, &self.watch_password).await;
        let change = Change::Install(&installation);
        let usage = script(&[], include_str!("watch-usage.sql"));
        let backstop = apply::to_stack(change, &usage, &self.databases, url).await;
        // The proxy follows whatever became of those, and its watch reports what is missing.
        self.switch.write()?;
        let mode = self.switch.mode;
        writeln!(io::stdout(), "The guard is told to reload, in {mode} mode")?;
        let login = login.context("cannot create the watch's login");
        login.and(backstop)
    }
}

/// The server, and so its log, gets only a hash of the password.
async fn create_watch_login(url: &Url, databases: &Databases, password: &str) -> Result<()> {
    let names = databases.list(url).await?;
    let values = [
        ("password", scram_sha_256(password.as_bytes())),
        ("databases", serde_json::to_string(&names)?),
    ];
    execute(url, &script(&values, include_str!("watch-login.sql"))).await
}

impl Switch {
    /// The guard never reads half of it.
    fn write(&self) -> Result<()> {
        let path = &self.mode_file;
        let mut file = tempfile::NamedTempFile::new_in(config::directory(Some(path)))
            .with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(file, "{}", self.mode)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}

async fn route_supavisor(url: &Url, port: u16, hosts: &[String]) -> Result<()> {
    let values = [
        ("postgres_hosts", hosts.join(",")),
        ("postgres_port", port.to_string()),
        ("guard_host", GUARD.to_owned()),
        ("guard_port", GUARD_PORT.to_string()),
    ];
    execute(url, &script(&values, include_str!("route-supavisor.sql"))).await
}

async fn remove(url: &Url) -> Result<()> {
    let every: Databases = "*".parse()?;
    apply::to_stack(Change::Remove, "", &every, url).await?;
    let undo = concat!(
        include_str!("unroute-supavisor.sql"),
        include_str!("revoke-watch-usage.sql")
    );
    for name in every.list(url).await? {
        execute(&url.in_database(&name), &script(&[], undo)).await?;
    }
    execute(url, &script(&[], include_str!("drop-watch-login.sql"))).await
}

/// The SQL reads each value as the setting `setup.NAME`, and the watch's login as `setup.login`.
fn script(values: &[(&str, String)], sql: &str) -> String {
    let mut script = format!(
        "set search_path = pg_catalog, pg_temp; set lock_timeout = '30s';
        set client_min_messages = warning; set setup.login = {WATCH_LOGIN};\n"
    );
    for (name, value) in values {
        script += &format!("set setup.{name} = {};\n", escape_literal(value));
    }
    script + sql
}

/// Runs it as one transaction, and prints what it says.
async fn execute(url: &Url, script: &str) -> Result<()> {
    let connection = client::connect_and_warn(url).await?;
    let transcript = connection.run_script(script, url).await;
    for line in transcript.report {
        writeln!(io::stdout(), "{}", line.message())?;
    }
    for warning in transcript.warnings {
        writeln!(io::stderr(), "warning: {}", warning.message())?;
    }
    transcript.outcome
}
