//! A real Prometheus with the alert rules of `deploy/`.

use crate::harness::{Process, free_port, http_get, read};
use std::{fs, process::Command};
use tempfile::TempDir;

pub struct Prometheus {
    _process: Process,
    _directory: TempDir,
    port: u16,
}

impl Prometheus {
    /// The rules are in `alerts.yml` beside this config, and wait seconds instead of minutes.
    pub fn start(config: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let rules = read("deploy/prometheus/alerts.yml").replace("for: 2m", "for: 2s");
        fs::write(directory.path().join("alerts.yml"), rules).unwrap();
        fs::write(directory.path().join("prometheus.yml"), config).unwrap();
        let port = free_port();
        let process = Process::spawn(Command::new("prometheus").current_dir(&directory).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address=127.0.0.1:{port}"),
        ]));
        Self {
            _process: process,
            _directory: directory,
            port,
        }
    }

    pub fn has_data(&self, query: &str) -> bool {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let (_, answer) = http_get(self.port, &format!("/api/v1/query?query={escaped}"));
        answer.contains("\"value\":")
    }
}
