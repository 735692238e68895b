//! The scanner and the judge against sqlparser's whole-statement parser, from 50 bytes to 16 MB.

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod figures;

use figures::{is_wanted, median, rounds, seconds};
use realtime_guard::internals::{Judge, Kind, Machine, Scanner};
use sqlparser::{dialect::PostgreSqlDialect, parser::Parser};
use std::hint::black_box;

const PGBENCH: &str = "SELECT abalance FROM pgbench_accounts WHERE aid = 12345;";

fn insert(len: usize) -> String {
    let mut sql = "insert into public.todos (id, title, done) values (0, '', true)".to_owned();
    while sql.len() < len {
        sql += &format!(", ({0}, 'the title of item {0}', false)", sql.len());
    }
    sql
}

/// Seconds for one call, as the median of some rounds of at least 50 ms.
fn time(rounds: usize, mut work: impl FnMut()) -> f64 {
    let calls = (0..)
        .map(|power| 1 << power)
        .find(|&calls| seconds(|| (0..calls).for_each(|_| work())) > 0.05)
        .unwrap();
    median(
        &(0..rounds)
            .map(|_| seconds(|| (0..calls).for_each(|_| work())) / f64::from(calls))
            .collect::<Vec<_>>(),
    )
}

fn main() {
    if !is_wanted("judge") {
        return;
    }
    println!(
        "| Statement | Bytes | Scanner, MB/s | Judge, MB/s | Judge, µs | \
         Times as fast as `parse_sql` |\n\
         |---|---|---|---|---|---|"
    );
    let policy = "create policy p on realtime.messages for select to authenticated using \
        (realtime.topic() = 'lobby')";
    let judge = Judge::default();
    for (name, sql) in [
        ("pgbench's SELECT", PGBENCH.into()),
        ("CREATE POLICY", policy.into()),
        ("INSERT", insert(1000)),
        ("INSERT", insert(64_000)),
        ("INSERT", insert(1_000_000)),
        ("INSERT", insert(16_000_000)),
    ] {
        let scanning = time(rounds(), || {
            let mut scanner = Scanner::new(black_box(sql.as_bytes()), true);
            while black_box(scanner.token()).kind != Kind::End {}
        });
        let judging = time(rounds(), || {
            assert!(judge.rules(black_box(sql.as_bytes())).is_empty())
        });
        let parsing = time(3, || {
            drop(black_box(
                Parser::parse_sql(&PostgreSqlDialect {}, &sql).unwrap(),
            ))
        });
        let megabytes = sql.len() as f64 / 1e6;
        println!(
            "| {name} | {} | {:.0} | {:.0} | {:.2} | {:.0} |",
            sql.len(),
            megabytes / scanning,
            megabytes / judging,
            judging * 1e6,
            parsing / judging
        );
    }

    let query = [
        b"Q".as_slice(),
        &(PGBENCH.len() as u32 + 5).to_be_bytes(),
        PGBENCH.as_bytes(),
        b"\0",
    ]
    .concat();
    let mut machine = Machine::new(false, 1 << 20);
    let exchange = time(rounds(), || {
        assert_eq!(
            machine.frontend(&mut query.as_slice()).map(<[u8]>::len),
            Some(query.len())
        );
        black_box(
            machine.backend(b"T\0\0\0\x06\0\0D\0\0\0\x06\0\0C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I"),
        );
    });
    println!(
        "\npgbench's SELECT and its reply, with all protocol work: {:.2} µs\n",
        exchange * 1e6
    );
}
