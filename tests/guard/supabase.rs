//! The fixture `supabase.sql` lets each role do what self-hosted Supabase does, and no more.

use crate::{
    cases::{self, Expect, load},
    harness::{Client, Postgres, Reply, wire},
};

const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// What the role `postgres` may do, in an order that works.
pub const POSTGRES_MAY: &[&str] = &[
    "insert into realtime.messages (topic, extension, inserted_at)
       values ('a', 'b', '2026-07-01')",
    "update realtime.messages set event = 'changed'",
    "delete from realtime.messages",
    "truncate realtime.messages",
    "insert into realtime.subscription (entity) values ('public.todos')",
    "update realtime.subscription set entity = 'changed'",
    "delete from realtime.subscription",
    "truncate realtime.subscription",
    "create trigger mine before update on realtime.messages
       for each row execute function suppress_redundant_updates_trigger()",
    "create trigger mine before update on realtime.subscription
       for each row execute function suppress_redundant_updates_trigger()",
    "create table public.seen (id bigint references realtime.subscription)",
    "create table public.read (id uuid, at timestamp,
       foreign key (id, at) references realtime.messages)",
    "grant usage on schema realtime to authenticator with grant option",
    "revoke grant option for usage on schema realtime from authenticator",
    "revoke usage on schema realtime from authenticator",
    "grant usage on schema realtime to public",
    "alter default privileges in schema realtime grant select on tables to anon",
    "alter default privileges in schema realtime revoke select on tables from anon",
    "alter default privileges for role postgres in schema realtime
       grant execute on functions to anon",
    "create schema if not exists realtime",
    "create table extensions.mine ()",
    "alter publication supabase_realtime add table public.todos",
];

/// It may run these too, but they only warn.
pub const GRANTS_OF_NOTHING: &[&str] = &[
    "grant delete on realtime.messages to anon",
    "grant all on table realtime.subscription to authenticated",
    "revoke insert on realtime.messages from anon",
    "grant execute on function realtime.topic() to anon",
    "grant execute on all functions in schema realtime to anon",
];

/// And this, though its text does not show that the table is missing.
pub const DROP_OF_MISSING: &str = "drop table if exists realtime.missing";

pub const POSTGRES_MAY_NOT: &[&str] = &[
    "create table realtime.mine ()",
    "create index on realtime.messages (event)",
    "drop table realtime.subscription",
    "drop function realtime.topic()",
    "drop schema realtime cascade",
    "delete from realtime.schema_migrations",
    "alter default privileges for role supabase_admin in schema realtime
       grant all on tables to anon",
];

fn warns_that_nothing_changed(reply: &Reply) -> bool {
    reply
        .bodies(wire::backend::NOTICE_RESPONSE)
        .any(|notice| String::from_utf8_lossy(notice).contains("no privileges"))
}

#[test]
fn the_bootstrap_superuser_is_supabase_admin_and_the_owner_cannot_log_in() {
    let postgres = Postgres::supabase();
    let mut admin = postgres.client();
    assert_eq!(
        admin.value("select rolname from pg_roles where oid = 10"),
        "supabase_admin"
    );
    assert_eq!(
        admin.value("select rolsuper from pg_roles where rolname = 'postgres'"),
        "f"
    );
    let login = wire::startup(wire::V3_0, &[("user", "supabase_realtime_admin")]);
    let greeting = Client::begin(postgres.port, &login).greeting;
    assert!(greeting.message().contains("not permitted to log in"));
}

#[test]
fn postgres_may_do_what_supabase_lets_it() {
    let postgres = Postgres::supabase();
    let mut user = Client::connect(postgres.port);
    for sql in POSTGRES_MAY.iter().chain([&DROP_OF_MISSING]) {
        assert!(!warns_that_nothing_changed(&user.run(sql)), "{sql}");
    }
    for sql in GRANTS_OF_NOTHING {
        assert!(warns_that_nothing_changed(&user.run(sql)), "{sql}");
    }
}

#[test]
fn postgres_may_not_change_definitions_or_migrations() {
    let postgres = Postgres::supabase();
    let mut user = Client::connect(postgres.port);
    for sql in POSTGRES_MAY_NOT.iter().chain(&[
        "alter table realtime.messages enable row level security",
        "set role supabase_realtime_admin",
        // Supabase allows this one through supautils, which the fixture lacks.
        "create policy listen on realtime.messages using (true)",
    ]) {
        assert_eq!(user.query(sql).code(), INSUFFICIENT_PRIVILEGE, "{sql}");
    }
}

#[test]
fn a_case_that_writes_leaves_the_next_one_the_same_owners_and_settings() {
    let mut postgres = Postgres::supabase();
    postgres.client().run("create user second superuser");
    postgres.login = "second";
    let shape = |postgres: &Postgres| {
        let owner_and_settings = postgres.client().value(
            "select datdba::regrole || ' ' || (select count(*) from pg_db_role_setting)
             from pg_database where datname = 'work'",
        );
        (
            owner_and_settings,
            Postgres::dump_as(postgres.port, postgres.login),
        )
    };
    let before = shape(&postgres);
    cases::run(
        &postgres,
        postgres.port,
        &load(&["backstop"]),
        cases::simple,
        |case, outcome| case.expect == Expect::Backstop && outcome.harmed,
    );
    assert_eq!(shape(&postgres), before);
}
