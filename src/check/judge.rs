//! Judges a script's statements in order, with no server to ask.

use super::{
    fix::{Fixes, Triage},
    ignore::Ignores,
    script::{Directive, Item, Script, Statement, Window},
    source::Source,
};
use crate::{
    policy::{Finding, Policy},
    session::{Branch, FileSession},
};
use anyhow::Result;
use indicatif::ProgressBar;
use std::{io, sync::Arc};

/// What the sources so far have left in the database. Each pass over the sources starts its own.
pub(super) struct History {
    session: FileSession,
    triage: Triage,
}

impl History {
    pub(super) fn new(policy: &Arc<Policy>) -> Self {
        Self {
            session: FileSession::new(Arc::clone(policy)),
            triage: Triage::new(Arc::clone(policy)),
        }
    }
}

/// An item of a script, while it is in the window.
pub(super) struct Judged<'a> {
    pub item: &'a Item,
    /// In the order of the text, without those that are ignored. Only a statement has any.
    pub findings: Vec<Finding>,
    pub fixes: Fixes,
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
    history.triage.begin(source);
    let text = match source.open() {
        Ok(text) => text,
        Err(_) if source.is_excluded() => return Ok(()),
        Err(cause) => return Err(source.failure(&cause).into()),
    };
    let mut ignores = Ignores::new(source.is_excluded());
    let mut script = Script::new(Window::new(text.reader));
    let session = &mut history.session;
    session.begin_script();
    let ending = loop {
        let lexing = session.lexing();
        let mut item = match script.next(lexing) {
            Ok(Some(item)) => item,
            Ok(None) => break Ok(()),
            Err(cause) => break Err(cause),
        };
        let mut findings = Vec::new();
        if let Item::Statement(statement) = &mut item {
            findings = run(session, statement, script.window());
            findings.sort_by_key(|finding| finding.span.start);
            if findings.is_empty() {
                script.allow(statement);
            }
        }
        let all = findings.clone();
        ignores.apply(&item, &mut findings, script.window(), lexing);
        let fixes = match &item {
            Item::Statement(statement) => {
                let triage = &mut history.triage;
                triage.fixes(statement, &all, &findings, script.window(), lexing)
            }
            Item::Repeats(_) | Item::Data(_) => Fixes::default(),
        };
        visit(Judged {
            item: &item,
            findings,
            fixes,
            window: script.window(),
            progress: &text.progress,
        })?;
    };
    let checked = ignores.finish(ending, script.window(), session.lexing());
    checked.map_err(|cause| source.failure(&cause).into())
}

/// Runs every reading of a statement. The first that has findings becomes the statement.
fn run(session: &mut FileSession, statement: &mut Statement, window: &Window) -> Vec<Finding> {
    for directive in statement.directives() {
        match directive {
            Directive::Connect(database) => session.reconnect(*database),
            Directive::Branch(branch) => session.branch(*branch),
            Directive::Set { .. } | Directive::MayForget(_) | Directive::Bind(_) => {}
        }
    }
    let stands_alone = statement.stands_alone();
    let alternatives = statement.take_alternatives();
    let has_alternatives = !alternatives.is_empty();
    if has_alternatives {
        session.branch(Branch::If);
    }
    let mut findings = session.run(&statement.sql(window));
    for alternative in alternatives {
        session.branch(Branch::Else);
        let found = session.run(&alternative.sql(window));
        if findings.is_empty() && !found.is_empty() {
            findings = found;
            statement.read_as(alternative);
        }
    }
    if has_alternatives {
        session.branch(Branch::End);
    }
    if !stands_alone {
        for finding in &mut findings {
            finding.removable = None;
        }
    }
    findings
}
