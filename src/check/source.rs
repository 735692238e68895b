//! One file to check, or stdin, opened as a stream of bytes in which ASCII is ASCII.

use crate::text::{Form, printable};
use anyhow::{Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::{
    fmt,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(super) const RESTORE_FIRST: &str = "turn it into SQL first, with `pg_restore -f dump.sql`";

/// How many of a file's first bytes tell what it is.
const START: u64 = 512;

/// A smaller file is done before anyone could read a progress bar.
const MIN_SIZE_FOR_PROGRESS: u64 = 16 << 20;

/// So much of stdin is kept in memory, which is all of any script that a person wrote.
const SHORT_STDIN: usize = 1 << 20;

pub(super) struct Source {
    name: String,
    origin: Origin,
    /// It is read as history, and neither reported nor fixed.
    is_excluded: bool,
}

/// Why a file or a directory could not be checked. Unlike other errors, it does not end the run.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub(super) struct Failure {
    pub file: String,
    pub message: String,
}

impl Failure {
    pub(super) fn of_path(path: &Path, message: String) -> Self {
        let file = name_of(path);
        Self { file, message }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.message)
    }
}

impl std::error::Error for Failure {}

enum Origin {
    File(PathBuf),
    /// With its start, if that has been read already.
    Stdin(Arc<[u8]>),
    /// All that stdin held.
    ShortStdin(Arc<[u8]>),
    /// A temporary file that stands for stdin, which can be read only once.
    SavedStdin(Arc<File>),
}

/// Reads a file at a position of its own, so that another reader of it is not disturbed.
struct FileReader {
    file: Arc<File>,
    position: u64,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}

/// An open source.
pub(super) struct Text {
    /// The text without its byte order mark, and as UTF-8 if it is UTF-16.
    pub reader: Box<dyn Read>,
    pub form: Form,
    /// Follows the reader. Only a large file has one, and it draws on a terminal only.
    pub progress: Option<ProgressBar>,
}

impl Source {
    pub(super) fn file(path: &Path) -> Self {
        Self {
            name: name_of(path),
            origin: Origin::File(path.to_owned()),
            is_excluded: false,
        }
    }

    pub(super) fn stdin() -> Self {
        Self {
            name: "<stdin>".into(),
            origin: Origin::Stdin(Arc::default()),
            is_excluded: false,
        }
    }

    /// As it is shown.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn exclude(&mut self) {
        self.is_excluded = true;
    }

    pub(super) fn is_excluded(&self) -> bool {
        self.is_excluded
    }

    pub(super) fn failure(&self, cause: &anyhow::Error) -> Failure {
        Failure {
            file: self.name.clone(),
            message: format!("{cause:#}"),
        }
    }

    /// `None` for stdin.
    pub(super) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Stdin(_) | Origin::ShortStdin(_) | Origin::SavedStdin(_) => None,
        }
    }

    pub(super) fn is_rereadable(&self) -> bool {
        match &self.origin {
            Origin::File(path) => path.is_file(),
            Origin::Stdin(_) => false,
            Origin::ShortStdin(_) | Origin::SavedStdin(_) => true,
        }
    }

    /// Lets stdin be opened more than once if that takes no temporary file.
    pub(super) fn keep_short_stdin(&mut self) -> io::Result<()> {
        if self.path().is_none() {
            let mut start = Vec::new();
            let len = self
                .bytes()?
                .take(SHORT_STDIN as u64)
                .read_to_end(&mut start)?;
            self.origin = if len < SHORT_STDIN {
                Origin::ShortStdin(start.into())
            } else {
                Origin::Stdin(start.into())
            };
        }
        Ok(())
    }

    /// Makes sure that the source can be opened more than once.
    pub(super) fn make_rereadable(&mut self) -> Result<()> {
        if let Some(path) = self.path() {
            // A file that is missing fails when it is opened, like any that cannot be read.
            ensure!(
                path.is_file() || !path.exists(),
                "{} is not a regular file; give it on stdin, as -",
                self.name
            );
        } else {
            let mut saved = tempfile::tempfile()?;
            io::copy(&mut io::stdin(), &mut saved)?;
            self.replace_stdin(saved);
        }
        Ok(())
    }

    /// From now on, `file` is read in place of stdin.
    pub(super) fn replace_stdin(&mut self, file: File) {
        self.origin = Origin::SavedStdin(Arc::new(file));
    }

    pub(super) fn open(&self) -> Result<Text> {
        let progress = self.progress_bar();
        let mut bytes = self.bytes().map_err(|error| anyhow!(unreadable(&error)))?;
        if let Some(progress) = &progress {
            bytes = Box::new(progress.wrap_read(bytes));
        }
        let mut start = Vec::with_capacity(START as usize);
        bytes.by_ref().take(START).read_to_end(&mut start)?;
        let form = Form::of(&start);
        refuse_other_than_sql(&start)?;
        let after_mark = start.split_off(form.byte_order_mark().len());
        Ok(Text {
            reader: form.decode(io::Cursor::new(after_mark).chain(bytes)),
            form,
            progress,
        })
    }

    fn bytes(&self) -> io::Result<Box<dyn Read>> {
        Ok(match &self.origin {
            Origin::File(path) => Box::new(File::open(path)?),
            Origin::Stdin(start) => Box::new(io::Cursor::new(Arc::clone(start)).chain(io::stdin())),
            Origin::ShortStdin(all) => Box::new(io::Cursor::new(Arc::clone(all))),
            Origin::SavedStdin(file) => Box::new(FileReader {
                file: Arc::clone(file),
                position: 0,
            }),
        })
    }

    fn progress_bar(&self) -> Option<ProgressBar> {
        let size = self.path()?.metadata().ok()?.len();
        if size < MIN_SIZE_FOR_PROGRESS {
            return None;
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(size)
            .with_style(style)
            .with_message(printable(&self.name))
            .with_finish(ProgressFinish::AndClear);
        Some(bar)
    }

    #[cfg(test)]
    pub(super) fn holding(name: &str, content: &str) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        io::copy(&mut content.as_bytes(), &mut file).unwrap();
        Self {
            name: name.into(),
            origin: Origin::SavedStdin(Arc::new(file)),
            is_excluded: false,
        }
    }
}

fn name_of(path: &Path) -> String {
    let short = path.strip_prefix(".").ok();
    let short = short.filter(|short| !short.as_os_str().is_empty());
    short.unwrap_or(path).display().to_string()
}

pub(super) fn unreadable(error: &io::Error) -> String {
    format!("cannot read it; check the path and its permissions: {error}")
}

/// Says how to get at the SQL in such a file.
fn refuse_other_than_sql(start: &[u8]) -> Result<()> {
    const COMPRESSED: [&[u8]; 6] = [
        b"\x1f\x8b",         // gzip
        b"\x28\xb5\x2f\xfd", // Zstandard
        b"\x04\x22\x4d\x18", // LZ4
        b"\xfd7z",           // xz
        b"BZh",              // bzip2
        b"PK\x03\x04",       // zip
    ];

    if start.starts_with(b"PGDMP") {
        bail!("this is a custom-format dump; {RESTORE_FIRST}");
    }
    if start.starts_with(b"toc.dat\0") {
        bail!("this is a tar-format dump; {RESTORE_FIRST}");
    }
    if COMPRESSED.iter().any(|magic| start.starts_with(magic)) {
        bail!(
            "this file is compressed; decompress it first, or pipe it in, \
             as in `zcat dump.sql.gz | realtime-guard check -`"
        );
    }
    Ok(())
}
