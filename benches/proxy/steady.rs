//! Compares routes under a pgbench that keeps running.
//!
//! A new backend is slower than one that a pooler has kept, so each route's pgbench stays connected
//! for all rounds. The machine's speed drifts within a second, so they take short turns.

use crate::{
    figures::{rounds, seconds},
    harness::{Process, Run},
    load::{Pgbench, Round, Route, Series, in_turn, number_after},
};
use rustix::process::Signal;
use std::{process::Command, thread::sleep, time::Duration};

const WARM_UP: Duration = Duration::from_secs(3);
const TURN: Duration = Duration::from_millis(100);
const TURNS_IN_ROUND: usize = 10;

/// For the statements that were under way when a turn ended.
const PAUSE: Duration = Duration::from_millis(5);

/// The unit of work is a statement.
pub fn compare<const N: usize>(routes: [Route; N], load: &Pgbench) -> [Series; N] {
    let mut runs = routes.map(|route| Paused::start(route, load));
    let mut series = routes.map(|_| Series::default());
    for _ in 0..rounds() {
        let before = runs.each_ref().map(Paused::totals);
        for index in in_turn(N, TURNS_IN_ROUND) {
            runs[index].run_for(TURN);
        }
        for (index, run) in runs.iter().enumerate() {
            series[index].push(run.round_since(&before[index]));
        }
    }
    series
}

/// A pgbench that is stopped between its turns.
struct Paused<'p> {
    route: Route<'p>,
    process: Process,
    seconds: f64,
}

struct Totals {
    statements: f64,
    seconds: f64,
    cpu_seconds: f64,
}

impl<'p> Paused<'p> {
    fn start(route: Route<'p>, load: &Pgbench) -> Self {
        let mut run = Self {
            route,
            process: Process::spawn(&mut load.command(route.port, Duration::from_hours(24))),
            seconds: 0.0,
        };
        run.run_for(WARM_UP);
        run
    }

    fn run_for(&mut self, time: Duration) {
        self.seconds += seconds(|| {
            self.process.signal(Signal::CONT);
            sleep(time);
            self.process.signal(Signal::STOP);
        });
        sleep(PAUSE);
    }

    fn totals(&self) -> Totals {
        Totals {
            statements: self.statements(),
            seconds: self.seconds,
            cpu_seconds: self.route.cpu_seconds(),
        }
    }

    /// pgbench tells its count only at its end, but it sends one TCP segment for each statement.
    fn statements(&self) -> f64 {
        let sockets = Command::new("ss")
            .args(["--tcp", "--numeric", "--info", "--processes", "--oneline"])
            .ok();
        let owner = format!("pid={},", self.process.id());
        let own = sockets.lines().filter(|socket| socket.contains(&owner));
        own.filter_map(|socket| number_after("data_segs_out:", socket))
            .sum()
    }

    fn round_since(&self, before: &Totals) -> Round {
        let now = self.totals();
        let statements = now.statements - before.statements;
        assert!(statements > 0.0, "pgbench has lost its connections");
        Round {
            rate: statements / (now.seconds - before.seconds),
            cost: (now.cpu_seconds - before.cpu_seconds) / statements,
        }
    }
}
