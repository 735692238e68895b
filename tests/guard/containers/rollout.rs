//! The steps of docs/rollout.md, and what operators do to a stack afterwards.

use super::{
    guide::{self, AUDIT, DIRECT_CONNECTION, ENFORCE, LOOK, REMOVE, VERIFY},
    load::undisturbed,
    routes,
    stack::{GUARD_PORT, POOLER_PORT, SESSION_PORT, Stack},
};
use crate::harness::{PASSWORD, Process, Run, eventually, read};
use std::fs;

const CONFIG: &str = "realtime-guard/realtime-guard.toml";
const UP: &str = "docker compose up -d";
const UP_FROM_BELOW: &str = "cd realtime-guard; docker compose up -d";
const UP_WITH_MAIN_FILE: &str = "docker compose -f docker-compose.yml up -d";
const BOTH_PORTS: [u16; 2] = [SESSION_PORT, POOLER_PORT];
const STACK_FILES: [&str; 2] = ["docker-compose.yml", "docker-compose.pgbouncer.yml"];
const UP_WITH_FILES: &str =
    "docker compose -f docker-compose.yml -f docker-compose.pgbouncer.yml up -d";

/// The host has no `realtime-guard`, so the installer takes the image's.
#[test]
#[ignore = "make test-containers"]
fn a_running_stack_is_guarded_and_freed_again_by_the_guide() {
    let stack = Stack::with_supavisor();
    stack.run(UP);
    stack.wait_until_serving();
    let untouched = footprint(&stack);

    look(&stack);

    audit(&stack);
    routes::all_are_audited(&stack);
    assert!(stack.admin_page("/").contains("via_studio"));

    undisturbed(&stack, &BOTH_PORTS, || {
        let report = enforce(&stack);
        assert!(report.contains("via_studio"), "{report}");
        assert!(report.contains("UPDATE on realtime.messages"), "{report}");
    });
    routes::all_are_refused(&stack);
    verify(&stack);

    undisturbed(&stack, &BOTH_PORTS, || drop(stack.run(UP)));
    a_mistake_fails_up_and_changes_nothing(&stack);
    a_change_of_policy_reaches_both_layers(&stack);
    verify(&stack);

    remove(&stack);
    assert_eq!(footprint(&stack), untouched);
}

/// The stack has never run, and Docker gives every container a web proxy that is dead.
#[test]
#[ignore = "make test-containers"]
fn a_new_stack_stays_guarded_however_compose_is_run() {
    let stack = Stack::with_pgbouncer();
    stack.put_guard_on_path();
    stack.run(
        r#"echo '{"proxies": {"default": {"httpProxy": "http://127.0.0.1:9"}}}' \
           >~/.docker/config.json"#,
    );
    audit(&stack);
    let variables = stack.run("docker compose exec realtime-guard env");
    assert!(variables.contains("http_proxy=http://127.0.0.1:9"));
    assert!(!variables.contains(PASSWORD), "{variables}");
    routes::all_are_audited(&stack);
    enforce(&stack);
    verify(&stack);

    undisturbed(&stack, &[POOLER_PORT], || {
        stack.run(UP_WITH_FILES);
        // Each leaves out the file that defines PgBouncer.
        for up in [UP_WITH_MAIN_FILE, UP_FROM_BELOW] {
            let error = stack.shell(up).fails();
            assert!(error.contains("pgbouncer"), "{error}");
        }
    });
    routes::all_are_refused(&stack);

    a_restart_waits_for_an_open_transaction(&stack);
    routes::all_are_refused(&stack);

    a_file_of_the_operators_cannot_undo_the_route(&stack);
    the_watch_notices_replaced_files(&stack);
}

#[test]
#[ignore = "make test-containers"]
fn the_installer_upgrades_the_last_releases_files() {
    let stack = Stack::with_supavisor();
    fs::create_dir(stack.files.path("realtime-guard")).unwrap();
    for (released, installed) in [
        ("env", ".env"),
        (
            "docker-compose.realtime-guard.yml",
            "docker-compose.realtime-guard.yml",
        ),
        ("realtime-guard.toml", CONFIG),
        ("route-supavisor.sql", "realtime-guard/route-supavisor.sql"),
    ] {
        let content = read(&format!("tests/fixtures/released/installer/{released}"));
        stack.files.write(installed, content);
    }
    stack
        .files
        .edit(".env", "GUARD_MODE=audit", "GUARD_MODE=enforce");
    stack.run("docker compose up -d --build");
    stack.wait_until_serving();
    routes::all_are_refused(&stack);
    let recorded = stack.audit_log();

    // The old image is still there, and the first `up` builds nothing by request.
    stack.run_in_checkout("deploy/supabase/install ../supabase");
    stack.run(UP);
    let image = stack.run("docker inspect --format '{{.Config.Image}}' supabase-realtime-guard-1");
    assert!(image.starts_with("realtime-guard:"), "{image}");
    audit(&stack);
    assert!(stack.audit_log().starts_with(&recorded));
    routes::all_are_refused(&stack);
    verify(&stack);

    undisturbed(&stack, &BOTH_PORTS, || {
        stack.run(UP_WITH_MAIN_FILE);
        stack.run(UP_FROM_BELOW);
    });
    a_baseline_is_saved_and_used(&stack);

    remove(&stack);
}

fn look(stack: &Stack) {
    fs::create_dir(stack.files.path("migrations")).unwrap();
    let migration = "create table notes (id int);\n";
    stack.files.write("migrations/1_notes.sql", migration);
    let report = stack.run_in_checkout(&guide::script(LOOK));
    assert!(report.contains("backstop is not installed"), "{report}");
    assert!(report.contains("1 file"), "{report}");
}

fn audit(stack: &Stack) {
    stack.run_in_checkout(&guide::script(AUDIT));
    stack.wait_until_serving();
}

/// Returns what the step printed.
fn enforce(stack: &Stack) -> String {
    let printed = stack.run(&guide::script(ENFORCE));
    let setting = guide::mentioned(ENFORCE, "GUARD_MODE=enforce");
    stack.files.edit(".env", "GUARD_MODE=audit", setting);
    stack.run(guide::mentioned(ENFORCE, UP));
    stack.wait_for_metric("enforcing 1");
    printed
}

fn verify(stack: &Stack) {
    let report = stack.run(&guide::script(VERIFY));
    let verdict = guide::mentioned(VERIFY, "No problems. The backstop is installed.");
    assert!(
        report.contains(&format!("postgres: {verdict}\n")),
        "{report}"
    );
    assert!(!report.contains("audit mode"), "{report}");
    for statement in guide::blocks(VERIFY, "sql") {
        let error = stack.client("pooler", &statement).fails();
        assert!(error.contains("realtime-guard"), "{error}");
    }
    stack.wait_for_metric(r#"watch_up{database="postgres"} 1"#);
    stack.wait_for_metric(r#"backstop_installed{database="postgres"} 1"#);
}

fn a_mistake_fails_up_and_changes_nothing(stack: &Stack) {
    undisturbed(stack, &BOTH_PORTS, || {
        let error = stack.shell(&format!("GUARD_MODE=adit {UP}")).fails();
        assert!(error.contains("realtime-guard-settings"), "{error}");

        let config = stack.files.read(CONFIG);
        stack.files.write(CONFIG, "baseline = 'gone.json'");
        let error = stack.shell(&format!("GUARD_MODE=audit {UP}")).fails();
        assert!(error.contains("realtime-guard-settings"), "{error}");
        stack.files.write(CONFIG, config);
    });
    routes::all_are_refused(stack);
}

/// It is not in the stack's list, so it lacks the installer's lines, and it comes last.
fn a_file_of_the_operators_cannot_undo_the_route(stack: &Stack) {
    let services = "services:
      studio: {environment: {POSTGRES_HOST: db}}
      meta: {environment: {PG_META_DB_HOST: supabase-db, PG_META_DB_PORT: 5432}}
      functions: {environment: {SUPABASE_DB_URL: 'postgres://postgres:${POSTGRES_PASSWORD}@db/postgres'}}
      pgbouncer: {environment: {DB_HOST: db, DB_PORT: 5432}}";
    stack.files.write("mine.yml", services);
    stack.run(&UP_WITH_FILES.replace(" up ", " -f mine.yml up "));
    stack.wait_until_serving();
    routes::all_are_refused(stack);
}

fn a_change_of_policy_reaches_both_layers(stack: &Stack) {
    let write = "set role service_role; update realtime.messages set event = 'allowed'";
    stack.client("pooler", write).fails();
    undisturbed(stack, &BOTH_PORTS, || {
        stack.files.write(CONFIG, read("config/hosted.toml"));
        stack.run(UP);
        eventually("both layers allow the write", || {
            stack.client("pooler", write).feed(b"").status.success()
        });
    });
}

fn a_baseline_is_saved_and_used(stack: &Stack) {
    stack.run(guide::blocks(DIRECT_CONNECTION, "sh").last().unwrap());
    let setting = guide::mentioned(DIRECT_CONNECTION, r#"baseline = "baseline.json""#);
    let config = stack.files.read(CONFIG);
    stack.files.write(CONFIG, format!("{setting}\n{config}"));
    stack.run(guide::mentioned(DIRECT_CONNECTION, UP));
    let report = stack.run(&guide::script(VERIFY));
    assert!(report.contains("with the baseline"), "{report}");
}

fn a_restart_waits_for_an_open_transaction(stack: &Stack) {
    let script = format!(
        r#"(echo "begin; insert into todos (title) values ('patient'); select 'open';"
            until [ -e ~/commit ]; do sleep 0.1; done
            echo "commit;") | {}"#,
        Stack::psql(POOLER_PORT)
    );
    let mut transaction = Process::spawn(&mut stack.shell(&script));
    transaction.wait_for_log("open");

    let mut restart = Process::spawn(&mut stack.shell("docker compose restart realtime-guard"));
    eventually("the guard has been told to stop", || {
        let kills = "docker events --since 0 --until $(date +%s.%N) \
                     --filter container=supabase-realtime-guard-1 --filter event=kill";
        !stack.run(kills).is_empty()
    });
    for port in [GUARD_PORT, POOLER_PORT] {
        stack.run(&format!("{} --command 'select 1'", Stack::psql(port)));
    }
    assert!(!restart.has_ended(), "{}", restart.log());

    stack.run("touch ~/commit");
    assert!(transaction.wait().success(), "{}", transaction.log());
    assert!(restart.wait().success(), "{}", restart.log());
    let stored = stack.value("select count(*) from todos where title = 'patient'");
    assert_eq!(stored, "1");
    stack.wait_until_serving();
}

/// As after an update of Supabase's files.
fn the_watch_notices_replaced_files(stack: &Stack) {
    let routes = r#"problems{database="postgres",kind="route"}"#;
    stack.wait_for_metric(&format!("{routes} 0"));

    for name in STACK_FILES {
        let pristine = read(&format!("tests/fixtures/supabase-stack/{name}"));
        stack.files.write(name, pristine);
    }
    stack.run(UP_WITH_FILES);

    let problem = "studio was started without its route through the guard";
    let report = stack.run("! docker exec supabase-realtime-guard-1 realtime-guard doctor");
    assert!(report.contains(problem), "{report}");
    stack.wait_for_page("/", problem);
    let metrics = stack.admin_page("/metrics");
    assert!(metrics.contains(routes), "{metrics}");
    assert!(!metrics.contains(&format!("{routes} 0")), "{metrics}");
}

fn remove(stack: &Stack) {
    let command = "deploy/supabase/install --remove ../supabase";
    stack.run_in_checkout(guide::mentioned(REMOVE, command));
    stack.wait_until_serving();
    routes::none_is_guarded(stack);
    let containers = stack.run("docker ps --all --format '{{.Names}}'");
    assert!(!containers.contains("realtime-guard"), "{containers}");
}

/// What the installer changes, in the stack's files and in Postgres.
fn footprint(stack: &Stack) -> [String; 3] {
    let in_postgres = stack.run(
        r#"for database in postgres _supabase; do
          docker exec supabase-db psql --username supabase_admin $database \
            --command 'select rolname from pg_roles order by 1' \
            --command 'select nspname from pg_namespace order by 1' \
            --command 'select count(*) from pg_proc' \
            --command 'select tgname from pg_trigger where not tgisinternal order by 1' \
            --command 'select evtname from pg_event_trigger order by 1'
        done
        docker exec supabase-db psql --username supabase_admin _supabase \
          --command 'table _supavisor.tenants'"#,
    );
    let [compose_file, variables] = ["docker-compose.yml", ".env"].map(|it| stack.files.read(it));
    [compose_file, variables, in_postgres]
}
