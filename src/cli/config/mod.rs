//! Flags, environment and the TOML file, turned into the other layers' own settings.

mod defaults;
mod flags;
mod options;
mod schemas;
mod settings;
mod url_text;
mod values;

use crate::database::client;
use anyhow::{Context, Result, anyhow};
pub(crate) use flags::Flags;
pub(crate) use options::Options;
pub(crate) use settings::settings;
use std::path::Path;
pub(crate) use values::parse_name;

/// The options in a config file. Relative paths in it start from its directory.
pub(crate) fn read(path: Option<&Path>) -> Result<Options> {
    let Some(path) = path else {
        return Ok(Options::default());
    };
    let text = read_text(path)?;
    let mut options: Options =
        toml::from_str(&text).map_err(|error| locate(&error, path, &text))?;
    let directory = directory(Some(path));
    for file in options.files() {
        if file != Path::new("-") {
            *file = directory.join(&file);
        }
    }
    Ok(options)
}

/// Where the relative paths in a config file start from.
pub(crate) fn directory(file: Option<&Path>) -> &Path {
    file.and_then(Path::parent).unwrap_or(Path::new(""))
}

/// An error with its file, its line's number and that line, unless it may hold a password.
fn locate(error: &toml::de::Error, path: &Path, text: &str) -> anyhow::Error {
    let offset = error.span().map_or(0, |span| span.start);
    let lines_before = text.get(..offset).unwrap_or_default().matches('\n').count();
    let line = text.lines().nth(lines_before).unwrap_or_default().trim();
    let number = lines_before + 1;
    let message = error.message().trim_end();
    let cause = format!("{}:{number}: {message}", path.display());
    if line.contains("database_url") || client::may_hold_password(line) {
        return anyhow!(cause);
    }
    anyhow!("{cause}\n  {line:.200}")
}

/// A small text file as people save it: UTF-8, or UTF-16, with or without a byte order mark.
fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    crate::text::decode(&bytes).with_context(|| format!("cannot read {}", path.display()))
}
