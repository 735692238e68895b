//! The steps of docs/rollout.md, on the wiring that `deploy/supabase/install` writes.

use super::{
    installer::warnings,
    local_stack::{GUARD, LocalStack},
};
use crate::harness::{Run, eventually, guard_command, http_get};
use serde_json::Value;
use std::fs;

/// The services whose SQL is to pass through the guard.
const ROUTES: [&str; 4] = ["studio", "meta", "functions", "pgbouncer"];

/// A write through a view, whose text does not show its target. postgres-meta sends it as
/// `supabase_admin`, whom the backstop exempts on a direct connection.
const HIDDEN_WRITE: &str = "delete from public.listeners where entity = 'hidden'";

/// PostgREST connects directly, so only the backstop sees this.
const DIRECT_WRITE: &str = "set role service_role; update realtime.messages set event = 'changed'";

#[test]
#[ignore = "make test-ecosystem"]
fn every_route_is_audited_and_then_refused_while_realtime_works() {
    let mut stack = LocalStack::start();
    let view = "create view public.listeners as table realtime.subscription";
    stack.client("realtime", view).ok();

    look(&stack);

    stack.files.installer().ok();
    stack.up();
    give_the_watch_a_baseline(&stack);
    realtime_works(&stack, "2026-01-02", "2026-01-03");
    every_route_is_audited(&stack);
    let report = doctor_in_container(&stack, &[]);
    assert!(report.contains("audit mode"), "{report}");
    let audited = audit_log(&stack);

    stack
        .files
        .edit(".env", "GUARD_MODE=audit", "GUARD_MODE=enforce");
    stack.up();
    assert_eq!(audit_log(&stack), audited);
    let (_, status_page) = http_get(stack.admin_port, "/");
    assert!(status_page.contains("via_studio"), "{status_page}");
    realtime_works(&stack, "2026-01-03", "2026-01-04");
    every_route_is_refused(&stack);

    verify(&stack);
}

/// The fixture is at none of Realtime's levels, so `doctor` needs a baseline of it.
fn look(stack: &LocalStack) {
    let doctor = |flags: &[&str]| {
        guard_command()
            .args(["doctor", "--database-url", &stack.pooler_url()])
            .args(flags)
            .arg(stack.files.path("baseline.json"))
            .ok()
    };
    doctor(&["--accept", "--save-baseline"]);
    let report = doctor(&["--baseline"]);
    assert!(report.contains("backstop is not installed"), "{report}");
}

/// As docs/installer.md does it: saved in the one place that the container may write, copied beside
/// the config, and named there. The guard reads it when it next starts.
fn give_the_watch_a_baseline(stack: &LocalStack) {
    let saved = stack.path(GUARD, "/var/log/realtime-guard/baseline.json");
    stack
        .exec(GUARD)
        .args(["doctor", "--accept", "--save-baseline"])
        .arg(&saved)
        .ok();
    fs::copy(saved, stack.files.path("realtime-guard/baseline.json")).unwrap();
    let config = "realtime-guard/realtime-guard.toml";
    let setting = "baseline = 'baseline.json'\n".to_owned();
    stack
        .files
        .write(config, setting + &stack.files.read(config));
}

/// Realtime makes a day's partition, drops an old one, and renews its subscriptions: here, one for
/// each write to aim at. It is not even warned.
fn realtime_works(stack: &LocalStack, day: &str, next_day: &str) {
    let partition = format!("realtime.messages_{}", day.replace('-', "_"));
    let entities = ROUTES.join(",");
    let sql = format!(
        "create table if not exists {partition} partition of realtime.messages
           for values from ('{day}') to ('{next_day}');
         alter table {partition} owner to supabase_realtime_admin;
         create table realtime.messages_2025_12_01 partition of realtime.messages
           for values from ('2025-12-01') to ('2025-12-02');
         drop table if exists realtime.messages_2025_12_01;
         delete from realtime.subscription;
         insert into realtime.subscription (entity) select unnest('{{{entities},hidden}}'::text[])"
    );
    assert_eq!(warnings(&mut stack.client("realtime", &sql)), "");
}

/// The alias tells the routes apart in the audit log, which leaves out literals.
fn write_by(route: &str) -> String {
    format!("delete from realtime.subscription as via_{route} where entity = '{route}'")
}

fn every_route_is_audited(stack: &LocalStack) {
    for route in ROUTES {
        stack.client(route, &write_by(route)).ok();
        wait_for_record(stack, "audited", "proxy", &format!("via_{route}"));
    }
    stack.client("meta", HIDDEN_WRITE).ok();
    wait_for_record(stack, "audited", "backstop", "public.listeners");
    assert_eq!(subscriptions(stack), 0);

    let warning = warnings(&mut stack.client("rest", DIRECT_WRITE));
    assert!(warning.contains("realtime-guard backstop"), "{warning}");
}

fn every_route_is_refused(stack: &LocalStack) {
    for route in ROUTES {
        for sql in [&write_by(route), "drop table realtime.messages"] {
            // The first line is the message, which names the guard only in the verbose style.
            let error = stack.client(route, sql).fails();
            let message = error.lines().next().unwrap();
            assert!(message.contains("realtime-guard"), "{route}: {error}");
        }
        wait_for_record(stack, "blocked", "proxy", &format!("via_{route}"));
        let innocent = format!("insert into todos (title) values ('{route}')");
        stack.client(route, &innocent).ok();
    }
    stack.client("meta", HIDDEN_WRITE).fails();
    wait_for_record(stack, "blocked", "backstop", "public.listeners");
    assert_eq!(subscriptions(stack), ROUTES.len() + 1);

    let error = stack.client("rest", DIRECT_WRITE).fails();
    assert!(error.contains("realtime-guard backstop"), "{error}");
}

/// Its report, which must have no problem.
#[track_caller]
fn doctor_in_container(stack: &LocalStack, arguments: &[&str]) -> String {
    stack
        .exec(GUARD)
        .args(["doctor", "--baseline"])
        .arg(stack.path(GUARD, "/etc/realtime-guard/baseline.json"))
        .args(arguments)
        .ok()
}

fn verify(stack: &LocalStack) {
    let through_guard = stack.url("postgres://supabase_admin@realtime-guard:6433/work");
    for arguments in [&[][..], &["--database-url", &through_guard]] {
        let report = doctor_in_container(stack, arguments);
        assert!(report.contains("The backstop is installed."), "{report}");
        assert!(!report.contains("audit mode"), "{report}");
    }

    let metrics = || http_get(stack.admin_port, "/metrics").1;
    eventually("the watch has looked", || {
        metrics().contains("\nrealtime_guard_watch_up{database=\"work\"} 1\n")
    });
    let metrics = metrics();
    for series in [
        "enforcing 1",
        r#"backstop_installed{database="work"} 1"#,
        r#"problems{database="work",kind="backstop"} 0"#,
        r#"problems{database="work",kind="missing_object"} 0"#,
    ] {
        let line = format!("\nrealtime_guard_{series}\n");
        assert!(metrics.contains(&line), "{series} in {metrics}");
    }
}

fn subscriptions(stack: &LocalStack) -> usize {
    let mut count = stack.client("realtime", "select count(*) from realtime.subscription");
    count.ok().trim().parse().unwrap()
}

/// Its whole lines.
fn audit_log(stack: &LocalStack) -> Vec<Value> {
    let path = stack.path(GUARD, stack.variable(GUARD, "REALTIME_GUARD_AUDIT_LOG"));
    fs::read_to_string(path)
        .unwrap()
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn wait_for_record(stack: &LocalStack, outcome: &str, source: &str, text: &str) {
    eventually(&format!("{text} is {outcome} by the {source}"), || {
        audit_log(stack).iter().any(|record| {
            record["outcome"] == outcome
                && record["source"] == source
                && record["statement"].as_str().unwrap().contains(text)
        })
    });
}
