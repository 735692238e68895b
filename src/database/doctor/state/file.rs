//! Keeps one database's [`Memory`] in the state directory, which other processes may share.

use super::{Memory, Open, Remembered};
use crate::{
    database::doctor::{Note, NoteKind},
    policy::inventory::{self, Class, Facts, Inventory, Object},
    text,
};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

const VERSION: u32 = 1;
const UNSAFE_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// What every version of the format has.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u32,
    #[serde(default)]
    has_seen_backstop: bool,
    schemas: BTreeMap<String, StoredSchema>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct StoredSchema {
    migrations: Option<BTreeSet<i64>>,
    open: Vec<Open>,
    objects: Vec<(Object, Facts)>,
}

/// A database's memory. It outlasts the loss of its file, and needs none.
#[derive(Default)]
pub(crate) struct Store {
    memory: Memory,
    /// The file as this process last read or wrote it.
    known: Option<Contents>,
}

struct Contents {
    bytes: Vec<u8>,
    memory: Memory,
}

/// Where one database's memory is kept.
pub(in crate::database::doctor) struct StateFile {
    directory: PathBuf,
    path: PathBuf,
}

impl Store {
    pub(in crate::database::doctor) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(in crate::database::doctor) fn remember(&mut self, memory: Memory) {
        self.memory = memory;
    }

    /// Takes over what another process has written. After an error the file is not to be written.
    pub(in crate::database::doctor) fn load(&mut self, file: &StateFile) -> Result<()> {
        let Some(bytes) = file.read()? else {
            self.known = None;
            return Ok(());
        };
        if self.is_known(Some(&bytes)) {
            return Ok(());
        }
        if let Ok(Header { version }) = from_json(&bytes)
            && version > VERSION
        {
            bail!("it has format version {version}, and this release reads version {VERSION}");
        }
        self.known = match parse(&bytes) {
            Ok(memory) => {
                self.memory.clone_from(&memory);
                Some(Contents { bytes, memory })
            }
            Err(_) => {
                (file.set_aside(&bytes)).context("it is damaged, and cannot be set aside")?;
                None
            }
        };
        Ok(())
    }

    /// Returns false, and writes nothing, if another process has written since [`Self::load`]: what
    /// it wrote may be an `--accept`, which a look that began earlier must not undo.
    pub(in crate::database::doctor) fn save(&mut self, file: &StateFile) -> Result<bool> {
        let is_saved = match &self.known {
            Some(known) => known.memory == self.memory,
            None => self.memory == Memory::default(),
        };
        if is_saved {
            return Ok(true);
        }
        fs::create_dir_all(&file.directory)?;
        let _lock = file.lock()?;
        if !self.is_known(file.read()?.as_ref()) {
            return Ok(false);
        }
        let json = to_json(&self.memory)?;
        inventory::write_text(&file.path, &json)?;
        self.known = Some(Contents {
            bytes: json.into_bytes(),
            memory: self.memory.clone(),
        });
        Ok(true)
    }

    fn is_known(&self, bytes: Option<&Vec<u8>>) -> bool {
        self.known.as_ref().map(|known| &known.bytes) == bytes
    }
}

impl StateFile {
    pub(in crate::database::doctor) fn new(directory: &Path, database: &str) -> Self {
        let name = utf8_percent_encode(database, UNSAFE_IN_NAME);
        Self {
            directory: directory.to_owned(),
            path: directory.join(format!("{name}.json")),
        }
    }

    pub(in crate::database::doctor) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(in crate::database::doctor) fn failure(&self) -> String {
        format!("cannot use the state file {}", self.path.display())
    }

    pub(in crate::database::doctor) fn note_on(&self, error: &anyhow::Error) -> Note {
        self.note(
            format!("{}: {error:#}", self.failure()),
            "It is left as it is, and a restart forgets what the watch learns. Use the release \
             that wrote it, in a directory that this user may read and write."
                .to_owned(),
        )
    }

    pub(in crate::database::doctor) fn note_on_absence(&self) -> Note {
        self.note(
            format!(
                "no state is kept in {}, so changes since the watch last looked were not checked",
                self.path.display()
            ),
            "Give the watch's own --state-dir, once it has looked at this database.".to_owned(),
        )
    }

    /// For as long as a damaged file lies beside this one.
    pub(in crate::database::doctor) fn note_on_damage(&self) -> Option<Note> {
        let aside = (1..).map(|it| self.aside(it));
        let aside = aside.take_while(|it| it.exists()).last()?;
        Some(self.note(
            format!(
                "the state file {} was damaged, and is set aside as {}",
                self.path.display(),
                aside.display()
            ),
            "Problems that only it knew of may now pass for healthy. Check the schemas, and then \
             delete it."
                .to_owned(),
        ))
    }

    fn note(&self, summary: String, remedy: String) -> Note {
        Note {
            kind: NoteKind::Unchecked,
            object: self.path.display().to_string(),
            summary,
            remedy,
        }
    }

    fn read(&self) -> Result<Option<Vec<u8>>> {
        match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            _ => inventory::read_bytes(&self.path).map(Some),
        }
    }

    /// On the directory, since a file that is replaced takes its lock with it.
    fn lock(&self) -> Result<File> {
        let directory = File::open(&self.directory)?;
        directory.lock()?;
        Ok(directory)
    }

    fn aside(&self, number: u32) -> PathBuf {
        self.path.with_extension(format!("damaged-{number}"))
    }

    fn set_aside(&self, damaged: &[u8]) -> Result<()> {
        let _lock = self.lock()?;
        if self.read()?.as_deref() == Some(damaged) {
            let free = (1..).map(|it| self.aside(it)).find(|it| !it.exists());
            fs::rename(&self.path, free.context("no name is free")?)?;
        }
        Ok(())
    }
}

fn from_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_str(&text::decode(bytes)?)?)
}

fn parse(bytes: &[u8]) -> Result<Memory> {
    let document: Document = from_json(bytes)?;
    ensure!(document.version == VERSION, "no release wrote this version");
    let mut memory = Memory {
        has_seen_backstop: document.has_seen_backstop,
        ..Memory::default()
    };
    for (name, stored) in document.schemas {
        let healthy = Inventory {
            objects: stored.objects.into_iter().collect(),
            migrations: stored.migrations,
        };
        let itself = Object::new(Class::Schema, &name, &name);
        ensure!(healthy.objects.contains_key(&itself), "a schema is empty");
        let open = stored.open;
        memory.schemas.insert(name, Remembered { healthy, open });
    }
    Ok(memory)
}

fn to_json(memory: &Memory) -> Result<String> {
    let stored = |(name, schema): (&String, &Remembered)| {
        let stored = StoredSchema {
            migrations: schema.healthy.migrations.clone(),
            open: schema.open.clone(),
            objects: schema.healthy.objects.clone().into_iter().collect(),
        };
        (name.clone(), stored)
    };
    let document = Document {
        version: VERSION,
        has_seen_backstop: memory.has_seen_backstop,
        schemas: memory.schemas.iter().map(stored).collect(),
    };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../../../tests/fixtures/state-1.json");

    #[test]
    fn a_look_that_began_before_another_process_wrote_does_not_undo_that() {
        let directory = tempfile::tempdir().unwrap();
        let file = StateFile::new(directory.path(), "../a b");
        let (mut first, mut second) = (Store::default(), Store::default());
        let accepted = parse(SAMPLE).unwrap();
        let mut stale = accepted.clone();
        stale.has_seen_backstop = !stale.has_seen_backstop;
        first.remember(accepted.clone());
        second.remember(stale);
        assert!(first.save(&file).unwrap());
        assert!(!second.save(&file).unwrap());
        second.load(&file).unwrap();
        assert_eq!(second.memory, accepted);
        assert!(directory.path().join("%2E%2E%2Fa%20b.json").exists());
    }
}
