//! Only its own script removes or disables it.

use super::{EXTENSIONS, HOMES, OWN_SCHEMA, REALTIME, apply, realtime, supabase};
use crate::{
    harness::{Client, Guard, Reply},
    refusal::FORBIDDEN,
};

/// Runs `command` with each row of `query` in place of its `%s`.
fn for_each(query: &str, command: &str) -> String {
    format!(
        "do $$ declare item text; begin \
         for item in {query} loop execute format($command${command}$command$, item); end loop; \
         end $$"
    )
}

fn says_what_to_skip(reply: &Reply) -> bool {
    let words = reply.message() + &reply.detail();
    words.contains("realtime_guard") && words.to_lowercase().contains("skip")
}

/// What a reset script or a linter's advice does to everything in a schema.
fn sweeps(schema: &str) -> Vec<String> {
    let within = format!("'{schema}'::regnamespace");
    let functions = format!("select oid::regprocedure from pg_proc where pronamespace = {within}");
    let all_functions = format!("select string_agg(oid::text, ', ') from ({functions}) f");
    let relations = |kind| {
        format!(
            "select oid::regclass from pg_class \
             where relnamespace = {within} and relkind = '{kind}'"
        )
    };
    let schemas = format!("select nspname from pg_namespace where oid = {within}");
    vec![
        for_each(&schemas, "drop schema %s cascade"),
        for_each(&schemas, "alter schema %s rename to old"),
        for_each(&functions, "drop function %s cascade"),
        for_each(&all_functions, "drop routine %s cascade"),
        for_each(&functions, "alter function %s set search_path = ''"),
        for_each(&functions, "alter function %s owner to postgres"),
        for_each(&functions, "alter function %s set schema public"),
        for_each(
            &format!("select pg_get_functiondef(oid) from ({functions}) f"),
            "%s",
        ),
        for_each(&relations('v'), "drop view %s cascade"),
        for_each(&relations('v'), "alter view %s set schema public"),
        for_each(&relations('S'), "drop sequence %s cascade"),
        for_each(&relations('S'), "alter sequence %s owned by none"),
        for_each(&relations('S'), "alter table %s rename to old"),
        for_each(
            "select extname from pg_extension",
            "drop extension %s cascade",
        ),
    ]
}

#[test]
fn a_sweep_is_told_what_to_skip_whoever_runs_it_and_in_either_mode() {
    let postgres = supabase();
    for home in HOMES {
        for mode in ["enforce", "audit"] {
            home.install(&postgres, &["--mode", mode]);
            for mut client in [postgres.client(), realtime(postgres.port)] {
                for sql in sweeps(home.schema) {
                    let reply = client.query(&sql);
                    assert!(says_what_to_skip(&reply), "{sql}: {reply:?}");
                }
                assert_eq!(home.status(&mut client, "faults"), "{}");
            }
        }
    }
}

#[test]
fn through_the_guard_a_sweep_gets_the_guards_usual_error() {
    for home in HOMES {
        let postgres = home.start();
        let guard = Guard::start(postgres.port, "");
        let mut client = realtime(guard.port);
        let event_triggers = "select evtname from pg_event_trigger";
        let mut attempts = sweeps(home.schema);
        attempts.extend([
            for_each(event_triggers, "drop event trigger %s"),
            for_each(event_triggers, "alter event trigger %s disable"),
            format!(
                "create or replace function {}policy() returns jsonb return null",
                home.prefix
            ),
        ]);
        let by_name = [
            "drop event trigger realtime_guard_end",
            "alter event trigger realtime_guard_drop disable",
            "update pg_event_trigger set evtenabled = 'D'",
            "set event_triggers = off",
            "select set_config('event_triggers', 'f', true)",
            "alter database work set event_triggers = off",
            "drop extension plpgsql cascade",
        ];
        attempts.extend(by_name.map(String::from));
        for sql in attempts {
            let reply = client.refused(&sql);
            assert_eq!(reply.rule().as_deref(), Some("backstop"), "{sql}");
            assert!(says_what_to_skip(&reply), "{sql}: {reply:?}");
        }
        assert_eq!(home.status(&mut client, "faults"), "{}");
    }
}

#[test]
fn where_a_command_may_change_a_tables_trigger_the_trigger_is_put_back() {
    let postgres = supabase();
    for (mode, login) in [("enforce", REALTIME), ("audit", postgres.login)] {
        OWN_SCHEMA.install(&postgres, &["--mode", mode]);
        let mut client = Client::connect_to(postgres.port, login, "work");
        for sql in [
            "drop trigger realtime_guard on realtime.subscription",
            "alter table realtime.subscription disable trigger all",
            "alter table realtime.subscription enable trigger all",
            "alter trigger realtime_guard on realtime.subscription rename to other",
        ] {
            client.run(sql);
            assert_eq!(OWN_SCHEMA.status(&mut client, "faults"), "{}", "{sql}");
        }
    }
}

#[test]
fn in_a_shared_schema_everything_else_stays_the_owners() {
    let postgres = EXTENSIONS.start();
    let guard = Guard::start(postgres.port, "");
    for port in [postgres.port, guard.port] {
        Client::connect_to(port, "postgres", "work").run(
            "create table extensions.t (id serial); \
             create function extensions.realtime_guard_rate_limit() returns trigger \
             language plpgsql as 'begin return new; end'; \
             create trigger realtime_guard_rate_limit before insert on extensions.t \
             execute function extensions.realtime_guard_rate_limit(); \
             grant all on all functions in schema extensions to anon; \
             grant all on all tables in schema extensions to anon; \
             comment on schema extensions is 'ours'; \
             drop function extensions.realtime_guard_rate_limit cascade; \
             drop table extensions.t",
        );
    }
    realtime(guard.port)
        .run("create extension pgcrypto schema extensions; drop extension pgcrypto");
    postgres.client().refused(FORBIDDEN);
}

#[test]
fn the_owner_of_a_shared_schema_can_grant_on_all_of_it_without_default_privileges() {
    let postgres = supabase();
    postgres
        .client()
        .run("create schema shared authorization postgres");
    apply(
        &postgres,
        &["--exempt-role", REALTIME, "--schema", "shared"],
    );
    let mut owner = Client::connect_to(postgres.port, "postgres", "work");
    for kind in ["functions", "tables", "sequences"] {
        owner.run(format!("grant all on all {kind} in schema shared to anon"));
        owner.run(format!(
            "revoke all on all {kind} in schema shared from anon"
        ));
    }
    let faults = "select faults from shared.realtime_guard_status()";
    assert_eq!(owner.value(faults), "{}");
}

#[test]
fn the_owner_of_a_shared_schema_cannot_have_its_code_run_as_the_backstops() {
    let postgres = EXTENSIONS.start();
    let mut owner = Client::connect_to(postgres.port, "postgres", "work");
    for sql in [
        "create function extensions.realtime_guard_protects(text) returns bool return 1 / 0 = 1",
        "create function extensions.f(text) returns bool return true; \
         alter function extensions.f rename to realtime_guard_protects",
        "alter schema extensions rename to old",
    ] {
        assert_eq!(
            owner.refused(sql).rule().as_deref(),
            Some("backstop"),
            "{sql}"
        );
    }
}
