//! Puts the files in `sql/` together, and fills in their placeholders:
//!
//! | Placeholder | Stands for |
//! |---|---|
//! | `@schema`, `@home` | The schema's name, bare and quoted |
//! | `@own.` | The schema, and what the name of an object starts with there |
//! | `@anchor` | The name of the sequence that keeps the backstop from being dropped |
//! | `@parts` | An array of the objects' names without a prefix |
//! | `@functions` | An array of the functions' names in this schema |
//! | `@policy`, `@format`, `@release` | The policy's JSON, and two of its fields |
//! | `@remedy` | The remedy of the rule `backstop`, as a constant |
//! | `@wording` | The JSON of all the remedies |
//! | `@remove`, `@status` | The files of those names |

use super::{
    Home,
    document::{FORMAT, RELEASE},
};
use crate::policy::{
    Rule,
    backstop::{ANCHOR, PARTS},
};

/// The one part that is no function.
const VIEW: &str = "parts";

const BEGIN: &str = include_str!("sql/begin.sql");
const REMOVE: &str = include_str!("sql/remove.sql");
const OWN_SCHEMA: &str = include_str!("sql/own_schema.sql");
const SHARED_SCHEMA: &str = include_str!("sql/shared_schema.sql");
const STATUS: &str = include_str!("sql/status.sql");
const DEFINITIONS: [&str; 8] = [
    include_str!("sql/policy.sql"),
    include_str!("sql/refuse.sql"),
    include_str!("sql/rows.sql"),
    include_str!("sql/privileges.sql"),
    include_str!("sql/start.sql"),
    include_str!("sql/commands.sql"),
    include_str!("sql/drops.sql"),
    include_str!("sql/finish.sql"),
];

pub(crate) fn removal() -> String {
    let remove = for_any_home(REMOVE);
    format!(
        "-- Removes realtime-guard's backstop from this database.\n{BEGIN}\n{remove}\ncommit;\n"
    )
}

/// The query behind the function `status()`.
pub(super) fn status() -> String {
    for_any_home(STATUS)
}

pub(super) fn installation(policy: &str, wording: &str, home: &Home) -> String {
    let schema = if home.is_own() {
        OWN_SCHEMA
    } else {
        SHARED_SCHEMA
    };
    let definitions = DEFINITIONS.join("\n");
    let script = format!(
        "-- Installs realtime-guard's backstop in this database, in place of any earlier one.\n\
         {BEGIN}\n{schema}\n{definitions}\ncommit;\n"
    );
    let script = script
        .replace("@remove", REMOVE.trim_end())
        .replace("@status", STATUS.trim_end());
    let functions = PARTS.iter().filter(|part| **part != VIEW);
    let functions = functions.map(|part| format!("{}{part}", home.prefix()));
    for_any_home(&script)
        .replace("@functions", &name_array(functions))
        .replace("@format", &FORMAT.to_string())
        .replace("@release", RELEASE)
        .replace(
            "@remedy",
            &format!("$remedy${}$remedy$", Rule::Backstop.remedy()),
        )
        .replace("@own.", &format!("@home.{}", home.prefix()))
        .replace("@home", &home.quoted())
        .replace("@schema", home.name())
        // Last, because the names in them may hold anything.
        .replace("@wording", wording)
        .replace("@policy", policy)
}

fn for_any_home(sql: &str) -> String {
    sql.replace("@anchor", ANCHOR)
        .replace("@parts", &name_array(PARTS.iter().map(ToString::to_string)))
}

fn name_array(names: impl Iterator<Item = String>) -> String {
    format!("('{{{}}}'::name[])", names.collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn the_proxy_knows_exactly_the_objects_that_the_script_makes() {
        let sql = DEFINITIONS.concat();
        let made: BTreeSet<&str> = ["create function @own.", "create view @own."]
            .iter()
            .flat_map(|start| sql.split(start).skip(1))
            .filter_map(|rest| rest.split(['(', ' ']).next())
            .collect();
        assert_eq!(made, PARTS.iter().copied().collect());
    }

    #[test]
    fn no_placeholder_is_left_in_a_script() {
        let elsewhere = "extensions".parse().unwrap();
        for script in [
            removal(),
            installation("{}", "{}", &Home::default()),
            installation("{}", "{}", &elsewhere),
        ] {
            assert!(!script.replace("@>", "").contains('@'));
        }
    }
}
