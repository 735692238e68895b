//! Names of the user's tables that a protected schema was lately seen not to hold. A write to one
//! needs no look-up.
//!
//! Another connection may create such a name at any time, so little is remembered, and briefly.
//! A name that has not been looked up, that led nowhere, or that the schema's `objects` lists is
//! never among them. That leaves a namesake of the user's table that is under [`LIFETIME`] old.

use super::Catalog;
use crate::{policy::Applied, sql::Ident};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

const LIFETIME: Duration = Duration::from_secs(1);

/// Further names are looked up each time.
const MAX_ABSENCES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Absence {
    schema: Ident,
    relation: Ident,
}

#[derive(Debug, Default)]
pub(in crate::session) struct Absences {
    known: BTreeSet<Absence>,
    /// None of them was seen before this.
    since: Option<Instant>,
}

impl Absences {
    pub(in crate::session) fn contains(&self, schema: Ident, relation: Ident) -> bool {
        self.known.contains(&Absence { schema, relation })
    }

    pub(in crate::session) fn learn(&mut self, catalog: &Catalog, policy: Applied) {
        for protected in policy.schemas() {
            let schema = Ident::new(&protected.name);
            if !catalog.shows(&schema) {
                continue;
            }
            for (relation, holders) in catalog.relations() {
                let absence = Absence { schema, relation };
                if holders.is_empty() || holders.iter().any(|entry| entry.schema == schema) {
                    self.known.remove(&absence);
                } else if self.known.len() < MAX_ABSENCES && !protected.lists(&relation) {
                    self.known.insert(absence);
                }
            }
        }
    }

    #[inline]
    pub(in crate::session) fn expire(&mut self, now: Instant) {
        let is_old = |since| now.duration_since(since) >= LIFETIME;
        if self.known.is_empty() || self.since.is_none_or(is_old) {
            self.clear();
            self.since = Some(now);
        }
    }

    pub(in crate::session) fn clear(&mut self) {
        self.known.clear();
    }
}
