//! The parts together: what a whole connection sends on, for given bytes from either side.

use super::{
    samples::{bind, error, execute, frame, parameter, parse, query, ready, row, tags},
    startup::Replication,
    wire::{
        Body,
        tag::{backend, field},
    },
    *,
};
use crate::policy::Mode;
use crate::{policy::Login, sql::Ident};
use std::{net::Ipv4Addr, sync::Arc};

const FORBIDDEN: &str = "delete from realtime.subscription";

fn rules(mode: Mode) -> Rules {
    Rules {
        policy: Arc::default(),
        mode,
        max_statement_size: 1 << 20,
        redact: true,
        error_style: Default::default(),
    }
}

fn connection(mode: Mode) -> Connection {
    let login = Login {
        database: Ident::new("postgres"),
        role: Ident::new("postgres"),
        address: Ipv4Addr::LOCALHOST.into(),
    };
    Connection::new(rules(mode), Budget::new(0), login, Replication::None, 0)
}

fn started(mode: Mode) -> Connection {
    let mut connection = connection(mode);
    receive(
        &mut connection,
        &[parameter("search_path", "public"), ready("I")],
    );
    receive(
        &mut connection,
        &[row(&["public"]), row(&[&mode.to_string()]), ready("I")],
    );
    connection
}

fn send(connection: &mut Connection, frames: &[Vec<u8>]) -> Output {
    let mut out = Output::default();
    connection
        .frontend(&mut frames.concat().as_slice(), &mut out)
        .unwrap();
    out
}

fn receive(connection: &mut Connection, frames: &[Vec<u8>]) -> Output {
    let mut out = Output::default();
    connection.backend(&frames.concat(), &mut out).unwrap();
    out
}

#[test]
fn nothing_goes_on_before_the_first_ready_for_query() {
    let mut connection = connection(Mode::Enforce);
    assert!(
        send(&mut connection, &[query("select 1")])
            .to_server
            .is_empty()
    );
    assert_eq!(
        receive(&mut connection, &[ready("I")]).to_server,
        query("show search_path; show realtime_guard.bound")
    );
    assert_eq!(send(&mut connection, &[]).to_server, query("select 1"));
}

#[test]
fn a_refused_query_is_replaced_and_so_is_the_servers_error() {
    let mut connection = started(Mode::Enforce);
    let sent = send(&mut connection, &[query(FORBIDDEN)]);
    let stand_in = "guard_0000000000000000 /* refused by realtime-guard */";
    assert_eq!(sent.to_server, query(stand_in));
    assert_eq!(sent.reports[0].outcome, Outcome::Blocked);

    let received = receive(&mut connection, &[error("42601"), ready("I")]).to_client;
    assert_eq!(tags(&received), "EZ");
    assert_eq!(
        Body::of(&received).field(field::CODE),
        Some(b"42501".as_slice())
    );
    assert_eq!(
        Body::of(&received).field(field::POSITION),
        Some(b"13".as_slice())
    );
    assert!(connection.is_idle());
}

#[test]
fn a_forbidden_message_that_the_server_would_skip_is_not_reported() {
    let mut connection = started(Mode::Enforce);
    send(&mut connection, &[parse("", "nonsense")]);
    receive(&mut connection, &[error("42601")]);
    assert!(
        send(&mut connection, &[parse("", FORBIDDEN)])
            .reports
            .is_empty()
    );
}

#[test]
fn audit_mode_warns_once_for_each_execution() {
    let mut connection = started(Mode::Audit);
    let first = [parse("p", FORBIDDEN), bind("p", "1"), execute()];
    let sent = send(&mut connection, &first);
    assert_eq!(sent.to_server, first.concat());
    assert_eq!(sent.reports.len(), 1);
    assert_eq!(send(&mut connection, &first[1..]).reports.len(), 1);

    let replies = [
        backend::PARSE_COMPLETE,
        backend::BIND_COMPLETE,
        backend::COMMAND_COMPLETE,
    ]
    .map(|tag| frame(tag, b""));
    assert_eq!(tags(&receive(&mut connection, &replies).to_client), "N12C");
    assert_eq!(
        tags(&receive(&mut connection, &replies[1..]).to_client),
        "N2C"
    );
}

#[test]
fn a_bound_value_is_judged_where_it_is_run_as_sql() {
    for (value, expected) in [("select 1", "PB"), (FORBIDDEN, "PP")] {
        let messages = [parse("p", "select exec_sql($1)"), bind("p", value)];
        let sent = send(&mut started(Mode::Enforce), &messages);
        assert_eq!(tags(&sent.to_server), expected);
    }
}

#[test]
fn a_text_that_reads_two_ways_waits_for_the_settings() {
    let hidden = format!(r"select '\''; {FORBIDDEN}; --'");
    let mut connection = started(Mode::Enforce);
    let sent = send(&mut connection, &[query("select f()"), query(&hidden)]);
    assert!(tags(&sent.to_server).starts_with("QPBE"));
    assert!(connection.unfinished_frame().is_some());
}

#[test]
fn asking_for_the_settings_leaves_a_bound_portal_open() {
    let mut connection = started(Mode::Enforce);
    let messages = [
        query("select f()"),
        parse("p", "select $1"),
        bind("p", "1"),
        query(&format!(r"select '\''; {FORBIDDEN}; --'")),
    ];
    let sent = tags(&send(&mut connection, &messages).to_server);
    assert_eq!(sent, format!("QPB{}H", "PBECC".repeat(5)));
}

#[test]
fn a_marker_that_is_unknown_or_empty_at_startup_is_a_fault() {
    for (reply, marker_fault) in [
        (row(&["enforce"]), None),
        (row(&[""]), Some(MarkerFault::Lost)),
        (error("42704"), Some(MarkerFault::Lost)),
    ] {
        let replies = [ready("I"), row(&["public"]), reply, ready("I")];
        let received = receive(&mut connection(Mode::Enforce), &replies);
        assert_eq!(received.marker_fault, marker_fault);
        assert_eq!(received.to_client, ready("I"));
    }
}

/// A connection whose update of the marker, ahead of a query, has failed and been cleaned up.
fn after_failed_update(code: &str) -> (Connection, Option<MarkerFault>) {
    let mut connection = started(Mode::Audit);
    connection.reload(rules(Mode::Enforce));
    let sent = send(&mut connection, &[query("select 1")]);
    assert_eq!(tags(&sent.to_server), "PBECCS");
    let closed = frame(backend::CLOSE_COMPLETE, b"");
    let replies = [error(code), ready("I"), closed, ready("I")];
    let received = receive(&mut connection, &replies);
    assert!(received.to_client.is_empty());
    (connection, received.marker_fault)
}

#[test]
fn a_failed_update_of_the_marker_is_a_fault_and_the_message_goes_on() {
    let (mut connection, marker_fault) = after_failed_update("42501");
    assert_eq!(marker_fault, Some(MarkerFault::Outdated));
    assert_eq!(send(&mut connection, &[]).to_server, query("select 1"));
}

#[test]
fn a_cancelled_update_cancels_the_message_and_is_sent_again_before_the_next() {
    let (mut connection, marker_fault) = after_failed_update("57014");
    assert_eq!(marker_fault, None);
    assert_eq!(tags(&send(&mut connection, &[]).to_server), "Q");
    let received = receive(&mut connection, &[error("42601"), ready("I")]);
    assert_eq!(received.to_client, [error("57014"), ready("I")].concat());
    let sent = send(&mut connection, &[query("select 2")]);
    assert_eq!(tags(&sent.to_server), "PBECCS");
}

/// Sends all that the connection takes without the server. Gives each call's effort and progress.
fn pour(connection: &mut Connection, input: &mut &[u8]) -> Vec<(usize, Progress)> {
    let mut calls = Vec::new();
    loop {
        let mut out = Output::default();
        let progress = connection.frontend(input, &mut out).unwrap();
        calls.push((out.effort, progress));
        match progress {
            Progress::HoldsCostly => connection.judge_held(&mut out).unwrap(),
            Progress::Yields => {}
            Progress::Consumed | Progress::AwaitsServer => return calls,
        }
    }
}

fn completed() -> Vec<u8> {
    frame(backend::COMMAND_COMPLETE, b"\0")
}

#[test]
fn a_long_pipeline_is_taken_in_turns_and_a_query_in_one_go() {
    let mut connection = started(Mode::Enforce);
    assert!(!send(&mut connection, &[query("select 1")]).ends_turn());
    let pipeline = [parse("", "delete from todos"), bind("", "1"), execute()].concat();
    let calls = pour(&mut connection, &mut pipeline.repeat(2000).as_slice());
    assert_eq!(calls[0].1, Progress::Yields);
    assert_eq!(calls.last().unwrap().1, Progress::Consumed);
    assert!(calls.iter().all(|(effort, _)| *effort < 2 * output::TURN));
}

#[test]
fn a_short_message_that_is_costly_to_judge_leaves_the_thread() {
    let deletes: Vec<_> = (0..1000)
        .map(|n| format!("a as (delete from t{n})"))
        .collect();
    let prepare = format!("prepare p as with {} select", deletes.join(","));
    let doubling = format!(
        "do $$ declare s text := 'x'; begin {} execute s; end $$",
        "s := s || s;".repeat(20)
    );
    for costly in ["execute p;".repeat(100), doubling] {
        let mut connection = started(Mode::Enforce);
        pour(&mut connection, &mut query(&prepare).as_slice());
        let calls = pour(&mut connection, &mut query(&costly).as_slice());
        assert_eq!(calls[0].1, Progress::HoldsCostly, "{costly}");
        assert_eq!(calls[1].1, Progress::Consumed);
    }
}

#[test]
fn a_name_with_many_unconfirmed_meanings_waits_for_the_server() {
    let cycle = [
        "prepare p as delete from todos",
        "execute p",
        "deallocate p",
    ]
    .map(query);
    let pipeline = cycle.concat().repeat(40);
    let mut input = pipeline.as_slice();
    let mut connection = started(Mode::Enforce);
    assert_eq!(
        pour(&mut connection, &mut input).pop().unwrap().1,
        Progress::AwaitsServer
    );
    receive(
        &mut connection,
        &[[completed(), ready("I")].concat().repeat(32 * 3 + 1)],
    );
    assert_eq!(
        pour(&mut connection, &mut input).pop().unwrap().1,
        Progress::Consumed
    );
}

#[test]
fn a_pipeline_whose_plans_would_not_fit_waits_and_is_not_refused() {
    let long = parse("", &format!("delete from todos /*{}*/", " ".repeat(2000)));
    let pipeline = long.repeat(20_000);
    let mut input = pipeline.as_slice();
    let mut connection = started(Mode::Enforce);
    assert_eq!(
        pour(&mut connection, &mut input).pop().unwrap().1,
        Progress::AwaitsServer
    );
    assert!(connection.remembered() < 16 << 20);
}

#[test]
fn a_prepare_that_the_server_rejects_is_not_remembered() {
    let mut connection = started(Mode::Enforce);
    send(&mut connection, &[query("prepare p as delete from todos")]);
    assert!(connection.remembered() > 0);
    receive(&mut connection, &[error("42P05"), ready("I")]);
    assert_eq!(connection.remembered(), 0);
}

#[test]
fn a_portal_is_forgotten_when_the_server_closes_it() {
    for (sql, closes) in [
        ("commit and chain", true),
        ("rollback and chain", true),
        ("rollback to s", true),
        ("close a", true),
        ("close all", true),
        ("close b", false),
        ("release s", false),
    ] {
        let mut connection = started(Mode::Enforce);
        let run = |connection: &mut Connection, sql| {
            send(connection, &[query(sql)]);
            receive(connection, &[completed(), ready("T")]);
        };
        run(&mut connection, "begin");
        run(&mut connection, "savepoint s");
        run(&mut connection, "prepare p as delete from todos");
        let before = connection.remembered();
        send(
            &mut connection,
            &[frame(wire::tag::frontend::BIND, b"a\0p\0\0\0\0\0\0\0")],
        );
        receive(&mut connection, &[frame(backend::BIND_COMPLETE, b"")]);
        run(&mut connection, sql);
        assert_eq!(connection.remembered() == before, closes, "{sql}");
    }
}
