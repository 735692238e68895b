//! The text of a repair: steps, each under a comment, in an order in which they can run.

use super::quote;
use std::collections::BTreeMap;

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Comments alone, which the reader should see first.
    LeftToDo,
    SuspendBackstop,
    /// Every later step calls the service's objects by their right names.
    Names,
    /// Before any row is written, so that no foreign trigger runs as a superuser.
    DropTriggers,
    DropForeignKeys,
    DropConstraints,
    DropIndexes,
    Definitions,
    DropColumns,
    Bodies,
    /// Their signatures hold the names of types, which have not moved yet.
    MoveRoutines,
    MoveOthers,
    AddColumns,
    Alter,
    Create,
    Firing,
    /// A change of owner rewrites the grants.
    Owners,
    RevokeDelegated,
    Revoke,
    Grant,
    UncoverRows,
    Rows,
    CoverRows,
    ResumeBackstop,
}

#[derive(Default)]
pub(super) struct Script {
    steps: BTreeMap<Phase, Vec<String>>,
}

impl Script {
    pub(super) fn run(&mut self, phase: Phase, comment: &str, statements: &[String]) {
        let mut step = quote::comment(comment);
        for statement in statements {
            step.push_str(&format!("{statement};\n"));
        }
        self.steps.entry(phase).or_default().push(step);
    }

    /// For statements that rows or other objects may stand in the way of. They then have no effect
    /// but a warning, and the rest of the repair goes on.
    pub(super) fn attempt(&mut self, phase: Phase, comment: &str, statements: &[String]) {
        let statements: String = statements.iter().map(|it| format!("  {it};\n")).collect();
        let block = format!(
            " begin\n{statements}\
             exception when integrity_constraint_violation or dependent_objects_still_exist\n  \
             or syntax_error_or_access_rule_violation or feature_not_supported then\n  \
             raise warning 'not repaired: %', sqlerrm;\n\
             end "
        );
        self.run(phase, comment, &[format!("do {}", quote::literal(&block))]);
    }

    pub(super) fn explain(&mut self, summary: &str, advice: &str) {
        self.run(
            Phase::LeftToDo,
            &format!("NOT REPAIRED: {summary}\n{advice}"),
            &[],
        );
    }

    pub(super) fn has_statements(&self) -> bool {
        self.steps.keys().any(|phase| *phase != Phase::LeftToDo)
    }

    pub(super) fn render(self) -> String {
        if self.steps.is_empty() {
            return "-- There is nothing to repair.\n".into();
        }
        let steps: Vec<String> = self.steps.into_values().flatten().collect();
        let begin = include_str!("sql/begin.sql");
        format!("{begin}\n{}\ncommit;\n", steps.join("\n"))
    }
}
