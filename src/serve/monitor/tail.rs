//! The end of the audit log as an earlier process left it, from which the status page is refilled.

use super::{audit, record::Record};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

/// Bounds the time and memory that start-up takes, however long the log is.
const TAIL_SIZE: u64 = 8 << 20;
#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    /// Only a regular file has a tail. Reading a pipe would wait, and rob its reader of lines.
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        if audit::is_stdout(path) || !path.is_file() {
            return Ok(Self::default());
        }
        let Self(latest) = Self::of(File::open(path)?, TAIL_SIZE)?;
        let room = TAIL_SIZE - latest.len() as u64;
        let Self(earlier) = match audit::rotated(path).next().filter(|it| it.is_file()) {
            Some(earlier) => Self::of(File::open(earlier)?, room)?,
            None => Self::default(),
        };
        Ok(Self([earlier, latest].join(&b'\n')))
    }

    fn of(mut file: impl Read + Seek, size: u64) -> io::Result<Self> {
        let start = file.seek(SeekFrom::End(0))?.saturating_sub(size);
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.take(size).read_to_end(&mut bytes)?;
        Ok(Self(bytes))
    }

    /// Oldest first. Passes over what is no record: the line in which the tail begins, a torn
    /// one, or one with a version, rule or outcome of a later release.
    pub(super) fn records(&self) -> impl Iterator<Item = Record> {
        self.0
            .split(|&byte| byte == b'\n')
            .filter_map(Record::from_line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{policy::Rule, protocol::Outcome, serve::monitor::record::LONGEST_LINE};
    use std::io::Cursor;

    fn line(object: &str) -> String {
        let record = Record {
            object: object.into(),
            ..Record::example(Outcome::Blocked, Rule::DropObject)
        };
        serde_json::to_string(&record).unwrap() + "\n"
    }

    fn objects(tail: &Tail) -> Vec<String> {
        tail.records().map(|record| record.object).collect()
    }

    #[test]
    fn only_the_whole_lines_at_the_end_are_read() {
        let log = ["a", "b", "c"].map(line).concat();
        let two_lines = 2 * line("a").len() as u64;
        let last = |size| objects(&Tail::of(Cursor::new(&log), size).unwrap());
        assert_eq!(last(TAIL_SIZE), ["a", "b", "c"]);
        assert_eq!(last(two_lines + 9), ["b", "c"]);
        assert_eq!(last(two_lines), ["b", "c"]);
        assert_eq!(last(two_lines - 1), ["c"]);
    }

    #[test]
    fn a_line_that_is_no_record_costs_only_itself() {
        let good = line("x");
        for bad in [
            good[..40].into(),
            good.replace("blocked", "postponed").into_bytes(),
            good.replace("drop-object", "new-rule").into_bytes(),
            good.replace(r#""version":1"#, r#""version":2"#).into(),
            good.replace("1970-01-01", "yesterday").into_bytes(),
            line(&"x".repeat(LONGEST_LINE)).into_bytes(),
            b"\0\xff\xfe".to_vec(),
        ] {
            let log = [line("a").into(), bad, b"\n".to_vec(), line("b").into()];
            assert_eq!(objects(&Tail(log.concat())), ["a", "b"]);
        }
    }

    #[test]
    fn a_log_that_an_editor_saved_or_a_later_release_added_fields_to_is_read_whole() {
        let later = line("b").replace('{', r#"{"new":[1],"#);
        let log = format!("\u{feff}{}\n{later}", line("a")).replace('\n', "\r\n");
        assert_eq!(objects(&Tail(log.into())), ["a", "b"]);
    }
}
