//! A healthy database with a baseline, to damage and repair.

use crate::harness::{Postgres, Run, guard_command};
use serde_json::Value;
use std::{path::PathBuf, process::Command};

pub struct Patient {
    pub postgres: Postgres,
}

/// The SQL that a script asks its reader to run.
pub fn steps_by_hand(script: &str) -> String {
    let steps = script.split("run:\n").skip(1);
    let lines = steps.flat_map(|step| step.lines().map_while(|line| line.strip_prefix("-- ")));
    lines.collect::<Vec<_>>().join("\n")
}

impl Patient {
    pub fn new() -> Self {
        Self::with(
            "",
            "create policy mine on realtime.messages for select using (topic = realtime.topic())",
        )
    }

    /// What `setup` makes is in the baseline.
    pub fn with(config: &str, setup: &str) -> Self {
        let patient = Self {
            postgres: Postgres::supabase(),
        };
        std::fs::write(patient.file("config.toml"), config).unwrap();
        patient.run(setup);
        patient.doctor("--save-baseline").arg("--accept").ok();
        patient
    }

    fn file(&self, name: &str) -> PathBuf {
        self.postgres.directory.path().join(name)
    }

    fn doctor(&self, baseline_flag: &str) -> Command {
        let url = format!(
            "postgres://supabase_admin@127.0.0.1:{}/work",
            self.postgres.port
        );
        let mut command = guard_command();
        command
            .args(["doctor", "--database-url", &url, baseline_flag])
            .arg(self.file("baseline.json"))
            .arg("--config")
            .arg(self.file("config.toml"));
        command
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.postgres.client().run(sql);
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.postgres.client().value(sql)
    }

    fn output(&self, arguments: &[&str]) -> String {
        let output = self.doctor("--baseline").args(arguments).feed(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{errors}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Each as its kind and its object.
    pub fn problems(&self) -> Vec<String> {
        let report: Value = serde_json::from_str(&self.output(&["--format", "json"])).unwrap();
        let problems = report["problems"].as_array().unwrap().iter();
        problems
            .map(|it| {
                format!(
                    "{} {}",
                    it["kind"].as_str().unwrap(),
                    it["object"].as_str().unwrap()
                )
            })
            .collect()
    }

    pub fn script(&self) -> String {
        self.output(&["--repair-sql"])
    }

    /// Gives the script to psql as `scram`, a superuser that no backstop exempts, and returns it.
    #[track_caller]
    pub fn repair(&self) -> String {
        let script = self.script();
        let mut psql = Postgres::program("psql", self.postgres.port);
        let output = psql.env("PGUSER", "scram").feed(script.as_bytes());
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}\n{script}");
        script
    }

    #[track_caller]
    pub fn cure(&self) -> String {
        let script = self.repair();
        let problems = self.problems();
        assert!(problems.is_empty(), "{problems:#?} after\n{script}");
        script
    }
}
