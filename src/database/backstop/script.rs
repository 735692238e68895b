//! Puts the files in `sql/` together. A script is two transactions. The first changes whatever
//! differs from the wanted state, and marks as *retired* what is no longer needed. The second waits
//! for the transactions that may not have seen that, puts their new tables right, and drops what is
//! retired.
//!
//! | Placeholder | Stands for |
//! |---|---|
//! | `@schema`, `@home` | The schema's name, bare and quoted |
//! | `@prefix`, `@own.` | What the name of an object starts with there, without and with the schema |
//! | `@anchor` | The name of the sequence that keeps the backstop from being dropped |
//! | `@parts` | An array of the objects' names without a prefix |
//! | `@functions`, `@signatures`, `@definitions` | The functions in this schema |
//! | `@event_triggers` | An array of their names |
//! | `@retired` | The comment that marks a retired object |
//! | `@lock_key` | Of the advisory lock by which two runs take turns |
//! | `@policy`, `@format`, `@release` | The policy's JSON, and two of its fields |
//! | `@remedy` | The remedy of the rule `backstop`, as a constant |
//! | `@wording` | The JSON of all the remedies |
//! | `@requested_home`, `@has_config` | What the command was given |
//! | Those in `FRAGMENTS` | The files of those names |
//!
//! Only the database knows where the backstop is, so the script fills in the first two rows itself.

use super::{
    Installation,
    document::{self, FORMAT, RELEASE},
    functions, remedies,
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

pub(super) fn removal() -> String {
    for_any_home(&script(
        "Removes realtime-guard's backstop from this database.",
        &changing(include_str!("sql/script/remove.sql"), ""),
        "",
        &tidying(""),
    ))
}

/// Asks whether a removal would find anything.
pub(super) fn has_parts() -> String {
    for_any_home(
        "select exists (\n@homes\n) \
         or exists (select from pg_event_trigger where evtname = any (@event_triggers))",
    )
}

/// The query behind the function `status()`.
pub(super) fn status() -> String {
    for_any_home(STATUS)
}

pub(super) fn traces() -> String {
    for_any_home(include_str!("sql/traces.sql"))
}

pub(super) fn installation(wanted: &Installation) -> serde_json::Result<String> {
    let definitions: Vec<String> = functions::all()
        .map(|function| format!("$definition$\n{}\n$definition$", function.definition))
        .collect();
    let signatures: Vec<String> = functions::all()
        .map(|function| format!("'{}'", function.signature()))
        .collect();
    let names = functions::all().map(|function| format!("@prefix{}", function.name));
    let requested_home = wanted
        .home
        .map_or("null".into(), |home| format!("'{home}'"));
    let compare = include_str!("sql/script/compare.sql")
        .replace("@requested_home", &requested_home)
        .replace("@has_config", &wanted.has_config.to_string());
    let install =
        include_str!("sql/script/install.sql").replace("@definitions", &definitions.join(",\n"));
    let plan_cover = include_str!("sql/script/plan_cover.sql");
    let script = script(
        "Installs realtime-guard's backstop in this database, or brings it up to date.",
        &format!("{compare}\n{}", in_home(&changing(&install, plan_cover))),
        &in_home(include_str!("sql/script/warn.sql")),
        &in_home(&tidying(plan_cover)),
    );
    Ok(for_any_home(&script)
        .replace("@signatures", &format!("array[{}]", signatures.join(", ")))
        .replace("@functions", &name_array(names))
        .replace("@format", &FORMAT.to_string())
        .replace("@release", RELEASE)
        .replace(
            "@remedy",
            &format!("$remedy${}$remedy$", Rule::Backstop.remedy()),
        )
        .replace("@wording", &remedies::render(wanted.policy)?)
        .replace("@policy", &document::render(wanted)?))
}

/// `warnings` runs once the change is made.
fn script(title: &str, change: &str, warnings: &str, tidy: &str) -> String {
    let report = include_str!("sql/script/report.sql");
    let wait = include_str!("sql/script/await.sql");
    // The tables stay locked until the commit, so nothing comes between it and the attempts.
    format!(
        "-- {title}\n-- Run it as a superuser, connected directly to Postgres.\n\
         {BEGIN}\n{change}commit;\n\n{BEGIN}\n{report}\n{warnings}\n{wait}\n{tidy}commit;\n"
    )
}

fn changing(change: &str, plan_cover: &str) -> String {
    attempts(false, change, plan_cover, "")
}

fn tidying(plan_cover: &str) -> String {
    let drop_retired = include_str!("sql/script/drop_retired.sql");
    attempts(true, "", plan_cover, drop_retired)
}

/// `plan_cover` finds the tables that need a trigger.
fn attempts(is_tidying: bool, before_tables: &str, plan_cover: &str, after_tables: &str) -> String {
    include_str!("sql/script/change.sql")
        .replace("@is_tidying", &is_tidying.to_string())
        .replace("@before_tables", before_tables)
        .replace("@plan_cover", plan_cover)
        .replace("@after_tables", after_tables)
}

fn in_home(block: &str) -> String {
    include_str!("sql/script/in_home.sql").replace("@block", block.trim_end())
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
    fn only_the_placeholders_for_the_schema_are_left_in_a_script() {
        assert!(!removal().replace("@>", "").contains('@'));
        let script = installation(&Installation::of(&Default::default())).unwrap();
        let known = ["@>", "@own.", "@prefix", "@home", "@schema"];
        let rest = known.iter().fold(script, |text, it| text.replace(it, ""));
        assert!(!rest.contains('@'));
    }
}
