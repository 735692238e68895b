//! The status page. `ecosystem::browser` looks at it in Chromium.

use crate::{
    backstop::apply,
    databases::Host,
    harness::{Client, Guard, Postgres, Run, eventually, http_get, http_get_with, read, stack},
    refusal::FORBIDDEN,
};
use std::{fs, os::unix::fs::FileExt, path::Path, process::Command};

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
    entries_at(guard, "")
}

fn entries_at(guard: &Guard, query: &str) -> Vec<String> {
    let html = http_get(guard.admin, &format!("/{query}")).1;
    let starts = html.split(r#"<article class="finding""#).skip(1);
    starts
        .map(|rest| words(rest.split("</article>").next().unwrap()))
        .collect()
}

/// The query that the first link with this text leads to.
fn link(guard: &Guard, query: &str, text: &str) -> Option<String> {
    let html = http_get(guard.admin, &format!("/{query}")).1;
    let mut links = html.split("href=\"").skip(1);
    let link = links.find(|rest| words(rest.split("</a>").next().unwrap()) == text)?;
    Some(link.split('"').next()?.replace("&#38;", "&"))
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
    let (_postgres, guard) = stack("");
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
    assert_has(&entries[0], "where id = ?");
    assert_has(&entries[1], "refused once drop-object");
}

#[test]
fn a_statement_takes_one_entry_wherever_it_stands_in_a_message() {
    let (_postgres, guard) = stack("");
    guard.client().refused(DROP);
    guard.client().refused(format!("{FORBIDDEN}; {DROP}"));
    let entries = entries_at(&guard, "?rule=drop-object");
    assert_eq!(entries.len(), 1);
    assert_has(&entries[0], "refused 2 times");
}

#[test]
fn each_distinct_statement_is_on_one_of_the_pages() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.refused(format!("{FORBIDDEN}; {DROP}"));
    for number in 0..120 {
        client.refused(format!("create table realtime.t{number} ()"));
    }
    let mut entries = Vec::new();
    let mut next = Some(String::new());
    while let Some(query) = next {
        entries.extend(entries_at(&guard, &query));
        next = link(&guard, &query, "Older");
    }
    assert_eq!(entries.len(), 122);
    for (entry, number) in entries.iter().zip((0..120).rev()) {
        assert_has(entry, &format!("realtime.t{number} "));
    }
    assert_has(&entries[120], DROP);
    assert_has(&page(&guard), "122 distinct, page 1 of 3");
    assert_has(&page(&guard), "create-object 120 0");
    for (query, count) in [("?page=0", 50), ("?page=x&%ff", 50), ("?page=99", 22)] {
        assert_eq!(entries_at(&guard, query).len(), count, "{query}");
    }
}

#[test]
fn what_the_list_has_no_room_for_is_counted() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.refused(DROP);
    for number in 0..2000 {
        client.refused(format!("create table realtime.t{number} ()"));
    }
    assert_has(&page(&guard), "1501 distinct");
    assert_has(&page(&guard), "for lack of room: 500.");
    assert_eq!(entries(&guard).len(), 50);
    assert_has(&entries_at(&guard, "?rule=drop-object")[0], DROP);
}

#[test]
fn links_narrow_the_findings_and_widen_them_again() {
    let (_postgres, guard) = stack("");
    let name = "a&b=c +%#?";
    let mut client = Client::connect_with(guard.port, &[("application_name", name)]);
    client.refused(DROP);
    client.refused(FORBIDDEN);
    guard.client().refused(DROP);

    let by_name = link(&guard, "", &name.replace('&', "&#38;")).unwrap();
    assert_eq!(entries_at(&guard, &by_name).len(), 2);
    let by_both = link(&guard, &by_name, "drop-object").unwrap();
    assert_eq!(entries_at(&guard, &by_both).len(), 1);
    let by_rule = link(&guard, &by_both, "×").unwrap();
    assert_eq!(by_rule, "?rule=drop-object");
    assert_eq!(entries_at(&guard, &by_rule).len(), 2);
    for (field, value) in [("login", "postgres"), ("database", "work")] {
        let query = link(&guard, "", value).unwrap();
        assert_eq!(query, format!("?{field}={value}"));
        assert_eq!(entries_at(&guard, &query).len(), 3);
        assert_eq!(entries_at(&guard, &format!("{query}2")).len(), 0);
    }
}

#[test]
fn a_failed_reload_shows_until_one_succeeds_and_lost_lines_are_counted() {
    let config = "audit_log = '/dev/full'";
    let (_postgres, guard) = stack(config);
    let shows = |text| page(&guard).contains(text);
    assert!(!shows("reload failed") && !shows("lines lost"));
    guard.reload("mode = 'neither'");
    assert!(shows("The latest reload failed"));
    guard.reload(config);
    assert!(!shows("reload failed"));
    guard.client().refused(DROP);
    eventually("the loss shows", || shows("Audit log lines lost: 1."));
}

#[test]
fn a_request_for_a_foreign_host_needs_the_password_for_the_page_alone() {
    let (_postgres, guard) = stack("");
    let get = |path, login: &str| {
        let login = openssl::base64::encode_block(login.as_bytes());
        let headers = format!("Host: site.example\r\nAuthorization: Basic {login}");
        http_get_with(guard.admin, path, &headers)
    };
    for config in ["", "status_password = ''"] {
        guard.reload(config);
        let (status, text) = get("/", "me:");
        assert_eq!(status, 403);
        assert_has(&text, "Set status_password");
    }
    guard.reload("status_password = 'sesame'");
    assert_eq!(get("/", "me:").0, 401);
    assert_eq!(get("/", "me:sesame").0, 200);
    assert_eq!(http_get(guard.admin, "/").0, 200);
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(get(path, "me:").0, 200, "{path}");
    }
    assert!(!(guard.process.log() + &page(&guard)).contains("sesame"));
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
    assert_has(&entries[0], "refused once write-rows");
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
    assert_has(&entries[0], "refused 4 times write-rows");
    assert_has(&entries[1], DROP);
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
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("audit.jsonl");
    let log = fs::File::create(&path).unwrap();
    // A hole, which takes no room on the disk.
    let start = 64 << 30;
    log.write_all_at(end.as_bytes(), start).unwrap();

    let guard = logging_to(&path, &postgres, "");
    assert_has(&page(&guard), "Refusals in the last hour: 0");
    assert_has(&page(&guard), "By rule since 2020-01-02 03:04:05 UTC");
    let entry = &entries(&guard)[0];
    assert_has(entry, "2 times write-rows · realtime.subscription");
    assert_has(
        entry,
        "Last 2020-01-03 00:00:00 UTC First 2020-01-02 03:04:05 UTC",
    );

    guard.client().refused(DROP);
    eventually("the log is rotated, and the line is written", || {
        let is_rotated = fs::metadata(&path).is_ok_and(|it| it.len() < start);
        is_rotated && fs::read_to_string(&path).unwrap().ends_with('\n')
    });
    let restarted = logging_to(&path, &postgres, "");
    assert_has(&entries(&restarted)[0], DROP);
}

#[test]
fn an_actor_is_marked_as_claimed() {
    let (postgres, first) = stack("");
    let line = read("tests/fixtures/released/audit.jsonl");
    let log = first.directory.path().join("audit.jsonl");
    fs::write(&log, line.replacen('{', r#"{"actor":"user: <b>","#, 1)).unwrap();
    let entries = entries(&logging_to(&log, &postgres, ""));
    assert_has(
        &entries[0],
        "Actor (claimed, not verified) user: &#60;b&#62;",
    );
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
            && page.contains("&#60;script")
            && !page.contains("<script>"),
        "{page}"
    );
    guard.reload("status_page = false");
    assert_eq!(
        ["/", "/healthz", "/other"].map(|path| http_get(guard.admin, path).0),
        [404, 200, 404]
    );
}

#[test]
fn one_databases_backstop_does_not_hide_that_another_has_none() {
    let host = Host::with(&["p2"]);
    apply(&host.postgres, &["--exempt-role", host.postgres.login]);
    host.postgres.copy_work(["p1"]);
    let guard = host.guard("");
    let rows = "p2 Through this guard only Healthy";
    let page = || words(&http_get(guard.admin, "/").1);
    eventually("both have been seen", || {
        let page = page();
        page.contains(rows) && page.contains("p1 Protected, with limits Healthy")
    });
    let page = page();
    assert!(page.contains("The backstop is not installed"), "{page}");
    assert!(page.find(rows) < page.find("p1 Protected"), "{page}");
}
