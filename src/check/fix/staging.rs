//! Fixed files that wait beside the old ones. They are deleted if the run fails or is told to end.

use anyhow::{Context, Result};
use signal_hook::{consts::TERM_SIGNALS, iterator::Signals, low_level::emulate_default_handler};
use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};
use tempfile::{NamedTempFile, TempPath};

/// A fixed file that is yet to take the old one's place. Dropping it deletes it.
struct Replacement {
    new: TempPath,
    old: PathBuf,
    /// As it is shown.
    name: String,
}

/// The lock is held while a file is made and while all are renamed, so a signal interrupts neither.
type Replacements = Mutex<Vec<Replacement>>;

pub(super) struct Staging(Arc<Replacements>);

impl Staging {
    pub(super) fn new() -> io::Result<Self> {
        let replacements = Arc::default();
        let staging = Self(Arc::clone(&replacements));
        let mut signals = Signals::new(TERM_SIGNALS)?;
        thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                let mut replacements = lock(&replacements);
                replacements.clear();
                // This ends the process, with the lock still held.
                let _ = emulate_default_handler(signal);
            }
        })?;
        Ok(staging)
    }

    /// An empty file that is to replace `old`.
    pub(super) fn add(&self, old: PathBuf, name: &str) -> io::Result<File> {
        let mut replacements = lock(&self.0);
        let (file, new) = NamedTempFile::new_in(old.parent().unwrap_or(&old))?.into_parts();
        let name = name.to_owned();
        replacements.push(Replacement { new, old, name });
        Ok(file)
    }

    /// Renames the files into place, and adds the name of each to `changed`.
    pub(super) fn commit(self, changed: &mut Vec<String>) -> Result<()> {
        for Replacement { new, old, name } in lock(&self.0).drain(..) {
            new.persist(old)
                .map_err(|failure| failure.error)
                .with_context(|| format!("cannot replace {name}"))?;
            changed.push(name);
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        lock(&self.0).clear();
    }
}

fn lock(replacements: &Replacements) -> MutexGuard<'_, Vec<Replacement>> {
    replacements.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_failed_rename_tells_what_has_changed_and_leaves_nothing_behind() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        // No file can be renamed over a directory.
        fs::create_dir(path("second")).unwrap();
        let staging = Staging::new().unwrap();
        for name in ["first", "second", "third"] {
            staging.add(path(name), name).unwrap();
        }
        let mut changed = Vec::new();
        let error = staging.commit(&mut changed).unwrap_err();
        assert_eq!(error.to_string(), "cannot replace second");
        assert_eq!(changed, ["first"]);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    }
}
