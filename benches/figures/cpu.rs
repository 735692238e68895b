//! CPU time, which other work on the machine moves far less than it moves the clock.

use std::fs;

/// Of the threads that a process has now. One that has ended keeps its first until it is reaped.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats = threads
        .filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
    stats
        .map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
        .sum()
}
