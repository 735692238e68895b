//! pgbench and psql directly, and through PgBouncer, HAProxy, a blind relay and the guard, in turns.

mod blind;
#[path = "../figures/mod.rs"]
mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds, seconds};
use harness::{Certificates, Client, Guard, Peer, Postgres, Process, Run};
use std::{fs, path::Path, process::Stdio};

const UNIX_SOCKET: &str = "Unix-socket upstream, 16";
const BULK_RESULT: &str = "1 GB result, MB";
const BULK_COPY: &str = "1 GB COPY in, MB";

/// A port to send the load to, and the proxy behind it.
type Route<'p> = (u16, Option<&'p Process>);

/// Direct, PgBouncer, HAProxy, the blind relay and the guard.
const ROUTES: usize = 5;

/// For each route, one value a round.
type Series = [Vec<f64>; ROUTES];

fn cpu_seconds(process: Option<&Process>) -> f64 {
    let threads = process
        .into_iter()
        .flat_map(|process| fs::read_dir(format!("/proc/{}/task", process.id())).unwrap());
    let stats = threads
        .filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
    stats
        .map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
        .sum()
}

/// Runs `load` on each route in turn. It returns its units of work, and their rate; this returns
/// the rates and the proxies' CPU time for a unit. Each round starts with another route.
fn compare(routes: &[Route; ROUTES], mut load: impl FnMut(u16) -> (f64, f64)) -> (Series, Series) {
    let mut rates = Series::default();
    let mut costs = Series::default();
    for index in
        (0..rounds()).flat_map(|round| (0..ROUTES).map(move |turn| (round + turn) % ROUTES))
    {
        let (port, process) = routes[index];
        let before = cpu_seconds(process);
        let (units, rate) = load(port);
        rates[index].push(rate);
        costs[index].push((cpu_seconds(process) - before) / units);
    }
    (rates, costs)
}

fn pgbench(port: u16, options: &str, directory: &Path) -> (f64, f64) {
    let sslmode = if options.contains("tls") {
        "require"
    } else {
        "disable"
    };
    let report = Postgres::program("pgbench", port)
        .current_dir(directory)
        .env("PGSSLMODE", sslmode)
        .args(["-n", "-T2", "-j2"])
        .args(options.split(' '))
        .ok();
    let number = |label: &str| {
        report
            .split(label)
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    (number("actually processed: "), number("tps = "))
}

fn print_row(name: &str, (rates, costs): (Series, Series)) {
    let [direct, pgbouncer, haproxy, blind, guard] = &rates;
    let [_, pgbouncer_cost, _, blind_cost, guard_cost] = &costs;
    let micros: Vec<String> = costs[1..]
        .iter()
        .map(|cost| format!("{:.1}", median(cost) * 1e6))
        .collect();
    println!(
        "| {name} | {:.0} | {} | {} | {} | {} | {} | {} | {} |",
        median(guard),
        ratio(guard, direct),
        ratio(guard, pgbouncer),
        ratio(guard, haproxy),
        ratio(guard, blind),
        ratio(guard_cost, pgbouncer_cost),
        ratio(guard_cost, blind_cost),
        micros.join(", ")
    );
}

/// The 99th percentile of the latencies that pgbench logged, in microseconds.
fn take_p99(directory: &Path) -> f64 {
    let mut latencies: Vec<f64> = Vec::new();
    for path in fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_string_lossy().contains("pgbench_log"))
    {
        latencies.extend(
            fs::read_to_string(&path)
                .unwrap()
                .lines()
                .map(|line| line.split(' ').nth(2).unwrap().parse::<f64>().unwrap()),
        );
        fs::remove_file(path).unwrap();
    }
    latencies.sort_by(f64::total_cmp);
    latencies[latencies.len() * 99 / 100]
}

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

fn throughput(postgres: &Postgres, tls: &Certificates) {
    let (pgbouncer, haproxy, guard) = proxies(postgres, tls);
    let blind = blind::start(postgres.port);
    let routes = [
        (postgres.port, None),
        (pgbouncer.port, Some(&pgbouncer.process)),
        (haproxy.port, Some(&haproxy.process)),
        (blind.port, Some(&blind.process)),
        (guard.port, Some(&guard.process)),
    ];
    let directory = guard.directory.path();
    let lookup = "\\set aid random(1, 100000)\nselect abalance";
    fs::write(
        directory.join("realtime.sql"),
        format!("{lookup}, realtime.topic() from pgbench_accounts where aid = :aid;"),
    )
    .unwrap();
    fs::write(
        directory.join("tls.sql"),
        format!("{lookup} from pgbench_accounts where aid = :aid;"),
    )
    .unwrap();

    println!(
        "| Load | Guard's rate, per second | ÷ direct | ÷ PgBouncer | ÷ HAProxy | ÷ relay | \
         CPU ÷ PgBouncer | CPU ÷ relay | CPU µs: PgBouncer, HAProxy, relay, guard |\n\
         |---|---|---|---|---|---|---|---|---|"
    );
    let selects = ["simple", "extended", "prepared"]
        .into_iter()
        .flat_map(|mode| {
            [1, 16, 64].map(|clients| {
                (
                    format!("{mode}, {clients}"),
                    format!("-S -M{mode} -c{clients}"),
                )
            })
        });
    let others = [
        ("names `realtime`, 16", "-frealtime.sql -c16"),
        ("new connection, 4", "-S -C -c4"),
        ("TLS, 16", "-ftls.sql -c16"),
    ]
    .map(|(name, options)| (name.to_owned(), options.to_owned()));
    for (name, options) in selects.chain(others).filter(|(name, _)| is_wanted(name)) {
        print_row(
            &name,
            compare(&routes, |port| pgbench(port, &options, directory)),
        );
    }

    if is_wanted(UNIX_SOCKET) {
        let sockets = postgres.directory.path().display();
        let guard = Guard::toward(&format!("{sockets}/.s.PGSQL.{}", postgres.port), "");
        let mut routes = routes;
        routes[ROUTES - 1] = (guard.port, Some(&guard.process));
        let load = |port| pgbench(port, "-S -c16", directory);
        print_row(UNIX_SOCKET, compare(&routes, load));
    }

    let bulk = |name: &str, transfer: &dyn Fn(u16)| {
        print_row(
            name,
            compare(&routes, |port| {
                (1000.0, 1000.0 / seconds(|| transfer(port)))
            }),
        )
    };
    if is_wanted(BULK_RESULT) {
        // psql would gather a whole result in memory, and measure itself.
        let sql = "select repeat('x', 999) from generate_series(1, 1000000)";
        bulk(BULK_RESULT, &|port| Client::connect(port).discard(sql));
    }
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

    if is_wanted("latency") {
        let ([direct, pgbouncer, haproxy, _, guard], _) = compare(&routes, |port| {
            (
                pgbench(port, "-S -c16 -l", directory).0,
                take_p99(directory),
            )
        });
        println!(
            "p99 latency at 16 clients: {} µs; ÷ direct {}, ÷ PgBouncer {}, ÷ HAProxy {}\n",
            median(&guard),
            ratio(&guard, &direct),
            ratio(&guard, &pgbouncer),
            ratio(&guard, &haproxy)
        );
    }
}

fn idle_memory(postgres: &Postgres, tls: &Certificates) {
    println!(
        "| Idle connections | KiB each: PgBouncer, HAProxy, guard | ÷ PgBouncer | \
         ÷ HAProxy |\n\
         |---|---|---|---|"
    );
    for count in [100, 1000] {
        let (pgbouncer, haproxy, guard) = proxies(postgres, tls);
        // Each peer ends after its turn, so that the pooler gives back its server connections.
        let [pgbouncer, haproxy] =
            [pgbouncer, haproxy].map(|peer| idle_cost(peer.port, &peer.process, count));
        let guard = idle_cost(guard.port, &guard.process, count);
        println!(
            "| {count} | {pgbouncer:.1}, {haproxy:.1}, {guard:.1} | {:.2} | {:.2} |",
            guard / pgbouncer,
            guard / haproxy
        );
    }
    println!();
}

/// The growth in resident memory for each connection that has run a query, after a warm-up.
fn idle_cost(port: u16, process: &Process, count: u32) -> f64 {
    let open = |count| {
        (0..count)
            .map(|_| {
                let mut client = Client::connect(port);
                client.run("select repeat('x', 100000)");
                client
            })
            .collect::<Vec<_>>()
    };
    let _warm = open(8);
    let before = process.memory("VmRSS");
    let _idle = open(count);
    process.memory("VmRSS").saturating_sub(before) as f64 / 1024.0 / f64::from(count)
}

/// Each ends in a forbidden statement, so it is judged whole and the server is spared.
fn largest_statement(postgres: &Postgres) {
    const SIZE: usize = 255 << 20;
    println!(
        "| Statement of 255 MiB | Seconds to the verdict | Peak memory ÷ size |\n|---|---|---|"
    );
    for (name, head, unit, tail) in [
        (
            "INSERT",
            "insert into todos values (0)",
            ", (1, 'a title')",
            "",
        ),
        ("Many statements", "select 1", "; delete from todos", ""),
        ("A quoted body", "do 'begin ", "perform ''a''; ", "end'"),
        (
            "Dynamic SQL",
            "do $$ begin execute 'select ",
            "''a'', ",
            "1'; end $$",
        ),
    ] {
        let guard = Guard::start(postgres.port, "");
        let sql = format!(
            "{head}{}{tail}; drop schema realtime",
            unit.repeat(SIZE / unit.len())
        );
        let mut client = guard.client();
        let before = guard.process.memory("VmHWM");
        let time = seconds(|| drop(client.refused(&sql)));
        let growth = guard.process.memory("VmHWM") - before;
        println!(
            "| {name} | {time:.1} | {:.2} |",
            growth as f64 / sql.len() as f64
        );
    }
    println!();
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
    throughput(&postgres, &tls);
    if is_wanted("idle memory") {
        idle_memory(&postgres, &tls);
    }
    if is_wanted("largest statement") {
        largest_statement(&postgres);
    }
}
