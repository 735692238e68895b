//! What the proxy does for the backstop: it marks sessions, defends the marker and the event
//! triggers, and reports the backstop's objections.

use crate::{
    backstop,
    harness::{
        Client, Guard, eventually, stack,
        wire::{V3_0, backend, bind, execute, parse, startup, statement},
    },
};

pub const MARKER: &str = "realtime_guard.bound";
pub const SHOW: &str = "show realtime_guard.bound";
pub const AUDIT: &str = "mode = 'audit'";
pub const POOLER_WARNING: &str = "Put the pooler in front";

const OTHER_VALUES: [(&str, &str); 3] = [
    ("Realtime_Guard.Bound", "other"),
    ("options", "-c realtime_guard.bound=other"),
    ("options", "--realtime-guard.x=enforce"),
];

#[test]
fn a_session_is_marked_with_the_mode_and_its_exemptions() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("reset all");
    client.run("discard all");
    assert_eq!(client.value(SHOW), "enforce");
    assert_eq!(postgres.client().query(SHOW).code(), "42704");

    client.run("create user service");
    guard.reload("[schemas.realtime]\nexempt_roles = ['service']");
    let mut exempt = Client::connect_to(guard.port, "service", "work");
    assert_eq!(exempt.value(SHOW), r#"enforce except "realtime""#);
    assert!(!guard.process.log().contains(POOLER_WARNING));
}

#[test]
fn a_startup_packet_cannot_override_the_marker() {
    let (_postgres, guard) = stack("");
    for parameter in OTHER_VALUES {
        let packet = startup(V3_0, &[("user", "postgres"), parameter]);
        let greeting = Client::begin(guard.port, &packet).greeting;
        assert_eq!(greeting.code(), "42501", "{parameter:?}");
    }
    let mut same = Client::connect_with(guard.port, &[(MARKER, "enforce")]);
    assert_eq!(same.value(SHOW), "enforce");

    guard.reload(AUDIT);
    for parameter in OTHER_VALUES {
        let mut client = Client::connect_with(guard.port, &[parameter]);
        assert_eq!(client.value(SHOW), "audit", "{parameter:?}");
    }
}

#[test]
fn sql_cannot_change_the_marker_unless_in_audit_mode() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    for sql in [
        "set realtime_guard.bound = 'audit'",
        "SET LOCAL \"Realtime_Guard.Bound\" TO 'audit'",
        "reset realtime_guard.bound",
        "do $$ begin perform set_config('REALTIME_GUARD.bound', '', false); end $$",
        "alter role all set realtime_guard.bound = 'audit'",
        "alter role postgres in database work set realtime_guard.bound from current",
        "alter database work set realtime_guard.x = 1",
        "alter system set realtime_guard.bound = 'audit'",
        "alter function pg_backend_pid() set realtime_guard.bound = 'audit'",
        "create function f() returns int set realtime_guard.bound = 'audit' return 1",
    ] {
        assert_eq!(client.refused(sql).rule().unwrap(), "backstop", "{sql}");
    }
    let set = |name| [statement("select set_config($1, $2, false)", &[name, "x"])];
    assert!(client.pipeline(&set(MARKER)).is_refusal());
    assert_eq!(client.pipeline(&set("app.bound")).rows(), ["x"]);
    assert_eq!(client.value(SHOW), "enforce");

    guard.reload(AUDIT);
    client.run("set realtime_guard.bound = 'mine'");
    assert_eq!(client.value(SHOW), "mine");
}

#[test]
fn a_reload_reaches_open_sessions_once_they_are_idle() {
    let (_postgres, guard) = stack(AUDIT);
    let mut idle = guard.client();
    let mut busy = guard.client();
    let mut replica = Client::connect_with(guard.port, &[("replication", "database")]);
    idle.pipeline(&[parse("", SHOW)]);
    busy.run("begin");
    guard.reload("[schemas.\"é's\"]\nexempt_roles = ['postgres']");
    let marker = r#"enforce except "é's""#;

    let unnamed = idle.pipeline(&[bind("", "", &[]), execute("")]);
    assert_eq!(unnamed.shape(), "2DCZ[I]");
    assert_eq!(unnamed.rows(), [marker]);
    assert_eq!(replica.value(SHOW), marker);
    assert_eq!(busy.value(SHOW), "audit");
    busy.run("rollback");
    for sql in ["select", "reset all", "discard all"] {
        busy.run(sql);
        assert_eq!(busy.value(SHOW), marker, "{sql}");
    }
    guard.reload(AUDIT);
    assert_eq!(busy.value(SHOW), "audit");
}

#[test]
fn chained_guards_connect_and_a_refused_update_is_tried_once() {
    let (_postgres, inner) = stack("");
    let outer = Guard::start(inner.port, "");
    let mut client = outer.client();
    assert_eq!(client.value(SHOW), "enforce");
    outer.reload(AUDIT);
    for _ in 0..3 {
        assert_eq!(client.value(SHOW), "enforce");
    }
    let refused = r#"blocked_statements_total{rule="backstop",schema="realtime_guard"}"#;
    assert_eq!(inner.metric(refused), 1.0);
    eventually("the guard warns", || {
        outer.process.log().contains("could not update")
    });
}

fn event_trigger_loop(command: &str, filter: &str) -> String {
    format!(
        "do $$ declare r record; begin \
         for r in select evtname from pg_event_trigger where {filter} loop \
         execute format('{command}', r.evtname); end loop; end $$"
    )
}

#[test]
fn a_loop_over_event_triggers_must_skip_the_backstops_where_it_is_installed() {
    const DROP: &str = "drop event trigger %I";
    let (postgres, guard) = stack("");
    backstop::apply(&postgres, &["--exempt-role", "nobody"]);
    let mut client = guard.client();
    let count = "select count(*) from pg_event_trigger";
    let installed = client.value(count);
    for command in [DROP, "alter event trigger %I disable"] {
        for filter in ["true", "evtname not like 'pgrst%'"] {
            let refusal = client.refused(event_trigger_loop(command, filter));
            assert!(refusal.detail().contains("not like 'realtime_guard%'"));
        }
    }
    let always = "alter event trigger %I enable always";
    client.run(event_trigger_loop(always, "true"));
    client.run(event_trigger_loop(
        "drop event trigger if exists my_%s",
        "true",
    ));
    client.run(
        "create function noop() returns event_trigger language plpgsql as 'begin end'; \
         create function exec_sql(q text) returns void language plpgsql as 'begin execute q; end'",
    );
    let by_executor = "select exec_sql('drop event trigger ' || evtname) from pg_event_trigger";
    client.refused(by_executor);
    for filter in [
        "EVTNAME NOT LIKE 'realtime_guard%'",
        "evtname !~ '^realtime_guard'",
    ] {
        let filtered = format!("{by_executor} where {filter}");
        for sql in [event_trigger_loop(DROP, filter), filtered] {
            client.run("create event trigger mine on sql_drop execute function noop()");
            client.run(sql);
            assert_eq!(client.value(count), installed);
        }
    }
    Client::connect_to(guard.port, "postgres", "postgres").run(event_trigger_loop(DROP, "true"));
}

#[test]
fn only_the_backstops_exact_names_are_refused() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.run(
        "create function realtime_guard_rate_limit() returns trigger \
         language plpgsql as 'begin return null; end'",
    );
    for name in ["realtime_guard_rate_limit", "realtime_guard"] {
        client.run(format!(
            "create trigger {name} after insert on todos \
             execute function realtime_guard_rate_limit(); \
             drop trigger {name} on todos"
        ));
    }
    client.refused("drop function if exists extensions.realtime_guard_on_end()");
}

#[test]
fn a_drop_that_fails_at_the_anchor_is_a_refusal_by_the_backstop() {
    let (postgres, guard) = stack("audit_log = 'audit.jsonl'");
    postgres.client().run("create schema home");
    backstop::apply(&postgres, &["--exempt-role", "nobody", "--schema", "home"]);
    let mut client = guard.client();
    client.run("begin");
    let refusal = client.refused("drop schema home cascade");
    assert_eq!(refusal.shape(), "EZ[E]");
    assert_eq!(refusal.rule().unwrap(), "backstop");
    assert_eq!(guard.metric("backstop_refusals_total"), 1.0);
    assert_eq!(guard.audit_log("audit.jsonl", 1)[0]["source"], "backstop");
}

#[test]
fn the_backstops_warnings_count_once_for_a_message_that_the_proxy_has_not_warned_of() {
    let (postgres, guard) = stack("mode = 'audit'\naudit_log = 'audit.jsonl'");
    postgres.client().run(
        "create function warn() returns bool language plpgsql \
         as 'begin delete from realtime.subscription; return false; end'",
    );
    backstop::apply(&postgres, &["--exempt-role", "nobody", "--mode", "audit"]);
    let audited = r#"audited_statements_total{rule="write-rows",schema="realtime"}"#;
    let mut client = guard.client();
    let reply = client.run("select warn(), warn()");
    assert_eq!(reply.bodies(backend::NOTICE_RESPONSE).count(), 2);
    assert_eq!(guard.metric(audited), 1.0);

    let seen = "with d as (delete from realtime.subscription) select warn()";
    client.run(seen);
    client.pipeline(&[statement(seen, &[]), statement("select warn()", &[])]);
    assert_eq!(guard.metric(audited), 4.0);
    assert_eq!(guard.metric("backstop_refusals_total"), 0.0);
    let records = guard.audit_log("audit.jsonl", 4);
    let sources: Vec<_> = records.iter().map(|record| &record["source"]).collect();
    assert_eq!(sources, ["backstop", "proxy", "proxy", "backstop"]);
    assert_eq!(records[0]["outcome"], "audited");
}
