//! The files to check, read as a stream of bytes in which ASCII is ASCII, however they were saved.

use anyhow::{Context, Result, bail, ensure};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::{Path, PathBuf},
};

pub(super) struct Source {
    /// As it is shown.
    pub name: String,
    /// `None` for stdin.
    pub path: Option<PathBuf>,
    /// Read in place of the path: stdin kept for a second reading, or a fixed copy of it.
    pub copy: Option<File>,
}

/// The files among and under `paths`; those of a directory in name order.
pub(super) fn expand(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            sources.push(Source {
                name: "<stdin>".into(),
                path: None,
                copy: None,
            });
        } else {
            add(path, &mut sources)?;
        }
    }
    Ok(sources)
}

fn add(path: &Path, sources: &mut Vec<Source>) -> Result<()> {
    let unreadable = || {
        format!(
            "cannot read {}; check the path and its permissions",
            path.display()
        )
    };
    if !fs::metadata(path).with_context(unreadable)?.is_dir() {
        sources.push(Source {
            name: path.strip_prefix(".").unwrap_or(path).display().to_string(),
            path: Some(path.to_owned()),
            copy: None,
        });
        return Ok(());
    }
    ensure!(
        !path.join("toc.dat").exists(),
        "{} is a directory-format dump; {RESTORE}",
        path.display()
    );
    let mut entries = fs::read_dir(path)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .with_context(unreadable)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let is_sql = entry
            .path()
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("sql"));
        if is_sql || entry.file_type()?.is_dir() {
            add(&entry.path(), sources)?;
        }
    }
    Ok(())
}

const RESTORE: &str = "turn it into SQL first, with `pg_restore -f dump.sql`";

/// How a file was saved.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub mark: &'static [u8],
    big_endian_utf16: Option<bool>,
}

impl Form {
    fn of(start: &[u8]) -> Result<Self> {
        let (mark, big_endian_utf16): (&[u8], _) = match start {
            [b'P', b'G', b'D', b'M', b'P', ..] => bail!("this is a custom-format dump; {RESTORE}"),
            [b't', b'o', b'c', b'.', b'd', b'a', b't', 0, ..] => {
                bail!("this is a tar-format dump; {RESTORE}")
            }
            [0x1f, 0x8b, ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0x04, 0x22, 0x4d, 0x18, ..]
            | [0xfd, b'7', b'z', ..]
            | [b'B', b'Z', b'h', ..]
            | [b'P', b'K', 3, 4, ..] => {
                bail!(
                    "this file is compressed; decompress it first, or pipe it in, as in `zcat dump.sql.gz | realtime-guard check -`"
                )
            }
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
                bail!("this file is UTF-32; save it as UTF-8")
            }
            [0xef, 0xbb, 0xbf, ..] => (b"\xef\xbb\xbf", None),
            [0xff, 0xfe, ..] => (b"\xff\xfe", Some(false)),
            [0xfe, 0xff, ..] => (b"\xfe\xff", Some(true)),
            [1..=0xff, 0, 1..=0xff, 0, ..] => (b"", Some(false)),
            [0, 1..=0xff, 0, 1..=0xff, ..] => (b"", Some(true)),
            _ if start.contains(&0) => bail!(
                "this file holds zero bytes, so it is not SQL text; give a plain-format dump or a script"
            ),
            _ => (b"", None),
        };
        Ok(Self {
            mark,
            big_endian_utf16,
        })
    }

    /// Writes whole characters of the stream in this form.
    pub(super) fn write(self, text: &[u8], out: &mut impl Write) -> io::Result<()> {
        let Some(big_endian) = self.big_endian_utf16 else {
            return out.write_all(text);
        };
        String::from_utf8_lossy(text)
            .encode_utf16()
            .try_for_each(|unit| {
                out.write_all(&if big_endian {
                    unit.to_be_bytes()
                } else {
                    unit.to_le_bytes()
                })
            })
    }
}

impl Source {
    pub(super) fn size(&self) -> u64 {
        self.path
            .as_ref()
            .and_then(|path| path.metadata().ok())
            .map_or(0, |metadata| metadata.len())
    }

    /// The text without its byte order mark, and as UTF-8 if it is UTF-16.
    pub(super) fn open(&self, progress: &indicatif::ProgressBar) -> Result<(Form, Box<dyn Read>)> {
        let bytes: Box<dyn Read> = match (&self.copy, &self.path) {
            (Some(copy), _) => Box::new(
                copy.try_clone()
                    .and_then(|mut copy| copy.rewind().map(|()| copy))?,
            ),
            (None, Some(path)) => Box::new(File::open(path)?),
            (None, None) => Box::new(io::stdin()),
        };
        let (mut bytes, mut start) = (progress.wrap_read(bytes), Vec::new());
        bytes.by_ref().take(512).read_to_end(&mut start)?;
        let form = Form::of(&start)?;
        let text = io::Cursor::new(start.split_off(form.mark.len())).chain(bytes);
        Ok((
            form,
            match form.big_endian_utf16 {
                Some(big_endian) => Box::new(Utf16 {
                    units: BufReader::new(text),
                    big_endian,
                    decoded: io::Cursor::default(),
                }),
                None => Box::new(text),
            },
        ))
    }
}

struct Utf16<R> {
    units: R,
    big_endian: bool,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let unit = |pair: &[u8; 2]| {
                if self.big_endian {
                    u16::from_be_bytes(*pair)
                } else {
                    u16::from_le_bytes(*pair)
                }
            };
            let mut bytes = Vec::new();
            self.units.by_ref().take(64 << 10).read_to_end(&mut bytes)?;
            if bytes
                .last_chunk()
                .is_some_and(|last| (0xd800..0xdc00).contains(&unit(last)))
            {
                self.units.by_ref().take(2).read_to_end(&mut bytes)?;
            }
            let (pairs, odd) = bytes.as_chunks();
            let text = char::decode_utf16(pairs.iter().map(unit))
                .collect::<Result<String, _>>()
                .ok()
                .filter(|_| odd.is_empty());
            self.decoded = io::Cursor::new(
                text.ok_or_else(|| {
                    io::Error::other("this file is not valid UTF-16; save it as UTF-8")
                })?
                .into_bytes(),
            );
        }
        self.decoded.read(buffer)
    }
}
