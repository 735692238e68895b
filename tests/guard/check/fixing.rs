//! `--fix` removes what is Realtime's own, and never the user's work.

use super::{check, directory_with, fixed, fixed_unsafely, fixed_with};
use crate::harness::{Guard, Postgres, Run, guard_command, read};
use serde_json::Value;
use std::fs;

const ENABLE_RLS: &str = "alter table realtime.messages enable row level security;\n";

const HOSTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/hosted.toml");

/// The flags for the default policy, and for the one that allows the most.
pub(super) const POLICIES: [&[&str]; 2] = [&[], &["--config", HOSTED]];

#[test]
fn a_purge_loop_and_a_script_that_makes_the_schema_itself_stay_whole() {
    for name in ["purge-loop", "own-bootstrap"] {
        let script = read(&format!("tests/fixtures/fix/{name}.sql"));
        for flags in POLICIES {
            assert_eq!(
                fixed_with(flags, &script),
                script.as_bytes(),
                "{name} {flags:?}"
            );
        }
    }
}

#[test]
fn what_builds_on_a_statement_stays_even_if_the_policy_allows_that_one() {
    for script in [
        "do $$ begin create schema if not exists realtime; end $$;\n\
         alter schema realtime owner to supabase_admin;\n",
        "revoke execute on all functions in schema realtime from public;\n\
         grant all on function realtime.topic() to anon;\n",
        "create trigger audit after insert on realtime.messages for each row execute function f();\n\
         SELECT pg_catalog.set_config('search_path', '', false);\n\
         INSERT INTO realtime.messages_2026_01_01 VALUES (1);\n",
    ] {
        for flags in POLICIES {
            assert_eq!(
                fixed_with(flags, script),
                script.as_bytes(),
                "{script} {flags:?}"
            );
        }
    }
}

#[test]
fn a_step_that_goes_keeps_no_earlier_statement() {
    let script = format!("drop table realtime.messages;\ndo $$ begin\n{ENABLE_RLS}end $$;");
    assert_eq!(fixed(script), b"do $$ begin\nend $$;");
}

#[test]
fn a_report_calls_unsafe_what_a_later_line_observes_in_a_file_and_on_stdin() {
    let script = format!("{ENABLE_RLS}{ENABLE_RLS}\\echo :ERROR\n");
    let directory = directory_with(&[("a.sql", script.as_bytes())]);
    for path in ["a.sql", "-"] {
        let mut command = guard_command();
        command.current_dir(&directory);
        let output = command
            .args(["check", "--format", "json", path])
            .feed(script.as_bytes());
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let fixes = [0, 1].map(|index| &report["findings"][index]["fix"]);
        assert_eq!(fixes, ["safe", "unsafe"], "{path}");
    }
}

#[test]
fn the_users_work_is_left_and_reported_until_unsafe_fixes_are_asked_for() {
    for script in [
        "create table realtime.audit_log (id int);\n\
         insert into realtime.audit_log values (1);\n\
         copy realtime.audit_log from stdin;\n2\n\\.\n",
        "create function realtime.is_member() returns bool return true;\n",
        "revoke insert on realtime.messages from anon;\n",
        "grant update on realtime.messages to app;\n",
        "create trigger audit after insert on realtime.messages execute function audit();\n",
        "create index by_event on realtime.messages (event);\n",
        "select public.backfill(), setval('realtime.subscription_id_seq', 1);\n",
        "create schema realtime;\n\
         create table if not exists realtime.messages (topic text);\n\
         alter table realtime.messages enable row level security;\n",
    ] {
        let directory = directory_with(&[("a.sql", script.as_bytes())]);
        let content = || fs::read_to_string(directory.path().join("a.sql")).unwrap();
        let (code, report) = check(directory.path(), &["--fix", "a.sql"]);
        assert_eq!((code, content().as_str()), (1, script));
        assert!(report.contains("adding --unsafe-fixes"), "{report}");

        assert_eq!(check(directory.path(), &["--unsafe-fixes", "."]).0, 2);
        let (_, diff) = check(directory.path(), &["--diff", "--unsafe-fixes", "."]);
        assert!(diff.contains(" +0,0 @@"), "{diff}");
        let (code, _) = check(directory.path(), &["--fix", "--unsafe-fixes", "."]);
        assert_eq!((code, content().as_str()), (0, ""));
    }
}

#[test]
fn a_name_without_its_schema_is_removed_only_by_unsafe_fixes() {
    let path = "set search_path = public, realtime;\n";
    let script = format!("{path}alter table messages enable row level security;\n");
    assert_eq!(fixed(&script), script.as_bytes());
    assert_eq!(fixed_unsafely(&script), path.as_bytes());
}

#[test]
fn a_stand_in_keeps_its_row_level_security_from_a_later_file() {
    let directory = directory_with(&[
        ("1.sql", b"create schema if not exists realtime;"),
        ("2.sql", ENABLE_RLS.as_bytes()),
    ]);
    for arguments in [&["--fix", "."][..], &["--fix", "--exclude", "1.sql", "."]] {
        let (code, report) = check(directory.path(), arguments);
        assert!(
            code == 1 && report.contains("0 findings removed"),
            "{report}"
        );
    }
}

#[test]
fn what_puts_right_an_excluded_or_ignored_change_stays() {
    let topic = "create function realtime.topic() returns text return 'a';\n";
    let disable = "alter table realtime.messages disable row level security";
    for (earlier, later, stays) in [
        (format!("{disable};"), ENABLE_RLS, true),
        (
            format!("do $$ begin execute '{disable}'; end $$;"),
            ENABLE_RLS,
            true,
        ),
        ("drop function realtime.topic();".into(), topic, true),
        ("drop schema realtime cascade;".into(), topic, true),
        (ENABLE_RLS.into(), ENABLE_RLS, false),
    ] {
        let ignore = "-- realtime-guard: ignore alter-object, drop-object, enable-rls\n";
        for (comment, excluded) in [("", "1.sql"), (ignore, "none")] {
            let earlier = format!("{comment}{earlier}");
            let files = [("1.sql", earlier.as_bytes()), ("2.sql", later.as_bytes())];
            let directory = directory_with(&files);
            let (code, report) = check(directory.path(), &["--fix", "--exclude", excluded, "."]);
            let left = fs::read_to_string(directory.path().join("2.sql")).unwrap();
            let expected = if stays { (1, later) } else { (0, "") };
            assert_eq!((code, left.as_str()), expected, "{earlier}\n{report}");
        }
    }
}

#[test]
fn a_statement_takes_its_line_along_however_lines_end() {
    for line_end in ["\n", "\r\n", "\r"] {
        let script = format!("{ENABLE_RLS}-- mine\n  {ENABLE_RLS}select 1;\n");
        let expected = "-- mine\nselect 1;\n".replace('\n', line_end);
        assert_eq!(fixed(script.replace('\n', line_end)), expected.as_bytes());
    }
}

#[test]
fn every_format_says_which_fix_applies() {
    let script = format!(
        "{ENABLE_RLS}create table realtime.mine ();\ndrop table todos, realtime.messages;\n"
    );
    let directory = directory_with(&[("a.sql", script.as_bytes())]);
    let report = |format| check(directory.path(), &["--format", format, "."]).1;
    for (format, list, field) in [
        ("json", "/findings", "/fix"),
        ("sarif", "/runs/0/results", "/properties/fix"),
    ] {
        let report: Value = serde_json::from_str(&report(format)).unwrap();
        let findings = report.pointer(list).unwrap().as_array().unwrap();
        let fixes: Vec<_> = findings.iter().filter_map(|it| it.pointer(field)).collect();
        assert_eq!(fixes, ["safe", "unsafe", "manual"]);
    }
    for format in ["text", "github"] {
        let report = report(format);
        let notes = ["--fix removes", "adding --unsafe", "even with --unsafe"];
        let places = notes.map(|note| report.find(note).expect(note));
        assert!(places.is_sorted(), "{report}");
    }
}

#[test]
fn one_run_fixes_a_block_with_thousands_of_findings() {
    let block = |steps: &str| format!("do $$ begin\n{steps}perform 1;\nend $$;\n");
    assert_eq!(fixed(block(&ENABLE_RLS.repeat(5000))), block("").as_bytes());
}

#[test]
fn a_dump_of_supabase_with_data_is_clean_after_fix_and_restores_through_the_guard() {
    let postgres = Postgres::supabase();
    let guard = Guard::start(postgres.port, "");
    let program = |name, port| {
        let mut command = Postgres::program(name, port);
        command.env("PGUSER", postgres.login);
        command
    };
    let mut direct = postgres.client();
    direct.run(
        "create policy listen on realtime.messages using (realtime.topic() = 'lobby');
         insert into todos (title) values ('a'), ('b');
         insert into realtime.subscription (subscription_id, entity, claims)
           select gen_random_uuid(), 'todos', '{\"role\": \"anon\"}' from generate_series(1, 2);
         select realtime.send('{}', 'event', 'lobby') from generate_series(1, 2)",
    );
    let fingerprint = postgres.fingerprint();
    let forms: [&[&str]; 3] = [
        &[],
        &["--inserts"],
        &["--column-inserts", "--quote-all-identifiers"],
    ];
    for options in forms {
        let mut pg_dump = program("pg_dump", guard.port);
        let dump = pg_dump.args(["--clean", "--if-exists"]).args(options).ok();
        let directory = directory_with(&[("dump.sql", dump.as_bytes())]);
        let hosted = directory_with(&[("dump.sql", dump.as_bytes())]);
        for (directory, flags) in [&directory, &hosted].into_iter().zip(POLICIES) {
            let (code, report) = check(directory.path(), &[&["--fix", "dump.sql"], flags].concat());
            assert_eq!(code, 0, "{options:?} {flags:?}: {report}");
        }

        direct.run("drop policy listen on realtime.messages; drop table todos");
        let dump = fs::read(directory.path().join("dump.sql")).unwrap();
        program("psql", guard.port).ok_with(&dump);
        let restored = "select (select count(*) from todos) || polname::text from pg_policy";
        assert_eq!(direct.value(restored), "2listen");
        assert_eq!(postgres.fingerprint(), fingerprint);
    }
}

#[test]
fn a_dumps_copy_of_the_backstop_goes_and_the_users_table_in_realtime_stays_whole() {
    let postgres = Postgres::start();
    postgres.client().run(
        "create table realtime.messages_archive (like realtime.messages including all);
         insert into realtime.messages_archive select * from realtime.messages",
    );
    let own_lines = |dump: &str| {
        let is_own =
            |line: &&str| line.contains("messages_archive") && !line.contains("realtime_guard");
        dump.lines().filter(is_own).count()
    };
    let mut backstop = guard_command();
    let backstop = backstop.args(["backstop", "--exempt-role", "supabase_realtime_admin"]);
    Postgres::program("psql", postgres.port).ok_with(backstop.ok().as_bytes());
    let dump = Postgres::dump(postgres.port);

    let fixed = String::from_utf8(fixed(&dump)).unwrap();
    assert_eq!(own_lines(&fixed), own_lines(&dump));
    assert_eq!(fixed.matches("room:1").count(), 1);
    assert!(!fixed.contains("realtime_guard"), "{fixed}");
}
