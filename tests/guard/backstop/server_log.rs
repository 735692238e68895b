//! Findings on direct connections are in the server's log, and their statements are not.

use super::{AGENT, EXTENSIONS, Postgres, REALTIME, apply};
use crate::harness::Client;
use serde_json::Value;

const PREFIX: &str = "realtime-guard backstop finding: ";
const DELETE: &str = "delete from realtime.subscription where 'secret' = ''";

#[test]
fn a_log_of_fatal_errors_alone_gains_the_role_the_rule_and_the_object() {
    let postgres = super::supabase();
    let mut admin = postgres.client();
    admin.run("alter database work set log_min_messages = fatal");
    admin.run("create user plain");
    admin.run("grant usage on schema realtime to plain");
    admin.run("grant all on realtime.subscription to plain");
    let mut client = Client::connect_to(postgres.port, "plain", "work");
    for mode in ["enforce", "audit"] {
        EXTENSIONS.install(&postgres, &["--mode", mode]);
        client.query(format!("do $$ begin {DELETE}; end $$"));
        Client::connect_to(postgres.port, REALTIME, "work").run(DELETE);
    }
    let mut agent = postgres.client();
    agent.run("begin; create table realtime.t (a text default 'secret', b serial)");
    assert_eq!(agent.value("show log_min_messages"), "fatal");
    assert_eq!(agent.value("show log_min_error_statement"), "error");

    let log = postgres.process.log();
    let findings = log.lines().filter_map(|line| line.split_once(PREFIX));
    let facts = |(_, json): (&str, &str)| {
        let finding: Value = serde_json::from_str(json).unwrap();
        let fields = ["outcome", "role", "rule", "object"];
        fields.map(|name| finding[name].as_str().unwrap()).join(" ")
    };
    let findings: Vec<String> = findings.map(facts).collect();
    assert_eq!(findings.len(), 3, "{log}");
    assert_eq!(
        findings[0],
        "blocked plain write-rows realtime.subscription"
    );
    assert_eq!(
        findings[1],
        "audited plain write-rows realtime.subscription"
    );
    assert!(findings[2].starts_with(&format!("audited {AGENT} create-object realtime.t")));
    assert!(!log.contains("secret"), "{log}");
}

#[test]
fn a_csv_log_gets_no_line_whose_context_would_quote_a_statement() {
    let postgres = Postgres::with("log_destination = 'stderr, csvlog'", None);
    apply(&postgres, &["--exempt-role", REALTIME]);
    let mut client = postgres.client();
    let lines = || postgres.process.log().matches(PREFIX).count();
    client.refused(format!("do $$ begin {DELETE}; end $$"));
    assert_eq!(lines(), 0);
    client.refused(DELETE);
    client.refused("create table realtime.t ()");
    assert_eq!(lines(), 2);
}
