//! Real clients log in with SCRAM, work, are refused inside a transaction, and carry on.

use super::{program, supabase_stack};
use crate::{
    harness::{Certificates, Guard, PASSWORD, Peer, Postgres, ROOT, Run},
    refusal::FORBIDDEN,
};
use std::{fs, process::Command};

/// Each client prints the codes of two refusals, and commits two rows `kept` and none `lost`.
fn exercise(client: impl FnOnce(&Guard) -> String) {
    let (postgres, guard) = supabase_stack("");
    let fingerprint = postgres.fingerprint();
    assert_eq!(client(&guard), "42501\n42501\n");
    assert_eq!(
        postgres.client().run("select title from todos").rows(),
        ["kept", "kept"]
    );
    assert_eq!(postgres.fingerprint(), fingerprint);
}

fn exercise_program(name: &str, arguments: &[&str]) {
    exercise(|guard| {
        let psql = Postgres::program("psql", guard.port);
        program(name)
            .args(arguments)
            .envs(
                psql.get_envs()
                    .filter_map(|(key, value)| Some((key, value?))),
            )
            .env("PGUSER", "scram")
            .ok()
    });
}

fn psql_session(port: u16) -> String {
    let round = format!(
        "begin; insert into todos (title) values ('lost'); {FORBIDDEN};\n\
         \\echo :SQLSTATE\n\
         commit; insert into todos (title) values ('kept');\n"
    );
    Postgres::program("psql", port)
        .args(["-U", "scram", "-v", "ON_ERROR_STOP=0"])
        .ok_with(round.repeat(2).as_bytes())
}

#[test]
#[ignore = "make test-ecosystem"]
fn psql() {
    exercise(|guard| psql_session(guard.port));
}

#[test]
#[ignore = "make test-ecosystem"]
fn pgbouncer_in_transaction_mode() {
    exercise(|guard| {
        let pooler = Peer::pgbouncer(
            guard.port,
            "auth_type = scram-sha-256\npool_mode = transaction",
            None,
        );
        let codes = psql_session(pooler.port);
        assert!(!pooler.process.log().contains("WARNING"));
        codes
    });
}

#[test]
#[ignore = "make test-ecosystem"]
fn psycopg() {
    exercise_program("python3", &["with_psycopg.py"]);
}

#[test]
#[ignore = "make test-ecosystem"]
fn asyncpg() {
    exercise_program("python3", &["with_asyncpg.py"]);
}

#[test]
#[ignore = "make test-ecosystem"]
fn node_postgres() {
    exercise_program("node", &["with_pg.js"]);
}

#[test]
#[ignore = "make test-ecosystem"]
fn postgres_meta() {
    exercise_program("node", &["with_meta.js"]);
}

#[test]
#[ignore = "make test-ecosystem"]
fn jdbc() {
    exercise_program(
        "java",
        &["-cp", "/usr/share/java/postgresql.jar", "WithJdbc.java"],
    );
}

#[test]
#[ignore = "make test-ecosystem"]
fn tokio_postgres() {
    exercise(|guard| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(async {
                let options = format!(
                    "host=127.0.0.1 port={} user=scram password={PASSWORD} dbname=work",
                    guard.port
                );
                let (mut client, connection) =
                    tokio_postgres::connect(&options, tokio_postgres::NoTls)
                        .await
                        .unwrap();
                tokio::spawn(connection);
                let insert = client
                    .prepare("insert into todos (title) values ($1)")
                    .await
                    .unwrap();
                let mut codes = String::new();
                for _ in 0..2 {
                    let transaction = client.transaction().await.unwrap();
                    transaction.execute(&insert, &[&"lost"]).await.unwrap();
                    codes += &format!(
                        "{}\n",
                        transaction
                            .execute(FORBIDDEN, &[])
                            .await
                            .unwrap_err()
                            .code()
                            .unwrap()
                            .code()
                    );
                    transaction.commit().await.unwrap();
                    // This driver sends a Sync inside COPY, here one that fails.
                    drop(
                        client
                            .copy_in::<_, bytes::Bytes>("copy todos from stdin")
                            .await
                            .unwrap(),
                    );
                    client.execute(&insert, &[&"kept"]).await.unwrap();
                }
                codes
            })
    });
}

#[test]
#[ignore = "make test-ecosystem"]
fn pg_dump_and_pg_restore() {
    let (postgres, guard) = supabase_stack("");
    postgres
        .client()
        .run("insert into todos (title) values ('a')");
    let before = Postgres::dump_as(postgres.port, postgres.login);
    let archive = guard.directory.path().join("dump");
    Postgres::program("pg_dump", guard.port)
        .args(["-U", "scram", "-Fd", "-j2", "-f"])
        .arg(&archive)
        .ok();
    let restore = |selection: &[&str]| {
        let mut restore = Postgres::program("pg_restore", guard.port);
        restore
            .args([
                "-U",
                "scram",
                "-d",
                "work",
                "--clean",
                "--if-exists",
                "--single-transaction",
            ])
            .args(selection)
            .arg(&archive);
        restore
    };
    assert!(
        restore(&[])
            .fails()
            .contains("permission denied for schema realtime")
    );
    postgres.client().run("drop table todos");
    restore(&["--schema", "public"]).ok();
    assert_eq!(Postgres::dump_as(postgres.port, postgres.login), before);
}

#[test]
#[ignore = "make test-ecosystem"]
fn pg_recvlogical() {
    let (postgres, guard) = supabase_stack("");
    let receive = |arguments: &[&str]| {
        Postgres::program("pg_recvlogical", guard.port)
            .args(["-U", "scram", "-d", "work", "--slot", "s", "--no-loop"])
            .args(arguments)
            .ok()
    };
    receive(&["--create-slot"]);
    postgres
        .client()
        .run("insert into todos (title) values ('streamed')");
    let end = postgres.client().value("select pg_current_wal_lsn()");
    assert!(receive(&["--start", "--file", "-", "--endpos", &end]).contains("'streamed'"));
}

#[test]
#[ignore = "make test-ecosystem"]
fn supabase_db_push() {
    let certificates = Certificates::generate();
    let (postgres, guard) = supabase_stack(&certificates.config());
    let project = guard.directory.path();
    let migration = guard
        .directory
        .path()
        .join("supabase/migrations/20260101000000_rooms.sql");
    fs::create_dir_all(migration.parent().unwrap()).unwrap();
    fs::write(
        &migration,
        "create table public.rooms (id int);\n\
         alter table realtime.messages enable row level security;\n\
         create policy listen on realtime.messages using (true);\n",
    )
    .unwrap();
    let push = || {
        let mut push = Command::new(format!("{ROOT}/tests/clients/node_modules/.bin/supabase"));
        push.current_dir(project)
            .env("HOME", project)
            .env("DO_NOT_TRACK", "1")
            .args(["db", "push", "--yes", "--agent", "no"]);
        push.arg(format!(
            "--remote=postgres://scram:{PASSWORD}@127.0.0.1:{}/work?sslmode=require",
            guard.port
        ));
        push
    };
    let applied = || {
        postgres.client().value(
            "select count(*) || ' ' || (to_regclass('rooms') is not null) \
             from supabase_migrations.schema_migrations",
        )
    };
    let error = push().fails();
    for part in [
        "must be owner of table messages",
        "relrowsecurity",
        "At statement: 1\nalter table realtime.messages enable",
    ] {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(applied(), "0 false");
    crate::harness::guard_command()
        .args(["check", "--fix"])
        .arg(&migration)
        .ok();
    push().ok();
    assert_eq!(applied(), "1 true");
}

/// dbmate prints an error's message and drops its DETAIL.
#[test]
#[ignore = "make test-ecosystem"]
fn dbmate_shows_the_remedy_only_in_the_verbose_style() {
    const ENABLE: &str = "alter table realtime.messages enable row level security;\n";
    let (postgres, guard) = supabase_stack("");
    let migrations = tempfile::tempdir().unwrap();
    let migrate = |statement: &str| {
        fs::write(
            migrations.path().join("20260101000000_rooms.sql"),
            format!("-- migrate:up\ncreate table rooms ();\n{statement}-- migrate:down\n"),
        )
        .unwrap();
        let url = format!(
            "postgres://scram:{PASSWORD}@127.0.0.1:{}/work?sslmode=disable",
            guard.port
        );
        let mut dbmate = program("node");
        dbmate
            .args(["node_modules/.bin/dbmate", "--no-dump-schema"])
            .args(["--url", &url, "--migrations-dir"])
            .arg(migrations.path())
            .arg("migrate");
        dbmate
    };
    let refusal = guard.client().refused(ENABLE);
    let detail = refusal.detail();
    let (_, remedy) = detail.split_once("). ").unwrap();

    let terse = migrate(ENABLE).fails();
    assert!(terse.contains(&refusal.message()), "{terse}");
    for part in ["realtime-guard", remedy] {
        assert!(!terse.contains(part), "{part} in {terse}");
    }

    guard.reload("error_style = 'verbose'");
    let verbose = migrate(ENABLE).fails();
    for part in [&refusal.message(), "realtime-guard", remedy] {
        assert!(verbose.contains(part), "{part} in {verbose}");
    }

    // The remedy is to delete the line. Had a refused run left `rooms`, this one would fail.
    migrate("").ok();
    assert_eq!(postgres.client().value("select count(*) from rooms"), "0");
}
