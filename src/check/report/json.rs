//! `--format json`. Users' scripts read these fields, so none is renamed or removed.

use super::{Diagnostic, Failure, Outcome, document::Findings};
use crate::check::Fix;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Report<'f> {
    version: u32,
    findings: Findings,
    errors: &'f [Failure],
}

impl<'f> Report<'f> {
    pub(super) fn outline(errors: &'f [Failure]) -> Self {
        Self {
            version: 1,
            findings: [],
            errors,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Entry<'d> {
    column: usize,
    end_column: usize,
    end_line: usize,
    file: &'d str,
    fix: Fix,
    line: usize,
    message: String,
    object: &'d str,
    remedy: &'d str,
    removed: bool,
    rule: &'d str,
    schema: &'d str,
    summary: String,
}

impl<'d> Entry<'d> {
    pub(super) fn new(diagnostic: &'d Diagnostic, outcome: Outcome) -> Self {
        let finding = &diagnostic.finding;
        Self {
            column: diagnostic.start.column,
            end_column: diagnostic.end.column,
            end_line: diagnostic.end.line,
            file: &diagnostic.file,
            fix: diagnostic.fix(outcome),
            line: diagnostic.start.line,
            message: finding.message(),
            object: &finding.object,
            remedy: finding.remedy,
            removed: outcome == Outcome::Removed,
            rule: finding.rule.name(),
            schema: &finding.schema,
            summary: diagnostic.title(),
        }
    }
}
