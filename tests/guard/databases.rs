//! `doctor` and the watch with `--databases`.

use crate::{
    harness::{Client, Guard, Postgres, Run, eventually, guard_command, http_get},
    watch::{wait_for, wait_for_page},
};
use serde_json::{Value, json};
use std::process::Command;

pub const DAMAGE: &str = "alter table realtime.messages disable row level security";
const ODD: &str = "p 'a\"=\\:x\n`b` [é]* doctor --accept";

/// A server with copies of a healthy database.
pub struct Host {
    pub postgres: Postgres,
}

impl Host {
    pub fn with(names: &[&str]) -> Self {
        let postgres = Postgres::past_known_levels();
        postgres.copy_work(names);
        Self { postgres }
    }

    pub fn client(&self, database: &str) -> Client {
        Client::connect_to(self.postgres.port, self.postgres.login, database)
    }

    fn url(&self) -> String {
        let Postgres { login, port, .. } = &self.postgres;
        format!("postgres://{login}@127.0.0.1:{port}/postgres")
    }

    pub fn guard(&self, config: &str) -> Guard {
        let watch = format!("database_url = '{}'\ndatabases = 'p?*'", self.url());
        Guard::start(self.postgres.port, &format!("{watch}\n{config}"))
    }

    fn doctor(&self, flags: &[&str]) -> Command {
        let mut command = guard_command();
        command.args(["doctor", "--database-url", &self.url()]);
        command.args(flags).current_dir(&self.postgres.directory);
        command
    }

    fn report(&self, flags: &[&str]) -> (i32, Value) {
        let output = self.doctor(flags).args(["--format", "json"]).feed(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        let report = serde_json::from_slice(&output.stdout).expect(&errors);
        (output.status.code().unwrap(), report)
    }

    fn damaged(&self, flags: &[&str]) -> Vec<String> {
        column(&self.report(flags).1["problems"], "database")
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.postgres.directory.path().join(name), text).unwrap();
    }

    pub fn psql(&self) -> Command {
        let mut psql = Postgres::program("psql", self.postgres.port);
        psql.env("PGUSER", self.postgres.login);
        psql
    }
}

fn column(entries: &Value, field: &str) -> Vec<String> {
    let entries = entries.as_array().unwrap().iter();
    entries
        .map(|it| it[field].as_str().unwrap().to_owned())
        .collect()
}

pub fn problems(database: &str, kind: &str) -> String {
    format!(r#"problems{{database="{database}",kind="{kind}"}}"#)
}

pub fn up(database: &str) -> String {
    format!(r#"watch_up{{database="{database}"}}"#)
}

#[test]
fn doctor_names_each_database_and_exits_with_the_worst() {
    let host = Host::with(&["p1", "p2", "p3", "p_shadow"]);
    host.write(
        "guard.toml",
        "databases = 'p*'\n[schemas.realtime]\nexempt_databases = ['p_*']",
    );
    let flags = ["--config", "guard.toml"];
    assert_eq!(host.report(&flags).0, 0);
    host.client("p2").run(DAMAGE);
    assert_eq!(host.report(&flags).0, 1);
    host.client("work")
        .run("alter database p1 allow_connections false");
    let (code, report) = host.report(&flags);
    assert_eq!(code, 2);
    assert_eq!(column(&report["problems"], "database"), ["p2"]);
    let databases = &report["databases"];
    assert_eq!(
        column(databases, "name"),
        ["p1", "p2", "p3", "p_shadow", "postgres"]
    );
    assert_eq!(
        column(databases, "status"),
        [
            "failed",
            "examined",
            "examined",
            "exempt",
            "no_protected_schema"
        ]
    );
    assert_eq!(databases[1]["backstop"]["installed"], json!(false));

    let output = host.doctor(&flags).feed(b"");
    let [text, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(
        text.contains("problem[changed_object]: database p2: "),
        "{text}"
    );
    assert!(text.contains("dbname=p2"), "{text}");
    assert!(
        errors.contains("error: database p1: cannot connect"),
        "{errors}"
    );
}

#[test]
fn a_glob_that_leaves_nothing_is_a_failure() {
    let host = Host::with(&[]);
    let error = |glob| host.doctor(&["--databases", glob]).fails();
    assert!(error("q*").contains("no database matches `q*`"));
    assert!(error("p*").contains("has no protected schema"));
    let guard = host.guard("watch_interval = '100ms'");
    wait_for_page(&guard, &[">Unknown<", "each database that matches"]);
    wait_for(&guard, "watch_up", 0);
}

#[test]
fn each_part_of_a_repair_runs_in_its_own_database_and_no_other() {
    let host = Host::with(&["p1", "p2", ODD]);
    for name in ["p2", ODD, "work"] {
        host.client(name).run(DAMAGE);
    }
    let flags = ["--databases", "p*"];
    let script = host.doctor(&flags).arg("--repair-sql").feed(b"").stdout;
    let script = String::from_utf8(script).unwrap();
    let unconnected = script.replace("\\connect", "-- ");
    let mut heedless = host.psql();
    heedless.args(["-v", "ON_ERROR_STOP=0", "-v", "ON_ERROR_ROLLBACK=on"]);
    let errors = String::from_utf8(heedless.feed(unconnected.as_bytes()).stderr).unwrap();
    assert_eq!(
        errors.matches("is for another database").count(),
        2,
        "{errors}"
    );
    assert_eq!(host.damaged(&["--databases", "*"]), [ODD, "p2", "work"]);
    host.psql().ok_with(script.as_bytes());
    assert_eq!(host.damaged(&["--databases", "*"]), ["work"]);
}

#[test]
fn a_remedy_reaches_only_its_own_database() {
    let host = Host::with(&["p1", ODD]);
    host.write("guard.toml", "databases = 'p*'\nstate_dir = 'state'");
    let flags = ["--config", "guard.toml"];
    // Without the flag, it accepts only the URL's database, which has no protected schema.
    host.doctor(&flags).arg("--accept").fails();
    host.doctor(&flags)
        .args(["--accept", "--databases=p*"])
        .ok();
    for name in ["p1", ODD] {
        host.client(name).run("create table realtime.mine ()");
    }
    let (_, report) = host.report(&flags);
    assert_eq!(column(&report["problems"], "database"), [ODD, "p1"]);
    let remedy = report["problems"][0]["remedy"].as_str().unwrap();
    let (_, command) = remedy.rsplit_once("`realtime-guard ").unwrap();
    let arguments = shlex::split(command.strip_suffix("`.").unwrap()).unwrap();
    guard_command().args(arguments).ok();
    assert_eq!(host.damaged(&flags), ["p1"]);
}

#[test]
fn a_baseline_applies_to_each() {
    let host = Host::with(&["p1", "p2"]);
    let url = host.url() + "?dbname=p1";
    let file = host.postgres.directory.path().join("b.json");
    let mut save = guard_command();
    save.args(["doctor", "--database-url", &url, "--save-baseline"])
        .arg(file)
        .ok();
    host.client("p2")
        .run("grant select on realtime.subscription to scram");
    assert_eq!(
        host.damaged(&["--databases=p*", "--baseline=b.json"]),
        ["p2"]
    );
}

#[test]
fn a_lost_schema_is_a_problem_until_accepted_and_a_dropped_database_goes() {
    let host = Host::with(&["p1", "p2", "p3"]);
    let state = host.postgres.directory.path().join("state");
    let config = format!("watch_interval = '200ms'\nstate_dir = {state:?}");
    let guard = host.guard(&config);
    for name in ["p1", "p2", "p3"] {
        wait_for(&guard, &up(name), 1);
    }
    host.client("p2").run("drop schema realtime cascade");
    host.client("work").run("drop database p3 with (force)");
    wait_for(&guard, &problems("p2", "missing_object"), 1);
    // The bare name can also occur in a temporary path on the page.
    let shows = |guard: &Guard, name: &str| {
        let is_listed = http_get(guard.admin, "/").1.contains(&format!(">{name}<"));
        is_listed || guard.metrics().contains(&format!("database=\"{name}\""))
    };
    eventually("p3 has gone", || !shows(&guard, "p3"));
    let page = http_get(guard.admin, "/").1;
    assert!(
        page.find(">p2<").unwrap() < page.find(">p1<").unwrap(),
        "{page}"
    );
    assert!(page.contains("big bad\">Damaged<"), "{page}");

    drop(guard);
    let guard = host.guard(&config);
    wait_for(&guard, &problems("p2", "missing_object"), 1);
    let flags = ["--databases=p*", "--state-dir=state"];
    assert_eq!(host.damaged(&flags), ["p2"]);
    host.doctor(&flags).arg("--accept").ok();
    eventually("p2 is passed over", || !shows(&guard, "p2"));
    assert!(!guard.metrics().contains("database=\"postgres\""));
}

#[test]
fn a_problem_outlasts_a_rename_and_becoming_a_template() {
    let host = Host::with(&["p1", "p2", "p3", "p_template"]);
    let mut admin = host.client("work");
    admin.run("alter database p_template is_template true");
    let state = host.postgres.directory.path().join("state");
    let config = format!("watch_interval = '200ms'\nstate_dir = {state:?}");
    let mut guard = host.guard(&config);
    for name in ["p1", "p2", "p3"] {
        wait_for(&guard, &up(name), 1);
        // Only the state tells that this is damage.
        host.client(name)
            .run("grant select on realtime.subscription to scram");
        wait_for(&guard, &problems(name, "grant"), 1);
    }
    admin.run("alter database p1 is_template true");
    admin.run("alter database p2 rename to p_new");
    admin.run("alter database p3 rename to other");
    guard
        .process
        .wait_for_log(r#"has left the watch database="p3" problems=1"#);
    wait_for(&guard, &problems("p_new", "grant"), 1);
    assert_eq!(guard.metric(&problems("p1", "grant")), 1.0);
    assert!(!guard.metrics().contains("p_template"));

    drop(guard);
    let guard = host.guard(&config);
    wait_for(&guard, &problems("p1", "grant"), 1);
    let flags = ["--databases=p*", "--state-dir=state"];
    assert_eq!(host.damaged(&flags), ["p1", "p_new"]);
    assert_eq!(host.report(&["--databases=p_template"]).0, 0);
}

#[test]
fn a_database_that_hangs_holds_up_no_other_and_costs_one_connection() {
    let host = Host::with(&["p1", "p2", "p3"]);
    let mut locker = host.client("p1");
    locker.run("begin; lock pg_catalog.pg_class");
    let mut other_locker = host.client("p3");
    other_locker.run("begin; lock pg_catalog.pg_proc");
    let guard = host.guard("watch_interval = '200ms'\nstate_dir = 'state'");
    wait_for(&guard, &up("p2"), 1);
    wait_for_page(&guard, &["no answer within 5s", "lock timeout"]);
    // Another login to p1 would be due before the second of these looks.
    host.client("p2").run(DAMAGE);
    wait_for(&guard, &problems("p2", "changed_object"), 1);
    host.client("p2").run(DAMAGE.replace("disable", "enable"));
    wait_for(&guard, &problems("p2", "changed_object"), 0);
    host.client("p2").run(DAMAGE);
    wait_for(&guard, &problems("p2", "changed_object"), 1);
    let waiting = "select count(*) from pg_locks join pg_database d on d.oid = database
        where datname = 'p1' and not granted";
    assert_eq!(host.client("work").value(waiting), "1");
    assert_eq!(
        [guard.metric(&up("p1")), guard.metric(&up("p2"))],
        [0.0, 1.0]
    );
    locker.run("rollback");
    other_locker.run("rollback");
    wait_for(&guard, &up("p1"), 1);
    wait_for(&guard, &up("p3"), 1);
}

#[test]
fn as_many_locked_databases_as_connections_do_not_end_the_watch_of_another() {
    let host = Host::with(&["p1", "p2", "p3", "p4", "p5"]);
    let _lockers = ["p1", "p2", "p3", "p4"].map(|name| {
        let mut locker = host.client(name);
        locker.run("begin; lock pg_catalog.pg_class");
        locker
    });
    let guard = host.guard("watch_interval = '200ms'\nstate_dir = 'state'");
    // The first four backends hold every connection until they are left behind.
    let mut client = host.client("work");
    eventually("two of them are tried again", || {
        client.value("select count(*) from pg_locks where not granted") == "6"
    });
    wait_for(&guard, &up("p5"), 1);
    host.client("p5").run(DAMAGE);
    wait_for(&guard, &problems("p5", "changed_object"), 1);
}

#[test]
fn doctor_reports_a_locked_catalog_and_goes_on() {
    let host = Host::with(&["p1", "p2"]);
    let mut locker = host.client("p1");
    locker.run("begin; lock pg_catalog.pg_proc");
    for more in [&[][..], &["--state-dir=state"]] {
        let (code, report) = host.report(&[&["--databases=p?"], more].concat());
        assert_eq!(code, 2);
        let statuses = column(&report["databases"], "status");
        assert_eq!(statuses, ["failed", "examined"]);
    }
}
