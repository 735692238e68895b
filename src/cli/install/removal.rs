//! `install --remove`: the guard goes out of the database, the files and the containers, in an
//! order that leaves a working stack wherever it fails. Running it again does the rest.

use super::{
    BACKSTOP_JOB, CONFIG, GUARD, OVERLAY, OWN_SERVICES, ROUTING_SCRIPT, compose,
    files::{self, Edits},
    mentions,
    overlay::{Overlay, SUPAVISOR_DATABASE, Source},
    routes::Routes,
    say,
    stack::Part,
    survey::Survey,
    warn,
};
use crate::cli::setup::TENANTS_MOVED_BACK;
use anyhow::{Context, Result};
use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

pub(super) fn remove(survey: &Survey, checkout: &Path) -> Result<()> {
    let compose = &survey.compose;
    ensure_valid_without_guard(survey)?;
    let was_installed = survey.dotenv.has_guard() || compose.directory.join(OVERLAY).exists();
    for name in mentions::of(&survey.stack, &[GUARD.to_owned()]) {
        warn(format!(
            "{name} has a setting of yours that leads to the guard. Point it at Postgres."
        ));
    }
    let routes = Routes::find(&survey.stack, &survey.postgres);
    let removal = Removal::new(survey, &routes, checkout)?;
    let running = match removal.running_services() {
        Ok(running) => running,
        Err(cause) => {
            remove_from_files(survey)?;
            return say(format!(
                "The guard is out of the stack's files, but the database was not reached: {cause:#}
If the guard was ever started, the backstop and Supavisor's route to the guard are still there.
To take them out, start Postgres with \"{compose} up -d db\", and run this command again."
            ));
        }
    };
    let report = removal.remove_from_database()?;
    say(report.trim_end())?;
    remove_from_files(survey)?;

    let mut routed = routes.routed;
    routed.retain(|route| running.contains(&route.service));
    if !routed.is_empty() {
        let services = routed.iter().map(|route| &route.service);
        run(compose
            .command(&[])
            .args(["up", "-d", "--no-deps"])
            .args(services))?;
    }
    // One that was just replaced has no tenant in its cache.
    if !was_installed && report.contains(TENANTS_MOVED_BACK) {
        for route in routed.iter().filter(|it| it.part == Part::Supavisor) {
            run(compose.command(&[]).args(["restart", &route.service]))?;
        }
    }
    run(removal
        .command()
        .args(["rm", "--stop", "--force"])
        .args(OWN_SERVICES))?;
    say("The guard is out of the stack. \
        The audit log stays in the Docker volume whose name ends in realtime-guard-audit.")
}

/// What the operator has added to the guard's services would be left without an image.
fn ensure_valid_without_guard(survey: &Survey) -> Result<()> {
    let outcome = survey.compose.stack(&survey.options).map(drop);
    let mut files = survey.files.iter();
    match files.find(|file| files::mentions(&file.own, GUARD)) {
        None => outcome,
        Some(file) => outcome.with_context(|| {
            let path = file.path.display();
            format!("delete what {path} says of {GUARD} and its jobs, and run this again")
        }),
    }
}

/// The stack with the guard's services and no route, whatever its files have of them.
struct Removal<'a> {
    survey: &'a Survey,
    options: Vec<std::ffi::OsString>,
}

impl<'a> Removal<'a> {
    fn new(survey: &'a Survey, routes: &Routes, checkout: &Path) -> Result<Self> {
        let overlay = Overlay {
            routes: Vec::new(),
            // So that Compose knows the service of a Supavisor that has gone since.
            supavisor_database: Some(SUPAVISOR_DATABASE.into()),
            ..Overlay::of(survey, routes, Source::checkout(checkout))
        };
        let file = survey.scratch.path().join(OVERLAY);
        fs::write(&file, overlay.to_string())?;
        let options = [survey.options.clone(), compose::naming([file])].concat();
        Ok(Self { survey, options })
    }

    fn command(&self) -> Command {
        let mut command = self.survey.compose.command(&self.options);
        command.env("GUARD_WATCH_PASSWORD", "unused");
        command
    }

    /// Fails unless Postgres is among them, or runs elsewhere.
    fn running_services(&self) -> Result<Vec<String>> {
        let mut listing = self.command();
        let running = compose::names(listing.args(["ps", "--services", "--status=running"]))?;
        let is_up = !self.survey.stack.is_enabled("db") || running.iter().any(|it| it == "db");
        is_up.then_some(running).context("db is not running")
    }

    /// Gives what the job printed.
    fn remove_from_database(&self) -> Result<String> {
        let failure = "the guard is still in the database, and the files are as they were";
        run(self.command().args(["build", GUARD])).context(failure)?;
        let mut command = self.command();
        command.args(["run", "--rm", "--no-deps", "-T", BACKSTOP_JOB]);
        command.args(["setup", "remove"]);
        compose::output(&mut command).context(failure)
    }
}

/// Shows Compose's progress. The guard's containers are orphans until they are removed.
fn run(command: &mut Command) -> Result<()> {
    command.env("COMPOSE_IGNORE_ORPHANS", "true");
    let printed = compose::output(command.stderr(Stdio::inherit()));
    printed.map(drop).context("Compose failed")
}

fn remove_from_files(survey: &Survey) -> Result<()> {
    let directory = &survey.compose.directory;
    let mut edits = Edits::default();
    if survey.dotenv.has_guard() {
        edits.write(&directory.join(".env"), &survey.dotenv.without_guard())?;
    }
    let listed = survey.files.iter().filter(|file| !file.is_shared);
    let listed = listed.map(|file| file.path.clone());
    // A file that was once in the list still has its lines.
    for path in listed.chain(survey.unlisted_files()) {
        if let Ok(content) = fs::read(&path) {
            edits.write(&path, &files::own(&content))?;
        }
    }
    edits.delete_generated(&directory.join(OVERLAY))?;
    edits.delete_generated(&directory.join(ROUTING_SCRIPT))?;
    let config = directory.join(CONFIG);
    if files::is_provided_config(&config) {
        edits.delete(&config)?;
    }
    edits.keep()?;
    let home = directory.join(GUARD);
    if home.exists() && fs::remove_dir(&home).is_err() {
        say(format!(
            "Kept {}, which holds files of yours.",
            home.display()
        ))?;
    }
    Ok(())
}
