//! The ways to Postgres that the overlay leaves open, in the stack and in the compose files that
//! it does not list. Compose reads those if they are named with `-f`, and it reads an override when
//! it is run from a subdirectory.

use super::{
    GUARD, GUARD_PORT, OVERLAY, compose, files, mentions,
    stack::{Part, Stack},
    survey::{MAIN_NAMES, OVERRIDE_NAMES, Survey},
    warn,
};
use std::{collections::BTreeSet, fmt, fs, path::Path};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Bypass {
    /// By a service of a kind that the installer reroutes.
    Routable(String),
    Other(String),
    PublishedPort,
}

impl fmt::Display for Bypass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Routable(name) | Self::Other(name) => write!(
                f,
                "{name} has a setting that leads straight to Postgres. \
                To guard it, use {GUARD}:{GUARD_PORT}."
            ),
            Self::PublishedPort => f.write_str(
                "db publishes a port. Its clients pass the proxy by, \
                and the backstop exempts supabase_admin there.",
            ),
        }
    }
}

pub(super) fn is_meant_to_be_direct(stack: &Stack, name: &str) -> bool {
    ["auth", "rest", "storage", "analytics"].contains(&name)
        || stack.part(name) == Some(Part::Realtime)
}

pub(super) fn warn_of_each(survey: &Survey, guarded: &Stack) {
    let known = in_stack(survey, guarded);
    known.iter().for_each(warn);
    for path in survey.unlisted_files() {
        let stacks = stacks_with(survey, &path);
        let found = BTreeSet::from_iter(stacks.iter().flat_map(|it| in_stack(survey, it)));
        let file = path.display();
        for bypass in found.difference(&known) {
            match bypass {
                Bypass::Routable(name) => warn(format!(
                    "with {file}, {name} goes straight to Postgres. \
                    To guard it, list that file in COMPOSE_FILE and run the installer again."
                )),
                _ => warn(format!("with {file}, {bypass}")),
            }
        }
    }
}

fn in_stack(survey: &Survey, stack: &Stack) -> BTreeSet<Bypass> {
    let mut names = mentions::of(stack, &survey.postgres.names);
    names.retain(|name| !name.starts_with(GUARD) && !is_meant_to_be_direct(stack, name));
    let by_services = names.into_iter().filter_map(|name| match stack.part(name) {
        Some(Part::Postgres) => None,
        // Its variables name the database of its own records.
        Some(Part::Supavisor) if stack.variable(name, "ROUTED_THROUGH").is_some() => None,
        Some(_) => Some(Bypass::Routable(name.to_owned())),
        None => Some(Bypass::Other(name.to_owned())),
    });
    let is_published = stack.service("db").is_some_and(|db| !db.ports.is_empty());
    let by_port = is_published.then_some(Bypass::PublishedPort);
    by_services.chain(by_port).collect()
}

fn is_in_other_project(survey: &Survey, file: &Path) -> bool {
    let below = file.parent().filter(|it| *it != survey.compose.directory);
    let mut marks = MAIN_NAMES.into_iter().chain([".env"]);
    below.is_some_and(|directory| marks.any(|name| directory.join(name).exists()))
}

/// The stacks with this Postgres that Compose makes of the file, alone or after the listed ones.
fn stacks_with(survey: &Survey, file: &Path) -> Vec<Stack> {
    let has_services = fs::read(file).is_ok_and(|it| files::mentions(&it, "services"));
    if !has_services || is_in_other_project(survey, file) {
        return Vec::new();
    }
    let whole = as_whole_project(survey, file);
    if whole.as_ref().is_some_and(|it| !is_copy(it, &survey.stack)) {
        return Vec::new();
    }
    let listed = survey.files.iter().map(|it| it.path.as_path());
    let mut options = compose::naming(listed);
    if survey.files.iter().any(|it| it.is_shared) {
        options.extend(compose::naming([OVERLAY]));
    }
    options.extend(compose::naming([file]));
    let extended = survey.compose.stack(&options);
    extended.into_iter().chain(whole).collect()
}

/// The file alone, if Compose takes it so and it has a Postgres.
fn as_whole_project(survey: &Survey, file: &Path) -> Option<Stack> {
    let directory = &survey.compose.directory;
    if OVERRIDE_NAMES.iter().any(|it| directory.join(it) == file) {
        return None;
    }
    let mut options = compose::naming([file]);
    // Not every directory's name will do for a project's.
    options.push("--project-name=unlisted".into());
    let stack = survey.compose.stack(&options).ok()?;
    let mut hosts = stack.services.keys().flat_map(|it| stack.host_names(it));
    let has_postgres = hosts.any(|it| survey.postgres.names.contains(&it));
    has_postgres.then_some(stack)
}

/// Projects' names cannot tell this, as they may come from the directory or from `-p`.
fn is_copy(other: &Stack, own: &Stack) -> bool {
    let container = |stack: &Stack| stack.service("db")?.container_name.clone();
    let is_realtime = |name: &String| other.part(name) == Some(Part::Realtime);
    match (container(other), container(own)) {
        (None, None) => other.services.keys().any(is_realtime),
        (theirs, ours) => theirs == ours,
    }
}
