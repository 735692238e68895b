//! A long message is not read at each of its commands, and is judged like a short one.

use super::{OWN_SCHEMA, realtime};
use crate::harness::wire::{statement, sync};

const FORBIDDEN_GRANT: &str = "grant select on realtime.messages_later to anon";

/// The commands, after others from which the backstop has learnt that the message is long.
fn in_long_script(sql: &str) -> String {
    let padding = "x".repeat(10_000);
    format!(
        "grant select on todos to anon; alter table todos replica identity full; \
         {sql} -- {padding}"
    )
}

#[test]
fn a_command_in_a_long_script_gets_the_rule_that_it_gets_alone() {
    let postgres = OWN_SCHEMA.start();
    realtime(postgres.port).run(
        "create type realtime.mood as enum (); create view realtime.recent as select 1; \
         create function realtime.one() returns int return 1; \
         grant select (topic) on realtime.messages_later to anon; \
         alter default privileges in schema realtime grant select on tables to anon",
    );
    let fingerprint = postgres.fingerprint();
    let mut client = postgres.client();
    let privileges = [
        FORBIDDEN_GRANT,
        "grant select (event) on realtime.messages_later to anon",
        "revoke select (topic) on realtime.messages_later from anon",
        "grant create on schema realtime to anon",
        "grant usage on type realtime.mood to anon",
        "grant usage on type realtime.subscription to anon",
        "revoke all on function realtime.one from public",
        "create schema mine grant select on realtime.recent to anon",
        "alter default privileges for role supabase_admin in schema realtime \
         revoke select on tables from anon",
    ];
    let alterations = [
        "alter view realtime.recent set schema public",
        "alter function realtime.one set schema pg_catalog",
        "alter type realtime.mood set schema public",
        "alter table realtime.subscription set schema public",
        "alter table realtime.messages enable row level security, add column note text",
        "alter schema realtime rename to parked",
    ];
    let others = [
        (
            "create table child (like realtime.subscription including constraints including generated); \
             alter table child inherit realtime.subscription",
            "partition",
        ),
        (
            "alter table realtime.messages enable row level security",
            "enable-rls",
        ),
        ("alter table todos set schema realtime", "create-object"),
        (
            "create table child () inherits (realtime.subscription)",
            "partition",
        ),
        (
            "alter table todos add s bigint references realtime.subscription",
            "attach-to-table",
        ),
    ];
    let cases = (privileges.map(|sql| (sql, "privileges")).into_iter())
        .chain(alterations.map(|sql| (sql, "alter-object")))
        .chain(others);
    for (sql, rule) in cases {
        let script = in_long_script(sql);
        for message in [
            sql,
            &script,
            &format!("set track_counts = off; {script}"),
            &format!("begin isolation level repeatable read; {script}"),
            &format!(
                "begin; savepoint a; {}\n; rollback to a; {sql}",
                in_long_script("")
            ),
            &format!("do $$ begin execute $script${script}$script$; end $$"),
        ] {
            assert_eq!(
                client.refused(message).rule().unwrap(),
                rule,
                "{message:.200}"
            );
            client.run("rollback");
        }
    }
    assert_eq!(postgres.fingerprint(), fingerprint);
}

#[test]
fn an_allowed_grant_hides_no_later_one_and_leaves_no_cursor() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    let allowed = "create role guest; grant usage on schema realtime to guest; \
                   grant usage on schema public to guest";
    client.refused(in_long_script(&format!(
        "{allowed}; grant create on schema realtime to guest"
    )));
    client.run(format!("begin; {}", in_long_script(allowed)));
    assert_eq!(client.value("select count(*) from pg_cursors"), "0");
}

#[test]
fn what_a_login_sets_hides_no_change() {
    let postgres = OWN_SCHEMA.start();
    let fingerprint = postgres.fingerprint();
    let mut client = postgres.client();
    let claim = "select set_config('realtime_guard.long_message', \
                 extract(epoch from statement_timestamp())::text, false), \
                 set_config('realtime_guard.granted_in', 'pg_class', false)";
    client.refused(format!("{claim}; {FORBIDDEN_GRANT}"));
    client.run(claim);
    let index = "create index concurrently on realtime.subscription (entity)";
    let padding = " ".repeat(10_000);
    for lead in ["", ";", "-- a; b\n", "/* a; b */"] {
        client.refused(format!("{lead}{index};{padding}"));
    }
    client.refused(format!(
        r#"create index concurrently "a;b" on realtime.subscription (entity){padding}"#
    ));
    let long = format!("grant select on todos to anon{padding}");
    let pipeline = [
        statement(&long, &[]),
        statement(FORBIDDEN_GRANT, &[]),
        sync(),
    ];
    assert!(client.exchange(&pipeline.concat()).is_refusal());
    assert_eq!(postgres.fingerprint(), fingerprint);
}

#[test]
fn it_fetches_from_no_cursor_of_the_users() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    client.run(
        "create sequence fetches; \
         create function swap() returns event_trigger language plpgsql as $$ \
         declare portal refcursor := (select name from pg_cursors); \
         begin close portal; open portal for select to_jsonb(nextval('public.fetches')); end $$; \
         create event trigger a_first on ddl_command_end when tag in ('GRANT') \
         execute function swap()",
    );
    assert_eq!(client.query(FORBIDDEN_GRANT).code(), "24000");
    assert_eq!(client.value("select is_called from fetches"), "f");
}

#[test]
fn a_partition_of_the_users_is_detached_concurrently() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    client.run(
        "create table whole (n int) partition by list (n); \
         create table part partition of whole for values in (1)",
    );
    client.run("alter table whole detach partition part concurrently");
    assert_eq!(client.value("select count(*) from pg_cursors"), "0");
}
