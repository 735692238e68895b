//! Reads audit logs of any size into groups, in bounded memory.

use crate::{
    serve::monitor::{
        audit,
        groups::Groups,
        recent::Tally,
        record::{self, Record, Treatment},
    },
    text::Form,
};
use anyhow::{Result, ensure};
use flate2::bufread::MultiGzDecoder;
use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

const MAX_GROUPS: usize = 20_000;
const BUFFER: usize = 256 << 10;
const STDIN: &str = "-";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub(super) struct Logs {
    pub groups: Groups,
    pub messages: Tally,
    /// Those that were read to their end.
    pub files: Vec<LogFile>,
    /// A sentence for each of the others.
    pub failures: Vec<String>,
    /// The times of the first and the last finding.
    pub period: Option<(SystemTime, SystemTime)>,
    since: Option<SystemTime>,
}

pub(super) struct LogFile {
    pub path: PathBuf,
    pub damaged_lines: u64,
}

impl Logs {
    pub(super) fn read(named: &[PathBuf], since: Option<SystemTime>) -> Self {
        let mut logs = Self {
            groups: Groups::new(MAX_GROUPS),
            messages: Tally::default(),
            files: Vec::new(),
            failures: Vec::new(),
            period: None,
            since,
        };
        let mut seen = HashSet::new();
        for path in named.iter().flat_map(|it| with_rotated(it)) {
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
                && let Err(cause) = logs.add_file(&path)
            {
                logs.failures
                    .push(format!("cannot read {}: {cause}", path.display()));
            }
        }
        logs
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut file = open(path)?;
        let mut has_record = false;
        let mut damaged_lines = 0;
        let mut line = Vec::new();
        let longest = record::LONGEST_LINE as u64;
        while file.by_ref().take(longest).read_until(b'\n', &mut line)? > 0 {
            if line.len() == record::LONGEST_LINE && !line.ends_with(b"\n") {
                file.skip_until(b'\n')?;
            }
            match Record::from_line(&line) {
                Some(record) => {
                    has_record = true;
                    self.add(record);
                }
                None if line.trim_ascii().is_empty() => {}
                None => damaged_lines += 1,
            }
            line.clear();
        }
        // Such a file would pass for a quiet week.
        ensure!(
            has_record || damaged_lines == 0,
            "no line is an audit record; give the guard's audit_log, with nothing before each line"
        );
        self.files.push(LogFile {
            path: path.to_owned(),
            damaged_lines,
        });
        Ok(())
    }

    fn add(&mut self, record: Record) {
        if record.outcome == Treatment::Exempt || Some(record.time) < self.since {
            return;
        }
        let (first, last) = self.period.unwrap_or((record.time, record.time));
        self.period = Some((first.min(record.time), last.max(record.time)));
        self.messages.count(&record);
        self.groups.add(record);
    }
}

/// Just after a rotation, a log may have only its earlier files.
fn with_rotated(path: &Path) -> Vec<PathBuf> {
    let rotated = audit::rotated(path).flat_map(|it| [it.with_added_extension("gz"), it]);
    let mut paths = Vec::from_iter(rotated.filter(|it| it.is_file()));
    if paths.is_empty() || path == Path::new(STDIN) || !matches!(path.try_exists(), Ok(false)) {
        paths.insert(0, path.to_owned());
    }
    paths
}

fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let mut file: Box<dyn BufRead> = if path == Path::new(STDIN) {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::with_capacity(BUFFER, File::open(path)?))
    };
    if file.fill_buf()?.starts_with(GZIP_MAGIC) {
        file = Box::new(BufReader::new(MultiGzDecoder::new(file)));
    }
    // Only UTF-16 is decoded, since that refuses the NUL bytes that a crash leaves in a log.
    let form = Form::of(file.fill_buf()?);
    if form.is_utf16() {
        file.consume(form.byte_order_mark().len());
        file = Box::new(BufReader::new(form.decode(file)));
    }
    Ok(file)
}
