//! Runs a Compose stack's services as local processes, in place of a container engine.
//!
//! Commands, variables and mounts are those that Compose prints. Only addresses and paths are
//! replaced, and one that the stack does not provide fails the test.

use super::{
    compose::{ComposeStack, WITH_PGBOUNCER},
    program,
};
use crate::harness::{PASSWORD, Peer, Postgres, Process, Run, free_port, guard_command, read};
use rustix::process::Signal;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

pub const GUARD: &str = "realtime-guard";
const BACKSTOP: &str = "realtime-guard-backstop";
const LISTEN: &str = "REALTIME_GUARD_LISTEN";
const ADMIN_LISTEN: &str = "REALTIME_GUARD_ADMIN_LISTEN";

pub struct LocalStack {
    pub files: ComposeStack,
    /// Where the guard's admin listener is on this machine.
    pub admin_port: u16,
    guard_port: u16,
    /// The services as of the latest `up`.
    services: Value,
    volumes: TempDir,
    pooler: Option<Peer>,
    guard: Option<Process>,
    postgres: Postgres,
}

impl LocalStack {
    /// A stack with PgBouncer and no guard, whose Postgres asks everyone for a password.
    pub fn start() -> Self {
        let postgres = Postgres::supabase();
        for role in ["supabase_admin", "postgres", "authenticator"] {
            let sql = format!("alter role {role} password '{PASSWORD}'");
            postgres.client().run(sql);
        }
        postgres.reload(&[("pg_hba.conf", b"host all all all scram-sha-256\n")]);
        let files = ComposeStack::new(&format!(
            "POSTGRES_DB=work\nPOSTGRES_PASSWORD={PASSWORD}\n{WITH_PGBOUNCER}"
        ));
        let mut stack = Self {
            services: files.services(),
            files,
            admin_port: free_port(),
            guard_port: free_port(),
            volumes: TempDir::new().unwrap(),
            pooler: None,
            guard: None,
            postgres,
        };
        stack.start_pooler();
        stack
    }

    fn start_pooler(&mut self) {
        let upstream = self.port_in("pgbouncer", "DB_HOST", "DB_PORT");
        let mode = self.variable("pgbouncer", "POOL_MODE");
        let settings = format!("auth_type = scram-sha-256\npool_mode = {mode}");
        self.pooler = Some(Peer::pgbouncer(upstream, &settings, None));
    }

    /// `docker compose up -d`: runs again what has exited, and replaces what has changed.
    pub fn up(&mut self) {
        let before = std::mem::replace(&mut self.services, self.files.services());
        self.as_defined(BACKSTOP).ok();
        if before[GUARD] != self.services[GUARD] {
            if let Some(mut old) = self.guard.take() {
                old.signal(Signal::TERM);
                assert!(old.wait().success());
            }
            let mut guard = Process::spawn(&mut self.as_defined(GUARD));
            guard.wait_for_log("upstream=");
            self.guard = Some(guard);
        }
        if before["pgbouncer"] != self.services["pgbouncer"] {
            self.start_pooler();
        }
    }

    /// `docker compose exec SERVICE realtime-guard`, for a service of the guard's image.
    pub fn exec(&self, service: &str) -> Command {
        let mut command = guard_command();
        command.env_clear();
        for (name, value) in self.environment(service) {
            let local = match name.as_str() {
                LISTEN => format!("127.0.0.1:{}", self.guard_port),
                ADMIN_LISTEN => format!("127.0.0.1:{}", self.admin_port),
                "REALTIME_GUARD_UPSTREAM" => format!("127.0.0.1:{}", self.port(&value)),
                "REALTIME_GUARD_DATABASE_URL" => self.url(&value),
                _ if value.starts_with('/') => self.path(service, &value).display().to_string(),
                _ => value,
            };
            command.env(name, local);
        }
        command
    }

    fn as_defined(&self, service: &str) -> Command {
        let arguments = self.services[service]["command"].as_array().unwrap();
        let mut command = self.exec(service);
        command.args(arguments.iter().map(|it| it.as_str().unwrap()));
        command
    }

    /// The variables of the guard's image, and over them those of the service.
    fn environment(&self, service: &str) -> BTreeMap<String, String> {
        let dockerfile = read("deploy/Dockerfile");
        let of_image = dockerfile
            .lines()
            .filter_map(|line| line.strip_prefix("ENV "))
            .flat_map(str::split_whitespace)
            .map(|assignment| assignment.split_once('=').unwrap());
        let of_service = self.services[service]["environment"].as_object().unwrap();
        let of_service = of_service
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
        of_image
            .chain(of_service)
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    #[track_caller]
    pub fn variable(&self, service: &str, name: &str) -> &str {
        let value = self.services[service]["environment"][name].as_str();
        value.unwrap_or_else(|| panic!("{service} has no {name}"))
    }

    /// The local port of what listens at `host:port` on the stack's network.
    fn port(&self, address: &str) -> u16 {
        if address == format!("db:{}", self.variable("db", "PGPORT")) {
            return self.postgres.port;
        }
        let listener = self.environment(GUARD)[LISTEN].replace("0.0.0.0", GUARD);
        assert_eq!(address, listener, "nothing listens there");
        self.guard_port
    }

    fn port_in(&self, service: &str, host: &str, port: &str) -> u16 {
        let [host, port] = [host, port].map(|name| self.variable(service, name));
        self.port(&format!("{host}:{port}"))
    }

    /// A URL on the stack's network, as it is on this machine.
    pub fn url(&self, url: &str) -> String {
        let (login, rest) = url.rsplit_once('@').unwrap();
        let (address, database) = rest.split_once('/').unwrap();
        format!("{login}@127.0.0.1:{}/{database}", self.port(address))
    }

    /// Where a file in one of the service's mounts is. No other file outlives a container.
    pub fn path(&self, service: &str, path: &str) -> PathBuf {
        for mount in self.services[service]["volumes"].as_array().unwrap() {
            let [source, target] = ["source", "target"].map(|key| mount[key].as_str().unwrap());
            let Ok(rest) = Path::new(path).strip_prefix(target) else {
                continue;
            };
            if mount["type"] == "bind" {
                return Path::new(source).join(rest);
            }
            let volume = self.volumes.path().join(source);
            fs::create_dir_all(&volume).unwrap();
            return volume.join(rest);
        }
        panic!("{path} is in no mount of {service}");
    }

    /// A client that sends this SQL the way that the service would.
    pub fn client(&self, service: &str, sql: &str) -> Command {
        let variable = |name| self.variable(service, name);
        let url = match service {
            // Studio hands postgres-meta a connection string made of its own variables.
            "studio" => {
                let port = self.port_in(service, "POSTGRES_HOST", "POSTGRES_PORT");
                return postgres_meta(port, "postgres", sql);
            }
            "meta" => {
                let port = self.port_in(service, "PG_META_DB_HOST", "PG_META_DB_PORT");
                return postgres_meta(port, variable("PG_META_DB_USER"), sql);
            }
            "functions" => self.url(variable("SUPABASE_DB_URL")),
            "rest" => self.url(variable("PGRST_DB_URI")),
            "pgbouncer" => self.pooler_url(),
            "realtime" => local_url(
                variable("DB_USER"),
                self.port_in(service, "DB_HOST", "DB_PORT"),
            ),
            _ => panic!("{service} is no client"),
        };
        let mut psql = Postgres::program("psql", self.postgres.port);
        psql.args(["--dbname", &url, "--command", sql]);
        psql
    }

    /// What the stack publishes for people and their tools.
    pub fn pooler_url(&self) -> String {
        let user = self.variable("pgbouncer", "DB_USER");
        local_url(user, self.pooler.as_ref().unwrap().port)
    }
}

fn local_url(user: &str, port: u16) -> String {
    format!("postgres://{user}:{PASSWORD}@127.0.0.1:{port}/work")
}

fn postgres_meta(port: u16, user: &str, sql: &str) -> Command {
    let mut node = program("node");
    node.args(["meta_query.js", sql]).envs([
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port.to_string()),
        ("PGUSER", user),
        ("PGPASSWORD", PASSWORD),
        ("PGDATABASE", "work"),
    ]);
    node
}
