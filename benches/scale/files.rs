//! The commands that read files, by CPU time.

use crate::{
    Costs,
    cpu::cpu_seconds,
    harness::{Postgres, Process, Run, guard_command},
    in_turns, inputs, row,
};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use std::{
    cell::LazyCell,
    fs::{self, File},
    io::{BufWriter, Write},
    iter::once,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// It ends each script, so that the exit code shows that all of it was read.
const FORBIDDEN: &str = "DROP SCHEMA realtime;\n";
/// `--fix` removes it.
const NEEDLESS: &str = "alter table realtime.messages enable row level security;\n";

struct Files {
    directory: TempDir,
    paths: Vec<PathBuf>,
}

impl Files {
    fn one(parts: impl Iterator<Item = String>) -> Self {
        Self::many(once(parts))
    }

    fn many(files: impl Iterator<Item = impl Iterator<Item = String>>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut paths = Vec::new();
        for (number, parts) in files.enumerate() {
            let path = directory.path().join(format!("{number:06}_step.sql"));
            let mut out = BufWriter::new(File::create(&path).unwrap());
            parts.for_each(|part| out.write_all(part.as_bytes()).unwrap());
            out.flush().unwrap();
            paths.push(path);
        }
        Self { directory, paths }
    }

    fn script(parts: impl Iterator<Item = String>) -> Self {
        Self::one(parts.chain(once(FORBIDDEN.into())))
    }

    /// One in a hundred has something to fix.
    fn migrations(count: usize) -> Self {
        let with_fault = |(number, text)| match number % 100 {
            99 => text + NEEDLESS,
            _ => text,
        };
        let texts = inputs::migrations(count).enumerate().map(with_fault);
        Self::many(texts.map(once))
    }

    fn copy(&self) -> Self {
        let texts = self.paths.iter().map(|it| fs::read_to_string(it).unwrap());
        Self::many(texts.map(once))
    }

    fn root(&self) -> &Path {
        self.directory.path()
    }
}

#[track_caller]
fn cost(command: &mut Command, exit_code: i32) -> f64 {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(Pid::from_child(&child)), without_reaping).unwrap();
    let cost = cpu_seconds(child.id());
    assert_eq!(child.wait().unwrap().code(), Some(exit_code));
    cost
}

fn check(files: &Files) -> Costs {
    in_turns(
        || cost(guard_command().arg("check").arg(files.root()), 1),
        || cost(Command::new("md5sum").args(&files.paths), 0),
    )
}

fn fix(files: &Files, flags: &[&str]) -> Costs {
    let ours = || {
        let copy = files.copy();
        let mut fix = guard_command();
        cost(fix.args(["check", "--fix"]).args(flags).arg(copy.root()), 0)
    };
    let theirs = || {
        let copy = files.copy();
        let mut sed = Command::new("sed");
        cost(sed.args(["-i", "/realtime/d"]).args(&copy.paths), 0)
    };
    in_turns(ours, theirs)
}

fn report(records: usize, statements: usize) -> Costs {
    let log = Files::one(inputs::audit_log(records, statements));
    in_turns(
        || cost(guard_command().arg("report").args(&log.paths), 0),
        || cost(Command::new("gzip").arg("-1c").args(&log.paths), 0),
    )
}

/// A thousand rows, again and again.
fn megabytes_of(row: fn(usize) -> String, megabytes: usize) -> impl Iterator<Item = String> {
    let rows = String::from_iter((0..1000).map(row));
    let times = megabytes * 1_000_000 / rows.len();
    std::iter::repeat_n(rows, times)
}

fn copy_dump(megabytes: usize) -> Files {
    let head = once("COPY public.todos (id, title, done) FROM stdin;\n".into());
    let rows = megabytes_of(inputs::copy_row, megabytes);
    Files::script(head.chain(rows).chain(once("\\.\n".into())))
}

fn realtime_dump() -> String {
    let postgres = Postgres::start();
    Postgres::program("pg_dump", postgres.port)
        .args(["--schema", "realtime"])
        .ok()
}

pub fn rows() {
    row("`check`, # migrations, CPU", 1000, "md5sum", |count| {
        check(&Files::migrations(count))
    });
    row("`check`, # dynamic blocks, CPU", 1000, "md5sum", |count| {
        let steps = (0..count).map(inputs::dynamic_step);
        check(&Files::script(steps.map(|step| inputs::block(&step))))
    });
    row(
        "`check`, # steps in a block, CPU",
        1000,
        "md5sum",
        |count| {
            let steps = String::from_iter((0..count).map(inputs::dynamic_step));
            check(&Files::script(once(inputs::block(&steps))))
        },
    );
    row("`check`, # MB of COPY, CPU", 100, "md5sum", |size| {
        check(&copy_dump(size))
    });
    row("`check`, # MB of INSERTs, CPU", 20, "md5sum", |size| {
        check(&Files::script(megabytes_of(inputs::insert_row, size)))
    });
    row("`--fix`, # migrations, CPU", 1000, "sed -i", |count| {
        fix(&Files::migrations(count), &[])
    });
    let realtime = LazyCell::new(realtime_dump);
    row("`--fix`, dump of # tables, CPU", 1000, "sed -i", |count| {
        let tables = inputs::dumped_tables(count);
        fix(&Files::one(once(realtime.clone()).chain(tables)), &[])
    });
    row(
        "`--fix`, # findings in a block, CPU",
        3000,
        "sed -i",
        |count| {
            let steps = String::from_iter((0..count).map(inputs::forbidden_step));
            let block = inputs::block(&format!("set search_path = realtime;\n{steps}"));
            fix(&Files::one(once(block)), &["--unsafe-fixes"])
        },
    );
    for statements in [300, 30_000] {
        let name = format!("`report`, # records of {statements} statements, CPU");
        row(&name, 50_000, "gzip -1", |count| report(count, statements));
    }
}

pub fn memory() {
    let dump = copy_dump(1000);
    // A second path that blocks keeps the process alive for its peak to be read.
    let pipe = dump.root().join("pipe");
    Command::new("mkfifo").arg(&pipe).ok();
    let mut process = Process::spawn(guard_command().arg("check").args(&dump.paths).arg(&pipe));
    process.wait_for_log("drop-object");
    let peak = process.memory("VmHWM") as f64 / f64::from(1 << 20);
    println!("`check` of a 1 GB dump peaks at {peak:.1} MiB.\n");
}
