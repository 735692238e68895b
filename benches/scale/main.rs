//! Every command through its real interface, at a usual size and at ten times that, beside a peer.
//! A row whose growth is well over 10 grows faster than its input.

#[path = "../figures/cpu.rs"]
mod cpu;
#[path = "../figures/mod.rs"]
mod figures;
mod files;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/guard/harness/mod.rs"]
mod harness;
mod inputs;
mod servers;

use figures::{is_wanted, median, ratio, rounds};

/// The guard's cost and its peer's, in each round.
type Costs = (Vec<f64>, Vec<f64>);

fn in_turns(mut ours: impl FnMut() -> f64, mut theirs: impl FnMut() -> f64) -> Costs {
    (0..rounds()).map(|_| (ours(), theirs())).unzip()
}

/// Measures at the size `usual`, which takes the place of `#` in the name, and at ten times that.
fn row(name: &str, usual: usize, peer: &str, mut measure: impl FnMut(usize) -> Costs) {
    let name = name.replace('#', &usual.to_string());
    if !is_wanted(&name) {
        return;
    }
    let (small, _) = measure(usual);
    let (large, theirs) = measure(10 * usual);
    println!(
        "| {name} | {:.3} | {:.3} | {:.1} | {} of {peer} |",
        median(&small),
        median(&large),
        median(&large) / median(&small),
        ratio(&large, &theirs)
    );
}

fn main() {
    println!("| Run | Seconds | At ten times the size | Growth | Ratio at that size |");
    println!("|---|---|---|---|---|");
    files::rows();
    servers::rows();
    println!();
    if is_wanted("check") {
        files::memory();
    }
}
