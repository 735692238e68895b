//! Peers that die, vanish or talk nonsense: no hang, no leak, no harm to others.

use crate::{
    connections::wait_for_sleeper,
    harness::{Client, Postgres, eventually, http_get, stack, wire::*},
};
use std::net::Shutdown;

fn backends(postgres: &Postgres) -> String {
    postgres
        .client()
        .value("select count(*) - 1 from pg_stat_activity where backend_type = 'client backend'")
}

#[test]
fn a_malformed_frame_gets_a_fatal_after_the_replies_that_were_due() {
    let (_postgres, guard) = stack("");
    let mut bystander = guard.client();
    let malformed: [&[u8]; 7] = [
        b"?\0\0\0\x04",
        b"Q\0\0\0\x03",
        b"Q\xff\xff\xff\xff",
        b"S\0\x01\0\0",
        b"Q\0\0\0\x05x",
        b"P\0\0\0\x05\0",
        b"B\0\0\0\x06ab",
    ];
    for frame in malformed {
        let mut client = guard.client();
        client.send(
            &[
                &query("select 1"),
                frame,
                &query("create table smuggled ()"),
            ]
            .concat(),
        );
        let reply = client.until_closed();
        assert_eq!(reply.shape(), "TDCZ[I]E", "{frame:?}");
        assert_eq!(reply.field(field::SEVERITY), "FATAL", "{frame:?}");
        assert_eq!(reply.code(), "08P01", "{frame:?}");
    }
    assert_eq!(
        bystander.value("select to_regclass('smuggled') is null"),
        "t"
    );
}

#[test]
fn garbage_before_login_gets_a_fatal() {
    let (_postgres, guard) = stack("");
    let too_long = [startup(V3_0, &[("user", "scram")]), b"p\x01\0\0\0".to_vec()].concat();
    let not_a_password = [startup(V3_0, &[("user", "scram")]), query("select 1")].concat();
    for (bytes, code) in [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "08P01"),
        (packet(b"\0\x03\0\0user"), "08P01"),
        (startup(2 << 16, &[]), "0A000"),
        (too_long, "08P01"),
        (not_a_password, "08P01"),
    ] {
        assert_eq!(
            Client::begin(guard.port, &bytes).greeting.code(),
            code,
            "{bytes:?}"
        );
    }
}

#[test]
fn clients_that_vanish_leave_no_socket_no_backend_and_no_row() {
    let (postgres, guard) = stack("");
    let files = guard.process.open_files();
    let mut random = fastrand::Rng::with_seed(1);
    let session = [
        startup(V3_0, &[("user", "postgres"), ("database", "work")]),
        query("begin; copy todos (title) from stdin"),
        copy_data(b"a\n"),
        copy_done(),
        statement("table todos", &[]),
        sync(),
    ]
    .concat();
    for cut in (0..session.len()).step_by(3) {
        let mut client = Client::open(guard.port);
        client.send(&session[..cut]);
        if cut % 2 == 0 {
            client.send(
                &std::iter::repeat_with(|| random.u8(..))
                    .take(40)
                    .collect::<Vec<_>>(),
            );
        } else {
            client.socket.get_ref().shutdown(Shutdown::Write).unwrap();
            client.until_closed();
        }
    }
    eventually("every socket is closed", || {
        guard.process.open_files() == files && backends(&postgres) == "0"
    });
    assert_eq!(guard.client().value("select count(*) from todos"), "0");
}

#[test]
fn what_a_client_sent_before_closing_still_runs() {
    let (postgres, guard) = stack("");
    guard
        .client()
        .send(&[query("insert into todos default values"), terminate()].concat());
    eventually("the row is there", || {
        postgres.client().value("select count(*) from todos") == "1"
    });
}

#[test]
fn a_server_that_dies_closes_its_clients_and_is_used_again_after_its_restart() {
    let (mut postgres, guard) = stack("");
    let mut terminated = guard.client();
    let mut busy = guard.client();
    let mut idle = guard.client();
    assert_eq!(
        terminated
            .query("select pg_terminate_backend(pg_backend_pid())")
            .code(),
        "57P01"
    );
    busy.run("insert into todos default values");
    busy.send(&query("select pg_sleep(600)"));
    wait_for_sleeper(&postgres);
    assert_eq!(http_get(guard.admin, "/readyz").0, 200);
    postgres.crash();
    assert_eq!(
        [busy.until_closed().shape(), idle.until_closed().shape()].map(|shape| shape.contains('Z')),
        [false; 2]
    );
    eventually("the guard is not ready", || {
        http_get(guard.admin, "/readyz").0 == 503
    });
    postgres.restart();
    eventually("the guard is ready", || {
        http_get(guard.admin, "/readyz").0 == 200
    });
    assert_eq!(guard.client().value("select count(*) from todos"), "1");
    assert_eq!(
        guard.metric(r#"connections_failed_total{cause="upstream_lost"}"#),
        3.0
    );
}
