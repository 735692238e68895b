//! Reads audit logs of any size into groups, in bounded memory.

use crate::serve::monitor::{
    audit,
    groups::Groups,
    recent::Tally,
    record::{self, Record, Treatment},
};
use anyhow::{Context, Result, ensure};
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

pub(super) struct Logs {
    pub groups: Groups,
    pub messages: Tally,
    pub files: usize,
    pub damaged_lines: u64,
    /// The times of the first and the last finding.
    pub period: Option<(SystemTime, SystemTime)>,
    since: Option<SystemTime>,
    has_record: bool,
}

impl Logs {
    pub(super) fn read(named: &[PathBuf], since: Option<SystemTime>) -> Result<Self> {
        let mut logs = Self {
            groups: Groups::new(MAX_GROUPS),
            messages: Tally::default(),
            files: 0,
            damaged_lines: 0,
            period: None,
            since,
            has_record: false,
        };
        let mut seen = HashSet::new();
        for path in named {
            let rotated = audit::rotated(path)
                .flat_map(|it| [it.with_added_extension("gz"), it])
                .filter(|it| it.is_file());
            for path in [path.clone()].into_iter().chain(rotated) {
                if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                    open(&path)
                        .and_then(|file| logs.add_file(file))
                        .with_context(|| format!("cannot read {}", path.display()))?;
                }
            }
        }
        // Such input would pass for a quiet week.
        ensure!(
            logs.has_record || logs.damaged_lines == 0,
            "no line is an audit record; give the guard's audit_log, as UTF-8"
        );
        Ok(logs)
    }

    fn add_file(&mut self, mut file: impl BufRead) -> io::Result<()> {
        self.files += 1;
        let mut line = Vec::new();
        let longest = record::LONGEST_LINE as u64;
        while file.by_ref().take(longest).read_until(b'\n', &mut line)? > 0 {
            if line.len() == record::LONGEST_LINE && !line.ends_with(b"\n") {
                file.skip_until(b'\n')?;
            }
            match Record::from_line(&line) {
                Some(record) => self.add(record),
                None if line.trim_ascii().is_empty() => {}
                None => self.damaged_lines += 1,
            }
            line.clear();
        }
        Ok(())
    }

    fn add(&mut self, record: Record) {
        self.has_record = true;
        if record.outcome == Treatment::Exempt || Some(record.time) < self.since {
            return;
        }
        let (first, last) = self.period.unwrap_or((record.time, record.time));
        self.period = Some((first.min(record.time), last.max(record.time)));
        self.messages.count(&record);
        self.groups.add(record);
    }
}

fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = BufReader::with_capacity(BUFFER, File::open(path)?);
    if path.extension().is_some_and(|it| it == "gz") {
        return Ok(Box::new(BufReader::new(MultiGzDecoder::new(file))));
    }
    Ok(Box::new(file))
}
