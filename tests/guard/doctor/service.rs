//! `doctor` says when Realtime cannot work, to any login and whatever it compares with.

use super::{
    patient::steps_by_hand,
    site::{Report, STRANGER, Site},
};
use crate::harness::{Client, Run};
use std::time::{Duration, UNIX_EPOCH};

const PUBLICATION: &str = "supabase_realtime_messages_publication";
const CHECK: &str = "constraint has_topic check (topic <> '')";

/// So that today stays the same day while a test runs.
fn wait_out_midnight() {
    const DAY: u64 = 24 * 60 * 60;
    const LONGEST_TEST: u64 = 120;
    let left = DAY - UNIX_EPOCH.elapsed().unwrap().as_secs() % DAY;
    if left < LONGEST_TEST {
        std::thread::sleep(Duration::from_secs(left));
    }
}

/// A project that has been idle since its one partition was made.
fn idle() -> Site {
    wait_out_midnight();
    let site = Site::new();
    site.run(
        "drop table realtime.messages_later;
         delete from realtime.schema_migrations where version > 20211116024918;
         alter database work set timezone = 'Pacific/Kiritimati'",
    );
    // As Realtime has it, so that it is valid on new partitions alone.
    site.run(&format!(
        "alter table realtime.messages add {CHECK} not valid"
    ));
    site.merge_facts(&[]);
    site
}

/// Makes the partition for the day that is this many days from today, and returns its name.
fn partition(site: &Site, offset: i32) -> String {
    let day = site.value(&format!(
        "select (now() at time zone 'utc')::date + {offset}"
    ));
    let end = site.value(&format!("select date '{day}' + 1"));
    let name = format!("realtime.messages_{}", day.replace('-', "_"));
    site.run(&format!(
        "create table {name} partition of realtime.messages for values from ('{day}') to ('{end}')"
    ));
    name
}

fn publish(site: &Site) {
    site.run(&format!(
        "create publication {PUBLICATION} for table realtime.messages"
    ));
}

fn connect(site: &Site, application: &str) -> Client {
    let mut client = site.postgres.client();
    client.run(format!("set application_name = {application}"));
    client
}

#[track_caller]
fn assert_stopped_by(site: &Site, objects: &[&str]) {
    let expected: Vec<_> = objects.iter().map(|it| format!("service {it}")).collect();
    assert_eq!(site.problems(), expected);
    assert_eq!(site.look(STRANGER).problems, expected);
}

const SEND: &str = "insert into realtime.messages (topic, extension, event, inserted_at)
    values ('sent', 'broadcast', 'e', now() at time zone 'utc')";
const SENT: &str = "select count(*) from realtime.messages where topic = 'sent'";

/// With `TODAY` for the name of today's partition, and `DAY` for its date.
fn for_today(site: &Site, sql: &str) -> String {
    let day = site.value("select (now() at time zone 'utc')::date");
    let name = format!("messages_{}", day.replace('-', "_"));
    let sql = sql.replace("TODAY", &name);
    sql.replace("DAY", &format!("date '{day}'"))
}

/// What Realtime does when it starts.
fn restart(site: &Site) {
    site.run(&for_today(
        site,
        "create table if not exists realtime.TODAY partition of realtime.messages
           for values from (DAY) to (DAY + 1)",
    ));
}

#[track_caller]
fn assert_one_repair_cures(site: &Site, damage: &str) {
    site.run(&for_today(site, damage));
    let script = site.script();
    assert!(!script.contains("NOT REPAIRED"), "{damage}\n{script}");
    let warnings = site.repair();
    assert!(!warnings.contains("WARNING"), "{damage}\n{warnings}");
    assert_eq!(
        site.script(),
        "-- There is nothing to repair.\n",
        "{damage}"
    );
}

#[track_caller]
fn assert_no_statement(script: &str) {
    assert!(script.ends_with("a script can repair.\n"), "{script}");
}

#[test]
fn todays_partition_is_due_only_if_realtime_is_connected_or_has_made_later_ones() {
    let site = idle();
    let today = partition(&site, 0);
    site.run(&format!("drop table {today}"));
    partition(&site, -1);
    assert_stopped_by(&site, &[]);

    let mut realtime = connect(&site, "realtime_connect");
    let mut migrator = connect(&site, "realtime_migrations");
    assert_stopped_by(&site, &[]);
    migrator.run("reset application_name");
    assert_stopped_by(&site, &[&today, PUBLICATION]);
    realtime.run("reset application_name");

    partition(&site, 1);
    assert_stopped_by(&site, &[&today]);
    partition(&site, 0);
    assert_stopped_by(&site, &[]);
}

#[test]
fn a_detached_partition_is_attached_again_with_its_rows() {
    let site = idle();
    let today = partition(&site, 0);
    partition(&site, 1);
    let baseline = site.postgres.directory.path().join("baseline.json");
    site.doctor("supabase_admin")
        .arg("--save-baseline")
        .arg(&baseline)
        .ok();
    site.run(&format!(
        "insert into realtime.messages (topic, extension, inserted_at)
           values ('kept', 'broadcast', now() at time zone 'utc');
         alter table realtime.messages detach partition {today}"
    ));
    assert_stopped_by(&site, &[&today]);
    let report = Report::of(site.doctor(STRANGER).arg("--baseline").arg(&baseline));
    assert_eq!(report.problems, [format!("service {today}")]);
    site.repair();
    assert_stopped_by(&site, &[]);
    let kept = "select count(*) from realtime.messages where topic = 'kept'";
    assert_eq!(site.value(kept), "1");

    // Realtime would drop an old one as soon as it was attached.
    site.run("alter table realtime.messages detach partition realtime.messages_2026_01_01");
    site.assert_problems(&["foreign_object realtime.messages_2026_01_01"]);
}

#[test]
fn an_unlogged_partition_is_made_logged() {
    let site = idle();
    let today = partition(&site, 0);
    site.run(&format!("alter table {today} set unlogged"));
    assert_stopped_by(&site, &[&today]);
    site.repair();
    assert_stopped_by(&site, &[]);
}

#[test]
fn one_repair_cures_all_the_faults_of_a_detached_partition() {
    let site = idle();
    let today = partition(&site, 0);
    site.run(&format!(
        "alter table realtime.messages detach partition {today};
         alter table {today} set unlogged, replica identity nothing, alter event set not null"
    ));
    assert_stopped_by(&site, &[today.as_str(); 4]);
    site.repair();
    assert_stopped_by(&site, &[]);
}

#[test]
fn a_changed_publication_is_changed_back() {
    let site = idle();
    publish(&site);
    assert_stopped_by(&site, &[]);
    for change in [
        "alter publication NAME set (publish = 'update')",
        "alter publication NAME drop table realtime.messages",
        "alter publication NAME set (publish_via_partition_root);
         alter publication NAME set table realtime.messages where (private)",
    ] {
        site.run(&change.replace("NAME", PUBLICATION));
        assert_stopped_by(&site, &[PUBLICATION]);
        site.repair();
        site.assert_problems(&[]);
    }
}

#[test]
fn a_publication_with_other_tables_is_left_to_the_user() {
    let site = idle();
    publish(&site);
    for change in [
        "alter publication NAME add table public.todos",
        "alter publication NAME add tables in schema public",
        "drop publication NAME; create publication NAME for all tables",
    ] {
        site.run(&change.replace("NAME", PUBLICATION));
        site.repair();
        assert_stopped_by(&site, &[PUBLICATION]);
        let published = "select count(*) from pg_publication_tables where tablename = 'todos'";
        assert_eq!(
            site.value(&format!("{published} and pubname = '{PUBLICATION}'")),
            "1"
        );
        let script = site.script();
        assert!(script.contains("NOT REPAIRED: the publication"), "{script}");
        site.run(script.split('`').nth(1).unwrap());
        site.assert_problems(&[]);
    }
}

#[test]
fn a_large_unlogged_partition_is_left_for_a_quiet_time() {
    let site = idle();
    let today = partition(&site, 0);
    site.run(&format!(
        "alter table {today} set unlogged;
         update pg_class set reltuples = 1e6 where oid = '{today}'::regclass"
    ));
    site.repair();
    assert_stopped_by(&site, &[&today]);
}

#[test]
fn realtimes_own_schema_needs_a_tenant() {
    const TENANTS: &str = "_realtime.tenants";
    let site = idle();
    site.run("create schema _realtime");
    assert_stopped_by(&site, &[TENANTS]);
    site.run("create table _realtime.tenants (id int, jwt_secret text)");
    assert_stopped_by(&site, &[TENANTS]);
    site.run("insert into _realtime.tenants values (1)");
    assert_stopped_by(&site, &[]);
    site.run("delete from _realtime.tenants");
    site.look(STRANGER)
        .assert_note("did not check for a tenant");
    site.run(&format!(
        "grant usage on schema _realtime to {STRANGER}; grant select (id) on {TENANTS} to {STRANGER}"
    ));
    assert_stopped_by(&site, &[TENANTS]);
}

#[test]
fn a_daily_partition_belongs_to_no_role_that_could_not_have_made_it() {
    const PARTITION: &str = "realtime.messages_2026_01_01";
    let site = idle();
    site.run("create role deputy in role supabase_realtime_admin");
    for role in ["supabase_admin", "scram", "deputy"] {
        site.run(&format!("alter table {PARTITION} owner to {role}"));
        site.assert_problems(&[]);
    }
    for role in ["anon", "authenticated", STRANGER] {
        site.run(&format!("alter table {PARTITION} owner to {role}"));
        site.assert_problems(&[&format!("owner {PARTITION}")]);
        site.repair();
        site.assert_problems(&[]);
        let may_read = format!("select has_table_privilege('{role}', '{PARTITION}', 'select')");
        assert_eq!(site.value(&may_read), "f");
    }
}

#[test]
fn a_partition_that_refuses_what_its_parent_takes_is_changed_back() {
    const PARTITION: &str = "realtime.messages_2026_01_02";
    let site = idle();
    site.run(&format!(
        "create table {PARTITION} partition of realtime.messages
           for values from ('2026-01-02') to (maxvalue)"
    ));
    for change in ["alter event set not null", "replica identity nothing"] {
        site.run(&format!("alter table {PARTITION} {change}"));
        assert_stopped_by(&site, &[PARTITION]);
        site.repair();
        site.assert_problems(&[]);
    }
}

#[test]
fn a_partition_has_a_replica_identity_after_its_index_has_gone() {
    let site = idle();
    partition(&site, 0);
    publish(&site);
    for damage in [
        "create unique index ri on realtime.TODAY (id);
         alter table realtime.TODAY replica identity using index ri",
        "create unique index ri on realtime.messages_2026_01_01 (id);
         alter table realtime.messages_2026_01_01 replica identity using index ri",
        "create unique index ri on realtime.messages (topic, inserted_at);
         alter table realtime.TODAY replica identity using index TODAY_topic_inserted_at_idx",
        "alter table realtime.TODAY replica identity using index TODAY_pkey;
         alter table realtime.messages drop constraint messages_pkey",
        "alter table realtime.messages drop constraint messages_pkey, add primary key (inserted_at, id);
         alter table realtime.TODAY replica identity using index TODAY_pkey",
    ] {
        assert_one_repair_cures(&site, damage);
        site.run("delete from realtime.messages");
    }
    let sound = "alter table realtime.TODAY replica identity using index TODAY_pkey";
    site.run(&for_today(&site, sound));
    assert_eq!(site.script(), "-- There is nothing to repair.\n");
}

#[test]
fn a_large_partition_gets_the_cures_that_read_no_row() {
    let site = idle();
    partition(&site, 0);
    assert_one_repair_cures(
        &site,
        "alter table realtime.TODAY alter event set not null, replica identity nothing;
         update pg_class set reltuples = 1e6 where relname = 'TODAY'",
    );
}

#[test]
fn a_partition_in_another_schema_is_not_missing() {
    let site = idle();
    let today = partition(&site, 0);
    partition(&site, 1);
    site.run(&format!("alter table {today} set schema public"));
    let moved = today.replace("realtime.", "public.");
    site.assert_problems(&[&format!("foreign_object {moved}")]);
}

#[test]
fn the_steps_for_a_missing_partition_let_a_restart_make_it() {
    for obstacle in [
        "create table realtime.TODAY partition of realtime.messages
           for values from ('2020-01-01') to ('2020-01-02')",
        "create table realtime.TODAY partition of realtime.messages
           for values from (DAY) to (DAY + interval '1 microsecond')",
        "create table realtime.messages_2020_01_01 partition of realtime.messages
           for values from (DAY - 1) to (DAY + interval '1 microsecond')",
        "create view realtime.TODAY as select 1",
        "create table realtime.TODAY (id int)",
        "create type realtime.TODAY as enum ()",
    ] {
        let site = idle();
        partition(&site, 1);
        site.run(&for_today(&site, obstacle));
        let script = site.script();
        assert!(script.contains("Then restart Realtime"), "{script}");
        site.repair();
        if let Some(steps) = script.split('`').nth(1) {
            site.run(steps);
        }
        restart(&site);
        site.run(SEND);
    }
}

#[test]
fn a_detached_partition_is_repaired_as_if_it_were_attached() {
    const DETACH: &str = "alter table realtime.messages detach partition realtime.TODAY";
    let site = idle();
    partition(&site, 0);
    site.run(SEND);
    for damage in [
        "DETACH; alter table realtime.TODAY owner to postgres",
        "DETACH; grant select on realtime.TODAY to anon",
        "DETACH; create index on realtime.TODAY (event); alter table realtime.TODAY add check (true)",
        "DETACH; create unique index ri on realtime.TODAY (id);
         alter table realtime.TODAY replica identity using index ri",
        "DETACH; alter table realtime.TODAY add own int",
        "DETACH; alter table realtime.messages add later int, add check (true)",
        "alter table realtime.messages add earlier int; create index on realtime.messages (event); DETACH",
        "alter table realtime.messages alter event set not null; DETACH",
        "DETACH; alter table realtime.messages alter topic drop not null",
        "alter table realtime.messages alter topic drop not null; DETACH",
        "DETACH; alter table realtime.messages drop private",
        "alter table realtime.messages drop private; DETACH",
    ] {
        site.run("update realtime.messages set event = 'e'");
        assert_one_repair_cures(&site, &damage.replace("DETACH", DETACH));
        assert_eq!(site.value(SENT), "1", "{damage}");
    }
}

#[test]
fn a_partitions_not_null_goes_with_its_parents() {
    let site = idle();
    partition(&site, 0);
    assert_one_repair_cures(
        &site,
        "update realtime.messages set event = 'e';
         alter table realtime.TODAY alter event set not null;
         alter table realtime.messages alter event set not null",
    );
}

#[test]
fn rows_in_the_default_partition_get_a_step_that_moves_them() {
    let site = idle();
    let today = partition(&site, 0);
    site.run(&format!(
        "{SEND};
         create table realtime.rest partition of realtime.messages default;
         alter table realtime.messages detach partition {today};
         {SEND}"
    ));
    let script = site.script();
    assert_no_statement(&script);
    site.run(&steps_by_hand(&script));
    assert_eq!(site.value(SENT), "2");
    site.assert_problems(&["foreign_object realtime.rest"]);
}

#[test]
fn a_partition_that_cannot_be_attached_is_listed_with_the_reason() {
    let site = idle();
    let today = partition(&site, 0);
    for (obstacle, listed, undo) in [
        (
            "insert into realtime.TODAY (topic, extension, inserted_at) values ('a', 'b', DAY - 9)",
            "It has rows that are not of",
            "truncate realtime.TODAY",
        ),
        (
            "alter table realtime.TODAY drop payload",
            "in these columns: \"payload\"",
            "alter table realtime.TODAY add payload jsonb",
        ),
        (
            "alter table realtime.TODAY drop constraint has_topic",
            "constraints of realtime.messages: \"has_topic\"",
            &format!("alter table realtime.TODAY add {CHECK}"),
        ),
        (
            "alter table realtime.TODAY drop constraint has_topic, add constraint has_topic check (true)",
            "constraints of realtime.messages: \"has_topic\"",
            &format!("alter table realtime.TODAY drop constraint has_topic, add {CHECK} not valid"),
        ),
        (
            &format!(
                "alter table realtime.TODAY drop constraint has_topic, add {CHECK} no inherit"
            ),
            "constraints of realtime.messages: \"has_topic\"",
            &format!("alter table realtime.TODAY drop constraint has_topic, add {CHECK}"),
        ),
    ] {
        site.run(&format!(
            "alter table realtime.messages detach partition {today}"
        ));
        site.run(&for_today(&site, obstacle));
        let script = site.script();
        assert!(script.contains(listed), "{script}");
        assert_no_statement(&script);
        assert_one_repair_cures(&site, undo);
    }
}

#[test]
fn a_detached_partition_keeps_a_column_that_its_parent_keeps() {
    let site = idle();
    let today = partition(&site, 0);
    site.run(&format!(
        "alter table realtime.messages add room int default 7;
         create view public.rooms as select room from realtime.messages where topic = 'sent';
         {SEND};
         alter table realtime.messages detach partition {today}"
    ));
    site.repair();
    assert_eq!(site.value("table public.rooms"), "7");
    assert_no_statement(&site.script());
}

const OWN_PARTS: &str = "alter table realtime.TODAY add check (inserted_at is not null);
    create unique index mine on realtime.TODAY (topic, id);
    create policy mine on realtime.TODAY for select using (true)";
const LARGE: &str = "update pg_class set reltuples = 1e6 where relname = 'TODAY'";

fn detach(site: &Site, partition: &str) {
    site.run(&format!(
        "alter table realtime.messages detach partition {partition}"
    ));
}

#[test]
fn nothing_is_dropped_from_a_partition_that_is_attached_by_hand() {
    let site = idle();
    let today = partition(&site, 0);
    detach(&site, &today);
    site.run(&for_today(&site, &format!("{OWN_PARTS}; {LARGE}")));
    let script = site.script();
    assert_no_statement(&script);
    assert!(script.contains("Then repair again"), "{script}");
    site.run(&steps_by_hand(&script));
    site.repair();
    site.assert_problems(&[]);
}

#[test]
fn nothing_is_dropped_from_a_partition_with_rows_of_another_day() {
    let site = idle();
    let today = partition(&site, 0);
    detach(&site, &today);
    site.run(&for_today(
        &site,
        &format!(
            "{OWN_PARTS};
             alter table {today} add note text;
             insert into {today} (topic, extension, inserted_at) values ('a', 'b', DAY - 9)"
        ),
    ));
    let script = site.script();
    assert_no_statement(&script);
    assert!(script.contains("It has rows that are not of"), "{script}");
    assert_one_repair_cures(&site, "truncate realtime.TODAY");
}

#[test]
fn no_step_moves_rows_through_a_rule_that_stays() {
    let site = idle();
    let today = partition(&site, 0);
    detach(&site, &today);
    site.run(&format!(
        "create table realtime.rest partition of realtime.messages default;
         create rule swallow as on insert to {today} do instead nothing;
         {SEND}"
    ));
    let script = site.script();
    assert!(script.contains("swallow would run as"), "{script}");
    assert!(!script.contains("with moved"), "{script}");
}

#[test]
fn a_detached_partition_keeps_its_copy_of_an_index_that_its_parent_keeps() {
    for unique in [
        "create unique index once on realtime.messages (topic, inserted_at)",
        "alter table realtime.messages add constraint once unique (topic, inserted_at)",
    ] {
        let site = idle();
        let today = partition(&site, 0);
        site.run(&format!(
            "{unique};
             create function public.send_once() returns void language sql
               as $$ {SEND} on conflict (topic, inserted_at) do nothing $$"
        ));
        let indexes = format!(
            "select sum(indexrelid::int8) from pg_index where indrelid = '{today}'::regclass"
        );
        let before = site.value(&indexes);
        detach(&site, &today);
        site.repair();
        assert_eq!(site.value(&indexes), before, "{unique}");
        site.run("select public.send_once()");
    }
}

#[test]
fn a_parent_keeps_a_column_that_its_detached_partition_keeps() {
    for reason in [
        LARGE,
        "create view public.tenants as select tenant from realtime.TODAY",
    ] {
        let site = idle();
        let today = partition(&site, 0);
        site.run(&format!(
            "alter table realtime.messages add tenant text default 'a'; {SEND}"
        ));
        detach(&site, &today);
        site.run(&for_today(&site, reason));
        let steps = steps_by_hand(&site.script());
        assert_eq!(site.repair(), "", "{reason}");
        site.run(&steps);
        site.assert_problems(&["foreign_object realtime.messages.tenant"]);
        assert_eq!(site.value(&format!("{SENT} and tenant = 'a'")), "1");
    }
}

#[test]
fn a_partition_that_was_accepted_while_detached_is_not_missing_later() {
    let site = idle();
    let doctor = || {
        let mut doctor = site.doctor("supabase_admin");
        doctor
            .arg("--state-dir")
            .arg(site.postgres.directory.path());
        doctor
    };
    for offset in [0, -9] {
        let name = partition(&site, offset);
        let bounds = site.value(&format!(
            "select pg_get_expr(relpartbound, 0) from pg_class where oid = '{name}'::regclass"
        ));
        detach(&site, &name);
        let output = doctor().arg("--accept").feed(b"");
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
        for change in [
            format!("alter table realtime.messages attach partition {name} {bounds}"),
            format!("drop table {name}"),
        ] {
            site.run(&change);
            assert_eq!(Report::of(&mut doctor()).problems, [""; 0], "{change}");
        }
    }
}
