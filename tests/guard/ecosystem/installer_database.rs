//! What the installed stack's one-shot services, and `setup remove`, do to Postgres.

use super::{compose::ComposeStack, installer::variable};
use crate::harness::{Client, Postgres, Run, guard_command};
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

    /// The program with a service's variables, and its directories where they are on this host.
    fn program(&self, service: &str) -> Command {
        let config = self.stack.path("realtime-guard");
        let volume = self.stack.directory.path();
        let mut command = guard_command();
        for (name, value) in self.stack.services()[service]["environment"]
            .as_object()
            .unwrap()
        {
            let value = value.as_str().unwrap();
            let value = value.replace("/etc/realtime-guard", config.to_str().unwrap());
            command.env(
                name,
                value.replace("/var/log/realtime-guard", volume.to_str().unwrap()),
            );
        }
        command
    }

    fn service(&self, name: &str) -> Command {
        let services = self.stack.services();
        let words = services[name]["command"].as_array().unwrap();
        let mut command = self.program(name);
        command.args(words.iter().map(|word| word.as_str().unwrap()));
        command
    }

    fn remove(&self) -> String {
        let mut command = self.program("realtime-guard-backstop");
        command.args(["setup", "remove"]).ok()
    }

    /// What the routing service logs.
    fn route(&self) -> String {
        let output = self.service("realtime-guard-supavisor").feed(b"");
        let log = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{log}");
        log
    }

    fn unroute(&self) {
        let moved = "tenants connect directly again";
        assert!(self.remove().contains(moved));
        assert!(!self.remove().contains(moved));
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

    installed.remove();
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
fn the_watch_gets_a_login_that_sees_each_database_and_no_secret() {
    let installed = Installed::new();
    let mut admin = installed.postgres.client();
    admin.run("create database other template template0");
    admin.run("revoke connect on database other from public");
    let port = installed.postgres.port;
    Client::connect_to(port, "supabase_admin", "other").run("create schema realtime");
    installed.service("realtime-guard-backstop").ok();
    assert_eq!(installed.stack.read("mode"), "audit\n");

    let services = installed.stack.services();
    let password = variable(&services, "realtime-guard", "PGPASSWORD");
    let login = "from pg_authid where rolname = 'realtime_guard_watch'";
    let stored = admin.value(&format!("select rolpassword {login}"));
    assert!(stored.starts_with("SCRAM-SHA-256$") && !stored.contains(password));
    let mut doctor = installed.program("realtime-guard");
    let report = doctor
        .arg("doctor")
        .env_remove("REALTIME_GUARD_ROUTED")
        .feed(b"")
        .stdout;
    let report = String::from_utf8(report).unwrap();
    let healthy = "database work: No problems. The backstop is installed, in audit mode.";
    assert!(report.contains("run `docker compose up -d`"), "{report}");
    assert!(report.contains(healthy), "{report}");
    assert!(
        report.contains("database other: ") && !report.contains("cannot"),
        "{report}"
    );
    let mut watch = Client::connect_to(port, "realtime_guard_watch", "work");
    let others = "select count(*) from pg_stat_activity where query ~ 'rolpass[w]ord'";
    assert_eq!(watch.value(others), "0");
    drop(watch);

    installed.remove();
    assert_eq!(admin.value(&format!("select count(*) {login}")), "0");
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_guard_gets_its_mode_without_the_backstop_but_not_with_a_bad_config() {
    let installed = Installed::new();
    let mut job = installed.service("realtime-guard-backstop");
    let config = "realtime-guard/realtime-guard.toml";
    installed.stack.write(config, "unknown = 1");
    assert!(job.fails().contains("unknown"));
    let mut check = installed.service("realtime-guard-settings");
    assert!(check.fails().contains("unknown"));
    assert!(!installed.stack.path("mode").exists());

    installed.stack.write(config, "");
    check.ok();
    assert_eq!(installed.stack.read("mode"), "audit\n");
    installed.stack.write("mode", "enforce");
    for (setting, cause) in [
        ("tls_required = true", "tls_required needs"),
        ("tls_cert = 'gone.pem'\ntls_key = 'gone.pem'", "gone.pem"),
        ("baseline = 'gone.json'", "gone.json"),
    ] {
        installed.stack.write(config, setting);
        let error = check.fails();
        assert!(error.contains(cause), "{error}");
    }
    installed.stack.write(config, "");
    check.ok();
    assert_eq!(installed.stack.read("mode"), "enforce");
    let mistyped = check.env("REALTIME_GUARD_MODE", "adit").fails();
    assert!(mistyped.contains("adit"), "{mistyped}");
    let url = format!(
        "postgres://nobody@127.0.0.1:{}/work",
        installed.postgres.port
    );
    job.env("REALTIME_GUARD_DATABASE_URL", url).fails();
    assert_eq!(installed.stack.read("mode"), "audit\n");
}
