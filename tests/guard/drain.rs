//! Shutting down: who is served meanwhile, and whose transactions are waited for.

use crate::{
    connections::cancel_through,
    endings::Frozen,
    harness::{Client, Guard, eventually, http_get, stack, wire::*},
};
use rustix::process::Signal;
use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

/// Longer than a test's patience, so that whatever waits for a timeout fails.
const ENDLESS: &str = "drain_timeout = '1h'\nauth_timeout = '1h'";
const SECOND_STAGE: &str = "taking no more logins";
const INSERT: &str = "insert into todos default values";
const ROWS: &str = "select count(*) from todos";

fn in_transaction(guard: &Guard) -> Client {
    let mut client = guard.client();
    client.run(format!("begin; {INSERT}"));
    client
}

fn terminate_guard(guard: &Guard) {
    guard.process.signal(Signal::TERM);
    eventually("readiness fails", || {
        http_get(guard.admin, "/readyz").0 == 503
    });
}

#[test]
fn one_open_transaction_shuts_nobody_out() {
    let (postgres, mut guard) = stack(ENDLESS);
    let mut idle = guard.client();
    let mut holder = in_transaction(&guard);
    terminate_guard(&guard);
    assert_eq!(http_get(guard.admin, "/healthz").0, 200);
    let mut newcomer = guard.client();
    for client in [&mut newcomer, &mut idle] {
        for sql in ["begin", INSERT, "commit", "select 1"] {
            client.run(sql);
        }
    }
    holder.run("commit");
    for mut client in [holder, idle, newcomer] {
        assert_eq!(client.until_closed().code(), "57P01");
    }
    assert!(guard.process.wait().success());
    assert_eq!(postgres.client().value(ROWS), "3");
}

#[test]
fn in_the_second_stage_cancel_requests_are_relayed_and_logins_wait_and_are_told_nothing() {
    let (postgres, mut guard) = stack(ENDLESS);
    let mut early = in_transaction(&guard);
    terminate_guard(&guard);
    let mut late = in_transaction(&guard);
    early.run("commit");
    guard.process.wait_for_log(SECOND_STAGE);

    let mut login = Client::open(guard.port);
    login.send(&startup(V3_0, &[("user", "postgres")]));
    cancel_through(guard.port, &mut late, &postgres);
    let socket = login.socket.get_ref();
    socket.set_nonblocking(true).unwrap();
    let silence = socket.peek(&mut [0]).unwrap_err();
    assert_eq!(silence.kind(), std::io::ErrorKind::WouldBlock);
    socket.set_nonblocking(false).unwrap();

    late.run("rollback");
    assert_eq!(late.until_closed().code(), "57P01");
    assert_eq!(login.until_closed().shape(), "");
    assert!(guard.process.wait().success());
}

#[test]
fn stuck_sessions_are_cut_off_and_cost_a_later_transaction_nothing() {
    let (postgres, mut guard) = stack("drain_timeout = '3s'");
    let mut stuck = in_transaction(&guard);
    let mut deaf = guard.client();
    deaf.send(&query("select pg_sleep(600)"));
    let _backend = Frozen::sleeper(&postgres);
    terminate_guard(&guard);
    let mut late = in_transaction(&guard);
    assert_eq!(stuck.until_closed().code(), "57P01");
    late.run(INSERT);
    late.run("commit");
    assert_eq!(deaf.until_closed().shape(), "");
    assert!(guard.process.wait().success());
    assert_eq!(postgres.client().value(ROWS), "2");
}

#[test]
fn the_second_stage_ends_at_its_deadline_and_either_stage_at_a_second_signal() {
    for (config, is_second_stage) in [
        ("drain_timeout = '2s'", true),
        (ENDLESS, true),
        (ENDLESS, false),
    ] {
        let (_postgres, mut guard) = stack(config);
        let mut early = in_transaction(&guard);
        terminate_guard(&guard);
        let mut late = in_transaction(&guard);
        if is_second_stage {
            early.run("commit");
            guard.process.wait_for_log(SECOND_STAGE);
        }
        if config == ENDLESS {
            guard.process.signal(Signal::TERM);
        }
        assert_eq!(late.until_closed().code(), "57P01");
        assert!(guard.process.wait().success());
    }
}

#[test]
fn idle_sessions_silent_sockets_and_stalled_logins_do_not_hold_up_the_exit() {
    let (_postgres, mut guard) = stack(ENDLESS);
    let _silent = [guard.port, guard.admin].map(Client::open);
    let mut stalled = Client::open(guard.port);
    stalled.send(&startup(V3_0, &[("user", "scram")]));
    stalled.until(b"R");
    let mut idle = guard.client();
    guard.process.signal(Signal::TERM);
    assert!(guard.process.wait().success());
    assert_eq!(idle.until_closed().code(), "57P01");
    assert_eq!(stalled.until_closed().shape(), "");
}

#[test]
fn no_transaction_is_lost_under_load() {
    let (postgres, mut guard) = stack(ENDLESS);
    let mut holder = in_transaction(&guard);
    let commits = AtomicUsize::new(0);
    let load = |mut client: Client| {
        while client.query("begin").shape() == "CZ[T]" {
            client.run(INSERT);
            client.run("commit");
            commits.fetch_add(1, Relaxed);
        }
    };
    let more_commits = || {
        let before = commits.load(Relaxed);
        eventually("the load goes on", || commits.load(Relaxed) > before + 100);
    };
    thread::scope(|scope| {
        for client in [(); 4].map(|()| guard.client()) {
            scope.spawn(|| load(client));
        }
        more_commits();
        terminate_guard(&guard);
        more_commits();
        holder.run("rollback");
    });
    assert!(guard.process.wait().success());
    assert_eq!(
        postgres.client().value(ROWS),
        commits.into_inner().to_string()
    );
}
