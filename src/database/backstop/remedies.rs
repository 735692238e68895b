//! The remedies as the JSON that `refuse.sql` picks from. They are kept out of the policy, which
//! every command reads.

use super::document;
use crate::policy::{
    Policy, Rule, pattern,
    remedy::{Case, NameKind, REMEDIES, Remedy},
};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
struct Document<'a> {
    /// For each schema that lists its objects, a regular expression for their names.
    objects: BTreeMap<&'a str, String>,
    /// The first that fits is given.
    remedies: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    standing: Option<NameKind>,
    /// A regular expression for a name in the schema `realtime`.
    #[serde(skip_serializing_if = "Option::is_none")]
    realtime: Option<String>,
    text: &'static str,
}

pub(super) fn render(policy: &Policy) -> serde_json::Result<String> {
    let objects = policy
        .configured()
        .filter(|schema| !schema.objects.is_empty())
        .map(|schema| (schema.name.as_str(), pattern::regex(&schema.objects)));
    let general = Rule::all().filter(|rule| !rule.is_limit()).map(general);
    document::quotable(&Document {
        objects: objects.collect(),
        remedies: REMEDIES.iter().map(particular).chain(general).collect(),
    })
}

fn particular(remedy: &Remedy) -> Entry {
    let (standing, realtime) = match remedy.case {
        Case::NameKind(standing) => (Some(standing), None),
        Case::Realtime(names) => (None, Some(pattern::regex(&[names]))),
    };
    Entry {
        rules: remedy.rules.to_vec(),
        standing,
        realtime,
        text: remedy.text,
    }
}

fn general(rule: Rule) -> Entry {
    Entry {
        rules: vec![rule],
        standing: None,
        realtime: None,
        text: rule.remedy(),
    }
}
