//! A directory shaped like self-hosted Supabase's, to run the installer and Compose in.

use crate::harness::{ROOT, Run, guard_command, read};
use serde_json::Value;
use std::{env, fs, path::PathBuf, process::Command};
use tempfile::TempDir;

const FIXTURE: &str = "tests/fixtures/supabase-stack";

/// The line of `.env` that puts PgBouncer in Supavisor's place.
pub const WITH_PGBOUNCER: &str = "COMPOSE_FILE=docker-compose.yml:docker-compose.pgbouncer.yml\n";

pub struct ComposeStack {
    pub directory: TempDir,
}

impl ComposeStack {
    /// The fixture, with these lines at the end of its `.env`.
    pub fn new(variables: &str) -> Self {
        let stack = Self {
            directory: TempDir::with_prefix("my supabase ").unwrap(),
        };
        for name in ["docker-compose.yml", "docker-compose.pgbouncer.yml"] {
            stack.write(name, read(&format!("{FIXTURE}/{name}")));
        }
        stack.write(".env", read(&format!("{FIXTURE}/env")) + variables);
        stack
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Replaces text that the file must hold.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{from} in {text}");
        self.write(name, text.replace(from, to));
    }

    /// `deploy/supabase/install DIR`, run from another directory, and with no engine to reach.
    pub fn installer(&self) -> Command {
        let program = PathBuf::from(guard_command().get_program());
        let programs = program.parent().unwrap().display();
        let mut command = Command::new(format!("{ROOT}/deploy/supabase/install"));
        command.env("PATH", format!("{programs}:{}", env::var("PATH").unwrap()));
        command.env("DOCKER_HOST", format!("unix://{programs}/no-engine"));
        command.current_dir("/").arg(self.directory.path());
        command
    }

    /// `docker-compose config`, with no file named.
    pub fn config(&self) -> Command {
        self.config_with(&[])
    }

    pub fn config_with(&self, options: &[&str]) -> Command {
        let mut command = Command::new("docker-compose");
        command.current_dir(&self.directory).args(options);
        command.args(["config", "--format", "json"]);
        command
    }

    /// The services as Compose would start them, by name.
    #[track_caller]
    pub fn services(&self) -> Value {
        services(&mut self.config())
    }
}

#[track_caller]
pub fn services(config: &mut Command) -> Value {
    let mut config: Value = serde_json::from_str(&config.ok()).unwrap();
    config["services"].take()
}
