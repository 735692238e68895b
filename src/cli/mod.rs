//! The command line: parses it, builds each layer's settings and runs the command.

mod backstop;
mod config;
mod install;
mod setup;

use crate::{
    check,
    database::{client, doctor},
    serve::{monitor, proxy},
};
use anyhow::Result;
use clap::{ArgGroup, Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use config::Flags;
use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

/// A Postgres proxy that refuses changes to Supabase Realtime's schema
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    /// A TOML file; flags and REALTIME_GUARD_* variables override it
    #[arg(
        long,
        global = true,
        env = "REALTIME_GUARD_CONFIG",
        value_name = "FILE",
        display_order = 0
    )]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(Flags),
    /// Find, or remove, forbidden statements in SQL files
    #[command(
        after_help = "Exits 0 when clean, 1 with findings (after --fix: findings left), \
            2 on failure."
    )]
    Check(Check),
    /// Print, or apply, SQL that enforces the policy inside Postgres
    Backstop(Box<backstop::Command>),
    /// Find damage in a database's protected schemas, and gaps in their protection
    #[command(after_help = "Exits 0 when healthy, 1 with problems, 2 when it could not look.")]
    Doctor(Box<doctor::Command>),
    /// Summarise audit logs, and say whether it is safe to enforce
    Report(monitor::report::Command),
    /// Add the guard to a self-hosted Supabase under Docker Compose, or take it out
    Install(install::Command),
    /// The part of that installation that runs against the database, at each start of the stack
    #[command(subcommand)]
    Setup(Box<setup::Command>),
    /// Ask a running guard whether it is alive
    #[command(after_help = "Exits 0 if it answers within 2 s, and 1 if not.")]
    Health(monitor::health::Command),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: Shell },
}

#[derive(Args)]
#[command(group = ArgGroup::new("fixing").args(["fix", "diff"]))]
struct Check {
    #[arg(long, value_enum, default_value = "text")]
    format: check::Format,
    /// Remove the forbidden statements that hold nothing of yours; stdin is fixed to stdout
    #[arg(long)]
    fix: bool,
    /// Show what --fix would change, and write nothing
    #[arg(long, conflicts_with_all = ["fix", "format"])]
    diff: bool,
    /// With --fix or --diff: also remove your own objects, rows and grants in protected schemas
    #[arg(long, requires = "fixing")]
    unsafe_fixes: bool,
    /// Read matching files as history only: never report or fix them. May be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Files, directories of .sql files, or - for stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// `check` found forbidden statements, `doctor` problems, or `health` no guard.
const EXIT_FINDINGS: u8 = 1;
/// The command could not do its work. clap uses the same code for a wrong command line.
const EXIT_FAILURE: u8 = 2;

pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| client::hide_urls(error).exit());
    run(cli).unwrap_or_else(|error| {
        print_error(&error);
        ExitCode::from(EXIT_FAILURE)
    })
}

fn print_error(error: &anyhow::Error) {
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
}

fn run(cli: Cli) -> Result<ExitCode> {
    let file = cli.config.as_deref();
    match cli.command {
        Command::Serve(flags) => serve(&flags, file),
        Command::Check(check) => check.run(file),
        Command::Backstop(backstop) => backstop.run(file).map(|()| ExitCode::SUCCESS),
        Command::Doctor(doctor) => run_doctor(*doctor, file),
        Command::Report(report) => {
            report.run(&config::read(file)?.policy_with_warnings()?)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Install(install) => install.run().map(|()| ExitCode::SUCCESS),
        Command::Setup(setup) => setup.run(file).map(|()| ExitCode::SUCCESS),
        Command::Health(health) => Ok(exit_code(health.run().inspect_err(print_error).is_ok())),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: Shell) -> Result<ExitCode> {
    // Into memory first, because clap_complete panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Cli::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    // For bash, clap_complete 4.6 spells the name's hyphen in two ways, so no subcommand matches.
    let script = String::from_utf8(script)?.replace("realtime__subcmd__guard", "realtime__guard");
    std::io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn exit_code(is_clean: bool) -> ExitCode {
    if is_clean {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(EXIT_FINDINGS)
    }
}

fn serve(flags: &Flags, file: Option<&Path>) -> Result<ExitCode> {
    proxy::serve(|| flags.settings(&config::read(file)?))?;
    Ok(ExitCode::SUCCESS)
}

fn run_doctor(mut doctor: doctor::Command, file: Option<&Path>) -> Result<ExitCode> {
    let config = config::read(file)?;
    // Accepting hides problems, so only a flag takes it beyond the URL's database.
    if !doctor.accept {
        doctor.databases = doctor.databases.or(config.setting("databases")?);
    }
    doctor.baseline = doctor.baseline.or(config.setting("baseline")?);
    doctor.state_dir = doctor.state_dir.or(config.setting("state_dir")?);
    doctor.require_backstop |= config.setting("require_backstop")?.unwrap_or(false);
    doctor.routed = doctor.routed.or(config.setting("routed")?);
    doctor.mode = config.mode()?;
    doctor
        .run(config.policy_with_warnings()?, file)
        .map(exit_code)
}

impl Check {
    fn run(self, file: Option<&Path>) -> Result<ExitCode> {
        let options = config::read(file)?;
        let exclusions = [
            check::Exclusion::new(Path::new(""), &self.exclude)?,
            check::Exclusion::new(config::directory(file), &options.exclude)?,
        ];
        let policy = options.policy_with_warnings()?.into();
        let reach = if self.unsafe_fixes {
            check::Fix::Unsafe
        } else {
            check::Fix::Safe
        };
        check::run(
            policy,
            &self.paths,
            &exclusions,
            self.action(),
            reach,
            self.format,
        )
        .map(exit_code)
    }

    fn action(&self) -> check::Action {
        if self.fix {
            check::Action::Fix
        } else if self.diff {
            check::Action::Diff
        } else {
            check::Action::Report
        }
    }
}
