//! The audit log. A thread of its own writes it, so that a full disk or a blocked pipe loses
//! lines, which are counted, and never stalls traffic.

use super::{lock, record::Record};
use anyhow::{Context, Result};
use prometheus::IntCounter;
use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

const QUEUED_LINES: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

enum Destination {
    File(File),
    /// A named pipe, whose opening waits for a reader and so is left to the writing thread.
    Pipe(PathBuf),
}

enum Job {
    /// A line goes where the log was when it was queued.
    Write(Arc<Mutex<Destination>>, Vec<u8>),
    /// Dropping the sender says that all before it is done.
    Flush(mpsc::Sender<()>),
}

pub(super) struct Log {
    destination: Mutex<Option<Arc<Mutex<Destination>>>>,
    queue: mpsc::SyncSender<Job>,
    lost: IntCounter,
}

impl Log {
    /// `torn` says that the log ends within a line.
    pub(super) fn start(path: Option<&Path>, torn: bool, lost: IntCounter) -> Result<Self> {
        let (queue, jobs) = mpsc::sync_channel(QUEUED_LINES);
        let log = Self {
            destination: Mutex::default(),
            queue,
            lost: lost.clone(),
        };
        log.reopen(path)?;
        let writer = Writer {
            lost,
            torn,
            failing: false,
        };
        std::thread::Builder::new()
            .name("audit".into())
            .spawn(move || writer.run(jobs))?;
        Ok(log)
    }

    pub(super) fn reopen(&self, path: Option<&Path>) -> Result<()> {
        let destination = match path {
            Some(path) => {
                let destination = Destination::open(path)
                    .with_context(|| format!("cannot open the audit log {}", path.display()))?;
                Some(Arc::new(Mutex::new(destination)))
            }
            None => None,
        };
        *lock(&self.destination) = destination;
        Ok(())
    }

    pub(super) fn append(&self, record: &Record) {
        let Some(destination) = lock(&self.destination).clone() else {
            return;
        };
        let mut line = serde_json::to_vec(record).unwrap_or_default();
        line.push(b'\n');
        if self.queue.try_send(Job::Write(destination, line)).is_err() {
            self.lost.inc();
        }
    }

    pub(super) fn flush(&self) {
        let (done, finished) = mpsc::channel();
        if self.queue.try_send(Job::Flush(done)).is_ok() {
            let _ = finished.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

pub(super) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        if is_stdout(path) {
            let stdout = io::stdout().as_fd().try_clone_to_owned()?;
            return Ok(Self::File(stdout.into()));
        }
        let metadata = path.metadata();
        if metadata.is_ok_and(|metadata| metadata.file_type().is_fifo()) {
            return Ok(Self::Pipe(path.to_owned()));
        }
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o640)
            .open(path)
            .map(Self::File)
    }

    fn file(&mut self) -> io::Result<&mut File> {
        match self {
            Self::File(file) => Ok(file),
            Self::Pipe(path) => {
                *self = Self::File(OpenOptions::new().write(true).open(path)?);
                self.file()
            }
        }
    }
}

/// The writing thread.
struct Writer {
    lost: IntCounter,
    /// A line was written in part, so the next must begin a new one.
    torn: bool,
    /// The latest write failed. Only the first of a run of failures is logged.
    failing: bool,
}

impl Writer {
    fn run(mut self, jobs: mpsc::Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Write(destination, line) => self.write(&mut lock(&destination), &line),
                Job::Flush(done) => drop(done),
            }
        }
    }

    fn write(&mut self, destination: &mut Destination, line: &[u8]) {
        let result = destination
            .file()
            .and_then(|file| self.write_line(file, line));
        if let Err(error) = &result {
            self.lost.inc();
            if !self.failing {
                tracing::error!("cannot write the audit log: {error}");
            }
        }
        self.failing = result.is_err();
    }

    fn write_line(&mut self, file: &mut impl Write, line: &[u8]) -> io::Result<()> {
        if self.torn {
            file.write_all(b"\n")?;
            self.torn = false;
        }
        // If the first write fails, nothing of the line is in the file.
        let written = file.write(line)?;
        let rest = line.get(written..).unwrap_or_default();
        file.write_all(rest).inspect_err(|_| self.torn = true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_torn_by_a_full_disk_does_not_spoil_the_next() {
        let mut writer = Writer {
            lost: IntCounter::new("lost", "Lost lines.").unwrap(),
            torn: false,
            failing: false,
        };
        let mut nearly_full = [0; 3];
        let torn = writer.write_line(&mut nearly_full.as_mut_slice(), b"first\n");
        assert!(torn.is_err());

        let mut file = nearly_full.to_vec();
        writer.write_line(&mut file, b"second\n").unwrap();
        writer.write_line(&mut file, b"third\n").unwrap();
        assert_eq!(file, b"fir\nsecond\nthird\n");
    }
}
