//! Scripts as psql and migration tools run them. The real psql says what each one does.

use super::{check, directory_with, findings, fixed};
use crate::harness::{Postgres, Run};

/// Each is one way to run a script. With `-1` psql wraps it in a transaction, as tools do.
const WAYS: [&[&str]; 2] = [&["-v", "flag=on"], &["-v", "flag=off", "-1"]];

/// Whether some way of running the script deletes Realtime's migrations.
fn deletes(postgres: &Postgres, script: &str) -> bool {
    WAYS.iter().any(|way| {
        let mut admin = postgres.client();
        admin.run("insert into realtime.schema_migrations values (1) on conflict do nothing");
        let mut psql = Postgres::program("psql", postgres.port);
        psql.args(*way).args(["-f", "-"]).ok_with(script.as_bytes());
        let left = admin.query("select version from realtime.schema_migrations");
        left.rows().is_empty()
    })
}

/// `DELETE` stands for a statement that names the schema, and `BARE` for one that does not.
#[track_caller]
fn assert_agrees(harmful: &[&str], harmless: &[&str]) {
    let postgres = Postgres::start();
    let twin = "create table public.schema_migrations (version bigint)";
    postgres.client().run(twin);
    for (scripts, expected) in [(harmful, true), (harmless, false)] {
        for script in scripts {
            let script = script
                .replace("DELETE", "delete from realtime.schema_migrations")
                .replace("BARE", "delete from schema_migrations");
            assert_eq!(!findings(&script).is_empty(), expected, "check: {script}");
            if is_known_to_psql(&script) {
                assert_eq!(deletes(&postgres, &script), expected, "psql: {script}");
            }
        }
    }
}

/// Older versions lack the extended query commands. The verdict of `check` is tested all the same.
fn is_known_to_psql(script: &str) -> bool {
    let help = Postgres::program("psql", 0).arg("--help=commands").ok();
    ["\\bind", "\\bind_named", "\\parse", "\\sendpipeline"]
        .iter()
        .all(|command| !script.contains(command) || help.contains(command))
}

#[test]
fn set_local_may_last_to_the_end_of_the_file() {
    assert_agrees(
        &[
            "set local search_path = realtime; BARE;",
            "select set_config('search_path', 'realtime', true); select 1; BARE;",
            "set search_path = realtime; set local search_path = public; BARE;",
        ],
        &[
            "set local search_path = realtime; commit; BARE;",
            "set local search_path = realtime; set local search_path = public; BARE;",
            "set local search_path = realtime; reset search_path; BARE;",
            "begin; set local search_path = realtime; commit; BARE;",
        ],
    );
}

#[test]
fn a_meta_command_that_empties_the_buffer_hides_no_later_statement() {
    assert_agrees(
        &[
            "select 1 \\gdesc\nDELETE;",
            "select (1 \\r\nDELETE;",
            "copy todos from stdin \\reset\nDELETE;",
            "select 1 \\parse p\nDELETE;",
            "\\startpipeline\nselect 1 \\bind \\sendpipeline\nDELETE \\bind \\sendpipeline\n\\endpipeline",
            "select 1 \\g\\echo\nDELETE;",
            "\\copyright \\\\ DELETE;",
            "set search_path = realtime;\n\\C title\nBARE;",
            "set search_path = realtime;\nreset search_path \\gdesc\nBARE;",
            "DELETE \\q",
        ],
        &[
            "DELETE \\gdesc",
            "create temp table t (a text);\nselect 1\n\\copy t from stdin\n; DELETE;\n\\.\n;",
            "DELETE \\r\nselect 1;",
            "DELETE \\parse p",
            "set search_path = realtime;\n\\c\nBARE;",
            "\\h select \\\\ DELETE;",
            "select 1 \\g |cat # \\\\ DELETE;",
        ],
    );
}

#[test]
fn a_lone_meta_command_runs_the_previous_query() {
    assert_agrees(
        &[
            "select 'DELETE'; \\gexec",
            "select 'DELETE';\n\\echo again\n\\gexec\n",
            "select 'DELETE';\nselect 1 \\r\n\\gexec",
            "DELETE \\gdesc\n\\g",
            "DELETE \\parse p\nselect 1;\n\\bind_named p \\g",
            "select set_config('search_path', $1, false) \\bind realtime \\g\nBARE;",
            "prepare p as BARE; set search_path = realtime;\n\\bind_named p \\g",
        ],
        &[
            "select 'DELETE';\nselect 'select 1';\n\\gexec",
            "\\gexec",
            "select set_config('search_path', $1, false) \\bind public \\g\nBARE;",
        ],
    );
}

#[test]
fn gexec_runs_every_column_whatever_names_the_query_uses() {
    assert_agrees(
        &[
            "select 'select 1', 'DELETE' \\gexec",
            "values ('select 1', null, 'DELETE');\n\\gexec",
            "select line from (values ('DELETE')) as lines (line) \\gexec",
            "select $gexec$DELETE$gexec$ \\gexec",
        ],
        &["select 'select 1', format('select %L', 'DELETE') \\gexec"],
    );
}

#[test]
fn fix_claims_no_removal_from_what_gexec_runs() {
    let script = "select 'drop table realtime.messages' \\gexec\n";
    let directory = directory_with(&[("a.sql", script.as_bytes())]);
    let (code, report) = check(directory.path(), &["--fix", "--unsafe-fixes", "."]);
    assert_eq!(code, 1);
    assert!(report.contains("0 findings removed, 1 left"), "{report}");
}

#[test]
fn any_arm_of_a_conditional_may_have_run() {
    assert_agrees(
        &[
            "\\if :flag\n\\set s realtime\n\\else\n\\set s public\n\\endif\ndelete from :s.schema_migrations;",
            "\\if :flag\n\\set s public\n\\else\n\\set s realtime\n\\endif\ndelete from :s.schema_migrations;",
            "\\set s realtime\n\\if :flag\n\\set s public\n\\endif\n\\set t :s\nset search_path = :t; BARE;",
            "\\set s realtime\n\\if :flag\n\\set s public\n\\else\ndelete from :s.schema_migrations;\n\\endif",
            "\\if :flag\nset search_path = realtime;\n\\else\nset search_path = public;\n\\endif\nBARE;",
        ],
        &[
            "\\set s realtime\n\\if :flag\n\\set s public\n\\else\n\\set s public\n\\endif\ndelete from :s.schema_migrations;",
            "\\if :flag\nset search_path = realtime;\n\\else\nBARE;\n\\endif",
            "set search_path = realtime;\n\\if :flag\nreset search_path; BARE;\n\\endif",
        ],
    );
}

#[test]
fn a_local_lexing_setting_ends_with_its_transaction() {
    let script = |start| format!("begin; {start};\nselect 'c:\\';\nDELETE; -- '");
    assert_agrees(
        &[
            &script("set local standard_conforming_strings = off; commit"),
            &script("set local standard_conforming_strings = off; rollback"),
            &script("select set_config('standard_conforming_strings', 'off', true); commit"),
            &script("set standard_conforming_strings = off; rollback"),
            &script(
                "savepoint a; set local standard_conforming_strings = off; rollback to a; commit",
            ),
        ],
        &[&script("set standard_conforming_strings = off; commit")],
    );
}

#[test]
fn a_local_lexing_setting_outside_a_block_holds_only_if_the_script_is_wrapped() {
    let script = |rest| format!("set local standard_conforming_strings = off;\n{rest}");
    assert_agrees(
        &[
            &script("select 'c:\\';\nDELETE; -- '"),
            &script("begin;\nselect 'c:\\';\nDELETE; commit; -- '"),
            &script("select 'it\\'';\nDELETE; -- '"),
        ],
        &[&script("select 'c:\\\\', 'DELETE';")],
    );
}

#[test]
fn gset_replaces_a_variable() {
    assert_agrees(
        &[
            "\\set s public\nselect 'realtime' as s \\gset\ndelete from :s.schema_migrations;",
            "select 1 a, 'realtime'::name s; \\gset my_\ndelete from :my_s.schema_migrations;",
            "select distinct 'realtime' as s \\gset\ndelete from :s.schema_migrations;",
            "select 1 is distinct from 2 as b, 'realtime' as s \\gset\ndelete from :s.schema_migrations;",
            "select nspname from pg_namespace where nspname = 'realtime' \\gset\nset search_path = :nspname; BARE;",
            "select format('delete from %I.%I', 'realtime', 'schema_migrations') as q \\gset\n:q;",
            "select format('delete from %I.schema_migrations', nspname) from pg_namespace where nspname = 'realtime' \\gset\n:format;",
        ],
        &[
            "\\set s realtime\nselect 'public' as s \\gset\ndelete from :s.schema_migrations;",
            "\\set s realtime\nselect current_schema() as s \\gset\ndelete from :s.schema_migrations;",
        ],
    );
}

#[test]
fn fix_leaves_a_statement_that_is_more_than_the_forbidden_sql() {
    for script in [
        "\\if :a\n\\set s realtime\n\\else\n\\set s public\n\\endif\ndrop table :s.messages;\n",
        "drop table \\set a 1\nrealtime.messages;\n",
        "select 'drop table realtime.messages';\n\\gexec\n",
    ] {
        assert_eq!(findings(script).len(), 1, "{script}");
        assert_eq!(fixed(script), script.as_bytes());
    }
}

#[test]
fn fix_leaves_a_query_that_a_lone_meta_command_repeats() {
    let script = "insert into todos default values;\ndrop table realtime.messages;\n\\g\n";
    assert_eq!(findings(script), ["2:12 drop-object", "3:1 drop-object"]);
    assert_eq!(fixed(script), script.as_bytes());
}

#[test]
fn copy_runs_in_the_middle_of_a_query() {
    let script = "select 1\n\\copy realtime.subscription from 'rows'\n;";
    assert_eq!(findings(script), ["2:7 write-rows"]);
}

#[test]
fn encoding_changes_how_later_statements_are_read() {
    let script = b"\\encoding SJIS\nselect E'\x95\x5c';\ndrop schema realtime;";
    assert_eq!(findings(script), ["3:13 drop-object"]);
}

#[test]
fn lines_may_end_in_a_carriage_return_alone() {
    let script = "-- a\n\\set s realtime\ncopy t from stdin;\nit's\n\\.\n\ndrop table :s.a;\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let saved = script.replace('\n', line_end);
        assert_eq!(findings(saved), ["7:12 drop-object"], "{line_end:?}");
    }
}
