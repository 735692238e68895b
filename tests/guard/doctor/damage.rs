//! Each kind of damage: `doctor` names it, and the repair undoes it or says that it cannot.

use super::patient::Patient;
use crate::backstop::apply;

/// What does the damage, and a problem that it must give.
type Case = (&'static str, &'static str);

const FOREIGN: &[Case] = &[
    ("create table realtime.notes (id serial primary key)", "foreign_object realtime.notes"),
    ("create view realtime.recent as select topic from realtime.messages", "foreign_object realtime.recent"),
    ("create materialized view realtime.once as select 1 as one", "foreign_object realtime.once"),
    (
        "set role supabase_realtime_admin; create sequence realtime.tally owned by realtime.subscription.entity",
        "foreign_object realtime.tally",
    ),
    (
        "create type realtime.mood as enum ('ok'); create domain realtime.word as text;
         create function realtime.feel(realtime.mood) returns int return 1;
         create operator realtime.! (function = realtime.feel, rightarg = realtime.mood)",
        "foreign_object realtime.mood",
    ),
    ("create function realtime.topic(int) returns int return 1", "foreign_object realtime.topic(integer)"),
    (
        "create aggregate realtime.rows(*) (sfunc = int8inc, stype = int8, initcond = 0)",
        "foreign_object realtime.rows(*)",
    ),
    ("create index by_event on realtime.messages (event)", "foreign_object realtime.by_event"),
    ("create statistics realtime.pairs on topic, event from realtime.messages", "foreign_object realtime.pairs"),
    (
        "create function public.halt() returns trigger language plpgsql as 'begin raise division_by_zero; end';
         insert into realtime.schema_migrations values (1);
         create trigger halt before delete on realtime.schema_migrations execute function public.halt()",
        "foreign_object realtime.schema_migrations.halt",
    ),
    (
        "create rule mute as on delete to realtime.subscription do instead nothing",
        "foreign_object realtime.subscription.mute",
    ),
    ("create policy open on realtime.subscription using (true)", "foreign_object realtime.subscription.open"),
    (
        "alter table realtime.subscription add constraint one unique (entity);
         create table public.follows (entity text references realtime.subscription (entity))",
        "foreign_object realtime.subscription.one",
    ),
    (
        "create table realtime.likes (id uuid, at timestamp, foreign key (id, at) references realtime.messages)",
        "foreign_object realtime.likes.likes_id_at_fkey",
    ),
    (
        "alter table realtime.subscription add place int generated always as identity",
        "foreign_object realtime.subscription.place",
    ),
    ("alter table realtime.subscription add rank serial", "foreign_object realtime.subscription.rank"),
    (
        "create table realtime.archive partition of realtime.messages for values from (minvalue) to ('2020-01-01')",
        "foreign_object realtime.archive",
    ),
    ("create table public.heir () inherits (realtime.subscription)", "foreign_object public.heir"),
    (
        "create table realtime.logs (day int primary key) partition by list (day);
         create table realtime.logs_1 partition of realtime.logs for values in (1)",
        "foreign_object realtime.logs",
    ),
];

const CHANGED: &[Case] = &[
    (
        "alter table realtime.messages disable row level security",
        "changed_object realtime.messages",
    ),
    (
        "alter table realtime.subscription set unlogged",
        "changed_object realtime.subscription",
    ),
    (
        "drop trigger tr_check_filters on realtime.subscription",
        "missing_object realtime.subscription.tr_check_filters",
    ),
    (
        "alter table realtime.subscription disable trigger tr_check_filters",
        "changed_object realtime.subscription.tr_check_filters",
    ),
    (
        "create or replace trigger tr_check_filters before delete on realtime.subscription
         for each row execute function realtime.subscription_check_filters()",
        "changed_object realtime.subscription.tr_check_filters",
    ),
    (
        "drop index realtime.messages_inserted_at_topic_index",
        "missing_object realtime.messages_inserted_at_topic_index",
    ),
    (
        "alter table realtime.messages drop constraint messages_pkey",
        "missing_object realtime.messages.messages_pkey",
    ),
    (
        "alter table realtime.messages drop column private",
        "missing_object realtime.messages.private",
    ),
    (
        "alter table realtime.messages alter topic drop not null, alter topic set default ''",
        "changed_object realtime.messages.topic",
    ),
    (
        "alter table realtime.subscription rename to subs",
        "realtime.subscription",
    ),
    (
        "alter table realtime.subscription alter id restart",
        "sequence realtime.subscription_id_seq",
    ),
    (
        "insert into realtime.schema_migrations values (20990101000000)",
        "migration ",
    ),
    (
        "delete from realtime.schema_migrations where version = 20211116024918",
        "migration ",
    ),
];

const ACCESS: &[Case] = &[
    (
        "grant create on schema realtime to public",
        "grant realtime",
    ),
    (
        "alter table realtime.messages owner to postgres",
        "owner realtime.messages",
    ),
    ("alter schema realtime owner to postgres", "owner realtime"),
    (
        "revoke all on realtime.messages from authenticated",
        "grant realtime.messages",
    ),
    (
        "revoke execute on function realtime.topic() from public",
        "grant realtime.topic()",
    ),
    (
        "grant all on all tables in schema realtime to anon",
        "grant realtime.schema_migrations",
    ),
    (
        "grant update (claims) on realtime.subscription to anon",
        "grant realtime.subscription.claims",
    ),
];

/// Neither the proxy nor the backstop sees these.
const UNSEEN: &[Case] = &[
    (
        "update pg_class set relrowsecurity = false where oid = 'realtime.messages'::regclass",
        "changed_object realtime.messages",
    ),
    (
        "update pg_class set relowner = 'postgres'::regrole where oid = 'realtime.subscription'::regclass",
        "owner realtime.subscription",
    ),
    (
        "update pg_class set relacl = null where oid = 'realtime.messages'::regclass",
        "grant realtime.messages",
    ),
    (
        "update pg_class set relname = 'subs' where oid = 'realtime.subscription'::regclass",
        "realtime.subscription",
    ),
    (
        "do $$ declare role name; begin
           for role in select rolname from pg_roles where rolname like '%realtime%' loop
             execute format('reassign owned by %I to postgres', role);
           end loop;
         end $$",
        "owner realtime.send(jsonb, text, text, boolean)",
    ),
];

const USERS_WORK: &str = "select (
    (select string_agg(topic || extension, ',') from realtime.messages),
    (select string_agg(id || entity, ',') from realtime.subscription),
    (select string_agg(policyname || qual, ',') from pg_policies where tablename = 'messages'))";

fn cures(patient: &Patient, cases: &[Case]) {
    let work = patient.value(USERS_WORK);
    for (damage, problem) in cases {
        patient.run(damage);
        let problems = patient.problems();
        assert!(
            problems.iter().any(|it| it.contains(problem)),
            "{damage}: {problems:#?}"
        );
        let script = patient.cure();
        assert!(!script.contains("NOT REPAIRED"), "{script}");
        assert_eq!(patient.value(USERS_WORK), work, "{damage}");
    }
}

#[test]
fn foreign_objects_are_named_and_taken_out() {
    cures(&Patient::new(), FOREIGN);
}

#[test]
fn changes_are_named_and_undone() {
    cures(&Patient::new(), CHANGED);
}

#[test]
fn owners_and_grants_are_named_and_restored() {
    cures(&Patient::new(), ACCESS);
}

#[test]
fn what_gets_past_the_backstop_is_named_and_undone_in_its_presence() {
    let patient = Patient::new();
    apply(&patient.postgres, &["--exempt-role", "supabase_admin"]);
    cures(&patient, UNSEEN);
}

#[test]
fn many_kinds_at_once_are_undone_under_a_backstop_that_stays_in_force() {
    let patient = Patient::new();
    for (damage, _) in FOREIGN.iter().chain(ACCESS) {
        patient.run(damage);
    }
    apply(
        &patient.postgres,
        &["--exempt-role", "supabase_admin", "--schema", "extensions"],
    );
    patient.cure();
    assert_eq!(
        patient.value("select is_whole from extensions.realtime_guard_status()"),
        "t"
    );
    let strays = "select count(*) from pg_trigger join pg_class c on c.oid = tgrelid
                  where tgname = 'realtime_guard' and relnamespace = 'moved_from_realtime'::regnamespace";
    assert_eq!(patient.value(strays), "0");
}

#[test]
fn what_facts_cannot_restore_is_explained_and_the_rest_is_repaired() {
    let patient = Patient::new();
    patient.run(
        "create or replace function realtime.topic() returns text language sql stable as 'select null';
         drop function realtime.subscription_check_filters cascade;
         drop table realtime.schema_migrations;
         alter table realtime.messages disable row level security",
    );
    let script = patient.repair();
    let explained: Vec<&str> = script
        .lines()
        .filter(|it| it.starts_with("-- NOT REPAIRED"))
        .collect();
    for name in [
        "topic()",
        "subscription_check_filters()",
        "schema_migrations",
    ] {
        assert!(explained.iter().any(|line| line.contains(name)), "{script}");
    }
    let mut problems = patient.problems();
    problems.sort();
    assert_eq!(
        problems,
        [
            "changed_object realtime.topic()",
            "missing_object realtime.schema_migrations",
            "missing_object realtime.subscription.tr_check_filters",
            "missing_object realtime.subscription_check_filters()",
        ]
    );
}

#[test]
fn a_table_that_was_moved_away_keeps_its_partitions_where_they_belong() {
    let patient = Patient::new();
    patient.run(
        "create table realtime.messages_2020_01_02 partition of realtime.messages
           for values from ('2020-01-02') to ('2020-01-03');
         alter table realtime.messages set schema public",
    );
    let problems = patient.problems();
    assert!(problems.contains(&"missing_object realtime.messages".into()));
    assert!(!problems.join(" ").contains("2020_01_02"), "{problems:#?}");
    let script = patient.script();
    assert!(script.contains("only moved or renamed"), "{script}");
    patient.run("alter table public.messages set schema realtime");
    assert_eq!(patient.problems(), Vec::<String>::new());
}

#[test]
fn a_copy_without_partitioning_does_not_pass_for_the_table() {
    let patient = Patient::new();
    patient.run(
        "alter table realtime.messages set schema public;
         create table realtime.messages (like public.messages including all)",
    );
    let script = patient.script();
    let explanation = "NOT REPAIRED: table realtime.messages has partition key `none`";
    assert!(script.contains(explanation), "{script}");
}
