//! The command `install`, which adds the guard to a self-hosted Supabase under Compose.
//!
//! All that it adds is in one compose file, the *overlay*. Two things bring that in, and each holds
//! where the other does not: a line in `.env` outlasts a replaced compose file, and an `include`
//! at the end of each compose file holds when Compose is run with `-f` or from a subdirectory.

mod bypasses;
mod compose;
mod dotenv;
mod files;
mod mentions;
mod overlay;
mod platform;
mod removal;
mod routes;
mod stack;
mod survey;

use crate::policy::{Mode, backstop::WATCH_LOGIN};
use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use compose::Compose;
use files::Edits;
use overlay::{Overlay, Source};
use platform::Platform;
use routes::Routes;
use stack::Stack;
use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, Write},
    path::{Path, PathBuf},
};
use survey::Survey;

pub(super) const GUARD: &str = "realtime-guard";
pub(super) const GUARD_PORT: u16 = 6433;
const SETTINGS_JOB: &str = "realtime-guard-settings";
const BACKSTOP_JOB: &str = "realtime-guard-backstop";
const SUPAVISOR_JOB: &str = "realtime-guard-supavisor";
const OWN_SERVICES: [&str; 4] = [GUARD, SETTINGS_JOB, BACKSTOP_JOB, SUPAVISOR_JOB];

const OVERLAY: &str = "docker-compose.realtime-guard.yml";
const CONFIG: &str = "realtime-guard/realtime-guard.toml";
/// Part of format 1 only.
const ROUTING_SCRIPT: &str = "realtime-guard/route-supavisor.sql";

#[derive(Args)]
pub(super) struct Command {
    /// Take the guard out of the stack's files and, if the stack is running, out of its database
    #[arg(long)]
    remove: bool,
    /// Change nothing, and print what to paste where a platform owns the files
    #[arg(long, value_enum, conflicts_with_all = ["remove", "directory"])]
    platform: Option<Platform>,
    /// The checkout of realtime-guard that the stack builds its image from
    #[arg(long, value_name = "DIR", default_value = ".")]
    checkout: PathBuf,
    /// The directory of Supabase's docker-compose.yml and .env
    #[arg(value_name = "DIR", required_unless_present = "platform")]
    directory: Option<PathBuf>,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        if let Some(platform) = self.platform {
            return say(platform.recipe()?);
        }
        let named = self.directory.unwrap_or_default();
        let directory = named.canonicalize().ok().filter(|it| it.is_dir());
        let directory =
            directory.with_context(|| format!("{} is not a directory", named.display()))?;
        if let Some(platform) = Platform::of(&directory).filter(|_| !self.remove) {
            say(platform.recipe()?)?;
            anyhow::bail!("{platform} owns the files of this stack, so nothing was changed");
        }
        let checkout = self.checkout.canonicalize().unwrap_or(self.checkout);
        ensure!(
            checkout.join("deploy/Dockerfile").is_file(),
            "{} is not a checkout of realtime-guard; name one with --checkout",
            checkout.display()
        );
        let survey = Survey::of(Compose::find(directory)?)?;
        if self.remove {
            removal::remove(&survey, &checkout)
        } else {
            install(&survey, &checkout)
        }
    }
}

fn install(survey: &Survey, checkout: &Path) -> Result<()> {
    ensure!(
        survey.dotenv.tells_mode() || !survey.compose.directory.join(OVERLAY).exists(),
        "the stack has the guard, but .env has lost its lines. Add GUARD_MODE=audit or \
        GUARD_MODE=enforce to it, and run this again."
    );
    let routes = Routes::find(&survey.stack, &survey.postgres);
    routes.warnings.iter().for_each(warn);
    ensure!(
        !routes.routed.is_empty(),
        "the stack in {} has no Studio, postgres-meta, Edge Functions or pooler to guard",
        survey.compose.directory.display()
    );
    let overlay = Overlay {
        has_config: true,
        ..Overlay::of(survey, &routes, Source::checkout(checkout))
    };
    let edits = write_files(survey, &overlay)?;
    let (guarded, mode) = verify(survey, &routes)?;
    edits.keep()?;
    bypasses::warn_of_each(survey, &guarded);
    warn_of_overridden_settings(survey, &guarded);
    report(survey, &routes, &guarded, mode)
}

/// The stack's own files come last, since they put the others in force.
fn write_files(survey: &Survey, overlay: &Overlay) -> Result<Edits> {
    let directory = &survey.compose.directory;
    let mut edits = Edits::default();
    edits.provide(
        &directory.join(CONFIG),
        include_bytes!("realtime-guard.toml"),
    )?;
    edits.generate(&directory.join(OVERLAY), &overlay.to_string())?;
    edits.delete_generated(&directory.join(ROUTING_SCRIPT))?;
    for file in &survey.files {
        if file.is_shared {
            warn(format!(
                "{} is outside the stack's directory or in another stack's, and is left as it is. \
                With -f, end the list with -f {OVERLAY}.",
                file.path.display()
            ));
        } else {
            edits.write(&file.path, &files::with_include(&file.own))?;
        }
    }
    // A guard that the stack already has keeps its mode.
    let mode = survey.stack.variable(GUARD, "REALTIME_GUARD_MODE");
    let dotenv = survey.dotenv.with_guard(&dotenv::Additions {
        mode: mode.unwrap_or("audit"),
        watch_password: &new_password()?,
        present_files: &survey.present_files,
    });
    edits.write(&directory.join(".env"), &dotenv)?;
    Ok(edits)
}

/// Asks Compose what it makes of the files, both by `.env` and when they are named with `-f`.
fn verify(survey: &Survey, routes: &Routes) -> Result<(Stack, Mode)> {
    let guarded = survey.compose.stack(&[])?;
    let mut readings = vec![Cow::Borrowed(&guarded)];
    if survey.files.iter().all(|file| !file.is_shared) {
        let named = compose::naming(survey.files.iter().map(|file| &file.path));
        readings.push(Cow::Owned(survey.compose.stack(&named)?));
    }
    ensure!(
        readings.iter().all(|stack| routes.hold_in(stack)),
        "Compose does not take the routes from {OVERLAY}, so nothing was changed. \
        It must be version 2.26 or later."
    );
    let mode = guarded.variable(BACKSTOP_JOB, "REALTIME_GUARD_MODE");
    let mode = mode.and_then(|mode| Mode::from_str(mode, true).ok());
    let mode = mode.context("GUARD_MODE in .env must be audit or enforce")?;
    Ok((guarded, mode))
}

fn warn_of_overridden_settings(survey: &Survey, guarded: &Stack) {
    for name in OWN_SERVICES {
        let Some((own, merged)) = survey.stack.service(name).zip(guarded.service(name)) else {
            continue;
        };
        for key in own.overridden_in(merged) {
            warn(format!(
                "your {key} for {name} has no effect, as {OVERLAY} sets it. \
                The guard's settings go in .env and {CONFIG}."
            ));
        }
    }
}

fn report(survey: &Survey, routes: &Routes, guarded: &Stack, mode: Mode) -> Result<()> {
    let routed = Vec::from_iter(routes.routed.iter().map(|route| route.service.as_str()));
    let mut direct = mentions::of(guarded, &survey.postgres.names);
    direct.retain(|name| bypasses::is_meant_to_be_direct(guarded, name));
    if direct.is_empty() {
        direct.push("none");
    }
    let mut jobs = vec![BACKSTOP_JOB, SUPAVISOR_JOB];
    jobs.retain(|job| guarded.service(job).is_some());
    // Through the guard, doctor can tell the guard's sessions from those that pass it by.
    let url = format!(
        "postgres://{WATCH_LOGIN}@{GUARD}:{GUARD_PORT}/{}",
        survey.postgres.database
    );
    let compose = &survey.compose;
    say(format!(
        "The guard is in the stack's files, in {mode} mode.
Through the guard: {routed}
Straight to Postgres, where the backstop is: {direct}

Start it, read what the set-up reports, and check the database:

  cd {directory}
  {compose} up -d --build
  {compose} logs {jobs}
  {compose} exec {GUARD} realtime-guard doctor --database-url {url}

After changing GUARD_MODE in .env, or {CONFIG}, run \"{compose} up -d\".
Run this installer again after changing or replacing the stack's compose files.",
        routed = routed.join(" "),
        direct = direct.join(" "),
        directory = shlex::try_quote(&compose.directory.to_string_lossy())?,
        jobs = jobs.join(" "),
        url = shlex::try_quote(&url)?,
    ))
}

fn new_password() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

fn say(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {text}");
}
