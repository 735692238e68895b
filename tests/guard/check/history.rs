//! The files of a folder as one history. A server that runs them says whose table a name means.

use super::{check, directory_with};
use crate::harness::{Postgres, Run};

const MINE: &str = "create table public.messages (id serial primary key);";
const ALTER: &str = "set search_path = public, realtime; alter table messages add note text;";

/// Whether `check` has findings, which it must have just if running the files changes Realtime's
/// schema.
#[track_caller]
fn changes_realtime(postgres: &Postgres, files: &[&str]) -> bool {
    let mut admin = postgres.client();
    admin.run("drop table if exists public.messages, public.subscription, public.messages_archive");
    admin.run("drop schema if exists app cascade");
    admin.run("alter table realtime.messages drop if exists note");
    let before = postgres.fingerprint();
    let directory = directory_with(&[]);
    for (number, file) in files.iter().enumerate() {
        std::fs::write(directory.path().join(format!("{number}.sql")), file).unwrap();
        Postgres::program("psql", postgres.port).ok_with(file.as_bytes());
    }
    let changes = postgres.fingerprint() != before;
    let (code, report) = check(directory.path(), &["."]);
    assert_eq!(code, i32::from(changes), "{files:?}\n{report}");
    changes
}

#[test]
fn the_users_table_hides_realtimes_for_as_long_as_it_exists() {
    let postgres = Postgres::start();
    for earlier in [
        MINE.to_owned(),
        format!("{MINE} begin; rollback;"),
        format!("{MINE} rollback;"),
        format!("begin; {MINE} commit; begin; drop table messages; rollback;"),
        format!("begin; {MINE} savepoint a; drop table messages; rollback to a; commit;"),
        format!("begin; {MINE} commit and chain; rollback;"),
        format!("{MINE} create temp table messages (); drop table messages;"),
        format!("{MINE} create schema app; create table app.messages (); drop schema app cascade;"),
        "create table chat (); alter table chat rename to messages;".to_owned(),
        format!(
            "{}{MINE}",
            "create schema app; drop schema app;".repeat(600)
        ),
    ] {
        assert!(!changes_realtime(&postgres, &[&earlier, ALTER]));
    }
    for earlier in [
        format!("{MINE} drop table messages;"),
        format!("{MINE} alter table messages rename to messages_archive;"),
        format!("begin; {MINE} rollback;"),
        format!("begin; savepoint a; {MINE} savepoint b; release b; rollback to a; commit;"),
        "create temp table messages ();".to_owned(),
    ] {
        assert!(changes_realtime(&postgres, &[&earlier, ALTER]));
    }
}

#[test]
fn a_temporary_table_outlasts_transactions_but_not_its_session() {
    let postgres = Postgres::start();
    for (start, expected) in [
        ("begin; create temp table messages (); commit;", false),
        ("create temp table messages (); begin; rollback;", false),
        (
            "begin; create temp table messages () on commit drop;",
            false,
        ),
        (
            "begin; create temp table messages () on commit drop; commit;",
            true,
        ),
        ("create temp table messages (); discard temp;", true),
        ("create temp table messages ();\n\\connect\n", true),
        ("create table messages ();\n\\connect -\n", false),
    ] {
        let file = format!("{start} {ALTER}");
        assert_eq!(changes_realtime(&postgres, &[&file]), expected, "{start}");
    }
}

#[test]
fn names_that_only_resemble_realtimes_are_the_users() {
    let files = [
        "create table subscription (id serial); create table messages_archive ();",
        MINE,
        "set search_path = public, realtime;
         alter sequence subscription_id_seq restart;
         alter index messages_pkey set (fillfactor = 50);
         set search_path = realtime, public;
         alter table messages_archive add note text;",
    ];
    assert!(!changes_realtime(&Postgres::start(), &files));
}

#[test]
fn fix_leaves_a_change_to_a_table_from_an_earlier_file() {
    let directory = directory_with(&[("1.sql", MINE.as_bytes()), ("2.sql", ALTER.as_bytes())]);
    assert_eq!(check(directory.path(), &["--fix", "."]).0, 0);
    let second = std::fs::read_to_string(directory.path().join("2.sql"));
    assert_eq!(second.unwrap(), ALTER);
}

#[test]
fn each_database_has_its_own_history() {
    let script = format!("\\c a\n{MINE}\n\\c b\n{ALTER}\n\\c a\n{ALTER}");
    assert_eq!(super::findings(script), ["4:49 alter-object"]);
}
