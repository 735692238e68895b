//! Peers that take no data, addresses in other forms, and what health checks leave in the log.

use crate::{
    harness::{
        Certificates, Client, Guard, Postgres, Run, eventually, http_get, stack,
        wire::{V3_0, query, startup},
    },
    refusal::FORBIDDEN,
};
use std::{thread, time::Duration};

const LOCKS: &str = "select count(*) from pg_locks where locktype = 'advisory'";

/// Takes a lock, asks for more than any buffer holds, and reads none of it.
fn stall(mut client: Client) -> Client {
    client.run("select pg_advisory_lock_shared(1)");
    client.send(&query(
        "select repeat('x', 1000), generate_series(1, 1000000)",
    ));
    client
}

#[test]
fn tcp_user_timeout_frees_the_locks_of_a_client_that_takes_no_data_as_postgres_does() {
    let (postgres, patient) = stack("");
    let strict = Guard::start(postgres.port, "tcp_user_timeout = '1s'");
    let mut direct = postgres.client();
    direct.run("set tcp_user_timeout = '1s'");
    let mut observer = postgres.client();

    let _kept = [postgres.client(), patient.client()].map(stall);
    let _cut = [direct, strict.client()].map(stall);
    eventually("two sessions are cut", || observer.value(LOCKS) == "2");
    thread::sleep(Duration::from_secs(1));
    assert_eq!(observer.value(LOCKS), "2");
}

#[test]
fn tcp_user_timeout_frees_a_client_from_a_server_that_takes_no_data_as_libpq_does() {
    let (postgres, guard) = stack("tcp_user_timeout = '1s'");
    // The server reads the first row, and then no more.
    postgres.client().run(
        "create function nap() returns bool language sql as 'select pg_sleep(90) is null';
         create table slow (line text check (nap()))",
    );
    let rows = format!("{}\n", "x".repeat(999)).repeat(40_000);
    for (port, options) in [(postgres.port, "tcp_user_timeout=1000"), (guard.port, "")] {
        let output = Postgres::program("psql", port)
            .args(["-d", &format!("dbname=work {options}")])
            .args(["-c", "copy slow from stdin"])
            .feed(rows.as_bytes());
        assert_eq!(output.status.code(), Some(2), "{output:?}");
    }
}

#[test]
fn an_address_mapped_into_ipv6_matches_in_every_list() {
    let (_postgres, guard) = stack(
        "proxy_protocol_from = ['::ffff:127.0.0.1']\n\
         allow_from = ['::ffff:10.0.0.0/104']\n\
         allow_passwordless = true\n\
         [schemas.realtime]\n\
         exempt_networks = ['::ffff:10.1.0.0/112']",
    );
    let from = |address: &str| {
        let header = format!("PROXY TCP4 {address} 127.0.0.1 5000 6433\r\n");
        let login = [("user", "supabase_realtime_admin"), ("database", "work")];
        Client::begin(
            guard.port,
            &[header.into_bytes(), startup(V3_0, &login)].concat(),
        )
    };
    from("10.2.0.1").refused(FORBIDDEN);
    from("10.1.0.1").run(FORBIDDEN);
    let header = b"PROXY TCP6 ::ffff:10.1.0.1 ::1 5000 6433\r\n".to_vec();
    let login = [("user", "postgres"), ("database", "work")];
    Client::begin(guard.port, &[header, startup(V3_0, &login)].concat()).run("select");
    let denial = from("192.0.2.1").greeting.message();
    assert!(denial.contains("not in allow_from"), "{denial}");
}

/// What Postgres logs while `visit` runs, and until the backends that it started have ended.
fn logged_by(postgres: &Postgres, visit: impl FnOnce()) -> Vec<String> {
    let before = postgres.process.log().len();
    visit();
    let log = || postgres.process.log().split_off(before);
    eventually("the backends have ended", || {
        let log = log();
        let forked = log.matches("forked new").count();
        forked > 0 && log.matches("exited with exit code").count() >= forked
    });
    let log = log();
    let lines = log.lines().filter(|line| !line.contains("DEBUG:"));
    lines.map(String::from).collect()
}

#[test]
fn health_checks_leave_as_little_in_the_log_as_pg_isready() {
    let postgres = Postgres::with("log_min_messages = debug2", Some(&Certificates::generate()));
    let hba = b"hostssl work scram all scram-sha-256\nhostssl work postgres all trust";
    postgres.reload(&[("pg_hba.conf", hba)]);
    let guard = |config: &str| {
        Guard::start(
            postgres.port,
            &format!("upstream_sslmode = 'prefer'\n{config}"),
        )
    };
    let check = |guard: &Guard| assert_eq!(http_get(guard.admin, "/readyz").0, 200);
    let nothing: [&str; 0] = [];
    // Lets the reload's own lines pass.
    logged_by(&postgres, || {
        drop(Postgres::program("pg_isready", postgres.port).ok())
    });

    for user in ["scram", "postgres"] {
        let mut pg_isready = Postgres::program("pg_isready", postgres.port);
        pg_isready.env("PGUSER", user).env_remove("PGPASSWORD");
        assert_eq!(logged_by(&postgres, || drop(pg_isready.ok())), nothing);
        let guard = guard(&format!("health_user = '{user}'\nhealth_database = 'work'"));
        assert_eq!(logged_by(&postgres, || check(&guard)), nothing);
    }

    let guard = guard("");
    let rejection = logged_by(&postgres, || check(&guard));
    assert!(
        matches!(&*rejection, [line] if line.contains("no pg_hba.conf entry")),
        "{rejection:?}"
    );

    // As does psql, when it leaves to ask for a password.
    let mut psql = Postgres::program("psql", guard.port);
    psql.args(["-w", "-U", "scram"]).env_remove("PGPASSWORD");
    assert_eq!(logged_by(&postgres, || drop(psql.fails())), nothing);
}
