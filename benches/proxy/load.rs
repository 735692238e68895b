//! Runs one load on several routes in turn, and takes its rate and the CPU time that it costs.

use crate::{
    cpu::cpu_seconds,
    figures::rounds,
    harness::{Postgres, Process, Run},
};
use std::{fs, path::Path};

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

impl Route<'_> {
    /// Also gives the CPU time that the proxy, with its child processes, took meanwhile.
    pub fn timed<T>(self, work: impl FnOnce() -> T) -> (T, f64) {
        let spent = || {
            let Some(pid) = self.proxy.map(Process::id) else {
                return 0.0;
            };
            let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
            let children = children.split_whitespace().map(|it| it.parse().unwrap());
            children.chain([pid]).map(cpu_seconds).sum::<f64>()
        };
        let before = spent();
        (work(), spent() - before)
    }
}

/// Each round starts with another route.
pub fn compare<const N: usize>(routes: [Route; N], load: impl Fn(Route) -> Round) -> [Series; N] {
    let mut series = routes.map(|_| Series::default());
    for index in (0..rounds()).flat_map(|round| (0..N).map(move |turn| (round + turn) % N)) {
        let Round { rate, cost } = load(routes[index]);
        series[index].rates.push(rate);
        series[index].costs.push(cost);
    }
    series
}

pub struct Pgbench<'a> {
    pub options: &'a str,
    pub sslmode: &'a str,
    pub directory: &'a Path,
}

impl Pgbench<'_> {
    /// pgbench's rate leaves out its first logins, and so does the cost: a run of one transaction a
    /// client is taken off.
    pub fn round(&self, route: Route) -> Round {
        let ([logins, _], logging_in) = route.timed(|| self.run(route.port, "-t1"));
        let ([transactions, rate], all) = route.timed(|| self.run(route.port, "-T1"));
        Round {
            rate,
            cost: (all - logging_in) / (transactions - logins),
        }
    }

    /// Gives the number of transactions, and their rate.
    pub fn run(&self, port: u16, length: &str) -> [f64; 2] {
        let report = Postgres::program("pgbench", port)
            .current_dir(self.directory)
            .env("PGSSLMODE", self.sslmode)
            .args(["-n", "-j2", length])
            .args(self.options.split(' '))
            .ok();
        ["actually processed: ", "tps = "].map(|label| {
            let (_, rest) = report.split_once(label).unwrap();
            rest.split([' ', '/', '\n'])
                .next()
                .unwrap()
                .parse()
                .unwrap()
        })
    }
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
