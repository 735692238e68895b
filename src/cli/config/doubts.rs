//! Warnings about a policy that is valid, and hardly means what its author wanted. They stop
//! nothing, because Postgres does allow such names.

use crate::{
    policy::{Allowance, Policy, Schema, realtime},
    sql::Ident,
};

pub(super) fn of(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    for schema in policy.configured() {
        let doubts = name(&schema.name)
            .into_iter()
            .chain(qualified_names(schema))
            .chain(forgotten_messages(schema));
        warnings.extend(doubts.map(|doubt| format!("[schemas.{:?}] {doubt}", schema.name)));
    }
    warnings
}

fn name(name: &str) -> Option<String> {
    let advice = if name.contains('.') {
        "A table cannot be protected alone: move it to a schema of its own, and name that"
    } else if name.contains(['*', ',']) {
        "Patterns and lists do not work here: give each schema a table of its own"
    } else if name.contains('"') || name != name.trim() {
        "Spell it as Postgres stores it, without SQL's quotes or spaces around it"
    } else if name != realtime::SCHEMA && name.eq_ignore_ascii_case(realtime::SCHEMA) {
        "For Realtime's, write it in lower case"
    } else {
        return None;
    };
    Some(format!(
        "protects nothing, unless a schema has this very name. {advice}"
    ))
}

fn qualified_names(schema: &Schema) -> impl Iterator<Item = String> {
    let prefix = format!("{}.", schema.name);
    let names = schema.allow.keys().chain(&schema.objects);
    names.filter_map(move |name| {
        let bare = name.strip_prefix(&prefix)?;
        Some(format!(
            "has {name:?}, which matches nothing. Write {bare:?}, without its schema"
        ))
    })
}

fn forgotten_messages(schema: &Schema) -> Option<String> {
    let is_named = schema.allow.contains_key(realtime::MESSAGES);
    let allows = |allowance| schema.allows(&Ident::new(realtime::MESSAGES), allowance);
    let is_covered = allows(Allowance::Policy) && allows(Allowance::Insert);
    let is_forgotten = schema.name == realtime::SCHEMA && !is_named && !is_covered;
    is_forgotten.then(|| {
        "sets `allow` without `messages`, which forbids policies on realtime.messages or \
         broadcasts by INSERT. To keep them, add messages = [\"policy\", \"insert\", \
         \"grant_select_insert\"]; to forbid them, messages = []"
            .to_owned()
    })
}

#[cfg(test)]
mod tests {
    use crate::cli::config::File;

    fn doubts(file: &str) -> Vec<String> {
        super::of(&toml::from_str::<File>(file).unwrap().policy())
    }

    #[test]
    fn each_doubtful_table_gets_one_warning_with_its_cure() {
        for (file, cure) in [
            ("[schemas.'public.audit_log']", "a schema of its own"),
            ("[schemas.'tenant_*']", "Patterns and lists"),
            ("[schemas.'auth, storage']", "Patterns and lists"),
            ("[schemas.'\"App\"']", "without SQL's quotes"),
            ("[schemas.Realtime]", "lower case"),
            ("[schemas.app.allow]\n'app.notes' = []", "Write \"notes\""),
            ("[schemas.app]\nobjects = ['app.n*']", "Write \"n*\""),
            (
                "[schemas.realtime.allow]\nsubscription = []",
                "add messages",
            ),
            ("[schemas.realtime.allow]\n'*' = ['policy']", "add messages"),
        ] {
            let doubts = doubts(file);
            assert!(
                matches!(&*doubts, [one] if one.contains(cure)),
                "{file}: {doubts:?}"
            );
        }
    }

    #[test]
    fn a_policy_that_says_what_it_means_gets_none() {
        for file in [
            "",
            "[schemas.App]",
            "[schemas.realtime.allow]\nmessages = []",
            "[schemas.realtime.allow]\n'mess*' = ['policy', 'insert']",
            include_str!("../../../config/hosted.toml"),
            include_str!("../../../config/auth-and-storage.toml"),
        ] {
            assert_eq!(doubts(file), [""; 0], "{file}");
        }
    }
}
