//! With a protected schema on the path, look-ups are few, spoil nothing, and are not outdated.

use crate::harness::{Client, Guard, Postgres, Reply, eventually, stack, wire::*};
use std::time::Instant;

const OWN_FIRST: &str = "set search_path = public, realtime";
const OWN_LAST: &str = "set search_path = realtime, public";
const INSERT: &str = "insert into todos default values";

/// A server on which the role `app` has tables named `messages` and `todos`.
fn stack_with_app() -> (Postgres, Guard) {
    let (postgres, guard) = stack("");
    postgres.client().run(
        "create role app login; grant all on schema public to app; \
         create table messages (n int); alter table messages owner to app; \
         alter table todos owner to app",
    );
    (postgres, guard)
}

fn as_app(port: u16, path: &str) -> Client {
    let mut client = Client::connect_to(port, "app", "work");
    client.run(path);
    client
}

/// Each exchange gets the reply that it gets directly, and the last one succeeds.
#[track_caller]
fn assert_as_direct(postgres: &Postgres, guard: &Guard, path: &str, exchanges: &[Vec<u8>]) {
    let play = |port| {
        let mut client = as_app(port, path);
        let replies = exchanges.iter().map(|bytes| client.exchange(bytes));
        let summary = |reply: Reply| (reply.shape(), reply.code(), reply.rows());
        replies.map(summary).collect::<Vec<_>>()
    };
    let sent = exchanges.concat().escape_ascii().to_string();
    let direct = play(postgres.port);
    assert_eq!(direct.last().unwrap().1, "", "{sent}");
    assert_eq!(play(guard.port), direct, "{sent}");
}

/// Makes the connection rely on what it knows of `todos`, unless a second has just ended.
fn keep_busy(client: &mut Client) {
    for _ in 0..20 {
        client.run(INSERT);
    }
}

#[test]
fn a_busy_connection_asks_about_a_table_of_the_users_eight_times_a_second() {
    let postgres = Postgres::with("log_statement = all", None);
    let guard = Guard::start(postgres.port, "");
    let look_ups = || postgres.process.log().matches("show role").count();
    for path in [OWN_FIRST, OWN_LAST] {
        let before = look_ups();
        let started = Instant::now();
        let mut client = guard.client();
        client.run(path);
        client.pipeline(&[parse("add", INSERT)]);
        for _ in 0..100 {
            let reply = client.pipeline(&[bind("", "add", &[]), execute("")]);
            assert_eq!(reply.shape(), "2CZ[I]");
            for sql in ["begin", "comment on table todos is ''", "rollback"] {
                client.run(sql);
            }
        }
        let seconds = started.elapsed().as_secs() as usize + 1;
        let made = look_ups() - before;
        assert!((8..=8 * seconds).contains(&made), "{made} in {seconds} s");
    }
}

#[test]
fn a_busy_connection_still_asks_about_the_listed_names() {
    let (postgres, guard) = stack("");
    let mut admin = postgres.client();
    admin.run("create table public.messages_2031_01_01 ()");
    let mut client = guard.client();
    client.run(OWN_LAST);
    keep_busy(&mut client);
    client.run("delete from messages_2031_01_01");
    admin.run("create table realtime.messages_2031_01_01 ()");
    client.refused("delete from messages_2031_01_01");
}

#[test]
fn a_busy_connection_notices_what_audit_mode_lets_it_create() {
    let (_postgres, guard) = stack("mode = 'audit'");
    let mut client = guard.client();
    client.run(OWN_LAST);
    keep_busy(&mut client);
    client.run("create table realtime.todos ()");
    let reply = client.query(INSERT);
    let warning = reply.field_of(backend::NOTICE_RESPONSE, field::CODE);
    assert_eq!(warning, "42501");
}

#[test]
fn a_new_table_in_a_protected_schema_is_protected_at_once() {
    let (postgres, guard) = stack("[schemas.realtime]\n[schemas.auth]");
    let mut admin = postgres.client();
    for (schema, table, has_namesake) in [
        ("realtime", "messages_2031_01_01", true),
        ("realtime", "unlisted", false),
        ("auth", "users", false),
    ] {
        let mut client = guard.client();
        client.run("set search_path = realtime, auth, public");
        let wipe = format!("delete from {table}");
        if has_namesake {
            admin.run(format!("create table public.{table} ()"));
        }
        client.run(INSERT);
        let code = if has_namesake { "" } else { "42P01" };
        assert_eq!(client.query(&wipe).code(), code);
        // In a transaction the backend's caches still say that there is no such table.
        client.run("begin");
        admin.run(format!("create table {schema}.{table} ()"));
        client.refused(&wipe);
        client.run("rollback");
    }
}

#[test]
fn a_new_namesake_of_the_users_table_is_protected_once_the_path_leads_to_it() {
    let (postgres, guard) = stack_with_app();
    let mut admin = postgres.client();
    admin.run(
        "create schema mine; create table mine.notes (); grant usage on schema realtime to app",
    );
    let own_first = "set search_path = mine, realtime";
    for (start, step) in [
        ("set search_path = realtime, mine", "select 1"),
        (own_first, "set search_path = realtime, mine"),
        (own_first, "set search_path = realtime"),
        (own_first, "drop table mine.notes"),
        (own_first, "alter table mine.notes rename to old"),
        (own_first, "alter schema mine rename to old"),
        (
            "set search_path = public, realtime; savepoint a; create table notes ()",
            "rollback to a",
        ),
    ] {
        for is_one_message in [false, true] {
            let mut client = guard.client();
            client.run("begin");
            client.run(start);
            client.run("delete from notes");
            admin.run("create table realtime.notes ()");
            if is_one_message {
                client.refused(format!("{step}; delete from notes"));
            } else {
                client.run(step);
                client.refused("delete from notes");
            }
            client.run("rollback");
            admin.run("drop table realtime.notes");
        }
    }

    let mut client = guard.client();
    client.run(own_first);
    client.run("delete from notes");
    admin.run("create table realtime.notes ()");
    // This role may not use the schema `mine`.
    client.run("set role app");
    client.refused("delete from notes");
}

#[test]
fn a_table_that_moves_into_a_protected_schema_is_soon_protected() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    client.run(OWN_FIRST);
    keep_busy(&mut client);
    postgres
        .client()
        .run("alter table todos set schema realtime");
    eventually("the name has expired", || client.query(INSERT).is_refusal());
}

#[test]
fn a_name_that_a_protected_schema_off_the_path_holds_is_not_remembered() {
    let (postgres, guard) = stack("[schemas.realtime]\n[schemas.auth]");
    postgres.client().run(
        "create table auth.todos (); create function wander() returns text \
         return set_config('search_path', 'auth', false)",
    );
    let mut client = guard.client();
    client.run(OWN_FIRST);
    keep_busy(&mut client);
    client.run("select wander()");
    client.refused(INSERT);
}

#[test]
fn a_role_that_may_not_read_the_catalogs_works_and_is_still_refused() {
    let (postgres, guard) = stack_with_app();
    postgres.client().run(
        "grant usage on schema realtime to app; create table realtime.unlisted (); \
         grant all on realtime.unlisted to app; \
         revoke select on all tables in schema pg_catalog from public",
    );
    for sql in [
        INSERT,
        "delete from messages",
        "create table t (); drop table t",
        "create type mood as enum (); drop type mood",
        "drop function if exists missing",
    ] {
        let in_block = ["begin", sql, "commit"].map(query);
        assert_as_direct(&postgres, &guard, OWN_FIRST, &in_block);
        let mut pipeline = vec![statement("select 1", &[])];
        pipeline.extend(sql.split(';').map(|sql| statement(sql, &[])));
        pipeline.push(sync());
        assert_as_direct(&postgres, &guard, OWN_FIRST, &[pipeline.concat()]);
    }
    for sql in ["delete from unlisted", "drop function topic"] {
        let mut client = as_app(guard.port, OWN_FIRST);
        client.run("begin");
        assert!(client.refused(sql).rule().is_some());
    }
}

#[test]
fn a_schema_that_the_role_may_not_use_is_not_on_its_path() {
    let (postgres, guard) = stack_with_app();
    let mut admin = postgres.client();
    admin.run("alter role app noinherit createrole; grant anon to app with admin option");
    for closing in ["", "revoke select on pg_class from public"] {
        admin.run(closing);
        let script = ["begin", "delete from messages", "truncate messages"].map(query);
        assert_as_direct(&postgres, &guard, OWN_LAST, &script);

        let mut client = as_app(guard.port, OWN_LAST);
        for gain in ["set role anon", "grant authenticated to app"] {
            let reply = client.refused(format!("{gain}; delete from messages"));
            assert_eq!(reply.rule().unwrap(), "write-rows");
        }
    }
    let mut client = guard.client();
    client.run(OWN_LAST);
    for end in ["commit", "rollback", "rollback to a"] {
        client.run("begin; savepoint a; set local role app");
        client.refused(format!("{end}; delete from messages"));
        client.run("rollback");
    }
}

#[test]
fn a_write_after_a_rollback_finds_the_users_table() {
    let (postgres, guard) = stack_with_app();
    for (path, usage) in [
        (OWN_LAST, ""),
        (OWN_FIRST, "grant usage on schema realtime to app"),
    ] {
        postgres.client().run(usage);
        for work in ["select 1", "select 1/0", "drop table messages"] {
            for message in [
                "rollback to \"A\"\"\"; delete from messages returning n",
                "rollback; delete from messages returning n",
                "rollback and chain; delete from messages returning n",
                "rollback to missing; delete from messages",
            ] {
                let start = "begin; insert into messages values (1); savepoint \"A\"\"\"";
                let script = [start, work, message, "rollback"].map(query);
                assert_as_direct(&postgres, &guard, path, &script);
            }
        }
        let whole = "savepoint a; drop table messages; rollback to a; delete from messages";
        assert_as_direct(&postgres, &guard, path, &["begin", whole].map(query));
    }
}

#[test]
fn a_write_after_a_rollback_need_not_wait_for_earlier_replies() {
    let (postgres, guard) = stack_with_app();
    for work in ["select 1", "select 1/0"] {
        let script = [
            OWN_FIRST,
            "begin; savepoint a",
            work,
            "rollback to a; delete from messages",
        ];
        let [direct, guarded] = [postgres.port, guard.port].map(|port| {
            let mut client = Client::connect(port);
            client.send(&script.map(query).concat());
            script.map(|_| client.until_ready().shape())
        });
        assert_eq!(direct[3], "CCZ[T]");
        assert_eq!(guarded, direct);
    }
}

#[test]
fn a_rollback_that_takes_the_users_table_away_uncovers_the_protected_one() {
    let (postgres, guard) = stack("");
    postgres.client().run("create table realtime.unlisted ()");
    let mut client = guard.client();
    client.run(OWN_FIRST);
    for table in ["messages", "unlisted"] {
        let create = format!("create table {table} ()");
        for (work, rollback) in [
            ("select 1", "rollback to a"),
            ("select 1/0", "rollback to a"),
            ("select 1/0", "rollback"),
            ("select 1", "select 1; rollback to a"),
            ("select 1", "savepoint a; release a; rollback to a"),
        ] {
            client.run(format!("begin; savepoint a; {create}"));
            client.run(format!("delete from {table}"));
            client.query(work);
            let reply = client.refused(format!("{rollback}; delete from {table}"));
            assert_eq!(reply.shape(), "EZ[E]");
            client.run("rollback");
        }
        client.refused(format!(
            "begin; savepoint a; {create}; rollback to a; delete from {table}"
        ));
        client.run("rollback");
    }
}

#[test]
fn a_schema_that_may_be_gone_does_not_count_as_the_home_of_a_new_table() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("set search_path = own, realtime");
    let mut assert_refused = |before: &str, undoing: &str| {
        client.run(before);
        let reply = client.refused(format!("{undoing}; create table stray ()"));
        assert_eq!(reply.rule().unwrap(), "create-object");
        client.run("rollback");
    };
    for rollback in ["select 1; rollback", "select 1; rollback to a"] {
        assert_refused("begin; savepoint a; create schema own", rollback);
    }

    // These are more than the guard follows in one message.
    let others = Vec::from_iter((0..25_000).map(|number| format!("s{number}"))).join(",");
    postgres.client().run("create schema own");
    for removal in ["drop schema own", "alter schema own rename to other"] {
        let undoing = format!("drop schema if exists {others}; {removal}");
        assert_refused("begin", &undoing);
    }
}

/// A message that writes to each table under a path of its own.
fn under_own_paths(pairs: impl IntoIterator<Item = (String, String)>) -> String {
    let write =
        |(schema, table)| format!("set search_path = {schema}, realtime; delete from {table};");
    pairs.into_iter().map(write).collect()
}

#[test]
fn each_name_of_a_message_is_sought_on_its_own_path() {
    let (postgres, guard) = stack("");
    postgres.client().run(
        "create schema a; create schema b; create table a.messages (); create table b.messages (); \
         create table a.unlisted (); create table realtime.unlisted ()",
    );
    let message = |pairs: &[(&str, &str)]| {
        under_own_paths(
            pairs
                .iter()
                .map(|&(schema, table)| (schema.into(), table.into())),
        )
    };
    let mut client = guard.client();
    client.run(message(&[
        ("a", "messages"),
        ("b", "messages"),
        ("a", "unlisted"),
    ]));
    client.refused(message(&[
        ("a", "unlisted"),
        ("b", "messages"),
        ("b", "unlisted"),
    ]));
    client.refused(message(&[("a", "messages"), ("missing", "messages")]));
    client.run("create temp table unlisted ()");
    client.run(message(&[("a", "messages"), ("b", "unlisted")]));
}

#[test]
fn a_look_up_seeks_a_name_in_no_schema_of_another_path() {
    const PAIRS: usize = 40;
    let postgres = Postgres::with("log_statement = all", None);
    let guard = Guard::start(postgres.port, "");
    let mut admin = postgres.client();
    for n in 0..PAIRS {
        admin.run(format!(
            "create schema s{n} create table t{n} () create table t{} ()",
            n + 1
        ));
    }
    let pairs = (0..PAIRS).map(|n| (format!("s{n}"), format!("t{n}")));
    guard.client().run(under_own_paths(pairs));
    let log = postgres.process.log();
    let start = log.rfind("select 'readable'").unwrap();
    let look_up = log[start..].lines().next().unwrap();
    let rows = admin.run(look_up).rows();
    let found = rows.iter().filter(|row| row.starts_with("relation"));
    assert_eq!(found.count(), PAIRS);
}

#[test]
fn one_message_may_set_up_a_thousand_tenants() {
    let postgres = Postgres::with("max_locks_per_transaction = 256", None);
    let guard = Guard::start(postgres.port, "");
    let tenant = |number| {
        format!(
            "create schema t{number}; set search_path = t{number}, realtime; \
             create table messages (); insert into messages default values;"
        )
    };
    let script: String = (0..1100).map(tenant).collect();
    let mut client = guard.client();
    for (ending, rule) in [
        ("drop table messages; delete from messages", "write-rows"),
        (
            "drop schema t1099 cascade; create table a ()",
            "create-object",
        ),
    ] {
        let reply = client.refused(format!("{script}{ending}"));
        assert_eq!(reply.rule().unwrap(), rule);
    }
    client.run(script);
    assert_eq!(client.value("select count(*) from t1099.messages"), "1");
}
