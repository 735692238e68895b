//! The Supabase-shaped stack of `tests/fixtures`, on an engine of its own.

use super::{
    engine::{BIN, CHECKOUT, Engine, STACK},
    images,
};
use crate::{
    ecosystem::compose::{ComposeStack, WITH_PGBOUNCER},
    harness::{PASSWORD, Run, eventually},
};
use serde_json::Value;
use std::{collections::BTreeSet, process::Command, thread, time::Duration};

const GUARD_BINARY: &str = env!("CARGO_BIN_EXE_realtime-guard");
const DASHBOARD_PASSWORD: &str = "dashboard";

/// Where either pooler takes clients, in transaction mode.
pub const POOLER_PORT: u16 = 6543;
/// Where Supavisor takes them in session mode.
pub const SESSION_PORT: u16 = 5432;
pub const GUARD_PORT: u16 = 6433;

pub struct Stack {
    engine: Engine,
    pub files: ComposeStack,
}

impl Stack {
    pub fn with_supavisor() -> Self {
        Self::new("")
    }

    pub fn with_pgbouncer() -> Self {
        Self::new(WITH_PGBOUNCER)
    }

    /// No container exists yet.
    fn new(variables: &str) -> Self {
        let variables = format!("DASHBOARD_PASSWORD={DASHBOARD_PASSWORD}\n{variables}");
        let files = ComposeStack::new(&variables);
        let engine = Engine::start(files.directory.path());
        images::import_all(&engine, GUARD_BINARY);
        Self { engine, files }
    }

    pub fn put_guard_on_path(&self) {
        let mut link = self.shell(&format!(r#"ln -s "$0" {BIN}/realtime-guard"#));
        link.arg(GUARD_BINARY).ok();
    }

    /// A script that runs in the stack's directory.
    pub fn shell(&self, script: &str) -> Command {
        self.engine.shell(STACK, script)
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.shell(script).ok()
    }

    #[track_caller]
    pub fn run_in_checkout(&self, script: &str) -> String {
        self.engine.shell(CHECKOUT, script).ok()
    }

    /// psql as `postgres` at a published port. It stops at the first error.
    pub fn psql(port: u16) -> String {
        format!(
            "/usr/lib/postgresql/15/bin/psql --quiet --no-align --tuples-only \
             --set ON_ERROR_STOP=1 postgres://postgres:{PASSWORD}@127.0.0.1:{port}/postgres"
        )
    }

    /// A client that sends this SQL as the service would, or as a user of the `pooler`.
    pub fn client(&self, route: &str, sql: &str) -> Command {
        let script = match route {
            "pooler" => format!(r#"{} --command "$0""#, Self::psql(POOLER_PORT)),
            _ => format!(r#"docker exec supabase-{route}-1 send-sql {route} "$0""#),
        };
        let mut shell = self.shell(&script);
        shell.arg(sql);
        shell
    }

    /// The answer to a query on Realtime's direct connection.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.client("realtime", sql).ok().trim().to_owned()
    }

    /// Compose does not wait for the services that have no health check.
    #[track_caller]
    pub fn wait_until_serving(&self) {
        for route in ["pooler", "meta"] {
            eventually(&format!("{route} answers"), || {
                self.client(route, "select 1").feed(b"").status.success()
            });
        }
    }

    /// The name and start time of each running container. Neither changes unless it is restarted
    /// or replaced. The one-shot services are left out.
    pub fn running(&self) -> BTreeSet<String> {
        self.run("docker inspect --format '{{.Name}} {{.State.StartedAt}}' $(docker ps --quiet)")
            .lines()
            .filter(|line| !line.contains("-backstop-") && !line.contains("-guard-supavisor-"))
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn admin_page(&self, path: &str) -> String {
        self.run(&format!(
            "curl --silent --show-error --fail --user anyone:{DASHBOARD_PASSWORD} \
             http://127.0.0.1:9433{path}"
        ))
    }

    #[track_caller]
    pub fn wait_for_page(&self, path: &str, text: &str) {
        eventually(&format!("{path} shows {text}"), || {
            // Each look starts processes, and the watch may take its time.
            let shown = self.admin_page(path).contains(text);
            if !shown {
                thread::sleep(Duration::from_millis(500));
            }
            shown
        });
    }

    #[track_caller]
    pub fn wait_for_metric(&self, series: &str) {
        self.wait_for_page("/metrics", &format!("\nrealtime_guard_{series}\n"));
    }

    /// Its whole lines.
    pub fn audit_log(&self) -> Vec<Value> {
        self.run("docker exec supabase-realtime-guard-1 cat /var/log/realtime-guard/audit.jsonl")
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if thread::panicking() {
            let script = "docker ps --all --format '{{.Names}}: {{.Status}}'
                for name in $(docker ps --all --format '{{.Names}}'); do
                  echo \"--- $name\"; docker logs --tail 12 $name 2>&1 | cut -c -300
                done";
            let output = self.shell(script).feed(b"");
            eprintln!("{}", String::from_utf8_lossy(&output.stdout));
        }
    }
}
