//! Puts the files in `sql/` together. A script is two transactions. The first changes whatever
//! differs from the wanted state, and marks as *retired* what is no longer needed. The second waits
//! for the transactions that may not have seen that, puts their new tables right, and drops what is
//! retired.
//!
//! | Placeholder | Stands for |
//! |---|---|
//! | `@schema`, `@home` | The schema's name, bare and quoted |
//! | `@own.` | The schema, and what the name of an object starts with there |
//! | `@anchor` | The name of the sequence that keeps the backstop from being dropped |
//! | `@parts` | An array of the objects' names without a prefix |
//! | `@functions`, `@signatures`, `@definitions` | The functions in this schema |
//! | `@event_triggers` | An array of their names |
//! | `@retired` | The comment that marks a retired object |
//! | `@lock_key` | Of the advisory lock by which two runs take turns |
//! | `@policy`, `@format`, `@release` | The policy's JSON, and two of its fields |
//! | `@remedy` | The remedy of the rule `backstop`, as a constant |
//! | `@wording` | The JSON of all the remedies |
//! | Those in `FRAGMENTS` | The files of those names |

use super::{
    Home,
    document::{FORMAT, RELEASE},
    functions,
};
use crate::policy::{
    Rule,
    backstop::{ANCHOR, EVENT_TRIGGERS, PARTS},
};

/// Databases hold this text, so it never changes.
const RETIRED: &str = "'Retired by realtime-guard, whose next backstop script drops it'";

/// "rtgd" in ASCII.
const LOCK_KEY: &str = "1920231268";

const BEGIN: &str = include_str!("sql/script/begin.sql");
const STATUS: &str = include_str!("sql/status.sql");

/// Each may use those after it.
const FRAGMENTS: [(&str, &str); 9] = [
    (
        "@change_tables",
        include_str!("sql/script/change_tables.sql"),
    ),
    ("@homes", include_str!("sql/script/homes.sql")),
    ("@mark_retired", include_str!("sql/script/mark_retired.sql")),
    ("@stamp", include_str!("sql/script/stamp.sql")),
    ("@suspend", include_str!("sql/script/suspend.sql")),
    ("@session", include_str!("sql/script/session.sql")),
    ("@tables", include_str!("sql/tables.sql")),
    ("@cover_steps", include_str!("sql/cover_steps.sql")),
    ("@status", STATUS),
];

pub(crate) fn removal() -> String {
    for_any_home(&script(
        "Removes realtime-guard's backstop from this database.",
        include_str!("sql/script/remove.sql"),
        "",
        "",
    ))
}

/// The query behind the function `status()`.
pub(super) fn status() -> String {
    for_any_home(STATUS)
}

pub(super) fn traces() -> String {
    for_any_home(include_str!("sql/traces.sql"))
}

pub(super) fn installation(policy: &str, wording: &str, home: &Home) -> String {
    let prepare_schema = if home.is_own() {
        include_str!("sql/script/own_schema.sql")
    } else {
        include_str!("sql/script/shared_schema.sql")
    };
    let definitions: Vec<String> = functions::all()
        .map(|function| format!("$definition$\n{}\n$definition$", function.definition))
        .collect();
    let signatures: Vec<String> = functions::all()
        .map(|function| format!("'{}'", function.signature()))
        .collect();
    let names = functions::all().map(|function| format!("{}{}", home.prefix(), function.name));
    let install = include_str!("sql/script/install.sql")
        .replace("@prepare_schema", prepare_schema.trim_end())
        .replace("@definitions", &definitions.join(",\n"));
    let script = script(
        "Installs realtime-guard's backstop in this database, or brings it up to date.",
        &install,
        include_str!("sql/script/plan_cover.sql"),
        include_str!("sql/script/warn.sql"),
    );
    for_any_home(&script)
        .replace("@signatures", &format!("array[{}]", signatures.join(", ")))
        .replace("@functions", &name_array(names))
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

/// `plan_cover` finds the tables that need a trigger. `warnings` runs once the change is made.
fn script(title: &str, change: &str, plan_cover: &str, warnings: &str) -> String {
    let attempts = |is_tidying: bool, before_tables: &str, after_tables: &str| {
        include_str!("sql/script/change.sql")
            .replace("@is_tidying", &is_tidying.to_string())
            .replace("@before_tables", before_tables)
            .replace("@plan_cover", plan_cover)
            .replace("@after_tables", after_tables)
    };
    let change = attempts(false, change, "");
    let wait = include_str!("sql/script/await.sql");
    let tidy = attempts(true, "", include_str!("sql/script/drop_retired.sql"));
    // The tables stay locked until the commit, so nothing comes between it and the attempts.
    format!(
        "-- {title}\n-- Run it as a superuser, connected directly to Postgres.\n\
         {BEGIN}\n{change}commit;\n\n{BEGIN}\n{warnings}\n{wait}\n{tidy}commit;\n"
    )
}

fn for_any_home(sql: &str) -> String {
    let include = |sql: String, (name, text): &(&str, &str)| sql.replace(name, text.trim_end());
    FRAGMENTS
        .iter()
        .fold(sql.to_owned(), include)
        .replace("@retired", RETIRED)
        .replace("@lock_key", LOCK_KEY)
        .replace("@anchor", ANCHOR)
        .replace("@event_triggers", &name_array(EVENT_TRIGGERS))
        .replace("@parts", &name_array(PARTS))
}

fn name_array(names: impl IntoIterator<Item = impl ToString>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    format!("('{{{}}}'::name[])", names.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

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
