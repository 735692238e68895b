//! `doctor`, and a running guard under loads that are not its usual one.

use crate::{
    Costs,
    cpu::cpu_seconds,
    figures::seconds,
    harness::{Client, Guard, Peer, Postgres, Process, Run, eventually, guard_command, http_get},
    in_turns, inputs, row,
};
use std::{fs, thread};

const ROOMY: &str = "max_connections = 600\nmax_locks_per_transaction = 256";
const AUDIT: &str = "mode = 'audit'\naudit_log = 'audit.jsonl'";

fn cost(process: &Process, work: impl FnOnce()) -> f64 {
    let before = cpu_seconds(process.id());
    work();
    cpu_seconds(process.id()) - before
}

/// The database has the backstop, and a partition for every ten tables.
fn doctor(tables: usize) -> Costs {
    let postgres = Postgres::with(ROOMY, None);
    postgres.client().run(format!(
        "do $$ declare day date; begin
        for number in 1..{tables} loop
          execute format('create table t%s (id serial primary key, title text)', number);
          continue when number % 10 > 0;
          day := date '2020-01-01' + number / 10;
          execute format('create table realtime.%I partition of realtime.messages '
            'for values from (%L) to (%L)', to_char(day, '\"messages\"_YYYY_MM_DD'), day, day + 1);
          commit;
        end loop; end $$"
    ));
    let backstop = guard_command()
        .args(["backstop", "--exempt-role", "supabase_realtime_admin"])
        .ok();
    Postgres::program("psql", postgres.port).ok_with(backstop.as_bytes());
    let url = format!("postgres://postgres@127.0.0.1:{}/work", postgres.port);
    let state = postgres.directory.path().join("state");
    let doctor = || {
        let mut doctor = guard_command();
        doctor.args(["doctor", "--database-url", &url, "--state-dir"]);
        doctor.arg(&state);
        doctor
    };
    doctor().arg("--accept").ok();
    assert!(state.join("work.json").exists());
    let mut dump = Postgres::program("pg_dump", postgres.port);
    dump.args(["--schema-only", "--schema", "realtime"]);
    in_turns(
        || seconds(|| drop(doctor().ok())),
        || seconds(|| drop(dump.ok())),
    )
}

/// Two pages in turn, so that neither is the one that was last listed.
fn status_page(groups: usize) -> Costs {
    let postgres = Postgres::start();
    let log = postgres.directory.path().join("audit.jsonl");
    let records = inputs::audit_log(10 * groups, groups);
    fs::write(&log, String::from_iter(records)).unwrap();
    let guard = Guard::start(postgres.port, &format!("audit_log = {log:?}"));
    assert!(http_get(guard.admin, "/").1.contains("using"));
    let load = |paths: [&str; 2]| {
        cost(&guard.process, || {
            for path in paths.iter().cycle().take(100) {
                assert_eq!(http_get(guard.admin, path).0, 200);
            }
        })
    };
    in_turns(|| load(["/", "/?page=2"]), || load(["/metrics"; 2]))
}

/// With `realtime` on the path, each new name has to be looked up.
fn migration(tables: usize, statements_in_a_message: usize) -> Costs {
    let postgres = Postgres::with(ROOMY, None);
    let guard = Guard::start(postgres.port, "");
    let steps = (0..tables).map(inputs::table).flat_map(|table| {
        [
            format!("create table {table} (id int);"),
            format!("alter table {table} add note int;"),
            format!("insert into {table} values (1, 2);"),
            format!("drop table {table};"),
        ]
    });
    let steps = Vec::from_iter(steps);
    let migrate = |port| {
        postgres.client().run("vacuum");
        let mut client = Client::connect(port);
        client.run("set search_path = public, realtime");
        let messages = steps.chunks(statements_in_a_message);
        seconds(|| messages.for_each(|message| drop(client.run(message.concat()))))
    };
    in_turns(|| migrate(guard.port), || migrate(postgres.port))
}

fn findings(count: usize, statements: usize) -> Costs {
    let postgres = Postgres::start();
    let guard = Guard::start(postgres.port, AUDIT);
    let quiet = "auth_type = trust\nlog_connections = 0\nlog_disconnections = 0";
    let pgbouncer = Peer::pgbouncer(postgres.port, quiet, None);
    let storm = |port, process| {
        let mut client = Client::connect(port);
        cost(process, || {
            for alias in (0..count).map(|number| inputs::table(number % statements)) {
                client.run(format!(
                    "delete from realtime.subscription {alias} where false"
                ));
            }
        })
    };
    let costs = in_turns(
        || storm(guard.port, &guard.process),
        || storm(pgbouncer.port, &pgbouncer.process),
    );
    guard.audit_log("audit.jsonl", 1);
    costs
}

/// All stay open until the last is in. Unlike a pooler, HAProxy also connects to Postgres for each.
fn connections(count: usize) -> Costs {
    const AT_ONCE: usize = 10;
    let postgres = Postgres::with(ROOMY, None);
    let guard = Guard::start(postgres.port, "");
    let haproxy = Peer::haproxy(&format!("server postgres 127.0.0.1:{}", postgres.port));
    let sessions = "select count(*) from pg_stat_activity where datname = 'work'";
    let storm = |port, process| {
        let connect = move || Vec::from_iter((0..count / AT_ONCE).map(|_| Client::connect(port)));
        cost(process, || {
            let threads = [connect; AT_ONCE].map(thread::spawn);
            drop(threads.map(|thread| thread.join().unwrap()));
            let mut observer = postgres.client();
            eventually("all have left", || observer.value(sessions) == "1");
        })
    };
    in_turns(
        || storm(guard.port, &guard.process),
        || storm(haproxy.port, &haproxy.process),
    )
}

pub fn rows() {
    row("`doctor` with state, # tables", 1000, "pg_dump", doctor);
    let name = "100 status pages, # kinds of finding, CPU";
    row(name, 200, "`/metrics`", status_page);
    row("A migration of # tables", 100, "direct", |tables| {
        migration(tables, 1)
    });
    let name = "A migration of # tables in one message";
    row(name, 100, "direct", |tables| migration(tables, usize::MAX));
    row("# like findings, CPU", 1000, "PgBouncer", |count| {
        findings(count, 1)
    });
    row("# unlike findings, CPU", 1000, "PgBouncer", |count| {
        findings(count, count)
    });
    row("# new connections, CPU", 50, "HAProxy", connections);
}
