//! The level comes from the history. The facts here are generated from migrations of our own.

use super::site::{Report, STRANGER, Site};
use crate::harness::{Run, read};

const WITHDRAWN: &str = "insert into realtime.schema_migrations values (20260801000000, now());
    alter table realtime.subscription add selected text[]";

/// Each has its row.
const MIGRATIONS: [(i64, &str); 3] = [
    (
        20260715000000,
        "alter table realtime.subscription owner to supabase_admin;
         alter function realtime.send owner to supabase_admin",
    ),
    (
        20260901000000,
        "alter table realtime.subscription owner to supabase_realtime_admin;
         alter function realtime.send owner to supabase_realtime_admin",
    ),
    (
        20260902000000,
        "alter table realtime.messages add skip boolean",
    ),
];

const NEWER: (i64, &str) = (
    20260903000000,
    "alter table realtime.messages add expires timestamp;
     drop index realtime.messages_inserted_at_topic_index",
);

const REPLACE_SEND: &str = "create or replace function realtime.send(
    payload jsonb, event text, topic text, private boolean default true
  ) returns void language sql as 'select'";
const GRANT_ALL: &str = "grant all on all tables in schema realtime to anon";

fn migrate(site: &Site, (version, sql): (i64, &str)) {
    site.run(&format!(
        "{sql}; insert into realtime.schema_migrations values ({version}, now())"
    ));
}

/// With facts that know each of these migrations.
fn migrated(migrations: &[(i64, &str)]) -> Site {
    let site = Site::new();
    site.run("delete from realtime.schema_migrations where version > 20211116024918");
    site.merge_facts(&[]);
    for &migration in migrations {
        migrate(&site, migration);
        site.merge_facts(&[]);
    }
    site
}

#[test]
fn a_restore_without_owners_gets_them_back_and_keeps_every_row() {
    let site = migrated(&MIGRATIONS);
    site.run(&read("tests/fixtures/restore-without-owners.sql"));
    let problems = site.problems();
    assert!(problems.len() > 5);
    assert!(
        problems.iter().all(|it| it.starts_with("owner ")),
        "{problems:#?}"
    );
    site.repair();
    site.assert_problems(&[]);
    assert_eq!(
        site.value("select count(*) from realtime.schema_migrations"),
        "4"
    );
}

#[test]
fn a_login_that_cannot_read_the_history_calls_nothing_newer_foreign() {
    let site = migrated(&MIGRATIONS);
    migrate(&site, NEWER);
    site.run("select pg_stat_reset()");
    let report = site.look(STRANGER);
    assert_eq!(report.problems, Vec::<String>::new());
    report.assert_note("could not be read, so only what holds at every level was checked");
    report.assert_note("has had these: realtime.messages.expires");
    let script = site.doctor(STRANGER).arg("--repair-sql").ok();
    assert!(!script.contains("expires"), "{script}");
}

#[test]
fn a_withdrawn_migration_is_healthy_and_no_later_one_is_due() {
    let site = migrated(&MIGRATIONS);
    site.run(&format!(
        "delete from realtime.schema_migrations where version > 20260715000000;
         alter table realtime.messages drop skip; {WITHDRAWN}"
    ));
    site.merge_facts(&["--shape", "withdrawn"]);
    site.assert_problems(&[]);
    assert_eq!(site.look(STRANGER).problems, Vec::<String>::new());
}

#[test]
fn a_first_boot_with_an_empty_history_is_a_note() {
    let site = migrated(&MIGRATIONS);
    site.run(
        "drop table realtime.messages, realtime.subscription;
         drop owned by supabase_realtime_admin cascade;
         truncate realtime.schema_migrations",
    );
    site.assert_problems(&[]);
    (site.look("supabase_admin")).assert_note("lists none of Realtime's migrations");
}

#[test]
fn damage_is_found_at_a_known_level_despite_a_stray_row() {
    let site = migrated(&MIGRATIONS);
    site.run(&format!(
        "{REPLACE_SEND}; alter table realtime.messages drop skip;
         insert into realtime.schema_migrations values (20261201000000)"
    ));
    site.assert_problems(&[
        "changed_object realtime.send(jsonb, text, text, boolean)",
        "missing_object realtime.messages.skip",
        "migration realtime.schema_migrations",
    ]);
}

#[test]
fn the_repair_does_not_put_back_an_index_that_an_unknown_migration_may_have_dropped() {
    let site = migrated(&MIGRATIONS);
    let (_, sql) = NEWER;
    migrate(&site, (20260815000000, sql));
    site.run("alter table realtime.messages disable row level security");
    let index = "missing_object realtime.messages_inserted_at_topic_index".to_owned();
    let security = "changed_object realtime.messages".to_owned();
    assert!(site.problems().contains(&security));
    site.repair();
    let problems = site.problems();
    assert!(problems.contains(&index), "{problems:#?}");
    assert!(!problems.contains(&security), "{problems:#?}");
}

#[test]
fn certain_damage_is_found_at_a_newer_level_by_any_login() {
    let site = migrated(&MIGRATIONS);
    migrate(&site, NEWER);
    site.assert_problems(&[]);
    site.run(&format!(
        "{GRANT_ALL}; alter table realtime.messages drop private"
    ));
    for login in ["supabase_admin", STRANGER] {
        let problems = site.look(login).problems;
        for problem in [
            "grant realtime.messages",
            "grant realtime.schema_migrations",
            "missing_object realtime.messages.private",
        ] {
            assert!(problems.contains(&problem.into()), "{problems:#?}");
        }
    }
}

#[test]
fn the_owner_of_the_schema_has_lost_no_grant_on_it() {
    let site = Site::new();
    site.run("alter schema realtime owner to supabase_realtime_admin");
    let report = Report::of(&mut site.command("supabase_admin"));
    let lost = "grant realtime".to_owned();
    assert!(!report.problems.contains(&lost), "{:?}", report.problems);
    site.run("revoke usage on schema realtime from anon");
    let report = Report::of(&mut site.command("supabase_admin"));
    assert!(report.problems.contains(&lost), "{:?}", report.problems);
}
