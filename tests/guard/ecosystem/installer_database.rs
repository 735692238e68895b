//! What the installed stack's one-shot services, and the commands of removal, do to Postgres.

use super::compose::ComposeStack;
use crate::harness::{Client, Postgres, ROOT, Run, guard_command};
use std::process::Command;

/// The columns of Supavisor's table that say where and how a tenant connects.
const TENANTS: &str = "
    create table _supavisor.tenants (
        external_id varchar(255) not null unique,
        db_host varchar(255) not null,
        db_port integer not null,
        ip_version varchar(255) not null default 'auto',
        upstream_ssl boolean not null default false
    )";

struct Installed {
    postgres: Postgres,
    stack: ComposeStack,
}

impl Installed {
    fn new() -> Self {
        let postgres = Postgres::supabase();
        postgres.client().run("create database _supabase");
        let stack = ComposeStack::new(&format!(
            "POSTGRES_HOST=127.0.0.1\nPOSTGRES_PORT={}\nPOSTGRES_DB=work\n",
            postgres.port
        ));
        stack.installer().ok();
        let installed = Self { postgres, stack };
        installed.supavisor().run("create schema _supavisor");
        installed
    }

    /// The connection on which Supavisor keeps its records.
    fn supavisor(&self) -> Client {
        Client::connect_to(self.postgres.port, "supabase_admin", "_supabase")
    }

    fn add_tenant(&self, name: &str, host: &str) {
        let port = self.postgres.port;
        self.supavisor().run(format!(
            "insert into _supavisor.tenants values ('{name}', '{host}', {port})"
        ));
    }

    fn tenants(&self) -> String {
        let list = "select string_agg(concat(external_id, ' ', db_host, ':', db_port), ', '
            order by external_id) from _supavisor.tenants";
        let port = format!(":{}", self.postgres.port);
        self.supavisor().value(list).replace(&port, ":PORT")
    }

    /// The service's command as a process, with its mounted directory where it is on this host.
    fn service(&self, name: &str) -> Command {
        let service = &self.stack.services()[name];
        let mounted = service["volumes"][0]["target"].as_str().unwrap();
        let source = service["volumes"][0]["source"].as_str().unwrap();
        let on_host = |text: &serde_json::Value| text.as_str().unwrap().replace(mounted, source);
        let words = service["command"].as_array().unwrap();
        let (mut command, arguments) = match words[0].as_str() {
            Some("psql") => (Postgres::program("psql", self.postgres.port), &words[1..]),
            _ => (guard_command(), &words[..]),
        };
        command.args(arguments.iter().map(on_host));
        for (name, value) in service["environment"].as_object().unwrap() {
            command.env(name, on_host(value));
        }
        command
    }

    fn psql(&self, database: &str) -> Command {
        let mut psql = Postgres::program("psql", self.postgres.port);
        psql.args(["-U", "supabase_admin", "-d", database]);
        psql
    }

    fn unroute(&self) {
        let script = format!("{ROOT}/deploy/supabase/unroute-supavisor.sql");
        let printed = self.stack.installer().arg("--remove").ok();
        assert!(printed.contains("unroute-supavisor.sql"), "{printed}");
        for _ in 0..2 {
            self.psql("_supabase").args(["-f", &script]).ok();
        }
        let left = "select (select count(*) from pg_event_trigger)
            + (select count(*) from pg_trigger where not tgisinternal)
            + (select count(*) from pg_namespace where nspname like 'realtime_guard%')";
        assert_eq!(self.supavisor().value(left), "0");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn tenants_that_exist_move_to_the_guard_and_back() {
    let installed = Installed::new();
    installed.supavisor().run(TENANTS);
    installed.add_tenant("a", "db");
    installed.add_tenant("b", "supabase-db");
    installed.add_tenant("c", "elsewhere");
    let before = installed.tenants();
    for _ in 0..2 {
        let output = installed.service("realtime-guard-supavisor").feed(b"");
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        assert!(log.contains("tenant c is NOT guarded"), "{log}");
        assert_eq!(
            installed.tenants(),
            "a realtime-guard:6433, b realtime-guard:6433, c elsewhere:PORT"
        );
    }
    installed.unroute();
    assert_eq!(installed.tenants(), before);
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_tenant_that_supavisor_creates_or_rewrites_later_goes_through_the_guard() {
    let installed = Installed::new();
    installed.service("realtime-guard-supavisor").ok();
    installed.supavisor().run(TENANTS);
    installed.add_tenant("a", "db");
    assert_eq!(installed.tenants(), "a realtime-guard:6433");
    installed.supavisor().run(format!(
        "update _supavisor.tenants set db_host = '127.0.0.1', db_port = {}",
        installed.postgres.port
    ));
    assert_eq!(installed.tenants(), "a realtime-guard:6433");
    installed.unroute();
    assert_eq!(installed.tenants(), "a 127.0.0.1:PORT");
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_backstop_installs_before_realtime_has_migrated_and_can_be_removed() {
    let installed = Installed::new();
    let mut realtime = installed.postgres.client();
    realtime.run("drop schema realtime cascade");
    installed
        .stack
        .edit(".env", "GUARD_MODE=audit", "GUARD_MODE=enforce");
    installed.service("realtime-guard-backstop").ok();
    realtime.run(
        "create schema realtime;
         create table realtime.subscription ();
         grant usage on schema realtime to postgres;
         grant all on realtime.subscription to postgres",
    );
    let mut user = Client::connect_to(installed.postgres.port, "postgres", "work");
    user.refused("delete from realtime.subscription");

    let removal = guard_command().args(["backstop", "--remove"]).ok();
    installed.psql("work").ok_with(removal.as_bytes());
    user.run("delete from realtime.subscription");
}
