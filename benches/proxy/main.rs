//! pgbench and psql through the guard and through its peers, in turns.

mod blind;
#[path = "../figures/cpu.rs"]
mod cpu;
#[path = "../figures/mod.rs"]
mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/guard/harness/mod.rs"]
mod harness;
mod load;
mod memory;
mod steady;

use figures::{is_wanted, median, ratio, seconds};
use harness::{Certificates, Client, Guard, Peer, Postgres, Run};
use load::{Pgbench, Round, Route, Series, compare, take_p99};
use std::{fs, path::Path, process::Stdio};

const UNIX_SOCKET: &str = "Unix-socket upstream, 16";
const BULK_RESULT: &str = "1 GB result";
const BULK_COPY: &str = "1 GB COPY in";

fn proxies(postgres: &Postgres, tls: &Certificates) -> (Peer, Peer, Guard) {
    let pooling = "auth_type = trust\n\
        pool_mode = session\n\
        max_client_conn = 1100\n\
        default_pool_size = 1100\n\
        log_connections = 0\n\
        log_disconnections = 0";
    let config = format!(
        "{}{}",
        tls.config(),
        std::env::var("GUARD_CONFIG").unwrap_or_default()
    );
    (
        Peer::pgbouncer(postgres.port, pooling, Some(tls)),
        Peer::haproxy(&format!("server postgres 127.0.0.1:{}", postgres.port)),
        Guard::start(postgres.port, &config),
    )
}

impl<'p> From<&'p Peer> for Route<'p> {
    fn from(peer: &'p Peer) -> Self {
        Self {
            port: peer.port,
            proxy: Some(&peer.process),
        }
    }
}

impl<'p> From<&'p Guard> for Route<'p> {
    fn from(guard: &'p Guard) -> Self {
        Self {
            port: guard.port,
            proxy: Some(&guard.process),
        }
    }
}

fn pgbench<'a>(options: &'a str, directory: &'a Path) -> Pgbench<'a> {
    Pgbench {
        options,
        sslmode: "disable",
        directory,
    }
}

fn print_row(name: &str, guard: &Series, peer: &Series) {
    let micros = |series: &Series| median(&series.costs) * 1e6;
    let costs = match micros(peer) {
        0.0 => "| ".into(),
        theirs => format!(
            "{} | {:.1}, {theirs:.1}",
            ratio(&guard.costs, &peer.costs),
            micros(guard)
        ),
    };
    println!(
        "| {name} | {} | {costs} |",
        ratio(&guard.rates, &peer.rates)
    );
}

fn against_pgbouncer(postgres: &Postgres, guard: &Guard, pgbouncer: &Peer) {
    println!("| Load, clients | Rate ÷ PgBouncer | CPU ÷ PgBouncer | CPU µs |\n|---|---|---|---|");
    let row = |name: &str, load: &dyn Fn(Route) -> Round| {
        if is_wanted(name) {
            let [ours, theirs] = compare([guard.into(), pgbouncer.into()], load);
            print_row(name, &ours, &theirs);
        }
    };
    let directory = guard.directory.path();
    let with = |name: &str, guard: &Guard, load: Pgbench| {
        if is_wanted(name) {
            let [ours, theirs] = steady::compare([guard.into(), pgbouncer.into()], &load);
            print_row(name, &ours, &theirs);
        }
    };
    for mode in ["simple", "extended", "prepared"] {
        for clients in [1, 16, 64] {
            let options = format!("-S -M{mode} -c{clients}");
            with(
                &format!("{mode}, {clients}"),
                guard,
                pgbench(&options, directory),
            );
        }
    }
    let topic = "\\set aid random(1, 100000)\n\
        select abalance, realtime.topic() from pgbench_accounts where aid = :aid;";
    fs::write(directory.join("topic.sql"), topic).unwrap();
    for (name, options) in [
        ("names `realtime`, 16", "-ftopic.sql -c16"),
        ("simple writes, 16", "-N -c16"),
        ("prepared writes, 16", "-N -Mprepared -c16"),
    ] {
        with(name, guard, pgbench(options, directory));
    }
    let encrypted = Pgbench {
        sslmode: "require",
        ..pgbench("-S -c16", directory)
    };
    with("TLS, 16", guard, encrypted);
    let sockets = postgres.directory.path().display();
    let local = Guard::toward(&format!("{sockets}/.s.PGSQL.{}", postgres.port), "");
    with(UNIX_SOCKET, &local, pgbench("-S -c16", directory));
    row("new connection, 4", &|route| {
        pgbench("-S -C -c4", directory).round(route)
    });

    // The unit is a megabyte.
    let bulk = |name: &str, transfer: &dyn Fn(u16)| {
        row(name, &|route| {
            let (time, cpu) = route.timed(|| seconds(|| transfer(route.port)));
            Round {
                rate: 1000.0 / time,
                cost: cpu / 1000.0,
            }
        });
    };
    // psql would gather a whole result in memory, and measure itself.
    let sql = "select repeat('x', 999) from generate_series(1, 1000000)";
    bulk(BULK_RESULT, &|port| Client::connect(port).discard(sql));
    if is_wanted(BULK_COPY) {
        let rows = directory.join("rows");
        fs::write(&rows, format!("{}\n", "x".repeat(999)).repeat(1_000_000)).unwrap();
        bulk(BULK_COPY, &|port| {
            let status = Postgres::program("psql", port)
                .env("PGSSLMODE", "disable")
                .args(["-c", "copy sink from stdin where false"])
                .stdin(fs::File::open(&rows).unwrap())
                .stdout(Stdio::null())
                .status();
            assert!(status.unwrap().success());
        });
    }
    println!(
        "\nThe guard's peak resident memory in these rows: {:.1} MiB\n",
        guard.process.memory("VmHWM") as f64 / f64::from(1 << 20)
    );
}

fn against_others(postgres: &Postgres, guard: &Guard, haproxy: &Peer) {
    let blind = blind::start(postgres.port);
    let pgpool = Peer::pgpool(postgres.port);
    let direct = Route {
        port: postgres.port,
        proxy: None,
    };
    let routes = [
        guard.into(),
        direct,
        (&blind).into(),
        haproxy.into(),
        (&pgpool).into(),
    ];
    let load = pgbench("-S -c16", guard.directory.path());
    let [ours, theirs @ ..] = steady::compare(routes, &load);
    println!("| Peer, for simple at 16 | Rate ÷ peer | CPU ÷ peer | CPU µs |\n|---|---|---|---|");
    for (name, theirs) in ["Direct", "A blind relay", "HAProxy", "Pgpool-II"]
        .iter()
        .zip(theirs)
    {
        print_row(name, &ours, &theirs);
    }
    println!();
}

fn latency(guard: &Guard, pgbouncer: &Peer) {
    let load = pgbench("-S -c16 -l", guard.directory.path());
    let [ours, theirs] = compare([guard.into(), pgbouncer.into()], |route| {
        let Round { rate, .. } = load.round(route);
        let cost = take_p99(load.directory);
        Round { rate, cost }
    });
    println!(
        "p99 latency at 16 clients: {} µs; ÷ PgBouncer {}\n",
        median(&ours.costs),
        ratio(&ours.costs, &theirs.costs)
    );
}

fn main() {
    blind::relay_if_asked();
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();
    let tls = Certificates::generate();
    let postgres = Postgres::with("max_connections = 1300\nshared_buffers = 256MB", Some(&tls));
    Postgres::program("pgbench", postgres.port).arg("-iq").ok();
    postgres.client().run("create table sink (line text)");
    let (pgbouncer, haproxy, guard) = proxies(&postgres, &tls);
    against_pgbouncer(&postgres, &guard, &pgbouncer);
    if is_wanted("peers") {
        against_others(&postgres, &guard, &haproxy);
    }
    if is_wanted("latency") {
        latency(&guard, &pgbouncer);
    }
    // The pooler gives back its server connections.
    drop(pgbouncer);
    if is_wanted("idle memory") {
        memory::idle(&postgres, &tls);
    }
    if is_wanted("largest statement") {
        memory::largest_statement(&postgres);
    }
}
