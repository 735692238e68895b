//! Crowds of sockets shut out no login, no cancel request and no health check.

use crate::{
    connections::cancel_through,
    harness::{Client, Guard, Postgres, eventually, guard_command, http_get, stack, wire::*},
};
use std::process::Command;

/// Sockets that send `start`, and then nothing.
fn crowd(port: u16, size: usize, start: &[u8]) -> Vec<Client> {
    let open = |_| {
        let mut client = Client::open(port);
        client.send(start);
        client
    };
    (0..size).map(open).collect()
}

#[test]
fn an_address_that_is_not_allowed_is_turned_away_before_it_speaks() {
    let (_postgres, guard) = stack("allow_from = ['10.0.0.0/8']");
    let refusal = Client::open(guard.port).until_closed();
    assert_eq!(refusal.code(), "28000");
    assert!(refusal.message().contains("127.0.0.1 is not in allow_from"));
    let denied = guard.metric(r#"connections_failed_total{cause="denied"}"#);
    assert_eq!(denied, 1.0);
}

#[test]
fn silent_sockets_give_way_to_logins_and_cancel_requests() {
    let (postgres, guard) = stack("max_connections = 10\nauth_timeout = '10m'");
    let mut idle = guard.client();
    for start in [&b""[..], b"\0", &SSL_REQUEST] {
        let mut crowd = crowd(guard.port, 300, start);
        cancel_through(guard.port, &mut guard.client(), &postgres);
        assert_eq!(crowd[0].until_closed().shape(), "");
    }
    idle.run("select 1");
}

#[test]
fn silent_sockets_give_way_to_health_checks() {
    let (_postgres, guard) = stack("");
    for start in ["", "GET /hea"] {
        let _crowd = crowd(guard.admin, 300, start.as_bytes());
        assert_eq!(http_get(guard.admin, "/healthz").0, 200);
    }
}

#[test]
fn health_checks_and_cancel_requests_work_when_descriptors_run_short() {
    let postgres = Postgres::start();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -n 64 && exec \"$0\" \"$@\""])
        .arg(guard_command().get_program());
    let upstream = format!("127.0.0.1:{}", postgres.port);
    let mut guard = Guard::launch(limited, &upstream, "threads = 1");
    guard.process.wait_for_log("the limit on open files allows");

    let login = || Client::begin(guard.port, &startup(V3_0, &[("user", "postgres")]));
    let mut sessions: Vec<Client> = std::iter::repeat_with(login)
        .take_while(|client| client.greeting.code().is_empty())
        .collect();
    let refusal = login().greeting;
    assert_eq!(refusal.code(), "53300");
    assert!(refusal.message().contains("open files"));

    let crowds = [guard.port, guard.admin].map(|port| crowd(port, 20, b""));
    assert_eq!(http_get(guard.admin, "/healthz").0, 200);
    assert_eq!(http_get(guard.admin, "/readyz").0, 200);
    cancel_through(guard.port, &mut sessions[0], &postgres);
    for session in &mut sessions {
        session.run("select 1");
    }
    assert!(!guard.process.log().contains("cannot accept"));

    drop((crowds, sessions));
    eventually("a login works again", || login().greeting.code().is_empty());
}
