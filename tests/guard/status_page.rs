//! The findings on the status page. `ecosystem::deployment` looks at it in Chromium.

use crate::{
    harness::{Client, Guard, Postgres, Run, eventually, http_get, read, stack},
    refusal::FORBIDDEN,
};
use std::{os::unix::fs::FileExt, path::Path, process::Command};

const DROP: &str = "drop table realtime.messages";

/// The words of some HTML, with a space for each tag.
fn words(html: &str) -> String {
    let texts = html.split('<').filter_map(|part| part.split_once('>'));
    let words = texts.flat_map(|(_tag, text)| text.split_whitespace());
    Vec::from_iter(words).join(" ")
}

fn page(guard: &Guard) -> String {
    words(&http_get(guard.admin, "/").1)
}

/// The text of each entry, from the top.
fn entries(guard: &Guard) -> Vec<String> {
    let html = http_get(guard.admin, "/").1;
    let (_, latest) = html.split_once(r#"<section id="latest">"#).unwrap();
    latest.split("<article>").skip(1).map(words).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text}");
}

fn logging_to(log: &Path, postgres: &Postgres, config: &str) -> Guard {
    let config = format!("audit_log = '{}'\n{config}", log.display());
    Guard::start(postgres.port, &config)
}

#[test]
fn a_retry_loop_takes_one_entry() {
    let (_postgres, guard) = stack("redact_literals = false");
    guard.client().refused(DROP);
    for connection in 0..3 {
        let mut client = guard.client();
        for id in 0..40 {
            client.refused(format!(
                "delete from realtime.subscription where id = {connection}{id}"
            ));
        }
    }
    let entries = entries(&guard);
    assert_eq!(entries.len(), 2);
    assert_has(&entries[0], "refused 120 times write-rows");
    assert_has(&entries[0], "where id = 239");
    assert_has(&entries[1], "refused drop-object");
}

#[test]
fn a_loop_over_new_names_leaves_other_findings_on_the_page() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.refused(DROP);
    for number in 0..120 {
        client.refused(format!("create table realtime.t{number} ()"));
    }
    let entries = entries(&guard);
    assert_eq!(entries.len(), 50);
    assert_has(&entries[0], "realtime.t119");
    assert_has(&entries[49], DROP);
    assert_has(&page(&guard), "create-object 120 0");
}

#[test]
fn audited_statements_are_not_counted_as_refusals_once_the_guard_enforces() {
    let (_postgres, guard) = stack("mode = 'audit'");
    guard.client().run(FORBIDDEN);
    guard.client().run(FORBIDDEN);
    guard.reload("mode = 'enforce'");
    guard.client().refused(FORBIDDEN);
    assert_has(&page(&guard), "Refusals in the last hour: 1 Audited: 2");
    assert_has(&page(&guard), "write-rows 1 2");
    let entries = entries(&guard);
    assert_has(&entries[0], "refused write-rows");
    assert_has(&entries[1], "audited 2 times write-rows");
}

#[test]
fn a_restart_refills_the_page_but_not_the_metrics() {
    let (postgres, before) = stack("audit_log = 'audit.jsonl'");
    let mut client = before.client();
    client.refused(format!("{DROP}; {FORBIDDEN}; {DROP}"));
    client.refused(FORBIDDEN);
    client.refused(FORBIDDEN);
    before.audit_log("audit.jsonl", 5);

    let log = before.directory.path().join("audit.jsonl");
    let after = logging_to(&log, &postgres, "");
    for guard in [&before, &after] {
        assert_has(&page(guard), "Refusals in the last hour: 3 Audited: 0");
        assert_has(&page(guard), "write-rows 2 0 drop-object 1 0");
    }
    after.client().refused(FORBIDDEN);
    let entries = entries(&after);
    assert_eq!(entries.len(), 2);
    assert_has(&entries[0], "refused 3 times write-rows");
    let writes = r#"blocked_statements_total{rule="write-rows",schema="realtime"}"#;
    assert_eq!(after.metric(writes), 1.0);
}

#[test]
fn a_huge_released_log_that_ends_within_a_line_refills_the_page_and_takes_new_lines() {
    let (postgres, _guard) = stack("");
    let line = read("tests/fixtures/released/audit.jsonl");
    let earlier = line.replace("2026-12-25T19:13:42", "2020-01-02T03:04:05");
    let later = line.replace("2026-12-25T19:13:42", "2020-01-03T00:00:00");
    let end = format!("\n{earlier}{later}{}", &line[..50]);
    let log = tempfile::NamedTempFile::new().unwrap();
    // A hole, which takes no room on the disk.
    let start = 64 << 30;
    log.as_file().write_all_at(end.as_bytes(), start).unwrap();

    let guard = logging_to(log.path(), &postgres, "");
    assert_has(&page(&guard), "Refusals in the last hour: 0");
    assert_has(&page(&guard), "By rule since 2020-01-02T03:04:05Z");
    assert_has(
        &entries(&guard)[0],
        "2 times write-rows · realtime.subscription \
         first 2020-01-02T03:04:05Z , last 2020-01-03T00:00:00Z",
    );

    guard.client().refused(DROP);
    eventually("the line is written", || {
        let size = log.as_file().metadata().unwrap().len();
        size > start + end.len() as u64 + 1
    });
    let restarted = logging_to(log.path(), &postgres, "");
    assert_has(&entries(&restarted)[0], DROP);
}

#[test]
fn literals_that_were_logged_stay_off_the_page_once_they_are_redacted() {
    let (postgres, before) = stack("audit_log = 'audit.jsonl'\nredact_literals = false");
    let secret = "alter role supabase_realtime_admin password 'hunter2'";
    before.client().refused(secret);
    before.audit_log("audit.jsonl", 1);
    let log = before.directory.path().join("audit.jsonl");

    let verbatim = logging_to(&log, &postgres, "redact_literals = false");
    assert_has(&page(&verbatim), "hunter2");
    let redacted = page(&logging_to(&log, &postgres, ""));
    assert_has(&redacted, "password ?");
    assert!(!redacted.contains("hunter2"));
}

#[test]
fn a_log_that_is_no_regular_file_is_not_read() {
    let (postgres, first) = stack("");
    let pipe = first.directory.path().join("pipe");
    Command::new("mkfifo").arg(&pipe).ok();
    for log in [&pipe, Path::new("-"), Path::new("/dev/full")] {
        let guard = logging_to(log, &postgres, "");
        assert_has(&page(&guard), "Nothing forbidden has been sent");
    }
}

#[test]
fn the_status_page_escapes_client_text_and_can_be_turned_off() {
    let (_postgres, guard) = stack("");
    Client::connect_with(guard.port, &[("application_name", "<script>")])
        .refused("drop table realtime.\"<script>\"");
    let (status, page) = http_get(guard.admin, "/");
    assert!(
        status == 200
            && page.contains("drop-object")
            && page.contains("script")
            && !page.contains("<script"),
        "{page}"
    );
    guard.reload("status_page = false");
    assert_eq!(
        ["/", "/healthz", "/other"].map(|path| http_get(guard.admin, path).0),
        [404, 200, 404]
    );
}
