//! What the installed stack's one-shot services, and the commands of removal, do to Postgres.

use super::{compose::ComposeStack, installer::warnings};
use crate::harness::{Client, Postgres, Run, guard_command};
use std::{ffi::OsStr, process::Command};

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
    /// Where Supavisor keeps its records.
    database: &'static str,
}

impl Installed {
    fn new() -> Self {
        Self::with_tenants_in("_supabase")
    }

    fn with_tenants_in(database: &'static str) -> Self {
        let postgres = Postgres::supabase();
        postgres.client().run(format!("create database {database}"));
        let stack = ComposeStack::new(&format!(
            "POSTGRES_HOST=127.0.0.1\nPOSTGRES_PORT={}\nPOSTGRES_DB=work\n",
            postgres.port
        ));
        stack.edit("docker-compose.yml", "/_supabase", &format!("/{database}"));
        stack.installer().ok();
        let installed = Self {
            postgres,
            stack,
            database,
        };
        installed.supavisor().run("create schema _supavisor");
        installed
    }

    /// The connection on which Supavisor keeps its records.
    fn supavisor(&self) -> Client {
        Client::connect_to(self.postgres.port, "supabase_admin", self.database)
    }

    fn add_tenant(&self, name: &str, host: &str) {
        let port = self.postgres.port;
        self.supavisor().run(format!(
            "insert into _supavisor.tenants values ('{name}', '{host}', {port})"
        ));
    }

    fn tenants(&self) -> String {
        let list =
            "select string_agg(concat(external_id, ' ', db_host, ':', db_port, ' ', ip_version),
            ', ' order by external_id) from _supavisor.tenants";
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

    /// Runs `install --remove`, and returns its command that has this text, with local programs in
    /// place of the containers. `image` is the program in the backstop's image.
    fn removal(&self, text: &str, image: impl AsRef<OsStr>) -> Command {
        let printed = self.stack.installer().arg("--remove").ok();
        let line = printed.lines().find(|it| it.contains(text)).unwrap();
        let line = line
            .replace(
                "docker run --rm --pull never realtime-guard-backstop",
                "\"$IMAGE\"",
            )
            .replace("docker compose", "docker-compose")
            .replace("docker-compose exec -T db psql", "\"$PSQL\"");
        assert!(
            !line.contains("docker run") && !line.contains(" exec "),
            "{line}"
        );
        let psql = Postgres::program("psql", self.postgres.port);
        let mut shell = Command::new("bash");
        shell.args(["-c", &line]);
        shell.envs(psql.get_envs().map(|(name, value)| (name, value.unwrap())));
        shell.env("PSQL", psql.get_program()).env("IMAGE", image);
        shell
    }

    /// What the routing service logs.
    fn route(&self) -> String {
        warnings(&mut self.service("realtime-guard-supavisor"))
    }

    fn unroute(&self) {
        let mut command = self.removal("unroute-supavisor.sql", "false");
        for _ in 0..2 {
            command.ok();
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
        let log = installed.route();
        assert!(log.contains("tenant a goes through the guard"), "{log}");
        assert!(log.contains("tenant c is NOT guarded"), "{log}");
        assert_eq!(
            installed.tenants(),
            "a realtime-guard:6433 v4, b realtime-guard:6433 v4, c elsewhere:PORT auto"
        );
    }
    installed.unroute();
    assert_eq!(installed.tenants(), before);
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_tenant_that_supavisor_creates_or_rewrites_later_goes_through_the_guard() {
    let installed = Installed::new();
    assert!(installed.route().contains("no tenant yet"));
    installed.supavisor().run(TENANTS);
    installed.add_tenant("a", "db");
    assert_eq!(installed.tenants(), "a realtime-guard:6433 v4");
    installed.supavisor().run(format!(
        "update _supavisor.tenants set db_host = '127.0.0.1', db_port = {}",
        installed.postgres.port
    ));
    assert_eq!(installed.tenants(), "a realtime-guard:6433 v4");
    installed.unroute();
    assert_eq!(installed.tenants(), "a 127.0.0.1:PORT auto");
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

    installed
        .removal("backstop --remove", guard_command().get_program())
        .ok();
    user.run("delete from realtime.subscription");
}

#[test]
#[ignore = "make test-ecosystem"]
fn auth_and_storage_are_exempt_from_their_own_schemas_alone() {
    let installed = Installed::new();
    installed.postgres.client().run(
        "create schema storage authorization supabase_storage_admin;
         grant usage on schema realtime to public;
         grant truncate on realtime.subscription to public",
    );
    let stack = &installed.stack;
    stack.edit(".env", "GUARD_MODE=audit", "GUARD_MODE=enforce");
    stack.edit(
        "realtime-guard/realtime-guard.toml",
        "[schemas.realtime]",
        "[schemas.auth]\n[schemas.storage]\n[schemas.realtime]",
    );
    installed.service("realtime-guard-backstop").ok();
    for schema in ["auth", "storage"] {
        let login = format!("supabase_{schema}_admin");
        let mut service = Client::connect_to(installed.postgres.port, &login, "work");
        service.run(format!("create table {schema}.t (); truncate {schema}.t"));
        let refusal = service.refused("truncate realtime.subscription");
        assert_eq!(refusal.message(), "permission denied for schema realtime");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn tenants_are_routed_in_the_database_that_supavisor_names() {
    let installed = Installed::with_tenants_in("pooler");
    installed.supavisor().run(TENANTS);
    let log = installed.route();
    assert!(
        log.contains("no tenant yet in the database pooler"),
        "{log}"
    );
    installed.add_tenant("a", "db");
    assert_eq!(installed.tenants(), "a realtime-guard:6433 v4");
    installed.unroute();
    assert_eq!(installed.tenants(), "a db:PORT auto");
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_tenant_keeps_the_ip_version_last_given_for_when_it_leaves_the_guard() {
    let installed = Installed::new();
    installed.route();
    installed.supavisor().run(TENANTS);
    installed.add_tenant("a", "db");
    installed.add_tenant("b", "db");
    installed
        .supavisor()
        .run("update _supavisor.tenants set ip_version = 'v6'");
    installed.route();
    installed
        .supavisor()
        .run("update _supavisor.tenants set db_host = 'far' where external_id = 'b'");
    assert_eq!(
        installed.tenants(),
        "a realtime-guard:6433 v4, b far:6433 v6"
    );
    installed.unroute();
    assert_eq!(installed.tenants(), "a db:PORT v6, b far:6433 v6");
}

#[test]
#[ignore = "make test-ecosystem"]
fn an_up_changes_the_mode_of_the_backstop_beside_an_open_write() {
    let installed = Installed::new();
    installed.service("realtime-guard-backstop").ok();
    installed
        .stack
        .edit(".env", "GUARD_MODE=audit", "GUARD_MODE=enforce");
    let write = "delete from realtime.subscription";
    let mut user = Client::connect_to(installed.postgres.port, "postgres", "work");
    user.run(format!("begin; {write}"));
    installed.service("realtime-guard-backstop").ok();
    user.run("commit");
    user.refused(write);
}

#[test]
#[ignore = "make test-ecosystem"]
fn removing_the_backstop_fails_without_its_image() {
    Installed::new()
        .removal("backstop --remove", "false")
        .fails();
}
