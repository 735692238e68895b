//! Times judging for the metrics. Two readings of the clock cost as much as judging a short
//! statement, so a busy thread times only a sample of those.

use std::time::{Duration, Instant};

/// A prime, so that the sample does not fall into step with a client's cycle of statements.
const SAMPLE: u32 = 31;

/// A thread is busy while the inputs that it times come closer together than this.
const BUSY: Duration = Duration::from_millis(10);

/// A longer input is always timed.
const SHORT: usize = 1024;

#[derive(Default)]
pub(super) struct Stopwatch {
    latest: Option<Instant>,
    /// How many short inputs to pass over before the next is timed.
    to_skip: u32,
}

pub(super) struct Lap {
    started: Instant,
    /// How many inputs it stands for.
    weight: u32,
}

impl Stopwatch {
    /// For an input of this size.
    #[inline]
    pub(super) fn start(&mut self, size: usize) -> Option<Lap> {
        if size <= SHORT && self.to_skip > 0 {
            self.to_skip -= 1;
            return None;
        }
        Some(self.start_at(Instant::now(), size))
    }

    fn start_at(&mut self, started: Instant, size: usize) -> Lap {
        let latest = self.latest.replace(started);
        let is_sample = size <= SHORT && latest.is_some_and(|latest| started - latest < BUSY);
        let weight = if is_sample { SAMPLE } else { 1 };
        self.to_skip += weight - 1;
        Lap { started, weight }
    }
}

impl Lap {
    pub(super) fn end(self) -> Duration {
        self.started.elapsed() * self.weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weights_of_the_timed_inputs_add_up_to_all_inputs() {
        for (gap, timed) in [(BUSY / 100, 11), (BUSY, 311)] {
            let mut stopwatch = Stopwatch::default();
            let start = Instant::now();
            let mut weights = Vec::new();
            for index in 0..1 + 10 * SAMPLE {
                if stopwatch.to_skip == 0 {
                    weights.push(stopwatch.start_at(start + gap * index, 1).weight);
                } else {
                    assert!(stopwatch.start(1).is_none());
                }
            }
            assert_eq!((weights.len(), weights.iter().sum()), (timed, 311));
        }
    }

    #[test]
    fn a_long_input_is_always_timed_and_stands_for_itself() {
        let mut stopwatch = Stopwatch::default();
        let now = Instant::now();
        stopwatch.start_at(now, 1);
        stopwatch.start_at(now, 1);
        assert_eq!(stopwatch.start(SHORT + 1).unwrap().weight, 1);
    }
}
