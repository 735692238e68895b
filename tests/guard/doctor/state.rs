//! Following a service: what the watch learns, what it reports, and the file that keeps both.

use super::{patient::steps_by_hand, site::Report};
use crate::{
    harness::{Guard, Postgres, Run, eventually, guard_command, http_get, read},
    watch::{wait_for, wait_for_page},
};
use serde_json::Value;
use std::{env, fs, path::PathBuf, process::Command};

const SAMPLE: &str = "tests/fixtures/state-1.json";
const STATE_DIR: &str = "state_dir = \"the state's place\"\n";
const FOREIGN: &str = r#"problems{kind="foreign_object"}"#;
const CHANGED: &str = r#"problems{kind="changed_object"}"#;
const GRANT: &str = r#"problems{kind="grant"}"#;

/// What the watch needs where there is no backstop.
const GRANTS: &str = "grant usage on schema realtime to guard_watch;
grant select on realtime.schema_migrations to guard_watch;";
const NEIGHBOURS_GRANTS: &str = "grant usage on schema auth, storage to guard_watch;
grant select on auth.schema_migrations, storage.migrations to guard_watch;
alter role guard_watch bypassrls;";

const NEIGHBOURS: &str = "create schema storage authorization supabase_storage_admin;
    create schema billing;
    set role supabase_auth_admin;
    create table auth.schema_migrations (version varchar(255) primary key);
    insert into auth.schema_migrations values ('00');
    alter table auth.schema_migrations enable row level security;
    set role supabase_storage_admin;
    create table storage.migrations (id int primary key, name varchar(100));
    insert into storage.migrations values (0, 'first')";

struct Followed {
    postgres: Postgres,
    config: PathBuf,
}

impl Followed {
    fn new(settings: &str) -> Self {
        let postgres = Postgres::past_known_levels();
        (postgres.client()).run(format!("create role guard_watch login; {GRANTS}"));
        let config = postgres.directory.path().join("guard.toml");
        fs::write(&config, settings).unwrap();
        Self { postgres, config }
    }

    #[track_caller]
    fn run(&self, sql: &str) {
        self.postgres.client().run(sql);
    }

    /// As Realtime does it: in one transaction with its row.
    #[track_caller]
    fn migrate(&self, day: u8, sql: &str) {
        self.run(&format!(
            "insert into realtime.schema_migrations values (202612{day:02}000000, now());
            set local role supabase_realtime_admin; {sql}"
        ));
    }

    fn url(&self, login: &str) -> String {
        format!("postgres://{login}@127.0.0.1:{}/work", self.postgres.port)
    }

    fn state_dir(&self) -> PathBuf {
        self.config.with_file_name("the state's place")
    }

    fn state_file(&self) -> PathBuf {
        self.state_dir().join("work.json")
    }

    /// A guard that has had its first look.
    fn watch(&self) -> Guard {
        let settings = fs::read_to_string(&self.config).unwrap();
        let settings =
            settings.replace(STATE_DIR, &format!("state_dir = {:?}\n", self.state_dir()));
        let url = self.url("guard_watch");
        let config = format!("database_url = '{url}'\nwatch_interval = '100ms'\n{settings}");
        let guard = Guard::start(self.postgres.port, &config);
        wait_for(&guard, "watch_up", 1);
        guard
    }

    fn doctor(&self) -> Command {
        let mut command = guard_command();
        command.args(["doctor", "--database-url", &self.url("supabase_admin")]);
        command.arg("--config").arg(&self.config);
        command
    }

    #[track_caller]
    fn assert_problems(&self, expected: &[&str]) {
        assert_eq!(Report::of(&mut self.doctor()).problems, expected);
    }

    /// The command in a remedy that holds `flag`, for a shell in another directory.
    fn printed_command(&self, flag: &str) -> Command {
        let output = self.doctor().args(["--format", "json"]).feed(b"");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let entries = ["problems", "notes"].map(|key| report[key].as_array().unwrap());
        let remedies = entries.into_iter().flatten().map(|it| &it["remedy"]);
        let mut parts = remedies.flat_map(|it| it.as_str().unwrap().split('`'));
        let line = parts.find(|it| it.starts_with("realtime-guard ") && it.contains(flag));
        let program = PathBuf::from(guard_command().get_program());
        let directory = program.parent().unwrap().display();
        let mut shell = Command::new("sh");
        shell.args(["-c", line.unwrap()]).current_dir("/");
        shell.env("PATH", format!("{directory}:{}", env::var("PATH").unwrap()));
        shell
    }
}

#[track_caller]
fn wait_until_learned(guard: &Guard, name: &str) {
    eventually(&format!("the watch has learned {name}"), || {
        let log = guard.process.log();
        (log.lines()).any(|line| line.contains("learned a change") && line.contains(name))
    });
}

#[track_caller]
fn assert_never_alarmed(guard: &Guard) {
    let log = guard.process.log();
    assert!(!log.contains("found a problem"), "{log}");
}

#[test]
fn in_memory_it_learns_a_migration_and_reports_the_same_change_without_one() {
    let site = Followed::new("");
    let guard = site.watch();
    site.migrate(
        1,
        "create table realtime.rooms (id int primary key);
        grant select on realtime.rooms to anon;
        alter table realtime.subscription add column room int",
    );
    wait_until_learned(&guard, "realtime.rooms");
    assert_never_alarmed(&guard);
    site.run("set role supabase_realtime_admin; create table realtime.seats ()");
    wait_for(&guard, FOREIGN, 1);
    site.run("alter table realtime.subscription drop column room");
    wait_for(&guard, r#"problems{kind="missing_object"}"#, 1);
}

#[test]
fn a_problem_stays_open_through_a_restart_and_a_migration_until_it_is_undone() {
    let site = Followed::new(STATE_DIR);
    drop(site.watch());
    site.migrate(1, "create table realtime.rooms (id int)");
    let guard = site.watch();
    wait_until_learned(&guard, "realtime.rooms");
    assert_never_alarmed(&guard);
    drop(guard);

    site.run("grant delete on realtime.rooms to anon");
    site.assert_problems(&["grant realtime.rooms"]);
    assert_eq!(site.watch().metric(GRANT), 1.0);

    site.migrate(2, "create table realtime.seats ()");
    let guard = site.watch();
    wait_until_learned(&guard, "realtime.seats");
    assert_eq!(guard.metric(GRANT), 1.0);
    site.assert_problems(&["grant realtime.rooms"]);
    site.run("revoke delete on realtime.rooms from anon");
    wait_for(&guard, GRANT, 0);
    site.assert_problems(&[]);
}

#[test]
fn what_no_migration_would_do_is_not_learned_with_one() {
    let site = Followed::new(STATE_DIR);
    drop(site.watch());
    site.migrate(
        1,
        "create table realtime.rooms ();
        alter table realtime.messages disable row level security",
    );
    let guard = site.watch();
    wait_until_learned(&guard, "realtime.rooms");
    site.assert_problems(&["changed_object realtime.messages"]);
}

#[test]
fn the_repair_restores_functions_and_grant_options_from_the_state() {
    const FACTS: &str = "select concat(
        (select array_agg(concat(pg_get_functiondef(oid), proowner::regrole,
            array(select unnest(proacl)::text order by 1)) order by proname)
         from pg_proc where pronamespace = 'realtime'::regnamespace),
        has_schema_privilege('service_role', 'realtime', 'usage with grant option'))";
    let site = Followed::new(STATE_DIR);
    site.run(
        "create role deputy; grant usage on schema realtime to service_role with grant option",
    );
    drop(site.watch());
    site.migrate(
        1,
        "create function realtime.seats(room text default 'a;b') returns int language plpgsql
            security definer set search_path = '' as $$ begin return length(room); end $$;
        revoke all on function realtime.seats from public;
        grant execute on function realtime.seats to deputy with grant option",
    );
    wait_until_learned(&site.watch(), "realtime.seats");
    let healthy = site.postgres.client().value(FACTS);
    site.run(
        "alter default privileges for role supabase_admin grant execute on functions to anon;
        drop function realtime.seats;
        create or replace function realtime.topic() returns text language sql as $$ select 'x' $$;
        revoke usage on schema realtime from service_role",
    );
    let script = site.doctor().arg("--repair-sql").feed(b"").stdout;
    let mut psql = Postgres::program("psql", site.postgres.port);
    psql.env("PGUSER", "supabase_admin").ok_with(&script);
    site.assert_problems(&[]);
    assert_eq!(site.postgres.client().value(FACTS), healthy);
}

#[test]
fn remedies_work_as_printed_and_a_running_watch_takes_over_what_is_accepted() {
    let site = Followed::new(STATE_DIR);
    let guard = site.watch();
    site.run("grant delete on realtime.subscription to anon");
    wait_for(&guard, GRANT, 1);
    let script = site.printed_command("--repair-sql").feed(b"").stdout;
    let mut psql = Postgres::program("psql", site.postgres.port);
    psql.env("PGUSER", "supabase_admin").ok_with(&script);
    wait_for(&guard, GRANT, 0);

    site.run("create table realtime.mine ()");
    wait_for(&guard, FOREIGN, 1);
    site.printed_command("--accept").ok();
    wait_for(&guard, FOREIGN, 0);
    site.assert_problems(&[]);

    site.printed_command("--apply").ok();
    wait_for(&guard, "backstop_installed", 1);
}

#[test]
fn a_database_from_an_older_backup_is_a_problem_until_it_is_accepted() {
    let site = Followed::new(STATE_DIR);
    site.migrate(1, "create table realtime.rooms ()");
    drop(site.watch());
    site.run(
        "drop table realtime.rooms;
        delete from realtime.schema_migrations where version = 20261201000000",
    );
    assert_eq!(Report::of(&mut site.doctor()).problems.len(), 2);
    site.doctor().arg("--accept").ok();
    site.assert_problems(&[]);

    fs::write(&site.config, "").unwrap();
    let error = site.doctor().arg("--accept").fails();
    assert!(error.contains("needs --state-dir"), "{error}");
}

#[test]
fn doctor_says_so_when_the_state_directory_holds_nothing_of_the_database() {
    let site = Followed::new(STATE_DIR);
    Report::of(&mut site.doctor()).assert_note("no state is kept in");
    drop(site.watch());
    let notes = Report::of(&mut site.doctor()).notes;
    assert!(!notes.contains("no state is kept in"), "{notes}");
}

#[test]
fn a_damaged_file_is_named_and_set_aside_and_a_newer_one_is_left_alone() {
    let site = Followed::new(STATE_DIR);
    let sample = read(SAMPLE);
    let torn = &sample[..sample.len() / 2];
    fs::create_dir(site.state_dir()).unwrap();
    fs::write(site.state_file(), torn).unwrap();
    wait_for_page(&site.watch(), &["work.json was damaged", "work.damaged-1"]);
    let aside = site.state_dir().join("work.damaged-1");
    assert_eq!(fs::read_to_string(aside).unwrap(), torn);
    Report::of(&mut site.doctor()).assert_note("work.damaged-1");

    let newer = r#"{"version": 2}"#;
    fs::write(site.state_file(), newer).unwrap();
    wait_for_page(&site.watch(), &["format version 2"]);
    site.doctor().arg("--accept").fails();
    assert_eq!(fs::read_to_string(site.state_file()).unwrap(), newer);
}

#[test]
fn the_sample_of_format_1_keeps_its_problem_open_however_it_is_saved() {
    let site = Followed::new(STATE_DIR);
    site.run("grant delete on realtime.subscription to authenticator");
    site.migrate(1, "create table realtime.rooms ()");
    fs::create_dir(site.state_dir()).unwrap();
    let sample = read(SAMPLE);
    let windows = format!("\u{feff}{}", sample.replace('\n', "\r\n"));
    for text in [sample, windows] {
        fs::write(site.state_file(), text).unwrap();
        site.assert_problems(&["grant realtime.subscription"]);
        assert_eq!(fs::read_dir(site.state_dir()).unwrap().count(), 1);
    }
}

#[test]
fn auth_and_storage_are_followed_each_by_its_own_history() {
    let schemas = "[schemas.auth]\n[schemas.storage]\n[schemas.billing]";
    let site = Followed::new(&format!("{STATE_DIR}{schemas}"));
    site.run(NEIGHBOURS);
    site.run(NEIGHBOURS_GRANTS);
    let guard = site.watch();
    site.run(
        "set role supabase_auth_admin;
        create table auth.devices ();
        insert into auth.schema_migrations values ('20261201000000');
        set role supabase_storage_admin;
        create table storage.shelves ();
        insert into storage.migrations values (1, 'shelves')",
    );
    wait_until_learned(&guard, "auth.devices");
    wait_until_learned(&guard, "storage.shelves");
    assert_never_alarmed(&guard);
    site.migrate(
        1,
        "reset role; alter function auth.uid security definer; create table billing.mine ()",
    );
    wait_for(&guard, CHANGED, 1);
    site.assert_problems(&["changed_object auth.uid()", "foreign_object billing.mine"]);
}

#[test]
fn the_page_says_what_goes_unchecked_without_the_documented_grants() {
    let site = Followed::new("[schemas.auth]");
    site.run(NEIGHBOURS);
    site.run(NEIGHBOURS_GRANTS);
    site.run("alter role guard_watch nobypassrls");
    let guard = site.watch();
    let limit = "cannot be told from a migration";
    wait_for_page(&guard, &["auth.schema_migrations", limit, "BYPASSRLS"]);
    site.run(NEIGHBOURS_GRANTS);
    eventually("the history is read", || {
        !http_get(guard.admin, "/").1.contains(limit)
    });
    assert_never_alarmed(&guard);
}

#[test]
fn the_configs_baseline_compares_histories_and_is_not_saved_over_a_problem() {
    let site = Followed::new("baseline = 'baseline.json'\n[schemas.auth]\n[schemas.storage]");
    site.run(NEIGHBOURS);
    let path = site.config.with_file_name("baseline.json");
    let save = || {
        let mut doctor = site.doctor();
        doctor.arg("--save-baseline").arg(&path);
        doctor
    };
    save().ok();
    let saved = fs::read(&path).unwrap();
    site.run("delete from auth.schema_migrations; delete from storage.migrations");
    let problems = Report::of(&mut site.doctor()).problems;
    assert_eq!(problems.len(), 2);
    assert!(problems.iter().all(|it| it.starts_with("migration ")));
    let error = save().fails();
    assert!(error.contains("Repair them first"), "{error}");
    assert_eq!(fs::read(&path).unwrap(), saved);
    save().arg("--accept").ok();
    site.assert_problems(&[]);
}

#[test]
fn a_daily_partition_that_an_api_role_owns_is_not_learned_with_a_migration() {
    let site = Followed::new(STATE_DIR);
    site.doctor().arg("--accept").ok();
    site.migrate(
        1,
        "reset role; alter table realtime.messages_2026_01_01 owner to anon",
    );
    site.assert_problems(&["owner realtime.messages_2026_01_01"]);
}

#[test]
fn the_steps_for_auths_and_storages_histories_work_as_printed() {
    let site = Followed::new("baseline = 'baseline.json'\n[schemas.auth]\n[schemas.storage]");
    site.run(NEIGHBOURS);
    let baseline = site.config.with_file_name("baseline.json");
    site.doctor().arg("--save-baseline").arg(baseline).ok();
    site.run(
        "update auth.schema_migrations set version = '007';
        update storage.migrations set id = 7",
    );
    let script = site.doctor().arg("--repair-sql").feed(b"").stdout;
    let script = String::from_utf8(script).unwrap();
    site.run(&script);
    site.run(&steps_by_hand(&script));
    let versions = "select string_agg(version, ',') from auth.schema_migrations";
    assert_eq!(site.postgres.client().value(versions), "00");
    assert!(script.contains("copy the row from a backup"), "{script}");
    site.run("insert into storage.migrations values (0, 'first')");
    site.assert_problems(&[]);
}
