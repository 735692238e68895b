//! The audit log. A thread of its own writes it, so that a full disk or a blocked pipe loses
//! lines, which are counted, and never stalls traffic.

use super::{Client, lock};
use crate::{policy::Finding, protocol::Outcome, sql::display};
use anyhow::{Context, Result};
use prometheus::IntCounter;
use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    net::IpAddr,
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    time::{Duration, SystemTime},
};

const FORMAT_VERSION: u32 = 1;
const QUEUED_LINES: usize = 4096;

/// One line. Its fields are a stored format: add to them, and change none.
#[derive(Clone, Debug, serde::Serialize)]
pub(super) struct Record {
    pub version: u32,
    pub time: String,
    pub outcome: &'static str,
    pub source: &'static str,
    pub rule: &'static str,
    pub schema: String,
    pub object: String,
    pub role: String,
    pub database: String,
    pub client_address: IpAddr,
    pub client_port: u16,
    pub application_name: String,
    pub server_pid: u32,
    pub statement: String,
}

impl Record {
    pub(super) fn new(
        time: SystemTime,
        outcome: Outcome,
        finding: Finding,
        statement: String,
        client: &Client,
        application_name: &str,
        server_pid: u32,
    ) -> Self {
        Self {
            version: FORMAT_VERSION,
            time: humantime::format_rfc3339_millis(time).to_string(),
            outcome: if outcome == Outcome::Audited {
                "audited"
            } else {
                "blocked"
            },
            source: if outcome == Outcome::BlockedByBackstop {
                "backstop"
            } else {
                "proxy"
            },
            rule: finding.rule.name(),
            schema: finding.schema,
            object: finding.object,
            role: display(client.role.bytes()).into_owned(),
            database: display(client.database.bytes()).into_owned(),
            client_address: client.address.ip(),
            client_port: client.address.port(),
            application_name: application_name.to_owned(),
            server_pid,
            statement,
        }
    }
}

enum Destination {
    File(File),
    /// A named pipe, whose opening waits for a reader and so is left to the writing thread.
    Pipe(PathBuf),
}

enum Job {
    Write(Arc<Mutex<Destination>>, Vec<u8>),
    Flush(mpsc::Sender<()>),
}

pub(super) struct Log {
    destination: Mutex<Option<Arc<Mutex<Destination>>>>,
    queue: mpsc::SyncSender<Job>,
    lost: IntCounter,
}

impl Log {
    pub(super) fn start(path: Option<&Path>, lost: IntCounter) -> Result<Self> {
        let (queue, jobs) = mpsc::sync_channel(QUEUED_LINES);
        let log = Self {
            destination: Mutex::default(),
            queue,
            lost: lost.clone(),
        };
        log.reopen(path)?;
        std::thread::Builder::new()
            .name("audit".into())
            .spawn(move || {
                let (mut torn, mut failing) = (false, false);
                for job in jobs {
                    match job {
                        Job::Flush(done) => drop(done),
                        Job::Write(destination, line) => {
                            let result = lock(&destination).write_line(&line, &mut torn);
                            if let Err(error) = &result {
                                lost.inc();
                                if !failing {
                                    tracing::error!("cannot write the audit log: {error}");
                                }
                            }
                            failing = result.is_err();
                        }
                    }
                }
            })?;
        Ok(log)
    }

    pub(super) fn reopen(&self, path: Option<&Path>) -> Result<()> {
        let open = |path: &Path| {
            Destination::open(path)
                .with_context(|| format!("cannot open the audit log {}", path.display()))
        };
        *lock(&self.destination) = path
            .map(open)
            .transpose()?
            .map(|destination| Arc::new(Mutex::new(destination)));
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
            let _ = finished.recv_timeout(Duration::from_secs(1));
        }
    }
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::File(
                io::stdout().as_fd().try_clone_to_owned()?.into(),
            ));
        }
        if path
            .metadata()
            .is_ok_and(|metadata| metadata.file_type().is_fifo())
        {
            return Ok(Self::Pipe(path.to_owned()));
        }
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o640)
            .open(path)
            .map(Self::File)
    }

    /// `torn` says that a line was written in part, so that the next must begin a new one.
    fn write_line(&mut self, mut line: &[u8], torn: &mut bool) -> io::Result<()> {
        if let Self::Pipe(path) = self {
            *self = Self::File(OpenOptions::new().write(true).open(path)?);
        }
        let Self::File(file) = self else {
            return Ok(());
        };
        if *torn {
            file.write_all(b"\n")?;
        }
        *torn = false;
        let _ = line.split_off(..file.write(line)?);
        file.write_all(line).inspect_err(|_| *torn = true)
    }
}
