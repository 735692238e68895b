//! The ways to Postgres that the overlay leaves open, in the stack and in the compose files that
//! it does not list. Compose reads those if they are named with `-f`, and it reads an override when
//! it is run from a subdirectory.

use super::{
    GUARD, GUARD_PORT, OVERLAY, compose,
    files::{self, Edits},
    mentions,
    stack::{Part, Stack},
    survey::{MAIN_NAMES, Survey},
    warn,
};
use anyhow::Result;
use std::{collections::BTreeSet, fmt, fs, path::Path};

/// The service that Compose names when the overlay stops it.
const STOPPER: &str = "run-the-realtime-guard-installer-again";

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

/// Warns of each, and has Compose refuse an unlisted file that would undo or lack a route.
pub(super) fn warn_and_stop(survey: &Survey, guarded: &Stack, edits: &mut Edits) -> Result<()> {
    let known = in_stack(survey, guarded);
    known.iter().for_each(warn);
    for path in survey.unlisted_files() {
        let content = files::without_stop(&fs::read(&path).unwrap_or_default());
        if !files::mentions(&content, "services") || is_in_other_project(survey, &path) {
            continue;
        }
        edits.write(&path, &content)?;
        let stacks = stacks_with(survey, &path).filter(|it| it.name == guarded.name);
        let found = BTreeSet::from_iter(stacks.flat_map(|it| in_stack(survey, &it)));
        let added = Vec::from_iter(found.difference(&known));
        let name = path.display();
        for bypass in &added {
            warn(format!("with {name}, {bypass}"));
        }
        if added.iter().any(|it| matches!(it, Bypass::Routable(_))) {
            edits.write(&path, &files::with_stop(&content))?;
            // One of the stack's files may include it.
            if survey.compose.stack(&[]).is_err() {
                edits.write(&path, &content)?;
                continue;
            }
            warn(format!(
                "Compose now refuses {name}. To use it, list it in COMPOSE_FILE or mend that \
                setting, and run this again."
            ));
        }
    }
    Ok(())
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

/// What Compose makes of the file after the stack's own, and alone, where it takes it.
fn stacks_with(survey: &Survey, file: &Path) -> impl Iterator<Item = Stack> {
    let listed = survey.files.iter().map(|it| it.path.as_path());
    let mut options = compose::naming(listed);
    if survey.files.iter().any(|it| it.is_shared) {
        options.extend(compose::naming([OVERLAY]));
    }
    options.extend(compose::naming([file]));
    let after = survey.compose.stack(&options);
    let alone = survey.compose.stack(&compose::naming([file]));
    if let Err(error) = &after {
        let cause = error.root_cause().to_string();
        if !cause.contains(STOPPER) {
            warn(format!("{} was not checked: {cause}", file.display()));
        }
    }
    after.into_iter().chain(alone)
}
