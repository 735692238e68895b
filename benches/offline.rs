//! The backstop against its absence, and against its first format.

mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds, seconds};
use harness::{Client, Postgres, Run, guard_command, read};

/// A statement for the backstop's benchmark.
struct Row {
    name: &'static str,
    login: &'static str,
    sql: &'static str,
}

const USER: &str = "postgres";
const REALTIME: &str = "supabase_admin";

const GRANT: Row = Row {
    name: "GRANT",
    login: USER,
    sql: "grant select on todos to anon",
};

const ROWS: [Row; 6] = [
    Row {
        name: "`realtime.send()`",
        login: USER,
        sql: "select realtime.send('{}', 'event', 'topic')",
    },
    Row {
        name: "Realtime updates a subscription",
        login: REALTIME,
        sql: "update realtime.subscription set entity = entity",
    },
    Row {
        name: "CREATE and DROP TABLE",
        login: USER,
        sql: "create table t (id int primary key); drop table t",
    },
    Row {
        name: "CREATE and DROP FUNCTION",
        login: USER,
        sql: "create function f() returns int return 1; drop function f",
    },
    Row {
        name: "ALTER TABLE",
        login: USER,
        sql: "alter table todos alter title set default ''",
    },
    GRANT,
];

const PARTITIONS: &str = "do $$ declare day date; begin
    for day in select date '2020-01-01' + generate_series(0, 999) loop
      execute format('create table realtime.%I partition of realtime.messages '
        'for values from (%L) to (%L)', to_char(day, '\"messages\"_YYYY_MM_DD'), day, day + 1);
      commit;
    end loop; end $$";

/// For each database, the seconds that the statement takes in each round.
fn time_in<const N: usize>(port: u16, databases: [&str; N], row: &Row) -> [Vec<f64>; N] {
    const RUNS: u32 = 300;
    let mut clients = databases.map(|database| Client::connect_to(port, row.login, database));
    let mut times = databases.map(|_| Vec::new());
    for _ in 0..rounds() {
        for (client, times) in clients.iter_mut().zip(&mut times) {
            let all = seconds(|| (0..RUNS).for_each(|_| drop(client.run(row.sql))));
            times.push(all / f64::from(RUNS));
        }
    }
    times
}

fn backstop() {
    let postgres = Postgres::start();
    let mut admin = Client::connect_to(postgres.port, USER, "postgres");
    admin.run(format!("create user {REALTIME} superuser"));
    for database in ["plain", "format_1", "partitioned"] {
        admin.run(format!("create database {database} template work"));
    }
    Client::connect_to(postgres.port, USER, "partitioned").run(PARTITIONS);
    let script = guard_command()
        .args(["backstop", "--exempt-role", REALTIME])
        .ok();
    let format_1 = read("tests/fixtures/released/backstop.sql");
    for (database, script) in [
        ("work", &script),
        ("partitioned", &script),
        ("format_1", &format_1),
    ] {
        Postgres::program("psql", postgres.port)
            .arg(database)
            .ok_with(script.as_bytes());
    }

    println!("| Statement | With the backstop, µs | ÷ without | ÷ format 1 |\n|---|---|---|---|");
    for row in &ROWS {
        let [with, without, earlier] = time_in(postgres.port, ["work", "plain", "format_1"], row);
        println!(
            "| {} | {:.0} | {} | {} |",
            row.name,
            median(&with) * 1e6,
            ratio(&with, &without),
            ratio(&with, &earlier)
        );
    }
    let [many, few] = time_in(postgres.port, ["partitioned", "work"], &GRANT);
    println!(
        "\nGRANT with 1,000 more partitions ÷ without them: {}\n",
        ratio(&many, &few)
    );
}

fn main() {
    if is_wanted("backstop") {
        backstop();
    }
}
