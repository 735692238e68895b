//! `--exclude` and `exclude`: the files that are read as history only.

use anyhow::{Context, Result, anyhow, ensure};
use globset::{Glob, GlobBuilder, GlobSet};
use std::{
    fs,
    path::{self, Component, Path, PathBuf},
};

/// Globs that were given in one place.
pub(crate) struct Exclusion {
    /// The directory that they start from.
    base: PathBuf,
    /// These match at any depth.
    floating: GlobSet,
    /// These match absolute paths.
    anchored: GlobSet,
}

impl Exclusion {
    pub(crate) fn new(base: &Path, patterns: &[String]) -> Result<Self> {
        let base = absolute(base)?;
        let mut floating = Vec::new();
        let mut anchored = Vec::new();
        for pattern in patterns {
            let invalid = || format!("cannot exclude `{pattern}`");
            let pattern = pattern.trim_end_matches('/');
            // Either would leave files unchecked that were meant to be checked.
            ensure!(!pattern.is_empty(), "a glob to exclude is empty");
            ensure!(
                !pattern.starts_with('!'),
                "{}: ! is not supported",
                invalid()
            );
            if pattern.starts_with("**/") || !pattern.contains('/') {
                floating.push(glob(&format!("**/{pattern}")).with_context(invalid)?);
                continue;
            }
            let (directory, rest) = split_at_wildcard(pattern);
            for directory in spellings(&base.join(directory)) {
                let directory = globset::escape(&directory.to_string_lossy());
                let whole = format!("{}/{rest}", directory.trim_end_matches('/'));
                anchored.push(glob(&whole).with_context(invalid)?);
            }
        }
        Ok(Self {
            base,
            floating: GlobSet::new(floating)?,
            anchored: GlobSet::new(anchored)?,
        })
    }

    /// Whether a glob matches the file, or a directory that it is in.
    pub(super) fn covers(&self, file: &Path) -> bool {
        if self.floating.is_empty() && self.anchored.is_empty() {
            return false;
        }
        let as_given = file.strip_prefix(&self.base).unwrap_or(file);
        spellings(file).any(|whole| {
            // The names of the directories above a repository must not exclude all of it.
            let inner = whole.strip_prefix(&self.base).unwrap_or(as_given);
            whole.ancestors().any(|path| self.anchored.is_match(path))
                || inner.ancestors().any(|path| self.floating.is_match(path))
        })
    }
}

fn glob(pattern: &str) -> Result<Glob> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    glob.map_err(|error| anyhow!("{}", error.kind()))
}

/// The directories that a pattern spells out, and the rest of it.
fn split_at_wildcard(pattern: &str) -> (&str, &str) {
    let literal = pattern.split(['*', '?', '[', '{', '\\']).next();
    let slash = literal.and_then(|literal| literal.rfind('/'));
    pattern.split_at(slash.map_or(0, |at| at + 1))
}

/// A path from the root as it was written, and with its symbolic links resolved.
fn spellings(path: &Path) -> impl Iterator<Item = PathBuf> {
    [absolute(path), fs::canonicalize(path)]
        .into_iter()
        .flatten()
}

/// Without `.` and `..`.
fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    let mut plain = PathBuf::new();
    for component in path::absolute(Path::new(".").join(path))?.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    Ok(plain)
}
