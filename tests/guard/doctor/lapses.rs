//! Protection that lapses is a problem, although the schema is healthy.

use crate::harness::{Guard, Postgres, Run, eventually, guard_command, http_get};
use serde_json::Value;

fn url(port: u16) -> String {
    format!("postgres://supabase_admin@127.0.0.1:{port}/work")
}

fn backstop(postgres: &Postgres, arguments: &[&str]) {
    let mut command = guard_command();
    command.args(["backstop", "--apply", "--database-url", &url(postgres.port)]);
    command.args(arguments).ok();
}

fn install(postgres: &Postgres, mode: &str) {
    backstop(
        postgres,
        &["--exempt-role", "supabase_admin", "--mode", mode],
    );
}

/// The summaries of the problems in the protection.
fn lapses(port: u16, arguments: &[&str]) -> Vec<String> {
    let mut command = guard_command();
    command.args(["doctor", "--format", "json", "--database-url", &url(port)]);
    let output = command.args(arguments).feed(b"");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let problems = report["problems"].as_array().unwrap().iter();
    problems
        .filter(|it| it["kind"] == "backstop" || it["kind"] == "exempt")
        .map(|it| it["summary"].as_str().unwrap().to_owned())
        .collect()
}

fn wait_for_page(guard: &Guard, text: &str) {
    eventually(text, || http_get(guard.admin, "/").1.contains(text));
}

#[test]
fn a_backstop_that_has_gone_is_a_problem_across_restarts_until_that_is_accepted() {
    let gone = "the backstop was installed, and has gone";
    let postgres = Postgres::supabase();
    let directory = tempfile::tempdir().unwrap();
    let state = directory.path().to_str().unwrap();
    let config = format!(
        "database_url = '{}'\nstate_dir = '{state}'",
        url(postgres.port)
    );
    install(&postgres, "enforce");
    Guard::start(postgres.port, &config)
        .process
        .wait_for_log("the watch has looked");

    backstop(&postgres, &["--remove"]);
    wait_for_page(&Guard::start(postgres.port, &config), gone);
    assert_eq!(lapses(postgres.port, &["--state-dir", state]), [gone]);
    let accept = || {
        let mut command = guard_command();
        command.args(["doctor", "--database-url", &url(postgres.port)]);
        let output = command.args(["--state-dir", state, "--accept"]).feed(b"");
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(accept(), format!("Accepted: {gone}\n"));
    assert!(lapses(postgres.port, &["--state-dir", state]).is_empty());
    assert_eq!(accept(), "");
}

#[test]
fn a_backstop_that_was_never_there_is_a_problem_only_if_it_is_required() {
    let required = "the backstop is required, and is not installed";
    let postgres = Postgres::supabase();
    assert!(lapses(postgres.port, &[]).is_empty());
    assert_eq!(lapses(postgres.port, &["--require-backstop"]), [required]);

    let config = format!(
        "database_url = '{}'\nrequire_backstop = true",
        url(postgres.port)
    );
    let guard = Guard::start(postgres.port, &config);
    wait_for_page(&guard, required);
    let file = guard.directory.path().join("guard.toml");
    let with_config = ["--config", file.to_str().unwrap()];
    assert_eq!(lapses(postgres.port, &with_config), [required]);
    install(&postgres, "enforce");
    assert!(lapses(postgres.port, &with_config).is_empty());
}

#[test]
fn the_two_layers_in_different_modes_are_a_problem() {
    let postgres = Postgres::supabase();
    for (own, proxys) in [("audit", "enforce"), ("enforce", "audit")] {
        let differ = format!("the backstop is in {own} mode, and the proxy in {proxys} mode");
        install(&postgres, own);
        let config = format!("database_url = '{}'\nmode = '{proxys}'", url(postgres.port));
        let guard = Guard::start(postgres.port, &config);
        wait_for_page(&guard, &differ);
        let file = guard.directory.path().join("guard.toml");
        assert_eq!(
            lapses(postgres.port, &["--config", file.to_str().unwrap()]),
            [&*differ]
        );
        assert_eq!(lapses(guard.port, &[]), [differ]);
        assert!(lapses(postgres.port, &[]).is_empty());
        install(&postgres, proxys);
        assert!(lapses(guard.port, &[]).is_empty());
    }
}

#[test]
fn an_exempt_role_that_can_log_in_is_a_problem_unless_realtime_uses_it() {
    let postgres = Postgres::supabase();
    let history = "alter table realtime.schema_migrations owner to";
    for (change, problems) in [
        ("alter role supabase_realtime_admin nologin".to_owned(), 0),
        ("alter role supabase_realtime_admin login".to_owned(), 1),
        (format!("{history} supabase_realtime_admin"), 0),
        (format!("{history} supabase_admin"), 1),
        (
            "alter role supabase_realtime_admin replication".to_owned(),
            0,
        ),
    ] {
        postgres.client().run(&change);
        assert_eq!(lapses(postgres.port, &[]).len(), problems, "{change}");
    }
}

/// Runs the first command of this name that the report holds.
fn run_printed(report: &[u8], name: &str) {
    let report = str::from_utf8(report).unwrap();
    let start = format!("realtime-guard {name}");
    let flags = report.split('`').find_map(|it| it.strip_prefix(&start));
    let script = format!("\"$0\" {name}{}", flags.expect(report));
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &script])
        .arg(guard_command().get_program())
        .ok();
}

#[test]
fn the_printed_remedies_work_for_the_watchs_login_after_the_backstop_has_gone() {
    let postgres = Postgres::supabase();
    let directory = tempfile::tempdir().unwrap();
    let state = ["--state-dir", directory.path().to_str().unwrap()];
    install(&postgres, "enforce");
    lapses(postgres.port, &[&state[..], &["--accept"]].concat());
    backstop(&postgres, &["--remove"]);
    postgres
        .client()
        .run("create role realtime_guard_watch login");
    let watch = url(postgres.port).replace("supabase_admin@", "realtime_guard_watch@");
    let mut doctor = guard_command();
    doctor.env("REALTIME_GUARD_DATABASE_URL", &watch);
    let report = doctor.arg("doctor").args(state).feed(b"").stdout;
    run_printed(&report, "doctor");
    assert!(lapses(postgres.port, &state).is_empty());
    run_printed(&report, "backstop");
}

#[test]
fn the_printed_install_works_for_a_login_that_is_no_superuser_and_keeps_the_proxys_mode() {
    let postgres = Postgres::supabase();
    let unprivileged = url(postgres.port).replace("supabase_admin@", "postgres@");
    let mut doctor = guard_command();
    doctor.args([
        "doctor",
        "--require-backstop",
        "--database-url",
        &unprivileged,
    ]);
    let report = doctor.env("REALTIME_GUARD_MODE", "audit").feed(b"").stdout;
    run_printed(&report, "backstop");
    let status = "select mode from extensions.realtime_guard_status()";
    assert_eq!(postgres.client().value(status), "audit");
}
