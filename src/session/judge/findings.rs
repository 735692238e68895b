//! Collects a message's findings, and gives each its statement and what could be cut out to be
//! rid of it. Nothing is cut that also does *allowed work*: a change that the policy lets pass.

use super::Draft;
use crate::{
    policy::{Finding, Relief, Rule},
    session::names::Names,
    sql::{Meter, Quote, Quoted, Span},
};
use std::collections::BTreeMap;

/// Past this many in a client's message, like findings are only counted. A file's findings are all
/// kept, so that one run can fix them all.
const MAX_FINDINGS: usize = 1000;

/// What counted findings have in common. Past twice [`MAX_FINDINGS`] it is only the rule.
type Likeness = (Rule, Option<(String, Option<Relief>)>);

#[derive(Default)]
pub(super) struct Findings {
    list: Vec<Finding>,
    max: usize,
    /// The places in the list of those that count others.
    counters: BTreeMap<Likeness, usize>,
    /// A file shows its findings in place.
    wants_quotes: bool,
    /// The findings before this one have their spans in another text than the current effects.
    text_start: usize,
    first_is_in_own_transaction: bool,
    statements: u64,
    current: Statement,
}

/// The top-level statement that is being judged.
#[derive(Default)]
struct Statement {
    /// How many findings came before it.
    start: usize,
    has_allowed_work: bool,
    /// It is a DO, of which only steps are cut.
    is_block: bool,
}

/// How things stood before a step of a DO.
pub(super) struct StepStart {
    findings: usize,
    had_allowed_work: bool,
}

impl Findings {
    #[inline]
    pub(super) fn new(names: Names) -> Self {
        let max = match names {
            Names::Live(..) => MAX_FINDINGS,
            Names::File(_) => usize::MAX,
        };
        Self {
            max,
            wants_quotes: matches!(names, Names::Live(..)),
            ..Self::default()
        }
    }

    pub(super) fn report(&mut self, finding: Finding, draft: &Draft, meter: &Meter) {
        if self.list.is_empty() {
            self.first_is_in_own_transaction = draft.in_own_transaction();
        }
        if self.repeats(&finding) {
            return;
        }
        if let Some(counter) = self.counter_for(&finding) {
            counter.unlisted += 1;
            return;
        }
        self.list.push(finding);
        if self.wants_quotes {
            meter.ask_for_quote();
        }
    }

    /// `None` if the finding is to be listed.
    fn counter_for(&mut self, finding: &Finding) -> Option<&mut Finding> {
        let excess = self.list.len().checked_sub(self.max)?;
        let change = (excess < self.max).then(|| (finding.object.clone(), finding.relief.clone()));
        let place = self.counters.entry((finding.rule, change));
        let place = *place.or_insert(self.list.len());
        self.list.get_mut(place)
    }

    fn repeats(&self, finding: &Finding) -> bool {
        self.list.last().is_some_and(|last| {
            let unquoted = Finding {
                quote: None,
                ..last.clone()
            };
            unquoted == *finding
        })
    }

    pub(super) fn quote(&mut self, quoted: &Quoted) {
        let Span { start, end } = quoted.span;
        let earlier = self.current.start.max(self.text_start);
        let latest = self.list.iter_mut().skip(earlier).rev();
        let inside = latest.take_while(|finding| (start..=end).contains(&finding.span.start));
        let unquoted = inside.filter(|finding| finding.quote.is_none());
        for finding in unquoted.take(quoted.findings) {
            finding.quote = Some(quoted.quote.clone());
        }
    }

    /// The next findings are those of a plan that an EXECUTE runs.
    pub(super) fn begin_plan(&mut self) {
        self.text_start = self.list.len();
    }

    /// Points the plan's findings at the EXECUTE.
    pub(super) fn end_plan(&mut self, quote: &Quote, span: Span) {
        let earlier = std::mem::take(&mut self.text_start);
        for finding in self.list.iter_mut().skip(earlier) {
            finding.span = span;
            finding.quote.get_or_insert_with(|| quote.clone());
        }
    }

    pub(super) fn has_allowed_work(&self) -> bool {
        self.current.has_allowed_work
    }

    pub(super) fn note_allowed_work(&mut self) {
        self.current.has_allowed_work = true;
    }

    pub(super) fn forget_allowed_work(&mut self) {
        self.current.has_allowed_work = false;
    }

    pub(super) fn note_block(&mut self) {
        self.current.is_block = true;
    }

    pub(super) fn begin_step(&mut self) -> StepStart {
        StepStart {
            findings: self.list.len(),
            had_allowed_work: std::mem::take(&mut self.current.has_allowed_work),
        }
    }

    pub(super) fn end_step(&mut self, start: StepStart, span: Span) {
        for finding in self.list.iter_mut().skip(start.findings) {
            if self.current.can_be_cut_for(finding) {
                finding.removable = Some(span);
            }
        }
        self.current.has_allowed_work |= start.had_allowed_work;
    }

    #[inline]
    pub(super) fn end_statement(&mut self, span: Span) {
        for finding in self.list.iter_mut().skip(self.current.start) {
            finding.statement = span;
            if finding.span.start < span.start || finding.span.end > span.end {
                finding.span = span;
            }
            if !self.current.is_block {
                finding.removable = self.current.can_be_cut_for(finding).then_some(span);
            }
        }
        self.statements += 1;
        self.current = Statement {
            start: self.list.len(),
            ..Statement::default()
        };
    }

    pub(super) fn skip(&mut self, statements: u64) {
        self.statements += statements;
    }

    pub(super) fn first_is_in_own_transaction(&self) -> bool {
        self.first_is_in_own_transaction
    }

    pub(super) fn statements(&self) -> u64 {
        self.statements
    }

    #[inline]
    pub(super) fn into_list(self) -> Vec<Finding> {
        self.list
    }
}

impl Statement {
    fn can_be_cut_for(&self, finding: &Finding) -> bool {
        !self.has_allowed_work && !finding.rule.is_limit()
    }
}
