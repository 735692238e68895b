//! The real binary, serving on free ports.

use super::{Client, Process, eventually, http_get};
use rustix::process::Signal;
use std::{fs, process::Command};
use tempfile::TempDir;

/// `GUARD_BIN` points the tests at an installed binary.
pub fn guard_command() -> Command {
    Command::new(
        std::env::var_os("GUARD_BIN").unwrap_or(env!("CARGO_BIN_EXE_realtime-guard").into()),
    )
}

pub struct Guard {
    pub process: Process,
    pub port: u16,
    pub admin: u16,
    pub directory: TempDir,
}

impl Guard {
    pub fn start(upstream: u16, config: &str) -> Self {
        Self::toward(&format!("127.0.0.1:{upstream}"), config)
    }

    pub fn toward(upstream: &str, config: &str) -> Self {
        Self::launch(guard_command(), upstream, config)
    }

    pub fn launch(mut command: Command, upstream: &str, config: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("guard.toml"), config).unwrap();
        command
            .args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--admin-listen",
                "127.0.0.1:0",
                "--upstream",
                upstream,
                "--config",
            ])
            .arg(directory.path().join("guard.toml"));
        let mut process = Process::spawn(&mut command);
        process.wait_for_log("upstream=");
        let log = process.log();
        let port = |key: &str| {
            log.split(&format!("{key}=127.0.0.1:"))
                .nth(1)
                .and_then(|rest| rest.split(' ').next()?.parse().ok())
                .unwrap()
        };
        Self {
            port: port("listen"),
            admin: port("admin"),
            process,
            directory,
        }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port)
    }

    pub fn reload(&self, config: &str) {
        let reloads = || self.process.log().matches(" reload").count();
        let before = reloads();
        fs::write(self.directory.path().join("guard.toml"), config).unwrap();
        self.process.signal(Signal::HUP);
        eventually("the guard has reloaded", || reloads() > before);
    }

    /// The watch's series for the database `work` are given without that label.
    pub fn metrics(&self) -> String {
        let metrics = http_get(self.admin, "/metrics").1;
        metrics
            .replace(r#"{database="work"}"#, "")
            .replace(r#"database="work","#, "")
    }

    /// The value of a series, named without the `realtime_guard_` prefix.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let metrics = self.metrics();
        let value = metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("realtime_guard_{series} ")));
        value
            .unwrap_or_else(|| panic!("no series {series} in:\n{metrics}"))
            .parse()
            .unwrap()
    }

    /// The records of a log in the config's directory, once there are at least `count`.
    pub fn audit_log(&self, name: &str, count: usize) -> Vec<serde_json::Value> {
        let text = || fs::read_to_string(self.directory.path().join(name)).unwrap_or_default();
        eventually("the audit log is written", || {
            text().matches('\n').count() >= count
        });
        text()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || !self.process.log().contains("panicked"),
            "{}",
            self.process.log()
        );
    }
}
