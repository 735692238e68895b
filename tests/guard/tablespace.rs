//! ALTER … ALL IN TABLESPACE, which is judged by what the tablespace holds.

use crate::harness::{Client, Guard, Postgres, Run, guard_command};

const PROTECTED_PLACES: &str = "select string_agg(relname || reltablespace, ' ' order by relname)
    from pg_class where relnamespace = 'realtime'::regnamespace";

/// The user's relations belong to `app`. The tablespace `own` holds some of them, `mixed` holds
/// one of their tables and an index of Realtime's, and `spare` is empty.
fn server() -> Postgres {
    let postgres = Postgres::with("allow_in_place_tablespaces = on", None);
    let mut admin = postgres.client();
    for name in ["own", "mixed", "spare"] {
        admin.run(format!("create tablespace {name} location ''"));
    }
    admin.run(
        "create user app superuser;
         set role app;
         create table a (id int primary key);
         create table b (id int primary key using index tablespace own) tablespace own;
         create table c (id int) tablespace mixed;
         create materialized view v as select 1;
         alter index realtime.subscription_pkey set tablespace mixed",
    );
    postgres
}

#[test]
fn it_is_refused_exactly_where_postgres_would_move_a_protected_relation() {
    let postgres = server();
    let guard = Guard::start(postgres.port, "");
    let mut direct = Client::connect_to(postgres.port, "app", "work");
    let mut guarded = Client::connect_to(guard.port, "app", "work");
    let places = direct.value(PROTECTED_PLACES);
    let mut refusals = 0;
    for kind in ["table", "index", "materialized view"] {
        for from in ["pg_default", "own", "mixed", "spare"] {
            for owners in [
                "",
                "owned by app",
                "owned by current_user",
                "owned by app, supabase_realtime_admin",
            ] {
                for to in ["spare", "pg_default"] {
                    let sql = format!(
                        "begin; alter {kind} all in tablespace {from} {owners} set tablespace {to}"
                    );
                    direct.run(&sql);
                    let is_harmful = direct.value(PROTECTED_PLACES) != places;
                    direct.run("rollback");
                    if is_harmful {
                        guarded.refused(&sql);
                        refusals += 1;
                    } else {
                        guarded.run(&sql);
                    }
                    guarded.run("rollback");
                }
            }
        }
    }
    assert_eq!(refusals, 8);
}

#[test]
fn the_error_names_a_relation_whoever_owns_it() {
    let postgres = server();
    let guard = Guard::start(postgres.port, "");
    let mut client = guard.client();
    let moving =
        |owners| format!("alter index all in tablespace mixed {owners} set tablespace own");

    let reply = client.refused(moving(""));
    let expected = "which would move realtime.subscription_pkey (rule alter-object)";
    assert!(reply.detail().contains(expected), "{reply:?}");
    let reply = client.refused(moving("owned by supabase_realtime_admin"));
    assert_eq!(reply.rule().as_deref(), Some("owned-objects"));

    postgres
        .client()
        .run("alter table realtime.subscription owner to postgres");
    for owners in ["owned by postgres", "owned by current_user"] {
        let reply = client.refused(moving(owners));
        assert!(reply.detail().contains(expected), "{reply:?}");
    }
}

#[test]
fn the_databases_default_tablespace_need_not_be_pg_default() {
    let postgres = server();
    let mut admin = postgres.client();
    admin.run("create database moved tablespace spare");
    Client::connect_to(postgres.port, "postgres", "moved").run(
        "create schema realtime;
         create table realtime.messages ();
         create table todos () tablespace pg_default",
    );
    let guard = Guard::start(postgres.port, "");
    let mut client = Client::connect_to(guard.port, "postgres", "moved");
    client.refused("alter table all in tablespace spare set tablespace own");
    client.run("alter table all in tablespace pg_default set tablespace own");
}

#[test]
fn check_takes_the_schema_to_be_in_pg_default_and_cuts_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("move.sql");
    for (moved, rule) in [
        ("table all in tablespace pg_default", Some("alter-object")),
        ("index all in tablespace pg_default", Some("alter-object")),
        ("materialized view all in tablespace pg_default", None),
        ("table all in tablespace own", None),
        ("table all in tablespace pg_default owned by app", None),
        (
            "table all in tablespace own owned by supabase_realtime_admin",
            Some("owned-objects"),
        ),
    ] {
        let sql = format!("alter {moved} set tablespace spare;\n");
        std::fs::write(&file, &sql).unwrap();
        let mut check = guard_command();
        check.args(["check", "--fix"]).arg(&file);
        if let Some(rule) = rule {
            let output = check.output().unwrap();
            assert_eq!(output.status.code(), Some(1), "{sql}");
            let report = String::from_utf8_lossy(&output.stdout);
            assert!(report.contains(rule), "{sql}{report}");
        } else {
            check.ok();
        }
        assert_eq!(std::fs::read_to_string(&file).unwrap(), sql);
    }
}
