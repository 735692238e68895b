//! `--fix` removes what is Realtime's own, and never the user's work.

use super::{check, directory_with, fixed, fixed_unsafely};
use crate::harness::{Guard, Postgres, Run, guard_command};
use serde_json::Value;
use std::fs;

const ENABLE_RLS: &str = "alter table realtime.messages enable row level security;\n";

#[test]
fn the_users_work_is_left_and_reported_until_unsafe_fixes_are_asked_for() {
    for script in [
        "create table realtime.audit_log (id int);\n\
         insert into realtime.audit_log values (1);\n\
         copy realtime.audit_log from stdin;\n2\n\\.\n",
        "create function realtime.is_member() returns bool return true;\n",
        "revoke insert on realtime.messages from anon;\n",
        "grant select on realtime.messages to app;\n",
        "create trigger audit after insert on realtime.messages execute function audit();\n",
        "create index by_event on realtime.messages (event);\n",
        "select public.backfill(), setval('realtime.subscription_id_seq', 1);\n",
        "create schema if not exists realtime;\n\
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
         select realtime.send('{}', 'event', 'lobby')",
    );
    let fingerprint = postgres.fingerprint();
    for options in [&[][..], &["--column-inserts", "--quote-all-identifiers"]] {
        let mut pg_dump = program("pg_dump", guard.port);
        let dump = pg_dump.args(["--clean", "--if-exists"]).args(options).ok();
        let directory = directory_with(&[("dump.sql", dump.as_bytes())]);
        let (code, report) = check(directory.path(), &["--fix", "dump.sql"]);
        assert_eq!(code, 0, "{report}");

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

/// Statements on Realtime's own objects, which `--fix` may remove.
const REALTIMES: &[&str] = &[
    "alter table realtime.messages enable row level security",
    "alter table realtime.subscription owner to supabase_realtime_admin",
    "alter table realtime.subscription replica identity full",
    "grant select, insert on realtime.messages to anon",
    "grant usage on schema realtime to authenticated",
    "insert into realtime.subscription (entity) values ('t#')",
    "delete from realtime.subscription",
    "truncate realtime.schema_migrations",
    "select setval('realtime.subscription_id_seq', 1000 * #)",
    "drop table if exists realtime.messages_2026_01_01",
    "drop trigger if exists tr_check_filters on realtime.subscription",
    "create or replace function realtime.topic() returns text language sql as 'select ''#'''",
];

/// The user's work. `#` stands for a number that is new in each statement.
const USERS: &[&str] = &[
    "create table realtime.mine_# (id int); insert into realtime.mine_# values (#)",
    "create function realtime.mine_#() returns int return #",
    "create or replace function realtime.topic(mine int) returns int return #",
    "create index mine_# on realtime.messages (event)",
    "create trigger mine_# after insert or delete on realtime.subscription execute function log()",
    "create policy mine_# on realtime.messages using (true)",
    "create policy mine_# on realtime.subscription using (true)",
    "alter table realtime.subscription add column mine_# int",
    "alter table realtime.messages enable row level security, add constraint mine_# check (true)",
    "comment on table realtime.messages is 'mine #'",
    "revoke insert on realtime.messages from anon",
    "revoke usage on schema realtime from authenticated",
    "grant select on realtime.subscription to app",
    "grant delete on realtime.messages to anon",
    "insert into todos (title) values ('#')",
    "delete from realtime.subscription where id = (select backfill())",
    "create temp table mine_# as select backfill(), setval('realtime.subscription_id_seq', 1000 * #)",
    "insert into realtime.schema_migrations values (backfill())",
    "set search_path = public, realtime; alter table messages add column mine_# int",
    "truncate realtime.schema_migrations, public.messages",
];

/// The application that the scripts find, made by migrations that `check` is not shown.
const APPLICATION: &str = "
    create role app;
    create table public.messages as select 1 as id;
    create table calls (name text);
    create function log() returns trigger language plpgsql
      as $$ begin insert into calls values (tg_name); return null; end $$;
    create function backfill() returns bigint language sql
      as $$ insert into calls values ('backfill'); select count(*) from calls $$";

/// Everything that the statements in [`USERS`] can leave behind.
const USERS_STATE: &str = "
    select string_agg(fact, E'\\n' order by fact) from (
      select relname || query_to_xml('table ' || oid::regclass, false, true, '')::text
        from pg_class where relkind = 'r' and relname ~ '^(mine|calls)'
      union all select relname from pg_class where relname ~ '^mine'
      union all select attrelid::regclass || '.' || attname from pg_attribute where attname ~ '^mine'
      union all select pg_get_functiondef(oid) from pg_proc
        where proname ~ '^mine' or 'mine' = any (proargnames)
      union all select tgname from pg_trigger where tgname ~ '^mine'
      union all select conname from pg_constraint where conname ~ '^mine' and conislocal
      union all select polname from pg_policy
      union all select obj_description('realtime.messages'::regclass)
      union all select title from todos
      union all select id::text from public.messages
      union all select (table_name, grantee, privilege_type)::text
        from information_schema.table_privileges where grantee in ('anon', 'app')
      union all select has_schema_privilege('authenticated', 'realtime', 'usage')::text
    ) facts(fact)";

fn random_script(random: &mut fastrand::Rng) -> String {
    let mut script = String::new();
    for number in 1..=12 {
        let statements = if random.bool() { REALTIMES } else { USERS };
        let statement = random.choice(statements).unwrap();
        let statement = statement.replace('#', &number.to_string());
        script += &match random.u8(..5) {
            0 if !statement.starts_with("select") => format!("do $$ begin {statement}; end $$;\n"),
            1 => format!("do $$ begin execute $q${statement}$q$; end $$;\n"),
            2 => format!("{statement}; "),
            _ => format!("{statement};\n"),
        };
    }
    script
}

#[test]
fn a_fixed_script_leaves_everything_that_is_not_realtimes_as_the_original_does() {
    let postgres = Postgres::start();
    let mut client = postgres.client();
    client.run(APPLICATION);
    let mut state_after = |script: &[u8]| {
        client.run("begin");
        client.run(script);
        client.run("reset search_path");
        let state = client.value(USERS_STATE);
        client.run("rollback");
        state
    };
    let mut shortened = 0;
    let mut harmed_by_unsafe_fixes = 0;
    for seed in 0..60 {
        let script = random_script(&mut fastrand::Rng::with_seed(seed));
        let expected = state_after(script.as_bytes());
        let safe = fixed(&script);
        assert_eq!(state_after(&safe), expected, "seed {seed}:\n{script}");
        shortened += usize::from(safe.len() < script.len());
        if seed < 10 {
            harmed_by_unsafe_fixes +=
                usize::from(state_after(&fixed_unsafely(&script)) != expected);
        }
    }
    // Neither a fix that does nothing nor a comparison that sees nothing passes.
    assert!(shortened > 45, "{shortened}");
    assert!(harmed_by_unsafe_fixes > 7, "{harmed_by_unsafe_fixes}");
}
