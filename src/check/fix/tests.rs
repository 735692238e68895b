//! Scripts planned under the default policy, then written or shown as a diff.

use super::*;

const FORBIDDEN: &str = "alter table realtime.messages enable row level security;";

fn output(script: &str, write: impl Fn(&Source, &Edits, &mut Vec<u8>) -> Result<()>) -> String {
    let source = Source::holding("a.sql", script);
    let policy = Arc::default();
    let plan = Edits::of(&policy, &mut Triage::new(&policy), &source, Fix::Safe).unwrap();
    let mut out = Vec::new();
    write(&source, &plan, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn fixed(script: &str) -> String {
    output(script, |source, plan, out| {
        rewrite::write(source, plan, out)
    })
}

#[test]
fn a_statement_takes_its_line_along_only_if_it_is_alone_there() {
    assert_eq!(fixed(&format!("a;\r\n  {FORBIDDEN} \r\nb;")), "a;\r\nb;");
    assert_eq!(fixed(&format!("a; {FORBIDDEN}\nb;")), "a; \nb;");
    assert_eq!(fixed(&format!("{FORBIDDEN} -- why\n")), " -- why\n");
}

#[test]
fn the_header_of_a_dump_entry_goes_but_the_users_comment_stays() {
    let header = "--\n-- TOC entry 7\n-- Name: messages; Type: ROW SECURITY\n--\n\n";
    assert_eq!(fixed(&format!("a;\n{header}{FORBIDDEN}\n")), "a;\n");
    let comment = "--\n-- Name: messages\n-- Ask before changing this.\n--\n";
    assert_eq!(fixed(&format!("{comment}{FORBIDDEN}\n")), comment);
}

#[test]
fn a_copy_goes_with_its_data_only_if_the_data_has_an_end() {
    let copy = "copy realtime.schema_migrations from stdin;\n1\n";
    assert_eq!(fixed(&format!("{copy}\\.\nbegin;")), "begin;");
    assert_eq!(fixed(copy), copy);
}

#[test]
fn changes_far_apart_get_a_hunk_each_with_three_lines_of_context() {
    let script = format!("{FORBIDDEN}\na;\nb;\nc;\nd;\ne;\nf;\ng;\n{FORBIDDEN}\n");
    let expected = format!(
        "--- a/a.sql\n+++ b/a.sql\n\
         @@ -1,4 +1,3 @@\n-{FORBIDDEN}\n a;\n b;\n c;\n\
         @@ -6,4 +5,3 @@\n e;\n f;\n g;\n-{FORBIDDEN}\n"
    );
    assert_eq!(output(&script, diff), expected);
}

#[test]
fn a_diff_joins_what_a_cut_leaves_of_two_lines() {
    let expected = "--- a/a.sql\n+++ b/a.sql\n@@ -1,2 +1,1 @@\n\
                    -a; drop schema\n\
                    -realtime; begin;\n\\ No newline at end of file\n\
                    +a;  begin;\n\\ No newline at end of file\n";
    assert_eq!(output("a; drop schema\nrealtime; begin;", diff), expected);
}
