//! The groups of findings, gathered by statement. It is also the JSON document.

use super::logs::Logs;
use crate::{
    policy::{Policy, Relief, Rule, Schema, Widening},
    serve::monitor::{
        groups::Group,
        record::{Record, Treatment, rfc3339},
    },
};
use anyhow::Result;
use serde::Serialize;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

const VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    version: u32,
    /// All files were read, and no message went on that enforcing would have refused.
    pub safe_to_enforce: bool,
    pub audited: u64,
    pub blocked: u64,
    pub files: usize,
    pub damaged_lines: u64,
    /// Findings that are counted, and under no statement.
    pub left_out: u64,
    /// The audited ones first, and the commonest of them first.
    pub statements: Vec<Statement<'a>>,
    /// The lines of the config that would allow all the statements that have some.
    pub config: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Statement<'a> {
    pub statement: &'a str,
    pub outcome: Treatment,
    pub count: u64,
    #[serde(with = "rfc3339")]
    pub first: SystemTime,
    #[serde(with = "rfc3339")]
    pub last: SystemTime,
    pub findings: BTreeSet<Cause<'a>>,
    pub senders: Vec<Sender<'a>>,
    /// The lines of the config that would allow it, if any would.
    pub config: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Cause<'a> {
    pub rule: Rule,
    pub object: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Who<'a> {
    pub role: &'a str,
    pub database: &'a str,
    pub application_name: &'a str,
    pub actor: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct Sender<'a> {
    #[serde(flatten)]
    pub who: Who<'a>,
    pub count: u64,
}

impl<'a> Summary<'a> {
    pub(super) fn new(logs: &'a Logs, policy: &Policy) -> Result<Self> {
        let mut by_statement = BTreeMap::<_, Vec<&Group>>::new();
        for group in logs.groups.newest_first() {
            let record = &group.latest;
            // Without a text, only the rule and the object tell statements apart.
            let cause = record.statement.is_empty().then(|| Cause::of(record));
            let key = (record.outcome, &record.statement, cause);
            by_statement.entry(key).or_default().push(group);
        }
        let mut statements = Vec::new();
        let mut allowable = Vec::new();
        for ((outcome, statement, _), groups) in by_statement {
            let statement = Statement::new(statement, outcome, &groups, policy)?;
            if statement.config.is_some() {
                allowable.extend(groups);
            }
            statements.push(statement);
        }
        statements.sort_by_key(|it| (it.outcome != Treatment::Audited, Reverse(it.count)));
        Ok(Self {
            version: VERSION,
            safe_to_enforce: logs.messages.audited == 0 && logs.failures.is_empty(),
            audited: logs.messages.audited,
            blocked: logs.messages.refused,
            files: logs.files.len(),
            damaged_lines: logs.files.iter().map(|it| it.damaged_lines).sum(),
            left_out: logs.groups.left_out(),
            statements,
            config: config(&allowable, policy)?,
        })
    }
}

impl<'a> Cause<'a> {
    fn of(record: &'a Record) -> Self {
        Self {
            rule: record.rule,
            object: &record.object,
        }
    }
}

impl<'a> Statement<'a> {
    fn new(
        statement: &'a str,
        outcome: Treatment,
        groups: &[&'a Group],
        policy: &Policy,
    ) -> Result<Self> {
        let senders = senders(groups);
        let firsts = groups.iter().map(|it| it.first);
        let lasts = groups.iter().map(|it| it.latest.time);
        Ok(Self {
            statement,
            outcome,
            count: senders
                .iter()
                .fold(0, |sum, it| it.count.saturating_add(sum)),
            first: firsts.min().unwrap_or(SystemTime::UNIX_EPOCH),
            last: lasts.max().unwrap_or(SystemTime::UNIX_EPOCH),
            findings: groups.iter().map(|it| Cause::of(&it.latest)).collect(),
            senders,
            config: config(groups, policy)?,
        })
    }
}

/// A statement with several findings has a group for each, and ran as often as the commonest.
fn senders<'a>(groups: &[&'a Group]) -> Vec<Sender<'a>> {
    type ByFinding<'a> = BTreeMap<(Cause<'a>, &'a Option<Relief>), u64>;
    let mut counts = BTreeMap::<Who, ByFinding>::new();
    for Group { latest, count, .. } in groups {
        let who = Who {
            role: &latest.role,
            database: &latest.database,
            application_name: &latest.application_name,
            actor: latest.actor.as_deref(),
        };
        let sum = counts
            .entry(who)
            .or_default()
            .entry((Cause::of(latest), &latest.relief))
            .or_default();
        *sum = sum.saturating_add(*count);
    }
    let sender = |(who, by_finding): (Who<'a>, ByFinding)| Sender {
        who,
        count: by_finding.into_values().max().unwrap_or(0),
    };
    let mut senders = Vec::from_iter(counts.into_iter().map(sender));
    senders.sort_by_key(|it| Reverse(it.count));
    senders
}

/// Each key is given whole, since setting it replaces its default.
fn config(groups: &[&Group], policy: &Policy) -> Result<Option<String>> {
    let mut schemas = BTreeMap::<&str, Widening>::new();
    for Group { latest, .. } in groups {
        let Some(relief) = &latest.relief else {
            return Ok(None);
        };
        let configured = policy.configured().find(|it| it.name == latest.schema);
        let widening = schemas.entry(&latest.schema).or_default();
        widening.add(relief, configured.unwrap_or(&Schema::default()));
    }
    if schemas.is_empty() {
        return Ok(None);
    }
    Ok(Some(toml::to_string(&BTreeMap::from([(
        "schemas", schemas,
    )]))?))
}
