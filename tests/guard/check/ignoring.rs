//! Ignore comments and excluded files.

use super::{as_people_save, check, directory_with, findings, fixed};
use crate::harness::stack;
use std::{fs, os::unix::fs::symlink, path::Path};

const RLS: &str = "alter table realtime.messages enable row level security;\n";
const DROP: &str = "drop table realtime.subscription;\n";
const IGNORE_RLS: &str = "-- realtime-guard: ignore enable-rls\n";
const IGNORE_FILE: &str = "-- realtime-guard: ignore-file\n";

#[test]
fn a_comment_silences_its_rule_in_the_next_statement_only() {
    let kept = format!("{IGNORE_RLS}\n-- café\n{RLS}");
    let script = format!("{kept}{RLS}");
    assert_eq!(findings(&script), ["5:13 enable-rls"]);
    for (saved, expected) in as_people_save(&script).iter().zip(as_people_save(&kept)) {
        assert_eq!(findings(saved), ["5:13 enable-rls"]);
        assert_eq!(fixed(saved), expected);
    }
}

#[test]
fn what_is_ignored_is_neither_reported_nor_fixed() {
    for script in [
        format!("{IGNORE_FILE}{RLS}{DROP}"),
        format!("begin;\n--Realtime-Guard:IGNORE-FILE -- applied\n{RLS}"),
        format!("{IGNORE_FILE}select 'never closed"),
        format!("-- realtime-guard: ignore policy, drop-object -- see the ticket\n{DROP}"),
        format!(
            "{IGNORE_RLS}-- realtime-guard: ignore drop-object\ndo $$ begin {RLS}{DROP} end $$"
        ),
        format!("do language plpgsql $a$ begin\n{IGNORE_RLS}{RLS} end $a$;"),
        format!("do $$ begin\n{IGNORE_RLS}execute '{RLS}'; end $$;"),
        format!("do $$ declare s text := '{RLS}'; begin\n{IGNORE_RLS}execute s; end $$;"),
        format!("create procedure p() language sql as $$\n{IGNORE_RLS}{RLS}$$;"),
        format!("insert into t values (1);\ninsert into t values (2);\n{IGNORE_RLS}{RLS}"),
        format!("copy t from stdin;\n1\n\\.\n{IGNORE_RLS}{RLS}"),
        format!("{IGNORE_RLS}select '{RLS}' \\gexec\n"),
        format!("select '{RLS}';\n{IGNORE_RLS}\\gexec\n"),
        format!("{}{RLS}", IGNORE_RLS.replace(' ', "\u{a0}")),
        "-- realtime-guard: ignore write-rows\ncopy realtime.subscription from stdin;\n1\n\\.\n"
            .into(),
    ] {
        assert_eq!(findings(&script), [""; 0], "{script}");
        assert_eq!(fixed(&script), script.as_bytes(), "{script}");
    }
}

#[test]
fn in_a_block_the_other_statements_are_still_reported_and_fixed() {
    let script = format!("do $$ begin\n{RLS}{IGNORE_RLS}{RLS}{RLS}end $$;");
    assert_eq!(findings(&script), ["2:13 enable-rls", "5:13 enable-rls"]);
    let expected = format!("do $$ begin\n{IGNORE_RLS}{RLS}end $$;");
    assert_eq!(fixed(&script), expected.as_bytes());
}

#[test]
fn a_comment_before_a_compound_statement_covers_all_of_it_and_no_more() {
    for (opening, closing) in [
        ("if true then drop table if exists t; else", "end if;"),
        (
            "for i in 1..2 loop perform case when true then 1 end;",
            "end loop;",
        ),
        ("<<again>> loop if true then exit; end if;", "end loop;"),
        ("begin null; exception when others then", "end;"),
        ("case when true then null; else", "end case;"),
    ] {
        let script = format!("do $$ begin\n{IGNORE_RLS}{opening}\n{RLS}{closing}\n{RLS}end $$;");
        assert_eq!(findings(&script), ["6:13 enable-rls"], "{script}");
    }
}

#[test]
fn another_rule_is_reported_but_the_statement_stays_with_its_comment() {
    let script = format!("{IGNORE_RLS}{DROP}");
    assert_eq!(findings(&script), ["2:12 drop-object"]);
    assert_eq!(fixed(&script), script.as_bytes());
}

#[test]
fn words_that_are_no_comment_silence_nothing() {
    for words in [IGNORE_FILE, IGNORE_RLS] {
        for script in [
            format!("select '\n{words}';\n{RLS}"),
            format!("select $$\n{words}$$;\n{RLS}"),
            format!("select 1 as \"\n{words}\";\n{RLS}"),
            format!("/* /* */\n{words}*/\n{RLS}"),
            format!("-- do not write {words}{RLS}"),
            format!("\\echo {words}{RLS}"),
            format!("copy t from stdin;\n{words}\\.\n{RLS}"),
            format!("do $$ begin execute $q$\n{words}{RLS}$q$; end $$;"),
        ] {
            assert_eq!(findings(&script).len(), 1, "{script}");
        }
    }
}

#[test]
fn a_mistaken_comment_is_named_and_costs_no_statement() {
    for (script, cause) in [
        (
            format!("\n-- realtime-guard: ignore enable_rls\n{RLS}"),
            "line 2: there is no rule `enable_rls`",
        ),
        (
            format!("-- realtime-guard: ignore\n{RLS}"),
            "line 1: name the rule",
        ),
        (
            format!("-- realtime-guard: ignore_file\n{RLS}"),
            "line 1: write `realtime-guard: ignore RULE`",
        ),
        (
            format!("-- realtime-guard: ignore-file policy\n{RLS}"),
            "line 1: ignore-file takes no rule",
        ),
        (
            format!("{} {IGNORE_RLS}", RLS.trim_end()),
            "line 1: put the ignore comment on a line of its own",
        ),
        (
            format!("{} /* why */ {IGNORE_RLS}", RLS.trim_end()),
            "line 1: put the ignore comment on a line of its own",
        ),
        (
            format!("{RLS}{IGNORE_FILE}"),
            "line 2: ignore-file comes after a finding",
        ),
    ] {
        let directory = directory_with(&[("a.sql", script.as_bytes())]);
        let (code, output) = check(directory.path(), &["--fix", "."]);
        assert_eq!(code, 2, "{output}");
        assert!(output.contains(&format!("a.sql: {cause}")), "{output}");
        assert!(output.contains("error[enable-rls]"), "{output}");
        assert_eq!(content(directory.path(), "a.sql"), script);
    }
}

fn content(directory: &Path, name: &str) -> String {
    fs::read_to_string(directory.join(name)).unwrap()
}

/// `db/old/1.sql` and `db/2.sql`, each with a finding, and `link`, which leads to `db`.
fn repository() -> tempfile::TempDir {
    let root = tempfile::Builder::new().prefix("[a]").tempdir().unwrap();
    fs::create_dir_all(root.path().join("db/old")).unwrap();
    fs::write(root.path().join("db/old/1.sql"), RLS).unwrap();
    fs::write(root.path().join("db/2.sql"), RLS).unwrap();
    symlink("db", root.path().join("link")).unwrap();
    root
}

#[test]
fn an_excluded_file_is_never_fixed_however_it_is_reached() {
    let globs = [
        "1.sql",
        "old",
        "old/",
        "db/old",
        "./db/old/*.sql",
        "db/*/[01]*",
        "**/old/**",
        "link/old/*",
    ];
    for glob in globs {
        let root = repository();
        let absolute = root.path().to_str().unwrap();
        for paths in [
            &["."][..],
            &["link"],
            &[absolute],
            &["./db/old/1.sql", "db/old/../2.sql"],
        ] {
            fs::write(root.path().join("db/2.sql"), RLS).unwrap();
            let (code, output) = check(
                root.path(),
                &[&["--fix", "--exclude", glob], paths].concat(),
            );
            assert_eq!(code, 0, "{glob} {paths:?}: {output}");
            assert!(output.contains("Checked 1 file (1 excluded)"), "{output}");
            assert_eq!(content(root.path(), "db/old/1.sql"), RLS);
            assert_eq!(content(root.path(), "db/2.sql"), "");
        }
    }
}

#[test]
fn a_glob_matches_no_more_than_it_says() {
    let root = repository();
    let above = root.path().file_name().unwrap().to_str().unwrap();
    let above = above.replace("[a]", "*");
    for glob in ["db/1*", "db/*1.sql", "old/1.sql", "ol", &above] {
        let path = root.path().to_str().unwrap();
        let (_, output) = check(root.path(), &["--exclude", glob, path]);
        assert!(output.contains("Checked 2 files: 2"), "{glob}: {output}");
    }
    for (glob, cause) in [
        ("db/[", "cannot exclude `db/[`"),
        ("", "is empty"),
        ("!2.sql", "! is not supported"),
    ] {
        let (code, output) = check(root.path(), &["--exclude", glob, "."]);
        assert!(code == 2 && output.contains(cause), "{output}");
    }
}

#[test]
fn the_config_files_globs_start_from_its_directory_and_flags_add_to_them() {
    let root = repository();
    fs::write(root.path().join("guard.toml"), "exclude = ['db/old/*']").unwrap();
    let db = root.path().join("db");
    let (code, output) = check(&db, &["--config", "../guard.toml", "old/1.sql"]);
    assert_eq!(code, 0, "{output}");
    assert_eq!(check(&db, &["--config", "../guard.toml", "."]).0, 1);
    let both = ["--config", "../guard.toml", "--exclude", "2.sql", "."];
    assert_eq!(check(&db, &both).0, 0);
}

#[test]
fn excluded_and_ignored_files_still_count_as_history() {
    let create = "create table public.messages (id int);\n";
    let directory = directory_with(&[
        ("1.sql", format!("{create}{RLS}").as_bytes()),
        ("2.sql", format!("{IGNORE_FILE}{create}{RLS}").as_bytes()),
        (
            "3.sql",
            b"set search_path = public, realtime; alter table messages add x int;",
        ),
    ]);
    let code = |arguments| check(directory.path(), arguments).0;
    assert_eq!(code(&["3.sql"][..]), 1);
    assert_eq!(code(&["--exclude", "1.sql", "1.sql", "3.sql"]), 0);
    assert_eq!(code(&["2.sql", "3.sql"]), 0);
}

#[test]
fn unsafe_fixes_leave_what_is_ignored_or_excluded() {
    let own = "create table realtime.audit_log (id int);\n";
    let ignored = format!("-- realtime-guard: ignore create-object\n{own}");
    let directory = directory_with(&[
        ("1.sql", own.as_bytes()),
        (
            "2.sql",
            format!("{ignored}create table realtime.other ();\n").as_bytes(),
        ),
    ]);
    let arguments = ["--fix", "--unsafe-fixes", "--exclude", "1.sql", "."];
    let (code, output) = check(directory.path(), &arguments);
    assert_eq!(code, 0, "{output}");
    assert_eq!(content(directory.path(), "1.sql"), own);
    assert_eq!(content(directory.path(), "2.sql"), ignored);
}

#[test]
fn an_excluded_file_may_be_malformed() {
    let directory = directory_with(&[("1.sql", b"select 'open"), ("2.sql", b"PGDMP")]);
    let (code, output) = check(directory.path(), &["--fix", "--exclude", "*.sql", "."]);
    assert_eq!(code, 0, "{output}");
}

#[test]
fn the_proxy_honours_none_of_these() {
    let (_postgres, guard) = stack("exclude = ['*']");
    let mut client = guard.client();
    for sql in [
        format!("{IGNORE_RLS}{RLS}"),
        format!("{IGNORE_FILE}{RLS}"),
        format!("do $$ begin\n{IGNORE_RLS}{RLS} end $$"),
    ] {
        assert_eq!(client.refused(sql).rule().unwrap(), "enable-rls");
    }
}

#[test]
fn an_ignore_comment_reaches_past_meta_commands_to_one_statement() {
    let kept = format!("-- realtime-guard: ignore drop-object\n\\echo a\n\\set b 1\n{DROP}");
    assert_eq!(fixed(&kept), kept.as_bytes());
    let script = format!("{kept}{DROP}");
    let directory = directory_with(&[("a.sql", script.as_bytes())]);
    let (code, report) = check(directory.path(), &["a.sql"]);
    assert!(code == 1 && report.contains("1 finding."), "{report}");
}
