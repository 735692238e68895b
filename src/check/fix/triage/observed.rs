//! Whether the rest of a script can notice that a statement has gone: by its outcome, through
//! psql's variables, or by the [`Difference`] that it makes to a later statement's [`Sight`].

use super::{Fixes, Triage, claims::Claims, cursor, difference::Difference, sight::Sight};
use crate::{
    check::{
        fix::words::{Word, words},
        judge::Judged,
        script::{Item, Recall, Statement},
        source::Source,
    },
    policy::realtime::{MESSAGES, is_daily_partition},
    policy::{Finding, Policy, Rule},
};
use std::{collections::BTreeSet, mem, sync::Arc};

/// All that is left of a block whose every step goes.
const EMPTY_BLOCK: &[&str] = &["", "begin", "do", "end", "language", "plpgsql"];

/// Statements are known by where they start.
#[derive(Default)]
pub(super) struct Observed {
    /// psql may be asked how any statement before this one went.
    outcomes_before: usize,
    /// And how these went.
    outcomes: BTreeSet<usize>,
    /// The last statement that stays and sees everything.
    last_query: Option<usize>,
    /// The last one that stays and needs what an earlier removal would leave otherwise. What stays
    /// for its sake may need others in turn, so it keeps all that makes a difference before it.
    last_dependent: Option<usize>,
}

impl Observed {
    /// Reads the whole source. One that cannot be read twice is never fixed.
    pub(super) fn look_ahead(source: &Source, policy: &Arc<Policy>, claims: &Claims) -> Self {
        if !source.is_rereadable() {
            return Self::default();
        }
        let mut ahead = LookAhead {
            policy,
            observed: Self::default(),
            latest: Vec::new(),
            previous: None,
            removed: Removed::default(),
            may_be_on_path: false,
            keeps_a_removal: false,
            has_uncommitted_query: false,
        };
        let mut triage = Triage::new(policy);
        triage.claims = claims.clone();
        let sees_nothing = |_: &Claims| Self::default();
        // What is wrong with a source is reported when it is judged.
        let _ = triage.pass(source, &sees_nothing, |judged, fixes| {
            if let Item::Statement(statement) = judged.item {
                ahead.note_outcomes(statement, &judged);
                ahead.note_effects(statement, &judged, &fixes);
            }
            Ok(())
        });
        ahead.observed
    }

    pub(super) fn sees_outcome(&self, statement: &Statement) -> bool {
        let start = statement.span().start;
        start < self.outcomes_before || self.outcomes.contains(&start)
    }

    pub(super) fn sees(&self, statement: &Statement, difference: Difference) -> bool {
        let last_to_see = match difference {
            Difference::None => None,
            Difference::Name => self.last_dependent,
            _ => self.last_dependent.max(self.last_query),
        };
        last_to_see >= Some(statement.span().start)
    }
}

/// What the statements that are so far taken to go would leave otherwise.
#[derive(Default)]
struct Removed {
    /// Of objects and schemas, in lower case.
    names: BTreeSet<Vec<u8>>,
    has_dependents: bool,
    changes_results: bool,
}

impl Removed {
    fn add(&mut self, findings: &[Finding], difference: Difference) {
        self.has_dependents |= difference == Difference::Dependents;
        self.changes_results |= !matches!(difference, Difference::None | Difference::Name);
        for finding in findings {
            let name = finding.name.as_ref();
            let name = name.map_or(finding.schema.as_bytes(), |it| it.bytes());
            // A definition such as a new constraint may read the rows.
            let changes_rows = matches!(finding.rule, Rule::WriteRows | Rule::DropObject);
            if changes_rows && is_daily_partition(name) {
                self.names.insert(MESSAGES.into());
            }
            let is_named = match difference {
                Difference::None => false,
                Difference::Behaviour => changes_rows,
                // A table is the same to a definition with one more partition.
                _ => finding.rule != Rule::Partition,
            };
            if is_named {
                self.names.insert(name.to_ascii_lowercase());
            }
        }
    }
}

struct LookAhead<'a> {
    policy: &'a Policy,
    observed: Observed,
    /// With `\if`, any statement that no query directly follows may be the latest to have run.
    latest: Vec<usize>,
    previous: Option<usize>,
    removed: Removed,
    /// A protected schema has been named on its own, as in a `search_path`.
    may_be_on_path: bool,
    /// What stays makes later statements on its object stay too.
    keeps_a_removal: bool,
    has_uncommitted_query: bool,
}

impl LookAhead<'_> {
    fn note_outcomes(&mut self, statement: &Statement, judged: &Judged) {
        let start = statement.span().start;
        if !statement.supersedes_latest_query() {
            self.latest.extend(self.previous);
        }
        match statement.recall() {
            Recall::Nothing => {}
            Recall::LatestQuery => self.observed.outcomes.extend(self.latest.drain(..)),
            Recall::AnyQuery => self.observed.outcomes_before = start,
        }
        self.previous = (!judged.findings.is_empty()).then_some(start);
    }

    fn note_effects(&mut self, statement: &Statement, judged: &Judged, fixes: &Fixes) {
        let start = Some(statement.span().start);
        let sql = statement.sql(judged.window);
        let may_stay = self.keeps_a_removal && fixes.difference != Difference::None;
        let left = || words(&sql).filter(|word| may_stay || !fixes.cover(word.offset));
        let goes = !fixes.is_empty() && left().all(|word| word.is_any(EMPTY_BLOCK));
        if !goes {
            let stands_alone = |word: Word| self.is_schema(word.text) && !word.is_qualifier();
            self.may_be_on_path = self.may_be_on_path || left().any(stands_alone);
            let drops = || cursor(&sql).positions().any(|at| at.is("drop"));
            let is_dependent = left().any(|word| self.names_what_is_removed(&word))
                || (self.removed.has_dependents && drops());
            if is_dependent {
                self.observed.last_dependent = start;
                self.keeps_a_removal = true;
                self.removed = Removed::default();
            }
            if fixes.difference == Difference::None
                && self.is_query(Sight::of(statement, judged, &sql))
            {
                self.observed.last_query = start;
                self.keeps_a_removal |= self.removed.changes_results;
            }
        }
        self.removed.add(&judged.findings, fixes.difference);
    }

    fn is_query(&mut self, sight: Sight) -> bool {
        match sight {
            Sight::Names => false,
            Sight::Deferred => mem::take(&mut self.has_uncommitted_query),
            Sight::Everything => {
                self.has_uncommitted_query = true;
                true
            }
        }
    }

    fn names_what_is_removed(&self, word: &Word) -> bool {
        let may_be_protected =
            self.may_be_on_path || self.is_schema(word.previous) || self.is_schema(word.text);
        may_be_protected && self.removed.names.contains(&word.text.to_ascii_lowercase())
    }

    fn is_schema(&self, word: &[u8]) -> bool {
        let mut schemas = self.policy.configured();
        schemas.any(|schema| schema.name.as_bytes().eq_ignore_ascii_case(word))
    }
}
