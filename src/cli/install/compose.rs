//! Runs Docker Compose in the stack's directory. It merges and interpolates the files, so the
//! installer reads no YAML.

use super::{stack::Stack, warn};
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use std::{
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// Compose prefers the shell's variables to those in `.env`.
const SET_ASIDE: [&str; 6] = [
    "COMPOSE_FILE",
    "COMPOSE_PATH_SEPARATOR",
    "COMPOSE_ENV_FILES",
    "COMPOSE_DISABLE_ENV_FILE",
    "GUARD_MODE",
    "GUARD_WATCH_PASSWORD",
];

pub(super) struct Compose {
    pub directory: PathBuf,
    program: &'static str,
    subcommand: Option<&'static str>,
}

impl Compose {
    pub(super) fn find(directory: PathBuf) -> Result<Self> {
        for name in SET_ASIDE.iter().filter(|name| env::var_os(name).is_some()) {
            warn(format!(
                "{name} is set in this shell, where it overrides .env. \
                Before you run Compose: unset {name}"
            ));
        }
        let spellings = [("docker", Some("compose")), ("docker-compose", None)];
        let mut candidates = spellings.into_iter().map(|(program, subcommand)| Self {
            directory: directory.clone(),
            program,
            subcommand,
        });
        candidates
            .find(|compose| output(compose.command(&[]).arg("version")).is_ok())
            .context("Docker Compose is needed to read the stack, and is not on the PATH")
    }

    /// `options` are Compose's own, such as `-f`.
    pub(super) fn command(&self, options: &[OsString]) -> Command {
        let mut command = Command::new(self.program);
        command.args(self.subcommand).args(options);
        command.current_dir(&self.directory).stdin(Stdio::null());
        for name in SET_ASIDE {
            command.env_remove(name);
        }
        command
    }

    /// What `config` prints with these flags, for every profile.
    pub(super) fn config<T: DeserializeOwned>(
        &self,
        options: &[OsString],
        flags: &[&str],
    ) -> Result<T> {
        let mut command = self.command(options);
        command.args(["--profile=*", "config", "--format=json"]);
        let printed = output(command.args(flags));
        let parsed = printed.and_then(|json| Ok(serde_json::from_str(&json)?));
        parsed.with_context(|| {
            let directory = self.directory.display();
            format!("Compose cannot read the stack in {directory}, so nothing was changed")
        })
    }

    pub(super) fn stack(&self, options: &[OsString]) -> Result<Stack> {
        self.config(options, &[])
    }
}

/// As the operator types it.
impl fmt::Display for Compose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.program)?;
        self.subcommand.iter().try_for_each(|it| write!(f, " {it}"))
    }
}

/// The options that name these compose files.
pub(super) fn naming(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<OsString> {
    let options = files.into_iter();
    let options = options.flat_map(|file| ["-f".into(), file.as_ref().into()]);
    options.collect()
}

/// For a command that prints a service's name on each line.
pub(super) fn names(command: &mut Command) -> Result<Vec<String>> {
    let printed = output(command)?;
    Ok(printed.split_whitespace().map(String::from).collect())
}

/// Standard output, of a command that must succeed.
pub(super) fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} ({})",
        errors.trim(),
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
