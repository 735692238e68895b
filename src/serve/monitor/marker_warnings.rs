//! Warns of sessions that the backstop does not bind as it should, without flooding the log.

use crate::protocol::MarkerFault;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(60);

/// When each kind was last logged.
#[derive(Default)]
pub(super) struct MarkerWarnings(BTreeMap<MarkerFault, Instant>);

impl MarkerWarnings {
    /// The warning to log now, unless it was logged lately.
    pub(super) fn warning(
        &mut self,
        marker_fault: MarkerFault,
        now: Instant,
    ) -> Option<&'static str> {
        if self
            .0
            .get(&marker_fault)
            .is_some_and(|&last| now < last + INTERVAL)
        {
            return None;
        }
        self.0.insert(marker_fault, now);
        Some(match marker_fault {
            MarkerFault::Lost => {
                "the setting realtime_guard.bound did not reach Postgres, so a pooler seems to \
                stand behind the guard. The backstop does not bind a login that is exempt in it, \
                and a search_path shared between clients can hide changes from the guard. Put \
                the pooler in front of the guard"
            }
            MarkerFault::Outdated => {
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
        let mut marker_warnings = MarkerWarnings::default();
        let start = Instant::now();
        let mut is_logged = |marker_fault, after| {
            marker_warnings
                .warning(marker_fault, start + after)
                .is_some()
        };
        assert!(is_logged(MarkerFault::Lost, Duration::ZERO));
        assert!(!is_logged(MarkerFault::Lost, INTERVAL / 2));
        assert!(is_logged(MarkerFault::Outdated, INTERVAL / 2));
        assert!(is_logged(MarkerFault::Lost, INTERVAL));
    }
}
