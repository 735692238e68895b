//! How often a channel gets a message: a few in a row and then one a minute, and ever more rarely
//! while there are only counts to tell.

use std::time::{Duration, Instant};

const BURST: u32 = 10;
const STEADY: Duration = Duration::from_secs(60);
const FIRST_COUNT: Duration = Duration::from_secs(10);
const RAREST_COUNT: Duration = Duration::from_hours(1);
const SLOWING: u32 = 6;

pub(super) struct Pace {
    /// When the messages so far would all have been sent, at the steady rate.
    paid_off: Instant,
    counts_due: Instant,
    pause: Duration,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            paid_off: now,
            counts_due: now,
            pause: FIRST_COUNT,
        }
    }

    pub(super) fn allows_message(&self, now: Instant) -> bool {
        self.paid_off <= now + STEADY * (BURST - 1)
    }

    pub(super) fn are_counts_due(&self, now: Instant) -> bool {
        self.counts_due <= now
    }

    pub(super) fn record_message(&mut self, is_news: bool, now: Instant) {
        self.paid_off = self.paid_off.max(now) + STEADY;
        self.pause = if is_news {
            FIRST_COUNT
        } else {
            (self.pause * SLOWING).min(RAREST_COUNT)
        };
        self.counts_due = now + self.pause;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of three hours at which a message goes, when there is always something to tell.
    fn sent(is_news: fn(u64) -> bool) -> Vec<u64> {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        let sends = |&second: &u64| {
            let now = start + Duration::from_secs(second);
            let sends = pace.allows_message(now) && (is_news(second) || pace.are_counts_due(now));
            if sends {
                pace.record_message(is_news(second), now);
            }
            sends
        };
        (0..3 * 3600).filter(sends).collect()
    }

    #[test]
    fn endless_news_takes_ten_messages_and_then_one_a_minute() {
        assert_eq!(sent(|_| true)[8..13], [8, 9, 60, 120, 180]);
    }

    #[test]
    fn counts_come_ever_more_rarely_but_every_hour() {
        assert_eq!(sent(|it| it == 0), [0, 10, 70, 430, 2590, 6190, 9790]);
    }
}
