//! The names of Realtime's objects. Every command needs them as it starts, so this reads no more
//! of `facts.json` than the names and when they end.

use super::{DAILY_PARTITION, OLDEST_IN_USE, PARTITION_INDEXES, record::BUILT_IN};
use crate::policy::inventory::{Class, Object};
use serde::Deserialize;
use std::{collections::BTreeSet, sync::LazyLock};

#[derive(Default, Deserialize)]
struct Outline {
    later: Vec<Object>,
    objects: Vec<Life>,
}

#[derive(Deserialize)]
struct Life {
    object: Object,
    facts: Vec<End>,
}

#[derive(Deserialize)]
struct End {
    until: Option<i64>,
}

/// Patterns for the names of its objects, at every level in use and later.
pub(crate) fn object_names() -> Vec<String> {
    static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        // The text is part of the binary, and the tests read it.
        let outline: Outline = serde_json::from_str(BUILT_IN).unwrap_or_default();
        let lasts = |end: &End| end.until.is_none_or(|until| until > OLDEST_IN_USE);
        let known = (outline.objects.into_iter())
            .filter(|life| life.facts.iter().any(lasts))
            .map(|life| life.object);
        let indexes = PARTITION_INDEXES.map(|ending| format!("{DAILY_PARTITION}{ending}"));
        (known.chain(outline.later))
            .filter(|object| !matches!(object.class, Class::Schema | Class::Column))
            .map(|object| object.name)
            .chain([DAILY_PARTITION.to_owned()])
            .chain(indexes)
            .collect()
    });
    NAMES.iter().cloned().collect()
}
