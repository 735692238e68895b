//! Realtime's schema at each migration level, built into the binary.
//!
//! `reference/newest.json` is a baseline. `reference/earlier.diff` leads back from it, one level
//! at a time: after `level VERSION`, a line with `<` is an object to take away and a line with `>`
//! one to put in. `docs/doctor.md` says how to add a level.

use super::{Baseline, Inventory, baseline::Entry};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{collections::BTreeSet, iter, sync::LazyLock};

#[derive(Debug)]
pub(crate) struct Reference {
    versions: BTreeSet<i64>,
    newest: Level,
    /// From newer to older.
    earlier: Vec<Level>,
}

/// The schema once the migration `version` has run.
#[derive(Clone, Debug)]
pub(crate) struct Level {
    pub version: i64,
    /// Without migrations, which are [`Reference::versions`] up to `version`.
    pub inventory: Inventory,
}

impl Reference {
    pub(crate) const SCHEMA: &str = "realtime";
    /// Migrations that some releases of Realtime ran, and later ones no longer list.
    pub(crate) const WITHDRAWN: &[i64] = &[20260606120000];

    pub(crate) fn built_in() -> Result<&'static Self> {
        static REFERENCE: LazyLock<Result<Reference>> = LazyLock::new(|| {
            Reference::parse(
                include_str!("reference/newest.json"),
                include_str!("reference/earlier.diff"),
            )
        });
        let reference = REFERENCE.as_ref();
        reference.map_err(|error| anyhow!("the built-in reference is damaged: {error:#}"))
    }

    fn parse(newest: &str, steps: &str) -> Result<Self> {
        let mut schemas = Baseline::parse(newest)?.schemas;
        let mut inventory = schemas.remove(Self::SCHEMA).context("no schema")?;
        let versions = inventory.migrations.take().unwrap_or_default();
        let newest = Level {
            version: *versions.last().context("no migrations")?,
            inventory,
        };
        let mut earlier = Vec::new();
        for step in steps.split("\nlevel ").skip(1) {
            let level = Level::before(earlier.last().unwrap_or(&newest), step)?;
            earlier.push(level);
        }
        Ok(Self {
            versions,
            newest,
            earlier,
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

impl Level {
    fn before(later: &Self, step: &str) -> Result<Self> {
        let mut lines = step.lines();
        let version = lines.next().unwrap_or_default().parse()?;
        let mut removed = Vec::new();
        let mut added = Vec::new();
        for line in lines {
            match line.trim_end_matches(',').split_once(' ') {
                Some(("<", entry)) => removed.push(serde_json::from_str(entry)?),
                Some((">", entry)) => added.push(serde_json::from_str(entry)?),
                _ => bail!("level {version} has the line {line}"),
            }
        }
        let mut inventory = later.inventory.clone();
        for Entry(object, facts) in removed {
            let was_there = inventory.objects.remove(&object) == Some(facts);
            ensure!(was_there, "level {version} does not follow at {object}");
        }
        let added = added.into_iter();
        (inventory.objects).extend(added.map(|Entry(object, facts)| (object, facts)));
        Ok(Self { version, inventory })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_a_level_for_every_migration_from_its_oldest_on() {
        let reference = Reference::built_in().unwrap();
        let levels: Vec<_> = reference.levels().map(|level| level.version).collect();
        let versions: Vec<_> = reference.versions().rev().take(levels.len()).collect();
        assert_eq!(levels, versions);
        assert_ne!(reference.oldest().inventory, reference.newest().inventory);
    }

    #[test]
    fn a_step_that_does_not_follow_from_the_later_level_is_refused() {
        let step =
            "\nlevel 1\n< [{\"class\":\"table\",\"schema\":\"realtime\",\"name\":\"x\"},{}],";
        let error = Reference::parse(include_str!("reference/newest.json"), step).unwrap_err();
        assert_eq!(error.to_string(), "level 1 does not follow at realtime.x");
    }
}
