//! The TOML file: the policy, and settings that feed the same parser as their flags.

mod doubts;
mod flags;
mod schemas;
mod setting;
mod values;

use crate::{database::client, policy::Policy, serve::options::Options, text};
use anyhow::{Result, anyhow};
use clap::CommandFactory;
pub(super) use flags::Flags;
use schemas::SchemaOptions;
use serde::Deserialize;
use setting::{Mistake, Setting};
use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};
use toml::de::{DeTable, Deserializer};
use values::Name;

/// The keys that have no flag, which are the fields of [`File`].
const POLICY_KEYS: [&str; 3] = ["exclude", "executors", "schemas"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    /// The globs of the files that `check` reads as history only.
    pub exclude: Vec<String>,
    executors: Option<Vec<String>>,
    schemas: BTreeMap<Name, SchemaOptions>,
    #[serde(skip)]
    settings: Vec<Setting>,
    #[serde(skip)]
    path: Option<PathBuf>,
}

impl File {
    /// For a command that has no log, and so warns on standard error.
    pub(super) fn policy_with_warnings(&self) -> Result<Policy> {
        let policy = self.policy();
        for warning in doubts::of(&policy) {
            writeln!(io::stderr(), "warning: {warning}")?;
        }
        Ok(policy)
    }
}

/// Relative paths in the file start from its directory.
pub(super) fn read(path: Option<&Path>) -> Result<File> {
    let Some(path) = path else {
        return Ok(File::default());
    };
    let text = text::read(path)?;
    let file = parse(&text, directory(Some(path)));
    let mut file = file.map_err(|mistake| locate(&mistake, path, &text))?;
    file.path = Some(path.to_owned());
    Ok(file)
}

/// Where the relative paths in a config file start from.
pub(super) fn directory(file: Option<&Path>) -> &Path {
    file.and_then(Path::parent).unwrap_or(Path::new(""))
}

fn parse(text: &str, directory: &Path) -> Result<File, Mistake> {
    let table = DeTable::parse(text)?;
    let command = Options::command();
    let mut settings = Vec::new();
    for (key, value) in table.get_ref() {
        let name: &str = key.get_ref();
        if let Some(flag) = command.get_arguments().find(|flag| flag.get_id() == name) {
            settings.push(Setting::from_toml(flag, value, directory)?);
        } else if !POLICY_KEYS.contains(&name) {
            let cause = format!("unknown field `{name}`; `serve --help` lists the settings");
            return Err(Mistake::at(key, cause));
        }
    }
    let file = File::deserialize(Deserializer::from(table))?;
    Ok(File { settings, ..file })
}

/// An error with its file, its line's number and that line, unless it may hold a secret.
fn locate(mistake: &Mistake, path: &Path, text: &str) -> anyhow::Error {
    let before = text.get(..mistake.offset).unwrap_or_default();
    let lines_before = before.matches('\n').count();
    let line = text.lines().nth(lines_before).unwrap_or_default().trim();
    let number = lines_before + 1;
    let cause = format!("{}:{number}: {}", path.display(), mistake.cause);
    let command = Options::command();
    let mut secrets = command
        .get_arguments()
        .filter(|flag| setting::is_secret(flag));
    if secrets.any(|flag| line.contains(flag.get_id().as_str())) || client::may_hold_password(line)
    {
        return anyhow!(cause);
    }
    anyhow!("{cause}\n  {line:.200}")
}
