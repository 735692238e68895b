//! Says of each finding which fix removes it. A statement is safe to remove only if all of it is
//! recognised as the work of the schema's service; whatever is in doubt is the user's.
//!
//! [`stock`] knows the service's objects. [`statement`], [`table`] and [`grant`] recognise the
//! statements that concern nothing else, and [`claims`] remembers where the user has stepped in.

mod claims;
mod dump;
mod grant;
mod statement;
mod stock;
mod table;
#[cfg(test)]
mod tests;

use super::cut::dump_header_len;
use crate::{
    check::{
        script::{Statement, Window},
        source::Source,
    },
    policy::{Finding, Policy, Rule},
    sql::{Cursor, Lexing, Span, is_word_byte},
};
use claims::{Claims, Stays};
use dump::Dump;
use statement::Recogniser;
use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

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
pub(crate) struct Fixes(Vec<Span>);

impl Fixes {
    pub(crate) fn of(&self, finding: &Finding) -> Fix {
        let Some(removable) = finding.removable else {
            return Fix::Manual;
        };
        match self.0.binary_search_by_key(&removable.start, |it| it.start) {
            Ok(_) => Fix::Safe,
            Err(_) => Fix::Unsafe,
        }
    }
}

/// Is shown every statement of every source, in order.
pub(crate) struct Triage {
    policy: Arc<Policy>,
    dump: Dump,
    claims: Claims,
}

impl Triage {
    pub(crate) fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            dump: Dump::default(),
            claims: Claims::default(),
        }
    }

    /// To be called before the source is opened to be judged.
    pub(crate) fn begin(&mut self, source: &Source) {
        self.dump = Dump::look_ahead(source);
    }

    /// `reported` is what exclusions and ignore comments have left of `findings`.
    pub(crate) fn fixes(
        &mut self,
        statement: &Statement,
        findings: &[Finding],
        reported: &[Finding],
        window: &Window,
        lexing: Lexing,
    ) -> Fixes {
        let span = statement.span();
        let written = window.get(span.start, span.end);
        self.dump.notice(written);
        if findings.is_empty() {
            return Fixes::default();
        }
        let sql = statement.sql(window);
        // A psql variable may have another value at run time, and `\gset` sets one.
        let is_plain = matches!(written.strip_prefix(&*sql), Some(b"" | b";"));
        let is_readable = lexing.conforming || !sql.contains(&b'\\');
        let has_header = dump_header_len(window.get(statement.lead(), span.start)).is_some();
        let in_dump = has_header || self.dump.is_recognised();
        let removables = reported.iter().filter_map(|finding| finding.removable);
        let reported: BTreeSet<_> = removables.map(|span| span.start).collect();
        let counts_rows = LazyCell::new(|| counts_rows(&sql));
        let mut safe = Vec::new();
        for group in findings.chunk_by(|one, next| one.removable == next.removable) {
            let removable = group.first().and_then(|finding| finding.removable);
            let text = cursor(removable.map_or(&*sql, |span| span.of(&sql)));
            let writes = group.iter().any(|finding| finding.rule == Rule::WriteRows);
            let is_safe = |span: &Span| {
                let is_counted = writes && span.start > 0 && *counts_rows;
                is_plain && is_readable && !is_counted && self.is_safe(group, *span, &sql, in_dump)
            };
            let stays = match removable.filter(is_safe) {
                Some(span) if reported.contains(&span.start) => {
                    safe.push(span);
                    continue;
                }
                Some(_) => Stays::AsException,
                None => Stays::AsUsers,
            };
            if stays == Stays::AsUsers {
                self.claims.add(group, text, &self.dump);
            }
            // A dump puts back what it takes away.
            if !in_dump {
                self.claims.add_displaced(group, text, stays);
            }
        }
        Fixes(safe)
    }

    /// Whether `removable`, which holds these findings, can go.
    fn is_safe(&self, findings: &[Finding], removable: Span, sql: &[u8], in_dump: bool) -> bool {
        let Some(first) = findings.first() else {
            return false;
        };
        // A dump's copy of the backstop is the guard's own work.
        if in_dump && (first.rule == Rule::Backstop || dump::enables_backstop(sql)) {
            return true;
        }
        let Some(schema) = self.policy.configured().find(|it| it.name == first.schema) else {
            return false;
        };
        let recogniser = Recogniser {
            stock: stock::Stock::new(schema, &self.dump),
            in_dump,
            in_block: removable.start > 0,
        };
        let is_claimed = |finding| self.claims.cover(finding, &self.dump);
        !findings.iter().any(is_claimed) && recogniser.accepts(removable.of(sql))
    }
}

/// Whether a block may ask how many rows one of its steps has written.
fn counts_rows(block: &[u8]) -> bool {
    let mut words = block.split(|&byte| !is_word_byte(byte));
    words.any(|word| word.eq_ignore_ascii_case(b"found") || word.eq_ignore_ascii_case(b"row_count"))
}

/// Takes `standard_conforming_strings` to be on.
fn cursor(text: &[u8]) -> Cursor<'_> {
    Cursor::new(text, true)
}
