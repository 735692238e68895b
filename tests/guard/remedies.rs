//! A remedy fits its case, and is the same wherever it is read.

use crate::{
    backstop::apply,
    harness::{Client, Guard, Postgres, Reply, Run, eventually, guard_command, http_get, read},
    policy::AUTH_AND_STORAGE,
};
use std::fs;

const MOVE: &str = "ALTER ... SET SCHEMA public";
const YOURS: &str = "If the object is yours";

const SETUP: &str = "
    create table realtime.audit_log (id int);
    create function realtime.is_member() returns boolean return true;
    create type realtime.mood as enum ();
    create table public.parted (like realtime.messages);
    create schema billing;
    create table billing.invoices (id int)";

/// Each statement with a part of its remedy. `billing` has no list of objects.
#[rustfmt::skip]
const CASES: &[(&str, &str)] = &[
    ("drop schema realtime cascade", "leave the schema out of its list or loop"),
    ("alter schema realtime rename to old", "leave the schema out of its list or loop"),
    ("grant create on schema realtime to anon", "Take the schema and its objects out"),
    ("create function realtime.topic(int) returns int return 1", "makes an object of this name"),
    ("create table realtime.messages_2031_01_01 ()", "Realtime makes its own partitions"),
    ("drop table realtime.messages_2026_01_01", "drops old ones"),
    ("alter table realtime.messages add x int", "Delete this statement"),
    ("alter table realtime.subscription rename to mine", "Delete this statement"),
    ("alter function realtime.topic() set schema public", "Delete this statement"),
    ("drop function realtime.topic()", "one of the service's own"),
    ("alter table realtime.messages enable row level security", "if it is off, run"),
    ("alter table realtime.subscription enable row level security", "authorizes channels"),
    ("create policy p on realtime.subscription using (true)", "authorizes channels"),
    ("create index on realtime.messages (event)", "on a table of yours in public"),
    ("create table public.child () inherits (realtime.subscription)", "CREATE TABLE with LIKE"),
    ("delete from realtime.messages", "realtime.send()"),
    ("delete from realtime.subscription", "publication supabase_realtime"),
    ("delete from realtime.schema_migrations", "Leave this data"),
    ("comment on table realtime.messages is 'x'", "Delete this statement"),
    ("grant truncate on realtime.messages to anon", "control access with policies"),
    ("create table realtime.messages_archive ()", "Create your own tables"),
    ("create function realtime.helper() returns int return 1", MOVE),
    ("alter function realtime.is_member() set schema public", MOVE),
    ("alter type realtime.mood add value 'good'", YOURS),
    ("alter table realtime.audit_log enable row level security", YOURS),
    ("drop function realtime.is_member()", "have an administrator drop it"),
    ("drop type realtime.mood", "have an administrator drop it"),
    ("insert into realtime.audit_log values (1)", YOURS),
    ("create index on realtime.audit_log (id)", YOURS),
    ("create policy p on realtime.audit_log using (true)", YOURS),
    ("grant execute on function realtime.is_member() to anon", YOURS),
    ("delete from auth.sessions", "Leave this data"),
    ("create table auth.mfa_backup ()", "Create your own tables"),
    ("create table auth.webauthn_credentials ()", "makes an object of this name"),
    ("create type storage.buckettype as enum ()", "makes an object of this name"),
    ("alter table storage.objects enable row level security", "shows whether it is on"),
    ("create policy p on auth.sessions using (true)", "on a table of your own"),
    ("alter table billing.invoices add x int", "can move one of yours out"),
    ("drop table billing.invoices", "can drop one of yours"),
];

/// Cases that the backstop never sees in this form.
#[rustfmt::skip]
const TEXT_CASES: &[(&str, &str)] = &[
    ("create schema realtime", "the schema is set up with its service"),
    ("create schema if not exists auth", "the schema is set up with its service"),
    ("create table realtime.messages (id int)", "If this is a copy"),
    ("alter table public.parted set schema realtime", "Keep your own tables"),
    ("alter table all in tablespace pg_default set tablespace other", "Add OWNED BY"),
    (
        "do $$ declare t text; begin
           for t in select tablename from pg_tables where schemaname = 'realtime' loop
             execute format('truncate realtime.%I', t);
           end loop;
         end $$",
        "The name is computed",
    ),
];

fn remedy(reply: &Reply) -> String {
    let detail = reply.detail();
    let (_, rest) = detail.split_once(" (rule ").unwrap();
    rest.split_once("). ").unwrap().1.to_owned()
}

fn remedy_of_check(config: &str, sql: &str) -> String {
    let output = guard_command()
        .args(["check", "--config", config, "--format", "json", "-"])
        .feed(sql.as_bytes());
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    report["findings"][0]["remedy"].as_str().unwrap().to_owned()
}

#[test]
fn the_proxy_the_backstop_and_check_give_the_remedy_that_fits() {
    let postgres = Postgres::supabase();
    let mut admin = postgres.client();
    admin.run(AUTH_AND_STORAGE);
    admin.run(SETUP);
    admin.run("alter role postgres superuser");
    let config = read("config/auth-and-storage.toml") + "[schemas.billing]";
    let file = postgres.directory.path().join("guard.toml");
    fs::write(&file, &config).unwrap();
    let file = file.to_str().unwrap();
    apply(
        &postgres,
        &["--config", file, "--exempt-role", "supabase_admin"],
    );
    let guard = Guard::start(postgres.port, &config);
    let mut guarded = guard.client();
    let mut direct = Client::connect(postgres.port);

    for (sql, part) in [CASES, TEXT_CASES].concat() {
        let given = remedy(&guarded.refused(sql));
        assert!(given.contains(part), "{sql}: {given}");
        assert_eq!(remedy_of_check(file, sql), given, "{sql}");
    }
    for (sql, _) in CASES {
        let by_backstop = remedy(&direct.refused(sql));
        assert_eq!(by_backstop, remedy(&guarded.refused(sql)), "{sql}");
    }
}

#[test]
fn the_status_page_shows_the_remedy_that_either_layer_gave() {
    let postgres = Postgres::supabase();
    postgres.client().run(
        "alter role postgres superuser;
         create view public.subscribers as table realtime.subscription",
    );
    apply(&postgres, &["--exempt-role", "supabase_admin"]);
    let guard = Guard::start(postgres.port, "");
    for sql in ["delete from realtime.messages", "delete from subscribers"] {
        let given = remedy(&guard.client().refused(sql));
        // The page escapes apostrophes.
        let start = given.split('\'').next().unwrap();
        eventually(start, || http_get(guard.admin, "/").1.contains(start));
    }
}
