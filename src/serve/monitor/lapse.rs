//! Warns of sessions that the backstop does not bind as it should, without flooding the log.

use crate::protocol::Lapse;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(60);

/// When each kind was last logged.
#[derive(Default)]
pub(super) struct Lapses(BTreeMap<Lapse, Instant>);

impl Lapses {
    /// The warning to log now, unless it was logged lately.
    pub(super) fn warning(&mut self, lapse: Lapse, now: Instant) -> Option<&'static str> {
        if self
            .0
            .get(&lapse)
            .is_some_and(|&last| now < last + INTERVAL)
        {
            return None;
        }
        self.0.insert(lapse, now);
        Some(match lapse {
            Lapse::MarkerLost => {
                "the setting realtime_guard.bound did not reach Postgres, so a pooler seems to \
                stand behind the guard. The backstop does not bind a login that is exempt in it, \
                and a search_path shared between clients can hide changes from the guard. Put \
                the pooler in front of the guard"
            }
            Lapse::MarkerOutdated => {
                "could not update realtime_guard.bound in an open session, so the backstop goes \
                by its earlier mode and exemptions until the client connects again"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_logged_once_in_an_interval() {
        let mut lapses = Lapses::default();
        let start = Instant::now();
        let mut is_logged = |lapse, after| lapses.warning(lapse, start + after).is_some();
        assert!(is_logged(Lapse::MarkerLost, Duration::ZERO));
        assert!(!is_logged(Lapse::MarkerLost, INTERVAL / 2));
        assert!(is_logged(Lapse::MarkerOutdated, INTERVAL / 2));
        assert!(is_logged(Lapse::MarkerLost, INTERVAL));
    }
}
