//! Metrics, the audit log and the admin routes.

use crate::{
    harness::{Client, Run, eventually, http_get, stack},
    refusal::FORBIDDEN,
};
use serde_json::json;
use std::{fs, process::Command};

const WRITES: &str = r#"blocked_statements_total{rule="write-rows",schema="realtime"}"#;

#[test]
fn metrics_start_at_zero_and_count_what_happened() {
    let (_postgres, guard) = stack("");
    assert_eq!(guard.metric(WRITES), 0.0);
    assert_eq!(guard.metric("upstream_up"), 1.0);
    let mut client = guard.client();
    client.run("select 1; select 2");
    client.refused(format!("{FORBIDDEN}; {FORBIDDEN}"));
    assert_eq!(
        [
            WRITES,
            "statements_total",
            "connections_open",
            "connections_accepted_total"
        ]
        .map(|series| guard.metric(series)),
        [1.0, 4.0, 1.0, 1.0]
    );
    assert!(guard.metric("judging_seconds_total") > 0.0);
    drop(client);
    eventually("the connection is closed", || {
        guard.metric("connections_open") == 0.0
    });
}

#[test]
fn every_metric_is_documented() {
    let (_postgres, guard) = stack("");
    let metrics = http_get(guard.admin, "/metrics").1;
    let manual = crate::harness::read("docs/monitoring.md");
    let names: Vec<&str> = metrics
        .lines()
        .filter_map(|line| {
            line.strip_prefix("# TYPE realtime_guard_")?
                .split(' ')
                .next()
        })
        .collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn the_audit_log_has_a_line_for_each_finding_without_literals() {
    let (_postgres, guard) = stack("audit_log = 'audit.jsonl'");
    let mut client = Client::connect_with(guard.port, &[("application_name", "a \"tool\"")]);
    let pid = client
        .value("select pg_backend_pid()")
        .parse::<u32>()
        .unwrap();
    let port = client.socket.get_ref().local_addr().unwrap().port();
    client.refused(format!(
        "alter role supabase_realtime_admin /* hunter2 */ password 'hunter2'; \
         drop table realtime.a{}",
        ", é".repeat(2000)
    ));
    let mut records = guard.audit_log("audit.jsonl", 2);
    humantime::parse_rfc3339(
        records[0]
            .as_object_mut()
            .unwrap()
            .remove("time")
            .unwrap()
            .as_str()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        records[0],
        json!({
            "version": 1,
            "outcome": "blocked",
            "source": "proxy",
            "rule": "exempt-role",
            "schema": "realtime",
            "object": "supabase_realtime_admin",
            "role": "postgres",
            "database": "work",
            "client_address": "127.0.0.1",
            "client_port": port,
            "application_name": "a \"tool\"",
            "server_pid": pid,
            "statement": "alter role supabase_realtime_admin password ?",
        })
    );
    assert_eq!(records[1]["continuation"], true);
    assert!((1000..=1024).contains(&records[1]["statement"].as_str().unwrap().len()));
    assert!(
        !guard.process.log().contains("hunter2")
            && !http_get(guard.admin, "/").1.contains("hunter2")
    );
}

#[test]
fn the_audit_log_reopens_on_sighup() {
    let (_postgres, guard) = stack("audit_log = 'audit.jsonl'");
    guard.client().refused(FORBIDDEN);
    guard.audit_log("audit.jsonl", 1);
    fs::rename(
        guard.directory.path().join("audit.jsonl"),
        guard.directory.path().join("old.jsonl"),
    )
    .unwrap();
    guard.reload("audit_log = 'audit.jsonl'\nredact_literals = false");
    guard
        .client()
        .refused("delete from realtime.subscription where id = 7");
    assert_eq!(
        guard.audit_log("audit.jsonl", 1)[0]["statement"],
        "delete from realtime.subscription where id = 7"
    );
    assert_eq!(guard.audit_log("old.jsonl", 1).len(), 1);
}

#[test]
fn a_full_disk_or_a_blocked_pipe_loses_lines_and_stalls_nothing() {
    let (_postgres, guard) = stack("audit_log = '/dev/full'");
    let mut client = guard.client();
    client.refused(FORBIDDEN);
    eventually("the line is counted", || {
        guard.metric("audit_lines_lost_total") == 1.0
    });
    Command::new("mkfifo")
        .arg(guard.directory.path().join("pipe"))
        .ok();
    guard.reload("audit_log = 'pipe'");
    // Repeats would be collapsed, and so would too much from one login.
    for login in ["a", "b", "c", "d", "e"] {
        client.run(format!("create role {login} login"));
        let mut client = Client::connect_to(guard.port, login, "work");
        for turn in 0..20 {
            let statement = |table| format!("drop table realtime.t{turn}_{table};");
            client.refused((0..100).map(statement).collect::<String>());
        }
    }
    assert!(guard.metric("audit_lines_lost_total") > 800.0);
}
