//! Each format, given names that would break out of it.

use super::*;
use crate::check::{
    Fix,
    fix::{Edits, Triage},
    source::Source,
};
use serde_json::Value;
use std::sync::Arc;

fn report(format: Format, outcome: Outcome, file: &str, script: &str) -> String {
    let mut out = Vec::new();
    let mut reporter = Reporter::new(format, &mut out).unwrap();
    let source = Source::holding(file, script);
    let no_cuts = Edits::default();
    let mut triage = Triage::new(&Arc::default());
    crate::check::report(&mut triage, &source, &no_cuts, outcome, &mut reporter).unwrap();
    reporter.count_file(&source);
    reporter.finish(Action::Fix, &[]).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn text_lists_a_removal_on_one_line_that_cannot_steer_the_terminal() {
    let script = "drop schema realtime;";
    assert_eq!(
        report(Format::Text, Outcome::Removed, "\x1b[2J.sql", script),
        "removed \\u{1b}[2J.sql:1:13: dropping schema realtime [drop-object]\n\
         Checked 1 file: 1 finding removed, 0 left.\n"
    );
}

#[test]
fn text_gives_the_true_column_far_into_a_long_line() {
    let script = format!("/* {} */ drop schema realtime;", "é".repeat(500));
    let text = report(Format::Text, Outcome::Left(Fix::Safe), "a.sql", &script);
    assert!(text.contains("a.sql:1:520"), "{text}");
    assert!(text.contains("--fix leaves this"), "{text}");
}

#[test]
fn json_is_one_whole_document_with_any_number_of_findings() {
    for count in 0..3 {
        let script = "drop schema realtime;\n".repeat(count);
        let text = report(Format::Json, Outcome::Removed, "\"[].sql", &script);
        let json: Value = serde_json::from_str(&text).unwrap();
        let findings = json["findings"].as_array().unwrap();
        assert_eq!(json["version"], 1);
        assert_eq!(findings.len(), count);
        for (index, finding) in findings.iter().enumerate() {
            assert_eq!(finding["file"], "\"[].sql");
            assert_eq!(finding["line"], index + 1);
            assert_eq!(finding["removed"], true);
        }
    }
}

#[test]
fn a_name_cannot_start_a_github_command_of_its_own() {
    let script = "drop table realtime.\"%\n::stop\";";
    let text = report(Format::Github, Outcome::Found, "a:b,c.sql", script);
    assert!(text.starts_with("::error file=a%3Ab%2Cc.sql,line=1,endLine=2,title="));
    assert!(text.contains("%25%0A::stop"), "{text}");
    assert_eq!(text.lines().count(), 1);
}

#[test]
fn sarif_makes_a_uri_of_the_path_and_no_link_of_a_name() {
    let script = "drop table realtime.\"[a]{0}\";";
    let text = report(Format::Sarif, Outcome::Found, "/é #/a-b_~.sql", script);
    let log: Value = serde_json::from_str(&text).unwrap();
    let result = &log["runs"][0]["results"][0];
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "file:///%C3%A9%20%23/a-b_~.sql"
    );
    let message = result["message"]["text"].as_str().unwrap();
    assert!(message.contains(r"\[a\]{{0}}"), "{message}");
}
