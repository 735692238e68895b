//! The names of relations that lately were looked up, and that no protected schema held.
//!
//! Such a name cannot lead to a protected relation, whatever the path or the role. Only another
//! connection can end that, and nothing tells the guard when it does. So absences are relied on
//! only for the rest of one [`PERIOD`], and only once asking every time has become costly.

use super::Catalog;
use crate::{policy::Applied, sql::Ident};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

const PERIOD: Duration = Duration::from_secs(1);

/// In each period, this many look-ups are made even for names that are known.
const FREE_LOOK_UPS: usize = 8;

/// Further names are looked up each time.
const MAX_NAMES: usize = 1024;

#[derive(Debug, Default)]
pub(in crate::session) struct Absences {
    names: BTreeSet<Ident>,
    look_ups: usize,
    /// The start of the period. No look-up of it was answered earlier.
    since: Option<Instant>,
}

impl Absences {
    pub(in crate::session) fn spare_look_up(&self, name: &Ident) -> bool {
        self.look_ups >= FREE_LOOK_UPS && self.names.contains(name)
    }

    pub(in crate::session) fn learn(&mut self, catalog: &Catalog, policy: Applied) {
        self.look_ups += 1;
        // Even those off the path count, since the path may change.
        let mut protected = policy.schemas().map(|schema| Ident::new(&schema.name));
        let shows_all = protected.all(|schema| catalog.shows(&schema));
        for (name, holders) in catalog.relations() {
            let is_held = holders.include_protected(policy);
            let is_listed = policy.schemas().any(|schema| schema.lists(&name));
            if is_held || is_listed {
                self.names.remove(&name);
            } else if shows_all && self.names.len() < MAX_NAMES {
                self.names.insert(name);
            }
        }
    }

    /// Whether the period has had a look-up.
    #[inline]
    pub(in crate::session) fn has_begun(&self) -> bool {
        self.look_ups > 0
    }

    #[inline]
    pub(in crate::session) fn expire(&mut self, now: Instant) {
        let is_old = |since| now.duration_since(since) >= PERIOD;
        if self.look_ups == 0 || self.since.is_none_or(is_old) {
            self.forget();
            self.since = Some(now);
        }
    }

    #[inline]
    pub(in crate::session) fn forget(&mut self) {
        self.names.clear();
        self.look_ups = 0;
    }
}
