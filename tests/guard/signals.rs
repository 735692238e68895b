//! Reloading on SIGHUP, and the health command.

use crate::{
    harness::{Postgres, Run, guard_command, stack, wire::*},
    refusal::FORBIDDEN,
};
use rustix::process::Signal;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn a_reload_binds_open_connections_and_their_prepared_statements() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.pipeline(&[
        parse("wipe", "delete from public.todos"),
        parse("late", "drop function auth.uid()"),
    ]);
    guard.reload("[schemas.public]\n[schemas.auth]");
    for name in ["wipe", "late"] {
        assert!(
            client
                .pipeline(&[bind("", name, &[]), execute("")])
                .is_refusal()
        );
    }
    guard.reload("[schemas.realtime]\nprotect = false");
    client.run(FORBIDDEN);
    assert_eq!(
        client
            .pipeline(&[bind("", "wipe", &[]), execute("")])
            .shape(),
        "2CZ[I]"
    );
}

#[test]
fn a_bad_file_keeps_the_old_settings_and_says_so() {
    let (_postgres, mut guard) = stack("");
    guard.reload("mode = 'audit'\nmodee = 1");
    guard
        .process
        .wait_for_log("guard.toml:2: unknown field `modee`");
    guard.client().refused(FORBIDDEN);
    assert_eq!(guard.metric(r#"reloads_total{result="failure"}"#), 1.0);
    assert_eq!(guard.metric("last_reload_successful"), 0.0);
}

#[test]
fn reloads_under_load_lose_no_transaction() {
    let (postgres, guard) = stack("");
    Postgres::program("pgbench", guard.port).arg("-iq").ok();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for config in ["[schemas.auth]", ""]
                .iter()
                .cycle()
                .take_while(|_| !done.load(Ordering::Relaxed))
            {
                guard.reload(config);
            }
        });
        let output = Postgres::program("pgbench", guard.port)
            .args(["-c", "4", "-t", "250", "-M", "prepared"])
            .feed(b"");
        done.store(true, Ordering::Relaxed);
        assert!(output.status.success());
    });
    assert_eq!(
        postgres
            .client()
            .value("select count(*) from pgbench_history"),
        "1000"
    );
}

#[test]
fn the_health_command_passes_by_a_proxy_and_a_broken_config_and_fails_once_the_guard_is_gone() {
    let (_postgres, mut guard) = stack("");
    // It accepts and never answers.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    let mut health = guard_command();
    health
        .arg("health")
        .env(
            "REALTIME_GUARD_ADMIN_LISTEN",
            format!("0.0.0.0:{}", guard.admin),
        )
        .env("REALTIME_GUARD_CONFIG", "missing.toml")
        .env("http_proxy", proxy_url)
        .env_remove("no_proxy")
        .env_remove("NO_PROXY");
    assert_eq!(health.output().unwrap().status.code(), Some(0));
    guard.process.signal(Signal::TERM);
    guard.process.wait();
    assert_eq!(health.output().unwrap().status.code(), Some(1));
}
