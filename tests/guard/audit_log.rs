//! The audit log stays bounded without losing a count, and `report` gives its verdict.

use crate::harness::{Guard, Postgres, Run, guard_command, read, stack};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};

const DELETE: &str = "delete from realtime.subscription where id = 1";

fn report(arguments: &[&str], log: &Path) -> String {
    guard_command().arg("report").args(arguments).arg(log).ok()
}

fn summary(arguments: &[&str], log: &Path) -> Value {
    serde_json::from_str(&report(&[arguments, &["--format", "json"]].concat(), log)).unwrap()
}

/// Gives the log's path, once all is written.
fn stop(guard: &mut Guard) -> std::path::PathBuf {
    guard.process.signal(Signal::TERM);
    assert!(guard.process.wait().success(), "{}", guard.process.log());
    guard.directory.path().join("audit.jsonl")
}

fn statement<'a>(summary: &'a Value, start: &str) -> &'a Value {
    let mut statements = summary["statements"].as_array().unwrap().iter();
    let found = statements.find(|it| it["statement"].as_str().unwrap().starts_with(start));
    found.unwrap_or_else(|| panic!("no {start} in {summary}"))
}

#[test]
fn a_loop_rotates_no_other_finding_away_and_keeps_its_count() {
    let (_postgres, mut guard) = stack("audit_log = 'audit.jsonl'\naudit_log_max_size = '16KiB'");
    let mut client = guard.client();
    client.refused("truncate realtime.subscription");
    for turn in 0..2000 {
        client.refused(DELETE);
        client.refused(format!("create table realtime.t{turn} ()"));
    }
    drop(client);
    let summary = summary(&[], &stop(&mut guard));
    assert_eq!(summary["blocked"], 4001);
    assert_eq!(statement(&summary, "truncate")["count"], 1);
    assert_eq!(statement(&summary, "delete")["count"], 2000);
    let listed = summary["statements"].as_array().unwrap().len() as u64;
    assert_eq!(listed - 2 + summary["left_out"].as_u64().unwrap(), 2000);
    assert!(guard.process.log().lines().count() < 100);
}

#[test]
fn a_loop_of_many_commands_rotates_no_other_finding_away() {
    let (_postgres, mut guard) = stack("audit_log = 'audit.jsonl'\naudit_log_max_size = '128KiB'");
    let mut client = guard.client();
    client.refused("truncate realtime.subscription");
    let columns = "a_column_with_a_long_name, ".repeat(40);
    for turn in 0..150 {
        let table = format!("realtime.t{turn}");
        client.refused(format!("create view {table} ({columns} z) as select"));
        client.refused(format!("insert into {table} ({columns} z) select"));
        client.refused(format!("update {table} set ({columns} z) = (select)"));
        client.refused(format!("delete from {table} returning {columns} z"));
        client.refused(format!("grant update ({columns} z) on {table} to anon"));
    }
    drop(client);
    let summary = summary(&[], &stop(&mut guard));
    assert_eq!(summary["blocked"], 751);
    assert_eq!(statement(&summary, "truncate")["count"], 1);
}

#[test]
fn a_message_of_many_findings_hides_no_kind_of_change_and_counts_the_rest() {
    let (_postgres, mut guard) = stack("audit_log = 'audit.jsonl'");
    let each = |sql: &str| String::from_iter((0..120).map(|it| sql.replace('#', &it.to_string())));
    let last = "truncate realtime.subscription; drop table realtime.messages";
    let mut client = guard.client();
    client.refused(each("insert into realtime.subscription values (#);") + last);
    client.refused(each("update realtime.subscription set c# = 1;") + last);
    client.refused(each("create table realtime.t# ();") + last);
    drop(client);
    let summary = summary(&[], &stop(&mut guard));
    assert_eq!(summary["blocked"], 3);
    assert_eq!(statement(&summary, "insert")["count"], 120);
    assert_eq!(statement(&summary, "truncate")["count"], 3);
    assert_eq!(statement(&summary, "drop")["count"], 3);
    assert_eq!(summary["left_out"], 2 * 22);
}

#[test]
fn a_change_after_thousands_of_findings_in_its_message_is_recorded() {
    let (_postgres, mut guard) = stack("audit_log = 'audit.jsonl'");
    let inserts = "insert into realtime.subscription values (1);".repeat(2500);
    let tables = String::from_iter((0..2500).map(|it| format!("create table realtime.t{it} ();")));
    let mut client = guard.client();
    client.refused(inserts + "truncate realtime.subscription");
    client.refused(tables + "drop table realtime.messages");
    drop(client);
    let summary = summary(&[], &stop(&mut guard));
    assert_eq!(statement(&summary, "truncate")["count"], 1);
    assert_eq!(statement(&summary, "drop")["count"], 1);
    let statements = summary["statements"].as_array().unwrap().iter();
    let listed: u64 = statements.map(|it| it["count"].as_u64().unwrap()).sum();
    assert_eq!(listed + summary["left_out"].as_u64().unwrap(), 5002);
}

#[test]
fn what_only_the_backstop_warns_of_is_recorded_beside_a_messages_other_findings() {
    let (postgres, mut guard) = stack("audit_log = 'audit.jsonl'\nmode = 'audit'");
    postgres.client().run(
        "create view migrations as table realtime.schema_migrations;
         create view subscriptions as table realtime.subscription",
    );
    crate::backstop::apply(&postgres, &["--exempt-role", "postgres", "--mode", "audit"]);
    let mut client = guard.client();
    client.run("truncate realtime.messages; delete from migrations where false");
    client.run("delete from subscriptions; delete from subscriptions; delete from migrations");
    drop(client);
    let log = fs::read_to_string(stop(&mut guard)).unwrap();
    let gist = |line| {
        let record: Value = serde_json::from_str(line).unwrap();
        json!([record["source"], record["object"], record["continuation"]])
    };
    let expected = [
        json!(["proxy", "realtime.messages", null]),
        json!(["backstop", "realtime.schema_migrations", true]),
        json!(["backstop", "realtime.subscription", null]),
        json!(["backstop", "realtime.schema_migrations", true]),
    ];
    assert_eq!(Vec::from_iter(log.lines().map(gist)), expected);
}

#[test]
fn the_count_of_a_loop_is_written_without_waiting_for_another_finding() {
    let (_postgres, guard) = stack("audit_log = 'audit.jsonl'");
    let mut client = guard.client();
    for _ in 0..11 {
        client.refused(DELETE);
    }
    assert_eq!(guard.audit_log("audit.jsonl", 11).len(), 11);
}

#[test]
fn at_the_limit_on_file_size_the_log_is_rotated_and_the_guard_lives() {
    let postgres = Postgres::start();
    let mut limited = Command::new("bash");
    // Its own output is a file too, and must not be limited.
    limited.args(["-c", "exec > >(cat) 2>&1; ulimit -f 4; exec \"$@\"", "bash"]);
    limited.arg(guard_command().get_program());
    let upstream = format!("127.0.0.1:{}", postgres.port);
    let mut guard = Guard::launch(limited, &upstream, "audit_log = 'audit.jsonl'");
    for turn in 0..30 {
        guard
            .client()
            .refused(format!("create table realtime.t{turn} ()"));
    }
    let summary = summary(&[], &stop(&mut guard));
    assert_eq!(summary["blocked"], 30);
    assert!(summary["files"].as_u64() > Some(1));
}

#[test]
fn the_report_lists_each_statement_and_its_config_lines_allow_it() {
    let (postgres, mut guard) = stack("audit_log = 'audit.jsonl'\nmode = 'audit'");
    let allowable = [
        DELETE,
        "truncate realtime.subscription, realtime.messages",
        "grant execute on function realtime.topic to anon",
    ];
    let mut client = guard.client();
    client.run(DELETE);
    client.run(format!(
        "{}; create table realtime.mine ()",
        allowable.join("; ")
    ));
    drop(client);
    let log = stop(&mut guard);

    let summary = summary(&["--since", "1h"], &log);
    assert_eq!(summary["safe_to_enforce"], false);
    assert_eq!(summary["audited"], 2);
    assert_eq!(summary["statements"].as_array().unwrap().len(), 4);
    assert_eq!(statement(&summary, "create")["config"], Value::Null);
    assert_eq!(statement(&summary, "truncate")["count"], 1);
    assert_eq!(
        statement(&summary, "delete")["senders"],
        json!([{"role": "postgres", "database": "work", "application_name": "", "actor": null, "count": 2}])
    );
    for sql in allowable {
        let config = statement(&summary, &sql[..5])["config"].as_str().unwrap();
        let enforcing = Guard::start(postgres.port, config);
        enforcing.client().run(sql);
        enforcing
            .client()
            .run("drop policy if exists p on realtime.messages");
        enforcing
            .client()
            .refused("update realtime.subscription set entity = ''");
    }
    let allowing_all = Guard::start(postgres.port, summary["config"].as_str().unwrap());
    allowing_all.client().run(allowable.join("; "));
    let text = report(&[], &log);
    assert!(text.contains("To allow all that can be allowed"), "{text}");
    assert!(text.contains("  by postgres on work: 2 times\n"), "{text}");
    assert!(
        text.lines()
            .last()
            .unwrap()
            .starts_with("Not safe to enforce"),
        "{text}"
    );
}

#[test]
fn a_statement_that_does_two_things_to_a_table_counts_once_and_gets_both_allowances() {
    let (postgres, mut guard) = stack("audit_log = 'audit.jsonl'\nmode = 'audit'");
    let sql = "with gone as (delete from realtime.subscription) \
               update realtime.subscription set entity = '' where false";
    guard.client().run(sql);
    let summary = summary(&[], &stop(&mut guard));
    assert_eq!(statement(&summary, "with")["count"], 1);
    let allowing = Guard::start(postgres.port, summary["config"].as_str().unwrap());
    allowing.client().run(sql);
}

#[test]
fn released_rotated_gzipped_and_damaged_logs_are_read_once_each() {
    let directory = tempfile::tempdir().unwrap();
    let line = read("tests/fixtures/released/audit.jsonl");
    let path = |name: &str| directory.path().join(name);
    let damaged = format!(
        "\u{feff}{line}\n\0\0\n{}\n{}\n{line}",
        &line[..30],
        "x".repeat(200_000)
    );
    fs::write(path("a.jsonl"), damaged.replace('\n', "\r\n")).unwrap();
    fs::write(path("a.jsonl.1"), &line).unwrap();
    fs::write(path("a.jsonl.2"), &line).unwrap();
    Command::new("gzip").arg(path("a.jsonl.2")).ok();
    fs::write(
        path("b.jsonl"),
        line.replace("\"statement\":\"", "\"statement\":\"\\u001b[2J"),
    )
    .unwrap();
    Command::new("gzip").arg(path("b.jsonl")).ok();
    let others = [path("a.jsonl.1"), path("b.jsonl.gz")];
    let others = others.each_ref().map(|path| path.to_str().unwrap());

    let all = summary(&others, &path("a.jsonl"));
    assert_eq!(
        [&all["files"], &all["blocked"], &all["damaged_lines"]],
        [4, 5, 3]
    );
    assert_eq!(all["safe_to_enforce"], true);
    let text = report(&others, &path("a.jsonl"));
    assert!(!text.contains('\x1b'));
    assert!(text.contains("Direct connections are not in"), "{text}");
    assert_eq!(summary(&["--since", "1s"], &path("a.jsonl"))["blocked"], 0);
}

fn audited_line() -> String {
    read("tests/fixtures/released/audit.jsonl").replace("blocked", "audited")
}

#[test]
fn a_log_is_read_as_utf16_or_gzip_from_stdin_or_from_its_rotated_file_alone() {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("audit.jsonl");
    let line = audited_line();
    let marked = format!("\u{feff}{line}");
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(to_bytes).collect();
    let gzipped = Command::new("gzip").feed(line.as_bytes()).stdout;
    for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), gzipped] {
        fs::write(log.with_added_extension("1"), &bytes).unwrap();
        let text = report(&[], &log);
        assert!(text.contains("let 1 message through"), "{text}");
        assert_eq!(guard_command().args(["report", "-"]).ok_with(&bytes), text);
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_nothing_is_called_safe() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::write(path("quiet"), read("tests/fixtures/released/audit.jsonl")).unwrap();
    let line = audited_line();
    let gzipped = Command::new("gzip").feed(line.as_bytes()).stdout;
    fs::write(path("prefixed"), format!("guard-1  | {line}")).unwrap();
    fs::write(path("cut.gz"), &gzipped[..40]).unwrap();
    for name in ["prefixed", "cut.gz", "missing"] {
        for (format, verdict) in [
            ("text", "No verdict: 1 file could not be read."),
            ("json", r#""safe_to_enforce": false"#),
        ] {
            let output = guard_command()
                .args(["report", "--format", format, name, "quiet"])
                .current_dir(&directory)
                .feed(b"");
            assert_eq!(output.status.code(), Some(2));
            let error = String::from_utf8(output.stderr).unwrap();
            assert!(error.contains(&format!("cannot read {name}: ")), "{error}");
            let report = String::from_utf8(output.stdout).unwrap();
            assert!(report.contains(verdict), "{report}");
        }
    }
}
