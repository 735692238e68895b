//! The baseline file: the inventories of the protected schemas at a time when they were healthy.

use super::{Class, Facts, Inventory, Object};
use crate::text;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, Permissions},
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

const VERSION: u32 = 1;
const MAX_MEBIBYTES: u64 = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Baseline {
    pub schemas: BTreeMap<String, Inventory>,
}

/// What every version of the format has.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u32,
    migrations: BTreeMap<String, BTreeSet<i64>>,
    objects: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
struct Entry(Object, Facts);

impl Baseline {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        read_bytes(path)
            .and_then(|bytes| Self::parse(&text::decode(&bytes)?))
            .with_context(|| format!("cannot read the baseline {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        const DAMAGED: &str = "it is damaged, or was not written by doctor --save-baseline";
        let Header { version } = serde_json::from_str(text).context(DAMAGED)?;
        ensure!(
            version == VERSION,
            "it has format version {version}, and this release reads version {VERSION}"
        );
        let mut document: Document = serde_json::from_str(text).context(DAMAGED)?;
        let mut schemas = BTreeMap::<String, Inventory>::new();
        for Entry(object, facts) in document.objects {
            let inventory = schemas.entry(object.schema.clone()).or_default();
            inventory.objects.insert(object, facts);
        }
        ensure!(!schemas.is_empty(), "{DAMAGED}: it holds no schema");
        for (name, inventory) in &mut schemas {
            let mut classes = inventory.objects.keys().map(|object| object.class);
            ensure!(
                classes.any(|class| class == Class::Schema),
                "{DAMAGED}: it has objects of the schema {name}, but not the schema"
            );
            inventory.migrations = document.migrations.remove(name);
        }
        Ok(Self { schemas })
    }

    /// Replaces the file in one step, so that a watch never reads half of it.
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        write_text(path, &self.to_json()?)
            .with_context(|| format!("cannot write the baseline {}", path.display()))
    }

    /// JSON with one object a line, so that two baselines can be compared with `diff`.
    fn to_json(&self) -> Result<String> {
        let mut migrations = BTreeMap::new();
        let mut lines = Vec::new();
        for (name, inventory) in &self.schemas {
            migrations.extend(inventory.migrations.iter().map(|versions| (name, versions)));
            for (object, facts) in &inventory.objects {
                // This version of the format has neither.
                let facts = Facts {
                    grant_options: BTreeMap::new(),
                    source: None,
                    ..facts.clone()
                };
                let entry = Entry(object.clone(), facts);
                lines.push(serde_json::to_string(&entry)?);
            }
        }
        let migrations = serde_json::to_string(&migrations)?;
        let objects = lines.join(",\n");
        Ok(format!(
            "{{\n\"version\": {VERSION},\n\"migrations\": {migrations},\n\"objects\": [\n{objects}\n]\n}}\n"
        ))
    }
}

/// Replaces a plain file in one step.
pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    let is_replaceable = path.symlink_metadata().map_or(true, |it| it.is_file());
    if !is_replaceable {
        // A link, a pipe or a device such as /dev/stdout.
        return Ok(std::fs::write(path, text)?);
    }
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().context("it is no file")?)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let limit = MAX_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    let size = File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(
        size as u64 <= limit,
        "it is larger than {MAX_MEBIBYTES} MiB"
    );
    Ok(bytes)
}
