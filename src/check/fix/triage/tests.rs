//! Statements, and the fix that each gets.

use super::*;
use crate::policy::{
    EXECUTORS, Schema,
    inventory::{Aspect, Class, Name},
    realtime::Reference,
};

const PREAMBLE: &str = "SELECT pg_catalog.set_config('search_path', '', false);\n";

fn fixes(policy: &Arc<Policy>, script: &str) -> Vec<Fix> {
    let mut fixes = Vec::new();
    let source = Source::holding("a.sql", script);
    Triage::new(policy)
        .each_item(&source, |judged, safe| {
            fixes.extend(judged.findings.iter().map(|it| safe.of(it)));
            Ok(())
        })
        .unwrap();
    fixes
}

/// Asserts the fix of the last finding in each line, which is a script. `NL` breaks a line in it.
#[track_caller]
fn assert_each(policy: Policy, expected: Fix, scripts: &str) {
    let policy = policy.into();
    let is_wrong = |script: &&str| {
        let script = script.replace("DUMP;", PREAMBLE).replace(" NL ", "\n");
        fixes(&policy, &script).last() != Some(&expected)
    };
    let wrong: Vec<_> = scripts.lines().map(str::trim).filter(is_wrong).collect();
    assert!(wrong.is_empty(), "not {expected:?}: {wrong:#?}");
}

#[test]
fn what_concerns_only_realtimes_own_objects_is_safe() {
    assert_each(Policy::default(), Fix::Safe, include_str!("safe.txt"));
}

#[test]
fn what_may_be_the_users_is_unsafe() {
    assert_each(Policy::default(), Fix::Unsafe, include_str!("unsafe.txt"));
}

#[test]
fn a_change_that_a_remaining_statement_can_see_is_unsafe() {
    for script in [
        "drop schema realtime cascade; create schema realtime",
        "create table realtime.messages_2026_01_02 partition of realtime.messages for values from (a) to (b); insert into realtime.messages values (1)",
        "alter table realtime.messages alter private set default true; insert into realtime.messages values (1)",
        "create or replace function realtime.topic() returns text return 'a'; select realtime.topic()",
        r"drop function realtime.topic; create function realtime.topic() returns text return 'a'; \echo :ERROR",
        "create or replace function realtime.topic() returns text return 'a'; create table t as select realtime.topic()",
        "create or replace function realtime.topic() returns text return 'a'; alter table t add room text default realtime.topic()",
        "create or replace function realtime.topic() returns text return 'a'; create view v as select realtime.topic(); table v",
        "create table realtime.messages_2026_01_02 partition of realtime.messages for values from (a) to (b); select realtime.send('{}', 'e', 't')",
        "drop table realtime.messages; create table realtime.messages (topic text)",
        "drop function realtime.topic; select to_regproc('Realtime.topic')",
        "drop table realtime.subscription; set search_path = realtime; create table subscription ()",
        "alter table realtime.messages disable row level security; table realtime.messages",
        "insert into realtime.schema_migrations values (1); table realtime.schema_migrations",
        "drop table realtime.messages; drop function public.is_member",
        "drop table realtime.messages_2026_01_01; alter table realtime.messages add unique (topic)",
        "drop function realtime.topic; create view v as select realtime . /* the */ topic()",
        "create type realtime.action as enum (); create table t (a realtime.action)",
        "alter table realtime.messages alter event type varchar; create view v as table realtime.messages",
        "drop index realtime.subscription_subscription_id_entity_filters_key; call subscribe()",
    ] {
        let fixes = fixes(&Arc::default(), script);
        assert_eq!(fixes.first(), Some(&Fix::Unsafe), "{script}");
    }
}

const PARTITION: &str = "create table realtime.messages_2026_01_02 partition of realtime.messages \
    for values from ('2026-01-02') to ('2026-01-03');\n";

/// Asserts the fix of a new partition before each line.
#[track_caller]
fn assert_partition_before_each(expected: Fix, rests: &str) {
    let is_wrong = |rest: &&str| {
        let fixes = fixes(&Arc::default(), &format!("{PARTITION}{rest}"));
        fixes.first() != Some(&expected)
    };
    let wrong: Vec<_> = rests.lines().map(str::trim).filter(is_wrong).collect();
    assert!(wrong.is_empty(), "not {expected:?}: {wrong:#?}");
}

#[test]
fn a_definition_that_runs_nothing_cannot_notice_a_removal() {
    assert_partition_before_each(Fix::Safe, include_str!("quiet.txt"));
}

#[test]
fn any_other_statement_can_notice_a_removal() {
    let rests = r"select f()
        insert into todos default values
        truncate todos
        call work()
        do $$ begin null; end $$
        refresh materialized view v
        create materialized view v as select 1
        create temp table t (a) as select f()
        create table t (like todos including all)
        alter table todos add a text default f()
        alter table todos alter a type int using public.length(a)
        alter table todos enable row level security, add check (f(a))
        create index on todos (f(title))
        set local role anon
        set session authorization anon
        set constraints all immediate
        create view v as table realtime.messages_2026_01_02
        create index mine on realtime.messages_2026_01_02 (event)
        set schema 'realtime'; create view v as table messages_2026_01_02
        notify a \; select f()
        \i next.sql
        \! psql -f next.sql
        \set a `psql -f next.sql`";
    assert_partition_before_each(Fix::Unsafe, rests);
}

#[test]
fn a_commit_notices_only_after_a_query_whose_triggers_may_be_deferred() {
    for (earlier, expected) in [("", Fix::Unsafe), ("commit; begin;", Fix::Safe)] {
        let script = format!("begin; insert into todos values (1); {earlier} {PARTITION} commit");
        assert_eq!(fixes(&Arc::default(), &script).first(), Some(&expected));
    }
}

#[test]
fn what_stays_for_a_later_statement_keeps_what_it_may_need_itself() {
    let script = format!(
        "drop table realtime.messages_2026_01_01; {PARTITION} \
         create view v as table realtime.messages_2026_01_02"
    );
    assert!(!fixes(&Arc::default(), &script).contains(&Fix::Safe));
}

#[test]
fn the_needless_row_level_security_goes_from_among_statements_that_stay() {
    for earlier in [
        PARTITION,
        "grant update on realtime.messages to anon;",
        "alter table realtime.messages alter private set default true;",
    ] {
        let script =
            format!("{earlier} alter table realtime.messages enable row level security; call f()");
        let fixes = fixes(&Arc::default(), &script);
        assert_eq!(fixes.first(), Some(&Fix::Unsafe), "{script}");
        assert_eq!(fixes.last(), Some(&Fix::Safe), "{script}");
    }
}

#[test]
fn in_another_schema_the_list_of_objects_decides_and_rows_are_the_users() {
    let policy = || {
        let auth = Schema {
            owner: Some("auth_admin".into()),
            objects: ["users", "uid", "schema_migrations"].map(Into::into).into(),
            ..Schema::new("auth")
        };
        Policy::new(vec![auth], EXECUTORS)
    };
    let safe = "DUMP; create table auth.users (id uuid)
        alter table only auth.users add constraint users_pkey primary key (id)
        alter function auth.uid() owner to auth_admin
        insert into auth.schema_migrations (version) values ('1')";
    assert_each(policy(), Fix::Safe, safe);
    let left = "create table auth.profiles (id uuid)
        create table auth.users (id uuid, plan text)
        create function auth.uid(token text) returns uuid return null
        alter table auth.users add column plan text
        create index by_plan on auth.users (plan)
        grant select on auth.users to anon
        insert into auth.users values ('a')";
    assert_each(policy(), Fix::Unsafe, left);
}

#[test]
fn every_object_owner_and_grant_of_every_level_is_known() {
    let mut statements = std::collections::BTreeSet::new();
    let levels = Reference::built_in().unwrap().levels();
    for (object, facts) in levels.flat_map(|level| &level.inventory.objects) {
        let table = object.table().map(|it| it.to_string()).unwrap_or_default();
        let name = Name(&object.name);
        let aspect = |aspect| facts.aspects.get(&aspect).cloned().unwrap_or_default();
        let definition = aspect(Aspect::Definition);
        let named = format!("{} {object}", object.class.keyword());
        statements.insert(match object.class {
            Class::Column => format!("alter table {table} add {name} {}", aspect(Aspect::Type)),
            Class::Constraint => format!("alter table {table} add constraint {name} {definition}"),
            Class::Index | Class::Trigger => definition,
            _ => format!("drop {named}"),
        });
        let owner = facts.owner.iter();
        statements.extend(owner.map(|owner| format!("alter {named} owner to {owner}")));
        for (role, privileges) in &facts.grants {
            let grant = |privilege| format!("grant {privilege} on {named} to {role}");
            statements.extend(privileges.iter().map(grant));
        }
    }
    let scripts = Vec::from_iter(statements).join("\n");
    let mut strict = Schema::realtime();
    strict.allow_grant_usage = false;
    strict.allow.clear();
    assert_each(Policy::new(vec![strict], EXECUTORS), Fix::Safe, &scripts);
}
