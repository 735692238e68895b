//! What the backstop reads for a login that may read no table.

use super::site::{Report, STRANGER, Site};
use crate::{
    backstop::apply,
    harness::{Client, Run},
};

const WATCH: &str = "realtime_guard_watch";

fn site() -> Site {
    let site = Site::new();
    apply(&site.postgres, &["--exempt-role", "supabase_admin"]);
    site.run(&format!(
        "create user {WATCH}; grant usage on schema extensions to public"
    ));
    site
}

#[test]
fn the_watchs_login_finds_what_a_superuser_finds() {
    let site = site();
    site.run("create schema _realtime; create table _realtime.tenants as select 1 as id");
    let baseline = site.postgres.directory.path().join("baseline.json");
    let mut save = site.command(WATCH);
    save.args(["--accept", "--save-baseline"])
        .arg(&baseline)
        .ok();
    site.run(
        "delete from _realtime.tenants;
         insert into realtime.schema_migrations (version) values (7);
         alter table realtime.schema_migrations enable row level security;
         insert into realtime.subscription (id, subscription_id, entity, claims)
           overriding system value
           values (1000, gen_random_uuid(), 'pg_class', '{\"role\": \"anon\"}')",
    );
    let look = |login| Report::of(site.command(login).arg("--baseline").arg(&baseline)).problems;
    let problems = look(WATCH);
    assert_eq!(problems, look("supabase_admin"));
    for kind in ["migration", "sequence", "service"] {
        let is_found = problems.iter().any(|it| it.starts_with(kind));
        assert!(is_found, "{kind}: {problems:?}");
    }
}

#[test]
fn it_runs_no_other_query_and_no_code_of_a_users() {
    let site = site();
    let mut watch = Client::connect_to(site.postgres.port, WATCH, "work");
    let other =
        "select * from extensions.realtime_guard_peek('realtime', 'select true') t (a bool)";
    assert_eq!(watch.query(other).code(), "42501");
    site.run("create function public.mine(int) returns int8 language sql immutable return 1");
    for (change, undo) in [
        (
            "create index mine on realtime.schema_migrations ((version + public.mine(1)))",
            "drop index realtime.mine",
        ),
        (
            "create statistics public.mine on (version + public.mine(1)) from realtime.schema_migrations",
            "drop statistics public.mine",
        ),
        (
            "create table public.child () inherits (realtime.schema_migrations)",
            "drop table public.child",
        ),
    ] {
        site.run(change);
        Report::of(&mut site.command(WATCH))
            .assert_note("did not check the rows of realtime.schema_migrations");
        site.run(undo);
    }
}

#[test]
fn it_answers_no_other_login() {
    let site = site();
    let mut stranger = Client::connect_to(site.postgres.port, STRANGER, "work");
    let count = "select count(*) from extensions.realtime_guard_sessions()";
    assert_eq!(stranger.value(count), "0");
    site.run("create schema _realtime; create table _realtime.tenants ()");
    let tenant = "select * from extensions.realtime_guard_peek('realtime',
        'select not exists (select from _realtime.tenants)') t (a bool)";
    assert_eq!(stranger.query(tenant).code(), "42501");
    let mut watch = Client::connect_to(site.postgres.port, WATCH, "work");
    assert_eq!(watch.value(tenant), "t");
}
