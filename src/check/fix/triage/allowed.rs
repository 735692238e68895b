//! What a statement does in a protected schema by the policy's leave. That makes no finding, yet
//! it shows as much of the user's hand: a schema that they create, a trigger, a REVOKE.

use super::cursor;
use crate::{
    policy::{EXECUTORS, Finding, Policy, Rule, Schema},
    session::FileSession,
};
use memchr::memmem::Finder;
use std::{collections::BTreeSet, sync::Arc};

pub(super) struct Allowed {
    /// Its policy protects the same schemas, and allows nothing in them.
    strict: FileSession,
    /// Their names, in lower case.
    names: Vec<Finder<'static>>,
}

impl Allowed {
    pub(super) fn new(policy: &Policy) -> Self {
        let schemas = policy.configured().map(|schema| Schema {
            allow: Default::default(),
            allow_grant_usage: false,
            allow_on_schema: Default::default(),
            ..schema.clone()
        });
        let strict = Policy::new(schemas.collect(), EXECUTORS);
        Self {
            strict: FileSession::new(Arc::new(strict)),
            names: policy
                .configured()
                .map(|it| Finder::new(&it.name.to_ascii_lowercase()).into_owned())
                .collect(),
        }
    }

    fn may_name_a_schema(&self, sql: &[u8]) -> bool {
        let sql = sql.to_ascii_lowercase();
        let mut names = self.names.iter();
        names.any(|name| name.find(&sql).is_some())
    }

    /// Adds to a statement's findings those that the policy has spared it, in the text's order.
    pub(super) fn add_to(&self, findings: &mut Vec<Finding>, sql: &[u8]) {
        // These are the bulk of a dump, and rows claim nothing.
        if cursor(sql).is_any(&["insert", "copy"]) || !self.may_name_a_schema(sql) {
            return;
        }
        let known: BTreeSet<_> = findings.iter().map(|it| it.span.start).collect();
        let mut spared = self.strict.findings(sql);
        // Nothing that `--fix` removes depends on a policy.
        spared.retain(|it| it.rule != Rule::Policy && !known.contains(&it.span.start));
        findings.append(&mut spared);
        findings.sort_by_key(|finding| finding.span.start);
    }
}
