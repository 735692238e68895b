//! The backstop against its absence, and against its first format.

#[path = "figures/cpu.rs"]
mod cpu;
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

/// What a migration does for one table.
fn table_with_policy(number: usize) -> String {
    let table = format!("t{number}");
    format!(
        "create table {table} (id bigint primary key, parent bigint, owner name, title text);
         create index on {table} (owner);
         alter table {table} add constraint parent foreign key (parent) references {table};
         alter table {table} enable row level security;
         grant select on {table} to anon;
         create policy own on {table} using (owner = current_user);
         comment on table {table} is 'not for realtime';"
    )
}

/// A migration sent as one message, as Studio and Prisma do.
fn script() {
    let mut scripts = vec![
        ("800 tables", 800, "begin;", "", "commit"),
        (
            "800, each committed",
            800,
            "begin;",
            "commit; begin;",
            "commit",
        ),
        ("800 in a DO block", 800, "do $$ begin", "", "end $$"),
        ("8,000 tables", 8000, "begin;", "", "commit"),
    ];
    scripts.retain(|(name, ..)| is_wanted(&format!("backstop's script: {name}")));
    if scripts.is_empty() {
        return;
    }
    println!("| Script | With the backstop, server's CPU s | ÷ without |\n|---|---|---|");
    let postgres = Postgres::with("autovacuum = off\nmax_locks_per_transaction = 2048", None);
    let mut admin = Client::connect_to(postgres.port, USER, "postgres");
    admin.run("create database plain template work");
    let backstop = guard_command()
        .args(["backstop", "--exempt-role", "supabase_realtime_admin"])
        .ok();
    Postgres::program("psql", postgres.port).ok_with(backstop.as_bytes());
    let mut cost = |template: &str, sql: &str| {
        admin.run("drop database if exists scripted (force)");
        admin.run(format!("create database scripted template {template}"));
        let mut client = Client::connect_to(postgres.port, USER, "scripted");
        let pid = client.value("select pg_backend_pid()").parse().unwrap();
        client.run(sql);
        cpu::cpu_seconds(pid)
    };
    for (name, tables, start, between, end) in scripts {
        let body = Vec::from_iter((0..tables).map(table_with_policy)).join(between);
        let sql = format!("{start} {body} {end}");
        let (with, without): (Vec<_>, Vec<_>) = (0..rounds())
            .map(|_| (cost("work", &sql), cost("plain", &sql)))
            .unzip();
        println!(
            "| {name} | {:.1} | {} |",
            median(&with),
            ratio(&with, &without)
        );
    }
    println!();
}

fn main() {
    if is_wanted("backstop") {
        backstop();
    }
    script();
}
