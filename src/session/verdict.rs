//! What judging one message gives.

use super::{
    Plan, Question,
    names::Events,
    path::Paths,
    prepared::{Defined, Definition, Target},
};
use crate::{
    policy::Finding,
    sql::{CopyIn, Encoding, Ident, Transaction},
};
use std::sync::Arc;

#[derive(Debug)]
pub(crate) enum Judgement {
    /// The server must answer first. The message is then judged again.
    Open {
        inquiry: Box<Inquiry>,
        statements: u64,
    },
    Settled(Verdict),
}

impl Verdict {
    /// For a text without effects, such as a read.
    #[inline]
    pub(super) fn plain(statements: u64, update: Update) -> Self {
        Self {
            findings: Vec::new(),
            exempted: Vec::new(),
            opens_transaction: false,
            statements,
            copies: Vec::new(),
            update,
        }
    }

    /// For a message that is too large to be read.
    pub(super) fn unread(copies: Vec<CopyIn>) -> Self {
        Self {
            copies,
            ..Self::plain(0, Update::unread())
        }
    }
}

/// A question, and what asking it ahead of the message could spoil.
#[derive(Debug)]
pub(crate) struct Inquiry {
    pub question: Question,
    /// The message fails unless it is alone in its transaction, as VACUUM does.
    pub must_be_alone: bool,
    /// The message fails once its transaction has a snapshot, as SET TRANSACTION does.
    pub must_precede_snapshot: bool,
    /// The message's first statement, if that is a rollback.
    pub rollback: Option<Transaction>,
}

#[derive(Debug)]
pub(crate) struct Verdict {
    pub findings: Vec<Finding>,
    /// What would be findings, were the login not exempt. To be logged if the message goes on.
    pub exempted: Vec<Finding>,
    /// The message has a transaction of its own open at the first finding.
    pub opens_transaction: bool,
    pub statements: u64,
    /// Those for which the client will send rows in answer to this message.
    pub copies: Vec<CopyIn>,
    /// To be applied if the message goes on to the server.
    pub update: Update,
}

/// What a message does to the session. Mostly that is nothing, so the rest is boxed.
#[derive(Debug)]
pub(crate) struct Update(pub(super) Step);

#[derive(Debug)]
pub(super) enum Step {
    /// `None` if what runs has no effects.
    Run(Option<Box<Aftermath>>),
    /// `None` closes a name that has no plan.
    Define(Target, Option<Box<Definition>>),
    /// Something runs that the guard has not read.
    Unread,
}

impl Update {
    /// For a message that runs nothing of interest.
    pub(crate) fn none() -> Self {
        Self(Step::Run(None))
    }

    /// For a message that may change the path in a way that no text shows.
    pub(crate) fn unread() -> Self {
        Self(Step::Unread)
    }

    /// The plan that it gives to a statement or portal.
    pub(crate) fn plan(&self) -> Option<&Arc<Plan>> {
        match &self.0 {
            Step::Define(_, definition) => definition.as_ref()?.plan(),
            Step::Run(_) | Step::Unread => None,
        }
    }

    pub(crate) fn ends_transaction(&self) -> bool {
        matches!(&self.0, Step::Run(Some(aftermath)) if aftermath.ends_transaction)
    }

    pub(crate) fn resets_settings(&self) -> bool {
        matches!(&self.0, Step::Run(Some(aftermath)) if aftermath.resets_settings)
    }

    pub(crate) fn sets_encoding(&self) -> bool {
        matches!(&self.0, Step::Run(Some(aftermath)) if aftermath.encoding.is_some())
    }
}

/// What running some SQL leaves behind. `None` is unchanged.
#[derive(Debug, Default)]
pub(super) struct Aftermath {
    pub paths: Option<Paths>,
    pub role: Option<Ident>,
    pub definitions: Defined,
    pub events: Events,
    /// If such a message runs, as in audit mode, a protected schema may hold new names.
    pub has_findings: bool,
    /// For each lexing setting its last value, or its default where the text shows none.
    pub conforming: Option<bool>,
    pub encoding: Option<Encoding>,
    /// Only in a file, which has no server to report the settings.
    pub lexing_steps: Vec<super::lexing::LexingStep>,
    pub ends_transaction: bool,
    pub resets_settings: bool,
}

/// How much a text matters to the guard, for comparing two readings of it. The first field
/// counts most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Weight {
    pub(super) has_findings: bool,
    pub(super) has_exempted: bool,
    pub(super) has_question: bool,
    pub(super) changes_session: bool,
}
