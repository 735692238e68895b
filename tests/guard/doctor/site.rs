//! A Supabase-like database, and facts that are generated from it.

use crate::harness::{Postgres, Run, guard_command};
use serde_json::Value;
use std::{path::PathBuf, process::Command};

/// A login without a privilege.
pub const STRANGER: &str = "stranger";

pub struct Site {
    pub postgres: Postgres,
    facts: PathBuf,
}

pub struct Report {
    /// Each as its kind and its object.
    pub problems: Vec<String>,
    pub notes: String,
}

impl Site {
    pub fn new() -> Self {
        let postgres = Postgres::supabase();
        postgres
            .client()
            .run(format!("create role {STRANGER} login"));
        let facts = postgres.directory.path().join("facts.json");
        Self { postgres, facts }
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.postgres.client().run(sql);
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.postgres.client().value(sql)
    }

    pub fn command(&self, login: &str) -> Command {
        let url = format!("postgres://{login}@127.0.0.1:{}/work", self.postgres.port);
        let mut command = guard_command();
        command.args(["doctor", "--database-url", &url]);
        command
    }

    #[track_caller]
    pub fn merge_facts(&self, flags: &[&str]) {
        let mut command = self.command("supabase_admin");
        command
            .arg("--merge-facts")
            .arg(&self.facts)
            .args(flags)
            .ok();
    }

    pub fn doctor(&self, login: &str) -> Command {
        let mut command = self.command(login);
        command.arg("--facts").arg(&self.facts);
        command
    }

    pub fn look(&self, login: &str) -> Report {
        Report::of(&mut self.doctor(login))
    }

    pub fn problems(&self) -> Vec<String> {
        self.look("supabase_admin").problems
    }

    #[track_caller]
    pub fn assert_problems(&self, expected: &[&str]) {
        assert_eq!(self.problems(), expected);
    }

    pub fn script(&self) -> String {
        let output = self.doctor("supabase_admin").arg("--repair-sql").feed(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{errors}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns what psql has warned of.
    #[track_caller]
    pub fn repair(&self) -> String {
        let script = self.script();
        let mut psql = Postgres::program("psql", self.postgres.port);
        let output = psql.env("PGUSER", "supabase_admin").feed(script.as_bytes());
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}");
        errors.into_owned()
    }
}

impl Report {
    pub fn of(doctor: &mut Command) -> Self {
        let output = doctor.args(["--format", "json"]).feed(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        let document: Value = serde_json::from_slice(&output.stdout).expect(&errors);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let problems: Vec<_> = (document["problems"].as_array().unwrap().iter())
            .map(|it| format!("{} {}", text(&it["kind"]), text(&it["object"])))
            .collect();
        assert_eq!(output.status.code(), Some(i32::from(!problems.is_empty())));
        Self {
            problems,
            notes: document["notes"].to_string(),
        }
    }

    #[track_caller]
    pub fn assert_note(&self, text: &str) {
        assert!(self.notes.contains(text), "{}", self.notes);
    }
}
