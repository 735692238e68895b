//! The CPU time that Postgres spends on unqualified names with `realtime` on the search path,
//! directly and through the guard, in turns.

#[path = "figures/cpu.rs"]
mod cpu;
#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds};
use harness::{Client, Guard, Postgres, wire::*};

/// A load is cut into turns, so that both routes meet the same noise.
const TURNS: usize = 20;

struct Load {
    name: &'static str,
    path: &'static str,
    statements: usize,
    setup: fn(&mut Client),
    /// Runs the statement of this number.
    run: fn(&mut Client, usize),
}

const LOADS: [Load; 3] = [
    Load {
        name: "prepared INSERT",
        path: "public, realtime",
        statements: 10_000,
        setup: prepare_insert,
        run: insert,
    },
    Load {
        name: "the same with `realtime` first",
        path: "realtime, public",
        statements: 10_000,
        setup: prepare_insert,
        run: insert,
    },
    Load {
        name: "migration of 5,000 statements",
        path: "public, realtime",
        statements: 5_000,
        setup: |_| {},
        run: migrate,
    },
];

fn prepare_insert(client: &mut Client) {
    client.run("create table public.todos (id serial primary key, title text)");
    client.pipeline(&[parse("add", "insert into todos (title) values ($1)")]);
}

fn insert(client: &mut Client, _: usize) {
    let reply = client.pipeline(&[bind("", "add", &["a title"]), execute("")]);
    assert_eq!(reply.shape(), "2CZ[I]");
}

fn migrate(client: &mut Client, number: usize) {
    let table = format!("t{}", number / 5);
    client.run(match number % 5 {
        0 => format!("create table {table} (id bigint primary key, title text)"),
        1 => format!("alter table {table} add column done boolean default false"),
        2 => format!("create index on {table} (title)"),
        3 => format!("insert into {table} values (1, 'a title')"),
        _ => format!("alter table {table} enable row level security"),
    });
}

/// A connection to a new database, and the process that serves it.
struct Backend {
    client: Client,
    pid: u32,
}

impl Backend {
    fn open(postgres: &Postgres, port: u16, database: &str, path: &str) -> Self {
        let mut admin = postgres.client();
        admin.run(format!("drop database if exists {database} (force)"));
        admin.run(format!("create database {database} template work"));
        Client::connect_to(postgres.port, "postgres", database).run("drop table todos");
        let mut client = Client::connect_to(port, "postgres", database);
        client.run(format!("set search_path = {path}"));
        let pid = client.value("select pg_backend_pid()").parse().unwrap();
        Self { client, pid }
    }

    fn cpu_seconds(&self) -> f64 {
        cpu::cpu_seconds(self.pid)
    }
}

/// The server's CPU time for a statement, directly and through the guard.
fn round(load: &Load, postgres: &Postgres, guard: &Guard) -> [f64; 2] {
    let mut backends = [(postgres.port, "direct"), (guard.port, "guarded")]
        .map(|(port, database)| Backend::open(postgres, port, database, load.path));
    for backend in &mut backends {
        (load.setup)(&mut backend.client);
    }
    let before = backends.each_ref().map(Backend::cpu_seconds);
    let share = load.statements / TURNS;
    for turn in 0..TURNS {
        for route in [turn % 2, 1 - turn % 2] {
            for number in turn * share..(turn + 1) * share {
                (load.run)(&mut backends[route].client, number);
            }
        }
    }
    [0, 1].map(|route| (backends[route].cpu_seconds() - before[route]) / load.statements as f64)
}

/// One message that writes to each schema's table under a path of its own.
fn pairs(postgres: &Postgres, guard: &Guard) {
    println!(
        "| Paths and names in one message | Server's CPU ms: direct, guard | ÷ direct \
         | Guard's CPU ms |\n|---|---|---|---|"
    );
    let mut backends = [postgres.port, guard.port].map(|port| {
        let mut client = Client::connect(port);
        let pid = client.value("select pg_backend_pid()").parse().unwrap();
        Backend { client, pid }
    });
    for number in 0..2400 {
        backends[0].client.run(format!(
            "create schema s{number} create table t{number} () create table messages ()"
        ));
    }
    type Writing = fn(usize) -> String;
    let kinds: [(&str, Writing); 3] = [
        ("all different", |n| {
            format!("set search_path = s{n}, realtime; delete from t{n};")
        }),
        ("each named `messages`", |n| {
            format!("set search_path = s{n}, realtime; delete from messages;")
        }),
        ("each made and dropped", |n| {
            format!(
                "create schema n{n}; set search_path = n{n}, realtime; create table messages (); \
                 delete from messages; drop table messages; drop schema n{n};"
            )
        }),
    ];
    for (kind, write) in kinds {
        for count in [240, 2400] {
            let message: String = (0..count).map(write).collect();
            let mut run = |route: usize| {
                let backend = &mut backends[route];
                let before = backend.cpu_seconds();
                backend.client.run(&message);
                backend.cpu_seconds() - before
            };
            // The first run fills the backends' caches.
            let _ = (run(0), run(1));
            let before = cpu::cpu_seconds(guard.process.id());
            let (direct, guarded): (Vec<f64>, Vec<f64>) =
                (0..rounds()).map(|_| (run(0), run(1))).unzip();
            let own = (cpu::cpu_seconds(guard.process.id()) - before) / rounds() as f64;
            println!(
                "| {count}, {kind} | {:.0}, {:.0} | {} | {:.1} |",
                median(&direct) * 1e3,
                median(&guarded) * 1e3,
                ratio(&guarded, &direct),
                own * 1e3
            );
        }
    }
    println!();
}

fn main() {
    let postgres = Postgres::with("autovacuum = off\nmax_locks_per_transaction = 256", None);
    let guard = Guard::start(postgres.port, "");
    println!(
        "| With `realtime` on the path | Server's CPU µs a statement: direct, guard | ÷ direct |\n\
         |---|---|---|"
    );
    for load in LOADS.iter().filter(|load| is_wanted(load.name)) {
        let rounds = (0..rounds()).map(|_| round(load, &postgres, &guard).into());
        let (direct, guarded): (Vec<f64>, Vec<f64>) = rounds.unzip();
        println!(
            "| {} | {:.0}, {:.0} | {} |",
            load.name,
            median(&direct) * 1e6,
            median(&guarded) * 1e6,
            ratio(&guarded, &direct)
        );
    }
    println!();
    if is_wanted("pairs") {
        pairs(&postgres, &guard);
    }
}
