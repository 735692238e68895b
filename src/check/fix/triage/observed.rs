//! What the rest of a script can see of a statement: its outcome, through psql's variables, and
//! its effect, by naming the same object.

use super::{Fix, Fixes, Triage, cursor, reach::Reach};
use crate::{
    check::{
        fix::words::words,
        judge::Judged,
        script::{Item, Recall, Statement},
        source::Source,
    },
    policy::realtime::{MESSAGES, is_daily_partition},
    policy::{Finding, Policy},
    sql::Ident,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A protected schema or an object in it, in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    schema: Vec<u8>,
    name: Option<Vec<u8>>,
}

impl Subject {
    /// A partition's rows are also those of its table, so the two are one subject.
    fn new(schema: &[u8], name: Option<&[u8]>) -> Self {
        let name = name.map(<[u8]>::to_ascii_lowercase);
        Self {
            schema: schema.to_ascii_lowercase(),
            name: match name {
                Some(name) if is_daily_partition(&name) => Some(MESSAGES.into()),
                other => other,
            },
        }
    }

    fn of(finding: &Finding) -> Self {
        Self::new(
            finding.schema.as_bytes(),
            finding.name.as_ref().map(Ident::bytes),
        )
    }
}

/// Statements are known by where they start.
#[derive(Default)]
pub(super) struct Observed {
    /// psql may be asked how any statement before this one went.
    outcomes_before: usize,
    /// And how these went.
    outcomes: BTreeSet<usize>,
    /// The last statement that stays and names it.
    last_uses: BTreeMap<Subject, usize>,
    /// The same, of those that may read or call it.
    last_queries: BTreeMap<Subject, usize>,
    /// What the code that is stored so far names, with the place of the first code that does.
    stored: BTreeMap<Subject, usize>,
    /// The last statement that may run such code.
    last_run: usize,
}

impl Observed {
    /// Reads the whole source. One that cannot be read twice is never fixed.
    pub(super) fn look_ahead(source: &Source, policy: &Arc<Policy>) -> Self {
        let mut observed = Self::default();
        if !source.is_rereadable() {
            return observed;
        }
        let mut previous = None;
        // With `\if`, any statement that no query directly follows may be the latest to have run.
        let mut may_be_latest = Vec::new();
        // What is wrong with a source is reported when it is judged.
        let _ = Triage::new(policy).pass(source, Self::default, |judged, fixes| {
            let Item::Statement(statement) = judged.item else {
                return Ok(());
            };
            let start = statement.span().start;
            if !statement.supersedes_latest_query() {
                may_be_latest.extend(previous);
            }
            match statement.recall() {
                Recall::Nothing => {}
                Recall::LatestQuery => observed.outcomes.extend(may_be_latest.drain(..)),
                Recall::AnyQuery => observed.outcomes_before = start,
            }
            previous = (!judged.findings.is_empty()).then_some(start);
            observed.note_uses(statement, &judged, &fixes, policy);
            Ok(())
        });
        observed
    }

    fn note_uses(
        &mut self,
        statement: &Statement,
        judged: &Judged,
        fixes: &Fixes,
        policy: &Policy,
    ) {
        let start = statement.span().start;
        let is_protected = |word: &[u8]| {
            let mut schemas = policy.configured();
            schemas.any(|schema| schema.name.as_bytes().eq_ignore_ascii_case(word))
        };
        let sql = statement.sql(judged.window);
        let reach = Reach::of(cursor(&sql), !judged.findings.is_empty());
        if reach == Reach::Anything {
            self.last_run = start;
        }
        let mut note = |subject: Subject| {
            match reach {
                Reach::Never => {}
                Reach::Later => _ = self.stored.entry(subject.clone()).or_insert(start),
                Reach::Named | Reach::Anything => {
                    self.last_queries.insert(subject.clone(), start);
                }
            }
            self.last_uses.insert(subject, start);
        };
        for word in words(&sql).filter(|word| !fixes.cover(word.offset)) {
            if is_protected(word.text) {
                note(Subject::new(word.text, None));
            }
            if is_protected(word.previous) {
                note(Subject::new(word.previous, Some(word.text)));
                // A function such as `send` adds rows, which need a partition.
                if word.is_called() && reach != Reach::Never {
                    note(Subject::new(word.previous, Some(MESSAGES.as_bytes())));
                }
            }
        }
        // A name may have been found on the search path.
        for finding in judged
            .findings
            .iter()
            .filter(|it| fixes.of(it) != Fix::Safe)
        {
            note(Subject::of(finding));
        }
    }

    pub(super) fn sees_outcome(&self, statement: &Statement) -> bool {
        let start = statement.span().start;
        start < self.outcomes_before || self.outcomes.contains(&start)
    }

    /// Whether a later query that stays may reach the object of this finding.
    pub(super) fn queries(&self, statement: &Statement, finding: &Finding) -> bool {
        let subject = Subject::of(finding);
        let start = statement.span().start;
        let stored = self.stored.get(&subject);
        self.last_queries.get(&subject) > Some(&start)
            || stored.is_some_and(|&stored| self.last_run > stored.max(start))
    }

    /// Whether a later statement that stays may name the object of one of these findings.
    pub(super) fn sees_effect(&self, statement: &Statement, findings: &[Finding]) -> bool {
        let subjects = findings.iter().map(Subject::of);
        let last_uses = subjects.filter_map(|subject| self.last_uses.get(&subject));
        // One that stays for its outcome was taken to go when uses were noted.
        let mut last_uses = last_uses.chain(self.outcomes.last());
        last_uses.any(|&last_use| last_use > statement.span().start)
    }
}
