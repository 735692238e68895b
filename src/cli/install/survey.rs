//! The stack as the operator's own files make it. Compose reads copies of them that lack the
//! installer's lines, so an overlay that no longer fits stands in nobody's way.

use super::{
    OVERLAY, OWN_SERVICES,
    compose::{self, Compose},
    dotenv::DotEnv,
    files,
    routes::Postgres,
    stack::Stack,
};
use anyhow::{Context, Result, ensure};
use serde_json::{Map, json};
use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};
use tempfile::TempDir;
use walkdir::WalkDir;

/// Without COMPOSE_FILE, Compose reads the first of each list that exists.
pub(super) const MAIN_NAMES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
];
pub(super) const OVERRIDE_NAMES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];

const PROBED: [&str; 5] = [
    "COMPOSE_FILE",
    "COMPOSE_PATH_SEPARATOR",
    "POSTGRES_HOST",
    "POSTGRES_PORT",
    "POSTGRES_DB",
];

pub(super) struct Survey {
    pub compose: Compose,
    pub dotenv: DotEnv,
    pub files: Vec<ComposeFile>,
    /// A value for COMPOSE_FILE, after the operator's lines, that changes nothing.
    pub present_files: String,
    pub stack: Stack,
    pub postgres: Postgres,
    /// The options with which Compose reads the copies.
    pub options: Vec<OsString>,
    /// Where the copies are. Only this user may read it.
    pub scratch: TempDir,
}

pub(super) struct ComposeFile {
    pub path: PathBuf,
    /// Without the installer's lines.
    pub own: Vec<u8>,
    /// Whether other stacks may use it too.
    pub is_shared: bool,
}

impl Survey {
    pub(super) fn of(compose: Compose) -> Result<Self> {
        let directory = &compose.directory;
        let dotenv = DotEnv::read(directory)?;
        let scratch = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let own_env = scratch.path().join("env");
        fs::write(&own_env, dotenv.without_lists())?;
        let mut options: Vec<OsString> = vec![
            "--project-directory".into(),
            directory.into(),
            "--env-file".into(),
            own_env.into(),
        ];

        let probe = probe(&compose, &options, scratch.path())?;
        // Compose prints each dollar sign doubled.
        let variable = |name| Some(probe.variable("probe", name)?.replace("$$", "$"));
        let separator = variable("COMPOSE_PATH_SEPARATOR").unwrap_or(":".into());
        let (names, present_files) = match variable("COMPOSE_FILE") {
            Some(names) => (names, "${COMPOSE_FILE}".to_owned()),
            None => {
                let names = default_names(directory)?.join(&separator);
                (names.clone(), names)
            }
        };
        let files = names.split(&separator);
        let files = files.map(|name| ComposeFile::read(directory, name));
        let files = files.collect::<Result<Vec<_>>>()?;
        // Compose starts relative paths from the directory of the first file.
        ensure!(
            files
                .first()
                .and_then(|it| it.path.parent()?.canonicalize().ok())
                == Some(directory.clone()),
            "the first file in COMPOSE_FILE must be in {}, beside .env",
            directory.display()
        );
        for (index, file) in files.iter().enumerate() {
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            let copy = scratch.path().join(format!("{index}-{name}"));
            fs::write(&copy, &file.own)?;
            options.extend(compose::naming([copy]));
        }

        let stack = read_stack(&compose, &options, scratch.path())?;
        let required = |name| variable(name).with_context(|| format!(".env does not set {name}"));
        let host = required("POSTGRES_HOST")?;
        ensure!(
            host != super::GUARD,
            "POSTGRES_HOST in .env must name Postgres itself, not the guard"
        );
        let postgres = Postgres {
            names: [vec![host], stack.host_names("db")].concat(),
            port: required("POSTGRES_PORT")?,
            database: required("POSTGRES_DB")?,
        };
        Ok(Self {
            compose,
            dotenv,
            files,
            present_files,
            stack,
            postgres,
            options,
            scratch,
        })
    }

    /// The stack's own YAML files, in its directory and one below, that COMPOSE_FILE does not name.
    pub(super) fn unlisted_files(&self) -> Vec<PathBuf> {
        let directory = &self.compose.directory;
        let listed = self.files.iter().map(|file| file.path.clone());
        let listed = listed.chain([directory.join(OVERLAY)]);
        let listed = Vec::from_iter(listed.filter_map(|path| path.canonicalize().ok()));
        let nearby = WalkDir::new(directory).max_depth(2).sort_by_file_name();
        let nearby = nearby.into_iter().flatten().map(|it| it.into_path());
        nearby
            .filter(|it| it.extension().is_some_and(|it| it == "yml" || it == "yaml"))
            .filter(|it| it.canonicalize().is_ok_and(|it| !listed.contains(&it)))
            .filter(|it| !is_shared(directory, it))
            .collect()
    }
}

/// Whether the file, or what it links to, is outside this directory or in that of another guard.
fn is_shared(directory: &Path, file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else {
        return true;
    };
    let mut between = file.ancestors().take_while(|it| *it != directory);
    !file.starts_with(directory) || between.any(|it| it.join(OVERLAY).exists())
}

/// A service that only shows what Compose makes of some variables.
fn probe(compose: &Compose, options: &[OsString], scratch: &Path) -> Result<Stack> {
    let variables = PROBED.map(|name| (name.to_owned(), json!(format!("${{{name}:-}}"))));
    let service = json!({"image": "none", "environment": Map::from_iter(variables)});
    let file = scratch.join("probe.yml");
    let project = json!({"name": "probe", "services": {"probe": service}});
    fs::write(&file, project.to_string())?;
    compose.stack(&[options, &compose::naming([file])].concat())
}

fn default_names(directory: &Path) -> Result<Vec<&'static str>> {
    let first =
        |names: [&'static str; 4]| names.into_iter().find(|it| directory.join(it).is_file());
    let main = first(MAIN_NAMES)
        .with_context(|| format!("{} has no docker-compose.yml", directory.display()))?;
    Ok([main].into_iter().chain(first(OVERRIDE_NAMES)).collect())
}

/// The operator's files may add to the guard's services, which are incomplete without the overlay,
/// or depend on them.
fn read_stack(compose: &Compose, options: &[OsString], scratch: &Path) -> Result<Stack> {
    let mut stack: Stack = compose.config(options, &["--no-consistency"])?;
    let stubs = scratch.join("stubs.yml");
    let services = Map::from_iter(OWN_SERVICES.map(|name| (name.to_owned(), json!({}))));
    fs::write(&stubs, json!({"services": services}).to_string())?;
    let mut listing = compose.command(&[options, &compose::naming([stubs])].concat());
    let enabled = compose::names(listing.args(["config", "--no-consistency", "--services"]))?;
    for (name, service) in &mut stack.services {
        service.is_disabled = !enabled.contains(name);
    }
    // Where Compose cannot print this, no URL is rewritten, and each gets a warning.
    let written = compose.config(options, &["--no-consistency", "--no-interpolate"]);
    stack.learn_as_written(&written.unwrap_or_default());
    Ok(stack)
}

impl ComposeFile {
    fn read(directory: &Path, name: &str) -> Result<Self> {
        let path = directory.join(name);
        let own = files::own(&files::read(&path)?);
        ensure!(
            !files::mentions(&own, OVERLAY),
            "{name} names {OVERLAY}, or the installer's lines in it were edited. Delete those lines."
        );
        Ok(Self {
            is_shared: is_shared(directory, &path),
            path,
            own,
        })
    }
}
