//! `--databases`.

use super::{REALTIME, apply_command, supabase};
use crate::{
    harness::{Client, Run},
    refusal::FORBIDDEN,
};

#[test]
fn each_matching_database_is_covered_and_one_that_fails_stops_no_other() {
    let postgres = supabase();
    let client = |database| Client::connect_to(postgres.port, postgres.login, database);
    let mut admin = client("postgres");
    for name in ["p_closed", "p_one", "p_two\x1bé/?"] {
        admin.run(format!(r#"create database "{name}" template work"#));
    }
    admin.run("create database p_empty");
    admin.run("alter database p_closed allow_connections false");
    let install =
        |glob| apply_command(&postgres, &["--exempt-role", REALTIME, "--databases", glob]);
    let has_backstop = |name| client(name).value("select count(*) from pg_event_trigger") != "0";

    let output = install("p_*").feed(b"");
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{errors}");
    assert!(errors.starts_with("error: database p_closed: "), "{errors}");
    assert!(
        errors.ends_with("done in 2, and failed in p_closed\n"),
        "{errors}"
    );
    assert!(!output.stdout.contains(&0x1b));
    client("p_one").refused(FORBIDDEN);
    client("p_two\x1bé/?").refused(FORBIDDEN);
    assert!(!has_backstop("p_empty") && !has_backstop("work"));

    assert!(install("q_*").fails().contains("no database matches q_*"));
    assert!(
        install("p_empty")
            .fails()
            .contains("has a protected schema")
    );

    admin.run("alter database p_closed allow_connections true");
    Client::connect_to(postgres.port, REALTIME, "p_one").run("drop schema realtime cascade");
    let remove = || apply_command(&postgres, &["--remove", "--databases", "p_*"]).ok();
    assert_eq!(remove().matches("The backstop is removed").count(), 2);
    assert!(!has_backstop("p_one") && !has_backstop("p_two\x1bé/?"));
    assert_eq!(remove(), "No database that matches p_* has a backstop\n");

    let mut narrow = apply_command(&postgres, &["--remove"]);
    let output = narrow.env("REALTIME_GUARD_DATABASES", "p_*").feed(b"");
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(errors.contains("covers only the URL's"), "{errors}");
}
