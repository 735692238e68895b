//! The cuts for one source: which findings can be removed, and what goes with each.

use super::{
    Fix, Fixes, Triage,
    cut::{self, Cut, OwnObject},
};
use crate::{
    check::{
        report::Diagnostic,
        script::{Buffer, CopyData, Item, Statement, Window},
        source::Source,
    },
    policy::{Finding, Policy},
};
use anyhow::Result;
use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct Edits {
    /// In the order of the text.
    cuts: Vec<Cut>,
}

impl Edits {
    /// Cuts out every finding whose fix is within `reach`.
    pub(super) fn of(
        policy: &Policy,
        triage: &mut Triage,
        source: &Source,
        reach: Fix,
    ) -> Result<Self> {
        let mut planner = Editor {
            policy,
            source,
            reach,
            cuts: Vec::new(),
            cut_copy: None,
            before_query: 0,
        };
        triage.each_item(source, |judged, fixes| {
            match judged.item {
                Item::Statement(statement) => {
                    planner.statement(statement, judged.findings, &fixes, judged.window);
                }
                Item::Data(data) => planner.data(data),
                Item::Repeats(_) => {}
            }
            Ok(())
        })?;
        Ok(Self { cuts: planner.cuts })
    }

    /// Gives up the cuts that concern these objects.
    pub(super) fn spare(&mut self, objects: &BTreeSet<OwnObject>) {
        self.cuts.retain(|cut| match &cut.own_object {
            Some(object) => !objects.contains(object),
            None => true,
        });
    }

    pub(super) fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    pub(super) fn cut_at(&self, offset: usize) -> Option<&Cut> {
        let index = self.cuts.partition_point(|cut| cut.span.end <= offset);
        self.cuts.get(index).filter(|cut| cut.span.start <= offset)
    }

    pub(crate) fn removes(&self, offset: usize) -> bool {
        self.cut_at(offset).is_some()
    }

    /// The findings that it removes.
    pub(crate) fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.cuts.iter().flat_map(|cut| &cut.diagnostics)
    }
}

struct Editor<'a> {
    policy: &'a Policy,
    source: &'a Source,
    reach: Fix,
    cuts: Vec<Cut>,
    /// Which of the cuts is a COPY whose data is still to come.
    cut_copy: Option<usize>,
    /// How many of the cuts came before psql's previous query.
    before_query: usize,
}

impl Editor<'_> {
    fn statement(
        &mut self,
        statement: &Statement,
        findings: Vec<Finding>,
        fixes: &Fixes,
        window: &mut Window,
    ) {
        match statement.buffer() {
            Buffer::Untouched => {}
            Buffer::Filled => self.before_query = self.cuts.len(),
            // Without its query, a lone `\g` would run an earlier one again.
            Buffer::Reused => {
                self.cuts.truncate(self.before_query);
                self.cut_copy = None;
            }
        }
        let first_cut = self.cuts.len();
        for finding in findings {
            let fix = fixes.of(&finding);
            if fix <= self.reach {
                self.finding(statement, finding, fix, window);
            }
        }
        if statement.reads_data() {
            self.cut_copy = (self.cuts.len() > first_cut).then_some(first_cut);
        }
    }

    fn finding(&mut self, statement: &Statement, finding: Finding, fix: Fix, window: &mut Window) {
        let Some(removable) = finding.removable else {
            return;
        };
        let span = cut::extent(statement, removable, window);
        let own_object = OwnObject::of(&finding, self.policy).filter(|_| fix != Fix::Safe);
        let marked = statement.locate(finding.span);
        let diagnostic = Diagnostic::new(self.source, finding, fix, marked, window);
        match self.cuts.last_mut() {
            Some(last) if last.span == span => last.diagnostics.push(diagnostic),
            _ => self.cuts.push(Cut {
                span,
                diagnostics: vec![diagnostic],
                own_object,
            }),
        }
    }

    fn data(&mut self, data: &CopyData) {
        let Some(copy) = self.cut_copy.take() else {
            return;
        };
        if data.has_end_marker {
            let own_object = self.cuts.get(copy).and_then(|cut| cut.own_object.clone());
            self.cuts.push(Cut {
                span: data.span,
                diagnostics: Vec::new(),
                own_object,
            });
        } else if data.span.len() > 0 {
            // With no end in sight, the data may be the user's later statements.
            self.cuts.remove(copy);
        }
    }
}
