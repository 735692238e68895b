//! What a repository holds besides well-formed files, and runs that end badly.

use super::{check, directory_with};
use crate::harness::{Run, eventually, guard_command};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    os::unix::{fs::symlink, process::ExitStatusExt},
};

const RLS: &[u8] = b"alter table realtime.messages enable row level security;\n";

fn with_malformed_files() -> tempfile::TempDir {
    directory_with(&[
        ("1.sql", RLS),
        ("2[].sql", b"select 'open"),
        ("3.sql", b"PGDMP"),
        ("4.sql", RLS),
    ])
}

fn document(arguments: &[&str]) -> Value {
    let directory = with_malformed_files();
    let output = guard_command()
        .current_dir(&directory)
        .arg("check")
        .args(arguments)
        .args([".", "missing.sql"])
        .feed(b"");
    assert_eq!(output.status.code(), Some(2));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn each(list: &Value, pointer: &str) -> Value {
    let entries = list.as_array().unwrap().iter();
    entries
        .map(|entry| entry.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn malformed_files_are_named_and_the_others_are_checked_but_not_changed() {
    let directory = with_malformed_files();
    for arguments in [&["."][..], &["--fix", "."], &["--diff", "."]] {
        let (code, output) = check(directory.path(), arguments);
        assert_eq!(code, 2);
        for expected in [
            "1.sql:1:13",
            "error: 2[].sql: line 1, column 8: unterminated quote",
            "error: 3.sql: this is a custom-format dump",
            "4.sql:1:13",
            "Checked 2 files: 2 findings.",
        ] {
            assert_eq!(output.matches(expected).count(), 1, "{expected}: {output}");
        }
        assert_eq!(fs::read(directory.path().join("1.sql")).unwrap(), RLS);
    }
    let (_, annotations) = check(directory.path(), &["--format", "github", "."]);
    assert!(annotations.contains("::error file=3.sql,title=realtime-guard::this is a custom"));
}

#[test]
fn json_stays_whole_and_lists_the_malformed_files() {
    for arguments in [&["--format=json"][..], &["--format=json", "--fix"]] {
        let report = document(arguments);
        assert_eq!(
            each(&report["findings"], "/file"),
            json!(["1.sql", "4.sql"])
        );
        assert_eq!(each(&report["findings"], "/removed"), json!([false, false]));
        assert_eq!(
            each(&report["errors"], "/file"),
            json!(["2[].sql", "3.sql", "missing.sql"])
        );
    }
}

#[test]
fn sarif_stays_whole_and_says_that_the_run_failed() {
    let run = &document(&["--format=sarif"])["runs"][0];
    let uri = "/locations/0/physicalLocation/artifactLocation/uri";
    assert_eq!(each(&run["results"], uri), json!(["1.sql", "4.sql"]));
    let invocation = &run["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], false);
    assert_eq!(
        each(&invocation["toolExecutionNotifications"], uri),
        json!(["2%5B%5D.sql", "3.sql", "missing.sql"])
    );
}

#[test]
fn links_are_followed_and_each_file_is_read_once() {
    let shared = directory_with(&[("a.sql", RLS)]);
    let root = directory_with(&[]);
    let path = |name| root.path().join(name);
    symlink(&shared, path("first")).unwrap();
    symlink(&shared, path("second")).unwrap();
    symlink(&root, shared.path().join("back")).unwrap();
    symlink("first/a.sql", path("z.sql")).unwrap();
    symlink("itself", path("itself")).unwrap();
    symlink("nowhere", path("dangling")).unwrap();
    let (code, output) = check(root.path(), &["--fix", ".", "second", "z.sql"]);
    assert_eq!(code, 0, "{output}");
    assert!(output.starts_with("removed first/a.sql:1:13"), "{output}");
    assert!(output.ends_with("Checked 1 file: 1 finding removed, 0 left.\n"));
    assert_eq!(fs::read(shared.path().join("a.sql")).unwrap(), b"");
}

#[test]
fn a_folder_that_yields_no_file_gets_a_warning_on_stderr() {
    let directory = directory_with(&[("db_cluster.backup", RLS), (".old.sql", RLS)]);
    let output = guard_command()
        .current_dir(&directory)
        .args(["check", "--format=json", "."])
        .feed(b"");
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(
        String::from_utf8(output.stderr).unwrap(),
        "warning: found no .sql file in .; passed over .old.sql, db_cluster.backup. \
         To check such a file, name it\n"
    );
    assert_eq!(check(directory.path(), &["db_cluster.backup"]).0, 1);
}

#[test]
fn a_failure_after_a_fix_lists_the_files_that_changed() {
    let directory = directory_with(&[("1.sql", RLS), ("2.sql", b"select 1;"), ("3.sql", RLS)]);
    let output = guard_command()
        .current_dir(&directory)
        .args(["check", "--fix", "."])
        .stdout(File::options().write(true).open("/dev/full").unwrap())
        .feed(b"");
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        message.contains("already changed 1.sql, 3.sql:"),
        "{message}"
    );
    assert_eq!(fs::read(directory.path().join("3.sql")).unwrap(), b"");
}

#[test]
fn no_temporary_file_outlives_a_signal() {
    for signal in [Signal::TERM, Signal::INT] {
        // Nobody reads the pipe, so the run stalls on stdin's fixed text once a.sql is staged.
        let stdin = directory_with(&[("long", &b"select 1;\n".repeat(1 << 15))]);
        let directory = directory_with(&[("a.sql", RLS)]);
        let (_unread, stdout) = std::io::pipe().unwrap();
        let mut child = guard_command()
            .current_dir(&directory)
            .args(["check", "--fix", "a.sql", "-"])
            .stdin(File::open(stdin.path().join("long")).unwrap())
            .stdout(stdout)
            .spawn()
            .unwrap();
        let entries = || fs::read_dir(&directory).unwrap().count();
        eventually("the fixed file is staged", || entries() == 2);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(entries(), 1);
        assert_eq!(fs::read(directory.path().join("a.sql")).unwrap(), RLS);
    }
}
