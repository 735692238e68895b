//! What `doctor` says of the backstop, of sessions and of the publication.

use crate::{
    backstop::apply,
    harness::{Client, Guard, Postgres, Run, guard_command, read},
};
use serde_json::Value;

const EXEMPT: [&str; 3] = ["--exempt-role", "supabase_admin", "supabase_realtime_admin"];

fn server() -> Postgres {
    let postgres = Postgres::supabase();
    postgres.client().run("create user onlooker");
    postgres
}

/// The summaries of the `problems` or `notes` of one kind, a line each.
fn said_to(login: &str, postgres: &Postgres, list: &str, kind: &str) -> String {
    let url = format!("postgres://{login}@127.0.0.1:{}/work", postgres.port);
    let output = guard_command()
        .args(["doctor", "--format", "json", "--database-url", &url])
        .feed(b"");
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let entries = report[list].as_array().unwrap().iter();
    entries
        .filter(|entry| entry["kind"] == kind)
        .map(|entry| format!("{}\n", entry["summary"].as_str().unwrap()))
        .collect()
}

fn problems(postgres: &Postgres) -> String {
    said_to("onlooker", postgres, "problems", "backstop")
}

fn notes(postgres: &Postgres, kind: &str) -> String {
    said_to("onlooker", postgres, "notes", kind)
}

#[test]
fn its_absence_its_audit_mode_and_its_exempt_logins_are_notes() {
    let postgres = server();
    assert_eq!(problems(&postgres), "");
    assert_eq!(
        notes(&postgres, "backstop"),
        "the backstop is not installed\n"
    );
    let elsewhere = ["--mode", "audit", "--schema", "extensions"];
    apply(&postgres, &[&EXEMPT[..], &elsewhere].concat());
    assert_eq!(problems(&postgres), "");
    assert_eq!(
        notes(&postgres, "backstop"),
        "the backstop is in audit mode: it warns, and refuses nothing\n\
         the backstop does not bind supabase_admin on a direct connection\n"
    );
}

#[test]
fn a_look_through_the_guard_tells_which_layer_only_audits() {
    let postgres = server();
    let guard = Guard::start(postgres.port, "mode = 'audit'");
    let report = || {
        let url = format!("postgres://onlooker@127.0.0.1:{}/work", guard.port);
        let output = guard_command()
            .args(["doctor", "--database-url", &url])
            .feed(b"");
        String::from_utf8(output.stdout).unwrap()
    };
    apply(&postgres, &EXEMPT);
    assert!(report().contains("through a guard in audit mode"));
    assert!(report().ends_with("The backstop is installed.\n"));

    guard.reload("mode = 'enforce'");
    apply(&postgres, &[&EXEMPT[..], &["--mode", "audit"]].concat());
    assert!(!report().contains("through a guard in audit mode"));
    assert!(report().ends_with("The backstop is installed, in audit mode.\n"));
}

#[test]
fn each_part_that_is_out_of_force_is_a_problem_whatever_its_functions_say() {
    let postgres = server();
    let unwatched = "alter event trigger realtime_guard_start disable;
                     alter event trigger realtime_guard_end disable;
                     alter event trigger realtime_guard_drop disable;";
    for (damage, summary) in [
        (
            "",
            "event trigger realtime_guard_drop is not enabled always",
        ),
        (
            "alter table realtime.subscription disable trigger realtime_guard",
            "the trigger on realtime.subscription is not enabled always",
        ),
        (
            "drop event trigger realtime_guard_end;
             create event trigger realtime_guard_end on ddl_command_end when tag in ('COMMENT')
               execute function realtime_guard.on_end();
             alter event trigger realtime_guard_end enable always",
            "event trigger realtime_guard_end is missing",
        ),
        (
            "update pg_proc set prosrc = 'select 1/0' where oid = 'realtime_guard.status'::regproc",
            "its functions are not those that were installed",
        ),
        (
            "update pg_proc set prosrc = '$policy$ { $policy$' where oid = 'realtime_guard.policy'::regproc",
            "its policy is missing or damaged",
        ),
    ] {
        apply(
            &postgres,
            &[&EXEMPT[..], &["--schema", "realtime_guard"]].concat(),
        );
        assert_eq!(problems(&postgres), "");
        postgres.client().run(format!("{unwatched} {damage}"));
        let found = problems(&postgres);
        assert!(found.contains(summary), "{damage}: {found}");
    }
}

#[test]
fn an_old_format_and_another_policy_are_problems() {
    let postgres = server();
    postgres
        .client()
        .run(read("tests/fixtures/released/backstop.sql"));
    assert_eq!(problems(&postgres), "the backstop has the old format 1\n");
    postgres
        .client()
        .run(read("tests/fixtures/released/backstop-2.sql"));
    assert_eq!(problems(&postgres), "the backstop has the old format 2\n");
    apply(
        &postgres,
        &[&EXEMPT[..], &["--config", "config/hosted.toml"]].concat(),
    );
    assert!(problems(&postgres).contains("built from another policy"));
}

#[test]
fn a_role_that_skips_the_event_triggers_is_a_problem() {
    let postgres = server();
    apply(&postgres, &EXEMPT);
    let mut client = postgres.client();
    if client.value("select current_setting('server_version_num')::int >= 170000") == "t" {
        client.run("alter role postgres set event_triggers = false");
        assert!(problems(&postgres).contains("does not bind postgres"));
    }
    // The setting by which supautils shows that it is loaded.
    client.run("alter database work set supautils.reserved_roles = ''");
    assert!(problems(&postgres).contains("does not bind the superuser scram"));
}

#[test]
fn sessions_of_people_and_a_missing_publication_are_notes() {
    let postgres = server();
    let _sessions = ["postgres", "postgres", "authenticator"]
        .map(|login| Client::connect_to(postgres.port, login, "work"));
    assert_eq!(
        said_to("supabase_admin", &postgres, "notes", "session"),
        "postgres has 2 sessions from 127.0.0.1, which may not have come through a guard\n"
    );
    assert!(notes(&postgres, "session").starts_with("postgres has 2 sessions, which"));
    assert_eq!(notes(&postgres, "publication"), "");
    postgres.client().run("drop publication supabase_realtime");
    assert!(notes(&postgres, "publication").contains("supabase_realtime is missing"));
}
