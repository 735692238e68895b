//! `realtime-guard check`: the proxy's policy and findings for SQL files, with no database.

mod cut;
mod diff;
mod fix;
mod report;
mod script;
mod source;
mod split;
mod window;

use crate::{
    policy::{Finding, Policy},
    session::{Input, Oracle, Session},
    sql::Span,
};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub(crate) use report::Format;
use report::{Diagnostic, Reporter};
use script::{Item, Script};
use source::Source;
use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};
use window::Window;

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
    let mut sources = source::expand(paths)?;
    let stdout_is_taken = action == Action::Diff
        || (action == Action::Fix && sources.iter().any(|source| source.path.is_none()));
    let out: Box<dyn Write> = if stdout_is_taken {
        Box::new(anstream::stderr())
    } else {
        Box::new(anstream::stdout())
    };
    let mut reporter = Reporter::new(format, out);

    let plans = if action == Action::Report {
        Vec::new()
    } else {
        fix::plan(&policy, &mut sources)?
    };
    if action == Action::Fix {
        fix::apply(&mut sources, &plans)?;
        plans
            .iter()
            .flatten()
            .flat_map(|cut| &cut.diagnostics)
            .try_for_each(|diagnostic| reporter.removed(diagnostic))?;
    }
    for (index, source) in sources.iter().enumerate() {
        let pending = plans
            .get(index)
            .filter(|_| action == Action::Diff)
            .map_or([].as_slice(), Vec::as_slice);
        if !pending.is_empty() {
            diff::write(
                source,
                pending,
                &mut io::BufWriter::new(io::stdout().lock()),
            )?;
        }
        reporter.removable += pending
            .iter()
            .map(|cut| cut.diagnostics.len())
            .sum::<usize>();
        judge(&policy, source, |item, findings, window, progress| {
            let Item::Statement(statement) = item else {
                return Ok(());
            };
            for finding in findings {
                let span = statement.locate(finding.span);
                if cut::holding(pending, span.start).is_none() {
                    progress.suspend(|| {
                        reporter.found(
                            &Diagnostic::new(source, finding, span, window),
                            action != Action::Report,
                        )
                    })?;
                }
            }
            Ok(())
        })?;
    }
    Ok(reporter.finish(sources.len(), action)?)
}

/// Judges a script, and shows each of its items to `visit`, with the findings in it.
fn judge(
    policy: &Arc<Policy>,
    source: &Source,
    mut visit: impl FnMut(&Item, Vec<Finding>, &mut Window, &ProgressBar) -> io::Result<()>,
) -> Result<()> {
    let progress = progress_bar(source);
    let mut walk = || {
        let mut script = Script::new(source.open(&progress)?.1);
        let mut session = Session::offline(policy.clone());
        while let Some(item) = script.next(session.lexing)? {
            let mut findings = Vec::new();
            if let Item::Statement(statement) = &item {
                if statement.piece.reconnects {
                    session = Session::offline(policy.clone());
                }
                let verdict = session.judge(
                    Input::Query(&statement.sql(&script.window), session.lexing),
                    Oracle::Nobody,
                    0,
                );
                findings = session.run_offline(verdict);
                findings.sort_by_key(
                    |Finding {
                         span: Span { start, .. },
                         ..
                     }| *start,
                );
                if findings.is_empty() {
                    script.allow(statement);
                }
            }
            visit(&item, findings, &mut script.window, &progress)?;
        }
        anyhow::Ok(())
    };
    walk().with_context(|| source.name.clone())
}

/// It draws on a terminal only, and only for a file that takes a while.
fn progress_bar(source: &Source) -> ProgressBar {
    let size = source.size();
    if size < 16 << 20 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(size)
        .with_style(style)
        .with_message(report::printable(&source.name))
        .with_finish(ProgressFinish::AndClear)
}
