//! The session of a script, every statement of which is taken to succeed.

use super::{
    Batch, TransactionState,
    judge::{Judge, Judged},
    lexing::ScriptLexing,
    names::{Databases, Names},
    path::Paths,
    state::State,
};
use crate::{
    policy::{Finding, Policy},
    sql::{Ident, Lexing, Meter},
};
use std::{mem, sync::Arc};

const DEFAULT_PATH: &[u8] = b"\"$user\", public";

/// A point at which a script's course divides or joins. Which arm runs is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Branch {
    If,
    Elif,
    Else,
    End,
}

#[derive(Debug)]
struct Fork {
    /// What each arm starts from.
    before: Paths,
    /// What the arms before the current one may have left.
    after: Option<Paths>,
    has_else: bool,
}

#[derive(Debug)]
pub(crate) struct FileSession {
    state: State,
    lexing: ScriptLexing,
    databases: Databases,
    /// The open conditionals, innermost last.
    forks: Vec<Fork>,
}

impl FileSession {
    pub(crate) fn new(policy: Arc<Policy>) -> Self {
        let mut state = State::new(policy, None);
        state.paths.learn(DEFAULT_PATH, TransactionState::Idle);
        Self {
            state,
            lexing: ScriptLexing::default(),
            databases: Databases::default(),
            forks: Vec::new(),
        }
    }

    /// Starts the session of another script. What earlier ones left in the database remains.
    pub(crate) fn begin_script(&mut self) {
        self.forks.clear();
        self.reconnect(Some(Ident::EMPTY));
        self.state.actor.set_database(None);
    }

    /// Starts a new session within a script, in the same database unless another is named.
    pub(crate) fn reconnect(&mut self, database: Option<Ident>) {
        self.databases.reconnect(database);
        let known = match database {
            None => self.state.actor.database(),
            // An arm may not run, so that the script may be in either database from here on.
            Some(_) if !self.forks.is_empty() => None,
            Some(name) if is_connection_string(name.bytes()) => None,
            Some(name) => Some(name),
        };
        *self = Self {
            databases: mem::take(&mut self.databases),
            forks: mem::take(&mut self.forks),
            ..Self::new(self.state.actor.shared_policy())
        };
        self.state.actor.set_database(known);
    }

    /// Each arm starts with the path from before the first, and any may give the path after them.
    pub(crate) fn branch(&mut self, branch: Branch) {
        let paths = &mut self.state.paths;
        if branch == Branch::If {
            return self.forks.push(Fork {
                before: paths.clone(),
                after: None,
                has_else: false,
            });
        }
        let Some(mut fork) = self.forks.pop() else {
            return;
        };
        if let Some(after) = &fork.after {
            paths.include(after);
        }
        if branch != Branch::End {
            fork.after = Some(mem::replace(paths, fork.before.clone()));
            fork.has_else |= branch == Branch::Else;
            self.forks.push(fork);
        } else if !fork.has_else {
            paths.include(&fork.before);
        }
    }

    /// How the next statement is cut into tokens.
    pub(crate) fn lexing(&self) -> Lexing {
        self.lexing.current()
    }

    /// The findings in a text, which leaves the session as it is.
    pub(crate) fn findings(&self, text: &[u8]) -> Vec<Finding> {
        self.judge(text).findings
    }

    /// The findings in a text, which then counts as run.
    pub(crate) fn run(&mut self, text: &[u8]) -> Vec<Finding> {
        let Judged {
            findings,
            aftermath,
            ..
        } = self.judge(text);
        if let Some(paths) = aftermath.paths {
            self.state.paths = paths;
        }
        self.state.paths.end_of_script_statement();
        if let Some(role) = aftermath.role {
            self.state.actor.set_role(role);
        }
        for (definition, _) in aftermath.definitions.statements {
            self.state.statements.confirm(definition);
        }
        for event in aftermath.events.iter() {
            self.databases.apply(event, self.state.paths.candidates());
        }
        for step in aftermath.lexing_steps {
            self.lexing.apply(step);
        }
        findings
    }

    /// After a SET LOCAL outside a block, a backslash may or may not escape a quote.
    fn judge(&self, text: &[u8]) -> Judged {
        let mut judged = self.judge_as(text, self.lexing());
        let wrapped = self.lexing.if_wrapped();
        if judged.findings.is_empty() && wrapped.conforming != self.lexing().conforming {
            judged.findings = self.judge_as(text, wrapped).findings;
            for finding in &mut judged.findings {
                finding.removable = None;
            }
        }
        judged
    }

    fn judge_as(&self, text: &[u8], lexing: Lexing) -> Judged {
        let names = Names::File(&self.databases);
        let meter = Meter::unlimited();
        let mut judge = Judge::new(&self.state, names, lexing, Batch::default(), &meter);
        judge.read(text, lexing);
        judge.finish()
    }
}

/// What psql takes for one in place of a database's name.
fn is_connection_string(argument: &[u8]) -> bool {
    argument.starts_with(b"postgresql://")
        || argument.starts_with(b"postgres://")
        || argument.contains(&b'=')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The objects that the last statement is refused for.
    fn refused_after(statements: &[&str]) -> Vec<String> {
        let mut session = FileSession::new(Arc::default());
        let findings = statements.iter().map(|sql| session.run(sql.as_bytes()));
        let last = findings.reduce(|_, later| later).unwrap();
        last.into_iter().map(|finding| finding.object).collect()
    }

    #[test]
    fn an_unqualified_name_follows_the_path_that_the_file_set() {
        assert!(refused_after(&["drop table messages"]).is_empty());
        assert_eq!(
            refused_after(&["set search_path = realtime", "drop table messages"]),
            ["realtime.messages"]
        );
    }

    #[test]
    fn a_table_that_the_file_made_hides_realtimes_until_it_is_dropped() {
        let mut script = vec![
            "set search_path = public, realtime",
            "create table messages (id int)",
            "drop table messages",
        ];
        assert!(refused_after(&script).is_empty());
        script.push("drop table messages");
        assert_eq!(refused_after(&script), ["realtime.messages"]);
    }

    #[test]
    fn a_prepared_statement_is_judged_again_until_it_is_deallocated() {
        let mut script = vec![
            "prepare p as delete from subscription",
            "set search_path = realtime",
            "execute p",
        ];
        assert_eq!(refused_after(&script), ["realtime.subscription"]);
        script.extend(["deallocate all", "execute p"]);
        assert!(refused_after(&script).is_empty());
    }

    #[test]
    fn a_lexing_setting_holds_until_it_is_reset() {
        let mut session = FileSession::new(Arc::default());
        session.run(b"set standard_conforming_strings = off");
        session.run(b"select 1");
        assert!(!session.lexing().conforming);
        session.run(b"reset standard_conforming_strings");
        assert!(session.lexing().conforming);
    }

    #[test]
    fn a_routines_own_path_ends_with_its_body() {
        let script = [
            "create function f() returns int set search_path = realtime language sql as 'select 1'",
            "drop table messages",
        ];
        assert!(refused_after(&script).is_empty());
    }
}
