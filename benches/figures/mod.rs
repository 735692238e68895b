//! What the benchmarks share: choosing rows, and summing up rounds.

/// Whether the command line names this row, or no row.
pub fn is_wanted(row: &str) -> bool {
    let mut filters = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with("--"))
        .peekable();
    filters.peek().is_none() || filters.any(|filter| row.contains(&filter))
}

pub fn rounds() -> usize {
    std::env::var("ROUNDS").map_or(15, |rounds| rounds.parse().unwrap())
}

pub fn median(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of the rounds' own ratios, then the lowest and the highest. Pairing by round cancels
/// what slows the whole machine for a while.
pub fn ratio(ours: &[f64], theirs: &[f64]) -> String {
    let rounds = || ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs);
    format!(
        "{:.2} ({:.2}–{:.2})",
        median(&rounds().collect::<Vec<_>>()),
        rounds().fold(f64::MAX, f64::min),
        rounds().fold(0.0, f64::max)
    )
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = std::time::Instant::now();
    work();
    started.elapsed().as_secs_f64()
}
