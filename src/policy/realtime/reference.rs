//! The plain shape of each level in use, as a whole inventory.

use super::{Level, OLDEST_IN_USE, Record};
use anyhow::{Result, anyhow};
use std::sync::LazyLock;

#[derive(Debug)]
pub(crate) struct Reference(Vec<Level>);

impl Reference {
    pub(crate) fn built_in() -> Result<&'static Self> {
        static REFERENCE: LazyLock<Result<Reference>> = LazyLock::new(|| {
            let record = Record::built_in()?;
            let versions = record.levels.range(OLDEST_IN_USE..).rev();
            Ok(Reference(versions.map(|&it| record.level(it)).collect()))
        });
        REFERENCE.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// From newer to older.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Level> {
        self.0.iter()
    }
}
