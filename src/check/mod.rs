//! `realtime-guard check`: the proxy's policy and findings for SQL files, with no database.
//!
//! [`paths`] finds each [`source`], [`script`] reads it as psql would, and [`judge`] gives each
//! statement its findings, less those that [`ignore`] and [`exclude`] silence. [`fix`] removes what
//! it can, and [`report`] writes the outcome.

mod exclude;
mod fix;
mod ignore;
mod judge;
mod paths;
mod report;
mod script;
mod source;

use crate::policy::Policy;
use crate::text::{counted, printable};
use anyhow::{Context, Result, bail};
pub(crate) use exclude::Exclusion;
pub(crate) use fix::Fix;
use fix::{Edits, Triage};
pub(crate) use report::Format;
use report::{Diagnostic, Outcome, Reporter};
use script::Item;
use source::{Failure, Source};
use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    sync::Arc,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Report,
    Fix,
    Diff,
}

/// Says whether the files are clean, or with [`Action::Fix`] whether they are now. Fixes are
/// applied, or shown, up to `reach`.
pub(crate) fn run(
    policy: Arc<Policy>,
    paths: &[PathBuf],
    exclusions: &[Exclusion],
    action: Action,
    reach: Fix,
    format: Format,
) -> Result<bool> {
    let found = paths::find(paths, exclusions);
    for warning in &found.warnings {
        writeln!(io::stderr(), "warning: {}", printable(warning))?;
    }
    let mut changed = Vec::new();
    let result = check(&policy, found, action, reach, format, &mut changed);
    if changed.is_empty() {
        return result;
    }
    result.with_context(|| {
        format!(
            "--fix has already changed {}",
            printable(&changed.join(", "))
        )
    })
}

/// Adds the name of each file that it replaces to `changed`.
fn check(
    policy: &Arc<Policy>,
    found: paths::Found,
    action: Action,
    reach: Fix,
    format: Format,
    changed: &mut Vec<String>,
) -> Result<bool> {
    let paths::Found {
        mut sources,
        mut failures,
        ..
    } = found;
    let mut reporter = Reporter::new(format, report_stream(action, &sources))?;
    let mut plans = Vec::new();
    if action == Action::Report {
        sources.iter_mut().try_for_each(Source::keep_short_stdin)?;
    }
    if action != Action::Report && failures.is_empty() {
        plans =
            set_aside(fix::plan(policy, &mut sources, reach), &mut failures)?.unwrap_or_default();
    }
    // A file that cannot be read may hold what makes a removal unsafe, so then nothing is fixed.
    let action_taken = if failures.is_empty() {
        action
    } else {
        Action::Report
    };
    if action_taken == Action::Fix {
        fix::apply(&mut sources, &plans, changed)?;
        for diagnostic in plans.iter().flat_map(Edits::diagnostics) {
            reporter.write(diagnostic, Outcome::Removed)?;
        }
        // The files now read as fixed.
        plans.clear();
    }
    let outcome = match action_taken {
        Action::Report => Outcome::Found,
        Action::Fix | Action::Diff => Outcome::Left(reach),
    };
    let mut triage = Triage::new(policy);
    let no_cuts = Edits::default();
    for (index, source) in sources.iter().enumerate() {
        let plan = plans.get(index).unwrap_or(&no_cuts);
        if action_taken == Action::Diff {
            fix::diff(source, plan, &mut BufWriter::new(io::stdout().lock()))?;
            reporter.count_removable(plan.diagnostics().count());
        }
        let reported = report(&mut triage, source, plan, outcome, &mut reporter);
        if set_aside(reported, &mut failures)?.is_some() {
            reporter.count_file(source);
        }
    }
    let is_clean = reporter.finish(action_taken, &failures)?;
    if failures.is_empty() {
        return Ok(is_clean);
    }
    for failure in &failures {
        writeln!(io::stderr(), "error: {}", printable(&failure.to_string()))?;
    }
    let consequence = if action == action_taken {
        ""
    } else {
        ", so --fix changes nothing"
    };
    bail!(
        "could not check {}{consequence}",
        counted(failures.len(), "file")
    )
}

/// Keeps one file's failure for the end of the run, and passes any other error on.
fn set_aside<T>(result: Result<T>, failures: &mut Vec<Failure>) -> Result<Option<T>> {
    let failure = match result {
        Ok(value) => return Ok(Some(value)),
        Err(error) => error.downcast::<Failure>()?,
    };
    // Planning and reporting both read the file.
    if !failures.contains(&failure) {
        failures.push(failure);
    }
    Ok(None)
}

/// Stdout, unless that carries a diff or fixed SQL.
fn report_stream(action: Action, sources: &[Source]) -> Box<dyn Write> {
    let stdout_is_taken = match action {
        Action::Report => false,
        Action::Fix => sources.iter().any(|source| source.path().is_none()),
        Action::Diff => true,
    };
    if stdout_is_taken {
        Box::new(anstream::stderr())
    } else {
        Box::new(anstream::stdout())
    }
}

/// Reports the findings in a source, except those that `plan` would cut out of it.
fn report(
    triage: &mut Triage,
    source: &Source,
    plan: &Edits,
    outcome: Outcome,
    reporter: &mut Reporter<impl Write>,
) -> Result<()> {
    triage.each_item(source, |judged, fixes| {
        let Item::Statement(statement) = judged.item else {
            return Ok(());
        };
        for finding in judged.findings {
            let span = statement.locate(finding.span);
            if !plan.removes(span.start) {
                let fix = fixes.of(&finding);
                let diagnostic = Diagnostic::new(source, finding, fix, span, judged.window);
                let mut write = || reporter.write(&diagnostic, outcome);
                match judged.progress {
                    Some(progress) => progress.suspend(write)?,
                    None => write()?,
                }
            }
        }
        Ok(())
    })
}
