//! Judges a script's statements in order, with no server to ask.

use super::{
    script::{Item, Script, Window},
    source::Source,
};
use crate::{
    policy::{Finding, Policy},
    session::FileSession,
};
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use std::{io, sync::Arc};

/// What the sources so far have left in the database. Each pass over the sources starts its own.
pub(super) struct History {
    session: FileSession,
}

impl History {
    pub(super) fn new(policy: &Arc<Policy>) -> Self {
        Self {
            session: FileSession::new(Arc::clone(policy)),
        }
    }
}

/// An item of a script, while it is in the window.
pub(super) struct Judged<'a> {
    pub item: &'a Item,
    /// In the order of the text. Only a statement has any.
    pub findings: Vec<Finding>,
    pub window: &'a mut Window,
    /// To be suspended by whoever writes to the terminal.
    pub progress: &'a ProgressBar,
}

/// Shows each item of a source to `visit`, and adds the source to the history. An error names the source.
pub(super) fn each_item(
    history: &mut History,
    source: &Source,
    visit: impl FnMut(Judged) -> io::Result<()>,
) -> Result<()> {
    walk(history, source, visit).with_context(|| source.name().to_owned())
}

fn walk(
    history: &mut History,
    source: &Source,
    mut visit: impl FnMut(Judged) -> io::Result<()>,
) -> Result<()> {
    let text = source.open()?;
    let mut script = Script::new(Window::new(text.reader));
    let session = &mut history.session;
    session.reconnect();
    while let Some(item) = script.next(session.lexing())? {
        let mut findings = Vec::new();
        if let Item::Statement(statement) = &item {
            if statement.reconnects() {
                session.reconnect();
            }
            findings = session.run(&statement.sql(script.window()));
            findings.sort_by_key(|finding| finding.span.start);
            if findings.is_empty() {
                script.allow(statement);
            }
        }
        visit(Judged {
            item: &item,
            findings,
            window: script.window(),
            progress: &text.progress,
        })?;
    }
    Ok(())
}
