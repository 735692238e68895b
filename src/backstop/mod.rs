//! The SQL that enforces the policy inside Postgres. The policy goes in as one JSON constant;
//! all the logic is in the `.sql` files beside this one, where an administrator can read it.

pub(crate) mod apply;

use crate::{
    policy::{BACKSTOP, Policy, Rule},
    sql::quoted,
};
use serde_json::{Map, Value, json};

/// Of the installed objects. Every release's script replaces or removes every earlier format.
const FORMAT_VERSION: u32 = 1;

const BEGIN: &str = include_str!("begin.sql");
const PARTS: [&str; 4] = [
    include_str!("policy.sql"),
    include_str!("rows.sql"),
    include_str!("privileges.sql"),
    include_str!("definitions.sql"),
];

pub(crate) fn removal() -> String {
    format!("-- Removes realtime-guard's backstop from this database.\n{BEGIN}\ncommit;\n")
}

pub(crate) fn installation(policy: &Policy, exempt_roles: &[String]) -> String {
    let mut schemas: Map<String, Value> = policy
        .configured()
        .map(|schema| {
            let allow: Map<String, Value> = schema
                .allow
                .iter()
                .map(|(pattern, allowed)| (like_pattern(pattern), json!(allowed)))
                .collect();
            (
                schema.name.clone(),
                json!({ "allow": allow, "allow_grant_usage": schema.allow_grant_usage }),
            )
        })
        .collect();
    schemas.insert(BACKSTOP.into(), json!({}));
    let remedies: Map<String, Value> = Rule::all()
        .filter(|rule| !rule.is_limit())
        .map(|rule| (rule.name().into(), rule.remedy().into()))
        .collect();
    let document = format!(
        "{:#}",
        json!({ "exempt_roles": exempt_roles, "schemas": schemas, "remedies": remedies })
    );
    let (release, parts) = (env!("CARGO_PKG_VERSION"), PARTS.join("\n"));
    // An E'' constant means the same under either standard_conforming_strings.
    let constant =
        String::from_utf8_lossy(&quoted(document.replace('\\', "\\\\").as_bytes(), b'\''))
            .into_owned();
    format!(
        "-- Installs realtime-guard's backstop in this database, in place of any earlier one.
{BEGIN}
create schema realtime_guard;

create function realtime_guard.version(out format int, out release text) language sql immutable
  as $$ select {FORMAT_VERSION}, '{release}' $$;

-- Tables are named by LIKE patterns.
create function realtime_guard.policy() returns jsonb language sql immutable
  return E{constant}::jsonb;

{parts}
commit;
"
    )
}

fn like_pattern(pattern: &str) -> String {
    pattern
        .replace('\\', "\\\\")
        .replace('%', "\\%")
        .replace('_', "\\_")
        .replace('*', "%")
}
