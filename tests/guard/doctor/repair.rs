//! What the repair keeps: the user's rows, policies and names.

use super::patient::{Patient, steps_by_hand};
use crate::{backstop::apply, harness::eventually};

#[test]
fn a_healthy_database_gets_no_statement() {
    assert_eq!(Patient::new().script(), "-- There is nothing to repair.\n");
}

#[test]
fn a_policy_works_on_when_its_helper_and_the_helpers_table_move() {
    let patient = Patient::new();
    patient.run(
        "create table realtime.todos (id serial primary key, topic text);
         insert into realtime.todos (topic) values ('room:1');
         grant select on realtime.todos to authenticated;
         create function realtime.may_read(wanted text) returns boolean language plpgsql
           as $$ begin return exists (select from Realtime.todos where topic = wanted); end $$;
         create function public.may_read(text) returns boolean return false;
         create policy members on realtime.messages for select using (realtime.may_read(topic))",
    );
    patient.cure();
    let mut client = patient.postgres.client();
    assert_eq!(
        client.value("insert into moved_from_realtime.todos default values returning id"),
        "2"
    );
    client.run("set role authenticated");
    assert_eq!(
        client.value("select topic from realtime.messages"),
        "room:1"
    );
    assert_eq!(client.value("select public.may_read('room:1')"), "f");
}

#[test]
fn a_setting_with_a_functions_name_is_read_as_before() {
    let patient = Patient::new();
    patient.run(
        "create function realtime.closed_room() returns text language sql stable
           as $$ select current_setting('realtime.closed_room', true) $$;
         create table public.posts (room text);
         insert into public.posts values ('open'), ('closed');
         alter table public.posts enable row level security;
         create policy open_rooms on public.posts using (room is distinct from realtime.closed_room())",
    );
    patient.repair();
    let mut client = patient.postgres.client();
    client.run("set role anon; set realtime.closed_room = 'closed'");
    assert_eq!(
        client.value("select string_agg(room, ',') from public.posts"),
        "open"
    );
}

#[test]
fn a_table_stays_and_is_listed_with_what_holds_it_back() {
    let patient = Patient::new();
    patient.run("create table realtime.rooms (id serial)");
    for (obstacle, listed, undo) in [
        (
            "create schema cron; create table cron.job as select 7 jobid, 'delete from realtime.rooms' command",
            "cron job 7",
            "drop schema cron cascade",
        ),
        (
            "alter role authenticator set search_path = public, realtime",
            "search_path of role authenticator",
            "alter role authenticator reset search_path",
        ),
        (
            "create view public.next as select nextval('realtime.rooms_id_seq'::text)",
            "view public.next",
            "drop view public.next",
        ),
        (
            "create function public.f() returns trigger language plpgsql as $$ begin
               if tg_table_schema = 'realtime' then raise 'read only'; end if; return new; end $$;
             create trigger frozen before insert on realtime.rooms execute function public.f()",
            "trigger frozen",
            "drop function public.f cascade",
        ),
        (
            r#"create function public.f() returns int language sql as 'table realtime.U&"room\0073"'"#,
            "function public.f()",
            "drop function public.f",
        ),
        (
            "create publication feed for tables in schema realtime",
            "in publication feed",
            "drop publication feed",
        ),
        (
            "create schema moved_from_realtime; create publication feed for tables in schema moved_from_realtime",
            "in publication feed",
            "drop publication feed; drop schema moved_from_realtime",
        ),
        (
            "create schema moved_from_realtime; create table moved_from_realtime.rooms ()",
            "moved_from_realtime.rooms is taken",
            "drop table moved_from_realtime.rooms",
        ),
    ] {
        patient.run(obstacle);
        let script = patient.repair();
        assert!(script.contains(listed), "{script}");
        assert_eq!(patient.problems(), ["foreign_object realtime.rooms"]);
        patient.run(undo);
    }
    patient.cure();
}

#[test]
fn what_would_open_rows_or_may_be_a_new_name_is_left_to_the_user() {
    let patient = Patient::new();
    patient.run(
        "alter table realtime.subscription enable row level security;
         create policy few on realtime.subscription as restrictive using (false);
         alter table realtime.messages rename extension to ext;
         alter function realtime.topic rename to subject",
    );
    let before = patient.problems();
    let script = patient.repair();
    assert_eq!(script.matches("NOT REPAIRED").count(), 6, "{script}");
    assert_eq!(patient.problems(), before);
}

#[test]
fn a_role_that_gets_the_schema_back_can_use_what_moves() {
    let patient = Patient::new();
    patient.run(
        "create table realtime.rooms as select 7 id;
         grant select on realtime.rooms to anon;
         revoke usage on schema realtime from anon",
    );
    patient.cure();
    let mut client = patient.postgres.client();
    client.run("set role anon");
    assert_eq!(client.value("table moved_from_realtime.rooms"), "7");
}

#[test]
fn a_revoked_grant_is_listed() {
    let patient = Patient::new();
    patient.run("create role reports; grant select on realtime.subscription to reports");
    let script = patient.cure();
    assert!(script.starts_with("-- REVOKED: reports"), "{script}");
}

#[test]
fn what_a_migration_may_explain_is_listed_and_left() {
    for history in [
        "insert into realtime.schema_migrations values (20261201000000, now())",
        "delete from realtime.schema_migrations
           where version = (select max(version) from realtime.schema_migrations)",
    ] {
        let patient = Patient::new();
        patient.run(&format!(
            "{history};
             alter table realtime.messages drop extension, add kind text, alter private set default true;
             alter table realtime.subscription owner to supabase_auth_admin;
             revoke usage on schema realtime from anon;
             grant select on realtime.schema_migrations to anon"
        ));
        let script = patient.script();
        let listed = script.matches("NOT REPAIRED").count();
        assert_eq!(listed, patient.problems().len(), "{script}");
        assert!(
            script.ends_with("nothing that a script can repair.\n"),
            "{script}"
        );
    }
}

#[test]
fn writers_get_past_a_repair_that_waits_for_an_open_transaction() {
    let patient = Patient::new();
    patient.run("alter table realtime.messages disable row level security");
    let mut holder = patient.postgres.client();
    holder.run("begin; lock table realtime.messages in row exclusive mode");
    let mut writer = patient.postgres.client();
    std::thread::scope(|scope| {
        scope.spawn(|| patient.cure());
        eventually("the repair has given way", || {
            writer.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'")
                == "1"
        });
        writer.run("update realtime.messages set event = 'passed'");
        holder.run("commit");
    });
}

#[test]
fn a_foreign_columns_values_are_kept_where_the_api_cannot_read_them() {
    let patient = Patient::new();
    patient.run(
        "alter table realtime.messages add room int; update realtime.messages set room = 7;
         alter default privileges for role scram grant select on tables to anon",
    );
    patient.cure();
    let mut client = patient.postgres.client();
    let kept = "select room from realtime.messages join moved_from_realtime.messages_room using (id, inserted_at)";
    assert_eq!(client.value(kept), "7");
    client.run("set role anon");
    assert_eq!(
        client.value("select count(*) from moved_from_realtime.messages_room"),
        "0"
    );
}

#[test]
fn a_foreign_column_that_a_policy_uses_stays() {
    let patient = Patient::new();
    patient.run(
        "alter table realtime.messages add room int default 7;
         create policy rooms on realtime.messages using (room = 7)",
    );
    patient.repair();
    assert_eq!(
        patient.problems(),
        ["foreign_object realtime.messages.room"]
    );
    assert_eq!(
        patient.value("select count(*) from pg_policy where polname = 'rooms'"),
        "1"
    );
    assert_eq!(
        patient.value("select to_regclass('moved_from_realtime.messages_room') is null"),
        "t"
    );
}

#[test]
fn a_foreign_column_stays_while_any_code_mentions_its_name() {
    let patient = Patient::new();
    patient.run("alter table realtime.messages add hidden text default 'yes'");
    for code in [
        "create policy p on realtime.messages using (to_jsonb(messages)->>'hidden' is null)",
        r#"create policy p on realtime.messages using (not to_jsonb(messages) @> '{"hidden": "yes"}')"#,
        "create function mine.f(m realtime.messages) returns bool language sql as 'select m.hidden is null'",
        "create function mine.f(m anyelement, out hidden text) language sql as 'select null'",
        r#"create function mine.f(m realtime.messages) returns text language sql as 'select m.U&"hidde\006e"'"#,
        "create view mine.v as select to_jsonb(m)->>'hidden' from realtime.messages m",
        "create view mine.v as select attnum from pg_attribute where attname = 'hidden'",
    ] {
        patient.run(&format!("create schema mine; {code}"));
        let script = patient.repair();
        let listed = "NOT REPAIRED: column realtime.messages.hidden";
        assert!(script.contains(listed), "{code}\n{script}");
        assert_eq!(patient.value("select hidden from realtime.messages"), "yes");
        patient.run("drop schema mine cascade; drop policy if exists p on realtime.messages");
    }
    patient.cure();
}

#[test]
fn the_comment_on_a_dropped_index_makes_it_again() {
    let patient = Patient::new();
    patient.run("create index by_event on realtime.messages (event) where event <> 'a\nb'");
    let definition = "select pg_get_indexdef('realtime.by_event'::regclass)";
    let before = patient.value(definition);
    let script = patient.cure();
    let kept = script
        .lines()
        .skip_while(|line| *line != "-- It was:")
        .skip(1);
    let kept: Vec<&str> = kept.map_while(|line| line.strip_prefix("-- ")).collect();
    patient.run(&kept.join("\n"));
    assert_eq!(patient.value(definition), before);
}

#[test]
fn a_name_stays_text_whatever_it_holds() {
    let patient = Patient::new();
    for name in [
        "a\"; drop table public.todos; --",
        "a'; drop table public.todos; --",
        "a\ndrop table public.todos;",
        "a\rdrop table public.todos;",
        "*/ drop table public.todos; /*",
        "a\n\\quit\n:USER \\",
        "$text$ $$ $function$ %s \x1b[2J",
        "ééééééééééééééééééééééééééééééé",
        "table",
    ] {
        let quoted = format!("\"{}\"", name.replace('"', "\"\""));
        patient.run(&format!(
            "create role {quoted};
             grant select on realtime.subscription to {quoted};
             create table public.{quoted} ();
             alter table realtime.subscription add {quoted} int constraint {quoted} check ({quoted} > 0)"
        ));
        // Before there is code that mentions the column's name.
        patient.cure();
        patient.run(&format!(
            "create table realtime.{quoted} ({quoted} serial primary key);
             insert into realtime.{quoted} values (7);
             create function realtime.{quoted}(realtime.{quoted}) returns int language sql
               as $source$ select * from realtime.{quoted} $source$;
             create trigger {quoted} before delete on realtime.subscription
               execute function realtime.subscription_check_filters()"
        ));
        let script = patient.cure();
        let moved = "select oid::regproc from pg_proc where pronamespace = 'moved_from_realtime'::regnamespace
                     order by oid desc limit 1";
        let function = patient.value(moved);
        assert_eq!(
            patient.value(&format!("select {function}(null)")),
            "7",
            "{script}"
        );
        assert_eq!(patient.value("select count(*) from public.todos"), "0");
        patient.run(&format!("drop function {function}"));
    }
}

#[test]
fn a_disabled_backstop_is_put_in_force_also_on_tables_made_meanwhile() {
    let patient = Patient::new();
    apply(&patient.postgres, &["--exempt-role", "supabase_admin"]);
    patient.run(
        "alter event trigger realtime_guard_start disable;
         alter event trigger realtime_guard_end disable;
         alter event trigger realtime_guard_drop disable;
         alter table realtime.subscription disable trigger realtime_guard;
         create table realtime.messages_2026_01_02 partition of realtime.messages
           for values from ('2026-01-02') to ('2026-01-03');
         alter table realtime.messages_2026_01_02 owner to supabase_realtime_admin",
    );
    assert_eq!(patient.problems(), ["backstop backstop"]);
    patient.cure();
}

#[test]
fn nothing_is_left_of_a_grant_of_everything() {
    let patient = Patient::new();
    let held = "select count(*) from pg_class, aclexplode(relacl) \
        where oid = 'realtime.subscription'::regclass and grantee = 'anon'::regrole";
    let before = patient.value(held);
    patient.run("grant all on realtime.subscription to anon");
    patient.repair();
    assert_eq!(patient.value(held), before);
}

#[test]
fn a_partition_that_takes_new_rows_stays_attached() {
    const INSERT: &str = "insert into realtime.messages (topic, extension, inserted_at)
        values ('new', 'broadcast', greatest(now(), '2026-06-01'))";
    for partition in [
        "realtime.rest partition of realtime.messages default",
        "public.rest partition of realtime.messages for values from ('2026-06-01') to ('9999-01-01')",
    ] {
        let patient = Patient::new();
        patient.run(&format!(
            "alter table realtime.messages detach partition realtime.messages_later;
             alter table realtime.messages_later set schema public;
             create table {partition}"
        ));
        let script = patient.repair();
        patient.run(INSERT);
        patient.run(&steps_by_hand(&script));
        let is_attached = "select relispartition from pg_class where relname = 'rest'";
        assert_eq!(patient.value(is_attached), "f", "{script}");
    }
}

#[test]
fn a_column_comes_back_and_is_made_not_null_once_no_row_is_in_the_way() {
    let patient = Patient::new();
    patient.run("alter table realtime.messages drop extension");
    let first = patient.repair();
    assert_eq!(
        patient.problems(),
        ["changed_object realtime.messages.extension"]
    );
    let second = patient.script();
    assert!(second.ends_with("a script can repair.\n"), "{second}");
    for script in [first, second] {
        assert!(script.contains("give each such row its value"), "{script}");
        assert!(!script.contains("delete"), "{script}");
    }
    patient.run("update realtime.messages set extension = 'broadcast'");
    patient.cure();

    patient.run("delete from realtime.messages; alter table realtime.messages drop extension");
    patient.cure();
}

#[test]
fn a_function_follows_the_array_type_of_what_moves() {
    let patient = Patient::new();
    patient.run(
        "create type realtime.mood as enum ('ok');
         create table realtime.rooms (id int);
         create function public.f() returns text language sql
           as $$ select concat('{ok}'::realtime._mood, '{(7)}'::realtime._rooms) $$",
    );
    patient.cure();
    assert_eq!(patient.value("select public.f()"), "{ok}{(7)}");
}

#[test]
fn a_unique_index_stays_while_an_upsert_may_need_it() {
    const FUNCTION: &str = "create function mine.f() returns void language sql";
    let patient = Patient::new();
    patient.run(
        "create unique index once on realtime.messages (topic, inserted_at);
         create view public.inner_view as select * from realtime.messages;
         create view public.outer_view as select * from public.inner_view",
    );
    for target in [
        "realtime.messages",
        "realtime.messages_2026_01_01",
        "public.outer_view",
    ] {
        let upsert = format!(
            "insert into {target} (topic, extension, inserted_at) values ('a', 'b', '2026-01-01')
             on conflict (topic, inserted_at) do nothing"
        );
        for (code, listed, call) in [
            (
                format!("{FUNCTION} as $$ {upsert} $$"),
                "function mine.f()",
                "select mine.f()",
            ),
            (
                format!("{FUNCTION} begin atomic {upsert}; end"),
                "function mine.f()",
                "select mine.f()",
            ),
            (
                format!("create table mine.t (); create rule r as on insert to mine.t do {upsert}"),
                "rule r on table mine.t",
                "insert into mine.t default values",
            ),
        ] {
            patient.run(&format!("create schema mine; {code}"));
            let script = patient.repair();
            assert!(script.contains(listed), "{code}\n{script}");
            patient.run(call);
            patient.run("drop schema mine cascade");
        }
    }
    patient.cure();
}

#[test]
fn a_table_stays_while_its_trigger_is_told_where_it_is() {
    const PLAIN: &str = "create table realtime.rooms (id int);
        create trigger t after insert on realtime.rooms for each row execute function public.f()";
    const PARTITION: &str = "create table public.rooms (id int) partition by list (id);
        create table realtime.rooms partition of public.rooms default;
        create trigger t after insert on public.rooms for each row execute function public.f()";
    let patient = Patient::new();
    for (table, call) in [
        (PLAIN, "send('{}', 'e', tg_table_schema || ':rooms')"),
        (PLAIN, "send('{}', 'e', tg_relid::regclass::text)"),
        (
            PLAIN,
            "broadcast_changes('t', tg_op, tg_op, tg_table_name, TG_TABLE_SCHEMA, new, old)",
        ),
        (PARTITION, "send('{}', 'e', tg_table_schema)"),
    ] {
        patient.run(&format!(
            "create function public.f() returns trigger language plpgsql
               as $$ begin perform realtime.{call}; return null; end $$;
             {table}"
        ));
        let script = patient.repair();
        assert!(script.contains("trigger t on table"), "{script}");
        assert_eq!(patient.problems(), ["foreign_object realtime.rooms"]);
        patient.run("drop function public.f cascade; drop table realtime.rooms");
    }
}

#[test]
fn a_trigger_in_another_schema_holds_nothing_back_by_knowing_its_own() {
    let patient = Patient::new();
    patient.run(
        "create table realtime.log (origin text);
         create function public.f() returns trigger language plpgsql
           as $$ begin insert into realtime.log values (tg_table_schema); return null; end $$;
         create trigger t after insert on public.todos execute function public.f()",
    );
    patient.cure();
    patient.run("insert into public.todos default values");
    assert_eq!(patient.value("table moved_from_realtime.log"), "public");
}

#[test]
fn no_unchanged_function_of_any_service_holds_a_column_back() {
    let patient = Patient::with(
        "[schemas.realtime]\n[schemas.auth]",
        "create table auth.users (id int primary key);
         create function realtime.to_regrole(role_name text default 'tier') returns regrole
           language sql as 'select role_name::regrole';
         create function realtime.mine(u auth.users) returns text
           language sql as $$ select to_jsonb(u)->>'plan' $$",
    );
    patient.run("alter table auth.users add role_name text, add tier text");
    patient.cure();

    patient.run("alter table auth.users add plan text");
    let script = patient.repair();
    assert!(script.contains("function realtime.mine("), "{script}");

    patient.run(
        "alter table auth.users add role_name text;
         drop table moved_from_auth.users_role_name;
         create or replace function realtime.to_regrole(role_name text default 'tier') returns regrole
           language sql as 'select u.role_name::regrole from auth.users u'",
    );
    let script = patient.repair();
    let listed = "This may need it: function realtime.to_regrole(text)";
    assert!(script.contains(listed), "{script}");
}
