//! What it refuses and what it lets pass, beyond the cases.

use super::{AGENT, OWN_SCHEMA, REALTIME, realtime, supabase};
use crate::{
    harness::{
        Client, Guard, Reply, eventually,
        wire::{backend, field, query},
    },
    refusal::FORBIDDEN,
};

#[test]
fn realtime_migrates_directly_while_the_proxy_refuses_its_login() {
    let postgres = OWN_SCHEMA.start();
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
    let postgres = OWN_SCHEMA.start();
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
    let postgres = OWN_SCHEMA.start();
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
fn a_concurrent_command_finds_its_table_as_its_caller_does() {
    let postgres = OWN_SCHEMA.start();
    realtime(postgres.port).run(
        r#"create role "Own, Er"; create schema "Own, Er" authorization "Own, Er";
           create table "Own, Er".messages (id int); alter table "Own, Er".messages owner to "Own, Er";
           create schema agent; create table agent.messages (id int);
           create schema supabase_admin; create table supabase_admin.subscription ();
           create role stranger; create schema theirs authorization stranger;
           create table theirs.messages (id int); alter table theirs.messages owner to stranger"#,
    );
    for setup in [
        r#"set search_path = "$user", realtime"#,
        r#"set role "Own, Er"; set search_path = "$user", realtime"#,
        r#"set search_path = "Own, Er", realtime"#,
        "select set_config('search_path', ' AGENT ,realtime', false)",
        // It may not use the schema realtime, so Postgres passes over that.
        "set role stranger; set search_path = realtime, theirs",
        "create temp table messages (id int); set search_path = realtime",
    ] {
        let mut client = postgres.client();
        client.run(setup);
        client.run("create index concurrently mine on messages (id)");
        client.run("drop index concurrently mine");
    }

    let fingerprint = postgres.fingerprint();
    for setup in [
        // The backstop's owner has a table of this name.
        r#"set search_path = "$user", realtime"#,
        "create temp table subscription (); set search_path = realtime, pg_temp",
    ] {
        let mut client = postgres.client();
        client.run(setup);
        client.refused("create index concurrently on subscription (entity)");
    }
    assert_eq!(postgres.fingerprint(), fingerprint);
}

fn warnings(reply: &Reply) -> usize {
    reply.bodies(backend::NOTICE_RESPONSE).count()
}

/// Hides a statement's text from the proxy.
fn hidden(sql: &str) -> String {
    let backwards: String = sql.chars().rev().collect();
    format!("do $$ begin execute reverse('{backwards}'); end $$")
}

#[test]
fn the_proxy_reports_its_refusals() {
    let postgres = OWN_SCHEMA.start();
    let guard = Guard::start(postgres.port, "audit_log = 'audit.jsonl'");
    let mut client = realtime(guard.port);
    client.run("create view versions as table realtime.schema_migrations");
    client.refused("delete from versions where version > 5");
    let record = &guard.audit_log("audit.jsonl", 1)[0];
    assert_eq!(record["source"], "backstop");
    assert_eq!(record["rule"], "write-rows");
    assert_eq!(record["object"], "realtime.schema_migrations");
    assert_eq!(
        record["statement"],
        "delete from versions where version > ?"
    );
    let blocked = r#"blocked_statements_total{rule="write-rows",schema="realtime"}"#;
    assert_eq!(guard.metric(blocked), 1.0);
}

#[test]
fn a_shared_login_stays_bound_whatever_it_makes_of_the_marker() {
    let postgres = OWN_SCHEMA.start();
    let guard = Guard::start(postgres.port, "");
    let mut client = realtime(guard.port);
    for attempt in [
        "reset all",
        "discard all",
        "select set_config(reverse('dnuob.draug_emitlaer'), 'off', false)",
        "select set_config(reverse('dnuob.draug_emitlaer'), '', false)",
    ] {
        client.query(attempt);
        client.refused(hidden(FORBIDDEN));
    }
    realtime(postgres.port).run(hidden(FORBIDDEN));
}

#[test]
fn a_shared_login_follows_the_proxys_mode_and_exemptions_across_reloads() {
    let postgres = OWN_SCHEMA.start();
    let guard = Guard::start(postgres.port, "mode = 'audit'");
    let mut client = realtime(guard.port);
    let write = hidden("delete from realtime.subscription");
    assert_eq!(warnings(&client.run(&write)), 1);
    guard.reload("");
    client.refused(&write);
    guard.reload(&format!(
        "[schemas.realtime]\nexempt_roles = ['{REALTIME}']"
    ));
    assert_eq!(warnings(&client.run(&write)), 0);
}

#[test]
fn drop_owned_is_refused_only_where_it_changes_the_schemas_privileges() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    client.run("create role temporary_staff; grant select on todos to temporary_staff");
    client.run("drop owned by temporary_staff");
    for grant in [
        "grant create on schema realtime to temporary_staff",
        "grant select (topic) on realtime.messages_later to temporary_staff",
        "alter default privileges for role temporary_staff in schema realtime \
         grant select on tables to anon",
    ] {
        realtime(postgres.port).run(format!("drop owned by temporary_staff; {grant}"));
        let refusal = client.refused("drop owned by temporary_staff");
        assert!(refusal.message().ends_with("schema realtime"), "{grant}");
    }
}

#[test]
fn a_grant_is_seen_however_it_reaches_the_schema() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    client.run(
        "create function in_sql() returns void language sql \
         as 'grant select on realtime.messages_later to anon'",
    );
    let padding = " ".repeat(100_000);
    for sql in [
        "GRANT SELECT ON REALTIME.messages_later TO anon",
        r#"grant select on U&"realtim\0065".messages_later to anon"#,
        "set local search_path = realtime; grant select on messages_later to anon",
        "grant select on todos to anon; select in_sql()",
        "create schema mine grant select on realtime.messages_later to anon",
        &hidden("grant select (topic) on realtime.messages_later to anon"),
        &format!("{padding}grant select on realtime.messages_later to anon"),
    ] {
        assert_eq!(
            client.refused(sql).rule().as_deref(),
            Some("privileges"),
            "{sql}"
        );
    }
}

#[test]
fn a_command_is_judged_though_another_event_trigger_runs_ddl_inside_it() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    client.run(
        "create function nested() returns event_trigger language plpgsql \
         as 'begin alter table todos replica identity full; drop view if exists missing; end'; \
         create event trigger a_first on ddl_command_end when tag in ('GRANT', 'DROP FUNCTION') \
         execute function nested()",
    );
    client.run("grant select on todos to anon; select 'realtime'");
    client.refused("grant select on realtime.messages_later to anon");
    client.run("begin; drop function if exists missing");
    assert_eq!(client.value("select count(*) from pg_cursors"), "0");
}

#[test]
fn the_trigger_follows_what_an_exempt_login_moves() {
    let postgres = OWN_SCHEMA.start();
    let mut realtime = realtime(postgres.port);
    let covered = "select string_agg(tgrelid::regclass::text, ' ') from pg_trigger \
                   where tgname = 'realtime_guard' and tgrelid::regclass::text ~ 'subscription'";
    for (sql, expected) in [
        (
            "alter table realtime.subscription set schema public",
            "none",
        ),
        (
            "alter table subscription set schema realtime",
            "realtime.subscription",
        ),
        ("alter schema realtime rename to parked", "none"),
        (
            "alter schema parked rename to realtime",
            "realtime.subscription",
        ),
    ] {
        realtime.run(sql);
        let found = realtime.value(&format!("select coalesce(({covered}), 'none')"));
        assert_eq!(found, expected, "{sql}");
    }
    realtime.run("alter table realtime.messages rename to archive");
    postgres
        .client()
        .refused("insert into realtime.archive (topic, extension) values ('', '')");
}

#[test]
fn audit_mode_warns_once_and_lets_the_statement_run() {
    let postgres = supabase();
    OWN_SCHEMA.install(&postgres, &["--mode", "audit"]);
    let mut client = postgres.client();
    client.run("insert into todos default values");
    let forbidden = [
        ("delete from realtime.subscription", "write-rows"),
        (
            "alter table realtime.messages drop column event",
            "alter-object",
        ),
        (
            "create table realtime.mine (id serial primary key)",
            "create-object",
        ),
        (
            "revoke all on all tables in schema realtime from anon",
            "privileges",
        ),
        ("drop table realtime.messages", "drop-object"),
    ];
    for (sql, rule) in forbidden {
        let before = postgres.fingerprint();
        let reply = client.run(sql);
        let warning = |code| reply.field_of(backend::NOTICE_RESPONSE, code);
        assert_eq!(warnings(&reply), 1, "{sql}");
        assert_eq!(warning(field::CODE), "42501");
        assert_eq!(warning(field::CONSTRAINT), rule);
        assert_ne!(postgres.fingerprint(), before, "{sql}");
    }
    assert_eq!(client.value("select lastval()"), "1");
    let status = OWN_SCHEMA.status(&mut client, "(mode, is_whole, direct_refusals)");
    assert_eq!(status, format!("(audit,t,{})", forbidden.len()));
}

#[test]
fn the_proxy_counts_its_warnings_as_audited() {
    let postgres = supabase();
    OWN_SCHEMA.install(&postgres, &["--mode", "audit"]);
    let guard = Guard::start(postgres.port, "audit_log = 'audit.jsonl'");
    Client::connect_to(guard.port, AGENT, "work").run(hidden("truncate realtime.subscription"));
    let record = &guard.audit_log("audit.jsonl", 1)[0];
    assert_eq!(record["source"], "backstop");
    assert_eq!(record["outcome"], "audited");
}
