//! Says of each finding which fix removes it. A statement is safe to remove only if all of it is
//! recognised as the work of the schema's service, and no later statement can notice that it has gone.
//! Whatever is in doubt is the user's.
//!
//! [`stock`] knows the service's objects. [`statement`], [`table`] and [`grant`] recognise the
//! statements that concern nothing else, and [`claims`] remembers where the user has stepped in.
//! [`block`] and [`observed`] know what the rest of a block and of a script can see of it.

mod allowed;
mod block;
mod claims;
mod difference;
mod dump;
mod grant;
mod observed;
mod sight;
mod statement;
mod stock;
mod table;
#[cfg(test)]
mod tests;

use crate::{
    check::{
        judge::{self, Judged},
        script::Item,
        source::Source,
    },
    policy::{Finding, Policy, Rule},
    session::FileSession,
    sql::{Cursor, Span},
};
use allowed::Allowed;
use anyhow::Result;
use claims::{Claims, Stays};
use difference::Difference;
use dump::Dump;
use observed::Observed;
use statement::Recogniser;
use std::{cell::OnceCell, collections::BTreeSet, io, mem, sync::Arc};

/// What it takes to be rid of a finding, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fix {
    /// `--fix` removes the statement.
    Safe,
    /// Only `--unsafe-fixes` does.
    Unsafe,
    /// Someone has to edit it.
    Manual,
}

/// The parts of one statement that are safe to remove, in the order of the text.
#[derive(Default)]
pub(crate) struct Fixes {
    spans: Vec<Span>,
    /// What they do. Only a whole statement is ever safe and makes a difference.
    difference: Difference,
}

impl Fixes {
    fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    fn cover(&self, offset: usize) -> bool {
        let index = self.spans.partition_point(|span| span.end <= offset);
        self.spans
            .get(index)
            .is_some_and(|span| span.start <= offset)
    }

    pub(crate) fn of(&self, finding: &Finding) -> Fix {
        let Some(removable) = finding.removable else {
            return Fix::Manual;
        };
        match self
            .spans
            .binary_search_by_key(&removable.start, |it| it.start)
        {
            Ok(_) => Fix::Safe,
            Err(_) => Fix::Unsafe,
        }
    }
}

/// One pass over the sources, in order.
pub(crate) struct Triage {
    policy: Arc<Policy>,
    session: FileSession,
    allowed: Allowed,
    claims: Claims,
}

impl Triage {
    pub(crate) fn new(policy: &Arc<Policy>) -> Self {
        Self {
            policy: Arc::clone(policy),
            session: FileSession::new(Arc::clone(policy)),
            allowed: Allowed::new(policy),
            claims: Claims::default(),
        }
    }

    /// Like [`judge::each_item`], with the fixes for each item's findings.
    pub(in crate::check) fn each_item(
        &mut self,
        source: &Source,
        visit: impl FnMut(Judged, Fixes) -> io::Result<()>,
    ) -> Result<()> {
        let policy = Arc::clone(&self.policy);
        let look_ahead = |claims: &Claims| Observed::look_ahead(source, &policy, claims);
        self.pass(source, &look_ahead, visit)
    }

    /// Most files have nothing to remove, and for them `look_ahead` is not called.
    fn pass(
        &mut self,
        source: &Source,
        look_ahead: &dyn Fn(&Claims) -> Observed,
        mut visit: impl FnMut(Judged, Fixes) -> io::Result<()>,
    ) -> Result<()> {
        let mut triage = SourceTriage {
            policy: &self.policy,
            allowed: &self.allowed,
            claims: &mut self.claims,
            dump: Dump::new(source),
            look_ahead,
            observed: OnceCell::new(),
        };
        judge::each_item(&mut self.session, source, |mut judged| {
            let fixes = triage.fixes(&mut judged);
            visit(judged, fixes)
        })
    }
}

/// The part of a pass that concerns one source.
struct SourceTriage<'a> {
    policy: &'a Policy,
    allowed: &'a Allowed,
    claims: &'a mut Claims,
    dump: Dump<'a>,
    look_ahead: &'a dyn Fn(&Claims) -> Observed,
    observed: OnceCell<Observed>,
}

impl SourceTriage<'_> {
    fn fixes(&mut self, judged: &mut Judged) -> Fixes {
        let Item::Statement(statement) = judged.item else {
            return Fixes::default();
        };
        let span = statement.span();
        let lead = judged.window.get(statement.lead(), span.start);
        let written = judged.window.get(span.start, span.end);
        self.dump.notice(lead, written);
        let sql = statement.sql(judged.window);
        let mut findings = mem::take(&mut judged.all_findings);
        self.allowed.add_to(&mut findings, &sql);
        if findings.is_empty() {
            return Fixes::default();
        }
        // A psql variable may have another value at run time, and `\gset` sets one.
        let is_plain = matches!(written.strip_prefix(&*sql), Some(b"" | b";"));
        let is_readable = judged.lexing.conforming || !sql.contains(&b'\\');
        let removables = judged.findings.iter().filter_map(|it| it.removable);
        let reported: BTreeSet<_> = removables.map(|span| span.start).collect();
        let plain_steps = block::plain_steps(&sql).unwrap_or_default();
        let mut safe = Fixes::default();
        for group in findings.chunk_by(|one, next| one.removable == next.removable) {
            let removable = group.first().and_then(|finding| finding.removable);
            let text = cursor(removable.map_or(&*sql, |span| span.of(&sql)));
            let is_services =
                |span: &Span| is_plain && is_readable && self.is_services(group, *span, &sql);
            let is_unseen = |span: Span| {
                let block_is_blind =
                    span.start == 0 || plain_steps.binary_search(&span.start).is_ok();
                block_is_blind && !self.observed().sees_outcome(statement)
            };
            let services = removable.filter(is_services);
            // Of a block's steps, only one that changes nothing is recognised.
            let difference = match services {
                Some(span) if span.start == 0 && !self.dump.wrote_statement() => {
                    Difference::of(text)
                }
                _ => Difference::None,
            };
            let is_needed =
                difference != Difference::None && self.observed().sees(statement, difference);
            let stays = match services {
                Some(_) if is_needed => Stays::Prerequisite,
                Some(span) if reported.contains(&span.start) && is_unseen(span) => {
                    safe.spans.push(span);
                    safe.difference = difference;
                    continue;
                }
                Some(_) => Stays::Exception,
                None => Stays::Users,
            };
            if stays == Stays::Users {
                self.claims.add(group, text, &self.dump);
            }
            // A dump puts back what it takes away.
            if !self.dump.wrote_statement() {
                self.claims.add_displaced(group, text, stays);
            }
        }
        safe
    }

    fn observed(&self) -> &Observed {
        self.observed.get_or_init(|| (self.look_ahead)(self.claims))
    }

    /// Whether `removable`, which holds these findings, only repeats or disturbs the service's work.
    fn is_services(&self, findings: &[Finding], removable: Span, sql: &[u8]) -> bool {
        let Some(first) = findings.first() else {
            return false;
        };
        let in_block = removable.start > 0;
        let in_dump = self.dump.wrote_statement() && !in_block;
        // A dump's copy of the backstop is the guard's own work.
        if in_dump && (first.rule == Rule::Backstop || dump::enables_backstop(sql)) {
            return true;
        }
        let Some(schema) = self.policy.configured().find(|it| it.name == first.schema) else {
            return false;
        };
        let recogniser = Recogniser {
            schema,
            stock: stock::Stock::new(schema, &self.dump),
            in_dump,
            in_block,
        };
        let is_claimed = |finding| self.claims.cover(finding, &self.dump);
        !findings.iter().any(is_claimed) && recogniser.accepts(removable.of(sql))
    }
}

/// Takes `standard_conforming_strings` to be on.
fn cursor(text: &[u8]) -> Cursor<'_> {
    Cursor::new(text, true)
}
