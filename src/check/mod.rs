//! `realtime-guard check`: the proxy's policy and findings for SQL files, with no database.
//!
//! [`paths`] finds each [`source`], [`script`] reads it as psql would, and [`judge`] gives each
//! statement its findings. [`fix`] removes what it can, and [`report`] writes the outcome.

mod fix;
mod judge;
mod paths;
mod report;
mod script;
mod source;

use crate::policy::Policy;
use anyhow::Result;
use fix::Plan;
use judge::History;
pub(crate) use report::Format;
use report::{Diagnostic, Outcome, Reporter};
use script::Item;
use source::Source;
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

/// Says whether the files are clean, or with [`Action::Fix`] whether they are now.
pub(crate) fn run(
    policy: Arc<Policy>,
    paths: &[PathBuf],
    action: Action,
    format: Format,
) -> Result<bool> {
    let mut sources = paths::sources(paths)?;
    let mut reporter = Reporter::new(format, report_stream(action, &sources))?;
    let mut history = History::new(&policy);
    let no_cuts = Plan::default();
    match action {
        Action::Report => {
            for source in &sources {
                report(
                    &mut history,
                    source,
                    &no_cuts,
                    Outcome::Found,
                    &mut reporter,
                )?;
            }
        }
        Action::Fix => {
            let plans = fix::plan(&policy, &mut sources)?;
            fix::apply(&mut sources, &plans)?;
            for diagnostic in plans.iter().flat_map(Plan::diagnostics) {
                reporter.write(diagnostic, Outcome::Removed)?;
            }
            for source in &sources {
                report(&mut history, source, &no_cuts, Outcome::Left, &mut reporter)?;
            }
        }
        Action::Diff => {
            let plans = fix::plan(&policy, &mut sources)?;
            for (source, plan) in sources.iter().zip(&plans) {
                fix::diff(source, plan, &mut BufWriter::new(io::stdout().lock()))?;
                reporter.count_removable(plan.diagnostics().count());
                report(&mut history, source, plan, Outcome::Left, &mut reporter)?;
            }
        }
    }
    Ok(reporter.finish(sources.len(), action)?)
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
    history: &mut History,
    source: &Source,
    plan: &Plan,
    outcome: Outcome,
    reporter: &mut Reporter<impl Write>,
) -> Result<()> {
    judge::each_item(history, source, |judged| {
        let Item::Statement(statement) = judged.item else {
            return Ok(());
        };
        for finding in judged.findings {
            let span = statement.locate(finding.span);
            if !plan.removes(span.start) {
                let diagnostic = Diagnostic::new(source, finding, span, judged.window);
                let write = || reporter.write(&diagnostic, outcome);
                judged.progress.suspend(write)?;
            }
        }
        Ok(())
    })
}
