//! A rootless Docker engine in namespaces of its own, which end with the test.

use crate::harness::{ROOT, Run, eventually};
use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
};

/// Where the engine's commands see this repository.
pub const CHECKOUT: &str = "/srv/realtime-guard";

/// Where they see the stack, which the guide calls `../supabase`.
pub const STACK: &str = "/srv/supabase";

/// The first directory of their PATH.
pub const BIN: &str = "/run/home/bin";

/// Where `.ci/install` puts what it does not install as a Debian package.
pub fn tools() -> String {
    env::var("TOOLS").unwrap_or_else(|_| "/opt/realtime-guard-tools".to_owned())
}

pub struct Engine {
    /// The namespaces last as long as its standard input is open, so they outlive no test, even one
    /// that is killed.
    unshare: Child,
}

impl Engine {
    pub fn start(stack: &Path) -> Self {
        let packages = format!("{}/engine", tools());
        assert!(
            Path::new(&packages).exists(),
            "{packages} is missing; .ci/install installs it"
        );
        let unshare = Command::new("unshare")
            .args(["--user", "--mount", "--net", "--pid", "--fork"])
            .arg(format!("{ROOT}/tests/fixtures/containers/engine"))
            .arg(packages)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut engine = Self { unshare };
        engine.map_ids();
        engine.furnish(stack);
        eventually("the engine answers", || {
            engine.shell("/", "docker info").feed(b"").status.success()
        });
        engine
    }

    fn map_ids(&mut self) {
        let mut said = BufReader::new(self.unshare.stdout.take().unwrap()).lines();
        let mut hear = |line| assert_eq!(said.next().expect("no engine").unwrap(), line);
        hear("waiting for ids");
        for map in ["uid_map", "gid_map"] {
            let path = format!("/proc/{}/{map}", self.unshare.id());
            fs::write(path, "0 0 65536").expect("mapping ids needs root");
        }
        writeln!(self.unshare.stdin.as_ref().unwrap()).unwrap();
        hear("engine started");
    }

    /// Makes it look like an operator's machine, with Compose, a checkout and a stack.
    fn furnish(&self, stack: &Path) {
        let script = format!(
            r#"mkdir -p {BIN} ~/.docker/cli-plugins /run{CHECKOUT} /run{STACK}
            ln -s "$1/deploy/bin/docker-compose" ~/.docker/cli-plugins/
            mount --bind --read-only "$2" /run{CHECKOUT}
            mount --bind "$3" /run{STACK}
            mount --rbind /run/srv /srv"#
        );
        let mut shell = self.shell("/", &script);
        shell.args(["sh", &tools(), ROOT]).arg(stack).ok();
    }

    /// A script that runs in the namespaces, where `docker` is this engine and 127.0.0.1 has its
    /// published ports. It inherits no variable.
    pub fn shell(&self, directory: &str, script: &str) -> Command {
        let id = self.unshare.id();
        let mut command = Command::new("nsenter");
        command
            .args(["--target", &id.to_string(), "--user", "--mount", "--net"])
            .arg(format!("--pid=/proc/{id}/ns/pid_for_children"))
            .args(["env", "--ignore-environment", "--chdir", directory])
            .arg(format!("PATH={BIN}:{}/engine/usr/bin:/usr/bin", tools()))
            .args(["HOME=/run/home", "TMPDIR=/run/home"])
            .arg("DOCKER_HOST=unix:///run/docker.sock")
            // BuildKit would ask a registry about the base images.
            .arg("DOCKER_BUILDKIT=0")
            .args(["sh", "-ec", script]);
        command
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut errors = self.shell("/", "grep -v -e =info -e =warning /run/engine.log");
            let errors = errors.feed(b"").stdout;
            eprintln!("--- engine\n{}", String::from_utf8_lossy(&errors));
        }
        // This closes its standard input, and returns once the namespaces hold no process.
        let _ = self.unshare.wait();
    }
}
