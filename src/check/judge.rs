//! Judges a script's statements in order, with no server to ask.

use super::{
    ignore::Ignores,
    script::{Item, Script, Window},
    source::Source,
};
use crate::{
    policy::{Finding, Policy},
    session::FileSession,
};
use anyhow::Result;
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
    /// In the order of the text, without those that are ignored. Only a statement has any.
    pub findings: Vec<Finding>,
    pub window: &'a mut Window,
    /// To be suspended by whoever writes to the terminal.
    pub progress: &'a ProgressBar,
}

/// Shows each item of a source to `visit`, and adds the source to the history. What is wrong with
/// the source itself is returned as a [`Failure`](super::source::Failure).
pub(super) fn each_item(
    history: &mut History,
    source: &Source,
    mut visit: impl FnMut(Judged) -> io::Result<()>,
) -> Result<()> {
    let text = match source.open() {
        Ok(text) => text,
        Err(_) if source.is_excluded() => return Ok(()),
        Err(cause) => return Err(source.failure(&cause).into()),
    };
    let mut ignores = Ignores::new(source.is_excluded());
    let mut script = Script::new(Window::new(text.reader));
    let session = &mut history.session;
    session.reconnect();
    let ending = loop {
        let lexing = session.lexing();
        let item = match script.next(lexing) {
            Ok(Some(item)) => item,
            Ok(None) => break Ok(()),
            Err(cause) => break Err(cause),
        };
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
        ignores.apply(&item, &mut findings, script.window(), lexing);
        visit(Judged {
            item: &item,
            findings,
            window: script.window(),
            progress: &text.progress,
        })?;
    };
    let checked = ignores.finish(ending, script.window(), session.lexing());
    checked.map_err(|cause| source.failure(&cause).into())
}
