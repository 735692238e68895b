//! `doctor` says when Realtime cannot work, to any login and whatever it compares with.

use super::site::{Report, STRANGER, Site};
use crate::harness::{Client, Run};

const PUBLICATION: &str = "supabase_realtime_messages_publication";

/// A project that has been idle since its one partition was made.
fn idle() -> Site {
    let site = Site::new();
    site.run(
        "drop table realtime.messages_later;
         delete from realtime.schema_migrations where version > 20211116024918;
         alter database work set timezone = 'Pacific/Kiritimati'",
    );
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
        let script = site.doctor("supabase_admin").arg("--repair-sql").feed(b"");
        let script = String::from_utf8(script.stdout).unwrap();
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
