//! The watch's lines in the log. A look that finds what the one before it found logs nothing.

use super::Database;
use crate::database::doctor::{Look, Problem};
use std::collections::{BTreeMap, HashSet};

/// One REASSIGN OWNED can make thousands of problems.
const MOST_LOGGED: usize = 20;

/// Texts from the server go in fields, where control characters are escaped.
pub(super) fn log(database: &str, before: &Database, after: &Database) {
    if let Some(cause) = &after.failure {
        if before.failure != after.failure {
            tracing::warn!(database, cause, "the watch cannot look");
        }
        return;
    }
    if after.last_look.is_none() {
        return;
    }
    let count = after.problems().len();
    if before.current().is_none() || before.problems().len() != count {
        tracing::info!(database, problems = count, "the watch has looked");
    }
    for problem in new_problems(before, after).take(MOST_LOGGED) {
        tracing::warn!(database, kind = %problem.kind, summary = problem.summary, "the watch found a problem");
    }
}

/// Their series go, and so their alerts end.
pub(super) fn log_departures(departed: &BTreeMap<String, Database>) {
    for (database, last) in departed.iter().filter(|(_, it)| !it.is_passed_over) {
        let problems = last.problems().len();
        tracing::warn!(database, problems, "a database has left the watch");
    }
}

/// All that was learned is listed, since damage can hide among it.
pub(super) fn log_state(database: &str, look: &Look, earlier_warnings: &[String]) {
    for change in &look.learned {
        tracing::info!(database, change, "the watch learned a change");
    }
    for cause in &look.warnings {
        if !earlier_warnings.contains(cause) {
            tracing::warn!(database, cause, "the watch cannot rely on its state file");
        }
    }
}

fn new_problems<'a>(
    before: &'a Database,
    after: &'a Database,
) -> impl Iterator<Item = &'a Problem> {
    let known: HashSet<&String> = before.problems().iter().map(|old| &old.summary).collect();
    let found = after.problems().iter();
    found.filter(move |problem| !known.contains(&problem.summary))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::{
        doctor::Kind,
        watch::testing::{database_after, with_problems},
    };
    use anyhow::anyhow;

    #[test]
    fn a_problem_is_new_only_once_even_across_a_failure() {
        let before = database_after([Ok(with_problems(Kind::Owner, &["a"])), Err(anyhow!("down"))]);
        let after = before.after(Ok(Some(with_problems(Kind::Owner, &["a", "b"]))));
        let new: Vec<_> = new_problems(&before, &after)
            .map(|new| &new.summary)
            .collect();
        assert_eq!(new, ["b"]);
    }
}
