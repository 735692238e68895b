//! Random message sequences get the same replies through the guard as they get directly with a
//! failing message in place of each refused one. `MODEL_SEEDS=500..9000` runs others;
//! a few of those crash PostgreSQL 15 itself, with an Execute in an aborted transaction.

use crate::harness::{Client, stack, wire::*};
use fastrand::Rng;

/// `{}` stands for a forbidden statement through the guard, and for a syntax error directly.
const STATEMENTS: [&str; 20] = [
    "select 1",
    "select generate_series(1, 3)",
    "select 1 / (random() * 0)::int",
    "selct",
    "",
    "{}",
    "{}",
    "{}",
    "begin",
    "commit",
    "rollback",
    "savepoint s",
    "rollback to s",
    "insert into todos (title) values ('a\\')",
    "delete from todos",
    "create temp table if not exists scratch ()",
    "set search_path = public, realtime",
    "reset search_path",
    "copy (select 1) to stdout",
    "do 'begin raise notice ''n''; end'",
];

const COPY: &str = "copy team_members from stdin";
const ROW: &[u8] = b"1\t00000000-0000-0000-0000-000000000000\n";

fn script(seed: u64, refused: &str) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(seed);
    let mut messages = Vec::new();
    for _ in 0..random.usize(1..25) {
        let sql = random.choice(STATEMENTS).unwrap().replace("{}", refused);
        let name = random.choice(["", "", "a"]).unwrap();
        let portal = random.choice(["", "", "p"]).unwrap();
        messages.push(match random.u8(..17) {
            0..=2 => query(sql),
            3..=6 => statement(sql, &[]),
            7 => parse(name, sql),
            8 => bind(portal, name, &[]),
            9 => frame(
                frontend::EXECUTE,
                format!("{portal}\0\0\0\0{}", random.choice(['\0', '\x01']).unwrap()).as_bytes(),
            ),
            10 => frame(
                random
                    .choice([frontend::DESCRIBE, frontend::CLOSE])
                    .unwrap(),
                format!("S{name}\0").as_bytes(),
            ),
            11 => random
                .choice([flush(), copy_data(ROW), copy_done()])
                .unwrap(),
            12 | 13 => {
                let start = if random.bool() {
                    // After a refusal the guard takes the rows of a COPY in an aborted transaction.
                    query(format!("rollback; {COPY}"))
                } else {
                    statement(COPY, &[])
                };
                let data: Vec<_> = (0..random.usize(..5))
                    .map(|_| {
                        random
                            .choice([copy_data(ROW), copy_data(b"bad\n"), sync(), flush()])
                            .unwrap()
                    })
                    .collect();
                [
                    start,
                    data.concat(),
                    random
                        .choice([copy_done(), frame(frontend::COPY_FAIL, b"no\0")])
                        .unwrap(),
                ]
                .concat()
            }
            _ => sync(),
        });
    }
    messages.extend([
        sync(),
        query("rollback; select count(*) from public.todos"),
        terminate(),
    ]);
    messages
}

/// The reply types with the transaction states, and the rows.
fn play(port: u16, messages: &[Vec<u8>], cuts: &mut Rng) -> (String, Vec<String>) {
    let mut client = Client::connect(port);
    client.run("truncate todos");
    let bytes = messages.concat();
    let longest = cuts.choice([3, 40, 4000]).unwrap();
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        let part = rest
            .split_off(..cuts.usize(1..=longest).min(rest.len()))
            .unwrap();
        // The server ends a session that breaks off a COPY with another message.
        if std::io::Write::write_all(client.socket.get_mut(), part).is_err() {
            break;
        }
        std::thread::yield_now();
    }
    let reply = client.until_closed();
    (reply.shape(), reply.rows())
}

#[test]
fn random_sequences_get_the_replies_that_postgres_gives() {
    let (postgres, guard) = stack("");
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("0..500".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let messages = script(seed, "drop table realtime.subscription");
        let mut cuts = Rng::with_seed(seed);
        let sent = || {
            messages
                .iter()
                .map(|message| format!("\n  {}", message.escape_ascii()))
                .collect::<String>()
        };
        let direct = play(postgres.port, &script(seed, "syntax error"), &mut cuts);

        assert_eq!(play(guard.port, &messages, &mut cuts), direct, "{}", sent());
    }
}
