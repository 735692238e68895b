//! The audit log, and the line on standard error for each of its messages. A thread of its own
//! writes them, so that a full disk or a blocked pipe loses lines, which are counted, and never
//! stalls traffic.

mod destination;

use super::{lock, record::Record, repeats::Repeats};
use anyhow::{Context, Result};
use destination::Destination;
pub(super) use destination::{is_stdout, rotated};
use prometheus::IntCounter;
use signal_hook::consts::SIGXFSZ;
use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

const QUEUED_LINES: usize = 8192;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How often the counts of repeats are looked at.
const TICK: Duration = Duration::from_millis(500);

pub(crate) struct AuditLog {
    pub path: Option<PathBuf>,
    pub max_size: u64,
}

enum Job {
    /// A line goes where the log was when it was queued.
    Write(Arc<Mutex<Destination>>, Vec<u8>),
    /// Dropping the sender says that all before it is done.
    Flush(mpsc::Sender<()>),
}

pub(super) struct Log {
    destination: Mutex<Option<Arc<Mutex<Destination>>>>,
    repeats: Mutex<Repeats>,
    queue: mpsc::SyncSender<Job>,
    lost: IntCounter,
}

impl Log {
    pub(super) fn start(settings: &AuditLog, lost: IntCounter) -> Result<Arc<Self>> {
        // With any handler, a write past `ulimit -f` fails instead of ending the process.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let (queue, jobs) = mpsc::sync_channel(QUEUED_LINES);
        let log = Arc::new(Self {
            destination: Mutex::default(),
            repeats: Mutex::new(Repeats::new()),
            queue,
            lost,
        });
        log.reopen(settings)?;
        let writer = Arc::clone(&log);
        std::thread::Builder::new()
            .name("audit".into())
            .spawn(move || writer.run(&jobs))?;
        Ok(log)
    }

    pub(super) fn reopen(&self, settings: &AuditLog) -> Result<()> {
        let destination = match &settings.path {
            Some(path) => {
                let destination = Destination::open(path, settings.max_size)
                    .with_context(|| format!("cannot open the audit log {}", path.display()))?;
                Some(Arc::new(Mutex::new(destination)))
            }
            None => None,
        };
        *lock(&self.destination) = destination;
        lock(&self.repeats).fit_into(settings.max_size);
        Ok(())
    }

    pub(super) fn append(&self, record: Record) {
        let records = lock(&self.repeats).admit(record, Instant::now());
        self.log(&records);
    }

    pub(super) fn flush(&self) {
        let records = lock(&self.repeats).all();
        self.log(&records);
        let (done, finished) = mpsc::channel();
        if self.queue.try_send(Job::Flush(done)).is_ok() {
            let _ = finished.recv_timeout(FLUSH_TIMEOUT);
        }
    }

    fn log(&self, records: &[Record]) {
        for record in records {
            if !record.continuation {
                tracing::info!(
                    rule = %record.rule.name(),
                    object = record.object,
                    role = record.role,
                    client = %record.client(),
                    times = (record.count > 1).then_some(record.count),
                    "{}",
                    record.outcome,
                );
            }
            let Some(destination) = lock(&self.destination).clone() else {
                continue;
            };
            let mut line = serde_json::to_vec(record).unwrap_or_default();
            line.push(b'\n');
            if self.queue.try_send(Job::Write(destination, line)).is_err() {
                self.lost.inc();
            }
        }
    }

    /// The writing thread. Only the first of a run of failures is logged.
    fn run(&self, jobs: &mpsc::Receiver<Job>) {
        let mut is_failing = false;
        let mut next_tick = Instant::now();
        loop {
            match jobs.recv_timeout(TICK) {
                Ok(Job::Write(destination, line)) => {
                    let result = lock(&destination).write(&line);
                    if let Err(error) = &result {
                        self.lost.inc();
                        if !is_failing {
                            tracing::error!("cannot write the audit log: {error}");
                        }
                    }
                    is_failing = result.is_err();
                }
                Ok(Job::Flush(done)) => drop(done),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let now = Instant::now();
            if now >= next_tick {
                next_tick = now + TICK;
                let records = lock(&self.repeats).due(now);
                self.log(&records);
            }
        }
    }
}
