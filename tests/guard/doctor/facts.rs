//! The generator of the built-in facts, on migrations of our own.

use crate::harness::{Postgres, Run, guard_command};
use serde_json::{Value, json};
use std::{fs, path::PathBuf, process::Command};

struct Service {
    postgres: Postgres,
    file: PathBuf,
}

impl Service {
    /// At level 10, which is merged.
    fn new() -> Self {
        let postgres = Postgres::start();
        let file = postgres.directory.path().join("facts.json");
        let service = Self { postgres, file };
        service.migrate(
            10,
            "drop schema realtime cascade; create schema realtime;
             create table realtime.schema_migrations (version bigint);
             create table realtime.rooms (id int);
             create function realtime.greet() returns text language sql as $$select 'hello'$$",
        );
        service.merge(&[]).ok();
        service
    }

    fn migrate(&self, version: i64, sql: &str) {
        let row = format!("insert into realtime.schema_migrations values ({version})");
        self.postgres.client().run(format!("{sql}; {row}"));
    }

    fn merge(&self, flags: &[&str]) -> Command {
        let url = format!("postgres://postgres@127.0.0.1:{}/work", self.postgres.port);
        let mut command = guard_command();
        command.args(["doctor", "--database-url", &url, "--merge-facts"]);
        command.arg(&self.file).args(flags);
        command
    }

    #[track_caller]
    fn refuses(&self, flags: &[&str], reason: &str) {
        let before = self.text();
        let output = self.merge(flags).feed(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2));
        assert!(errors.contains(reason), "{errors}");
        assert_eq!(self.text(), before);
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.file).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The `since`, `until` and `shape` of each of an object's facts that holds this word.
    fn spans(&self, name: &str, word: &str) -> Value {
        let file = self.json();
        (file["objects"].as_array().unwrap().iter())
            .filter(|it| it["object"]["name"] == name)
            .flat_map(|it| it["facts"].as_array().unwrap())
            .filter(|it| it["fact"].to_string().contains(&format!("\"{word}\"")))
            .map(|it| json!([it["since"], it["until"], it["shape"]]))
            .collect()
    }
}

#[test]
fn each_fact_lasts_from_one_migration_to_another() {
    let service = Service::new();
    for (version, sql) in [
        (20, "grant select on realtime.rooms to public"),
        (30, "revoke select on realtime.rooms from public"),
        (40, "grant select on realtime.rooms to public"),
        (50, "drop table realtime.rooms"),
    ] {
        service.migrate(version, sql);
        service.merge(&[]).ok();
    }
    assert_eq!(service.spans("rooms", "exists"), json!([[10, 50, null]]));
    assert_eq!(
        service.spans("rooms", "select"),
        json!([[20, 30, null], [40, 50, null]])
    );
    assert_eq!(service.spans("greet", "body"), json!([[10, null, null]]));
    let text = service.text();
    assert!(!text.contains("hello"));
    service.merge(&[]).ok();
    assert_eq!(service.text(), text);
}

#[test]
fn a_body_is_inexact_until_it_changes() {
    let service = Service::new();
    service.migrate(20, "select");
    service.refuses(&["--inexact", "gret"], "no routine");
    service.merge(&["--inexact", "greet"]).ok();
    service.migrate(30, "select");
    service.merge(&[]).ok();
    service.migrate(
        40,
        "create or replace function realtime.greet() returns text return 'hi'",
    );
    service.merge(&[]).ok();
    assert_eq!(
        service.spans("greet", "inexact_body"),
        json!([[20, 40, null]])
    );
    assert_eq!(
        service.spans("greet", "body"),
        json!([[10, 20, null], [40, null, null]])
    );
}

#[test]
fn another_shape_is_kept_as_its_differences() {
    let service = Service::new();
    service.migrate(20, "select");
    service.merge(&[]).ok();
    service.migrate(15, "alter table realtime.rooms rename to halls");
    service.refuses(&[], "lacks the levels [15]");
    service.merge(&["--shape", "old"]).ok();
    assert_eq!(
        service.json()["shapes"],
        json!({"old": {"withdrawn": [15], "levels": [20]}})
    );
    assert_eq!(
        service.spans("halls", "exists"),
        json!([[20, null, {"only_in": "old"}]])
    );
    assert_eq!(
        service.spans("rooms", "exists"),
        json!([[10, null, null], [20, null, {"not_in": "old"}]])
    );
    service.migrate(
        30,
        "delete from realtime.schema_migrations where version = 10",
    );
    service.refuses(&[], "history lacks [10]");
}

#[test]
fn a_later_level_can_give_its_names_alone() {
    let service = Service::new();
    service.migrate(
        20,
        "create function realtime.wave(int) returns int return 1",
    );
    service.merge(&["--names-only"]).ok();
    assert_eq!(service.json()["levels"], json!([10]));
    assert_eq!(
        service.json()["later"],
        json!([{"class": "function", "schema": "realtime", "name": "wave"}])
    );
    service.merge(&[]).ok();
    assert_eq!(service.json()["later"], json!([]));
}
