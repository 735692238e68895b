//! What works outside the proxy: `check` against md5sum, and the backstop against its absence.

mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds, seconds};
use harness::{Client, Postgres, Process, Run, guard_command};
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

fn backstop() {
    let postgres = Postgres::start();
    let mut admin = Client::connect_to(postgres.port, "postgres", "postgres");
    admin.run("create database plain template work");
    Postgres::program("psql", postgres.port).ok_with(
        guard_command()
            .args(["backstop", "--exempt-role", "supabase_realtime_admin"])
            .ok()
            .as_bytes(),
    );
    println!("| Statement | With the backstop, µs | ÷ without |\n|---|---|---|");
    for (name, user, sql) in [
        (
            "`realtime.send()`",
            "postgres",
            "select realtime.send('{}', 'event', 'topic')",
        ),
        (
            "Realtime updates a subscription",
            "supabase_realtime_admin",
            "update realtime.subscription set entity = entity",
        ),
        (
            "CREATE and DROP TABLE",
            "postgres",
            "create table t (id int primary key); drop table t",
        ),
        (
            "ALTER TABLE",
            "postgres",
            "alter table todos alter title set default ''",
        ),
        ("GRANT", "postgres", "grant select on todos to anon"),
    ] {
        let mut clients = ["work", "plain"].map(|database| {
            (
                Client::connect_to(postgres.port, user, database),
                Vec::new(),
            )
        });
        for _ in 0..rounds() {
            for (client, times) in &mut clients {
                times.push(seconds(|| (0..500).for_each(|_| drop(client.run(sql)))) / 500.0);
            }
        }
        let [(_, with), (_, without)] = &clients;
        println!(
            "| {name} | {:.0} | {} |",
            median(with) * 1e6,
            ratio(with, without)
        );
    }
}

fn main() {
    if is_wanted("check") {
        check();
    }
    if is_wanted("backstop") {
        backstop();
    }
}
