//! What one connection's heavy load does to another on the guard's only thread, and how the
//! guard's CPU time grows with the load.

#[path = "figures/cpu.rs"]
mod cpu;
mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds, seconds};
use harness::{Client, Guard, Postgres, wire::*};
use std::{io::Write, thread, time::Duration};

const FEW: usize = 3_000;
const MANY: usize = 30_000;

const INSERT: &str = "insert into todos (title) values ('a title')";

/// Between the neighbour's queries. Without it they would take a core from the load.
const PAUSE: Duration = Duration::from_millis(1);

/// Messages that are repeated behind a slow statement.
struct Pipeline {
    name: &'static str,
    unit: fn() -> Vec<u8>,
}

const PIPELINES: [Pipeline; 3] = [
    Pipeline {
        name: "named and unnamed pairs",
        unit: || [bind("", "named", &[]), execute(""), statement(INSERT, &[])].concat(),
    },
    Pipeline {
        name: "PREPARE, EXECUTE, DEALLOCATE in three messages",
        unit: || cycle().map(query).concat(),
    },
    Pipeline {
        name: "PREPARE, EXECUTE, DEALLOCATE in one message",
        unit: || query(cycle().join(";")),
    },
];

fn cycle() -> [String; 3] {
    [
        format!("prepare p as {INSERT}"),
        "execute p".to_owned(),
        "deallocate p".to_owned(),
    ]
}

impl Pipeline {
    fn messages(&self, count: usize) -> Vec<u8> {
        [
            parse("named", INSERT),
            sync(),
            query("begin; select pg_sleep(0.5)"),
            (self.unit)().repeat(count),
            query("rollback"),
        ]
        .concat()
    }
}

/// Each is under 64 KiB, and has nested subqueries in dynamic SQL that the server never runs.
fn costly_statements() -> Vec<u8> {
    let nested = format!("{}1{}", "(select ".repeat(28), ")".repeat(28));
    let steps = format!("execute 'select ' || {nested};").repeat(200);
    query(format!("do $$ begin if false then {steps} end if; end $$")).repeat(10)
}

/// Writes the messages at once, while reading their replies.
fn play(port: u16, messages: &[u8]) {
    let mut client = Client::connect(port);
    let mut socket = client.socket.get_ref().try_clone().unwrap();
    let last = [query("select 'done'"), terminate()].concat();
    let reply = thread::scope(|scope| {
        scope.spawn(|| socket.write_all(&[messages, &last].concat()).unwrap());
        client.until_closed()
    });
    assert_eq!(reply.message(), "");
    assert_eq!(reply.rows().pop().unwrap(), "done");
}

/// The longest that another connection's `select 1` takes while the messages are played.
fn longest_wait(port: u16, messages: &[u8]) -> f64 {
    let mut neighbour = Client::connect(port);
    thread::scope(|scope| {
        let load = scope.spawn(|| play(port, messages));
        let mut longest = 0.0;
        while !load.is_finished() {
            longest = seconds(|| drop(neighbour.run("select 1"))).max(longest);
            thread::sleep(PAUSE);
        }
        longest
    })
}

/// A thread that has ended takes its CPU time with it, so each measurement gets a new guard.
fn start_guard(postgres: &Postgres) -> Guard {
    Guard::start(postgres.port, "threads = 1")
}

/// Runs `measure` on both in each round, and starts each round with the other.
fn paired<T: Copy>(both: [T; 2], mut measure: impl FnMut(T) -> f64) -> [Vec<f64>; 2] {
    let mut series = [Vec::new(), Vec::new()];
    for round in 0..rounds() {
        for index in [round % 2, 1 - round % 2] {
            series[index].push(measure(both[index]));
        }
    }
    series
}

fn waits(postgres: &Postgres) {
    println!(
        "| Load | Neighbour's longest wait, ms: direct, guard | In the worst round | ÷ direct |\n\
         |---|---|---|---|"
    );
    let pipelines = PIPELINES.iter().map(|it| (it.name, it.messages(MANY)));
    for (name, messages) in pipelines.chain([("ten costly statements", costly_statements())]) {
        if !is_wanted(&format!("wait: {name}")) {
            continue;
        }
        let guard = start_guard(postgres);
        let ports = [postgres.port, guard.port];
        let [direct, guarded] = paired(ports, |port| longest_wait(port, &messages) * 1e3);
        let worst = |waits: &[f64]| waits.iter().copied().fold(0.0, f64::max);
        println!(
            "| wait: {name} | {:.1}, {:.1} | {:.1}, {:.1} | {} |",
            median(&direct),
            median(&guarded),
            worst(&direct),
            worst(&guarded),
            ratio(&guarded, &direct)
        );
    }
    println!();
}

fn growth(postgres: &Postgres) {
    println!(
        "| Load | Guard's CPU ms for {FEW}, {MANY} | {MANY} ÷ {FEW} |\n\
         |---|---|---|"
    );
    for pipeline in &PIPELINES {
        let name = format!("growth: {}", pipeline.name);
        if !is_wanted(&name) {
            continue;
        }
        let [few, many] = paired([FEW, MANY], |count| {
            let guard = start_guard(postgres);
            let before = cpu::cpu_seconds(guard.process.id());
            play(guard.port, &pipeline.messages(count));
            (cpu::cpu_seconds(guard.process.id()) - before) * 1e3
        });
        println!(
            "| {name} | {:.1}, {:.1} | {} |",
            median(&few),
            median(&many),
            ratio(&many, &few)
        );
    }
    println!();
}

fn main() {
    let postgres = Postgres::with("autovacuum = off", None);
    waits(&postgres);
    growth(&postgres);
}
