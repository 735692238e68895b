//! Installing, moving, dumping and removing it.

use super::{EXTENSIONS, HOMES, OWN_SCHEMA, REALTIME, apply, psql, realtime, script, supabase};
use crate::{
    harness::{Client, Postgres, Run, guard_command},
    policy::{AUTH_AND_STORAGE, PRESETS},
    refusal::FORBIDDEN,
};

fn dump(postgres: &Postgres, arguments: &[&str]) -> String {
    let mut pg_dump = Postgres::program("pg_dump", postgres.port);
    let dump = pg_dump.env("PGUSER", REALTIME).args(arguments).ok();
    // The key of these psql commands is random.
    let lines = dump.lines().filter(|line| !line.contains("restrict "));
    lines.map(|line| format!("{line}\n")).collect()
}

/// What psql says on stderr, and whether it succeeds.
fn try_to_apply(postgres: &Postgres, arguments: &[&str]) -> Result<String, String> {
    let output = psql(postgres).feed(script(arguments).as_bytes());
    let messages = String::from_utf8(output.stderr).unwrap();
    if output.status.success() {
        Ok(messages)
    } else {
        Err(messages)
    }
}

#[test]
fn installing_again_applies_a_changed_policy() {
    for (file, allowed, refused) in PRESETS {
        let postgres = OWN_SCHEMA.start();
        postgres.client().run(AUTH_AND_STORAGE);
        let odd_name = "it's a \\ $$ $policy$ :role @home";
        apply(&postgres, &["--config", file, "--exempt-role", odd_name]);
        let mut client = realtime(postgres.port);
        for sql in allowed {
            client.run(sql);
        }
        for sql in refused {
            client.refused(sql);
        }
        client.refused("drop trigger realtime_guard on realtime.messages");
        assert_eq!(
            client.value("select format from realtime_guard.version()"),
            "3"
        );
    }
}

#[test]
fn a_whole_dump_restores_with_the_backstop_whole() {
    for home in HOMES {
        let postgres = home.start();
        let whole = dump(&postgres, &[]);
        postgres
            .client()
            .run("create database restored owner postgres");
        psql(&postgres).arg("restored").ok_with(whole.as_bytes());
        assert_eq!(dump(&postgres, &["restored"]), whole);
        let mut restored = Client::connect_to(postgres.port, postgres.login, "restored");
        assert_eq!(home.status(&mut restored, "faults"), "{}");
        restored.refused(FORBIDDEN);
        let drop = restored.query(format!("drop schema {} cascade", home.schema));
        assert_eq!(drop.code(), "55006");
    }
}

#[test]
fn a_dump_without_supabases_schemas_holds_only_the_event_triggers() {
    let postgres = EXTENSIONS.start();
    let dump = dump(
        &postgres,
        &["--exclude-schema", "(auth|extensions|realtime)"],
    );
    let traces: Vec<&str> = dump
        .lines()
        .filter(|line| line.contains("realtime_guard"))
        .collect();
    assert!(dump.contains("CREATE TABLE public.todos"));
    for line in traces {
        let is_event_trigger = line.contains("EVENT TRIGGER") || line.contains("EXECUTE FUNCTION");
        assert!(is_event_trigger, "{line}");
    }
}

#[test]
fn installing_again_moves_it_and_removal_finds_it_anywhere() {
    let postgres = supabase();
    postgres.client().run(
        "create function extensions.realtime_guard_rate_limit() returns int return 1; \
         create function public.realtime_guard_status() returns int return 1",
    );
    let without = dump(&postgres, &[]);
    let fingerprint = postgres.fingerprint();
    for [first, second] in [[OWN_SCHEMA, EXTENSIONS], [EXTENSIONS, OWN_SCHEMA]] {
        second.install(&postgres, &[]);
        let fresh = dump(&postgres, &[]);
        first.install(&postgres, &[]);
        second.install(&postgres, &[]);
        assert_eq!(dump(&postgres, &[]), fresh);
        for _ in 0..2 {
            apply(&postgres, &["--remove"]);
        }
        assert_eq!(dump(&postgres, &[]), without);
        assert_eq!(postgres.fingerprint(), fingerprint);
    }
}

#[test]
fn installing_again_mends_any_damage() {
    let postgres = OWN_SCHEMA.start();
    let whole = dump(&postgres, &[]);
    let unwatched = "alter event trigger realtime_guard_start disable; \
                     alter event trigger realtime_guard_end disable; \
                     alter event trigger realtime_guard_drop disable; \
                     set search_path = realtime_guard";
    for damage in [
        "alter function allows strict",
        "alter function refuse owner to postgres",
        "grant execute on function cover_all to public",
        "revoke usage on schema realtime_guard from public",
        "create or replace function seal() returns text return ''",
        "create function protects(text) returns bool return false",
        "drop function on_write, realtime_guard.version cascade",
        "drop function wrote cascade; create function wrote(xid) returns int return 1",
        "alter sequence realtime_guard_backstop_lives_here_skip_this_schema no cycle owned by none",
        "alter trigger realtime_guard on realtime.messages rename to other",
        "create or replace trigger realtime_guard before update on realtime.subscription \
         execute function suppress_redundant_updates_trigger()",
    ] {
        postgres.client().run(format!("{unwatched}; {damage}"));
        OWN_SCHEMA.install(&postgres, &[]);
        assert_eq!(dump(&postgres, &[]), whole, "{damage}");
    }
}

#[test]
fn removal_loses_nothing_of_the_users() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    client.run("create view watch as select is_whole from realtime_guard.status()");
    let error = try_to_apply(&postgres, &["--remove"]).unwrap_err();
    assert!(error.contains("view public.watch depends on"), "{error}");
    assert_eq!(client.value("table watch"), "t");

    client.run("drop view watch; create table realtime_guard.notes as select 'kept'");
    let warning = try_to_apply(&postgres, &["--remove"]).unwrap();
    assert!(warning.contains("schema realtime_guard stays"), "{warning}");
    assert_eq!(client.value("table realtime_guard.notes"), "kept");
}

#[test]
fn a_schema_that_cannot_hold_it_is_refused_with_the_cause() {
    let postgres = supabase();
    postgres.client().run(
        "create schema realtime_guard; \
         create function extensions.realtime_guard_protects(text) returns bool return false",
    );
    for (schema, cause) in [
        ("missing", r#"schema "missing" does not exist"#),
        ("realtime_guard", "is not the backstop's"),
        ("extensions", "needs the name realtime_guard_protects"),
    ] {
        let error = try_to_apply(&postgres, &["--exempt-role", REALTIME, "--schema", schema]);
        let error = error.unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert!(error.lines().count() < 10, "{error}");
    }
    for (schema, cause) in [
        ("realtime", "which it protects"),
        ("pg_catalog", "would then not restore"),
        ("it's", "cannot hold"),
    ] {
        let arguments = ["backstop", "--exempt-role", REALTIME, "--schema", schema];
        assert!(
            guard_command().args(arguments).fails().contains(cause),
            "{schema}"
        );
    }
}

#[test]
fn a_schemas_name_may_need_quotes() {
    let postgres = supabase();
    let mut client = postgres.client();
    client.run(r#"create schema "My Tools; é""#);
    apply(
        &postgres,
        &["--exempt-role", REALTIME, "--schema", "My Tools; é"],
    );
    client.refused(FORBIDDEN);
    assert_eq!(
        client.value(r#"select faults from "My Tools; é".realtime_guard_status()"#),
        "{}"
    );
}

#[test]
fn under_supautils_it_names_the_superusers_that_it_cannot_bind() {
    let postgres = supabase();
    let arguments = ["--exempt-role", REALTIME];
    assert!(
        !try_to_apply(&postgres, &arguments)
            .unwrap()
            .contains("WARNING")
    );
    // The backstop knows supautils by this setting.
    postgres
        .client()
        .run("alter database work set supautils.reserved_roles = 'anon'");
    let warning = try_to_apply(&postgres, &arguments).unwrap();
    assert!(
        warning.contains("event triggers: agent, md5, password, scram\n"),
        "{warning}"
    );
}
