//! docs/exceptions.md: the trace that an exempt login leaves, and exempt databases.

use crate::{
    backstop,
    harness::{
        Client, Guard, Postgres, Run, eventually, guard_command, http_get, read, stack,
        wire::{V3_0, backend, bind, execute, flush, parse, startup, statement},
    },
    refusal::FORBIDDEN,
};
use std::{fs, process::Command};

const EXEMPT: &str = "supabase_realtime_admin";
const LOGGED: &str = "audit_log = 'audit.jsonl'\n";
const SHADOWS: &str = "[schemas.realtime]\nexempt_databases = ['shadow_*']";
const STAND_INS: &str = "create schema realtime; create table realtime.messages (id int); \
    alter table realtime.messages enable row level security; delete from realtime.messages";

/// The outcome, rule and object of each line of the audit log so far.
fn logged(guard: &Guard) -> Vec<String> {
    // Lines are written in order, so this one shows that none is under way.
    guard.client().query("drop table realtime.the_end");
    let mut lines = Vec::new();
    loop {
        let records = guard.audit_log("audit.jsonl", lines.len() + 1);
        let record = &records[lines.len()];
        if record["object"] == "realtime.the_end" {
            return lines;
        }
        let fields = ["outcome", "rule", "object"].map(|key| record[key].as_str().unwrap());
        lines.push(fields.join(" ").trim_end().to_owned());
    }
}

fn exempt(guard: &Guard) -> Client {
    Client::connect_to(guard.port, EXEMPT, "work")
}

#[test]
fn a_definition_is_traced_once_by_every_path_and_in_both_modes() {
    for mode in ["enforce", "audit"] {
        let (_postgres, guard) = stack(&format!("{LOGGED}mode = '{mode}'"));
        let mut client = exempt(&guard);
        let oid = client.value("select 'realtime.subscription'::regclass::oid");
        let replies = [
            client.query("create table realtime.a (id int)"),
            client.pipeline(&[statement("alter table realtime.a add b int", &[])]),
            client.query("select set_config('search' || '_path', 'realtime', false)"),
            client.query("create table b (); drop table b"),
            client.pipeline(&[parse("s", "comment on table a is 'x'")]),
            client.pipeline(&[bind("", "s", &[]), execute("")]),
            client.pipeline(&[bind("", "s", &[]), execute("")]),
            client.pipeline(&[statement("create index concurrently on a (id)", &[])]),
            client.query(format!(
                "do $$ begin execute format('grant select on %s to anon', {oid}::regclass); end $$"
            )),
        ];
        for reply in replies {
            assert_eq!(reply.code(), "", "{reply:?}");
            assert_eq!(reply.bodies(backend::NOTICE_RESPONSE).count(), 0);
        }
        let metrics = http_get(guard.admin, "/metrics").1;
        let mut counts = metrics
            .lines()
            .filter(|it| it.contains("_statements_total{"));
        assert!(counts.clone().count() > 0 && counts.all(|line| line.ends_with(" 0")));
        assert!(!http_get(guard.admin, "/").1.contains("realtime.a"));
        assert_eq!(
            logged(&guard),
            [
                "exempt create-object realtime.a",
                "exempt alter-object realtime.a",
                "exempt create-object realtime.b",
                "exempt drop-object realtime.b",
                "exempt comment realtime.a",
                "exempt comment realtime.a",
                "exempt attach-to-table realtime.a",
                "exempt privileges realtime.subscription",
            ],
            "{mode}"
        );
    }
}

#[test]
fn an_executors_argument_is_traced_when_it_runs() {
    let (postgres, guard) = stack(LOGGED);
    postgres.client().run(
        "create or replace function public.run_sql(sql text) returns void language plpgsql \
        as 'begin execute sql; end'",
    );
    let mut client = exempt(&guard);
    client.pipeline(&[statement(
        "select run_sql($1)",
        &["create table realtime.a ()"],
    )]);
    client.run("prepare p as select run_sql('drop table realtime.a')");
    client.run("execute p");
    let expected = [
        "exempt create-object realtime.a",
        "exempt drop-object realtime.a",
    ];
    assert_eq!(logged(&guard), expected);
}

#[test]
fn row_writes_leave_no_trace_and_cost_no_look_up() {
    let (postgres, guard) = stack(LOGGED);
    let mut client = exempt(&guard);
    client.run("set search_path = realtime; create temp table mine ()");
    // Each look-up would be a transaction of the session's.
    let transactions = |client: &mut Client| {
        let number = "select split_part(virtualtransaction, '/', 2) from pg_locks \
            where pid = pg_backend_pid() limit 1";
        let before: u32 = client.value(number).parse().unwrap();
        for sql in [
            FORBIDDEN,
            "delete from subscription",
            "truncate subscription",
        ] {
            client.run(sql);
            assert_eq!(client.pipeline(&[statement(sql, &[])]).code(), "");
        }
        client.value(number).parse::<u32>().unwrap() - before
    };
    let mut direct = Client::connect_to(postgres.port, EXEMPT, "work");
    direct.run("set search_path = realtime");
    assert_eq!(transactions(&mut client), transactions(&mut direct));
    assert_eq!(logged(&guard), [""; 0]);
}

#[test]
fn a_limit_is_traced_and_stops_only_a_login_that_some_schema_binds() {
    let config = format!("{LOGGED}max_statement_size = '8KiB'\n");
    let (_postgres, guard) = stack(&config);
    let large = format!("select '{}'", "x".repeat(9000));
    let deep = (0..40).fold("select 1".to_owned(), |inner, level| {
        format!("do $a{level}$ begin execute $b{level}${inner}$b{level}$; end $a{level}$")
    });
    let mut client = exempt(&guard);
    for sql in [&large, &deep] {
        let reply = client.run(sql);
        assert_eq!(reply.bodies(backend::NOTICE_RESPONSE).count(), 0);
    }
    assert_eq!(client.pipeline(&[statement(&large, &[])]).rows().len(), 1);
    let expected = ["exempt too-large", "exempt too-deep", "exempt too-large"];
    assert_eq!(logged(&guard), expected);

    guard.reload(&format!("{config}[schemas.auth]"));
    for sql in [&large, &deep] {
        assert_eq!(client.query(sql).code(), "54000");
    }
}

#[test]
fn a_message_that_is_refused_or_skipped_leaves_no_trace() {
    let (_postgres, guard) = stack(&format!("{LOGGED}[schemas.auth]"));
    let mut client = exempt(&guard);
    client.refused("create table realtime.a (); create table auth.a ()");
    client.send(&[statement("select 1 / 0", &[]), flush()].concat());
    client.until(&[backend::ERROR_RESPONSE]);
    client.pipeline(&[statement("create table realtime.a ()", &[])]);
    assert_eq!(logged(&guard), ["blocked create-object auth.a"]);
}

#[test]
fn the_manuals_deliberate_change_passes_both_layers_and_is_traced() {
    let postgres = Postgres::supabase();
    backstop::apply(
        &postgres,
        &[
            "--exempt-role",
            "supabase_admin",
            EXEMPT,
            "--schema",
            "extensions",
        ],
    );
    let guard = Guard::start(postgres.port, LOGGED);
    let manual = read("docs/exceptions.md");
    let script = manual.split("```sh\n").nth(1).unwrap().split("```").next();
    let direct = format!("psql -h 127.0.0.1 -p {} -d work", postgres.port);
    let script = script
        .unwrap()
        .replace("docker compose exec -T db psql", &direct)
        .replace("6433/postgres", &format!("{}/work", guard.port));
    Command::new("sh").args(["-ec", &script]).ok();

    assert_eq!(logged(&guard), ["exempt attach-to-table realtime.messages"]);
    let mut admin = postgres.client();
    assert_eq!(
        admin.value("select count(to_regclass('realtime.messages_event'))"),
        "1"
    );
    let can_log_in = format!("select rolcanlogin from pg_roles where rolname = '{EXEMPT}'");
    assert_eq!(admin.value(&can_log_in), "f");
}

fn with_shadow(config: &str) -> (Postgres, Guard, Client) {
    let (postgres, guard) = stack(config);
    guard
        .client()
        .run("create database shadow_1 template template0");
    let shadow = Client::connect_to(guard.port, "postgres", "shadow_1");
    (postgres, guard, shadow)
}

#[test]
fn an_exempt_database_takes_stand_ins_untraced_while_the_config_says_so() {
    let (_postgres, guard, mut shadow) = with_shadow("");
    shadow.refused(STAND_INS);
    guard.reload(&format!("{LOGGED}{SHADOWS}"));
    shadow.run(STAND_INS);
    assert_eq!(
        shadow.value("show realtime_guard.bound"),
        r#"enforce except "realtime""#
    );
    assert!(!logged(&guard).iter().any(|line| line.starts_with("exempt")));
    guard.client().refused(FORBIDDEN);
    assert!(
        http_get(guard.admin, "/")
            .1
            .contains("Exempt databases: shadow_*")
    );
    guard.reload("");
    shadow.refused("drop schema realtime cascade");
}

#[test]
fn the_database_defaults_to_the_users_name_and_its_last_mention_counts() {
    let (_postgres, guard, mut shadow) = with_shadow(SHADOWS);
    shadow.run("create user shadow_1 superuser");
    Client::begin(guard.port, &startup(V3_0, &[("user", "shadow_1")])).run(STAND_INS);
    Client::connect_with(
        guard.port,
        &[("database", "shadow_1"), ("database", "work")],
    )
    .refused(FORBIDDEN);
}

#[test]
fn an_exempt_database_opens_no_role_no_other_schema_and_no_other_database() {
    let (_postgres, _guard, mut shadow) = with_shadow(&format!("{SHADOWS}\n[schemas.auth]"));
    shadow.run(STAND_INS);
    let remote = "select dblink_exec('dbname=work', $1)";
    for sql in [
        "alter role supabase_realtime_admin nologin",
        "drop role supabase_realtime_admin",
        "drop owned by supabase_realtime_admin",
        "set role supabase_realtime_admin; alter role current_user password 'x'",
        "create schema auth",
        "set realtime_guard.bound = 'audit'",
        "select dblink_exec('dbname=work', 'drop table realtime.messages')",
        "select dblink_exec('dbname=work', 'set search_path = realtime; drop table messages')",
        "select cron.schedule_in_database('j', '* * * * *', 'truncate realtime.messages', 'work')",
    ] {
        shadow.refused(sql);
    }
    // A stand-in that runs nothing, so that the server takes the statements.
    shadow.run("create function dblink_exec(text, text) returns int return 1");
    assert!(
        shadow
            .pipeline(&[statement(remote, &[FORBIDDEN])])
            .is_refusal()
    );
    shadow.run(format!("prepare p as {remote}"));
    shadow.refused(format!("execute p('{FORBIDDEN}')"));
    shadow.run("execute p('select 1'); drop table realtime.messages");
}

#[test]
fn a_backstop_from_a_template_spares_an_exempt_database_and_does_not_turn_stale() {
    let postgres = Postgres::supabase();
    let guard = Guard::start(postgres.port, SHADOWS);
    let config = guard.directory.path().join("guard.toml");
    let config = ["--config", config.to_str().unwrap()];
    let is_stale = |database: &str, config: &[&str]| {
        let url = format!("postgres://postgres@127.0.0.1:{}/{database}", postgres.port);
        let mut doctor = guard_command();
        doctor.args(["doctor", "--database-url", &url]).args(config);
        let report = String::from_utf8(doctor.output().unwrap().stdout).unwrap();
        assert!(
            !report.is_empty() && !report.contains("not installed"),
            "{report}"
        );
        report.contains("another policy")
    };
    let install = ["--exempt-role", "supabase_admin", EXEMPT];
    backstop::apply(&postgres, &install);
    assert!(!is_stale("work", &config));

    backstop::apply(&postgres, &[install.as_slice(), &config].concat());
    let mut admin = Client::connect_to(postgres.port, "supabase_admin", "template1");
    admin.run("create database shadow_1 template work");
    let delete = "delete from realtime.subscription";
    Client::connect_to(guard.port, "postgres", "shadow_1").run(delete);
    Client::connect_to(postgres.port, "postgres", "work").refused(delete);
    assert!(!is_stale("work", &[]));
    assert!(!is_stale("shadow_1", &config));
    assert!(is_stale("shadow_1", &[]));
}

#[test]
fn a_pattern_that_matches_a_real_database_is_reported_by_every_part() {
    let postgres = Postgres::supabase();
    let url = format!("postgres://postgres@127.0.0.1:{}/work", postgres.port);
    let config = format!("database_url = '{url}'\n{SHADOWS}");
    let guard = Guard::start(postgres.port, &config);
    let shows = |text| http_get(guard.admin, "/").1.contains(text);
    eventually("the watch has looked", || shows("Through this guard only"));
    guard.reload(&config.replace("shadow_*", "w*"));
    eventually("the page tells", || shows("The watched database is among"));
    let problem = "schema realtime is not protected in this database";
    assert!(shows(problem));
    assert!(!shows("Damaged"));
    let metrics = guard.metrics();
    assert!(metrics.contains("problems{kind=\"exempt\"} 1"), "{metrics}");

    let run = |arguments: &[&str]| {
        let mut command = guard_command();
        command.args(arguments).arg("--config");
        command.arg(guard.directory.path().join("guard.toml"));
        command.args([
            "--database-url",
            &url.replace("postgres@", "supabase_admin@"),
        ]);
        command.output().unwrap()
    };
    let installed = run(&["backstop", "--exempt-role", EXEMPT, "--apply"]);
    let warnings = String::from_utf8(installed.stderr).unwrap();
    assert!(
        warnings.contains("schema realtime is not protected here"),
        "{warnings}"
    );
    let examined = run(&["doctor"]);
    let report = String::from_utf8(examined.stdout).unwrap();
    assert!(
        report.contains(&format!("problem[exempt]: {problem}")),
        "{report}"
    );
    assert_eq!(examined.status.code(), Some(1));
}

#[test]
fn a_busy_exempt_login_is_still_traced() {
    let (_postgres, guard) = stack(&format!("{LOGGED}[schemas.auth]"));
    let mut client = exempt(&guard);
    client.run("create table realtime.a (); set search_path = realtime, auth");
    // These teach the connection that no schema which binds it has such a table.
    client.pipeline(&vec![statement("delete from a", &[]); 20]);
    client.run("drop table a");
    let expected = [
        "exempt create-object realtime.a",
        "exempt drop-object realtime.a",
    ];
    assert_eq!(logged(&guard), expected);
}

#[test]
fn check_exempts_a_database_only_after_a_connect_that_is_sure_to_run() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(directory.path().join(name), text).unwrap();
    write(
        "guard.toml",
        "[schemas.realtime]\nexempt_databases = ['shadow_*', '*_copy']",
    );
    write("earlier.sql", "\\c shadow_1\n");
    for (start, exit_code) in [
        ("", 1),
        ("\\c -", 1),
        ("\\c shadow_1", 0),
        ("\\c shadow_1\n\\c - other_user", 0),
        ("\\c shadow_1\n\\c work", 1),
        ("\\c shadow_1\n\\c :unknown", 1),
        ("\\c postgresql://me@host_copy", 1),
        ("\\c \"dbname=work user=work_copy\"", 1),
        ("\\c work_copy", 0),
        ("\\if :x\n\\c shadow_1\n\\endif", 1),
        ("\\c shadow_1\ndrop role supabase_realtime_admin;", 1),
    ] {
        write("later.sql", &format!("{start}\n{STAND_INS};"));
        let mut check = guard_command();
        check.current_dir(&directory);
        check.args([
            "check",
            "--config",
            "guard.toml",
            "earlier.sql",
            "later.sql",
        ]);
        assert_eq!(
            check.output().unwrap().status.code(),
            Some(exit_code),
            "{start}"
        );
    }
}
