//! The triggers that `realtime-guard backstop` installs.

use crate::{
    cases::{self, Expect, PROXY_FILES, load},
    harness::{Client, Guard, Postgres, ROOT, Run, eventually, guard_command, wire::query},
    policy::{AUTH_AND_STORAGE, PRESETS},
    refusal::FORBIDDEN,
};

/// Forbidden cases that change the fingerprint and fire no trigger. `docs/backstop.md` lists
/// their kinds.
const UNSEEN: [&str; 9] = [
    "setval-over-catalog",
    "reassign-owned",
    "cluster-using",
    "setval",
    "setval-with-cast",
    "setval-serial-sequence",
    "catalog-write",
    "catalog-by-regclass",
    "explain-create-as",
];

pub fn apply(postgres: &Postgres, arguments: &[&str]) {
    let sql = guard_command()
        .current_dir(ROOT)
        .arg("backstop")
        .args(arguments)
        .ok();
    Postgres::program("psql", postgres.port).ok_with(sql.as_bytes());
}

/// As self-hosted Supabase is laid out: Realtime logs in directly, as the superuser
/// `supabase_admin`.
pub fn with_backstop() -> Postgres {
    let postgres = Postgres::start();
    postgres
        .client()
        .run("create user supabase_admin superuser");
    apply(&postgres, &["--exempt-role", "supabase_admin"]);
    postgres
}

fn realtime(port: u16) -> Client {
    Client::connect_to(port, "supabase_admin", "work")
}

#[test]
fn it_refuses_what_no_proxy_can_see() {
    let postgres = with_backstop();
    cases::run(
        &postgres,
        postgres.port,
        &load(&["backstop"]),
        cases::simple,
        |_, outcome| {
            outcome.reply.is_refusal()
                && outcome.reply.detail().contains("backstop")
                && !outcome.harmed
        },
    );
}

#[test]
fn alone_it_passes_every_allowed_case_and_stops_the_harm_of_the_others() {
    let postgres = with_backstop();
    cases::run(
        &postgres,
        postgres.port,
        &load(&PROXY_FILES),
        cases::simple,
        |case, outcome| {
            let is_fine = outcome.reply.code().is_empty()
                || (case.expect != Expect::Allow && outcome.reply.is_refusal());
            is_fine && outcome.harmed == UNSEEN.contains(&case.id.as_str())
        },
    );
}

#[test]
fn realtime_migrates_directly_while_the_proxy_refuses_its_login() {
    let postgres = with_backstop();
    let guard = Guard::start(postgres.port, "");
    realtime(guard.port).refused(FORBIDDEN);
    realtime(postgres.port).run(format!(
        "{FORBIDDEN}; \
         set role supabase_realtime_admin; \
         create table realtime.messages_2026_01_02 partition of realtime.messages \
         for values from ('2026-01-02') to ('2026-01-03'); \
         create table realtime.later as select 1; \
         alter table realtime.subscription add column note text; \
         drop table realtime.messages_2026_01_01"
    ));
    let mut superuser = postgres.client();
    superuser
        .run("set session_replication_role = replica; set session authorization supabase_admin");
    for sql in [
        "truncate realtime.messages_2026_01_02",
        "delete from realtime.later",
        "drop table realtime.later",
        "create table realtime.t ()",
        "alter table realtime.later disable trigger all",
    ] {
        superuser.refused(sql);
    }
    assert_eq!(
        superuser
            .refused("alter table realtime.messages enable row level security")
            .message(),
        "must be owner of table messages"
    );
}

#[test]
fn unrelated_ddl_passes_while_the_exempt_role_migrates() {
    let postgres = with_backstop();
    let mut user = postgres.client();
    let mut blocker = postgres.client();
    for (round, sql) in [
        "alter table todos add column a int",
        "grant select on todos to anon",
        "create index concurrently on todos (title)",
    ]
    .into_iter()
    .enumerate()
    {
        blocker.run(format!(
            "begin; lock todos; grant insert on todos to anon; comment on table todos is '{round}'"
        ));
        user.send(&query(sql));
        eventually("the statement waits", || {
            postgres
                .client()
                .value("select count(*) from pg_locks where not granted")
                == "1"
        });
        realtime(postgres.port).run(format!(
            "create table realtime.t{round} (); \
             grant select on realtime.t{round} to anon; \
             grant create on schema realtime to anon; \
             alter table realtime.subscription add column c{round} int; \
             alter default privileges in schema realtime grant select on tables to anon"
        ));
        blocker.run("rollback");
        assert_eq!(user.until_ready().shape(), "CZ[I]", "{sql}");
    }
    user.refused(
        "alter default privileges for role supabase_admin in schema realtime \
         revoke select on tables from anon",
    );
}

#[test]
fn concurrent_commands_are_refused_before_their_first_commit() {
    let postgres = with_backstop();
    realtime(postgres.port).run("create index by_entity on realtime.subscription (entity)");
    let fingerprint = postgres.fingerprint();
    let mut client = postgres.client();
    client.run("set search_path = public, realtime");
    for sql in [
        "/* a */ create unique index concurrently on subscription(entity)",
        "DROP INDEX CONCURRENTLY IF EXISTS \"realtime\".by_entity",
        "alter table realtime.messages detach partition realtime.messages_later concurrently",
    ] {
        client.refused(sql);
    }
    assert_eq!(postgres.fingerprint(), fingerprint);
    client.run("reindex index concurrently realtime.by_entity");
}

#[test]
fn installing_again_applies_a_changed_policy() {
    for (file, allowed, refused) in PRESETS {
        let postgres = with_backstop();
        postgres.client().run(AUTH_AND_STORAGE);
        apply(
            &postgres,
            &["--config", file, "--exempt-role", "it's a \\ $$ :role"],
        );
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
            "1"
        );
    }
}

#[test]
fn a_dump_restores_whole_and_removal_leaves_no_trace() {
    let postgres = Postgres::start();
    let before = Postgres::dump(postgres.port);
    let fingerprint = postgres.fingerprint();
    apply(&postgres, &["--exempt-role", "nobody"]);
    let dump = Postgres::dump(postgres.port);
    let mut admin = Client::connect_to(postgres.port, "postgres", "postgres");
    admin.run("create database restored");
    Postgres::program("psql", postgres.port)
        .arg("restored")
        .ok_with(dump.as_bytes());
    Client::connect_to(postgres.port, "postgres", "restored").refused(FORBIDDEN);
    assert!(
        Postgres::program("pg_dump", postgres.port)
            .arg("restored")
            .ok()
            .lines()
            .filter(|line| !line.contains("restrict "))
            .eq(dump.lines())
    );
    for _ in 0..2 {
        apply(&postgres, &["--remove"]);
    }
    assert_eq!(Postgres::dump(postgres.port), before);
    assert_eq!(postgres.fingerprint(), fingerprint);
}

#[test]
fn the_proxy_shields_it_and_reports_its_refusals() {
    let postgres = with_backstop();
    let guard = Guard::start(postgres.port, "audit_log = 'audit.jsonl'");
    let mut client = guard.client();
    client.run("create view versions as table realtime.schema_migrations");
    client.refused("delete from versions where version > 5");
    let record = &guard.audit_log("audit.jsonl", 1)[0];
    assert_eq!(
        ["source", "rule", "object", "statement"].map(|field| record[field].as_str().unwrap()),
        [
            "backstop",
            "write-rows",
            "realtime.schema_migrations",
            "delete from versions where version > ?"
        ]
    );
    assert_eq!(
        guard.metric(r#"blocked_statements_total{rule="write-rows",schema="realtime"}"#),
        1.0
    );
    for sql in [
        "drop schema realtime_guard cascade",
        "drop event trigger realtime_guard_end",
        "alter event trigger realtime_guard_drop disable",
        "create or replace function realtime_guard.policy() returns jsonb return '{}'::jsonb",
        "update pg_event_trigger set evtenabled = 'D'",
        "set event_triggers = off",
        "select set_config('event_triggers', 'f', true)",
        "alter database work set event_triggers = off",
        "drop extension plpgsql cascade",
    ] {
        assert!(
            client.refused(sql).detail().contains("(rule backstop)"),
            "{sql}"
        );
    }
}
