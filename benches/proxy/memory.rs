//! What a connection holds while it is idle, and while its largest statement is judged.

use crate::{
    figures::seconds,
    harness::{Certificates, Client, Guard, Postgres, Process},
    proxies,
};

pub fn idle(postgres: &Postgres, tls: &Certificates) {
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
pub fn largest_statement(postgres: &Postgres) {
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
