//! `serve --database-url`: doctor's checks, repeated while the guard serves.

use crate::{
    backstop::apply,
    harness::{Guard, PASSWORD, Postgres, Run, eventually, guard_command, http_get, read},
    refusal::FORBIDDEN,
};
use rustix::process::Signal;
use std::{fs, net::TcpListener};

const BACKSTOP: &str = r#"problems{kind="backstop"}"#;
const FOREIGN: &str = r#"problems{kind="foreign_object"}"#;
pub const DISABLE_BACKSTOP: &str = "alter event trigger realtime_guard_start disable; \
    alter event trigger realtime_guard_end disable; \
    alter event trigger realtime_guard_drop disable";

/// A healthy server, and a guard that has looked at it with a login that has no privileges.
pub struct Watched {
    pub guard: Guard,
    pub postgres: Postgres,
    pub config: String,
}

impl Watched {
    pub fn start() -> Self {
        let postgres = Postgres::supabase();
        postgres.client().run("create user onlooker");
        let baseline = postgres.directory.path().join("baseline.json");
        guard_command()
            .args([
                "doctor",
                "--database-url",
                &url(postgres.login, postgres.port),
            ])
            .args(["--accept", "--save-baseline"])
            .arg(&baseline)
            .ok();
        let config = format!(
            "{}baseline = {baseline:?}\n",
            config("onlooker", postgres.port)
        );
        let guard = Guard::start(postgres.port, &config);
        wait_for(&guard, "watch_up", 1);
        Self {
            guard,
            postgres,
            config,
        }
    }

    pub fn with_backstop() -> Self {
        let watched = Self::start();
        watched.install_backstop();
        wait_for(&watched.guard, "backstop_installed", 1);
        watched
    }

    fn install_backstop(&self) {
        apply(&self.postgres, &["--exempt-role", self.postgres.login]);
    }
}

fn url(login: &str, port: u16) -> String {
    format!("postgres://{login}@127.0.0.1:{port}/work")
}

fn config(login: &str, port: u16) -> String {
    format!(
        "database_url = '{}'\nwatch_interval = '100ms'\n",
        url(login, port)
    )
}

#[track_caller]
pub fn wait_for(guard: &Guard, series: &str, value: u64) {
    let line = format!("\nrealtime_guard_{series} {value}\n");
    eventually(&line, || guard.metrics().contains(&line));
}

#[track_caller]
pub fn wait_for_page(guard: &Guard, parts: &[&str]) {
    eventually(&format!("the page shows {parts:?}"), || {
        let page = http_get(guard.admin, "/").1;
        parts.iter().all(|part| page.contains(part))
    });
}

#[test]
fn damage_is_counted_shown_and_logged_once_until_it_is_undone() {
    let Watched {
        guard, postgres, ..
    } = Watched::start();
    wait_for(&guard, FOREIGN, 0);
    wait_for(&guard, BACKSTOP, 0);
    wait_for_page(
        &guard,
        &[">Healthy<", ">Through this guard only<", "Watching only"],
    );

    let table = "realtime.\"<script>\nforged\"";
    postgres.client().run(format!("create table {table} ()"));
    wait_for(&guard, FOREIGN, 1);
    wait_for_page(&guard, &[">Damaged<", "forged"]);
    assert!(!http_get(guard.admin, "/").1.contains("<script>"));
    let last_look = || guard.metric("watch_last_look_timestamp_seconds");
    let found = last_look();
    eventually("it has looked again", || last_look() > found);

    postgres.client().run(format!("drop table {table}"));
    wait_for(&guard, FOREIGN, 0);
    let log = guard.process.log();
    assert_eq!(log.matches("found a problem").count(), 1, "{log}");
    assert!(!log.contains("\nforged"), "{log}");
}

#[test]
fn a_disabled_backstop_is_a_problem() {
    let Watched {
        guard, postgres, ..
    } = Watched::with_backstop();
    wait_for_page(&guard, &[">Protected, with limits<", "does not bind"]);
    apply(&postgres, &["--exempt-role", "supabase_realtime_admin"]);
    wait_for_page(&guard, &["good\">Protected<"]);
    postgres.client().run(DISABLE_BACKSTOP);
    wait_for_page(&guard, &[">Not fully<", "realtime_guard_start"]);
    assert!(guard.metric(BACKSTOP) > 0.0);
    assert_eq!(guard.metric("backstop_installed"), 1.0);
    assert_eq!(guard.metric("backstop_enforcing"), 0.0);
}

#[test]
fn a_backstop_that_has_gone_stays_a_problem_across_a_reload() {
    let watched = Watched::with_backstop();
    let guard = &watched.guard;
    apply(&watched.postgres, &["--remove"]);
    wait_for(guard, BACKSTOP, 1);
    guard.reload(&watched.config);
    watched
        .postgres
        .client()
        .run("create table realtime.mine ()");
    wait_for(guard, FOREIGN, 1);
    wait_for_page(guard, &["has gone"]);
    watched.install_backstop();
    wait_for(guard, BACKSTOP, 0);
}

#[test]
fn a_missing_schema_is_damage_if_it_was_seen_and_otherwise_suggests_a_wrong_url() {
    let watched = Watched::start();
    let mut client = watched.postgres.client();
    client.run("alter schema realtime rename to old");
    wait_for(&watched.guard, r#"problems{kind="missing_object"}"#, 1);
    wait_for_page(&watched.guard, &[">Damaged<", "schema realtime is missing"]);
    let newcomer = Guard::start(watched.postgres.port, &watched.config);
    wait_for_page(&newcomer, &[">Unknown<", "the wrong database"]);
}

#[test]
fn refusals_on_direct_connections_are_exported() {
    let Watched {
        guard,
        mut postgres,
        ..
    } = Watched::with_backstop();
    wait_for(&guard, "backstop_direct_refusals_total", 0);
    wait_for(&guard, "backstop_enforcing", 1);
    postgres.client().run("create user agent superuser");
    postgres.login = "agent";
    postgres.client().refused(FORBIDDEN);
    wait_for(&guard, "backstop_direct_refusals_total", 1);
}

#[test]
fn a_failing_watch_claims_no_health_and_recovers() {
    let Watched {
        guard, postgres, ..
    } = Watched::start();
    postgres.client().run("alter user onlooker nologin");
    wait_for_page(&guard, &[">Unknown<", "is not permitted to log in"]);
    assert_eq!(guard.metric("watch_up"), 0.0);
    assert!(guard.metric("watch_failures_total") > 0.0);
    assert!(!guard.metrics().contains("realtime_guard_problems"));
    assert_eq!(http_get(guard.admin, "/readyz").0, 200);
    assert_eq!(guard.client().value("select 1"), "1");
    postgres.client().run("alter user onlooker login");
    wait_for_page(&guard, &[">Healthy<"]);
}

#[test]
fn a_server_that_never_answers_the_watch_holds_up_neither_traffic_nor_shutdown() {
    let postgres = Postgres::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = config("onlooker", silent.local_addr().unwrap().port());
    let mut guard = Guard::start(postgres.port, &config);
    guard.client().refused(FORBIDDEN);
    assert_eq!(guard.metric("watch_up"), 0.0);
    wait_for_page(&guard, &[">Unknown<", "no answer within 5s"]);
    guard.process.signal(Signal::TERM);
    assert!(guard.process.wait().success());
}

#[test]
fn a_reload_turns_the_watch_off_and_on() {
    let watched = Watched::start();
    let guard = &watched.guard;
    guard.reload("");
    assert!(!guard.metrics().contains("realtime_guard_watch"));
    wait_for_page(guard, &[">Not watched<"]);
    guard.reload(&watched.config);
    wait_for(guard, "watch_up", 1);
}

#[test]
fn a_wrong_password_is_named_as_the_cause_but_never_shown() {
    let postgres = Postgres::start();
    let mut guard = Guard::start(postgres.port, &config("scram:hunter2", postgres.port));
    guard.process.wait_for_log("password authentication failed");
    wait_for_page(&guard, &["password authentication failed"]);
    let shown = guard.process.log() + &http_get(guard.admin, "/").1 + &guard.metrics();
    assert!(!shown.contains("hunter2"), "{shown}");
    guard.reload(&config(&format!("scram:{PASSWORD}"), postgres.port));
    wait_for(&guard, "watch_up", 1);
}

#[test]
fn a_bad_url_or_baseline_stops_start_up_with_the_cause_and_no_password() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("guard.toml");
    fs::write(directory.path().join("torn.json"), "{\"version\": 1,").unwrap();
    let url = url("me:hunter2", 1);
    for (config, cause) in [
        (format!("database_url = '{url}?sslmode=maybe'"), "sslmode"),
        (format!("database_url = {url}"), "guard.toml:1"),
        ("database_url = 'me:hunter2@db".into(), "guard.toml:1"),
        (format!("databse_url = '{url}'"), "databse_url"),
        (
            format!("database_url = '{url}'\nbaseline = 'torn.json'"),
            "torn.json: it is damaged",
        ),
    ] {
        fs::write(&file, config).unwrap();
        let error = guard_command()
            .args(["serve", "--config"])
            .arg(&file)
            .fails();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn its_metrics_and_kinds_are_documented() {
    let metrics = Watched::with_backstop().guard.metrics();
    let manual = read("docs/monitoring.md");
    for (before, after) in [
        ("# TYPE realtime_guard_", ' '),
        ("realtime_guard_problems{kind=\"", '"'),
    ] {
        let rests = metrics.lines().filter_map(|line| line.strip_prefix(before));
        let names: Vec<&str> = rests.filter_map(|rest| rest.split(after).next()).collect();
        assert!(names.len() > 5);
        for name in names {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
