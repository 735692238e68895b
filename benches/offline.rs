//! What works outside the proxy: `check` against md5sum, and the backstop against its absence
//! and against its first format, and `doctor` against pg_dump.

mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds, seconds};
use harness::{Client, Postgres, Process, Run, guard_command, read};
use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Command,
};

fn check() {
    println!("| Dump | `check`, s | ÷ md5sum | Peak MiB |\n|---|---|---|---|");
    let file = tempfile::NamedTempFile::new().unwrap();
    for (name, megabytes) in [
        ("COPY", 100),
        ("COPY", 1000),
        ("`--inserts`", 100),
        ("`--inserts`", 1000),
    ] {
        let (head, row, tail) = match name {
            "COPY" => (
                "COPY public.todos (id, title, done) FROM stdin;\n",
                "1234567\tthe title of an item, which is of a usual length\tf\n",
                "\\.\n",
            ),
            _ => (
                "",
                "INSERT INTO public.todos VALUES (1234567, 'the title of an item, which \
                 is of a usual length', false);\n",
                "",
            ),
        };
        let mut out = BufWriter::new(File::create(&file).unwrap());
        let lines = std::iter::once(head)
            .chain(std::iter::repeat_n(row, megabytes * 1_000_000 / row.len()))
            .chain([tail, "DROP SCHEMA realtime;\n"]);
        lines
            .into_iter()
            .try_for_each(|line| out.write_all(line.as_bytes()))
            .and_then(|()| out.flush())
            .unwrap();

        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..rounds() {
            ours.push(seconds(|| {
                assert_eq!(
                    guard_command()
                        .arg("check")
                        .arg(file.path())
                        .feed(b"")
                        .status
                        .code(),
                    Some(1)
                )
            }));
            theirs.push(seconds(|| {
                drop(Command::new("md5sum").arg(file.path()).ok())
            }));
        }
        // A second path that blocks keeps the process alive for its peak to be read.
        let pipe = file.path().with_extension("pipe");
        Command::new("mkfifo").arg(&pipe).ok();
        let mut process = Process::spawn(guard_command().arg("check").arg(file.path()).arg(&pipe));
        process.wait_for_log("drop-object");
        println!(
            "| {megabytes} MB, {name} | {:.2} | {} | {:.1} |",
            median(&ours),
            ratio(&ours, &theirs),
            process.memory("VmHWM") as f64 / f64::from(1 << 20)
        );
        std::fs::remove_file(pipe).unwrap();
    }
    println!();
}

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

const USER_TABLES: &str = "do $$ begin
    for number in 1..10000 loop
      execute format('create table t%s (id serial primary key, title text)', number);
      commit;
    end loop; end $$";

fn doctor() {
    println!("| Database | A look, s | ÷ pg_dump |\n|---|---|---|");
    let postgres = Postgres::with("max_locks_per_transaction = 256", None);
    let url = format!("postgres://{USER}@127.0.0.1:{}/work", postgres.port);
    let baseline = postgres.directory.path().join("baseline.json");
    let doctor = |flag: &str| {
        guard_command()
            .args(["doctor", "--database-url", &url, flag])
            .arg(&baseline)
            .ok();
    };
    let dump = || {
        Postgres::program("pg_dump", postgres.port)
            .args(["--schema-only", "--schema", "realtime"])
            .ok();
    };
    let measure = |name: &str| {
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..rounds())
            .map(|_| (seconds(|| doctor("--baseline")), seconds(dump)))
            .unzip();
        println!(
            "| {name} | {:.2} | {} |",
            median(&ours),
            ratio(&ours, &theirs)
        );
    };
    doctor("--save-baseline");
    measure("The tests' schema");
    postgres.client().run(USER_TABLES);
    postgres.client().run(PARTITIONS);
    measure("With 10,000 user tables and 1,000 partitions");
    let script = guard_command()
        .args(["backstop", "--exempt-role", "supabase_realtime_admin"])
        .ok();
    Postgres::program("psql", postgres.port).ok_with(script.as_bytes());
    measure("With those and the backstop");
    println!();
}

fn main() {
    if is_wanted("check") {
        check();
    }
    if is_wanted("backstop") {
        backstop();
    }
    if is_wanted("doctor") {
        doctor();
    }
}
