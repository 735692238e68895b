//! The plain shape of each level in use, as a whole inventory.

use super::{Level, OLDEST_IN_USE, Record, record::Versions};
use anyhow::{Context, Result, anyhow};
use std::{iter, sync::LazyLock};

#[derive(Debug)]
pub(crate) struct Reference {
    versions: Versions,
    pub withdrawn: Versions,
    newest: Level,
    /// From newer to older.
    earlier: Vec<Level>,
}

impl Reference {
    pub(crate) fn built_in() -> Result<&'static Self> {
        static REFERENCE: LazyLock<Result<Reference>> =
            LazyLock::new(|| Reference::of(Record::built_in()?));
        REFERENCE.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    fn of(record: &Record) -> Result<Self> {
        let versions = record.levels.range(OLDEST_IN_USE..).rev();
        let mut levels = versions.map(|&version| record.level(version));
        Ok(Self {
            versions: record.levels.clone(),
            withdrawn: record.withdrawn(),
            newest: levels.next().context("the built-in facts have no level")?,
            earlier: levels.collect(),
        })
    }

    /// Of all of Realtime's migrations, in order.
    pub(crate) fn versions(&self) -> impl DoubleEndedIterator<Item = i64> {
        self.versions.iter().copied()
    }

    pub(crate) fn newest(&self) -> &Level {
        &self.newest
    }

    pub(crate) fn earlier(&self) -> &[Level] {
        &self.earlier
    }

    pub(crate) fn oldest(&self) -> &Level {
        self.earlier.last().unwrap_or(&self.newest)
    }

    pub(crate) fn levels(&self) -> impl Iterator<Item = &Level> {
        iter::once(&self.newest).chain(&self.earlier)
    }
}
