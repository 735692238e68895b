//! The watch's lines in the log. A look that finds what the one before it found logs nothing.

use super::Status;
use crate::database::doctor::{Look, Problem};
use std::collections::HashSet;

/// One REASSIGN OWNED can make thousands of problems.
const MOST_LOGGED: usize = 20;

/// Texts from the server go in fields, where control characters are escaped.
pub(super) fn log(before: &Status, after: &Status) {
    let database = after.database.as_str();
    if let Some(cause) = &after.failure {
        if before.failure != after.failure {
            tracing::warn!(database, cause, "the watch cannot look");
        }
        return;
    }
    let count = problems(after).len();
    if before.current().is_none() || problems(before).len() != count {
        tracing::info!(database, problems = count, "the watch has looked");
    }
    for problem in new_problems(before, after).take(MOST_LOGGED) {
        tracing::warn!(kind = %problem.kind, summary = problem.summary, "the watch found a problem");
    }
}

/// All that was learned is listed, since damage can hide among it.
pub(super) fn log_state(look: &Look, earlier_warnings: &[String]) {
    for change in &look.learned {
        tracing::info!(change, "the watch learned a change");
    }
    for cause in &look.warnings {
        if !earlier_warnings.contains(cause) {
            tracing::warn!(cause, "the watch cannot rely on its state file");
        }
    }
}

fn problems(status: &Status) -> &[Problem] {
    match &status.last_look {
        Some(look) => &look.diagnosis.problems,
        None => &[],
    }
}

fn new_problems<'a>(before: &'a Status, after: &'a Status) -> impl Iterator<Item = &'a Problem> {
    let known: HashSet<&String> = problems(before).iter().map(|old| &old.summary).collect();
    let found = problems(after).iter();
    found.filter(move |problem| !known.contains(&problem.summary))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::{
        doctor::Kind,
        watch::testing::{settings, status_after, with_problems},
    };
    use anyhow::anyhow;

    #[test]
    fn a_problem_is_new_only_once_even_across_a_failure() {
        let before = status_after([Ok(with_problems(Kind::Owner, &["a"])), Err(anyhow!("down"))]);
        let after = before.after(Ok(with_problems(Kind::Owner, &["a", "b"])), &settings());
        let new: Vec<_> = new_problems(&before, &after)
            .map(|new| &new.summary)
            .collect();
        assert_eq!(new, ["b"]);
    }
}
