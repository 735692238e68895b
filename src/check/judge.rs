//! Judges a script's statements in order, with no server to ask.

use super::{
    ignore::Ignores,
    script::{Directive, Item, Script, Statement, Window},
    source::Source,
};
use crate::{
    policy::Finding,
    session::{Branch, FileSession},
    sql::Lexing,
};
use anyhow::Result;
use indicatif::ProgressBar;
use std::io;

/// An item of a script, while it is in the window.
pub(super) struct Judged<'a> {
    pub item: &'a Item,
    /// In the order of the text, without those that are ignored. Only a statement has any.
    pub findings: Vec<Finding>,
    /// The same, with those that are ignored.
    pub all_findings: Vec<Finding>,
    pub lexing: Lexing,
    pub window: &'a mut Window,
    /// To be suspended by whoever writes to the terminal.
    pub progress: Option<&'a ProgressBar>,
}

/// Shows each item of a source to `visit`, and runs the source in the session. What is wrong with
/// the source itself is returned as a [`Failure`](super::source::Failure).
pub(super) fn each_item(
    session: &mut FileSession,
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
        let all_findings = findings.clone();
        ignores.apply(&item, &mut findings, script.window(), lexing);
        visit(Judged {
            item: &item,
            findings,
            all_findings,
            lexing,
            window: script.window(),
            progress: text.progress.as_ref(),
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
