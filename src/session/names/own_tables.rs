//! The user's own tables that were lately looked up, and whose names no protected schema held.
//!
//! A write to one needs no look-up if the path leads to it before any protected schema. Then two
//! things keep the write out of those: the table hides them, and they lack the name. Another
//! connection would have to undo both within [`LIFETIME`].

use super::{Access, Catalog};
use crate::{policy::Applied, sql::Ident};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

const LIFETIME: Duration = Duration::from_secs(1);

/// Further tables are looked up each time.
const MAX_TABLES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Table {
    schema: Ident,
    name: Ident,
}

#[derive(Debug, Default)]
pub(in crate::session) struct OwnTables {
    known: BTreeSet<Table>,
    /// None of them was seen before this.
    since: Option<Instant>,
}

impl OwnTables {
    pub(in crate::session) fn contains(&self, schema: Ident, name: Ident) -> bool {
        self.known.contains(&Table { schema, name })
    }

    pub(in crate::session) fn learn(&mut self, catalog: &Catalog, policy: Applied) {
        // Even those off the path count, since a function can change the path unseen.
        let mut protected = policy.schemas().map(|schema| Ident::new(&schema.name));
        let shows_all = protected.all(|schema| catalog.shows(&schema));
        for (name, holders) in catalog.relations() {
            self.known.retain(|table| table.name != name);
            let schemas = holders.iter().map(|entry| entry.schema);
            let is_contested = policy.schemas().any(|schema| schema.lists(&name))
                || schemas.clone().any(|it| policy.protected(&it).is_some());
            if shows_all && !is_contested {
                let usable = schemas.filter(|it| catalog.access(it) == Some(Access::Usable));
                let tables = usable.map(|schema| Table { schema, name });
                let room = MAX_TABLES - self.known.len();
                self.known.extend(tables.take(room));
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
