//! PostgreSQL's regression suite, with Postgres as the judge. `REGRESS_DIR` holds its `.sql` files.

use crate::{
    backstop,
    cases::split,
    harness::{
        Client, Guard, Postgres, Reply, read,
        wire::{self, backend, field},
    },
};
use std::{fs, path::PathBuf};

fn files() -> Vec<(String, Vec<u8>)> {
    let directory = PathBuf::from(
        std::env::var_os("REGRESS_DIR")
            .expect("set REGRESS_DIR to a directory of the regression suite's .sql files"),
    );
    let mut paths: Vec<PathBuf> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "sql"))
        .collect();
    paths.sort();
    assert!(!paths.is_empty(), "REGRESS_DIR holds no .sql file");
    paths
        .iter()
        .map(|path| {
            (
                path.file_name().unwrap().to_string_lossy().into_owned(),
                fs::read(path).unwrap(),
            )
        })
        .collect()
}

/// A connection to a new copy of `work`.
fn fresh(postgres: &Postgres, port: u16, path: &str) -> Client {
    let mut admin = Client::connect_to(postgres.port, "postgres", "postgres");
    admin.run("drop database if exists regression with (force)");
    admin.run("create database regression template work");
    Client::connect_with(
        port,
        &[
            ("database", "regression"),
            ("search_path", path),
            ("statement_timeout", "20s"),
        ],
    )
}

fn send(client: &mut Client, sql: &[u8]) -> Reply {
    client.send(&wire::query(sql));
    let mut reply = client.until_ready_or_copy();
    while reply.awaits_copy_data() {
        client.send(&wire::copy_done());
        reply.0.extend(client.until_ready_or_copy().0);
    }
    reply
}

/// The command tags, the error code and the transaction status.
fn outcome(reply: &Reply) -> String {
    let tags: Vec<_> = reply
        .bodies(backend::COMMAND_COMPLETE)
        .chain(reply.bodies(backend::READY_FOR_QUERY))
        .map(String::from_utf8_lossy)
        .collect();
    format!("{} {}", tags.join(" ").replace('\0', ""), reply.code())
}

/// Runs the suite on two servers in step, and returns the statements whose outcomes differ.
fn differences(subject: &Postgres, port: u16) -> Vec<String> {
    let control = Postgres::start();
    let mut differences = Vec::new();
    let mut count = 0;
    for (name, text) in files() {
        let mut expected = fresh(&control, control.port, "public, realtime");
        let mut actual = fresh(subject, port, "public, realtime");
        for sql in split(&text) {
            let expected = send(&mut expected, sql);
            let actual = send(&mut actual, sql);
            if outcome(&expected) != outcome(&actual) {
                differences.push(format!(
                    "{name}: {:.200}\n  {} became {} {actual:?}",
                    String::from_utf8_lossy(sql),
                    outcome(&expected),
                    outcome(&actual)
                ));
            }
            count += 1;
        }
    }
    println!("{} of {count} statements differ", differences.len());
    differences
}

#[test]
#[ignore = "make test-regress"]
fn the_guard_is_transparent() {
    let postgres = Postgres::start();
    let guard = Guard::start(postgres.port, "");
    let differences = differences(&postgres, guard.port);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "make test-regress"]
fn the_backstop_is_transparent_but_for_listing_its_objects() {
    let postgres = Postgres::start();
    backstop::apply(&postgres, &["--exempt-role", "supabase_realtime_admin"]);
    let mut differences = differences(&postgres, postgres.port);
    differences.retain(|difference| {
        !(difference.contains(" pg_")
            && difference.contains("\n  SELECT ")
            && difference.contains(" became SELECT "))
    });
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "make test-regress"]
fn audit_mode_flags_the_ddl_that_changes_the_fingerprint() {
    let postgres = Postgres::start();
    let guard = Guard::start(postgres.port, "mode = 'audit'");
    let fingerprint = read("tests/fixtures/fingerprint.sql");
    let mut changes = 0;
    let mut misses = Vec::new();
    for (name, text) in files() {
        let mut client = fresh(&postgres, guard.port, "realtime");
        // A second session sees only what is committed, so statements are counted outside
        // transactions.
        let mut observer = Client::connect_with(
            postgres.port,
            &[("database", "regression"), ("lock_timeout", "1s")],
        );
        observer.run(format!("prepare fingerprint as {fingerprint}"));
        let mut known = None;
        for sql in split(&text) {
            let is_ddl = [
                "create", "alter", "drop", "comment", "grant", "revoke", "security",
            ]
            .iter()
            .any(|verb| sql.to_ascii_lowercase().starts_with(verb.as_bytes()));
            let before = is_ddl.then(|| {
                known
                    .take()
                    .unwrap_or_else(|| observer.query("execute fingerprint").rows())
            });
            let reply = send(&mut client, sql);
            known = (is_ddl && reply.shape().ends_with("CZ[I]"))
                .then(|| observer.query("execute fingerprint").rows());
            if known.is_some() && known != before {
                changes += 1;
                if !reply
                    .field_of(backend::NOTICE_RESPONSE, field::DETAIL)
                    .starts_with("realtime-guard")
                {
                    misses.push(format!("{name}: {:.200}", String::from_utf8_lossy(sql)));
                }
            }
        }
    }
    println!(
        "{} of {changes} changes were missed:\n{}",
        misses.len(),
        misses.join("\n")
    );
    assert!(changes > 0 && misses.len() * 1000 <= changes * 2);
}
