//! What the installer does to the stack's files, and how it knows its own text again.

use super::warn;
use anyhow::{Context, Result, ensure};
use memchr::memmem;
use std::{
    fs::{self, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// Compose merges a file's YAML documents in order, so this one overrides those above it.
const INCLUDE: &str = "
--- # realtime-guard (format 2): keep these two lines last. Its installer adds and removes them.
include: [docker-compose.realtime-guard.yml]
";

const HEADING: &str = "Written by realtime-guard's installer, which replaces it.";

/// The checksums of the config that formats 1 and 2 provide.
const PROVIDED_CONFIGS: [u32; 2] = [3412430645, 2331141079];

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    let content = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        !content.contains(&0),
        "{name} is UTF-16, or not text. Save it as UTF-8."
    );
    Ok(content)
}

pub(super) fn newline(content: &[u8]) -> &'static str {
    memmem::find(content, b"\r\n").map_or("\n", |_| "\r\n")
}

pub(super) fn with_include(own: &[u8]) -> Vec<u8> {
    [own, INCLUDE.replace('\n', newline(own)).as_bytes()].concat()
}

/// Without the installer's lines.
pub(super) fn own(content: &[u8]) -> Vec<u8> {
    let found = ["\r\n", "\n"].into_iter().find_map(|newline| {
        let lines = INCLUDE.replace('\n', newline);
        let (before, rest) = content.split_at(memmem::find(content, lines.as_bytes())?);
        Some((before, newline, rest.get(lines.len()..)?))
    });
    match found {
        None => content.to_vec(),
        Some((before, _, [])) => before.to_vec(),
        Some((before, newline, after)) => [before, newline.as_bytes(), after].concat(),
    }
}

/// Outside its comments.
pub(super) fn mentions(content: &[u8], word: &str) -> bool {
    let text = String::from_utf8_lossy(content);
    let mut lines = text.lines().filter_map(|line| line.split('#').next());
    lines.any(|line| line.contains(word))
}

/// That of POSIX `cksum`, whatever the line endings. It tells whether a text has been edited.
pub(super) fn checksum(text: &str) -> u32 {
    const CKSUM: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_CKSUM);
    let text = text.replace('\r', "");
    let mut length = text.len().to_le_bytes().to_vec();
    while length.pop_if(|byte| *byte == 0).is_some() {}
    CKSUM.checksum(&[text.as_bytes(), &length].concat())
}

pub(super) fn is_provided_config(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| PROVIDED_CONFIGS.contains(&checksum(&text)))
}

fn is_as_generated(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    text.split_once('\n').is_some_and(|(heading, rest)| {
        let ending = format!("checksum {}.", checksum(rest));
        heading.contains(HEADING) && heading.trim_end().ends_with(&ending)
    })
}

/// Changes to files, which are undone unless they are kept.
#[derive(Default)]
pub(super) struct Edits {
    done: Vec<Original>,
    /// Generated files that the operator had edited.
    to_save: Vec<(PathBuf, Vec<u8>)>,
}

struct Original {
    path: PathBuf,
    /// None if it did not exist.
    content: Option<Vec<u8>>,
}

impl Edits {
    /// Writes in place, which keeps the file's owner, its permissions and any link.
    pub(super) fn write(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        if self.remember(path)? != Some(content) {
            fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Renews a config that nobody has edited, or creates it and its directory. The containers read
    /// it as a user of their own, whatever the umask.
    pub(super) fn provide(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        if is_provided_config(path) {
            return self.write(path, content);
        }
        if path.exists() {
            return Ok(());
        }
        if let Some(directory) = path.parent().filter(|it| !it.exists()) {
            self.remember(directory)?;
            fs::create_dir(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
            fs::set_permissions(directory, Permissions::from_mode(0o755))?;
        }
        self.write(path, content)?;
        Ok(fs::set_permissions(path, Permissions::from_mode(0o644))?)
    }

    pub(super) fn generate(&mut self, path: &Path, text: &str) -> Result<()> {
        self.note_edits(path);
        let heading = format!("# {HEADING} Format 2, checksum {}.", checksum(text));
        self.write(path, format!("{heading}\n{text}").as_bytes())
    }

    pub(super) fn delete_generated(&mut self, path: &Path) -> Result<()> {
        self.note_edits(path);
        self.delete(path)
    }

    pub(super) fn delete(&mut self, path: &Path) -> Result<()> {
        if self.remember(path)?.is_some() {
            fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(())
    }

    pub(super) fn keep(mut self) -> Result<()> {
        for (path, content) in &self.to_save {
            let (mut file, copy) = tempfile::Builder::new()
                .prefix(
                    &path
                        .with_added_extension("edited.")
                        .file_name()
                        .unwrap_or_default(),
                )
                .tempfile_in(path.parent().unwrap_or(path))?
                .keep()?;
            file.write_all(content)?;
            warn(format!(
                "{} had edits of yours, which no longer apply. They are kept in {}.",
                path.display(),
                copy.display()
            ));
        }
        self.done.clear();
        Ok(())
    }

    fn note_edits(&mut self, path: &Path) {
        if let Some(content) = fs::read(path).ok().filter(|it| !is_as_generated(it)) {
            self.to_save.push((path.to_owned(), content));
        }
    }

    fn remember(&mut self, path: &Path) -> Result<Option<&[u8]>> {
        let content = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let path = path.to_owned();
        Ok(self
            .done
            .push_mut(Original { path, content })
            .content
            .as_deref())
    }
}

impl Drop for Edits {
    fn drop(&mut self) {
        for Original { path, content } in self.done.iter().rev() {
            let undone = match content {
                _ if path.is_dir() => fs::remove_dir(path),
                _ if fs::read(path).ok() == *content => Ok(()),
                Some(content) => fs::write(path, content),
                None => fs::remove_file(path),
            };
            if let Err(error) = undone {
                warn(format!("cannot restore {}: {error}", path.display()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_include_is_removed_without_a_trace_however_the_file_ends() {
        for own in ["a: 1\n", "a: 1", "a: 1\r\nb: 2\r\n", "a: 1\n\n", ""] {
            let included = with_include(own.as_bytes());
            assert!(mentions(&included, super::super::OVERLAY));
            assert_eq!(super::own(&included), own.as_bytes());
        }
        let extended = [with_include(b"a: 1"), b"b: 2\n".into()].concat();
        assert_eq!(own(&extended), b"a: 1\nb: 2\n");
    }

    #[test]
    fn a_released_file_counts_as_edited_only_once_it_is() {
        let released =
            include_str!("../../../tests/fixtures/released/installer/route-supavisor.sql");
        assert!(is_as_generated(released.as_bytes()));
        assert!(is_as_generated(released.replace('\n', "\r\n").as_bytes()));
        assert!(!is_as_generated(released.replace("30s", "31s").as_bytes()));
    }

    #[test]
    fn edits_that_are_not_kept_are_undone() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        fs::write(path("changed"), "1").unwrap();
        fs::write(path("deleted"), "2").unwrap();
        let mut edits = Edits::default();
        edits.write(&path("changed"), b"3").unwrap();
        edits.delete_generated(&path("deleted")).unwrap();
        edits.provide(&path("new/file"), b"4").unwrap();
        drop(edits);
        assert_eq!(fs::read(path("changed")).unwrap(), b"1");
        assert_eq!(fs::read(path("deleted")).unwrap(), b"2");
        assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    }
}
