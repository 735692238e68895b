//! A major upgrade of Postgres, with the backstop in place.

use crate::{
    harness::{Client, Process, Run, free_port, guard_command, read},
    refusal::FORBIDDEN,
};
use rustix::process::{Signal, geteuid};
use std::{
    env,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

const ADMIN: &str = "supabase_admin";
const NOBODY: u32 = 65534;

/// A cluster of one version. Its data is in a folder of that name in `directory`.
struct Cluster<'a> {
    version: &'static str,
    bin: PathBuf,
    directory: &'a Path,
}

impl<'a> Cluster<'a> {
    fn new(version: &'static str, directory: &'a Path) -> Self {
        let tools = env::var_os("TOOLS").expect("set TOOLS to where .ci/install put its tools");
        let bin = Path::new(&tools).join(version).join("bin");
        assert!(
            bin.exists(),
            "{} is missing: run .ci/install",
            bin.display()
        );
        let cluster = Self {
            version,
            bin,
            directory,
        };
        let mut initdb = cluster.program("initdb");
        initdb.args(["-D", version, "-U", ADMIN, "--auth=trust", "--no-sync"]);
        initdb
            .args(["--encoding=UTF8", "--locale=C", "--data-checksums"])
            .ok();
        cluster
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.bin.join(name));
        command.current_dir(self.directory);
        // Postgres refuses to run as root.
        if geteuid().is_root() {
            chown(self.directory, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(&self, port: u16) -> Process {
        let mut postgres = self.program("postgres");
        postgres.args(["-D", self.version, "-F", "-h", "127.0.0.1", "-k", ""]);
        postgres.args(["-p", &port.to_string()]);
        let mut process = Process::stopped_by(&mut postgres, Signal::QUIT);
        process.wait_for_log("ready to accept");
        process
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_backstop_survives_pg_upgrade() {
    let directory = tempfile::tempdir().unwrap();
    let [old, new] = ["pg17", "pg18"].map(|version| Cluster::new(version, directory.path()));
    let port = free_port();
    let client = |role, database| Client::connect_to(port, role, database);
    let backstop = |arguments: &[&str]| {
        let url = format!("postgres://{ADMIN}@127.0.0.1:{port}/postgres");
        let mut command = guard_command();
        command.args(["backstop", "--apply", "--database-url", &url]);
        command.args(arguments).ok()
    };
    let install = ["--exempt-role", ADMIN, "--databases", "*"];

    let mut server = old.start(port);
    client(ADMIN, "postgres").run(read("tests/fixtures/realtime-schema.sql"));
    client(ADMIN, "postgres").run("create user agent superuser");
    client(ADMIN, "template1").run("create database shared template postgres");
    client(ADMIN, "shared").run("create schema extensions");
    backstop(&install);
    server.signal(Signal::INT);
    assert!(server.wait().success());

    let mut upgrade = new.program("pg_upgrade");
    upgrade
        .arg("-b")
        .arg(&old.bin)
        .args(["-d", old.version, "-D", new.version]);
    upgrade.args(["-p", &port.to_string(), "-P", &port.to_string()]);
    upgrade.args(["-U", ADMIN, "--no-sync"]).ok();

    let _server = new.start(port);
    for (database, status) in [
        ("postgres", "realtime_guard.status()"),
        ("shared", "extensions.realtime_guard_status()"),
    ] {
        let mut agent = client("agent", database);
        assert_eq!(agent.value(&format!("select faults from {status}")), "{}");
        agent.refused(FORBIDDEN);
        agent.refused("delete from realtime.subscription");
        let drop = agent.query(format!("drop function {status} cascade"));
        assert_eq!(drop.code(), "55006");
        agent.run("select realtime.send('{}', 'event', 'topic')");
        client(ADMIN, database).run("create table realtime.later ()");
        agent.refused("truncate realtime.later");
    }
    assert_eq!(backstop(&install).matches("changed: nothing").count(), 2);
    backstop(&["--remove", "--databases", "*"]);
    client("agent", "shared").run(FORBIDDEN);
}
