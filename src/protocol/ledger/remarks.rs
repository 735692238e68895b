//! What the guard has said of a message that it relays, and what it may yet have to do about it.

use crate::{
    policy::{Finding, Rule, realtime::MESSAGES},
    session::Completion,
    sql::CopyIn,
};
use std::collections::{BTreeSet, VecDeque};

/// A client can raise any number of warnings that look like the backstop's.
const MAX_REPORTED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::protocol) struct Remarks {
    /// The client gets this before the first reply.
    pub warning: Vec<u8>,
    /// These have not ended, and a refusal may yet keep them from starting.
    pub copies: VecDeque<CopyIn>,
    reported: BTreeSet<Gist>,
}

/// Whether a finding adds to what has been reported of its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Novelty {
    First,
    Further,
    Repeated,
}

impl Remarks {
    /// Of a message whose findings the proxy reports.
    pub(in crate::protocol) fn of(findings: &[Finding]) -> Self {
        let mut remarks = Self::default();
        for finding in findings {
            remarks.add(finding);
        }
        remarks
    }

    /// A client may still be sending the rows of a COPY that has failed, so it is asked for no more.
    pub(super) fn end_copy(&mut self, completion: Completion) {
        if completion == Completion::Succeeded {
            self.copies.pop_front();
        } else {
            self.copies.clear();
        }
    }

    pub(super) fn add(&mut self, finding: &Finding) -> Novelty {
        let is_first = self.reported.is_empty();
        let is_new = self.reported.len() < MAX_REPORTED && self.reported.insert(Gist::of(finding));
        match (is_first, is_new) {
            (true, _) => Novelty::First,
            (false, true) => Novelty::Further,
            (false, false) => Novelty::Repeated,
        }
    }
}

/// As much of a finding as the proxy and the backstop agree on. They name the same table only for
/// a write, and the backstop names each partition of a truncated `messages` too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Gist {
    rule: Rule,
    schema: String,
    written: Option<String>,
}

impl Gist {
    fn of(finding: &Finding) -> Self {
        let written = match finding.table.as_deref() {
            _ if finding.rule != Rule::WriteRows => None,
            Some(table) if table.starts_with(MESSAGES) => Some(MESSAGES),
            table => table,
        };
        Self {
            rule: finding.rule,
            schema: finding.schema.clone(),
            written: written.map(str::to_owned),
        }
    }
}
