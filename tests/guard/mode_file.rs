//! The mode in a file of its own, whose writing reloads the guard.

use crate::{
    check::as_people_save,
    harness::{Guard, Postgres, Process, Run, eventually, guard_command},
    refusal::FORBIDDEN,
};
use rustix::process::Signal;
use std::{fs, path::PathBuf, process::Command};
use tempfile::TempDir;

struct ModeFile(TempDir);

impl ModeFile {
    fn unwritten() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("mode")
    }

    fn write(&self, word: impl AsRef<[u8]>) {
        let staged = self.0.path().join("staged");
        fs::write(&staged, word).unwrap();
        fs::rename(staged, self.path()).unwrap();
    }

    /// With a mode that the file has to override.
    fn command(&self) -> Command {
        let mut command = guard_command();
        command.env("REALTIME_GUARD_MODE", "enforce");
        command.env("REALTIME_GUARD_MODE_FILE", self.path());
        command
    }

    fn serve(&self) -> Process {
        let addresses = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"];
        let mut command = self.command();
        Process::spawn(
            command
                .args(["serve", "--upstream=127.0.0.1:1"])
                .args(addresses),
        )
    }
}

#[test]
fn each_write_reloads_mode_and_policy_for_open_sessions_and_a_bad_one_changes_nothing() {
    let postgres = Postgres::start();
    let file = ModeFile::unwritten();
    file.write("audit\n");
    let guard = Guard::launch(file.command(), &format!("127.0.0.1:{}", postgres.port), "");
    let reloads = |result| guard.process.log().matches(result).count();
    let mut client = guard.client();
    client.run(format!("begin; {FORBIDDEN}; rollback"));

    file.write("enforce\n");
    eventually("the mode is read", || reloads("reloaded") == 1);
    client.refused(FORBIDDEN);

    fs::write(
        guard.directory.path().join("guard.toml"),
        "[schemas.public]",
    )
    .unwrap();
    file.write("enforce\n");
    eventually("the policy is read", || reloads("reloaded") == 2);
    client.refused("drop table public.todos");

    file.write("audi");
    eventually("it is damaged", || reloads("must hold one word") == 1);
    fs::remove_file(file.path()).unwrap();
    eventually("it is missing", || reloads("does not exist") == 1);
    client.refused(FORBIDDEN);
    assert_eq!(guard.metric("last_reload_successful"), 0.0);

    file.write("audit");
    eventually("it is back", || reloads("reloaded") == 3);
    client.run(FORBIDDEN);
    assert_eq!(reloads("reload failed"), 2);
}

#[test]
fn serve_waits_for_the_first_write_or_for_sigterm() {
    let file = ModeFile::unwritten();
    let [mut stopped, mut patient] = [file.serve(), file.serve()];
    stopped.wait_for_log("waiting until it is written");
    stopped.signal(Signal::TERM);
    assert!(stopped.wait().success());

    patient.wait_for_log("waiting until it is written");
    file.write("audit");
    patient.wait_for_log("in audit mode");
    assert_eq!(patient.log().matches("waiting").count(), 1);

    file.write("");
    assert_eq!(file.serve().wait().code(), Some(2));
}

#[test]
fn backstop_takes_the_files_mode_however_it_was_saved_unless_its_flag_gives_one() {
    let file = ModeFile::unwritten();
    let backstop = || {
        let mut command = file.command();
        command.args(["backstop", "--exempt-role", "r"]);
        command
    };
    assert!(backstop().fails().contains("does not exist"));
    let audit = backstop().arg("--mode=audit").ok();
    for saved in as_people_save("Audit\n") {
        file.write(&saved);
        assert_eq!(backstop().ok(), audit, "{saved:?}");
    }
    assert_ne!(backstop().arg("--mode=enforce").ok(), audit);
}
