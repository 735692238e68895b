//! The text of a repair: steps, each under a comment, in an order in which they can run.

use super::quote;
use crate::database::databases::Target;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::collections::BTreeMap;

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    SuspendBackstop,
    Destinations,
    /// Every later step calls the service's objects by their right names.
    Names,
    /// Before any row is written, so that no foreign trigger runs as a superuser.
    DropTriggers,
    DropForeignKeys,
    DropConstraints,
    DropIndexes,
    Routines,
    Definitions,
    DropColumns,
    Bodies,
    /// Their signatures hold the names of types, which have not moved yet.
    MoveRoutines,
    MoveOthers,
    Attach,
    AddColumns,
    Alter,
    Create,
    Firing,
    /// A change of owner rewrites the grants.
    Owners,
    RevokeDelegated,
    Revoke,
    Grant,
    Rows,
    ResumeBackstop,
}

#[derive(Default)]
pub(super) struct Script {
    /// The comments at the top: what is left to do, and what changes for the user.
    left: Vec<String>,
    news: Vec<String>,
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
            "begin\n{statements}\
             exception when integrity_constraint_violation or dependent_objects_still_exist\n  \
             or syntax_error_or_access_rule_violation or feature_not_supported then\n  \
             raise warning 'not repaired: %', sqlerrm;\n\
             end"
        );
        self.run(phase, comment, &[block]);
    }

    pub(super) fn explain(&mut self, summary: &str, advice: &str) {
        let entry = format!("NOT REPAIRED: {summary}\n{advice}");
        self.left.push(quote::comment(&entry) + "\n");
    }

    pub(super) fn announce(&mut self, news: &str) {
        self.news.push(quote::comment(news));
    }

    pub(super) fn has_statements(&self) -> bool {
        !self.steps.is_empty()
    }

    /// The steps are the body of one block of PL/pgSQL, which can let go of its locks and try again.
    pub(super) fn render(self, target: &Target) -> String {
        let top = self.left.concat() + &self.news.concat();
        if !self.has_statements() {
            let nothing = if top.is_empty() {
                "-- There is nothing to repair.\n"
            } else {
                "-- There is nothing that a script can repair.\n"
            };
            return top + nothing;
        }
        let steps: Vec<String> = self.steps.into_values().flatten().collect();
        let block = include_str!("sql/retry.sql").replace("@steps", &steps.join("\n"));
        let begin = include_str!("sql/begin.sql");
        let (mut connect, mut check) = (String::new(), String::new());
        if target.is_matched {
            connect = connect_to(&target.name);
            check = only_in(&target.name);
        }
        let block = quote::literal(&block);
        format!("{top}\n{connect}{begin}{check}\ndo {block};\ncommit;\n")
    }
}

/// Commands of psql's. It takes some names for connection strings, so each is given as one, in
/// which no character is special.
fn connect_to(database: &str) -> String {
    let name = utf8_percent_encode(database, NON_ALPHANUMERIC);
    format!(
        "\\set ON_ERROR_ROLLBACK off\n\
         \\connect -reuse-previous=on 'postgresql:///{name}'\n"
    )
}

/// Aborts the transaction elsewhere: at its prompt, psql stays where it was if it cannot connect.
fn only_in(database: &str) -> String {
    let block = format!(
        "begin\n  \
         if current_database() <> {} then\n    \
         raise exception 'this part of the repair is for another database';\n  \
         end if;\n\
         end",
        quote::literal(database)
    );
    format!("do {};\n", quote::literal(&block))
}
