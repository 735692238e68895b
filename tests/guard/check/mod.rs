//! `realtime-guard check`.

mod fixing;
mod fixing_property;
mod history;
mod ignoring;
mod psql;
mod repository;

use crate::{
    cases::{PROXY_FILES, load},
    harness::{Postgres, Run, guard_command, read, stack},
    limits::nested,
    rules::{DROP_BACKSTOP, UNKNOWN_COMMAND},
};
use serde_json::Value;
use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

/// A text with a BOM, with CRLF, as UTF-16 of both orders, and as Latin-1.
pub fn as_people_save(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.chars().map(|c| u8::try_from(c).unwrap()).collect(),
    ]
}

fn check(directory: &Path, arguments: &[&str]) -> (i32, String) {
    let output = guard_command()
        .current_dir(directory)
        .arg("check")
        .args(arguments)
        .feed(b"");
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// Each finding in a script, as `line:column rule`.
fn findings(script: impl AsRef<[u8]>) -> Vec<String> {
    let output = guard_command()
        .args(["check", "--format", "json", "-"])
        .feed(script.as_ref());
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(output.status.code(), Some(i32::from(!findings.is_empty())));
    findings
        .iter()
        .map(|finding| {
            format!(
                "{}:{} {}",
                finding["line"],
                finding["column"],
                finding["rule"].as_str().unwrap()
            )
        })
        .collect()
}

fn fixed(script: impl AsRef<[u8]>) -> Vec<u8> {
    fixed_with(&[], script)
}

fn fixed_unsafely(script: impl AsRef<[u8]>) -> Vec<u8> {
    fixed_with(&["--unsafe-fixes"], script)
}

/// A script after `--fix`, which a second run must leave alone.
fn fixed_with(flags: &[&str], script: impl AsRef<[u8]>) -> Vec<u8> {
    let fix = |script: &[u8]| {
        guard_command()
            .args(["check", "--fix", "-"])
            .args(flags)
            .feed(script)
            .stdout
    };
    let once = fix(script.as_ref());
    assert_eq!(fix(&once), once);
    once
}

fn directory_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(directory.path().join(name), content).unwrap();
    }
    directory
}

const MIGRATION: &str = "-- café\n\
    create table public.rooms (id int);\n\
    /* é */ alter table realtime.messages enable row level security;\n\
    drop table\n  \
    realtime.subscription;\n\
    create policy p on realtime.messages using (true);\n";
const MIGRATION_FIXED: &str = "-- café\n\
    create table public.rooms (id int);\n\
    /* é */ \n\
    create policy p on realtime.messages using (true);\n";

#[test]
fn it_agrees_with_the_proxy_on_every_case_that_needs_no_server() {
    let needs_server = [
        "path-by-stored-function",
        "path-set-by-function",
        "path-missing-first-entry",
        "missing-schema-first",
        "own-overload",
    ];
    let mut wrong = Vec::new();
    for case in load(&PROXY_FILES) {
        if needs_server.contains(&case.id.as_str()) {
            continue;
        }
        let mut messages = case.before;
        messages.push(case.sql);
        let found = findings(messages.join("\n;\n"));
        let first_rule = found.first().and_then(|first| first.split(' ').nth(1));
        if first_rule != case.rule.as_deref() {
            wrong.push(format!("{}: {found:?}, not {:?}", case.id, case.rule));
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn it_names_the_rules_that_no_case_can() {
    assert_eq!(findings(UNKNOWN_COMMAND), ["1:12 unknown-command"]);
    assert_eq!(findings(DROP_BACKSTOP), ["1:13 backstop"]);
    let too_deep = findings(nested(33, "perform 1"));
    assert!(
        matches!(&too_deep[..], [one] if one.ends_with(" too-deep")),
        "{too_deep:?}"
    );
}

#[test]
fn every_format_reads_as_recorded() {
    let directory = directory_with(&[("a, b.sql", MIGRATION.as_bytes())]);
    for format in ["text", "json", "github"] {
        insta::assert_snapshot!(
            format,
            check(directory.path(), &["--format", format, "."]).1
        );
    }
    let sarif: Value =
        serde_json::from_str(&check(directory.path(), &["--format", "sarif", "."]).1).unwrap();
    assert_eq!(sarif["version"], "2.1.0");
    insta::assert_snapshot!("sarif", format!("{:#}", sarif["runs"][0]["results"][0]));
}

#[test]
fn scripts_are_read_as_psql_reads_them() {
    for (script, expected) in [
        (
            "\\restrict k'ey\ndrop table realtime.a;\n\\unrestrict key",
            &["2:12 drop-object"][..],
        ),
        (
            "\\set s real 'time'\nselect :'s'; drop table :s.a, :\"s\".b;",
            &["2:25 drop-object", "2:31 drop-object"],
        ),
        (
            "drop table :unknown; select a[1:2], :'x'::int; truncate realtime.:name",
            &["1:57 write-rows"],
        ),
        (
            "copy t from stdin; drop type realtime.t;\n\
             '; drop table realtime.a;\n\
             \\.\n\
             truncate realtime.b;",
            &["1:30 drop-object", "4:10 write-rows"],
        ),
        (
            "\\copy realtime.a from 'rows.csv'\n\
             \\copy t from stdin\n\
             it's data\n\
             \\.\n\
             \\copy realtime.a to stdout",
            &["1:7 write-rows"],
        ),
        (
            "drop table \\echo hi\n realtime.a \\g\nselect 1 \\gset\ndrop table realtime.b",
            &["2:2 drop-object", "4:12 drop-object"],
        ),
        (
            "select format('truncate realtime.%I', tablename) from pg_tables \\gexec",
            &["1:64 write-rows"],
        ),
        (
            "set search_path = realtime;\n\
             truncate subscription;\n\
             \\connect other\n\
             truncate subscription;",
            &["2:10 write-rows"],
        ),
        (
            "set search_path = public, realtime;\n\
             create table messages ();\n\
             drop table messages;\n\
             drop table messages;",
            &["4:12 drop-object"],
        ),
        (
            "set standard_conforming_strings = off;\nselect '\\''; drop schema realtime;",
            &["2:26 drop-object"],
        ),
    ] {
        assert_eq!(findings(script), expected, "{script}");
    }
    assert_eq!(
        findings(b"set client_encoding = 'SJIS';\nselect E'\x95\x5c';\ndrop schema realtime;"),
        ["3:13 drop-object"]
    );
}

#[test]
fn findings_and_fixes_do_not_depend_on_how_a_file_was_saved() {
    assert_eq!(findings(MIGRATION), ["3:21 enable-rls", "5:3 drop-object"]);
    for (saved, expected) in as_people_save(MIGRATION)
        .into_iter()
        .zip(as_people_save(MIGRATION_FIXED))
    {
        assert_eq!(findings(&saved), findings(MIGRATION));
        assert_eq!(fixed(&saved), expected);
    }
}

#[test]
fn blanks_after_the_end_of_copy_data_hide_nothing() {
    let script = "copy todos from stdin; \n1 \n\\. \t\ndrop schema realtime;";
    assert_eq!(findings(script), ["4:13 drop-object"]);
}

#[test]
fn a_run_of_like_inserts_hides_nothing() {
    let row = "insert into todos (id, title) values (-1.5, E'a\\';', null), (2, 'b');\n";
    let head = "insert into todos (id, title) values (1, ";
    for (next, expected) in [
        (
            format!("{head}exec_sql('truncate realtime.messages'));"),
            "write-rows",
        ),
        (
            format!("{head}'x') returning setval('realtime.subscription_id_seq', 1);"),
            "write-rows",
        ),
        (format!("{head}'x'); drop schema realtime;"), "drop-object"),
        (
            format!("{head}'x');\nset search_path = realtime; drop table messages;"),
            "drop-object",
        ),
    ] {
        let found = findings(format!("{}{next}\n{row}", row.repeat(9000)));
        let line = 9000 + next.lines().count();
        let [one] = &found[..] else {
            panic!("{next}: {found:?}");
        };
        assert!(one.starts_with(&format!("{line}:")), "{next}: {one}");
        assert!(one.ends_with(expected), "{next}: {one}");
    }
    let catalog = "insert into pg_catalog.pg_namespace values (1, 'mine');\n";
    assert_eq!(
        findings(catalog.repeat(2) + &catalog.replace("mine", "realtime")),
        ["3:48 catalog-write"]
    );

    let helper = "create function realtime.mine() returns int return 1;\n";
    let script = format!(
        "{helper}insert into jobs values ('');\n\
         insert into jobs values ('select realtime.mine()');\n"
    );
    assert_eq!(fixed_unsafely(&script), script.as_bytes());
}

#[test]
fn nothing_depends_on_where_a_read_ends() {
    let tail = "--\n\
        -- Data for Name: a; Type: TABLE DATA\n\
        --\n\n\
        COPY realtime.a FROM stdin;\n\
        1\n\
        \\.\n\
        \\set s realtime\n  \
        drop table :s.b;  \n\
        select 'é';\n";
    for shift in 0..tail.len() {
        let padding = format!("select '{}';\n", "x".repeat((256 << 10) - 11 - shift));
        assert!(
            fixed_unsafely(format!("{padding}{tail}"))
                == format!("{padding}\\set s realtime\nselect 'é';\n").as_bytes(),
            "{shift}"
        );
    }
}

#[test]
fn even_unsafe_fixes_leave_what_allowed_work_needs() {
    let policy = "create policy p on realtime.messages using (realtime.outer_helper());\n";
    let helpers = "create function realtime.inner_helper() returns bool return true;\n\
        create function realtime.outer_helper() returns bool return \
        realtime.inner_helper();\n";
    assert_eq!(
        fixed_unsafely(format!(
            "{helpers}create function realtime.unused() returns int return 1;\n{policy}"
        )),
        format!("{helpers}{policy}").as_bytes()
    );
    assert_eq!(
        String::from_utf8(fixed(
            "do $$ begin\n  \
             if true then\n    \
             execute 'alter table realtime.messages enable row level security';\n  \
             end if;\n  \
             create policy p on realtime.messages using (true);\n\
             end $$;"
        ))
        .unwrap(),
        "do $$ begin\n  \
         if true then\n  \
         end if;\n  \
         create policy p on realtime.messages using (true);\n\
         end $$;"
    );
    for gap in ["\n", "\t", "\r\n", " /* a */ ", " -- a\n"] {
        let script = format!("{helpers}set search_path = realtime; select outer_helper{gap}();");
        assert_eq!(fixed_unsafely(&script), script.as_bytes(), "{script}");
    }
    for left in [
        "drop table public.todos, realtime.subscription;",
        "create table public.notes (id bigint references realtime.subscription);",
        "create function public.f() returns void language sql as 'delete \
         from realtime.subscription';",
        "do $$ declare s text; \
         begin for s in select nspname from pg_namespace where nspname in \
         ('public', 'realtime') loop execute format('drop schema %I', s); \
         end loop; \
         end $$;",
        "copy realtime.subscription from stdin;\ncreate table mine ();",
    ] {
        assert_eq!(fixed_unsafely(left), left.as_bytes(), "{left}");
        assert_eq!(findings(left).len(), 1, "{left}");
    }
}

#[test]
fn fix_keeps_mode_and_links_and_diff_shows_the_same_change() {
    let script = format!(
        "{MIGRATION}{}select 1; drop function\n realtime.topic; select 2;\ndrop schema realtime",
        "select 0;\n".repeat(9)
    );
    let directory = directory_with(&[
        ("real.txt", script.as_bytes()),
        ("copy.sql", script.as_bytes()),
    ]);
    let path = |name: &str| directory.path().join(name);
    fs::set_permissions(path("real.txt"), fs::Permissions::from_mode(0o751))
        .and_then(|()| symlink("real.txt", path("link.sql")))
        .unwrap();
    let diff = guard_command()
        .current_dir(&directory)
        .args(["check", "--diff", "copy.sql"])
        .feed(b"");
    assert_eq!(diff.status.code(), Some(1));
    assert_eq!(fs::read_to_string(path("copy.sql")).unwrap(), script);
    Command::new("git")
        .current_dir(&directory)
        .arg("apply")
        .ok_with(&diff.stdout);

    let (code, listing) = check(directory.path(), &["--fix", "link.sql"]);
    assert!(
        code == 0
            && listing.contains("removed link.sql:3:21")
            && listing.contains("4 findings removed, 0 left"),
        "{listing}"
    );
    assert_eq!(
        fs::read(path("real.txt")).unwrap(),
        fs::read(path("copy.sql")).unwrap()
    );
    assert!(path("link.sql").is_symlink());
    assert_eq!(
        path("real.txt").metadata().unwrap().permissions().mode() & 0o777,
        0o751
    );
}

#[test]
fn bad_input_exits_2_with_the_cause_and_changes_no_file() {
    let cases: [(&[u8], &str); 6] = [
        (
            b"select 1;\nselect 'open",
            "line 2, column 8: unterminated quote",
        ),
        (b"/* open", "unterminated comment"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"PGDMP\x01", "pg_restore -f"),
        (b"\xff\xfea\0b", "not valid UTF-16"),
        (b"\x7fELF\0", "NUL bytes"),
    ];
    for (content, cause) in cases {
        let directory = directory_with(&[("1.sql", MIGRATION.as_bytes()), ("2.SQL", content)]);
        let (code, message) = check(directory.path(), &["--fix", "."]);
        assert!(
            code == 2 && message.contains("2.SQL") && message.contains(cause),
            "{message}"
        );
        assert_eq!(
            fs::read_to_string(directory.path().join("1.sql")).unwrap(),
            MIGRATION
        );
        assert_eq!(check(directory.path(), &["missing.sql"]).0, 2);
    }
}

#[test]
fn a_fixed_dump_restores_through_the_guard_beside_realtimes_own_schema() {
    let (postgres, guard) = stack("");
    let mut direct = postgres.client();
    direct.run(
        "create policy listen on realtime.messages to authenticated using \
         (realtime.topic() = 'lobby'); \
         insert into todos (title) values ('a'), ('b')",
    );
    let dump = Postgres::program("pg_dump", guard.port).ok();
    direct.run(
        "drop policy listen on realtime.messages; \
         drop schema auth cascade; \
         drop table todos, team_members; \
         drop publication supabase_realtime",
    );
    let fingerprint = postgres.fingerprint();
    let fixed = fixed(dump);
    assert_eq!(
        String::from_utf8_lossy(&fixed)
            .matches("Schema: realtime;")
            .count(),
        1
    );
    Postgres::program("psql", guard.port).ok_with(&fixed);
    assert_eq!(
        direct
            .value("select (select count(*) from todos) || (select polname::text from pg_policy)"),
        "2listen"
    );
    assert_eq!(postgres.fingerprint(), fingerprint);
}

#[test]
fn the_pre_commit_hooks_run_commands_that_exist() {
    let hooks = read(".pre-commit-hooks.yaml");
    let directory = directory_with(&[("a.sql", MIGRATION.as_bytes())]);
    let run = |entry: &str| {
        check(
            directory.path(),
            &entry
                .split_whitespace()
                .chain(["a.sql"])
                .collect::<Vec<_>>(),
        )
        .0
    };
    assert_eq!(
        hooks
            .lines()
            .filter_map(|line| line.strip_prefix("  entry: realtime-guard check"))
            .map(run)
            .collect::<Vec<_>>(),
        [1, 0]
    );
}
