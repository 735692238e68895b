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
use crate::{policy::Login, sql::Ident};
use std::{net::Ipv4Addr, sync::Arc};

const FORBIDDEN: &str = "delete from realtime.subscription";

fn rules(mode: Mode) -> Rules {
    Rules {
        policy: Arc::default(),
        mode,
        max_statement_size: 1 << 20,
        redact: true,
    }
}

fn connection(mode: Mode) -> Connection {
    let login = Login {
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
fn a_marker_that_is_unknown_or_empty_at_startup_is_a_lapse() {
    for (reply, lapse) in [
        (row(&["enforce"]), None),
        (row(&[""]), Some(Lapse::MarkerLost)),
        (error("42704"), Some(Lapse::MarkerLost)),
    ] {
        let replies = [ready("I"), row(&["public"]), reply, ready("I")];
        let received = receive(&mut connection(Mode::Enforce), &replies);
        assert_eq!(received.lapse, lapse);
        assert_eq!(received.to_client, ready("I"));
    }
}

/// A connection whose update of the marker, ahead of a query, has failed and been cleaned up.
fn after_failed_update(code: &str) -> (Connection, Option<Lapse>) {
    let mut connection = started(Mode::Audit);
    connection.reload(rules(Mode::Enforce));
    let sent = send(&mut connection, &[query("select 1")]);
    assert_eq!(tags(&sent.to_server), "PBECCS");
    let closed = frame(backend::CLOSE_COMPLETE, b"");
    let replies = [error(code), ready("I"), closed, ready("I")];
    let received = receive(&mut connection, &replies);
    assert!(received.to_client.is_empty());
    (connection, received.lapse)
}

#[test]
fn a_failed_update_of_the_marker_is_a_lapse_and_the_message_goes_on() {
    let (mut connection, lapse) = after_failed_update("42501");
    assert_eq!(lapse, Some(Lapse::MarkerOutdated));
    assert_eq!(send(&mut connection, &[]).to_server, query("select 1"));
}

#[test]
fn a_cancelled_update_cancels_the_message_and_is_sent_again_before_the_next() {
    let (mut connection, lapse) = after_failed_update("57014");
    assert_eq!(lapse, None);
    assert_eq!(tags(&send(&mut connection, &[]).to_server), "Q");
    let received = receive(&mut connection, &[error("42601"), ready("I")]);
    assert_eq!(received.to_client, [error("57014"), ready("I")].concat());
    let sent = send(&mut connection, &[query("select 2")]);
    assert_eq!(tags(&sent.to_server), "PBECCS");
}
