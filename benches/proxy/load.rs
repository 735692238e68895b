//! Runs one load on several routes in turn, and takes its rate and the CPU time that it costs.

use crate::{
    cpu::cpu_seconds,
    figures::rounds,
    harness::{Postgres, Process, Run},
};
use std::{fs, path::Path, process::Command, time::Duration};

/// A port to send the load to, and the proxy behind it.
#[derive(Clone, Copy)]
pub struct Route<'p> {
    pub port: u16,
    pub proxy: Option<&'p Process>,
}

/// One run of a load.
pub struct Round {
    /// Units of work in a second.
    pub rate: f64,
    /// The proxy's CPU seconds for a unit.
    pub cost: f64,
}

/// One value a round.
#[derive(Default)]
pub struct Series {
    pub rates: Vec<f64>,
    pub costs: Vec<f64>,
}

impl Series {
    pub fn push(&mut self, Round { rate, cost }: Round) {
        self.rates.push(rate);
        self.costs.push(cost);
    }
}

impl Route<'_> {
    /// The CPU time that the proxy has taken, with its child processes.
    pub fn cpu_seconds(self) -> f64 {
        let Some(pid) = self.proxy.map(Process::id) else {
            return 0.0;
        };
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        let children = children.split_whitespace().map(|it| it.parse().unwrap());
        children.chain([pid]).map(cpu_seconds).sum()
    }

    /// Also gives the CPU time that the proxy took meanwhile.
    pub fn timed<T>(self, work: impl FnOnce() -> T) -> (T, f64) {
        let before = self.cpu_seconds();
        (work(), self.cpu_seconds() - before)
    }
}

/// The indexes of `routes` routes, `times` times over. Each time another goes first.
pub fn in_turn(routes: usize, times: usize) -> impl Iterator<Item = usize> {
    (0..times).flat_map(move |time| (0..routes).map(move |turn| (time + turn) % routes))
}

pub fn compare<const N: usize>(routes: [Route; N], load: impl Fn(Route) -> Round) -> [Series; N] {
    let mut series = routes.map(|_| Series::default());
    for index in in_turn(N, rounds()) {
        series[index].push(load(routes[index]));
    }
    series
}

pub struct Pgbench<'a> {
    pub options: &'a str,
    pub sslmode: &'a str,
    pub directory: &'a Path,
}

impl Pgbench<'_> {
    pub fn command(&self, port: u16, length: Duration) -> Command {
        let mut command = Postgres::program("pgbench", port);
        command
            .current_dir(self.directory)
            .env("PGSSLMODE", self.sslmode)
            .args(["-n", "-j2", &format!("-T{}", length.as_secs())])
            .args(self.options.split(' '));
        command
    }

    /// A run of one second, with its logins.
    pub fn round(&self, route: Route) -> Round {
        let (report, cpu) = route.timed(|| self.command(route.port, Duration::from_secs(1)).ok());
        Round {
            rate: number_after("tps = ", &report).unwrap(),
            cost: cpu / number_after("actually processed: ", &report).unwrap(),
        }
    }
}

pub fn number_after(label: &str, text: &str) -> Option<f64> {
    let (_, rest) = text.split_once(label)?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The 99th percentile of the latencies that pgbench logged, in microseconds.
pub fn take_p99(directory: &Path) -> f64 {
    let mut latencies: Vec<f64> = Vec::new();
    for path in fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_string_lossy().contains("pgbench_log"))
    {
        latencies.extend(
            fs::read_to_string(&path)
                .unwrap()
                .lines()
                .map(|line| line.split(' ').nth(2).unwrap().parse::<f64>().unwrap()),
        );
        fs::remove_file(path).unwrap();
    }
    latencies.sort_by(f64::total_cmp);
    latencies[latencies.len() * 99 / 100]
}
