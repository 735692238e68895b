//! One look at many databases, against `pg_dump --schema-only` of each.

mod figures;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/guard/harness/mod.rs"]
mod harness;

use figures::{is_wanted, median, ratio, rounds, seconds};
use harness::{Postgres, Run, guard_command};
use std::{fs, process::Stdio, thread, time::Duration};

/// `DATABASES=50,150` takes their place.
const COUNTS: &str = "50,500";
const BETWEEN_SAMPLES: Duration = Duration::from_millis(5);

fn name(number: usize) -> String {
    format!("project_{number}")
}

/// A process's TCP sockets. The server would also count backends that are on their way out.
fn connections(pid: u32) -> usize {
    let files = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten();
    let links = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    let links = Vec::from_iter(links.map(|link| link.display().to_string()));
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let inodes = table
        .lines()
        .filter_map(|line| line.split_whitespace().nth(9));
    let sockets = Vec::from_iter(inodes.map(|inode| format!("socket:[{inode}]")));
    links.iter().filter(|link| sockets.contains(link)).count()
}

fn doctor(postgres: &Postgres) -> std::process::Command {
    let url = format!(
        "postgres://{}@127.0.0.1:{}/postgres",
        postgres.login, postgres.port
    );
    let mut doctor = guard_command();
    doctor.args(["doctor", "--databases", "project_*", "--database-url", &url]);
    doctor
}

/// In a run of its own, since sampling takes time.
fn most_connections(postgres: &Postgres) -> usize {
    let mut doctor = doctor(postgres).stdout(Stdio::null()).spawn().unwrap();
    let mut most = 0;
    while doctor.try_wait().unwrap().is_none() {
        most = most.max(connections(doctor.id()));
        thread::sleep(BETWEEN_SAMPLES);
    }
    most
}

fn dump_each(postgres: &Postgres, count: usize) {
    for database in (0..count).map(name) {
        Postgres::program("pg_dump", postgres.port)
            .args(["--schema-only", "--username", postgres.login, &database])
            .ok();
    }
}

fn main() {
    let counts = std::env::var("DATABASES").unwrap_or(COUNTS.into());
    let counts = counts.split(',').map(|count| count.parse().unwrap());
    let counts: Vec<usize> = counts
        .filter(|it| is_wanted(&format!("{it} databases")))
        .collect();
    if counts.is_empty() {
        return;
    }
    let postgres = Postgres::past_known_levels();
    let backstop = guard_command()
        .args(["backstop", "--exempt-role", postgres.login])
        .ok();
    Postgres::program("psql", postgres.port)
        .env("PGUSER", postgres.login)
        .ok_with(backstop.as_bytes());
    println!(
        "| Look at | Seconds | ms for each | ÷ `pg_dump` of each | Most connections |\n\
         |---|---|---|---|---|"
    );
    let mut made = 0;
    for count in counts {
        postgres.copy_work((made..count).map(name));
        made = count;
        let connections = most_connections(&postgres);
        let (mut looks, mut dumps) = (Vec::new(), Vec::new());
        for _ in 0..rounds() {
            looks.push(seconds(|| {
                let report = doctor(&postgres).ok();
                assert_eq!(report.matches("No problems.").count(), count);
            }));
            dumps.push(seconds(|| dump_each(&postgres, count)));
        }
        println!(
            "| {count} databases | {:.2} | {:.1} | {} | {connections} |",
            median(&looks),
            median(&looks) * 1e3 / count as f64,
            ratio(&looks, &dumps)
        );
    }
    println!();
}
