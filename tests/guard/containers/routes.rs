//! What becomes of a write to Realtime's schema on each route to Postgres.

use super::stack::Stack;
use crate::harness::{Run, eventually};

/// Those whose SQL is to pass through the proxy.
const ROUTES: [&str; 4] = ["studio", "meta", "functions", "pooler"];

/// A write through a view, whose text does not show its target. postgres-meta sends it as
/// `supabase_admin`, whom the backstop exempts on a direct connection.
const HIDDEN_WRITE: &str = "delete from public.listeners where entity = 'hidden'";

/// PostgREST connects directly, so only the backstop sees this.
const DIRECT_WRITE: &str = "set role service_role; update realtime.messages set event = 'changed'";

/// The alias tells the routes apart in the audit log, which leaves out literals.
fn write_by(route: &str) -> String {
    format!("delete from realtime.subscription as via_{route} where entity = '{route}'")
}

/// Standard error, of a client that must succeed.
#[track_caller]
fn warnings(stack: &Stack, route: &str, sql: &str) -> String {
    let output = stack.client(route, sql).feed(b"");
    assert!(output.status.success(), "{route}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Realtime makes a day's partition, drops an old one, and renews its subscriptions: here, one for
/// each write to aim at. It is not even warned.
fn realtime_works(stack: &Stack) {
    let entities = ROUTES.join(",");
    let sql = format!(
        "create or replace view public.listeners as table realtime.subscription;
         create table realtime.messages_2025_12_01 partition of realtime.messages
           for values from ('2025-12-01') to ('2025-12-02');
         alter table realtime.messages_2025_12_01 owner to supabase_realtime_admin;
         drop table if exists realtime.messages_2025_12_01;
         delete from realtime.subscription;
         insert into realtime.subscription (entity) select unnest('{{{entities},hidden}}'::text[])"
    );
    assert_eq!(warnings(stack, "realtime", &sql), "");
}

pub fn all_are_audited(stack: &Stack) {
    realtime_works(stack);
    let earlier = stack.audit_log().len();
    for route in ROUTES {
        stack.client(route, &write_by(route)).ok();
    }
    stack.client("meta", HIDDEN_WRITE).ok();
    wait_for_records(stack, earlier, "audited");
    assert_eq!(subscriptions(stack), 0);

    let warning = warnings(stack, "rest", DIRECT_WRITE);
    assert!(warning.contains("realtime-guard backstop"), "{warning}");
}

pub fn all_are_refused(stack: &Stack) {
    realtime_works(stack);
    let earlier = stack.audit_log().len();
    for route in ROUTES {
        let error = stack.client(route, &write_by(route)).fails();
        assert!(error.contains("realtime-guard"), "{route}: {error}");
        let innocent = format!("insert into todos (title) values ('{route}')");
        stack.client(route, &innocent).ok();
    }
    stack.client("meta", HIDDEN_WRITE).fails();
    wait_for_records(stack, earlier, "blocked");
    assert_eq!(subscriptions(stack), ROUTES.len() + 1);

    let error = stack.client("rest", DIRECT_WRITE).fails();
    assert!(error.contains("realtime-guard backstop"), "{error}");
}

pub fn none_is_guarded(stack: &Stack) {
    realtime_works(stack);
    for route in ROUTES {
        stack.client(route, &write_by(route)).ok();
    }
    stack.client("meta", HIDDEN_WRITE).ok();
    assert_eq!(subscriptions(stack), 0);
    assert_eq!(warnings(stack, "rest", DIRECT_WRITE), "");
}

fn subscriptions(stack: &Stack) -> usize {
    let count = stack.value("select count(*) from realtime.subscription");
    count.parse().unwrap()
}

/// Each write must have a record with this outcome, past the `earlier` ones of the audit log.
#[track_caller]
fn wait_for_records(stack: &Stack, earlier: usize, outcome: &str) {
    let mut expected = Vec::from(ROUTES.map(|route| ("proxy", format!("via_{route}"))));
    expected.push(("backstop", "public.listeners".to_owned()));
    eventually(&format!("{expected:?} are {outcome}"), || {
        let records = stack.audit_log().split_off(earlier);
        expected.iter().all(|(source, text)| {
            records.iter().any(|record| {
                record["outcome"] == outcome
                    && record["source"] == *source
                    && record["statement"].as_str().unwrap().contains(text)
            })
        })
    });
}
