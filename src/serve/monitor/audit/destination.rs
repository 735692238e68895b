//! Where the audit log's lines go: a file that is rotated, a pipe, or standard output.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

/// Beside the current one.
const KEPT_FILES: u32 = 4;

pub(super) struct Destination {
    path: PathBuf,
    max_size: u64,
    /// Opening a named pipe waits for a reader, and so is left to the writing thread.
    file: Option<File>,
    /// A line was written in part, so the next must begin a new one.
    is_torn: bool,
    /// The latest rotation failed. Only the first of a run of failures is logged.
    is_stuck: bool,
}

pub(in crate::serve::monitor) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// The names of a log's earlier files, the newest first.
pub(in crate::serve::monitor) fn rotated(path: &Path) -> impl Iterator<Item = PathBuf> {
    (1..=KEPT_FILES).map(|number| path.with_added_extension(number.to_string()))
}

impl Destination {
    pub(super) fn open(path: &Path, max_size: u64) -> io::Result<Self> {
        let mut destination = Self {
            path: path.to_owned(),
            max_size,
            file: None,
            is_torn: !is_stdout(path) && path.is_file() && ends_within_line(path).unwrap_or(false),
            is_stuck: false,
        };
        if !path.metadata().is_ok_and(|it| it.file_type().is_fifo()) {
            destination.file()?;
        }
        Ok(destination)
    }

    pub(super) fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let size = self.file()?.metadata()?.len();
        if size > 0 && size + line.len() as u64 > self.max_size {
            self.rotate_or_warn();
        }
        match self.append(line) {
            // The file has reached `ulimit -f`.
            Err(error) if error.kind() == ErrorKind::FileTooLarge && size > 0 => {
                self.rotate_or_warn();
                self.append(line)
            }
            result => result,
        }
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None if is_stdout(&self.path) => io::stdout().as_fd().try_clone_to_owned()?.into(),
            None => OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o640)
                .open(&self.path)?,
        };
        Ok(self.file.insert(file))
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let mut is_torn = self.is_torn;
        let result = write_line(self.file()?, line, &mut is_torn);
        self.is_torn = is_torn;
        result
    }

    /// A log that cannot be rotated goes on growing.
    fn rotate_or_warn(&mut self) {
        let result = self.rotate();
        if let Err(error) = &result
            && !self.is_stuck
        {
            tracing::error!("cannot rotate the audit log: {error}");
        }
        self.is_stuck = result.is_err();
    }

    /// Only a regular file is rotated: a link may be `/dev/stdout`.
    fn rotate(&mut self) -> io::Result<()> {
        let named = fs::symlink_metadata(&self.path).ok();
        if is_stdout(&self.path) || named.as_ref().is_some_and(|it| !it.is_file()) {
            return Ok(());
        }
        // Otherwise another guard, or logrotate, has been here first.
        let ours = self.file()?.metadata()?.ino();
        if named.is_some_and(|it| it.ino() == ours) {
            let names = Vec::from_iter([self.path.clone()].into_iter().chain(rotated(&self.path)));
            for [newer, older] in names.array_windows().rev() {
                if newer.exists() {
                    fs::rename(newer, older)?;
                }
            }
        }
        self.file = None;
        self.is_torn = false;
        Ok(())
    }
}

/// As after a crash or a full disk.
fn ends_within_line(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    Ok(last != [b'\n'])
}

fn write_line(file: &mut impl Write, line: &[u8], is_torn: &mut bool) -> io::Result<()> {
    if *is_torn {
        file.write_all(b"\n")?;
        *is_torn = false;
    }
    // If the first write fails, nothing of the line is in the file.
    let written = file.write(line)?;
    let rest = line.get(written..).unwrap_or_default();
    file.write_all(rest).inspect_err(|_| *is_torn = true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_torn_by_a_full_disk_does_not_spoil_the_next() {
        let mut is_torn = false;
        let mut nearly_full = [0; 3];
        assert!(write_line(&mut nearly_full.as_mut_slice(), b"first\n", &mut is_torn).is_err());

        let mut file = nearly_full.to_vec();
        write_line(&mut file, b"second\n", &mut is_torn).unwrap();
        write_line(&mut file, b"third\n", &mut is_torn).unwrap();
        assert_eq!(file, b"fir\nsecond\nthird\n");
    }

    #[test]
    fn a_full_file_is_rotated_and_a_few_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("audit.jsonl");
        let mut log = Destination::open(&path, 4).unwrap();
        for letter in 'a'..='m' {
            log.write(format!("{letter}\n").as_bytes()).unwrap();
        }
        let read = |path: PathBuf| fs::read_to_string(path).unwrap().replace('\n', "");
        assert_eq!(
            Vec::from_iter(rotated(&path).map(read)),
            ["kl", "ij", "gh", "ef"]
        );
        assert_eq!(read(path), "m");
        assert_eq!(directory.path().read_dir().unwrap().count(), 5);
    }

    #[test]
    fn a_file_that_an_earlier_process_left_torn_is_continued_on_a_new_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (before, after) in [("", "b\n"), ("a\n", "a\nb\n"), ("a", "a\nb\n")] {
            fs::write(&file, before).unwrap();
            let mut log = Destination::open(file.path(), 100).unwrap();
            log.write(b"b\n").unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), after);
        }
    }
}
