//! The policy as the JSON that the backstop's functions read.

use super::Installation;
use crate::policy::{Allowance, Policy, SchemaAllowance, pattern};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Of the installed objects. Every release's script upgrades or removes every earlier format.
pub(super) const FORMAT: u32 = 3;

pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    release: &'a str,
    mode: String,
    /// Of `rules`.
    hash: String,
    #[serde(flatten)]
    rules: Rules<'a>,
    /// LIKE patterns, by schema. They matter only to a copy in another database, so they stay out
    /// of `rules`: changing them outdates no backstop where it was installed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    exempt_databases: BTreeMap<&'a str, BTreeSet<String>>,
    /// The roles that are not the user's, from which nothing delegated may be revoked.
    platform_roles: BTreeSet<String>,
    /// A regular expression that any command matches which names a protected schema.
    mention: String,
}

/// Who may do what. It has one form, whatever the order in the config and on the command line.
#[derive(Serialize)]
struct Rules<'a> {
    exempt_roles: BTreeSet<&'a str>,
    /// Logins, by schema. They are not in a config, so they stay out of `schemas`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    exempt_in: BTreeMap<&'a str, BTreeSet<&'a str>>,
    schemas: BTreeMap<&'a str, SchemaRules>,
}

#[derive(Serialize)]
pub(super) struct SchemaRules {
    exempt_roles: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    exempt_networks: BTreeSet<String>,
    /// By LIKE pattern for the table's name.
    allow: BTreeMap<String, BTreeSet<Allowance>>,
    allow_grant_usage: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    allow_on_schema: BTreeSet<SchemaAllowance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    publication: Option<String>,
    /// A regular expression for the service's own triggers, if `allow` opens any others.
    #[serde(skip_serializing_if = "Option::is_none")]
    triggers: Option<String>,
}

pub(super) fn render(installation: &Installation) -> serde_json::Result<String> {
    let rules = Rules {
        exempt_roles: installation
            .exempt_roles
            .iter()
            .map(String::as_str)
            .collect(),
        exempt_in: exempt_in(installation),
        schemas: schemas(installation.policy),
    };
    let digest =
        aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &serde_json::to_vec(&rules)?);
    let document = Document {
        format: FORMAT,
        release: RELEASE,
        mode: installation.mode.to_string(),
        hash: digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
        exempt_databases: exempt_databases(installation.policy),
        platform_roles: platform_roles(installation.policy),
        mention: mention(rules.schemas.keys().copied()),
        rules,
    };
    quotable(&document)
}

/// JSON with no `$` or `@` in it, so that it can stand between dollar quotes and holds no
/// placeholder.
pub(super) fn quotable(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string_pretty(value)?;
    Ok(json.replace('$', "\\u0024").replace('@', "\\u0040"))
}

pub(super) fn schemas(policy: &Policy) -> BTreeMap<&str, SchemaRules> {
    let mut schemas = BTreeMap::new();
    for schema in policy.configured() {
        let allow = schema
            .allow
            .iter()
            .map(|(pattern, allowed)| (like_pattern(pattern), allowed.iter().copied().collect()));
        let allows_triggers = schema
            .allow
            .values()
            .flatten()
            .any(|it| *it == Allowance::Trigger);
        let triggers = Vec::from_iter(schema.trigger_names());
        let networks = schema.exempt_networks.iter();
        let rules = SchemaRules {
            exempt_roles: schema.exempt_roles.iter().cloned().collect(),
            exempt_networks: networks.map(ToString::to_string).collect(),
            publication: schema.publication.clone(),
            triggers: (allows_triggers && !triggers.is_empty()).then(|| pattern::regex(&triggers)),
            allow: allow.collect(),
            allow_grant_usage: schema.allow_grant_usage,
            allow_on_schema: schema.allow_on_schema.clone(),
        };
        schemas.insert(schema.name.as_str(), rules);
    }
    schemas
}

fn exempt_in<'a>(installation: &Installation<'a>) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let schemas = installation.policy.configured();
    let roles = schemas.map(|it| (it.name.as_str(), installation.exempt_only_in(&it.name)));
    roles.filter(|(_, roles)| !roles.is_empty()).collect()
}

fn platform_roles(policy: &Policy) -> BTreeSet<String> {
    let watchlist = &policy.watchlist;
    let roles = watchlist.roles.iter().chain(&watchlist.platform_roles);
    roles.map(ToString::to_string).collect()
}

fn exempt_databases(policy: &Policy) -> BTreeMap<&str, BTreeSet<String>> {
    let mut by_schema: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for schema in policy.configured() {
        for pattern in &schema.exempt_databases {
            let patterns = by_schema.entry(schema.name.as_str()).or_default();
            patterns.insert(like_pattern(pattern));
        }
    }
    by_schema
}

fn like_pattern(pattern: &str) -> String {
    pattern
        .replace('\\', "\\\\")
        .replace('%', "\\%")
        .replace('_', "\\_")
        .replace('*', "%")
}

/// An extension's script is not shown, and `U&"…"` can spell any name. A name that is not one
/// plain word has too many spellings to search for, so then every command matches.
fn mention<'a>(schemas: impl Iterator<Item = &'a str>) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let words: Vec<&str> = schemas.chain(["extension"]).collect();
    if words.iter().all(|word| word.chars().all(is_plain)) {
        format!(r"\m({})\M|u&", words.join("|"))
    } else {
        String::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Mode;

    fn document(exempt_roles: &[&str], mode: Mode) -> serde_json::Value {
        let exempt_roles: Vec<String> = exempt_roles.iter().map(|role| role.to_string()).collect();
        let policy = Policy::default();
        let installation = Installation {
            exempt_roles: &exempt_roles,
            mode,
            ..Installation::of(&policy)
        };
        let text = render(&installation).unwrap();
        assert!(!text.contains('$'));
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn the_hash_follows_who_may_do_what_and_nothing_else() {
        let hash = |roles, mode| document(roles, mode)["hash"].clone();
        assert_eq!(
            hash(&["a", "b"], Mode::Enforce),
            hash(&["b", "a", "a"], Mode::Audit)
        );
        assert_ne!(
            hash(&["a", "b"], Mode::Enforce),
            hash(&["a"], Mode::Enforce)
        );
    }

    #[test]
    fn a_dollar_sign_in_a_name_survives_without_ending_the_quote() {
        assert_eq!(
            document(&["$policy$"], Mode::Enforce)["exempt_roles"][0],
            "$policy$"
        );
    }

    #[test]
    fn a_schema_that_is_no_plain_word_is_taken_to_be_mentioned_everywhere() {
        assert_eq!(mention(["auth"].into_iter()), r"\m(auth|extension)\M|u&");
        assert_eq!(mention(["auth", "my.app"].into_iter()), "");
    }
}
