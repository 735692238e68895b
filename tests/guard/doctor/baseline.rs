//! Saving a baseline, what counts as a difference from it, and bad input.

use crate::harness::{PASSWORD, Postgres, ROOT, Run, guard_command, read};
use serde_json::Value;
use std::{fs, path::PathBuf, process::Command};

const SAMPLE: &str = "tests/fixtures/released/baseline-1.json";

/// A server with the fixture, a config and a baseline.
struct Site {
    postgres: Postgres,
    config: PathBuf,
    baseline: PathBuf,
}

impl Site {
    fn new(config: &str) -> Self {
        let postgres = Postgres::start();
        let site = Self {
            config: postgres.directory.path().join("guard.toml"),
            baseline: postgres.directory.path().join("baseline.json"),
            postgres,
        };
        fs::write(&site.config, config).unwrap();
        // The fixture is a sketch, which the built-in facts take for damaged.
        site.save("postgres").arg("--accept").ok();
        site
    }

    fn run(&self, sql: &str) {
        self.postgres.client().run(sql);
    }

    fn doctor(&self, login: &str, database: &str) -> Command {
        let port = self.postgres.port;
        let url = format!("postgres://{login}:{PASSWORD}@127.0.0.1:{port}/{database}");
        let mut command = guard_command();
        command.args(["doctor", "--database-url", &url]);
        command.arg("--config").arg(&self.config);
        command
    }

    fn save(&self, login: &str) -> Command {
        let mut command = self.doctor(login, "work");
        command.arg("--save-baseline").arg(&self.baseline);
        command
    }

    fn compare(&self, login: &str) -> Command {
        let mut command = self.doctor(login, "work");
        command.arg("--baseline").arg(&self.baseline);
        command
    }

    fn look(&self, login: &str) -> Report {
        Report::of(&mut self.compare(login))
    }

    #[track_caller]
    fn run_and_expect(&self, sql: &str, problems: &[&str]) {
        self.run(sql);
        self.assert_problems(problems);
    }

    #[track_caller]
    fn assert_problems(&self, expected: &[&str]) {
        assert_eq!(self.look("postgres").problems, expected);
    }
}

/// The summaries.
struct Report {
    problems: Vec<String>,
    notes: Vec<String>,
}

impl Report {
    fn of(doctor: &mut Command) -> Self {
        let output = doctor.args(["--format", "json"]).feed(b"");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let document: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(document["version"], 1);
        let summaries = |key: &str| -> Vec<String> {
            let items = document[key].as_array().unwrap().iter();
            items
                .map(|it| it["summary"].as_str().unwrap().to_owned())
                .collect()
        };
        let problems = summaries("problems");
        assert_eq!(output.status.code(), Some(i32::from(!problems.is_empty())));
        Self {
            problems,
            notes: summaries("notes"),
        }
    }

    #[track_caller]
    fn assert_note(&self, text: &str) {
        let notes = &self.notes;
        assert!(notes.iter().any(|note| note.contains(text)), "{notes:#?}");
    }
}

#[track_caller]
fn fails(command: &mut Command, cause: &str) {
    let output = command.feed(b"");
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(message.contains(cause), "{message}");
    assert!(!message.contains(PASSWORD), "{message}");
}

#[test]
fn the_sample_of_format_1_fits_on_any_server_however_it_is_saved() {
    let site = Site::new("");
    let sample = read(SAMPLE);
    assert_eq!(fs::read_to_string(&site.baseline).unwrap(), sample);
    let windows = format!("\u{feff}{}", sample.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [sample.into_bytes(), windows.into_bytes(), utf16] {
        fs::write(&site.baseline, bytes).unwrap();
        site.assert_problems(&[]);
    }
}

#[test]
fn everyday_use_is_healthy() {
    Site::new("").run_and_expect(
        "create policy mine on realtime.messages for select using (realtime.topic() = 'a');
        create table realtime.messages_2026_01_02 partition of realtime.messages
          for values from ('2026-01-02') to ('2026-01-03');
        drop table realtime.messages_2026_01_01;
        create view recent as select * from realtime.messages;
        create table copy (like realtime.subscription including all);
        insert into realtime.subscription (entity) values ('a');
        alter role postgres set search_path = realtime;
        alter role postgres set quote_all_identifiers = on",
        &[],
    );
}

#[test]
fn what_the_config_allows_is_healthy() {
    let site = Site::new(
        "[schemas.realtime]\nallow_grant_usage = true\n[schemas.realtime.allow]\n\
         subscription = ['policy', 'trigger', 'references', 'grant', 'enable_rls']\n\
         messages = ['grant_select_insert']",
    );
    site.run_and_expect(
        "create role app;
        grant usage on schema realtime to app;
        grant select, insert (topic) on realtime.messages to app;
        grant select, update (claims) on realtime.subscription to app;
        create policy mine on realtime.subscription using (true);
        alter table realtime.subscription enable row level security;
        create trigger mine before update on realtime.subscription
          for each row execute function suppress_redundant_updates_trigger();
        create table notes (id bigint references realtime.subscription)",
        &[],
    );
    fs::write(&site.config, "").unwrap();
    site.assert_problems(&[
        "table realtime.subscription has row security `on` instead of `off`",
        "app should not have SELECT on table realtime.subscription",
        "app should not have UPDATE on column realtime.subscription.claims",
        "constraint public.notes.notes_id_fkey is not in the baseline, and is tied to a table of realtime",
        "trigger realtime.subscription.mine is not in the baseline",
        "policy realtime.subscription.mine is not in the baseline",
    ]);
}

#[test]
fn a_foreign_object_is_named_once_with_what_depends_on_it() {
    Site::new("").run_and_expect(
        "create table realtime.rooms (id serial primary key, name text check (name <> ''));
        create index on realtime.rooms (name);
        create view names as select name from realtime.rooms;
        create table seats (room int references realtime.rooms);
        create type realtime.span as range (subtype = int);
        create function realtime.is_member() returns bool return true;
        create policy members on realtime.messages using (realtime.is_member());
        create index mine on realtime.messages (event);
        create index of_one_day on realtime.messages_2026_01_01 (payload)",
        &[
            "table realtime.rooms is not in the baseline; used by table constraint \
             seats_room_fkey on public.seats, view public.names",
            "type realtime.span is not in the baseline",
            "function realtime.is_member() is not in the baseline; used by policy members on \
             realtime.messages",
            "index realtime.mine is not in the baseline",
            "index realtime.of_one_day is not in the baseline",
        ],
    );
}

#[test]
fn a_renamed_table_is_one_problem() {
    Site::new("").run_and_expect(
        "alter table realtime.messages rename to old",
        &["table realtime.messages has been renamed to old"],
    );
}

#[test]
fn any_protected_schema_can_have_a_baseline() {
    let site = Site::new("[schemas.auth]");
    site.run_and_expect(
        "alter function auth.uid security definer",
        &["function auth.uid() has attributes `sql, stable, security definer` instead of `sql, stable`"],
    );
    site.run_and_expect("drop schema auth cascade", &["schema auth is missing"]);
    fs::write(&site.config, "").unwrap();
    let report = site.look("postgres");
    report.assert_note("holds schema auth, which the config does not protect");
}

#[test]
fn without_a_baseline_it_says_what_it_does_not_know() {
    let site = Site::new("[schemas.auth]");
    // The fixture is a sketch, and lacks a column that Realtime has at every level.
    site.run(
        "alter table realtime.subscription add claims_role regrole;
         delete from realtime.schema_migrations",
    );
    let report = Report::of(&mut site.doctor("postgres", "work"));
    assert_eq!(report.problems, [""; 0]);
    report.assert_note("so only what holds at every level was checked");
    report.assert_note("nothing says what schema auth should hold");
}

#[test]
fn a_login_without_privileges_sees_the_catalogs_and_says_what_it_cannot() {
    let site = Site::new("");
    site.run("create user nobody; alter table realtime.messages disable row level security");
    let report = site.look("nobody");
    let problem = "row level security is off on table realtime.messages";
    assert_eq!(report.problems, [problem]);
    report.assert_note("the rows of realtime.schema_migrations: this login may not read it");
    report.assert_note("the value of realtime.subscription_id_seq: this login may not read it");
    fails(&mut site.save("nobody"), "this login may not read it");

    site.run("grant pg_read_all_data to nobody; delete from realtime.schema_migrations");
    assert_eq!(site.look("nobody").problems.len(), 3);
}

#[test]
fn a_locked_table_is_a_note_and_the_rest_is_checked() {
    let site = Site::new("");
    site.run("create table realtime.mine ()");
    let mut holder = site.postgres.client();
    holder.run("begin; lock realtime.messages, realtime.subscription, realtime.schema_migrations");
    let report = site.look("postgres");
    assert_eq!(
        report.problems,
        ["table realtime.mine is not in the baseline"]
    );
    report.assert_note("definitions in realtime: another session holds a lock");
    fails(&mut site.save("postgres"), "another session holds a lock");
}

#[test]
fn a_name_cannot_forge_a_line_of_the_report() {
    let site = Site::new("");
    site.run("create table realtime.\"a\nNo problems\x1b[2J\" ()");
    let output = String::from_utf8(site.compare("postgres").feed(b"").stdout).unwrap();
    assert!(
        output.contains(r#"realtime."a\nNo problems\u{1b}[2J" is not"#),
        "{output}"
    );
}

#[test]
fn bad_input_gets_its_cause_and_no_password() {
    let site = Site::new("");
    fails(
        &mut site.doctor("postgres", "postgres"),
        "it has no schema realtime",
    );
    fails(
        &mut site.doctor("postgres", "nowhere"),
        "\"nowhere\" does not exist",
    );
    let mut save = site.doctor("postgres", "work");
    save.args([
        "--accept",
        "--save-baseline",
        &format!("{ROOT}/nowhere/baseline.json"),
    ]);
    fails(&mut save, "cannot write the baseline");

    let sample = read(SAMPLE);
    for (text, cause) in [
        ("", "it is damaged"),
        (&sample[..sample.len() / 2], "it is damaged"),
        (
            &sample.replace("\"owner\"", "\"ownr\""),
            "unknown field `ownr`",
        ),
        (
            &sample.replace("\"version\": 1", "\"version\": 2"),
            "format version 2",
        ),
        (
            &read("tests/fixtures/released/check.json"),
            "not written by doctor",
        ),
    ] {
        fs::write(&site.baseline, text).unwrap();
        fails(&mut site.compare("postgres"), cause);
    }
    fs::remove_file(&site.baseline).unwrap();
    fails(&mut site.compare("postgres"), "No such file");
}
