//! The file that `mode_file` names. It holds the mode as one word, and writing it asks for a reload.

use crate::{policy::Mode, text};
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use std::{
    fmt,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The file as it was at one moment. Take that before reading it, and no write is missed.
#[derive(Clone, Debug)]
pub(crate) struct ModeFile {
    path: PathBuf,
    stamp: Option<Stamp>,
}

/// Differs after each write, also of the same word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.size(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

/// The error for a file that has yet to be written, which `serve` waits for at its start.
#[derive(Debug)]
pub(crate) struct Missing(pub ModeFile);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mode_file {} does not exist", self.0.path.display())
    }
}

impl std::error::Error for Missing {}

impl ModeFile {
    pub(crate) fn at(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            stamp: Stamp::of(path),
        }
    }

    pub(crate) fn read(&self) -> Result<Mode> {
        if matches!(self.path.try_exists(), Ok(false)) {
            return Err(Missing(self.clone()).into());
        }
        let word = text::read(&self.path)?;
        let path = self.path.display();
        Mode::from_str(word.trim(), true)
            .map_err(|_| anyhow!("mode_file {path} must hold one word, enforce or audit"))
    }

    /// Waits until the file is written or removed, and moves on to that moment.
    pub(crate) async fn changed(&mut self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let stamp = Stamp::of(&self.path);
            if stamp != self.stamp {
                self.stamp = stamp;
                return;
            }
        }
    }
}
