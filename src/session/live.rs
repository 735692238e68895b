//! The session of a connection. What is sent counts as proposed until the server confirms it.

use super::{
    Batch, Catalog, Completion, Input, Judgement, Oracle, Plan, TransactionState, Update, Verdict,
    Weight,
    judge::{self, Judge, Judged},
    names::{Answers, Names},
    prepared::{Namespace, Place, PlanBuilder, Target},
    state::State,
    verdict::{Aftermath, Step},
};
use crate::{
    policy::{Finding, Login, Policy},
    sql::{Effect, Ident, Lexing, Limit, Meter, Quote, Span},
};
use std::{ops::AddAssign, sync::Arc, time::Instant};

/// What the caller knows of the connection when a message is judged.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Situation<'m> {
    pub oracle: Oracle,
    pub goal: Goal,
    /// As the server last reported it.
    pub lexing: Lexing,
    pub batch: Batch,
    /// If it runs out, the judgement is worthless.
    pub meter: &'m Meter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// One finding settles the matter, whatever else could be asked.
    AnyFinding,
    EveryFinding,
}

/// The definitions of statements and portals that wait for one reply. Replies come in order, so
/// counting them is enough.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Proposal {
    statements: usize,
    portals: usize,
}

impl AddAssign for Proposal {
    fn add_assign(&mut self, later: Self) {
        self.statements += later.statements;
        self.portals += later.portals;
    }
}

#[cfg(test)]
impl Proposal {
    pub(crate) fn of_statements(statements: usize) -> Self {
        Self {
            statements,
            portals: 0,
        }
    }
}

#[derive(Debug)]
pub(crate) struct LiveSession {
    state: State,
    portals: Namespace,
    answers: Answers,
}

impl LiveSession {
    /// The path is unknown until the server tells it.
    pub(crate) fn new(policy: Arc<Policy>, login: Login) -> Self {
        Self {
            state: State::new(policy, Some(login)),
            portals: Namespace::default(),
            answers: Answers::Stale,
        }
    }

    pub(crate) fn set_policy(&mut self, policy: Arc<Policy>) {
        self.state.actor.set_policy(policy);
        self.state.absences.forget();
        self.forget_answers();
    }

    /// What the server may run for this statement, if that is of any interest.
    #[inline]
    pub(crate) fn statement(&self, name: &Ident, batch: Batch, meter: &Meter) -> Option<Arc<Plan>> {
        self.state.statements.plan(name, batch, meter)
    }

    #[inline]
    pub(crate) fn portal(&self, name: &Ident, batch: Batch, meter: &Meter) -> Option<Arc<Plan>> {
        self.portals.plan(name, batch, meter)
    }

    /// Gives a prepared statement its plan, or closes it.
    #[inline]
    pub(crate) fn define_statement(&self, name: &Ident, plan: Option<Arc<Plan>>) -> Update {
        let definition = self.state.statements.definition(name, plan);
        Update(Step::Define(Target::Statement, definition))
    }

    /// Gives a portal its plan, or closes it.
    #[inline]
    pub(crate) fn define_portal(&self, name: &Ident, plan: Option<Arc<Plan>>) -> Update {
        let definition = self.portals.definition(name, plan);
        Update(Step::Define(Target::Portal, definition))
    }

    /// Whether the meaning of a statement lies in the values that are bound to it.
    pub(crate) fn reads_parameters(&self, statement: &Ident, batch: Batch) -> bool {
        let meter = Meter::unlimited();
        let mut plans = self.state.statements.plans(statement, batch, &meter);
        plans.any(|plan| plan.takes_parameters())
    }

    #[inline]
    pub(crate) fn judge(&self, input: &Input, situation: Situation) -> Judgement {
        let mut kept = PlanBuilder::default();
        // Most texts are reads, which have no effects and so need no judge.
        let mut judge = None;
        let mut plain = 0;
        match *input {
            Input::Query { text, lexing } | Input::Parse { text, lexing, .. } => {
                let mut kept = matches!(input, Input::Parse { .. }).then_some(&mut kept);
                let mut receive = |effect| match (&mut judge, &effect) {
                    (None, Effect::End(_)) => plain += 1,
                    (judge, _) => judge
                        .get_or_insert_with(|| self.judge_after(plain, situation))
                        .keep_and_judge(&effect, &mut kept),
                };
                judge::read(&self.state, text, lexing, situation.meter, &mut receive);
            }
            Input::Bind {
                plan,
                parameters: Some(parameters),
                ..
            } => {
                let judge = judge.insert(self.new_judge(situation));
                judge.bind(plan, parameters, Some(&mut kept));
            }
            Input::Bind { plan, .. } | Input::Execute(plan) => {
                judge.insert(self.new_judge(situation)).replay(plan);
            }
        }
        let update = match (judge, input) {
            (Some(judge), _) => return self.conclude(judge, kept, input, situation.goal),
            (None, Input::Parse { name, .. }) => self.define_statement(name, None),
            (None, _) => Update::none(),
        };
        Judgement::Settled(Verdict::plain(plain, update))
    }

    #[inline(never)]
    fn conclude(&self, judge: Judge, kept: PlanBuilder, input: &Input, goal: Goal) -> Judgement {
        let Judged {
            mut findings,
            mut exempted,
            opens_transaction,
            statements,
            mut copies,
            mut inquiry,
            aftermath,
        } = judge.finish();
        if matches!(input, Input::Parse { .. } | Input::Bind { .. }) {
            // A prepared statement of an exempt login is logged when it runs.
            exempted.clear();
            // Only an Execute can take a COPY's rows, and until then the server does nothing.
            if !copies.is_empty() && statements <= 1 {
                findings.clear();
                inquiry = None;
            }
            copies.clear();
        }
        if let Some(inquiry) = inquiry
            && (findings.is_empty() || goal == Goal::EveryFinding)
        {
            return Judgement::Open {
                inquiry: Box::new(inquiry),
                statements,
            };
        }

        let mut is_full = false;
        let update = match *input {
            Input::Query { .. } | Input::Execute(_) => Update(Step::Run(Some(Box::new(aftermath)))),
            Input::Parse { name, text, lexing } => {
                let plan = kept.finish(|| Quote::new(text, lexing.conforming));
                let plan = fitting(plan, &self.state.statements, &mut is_full);
                self.define_statement(name, plan)
            }
            Input::Bind {
                portal,
                plan,
                parameters: None,
            } => self.define_portal(portal, Some(Arc::clone(plan))),
            Input::Bind { portal, plan, .. } => {
                let bound = kept.finish(|| plan.quote().clone());
                let bound = fitting(bound, &self.portals, &mut is_full);
                self.define_portal(portal, bound)
            }
        };
        let mut verdict = Verdict {
            findings,
            exempted,
            opens_transaction,
            statements,
            copies,
            update,
        };
        if is_full {
            self.add_limit(Limit::Prepared, &mut verdict);
        }
        Judgement::Settled(verdict)
    }

    /// Judges a message that cannot be held. `start` is what is known of a Query's text.
    pub(crate) fn judge_excess(&self, limit: Limit, start: &[u8], situation: Situation) -> Verdict {
        let mut judge = self.new_judge(situation);
        judge.read(start, situation.lexing);
        let mut verdict = Verdict::unread(judge.finish().copies);
        self.add_limit(limit, &mut verdict);
        verdict
    }

    fn add_limit(&self, limit: Limit, verdict: &mut Verdict) {
        let finding = Finding::limit(limit, Span::default());
        if self.state.actor.policy().waives_limits() {
            verdict.exempted.push(finding);
        } else {
            verdict.findings.push(finding);
        }
    }

    pub(crate) fn weigh(&self, text: &[u8], lexing: Lexing, situation: Situation) -> Weight {
        let mut judge = self.new_judge(situation);
        judge.read(text, lexing);
        let Judged {
            findings,
            exempted,
            inquiry,
            aftermath,
            ..
        } = judge.finish();
        Weight {
            has_findings: !findings.is_empty(),
            has_exempted: !exempted.is_empty(),
            has_question: inquiry.is_some(),
            changes_session: aftermath.paths.is_some()
                || aftermath.role.is_some()
                || aftermath.encoding.is_some()
                || !aftermath.definitions.statements.is_empty(),
        }
    }

    #[inline(never)]
    fn judge_after<'s>(&'s self, statements: u64, situation: Situation<'s>) -> Judge<'s> {
        let mut judge = self.new_judge(situation);
        judge.skip(statements);
        judge
    }

    #[inline]
    fn new_judge<'s>(&'s self, situation: Situation<'s>) -> Judge<'s> {
        let names = Names::Live(&self.answers, situation.oracle);
        Judge::new(
            &self.state,
            names,
            situation.lexing,
            situation.batch,
            situation.meter,
        )
    }

    /// Takes on what a message does. Its reply must [`settle`](Self::settle) the result.
    #[inline]
    pub(crate) fn apply(&mut self, Update(step): Update, batch: Batch) -> Proposal {
        let mut proposal = Proposal::default();
        match step {
            Step::Run(aftermath) => {
                self.forget_answers();
                if let Some(aftermath) = aftermath {
                    proposal = self.take_on(*aftermath, batch);
                }
            }
            Step::Define(_, None) => {}
            Step::Define(Target::Statement, Some(definition)) => {
                let statements = &mut self.state.statements;
                proposal.statements = statements.propose(*definition, Place::default(), batch);
            }
            Step::Define(Target::Portal, Some(definition)) => {
                proposal.portals = self.portals.propose(*definition, Place::default(), batch);
            }
            Step::Unread => {
                self.forget_answers();
                self.state.paths.lose();
            }
        }
        proposal
    }

    #[inline(never)]
    fn take_on(&mut self, aftermath: Aftermath, batch: Batch) -> Proposal {
        let mut proposal = Proposal::default();
        if aftermath.has_findings {
            self.state.absences.forget();
        }
        if let Some(paths) = aftermath.paths {
            self.state.paths = paths;
        }
        if let Some(role) = aftermath.role {
            self.state.actor.set_role(role);
        }
        for (definition, place) in aftermath.definitions.statements {
            proposal.statements += self.state.statements.propose(definition, place, batch);
        }
        for (definition, place) in aftermath.definitions.portals {
            proposal.portals += self.portals.propose(definition, place, batch);
        }
        proposal
    }

    #[inline]
    pub(crate) fn settle(&mut self, proposal: Proposal, completion: Completion) {
        if proposal == Proposal::default() {
            return;
        }
        self.state
            .statements
            .settle(proposal.statements, completion);
        self.portals.settle(proposal.portals, completion);
    }

    /// Whether so much awaits the server's replies that it should catch up first.
    #[inline]
    pub(crate) fn is_far_ahead(&self) -> bool {
        self.state.statements.is_far_ahead() || self.portals.is_far_ahead()
    }

    /// The bytes that the plans of statements and portals take.
    #[cfg(test)]
    pub(crate) fn remembered(&self) -> usize {
        self.state.statements.size() + self.portals.size()
    }

    /// Takes the server's word for `search_path`.
    pub(crate) fn learn_path(&mut self, value: &[u8], transaction_state: TransactionState) {
        self.state.paths.learn(value, transaction_state);
    }

    /// Takes the path that the session started with, which later messages may have changed already.
    pub(crate) fn learn_starting_path(&mut self, value: &[u8]) {
        self.state.paths.learn_start(value);
    }

    pub(crate) fn path_is_in_doubt(&self) -> bool {
        self.state.paths.is_in_doubt()
    }

    /// Takes the server's word for the current role.
    pub(crate) fn learn_role(&mut self, role: Ident) {
        self.state.actor.set_role(role);
    }

    /// Records that a question was answered. The answer holds until something runs.
    pub(crate) fn answered(&mut self, catalog: Option<Catalog>) {
        if let Some(catalog) = &catalog {
            let policy = self.state.actor.policy();
            self.state.absences.learn(catalog, policy);
        }
        self.answers = match catalog {
            Some(catalog) => Answers::Catalog(Box::new(catalog)),
            None => Answers::Settings,
        };
    }

    #[inline]
    pub(crate) fn remembers_names(&self) -> bool {
        self.state.absences.has_begun()
    }

    #[inline]
    pub(crate) fn set_time(&mut self, now: Instant) {
        self.state.absences.expire(now);
    }

    #[inline]
    pub(crate) fn forget_answers(&mut self) {
        self.answers = Answers::Stale;
    }

    /// A Query or Sync was sent, which ends an implicit transaction.
    #[inline]
    pub(crate) fn end_of_batch(&mut self) {
        self.forget_answers();
        self.state.paths.end_of_batch();
    }

    /// The server reported an error.
    pub(crate) fn failed(&mut self) {
        self.forget_answers();
        self.state.paths.failed();
    }

    /// The server is outside any transaction, and so holds no portal.
    #[inline]
    pub(crate) fn close_portals(&mut self) {
        self.portals.clear_confirmed();
    }

    /// The server has answered everything sent so far.
    #[inline]
    pub(crate) fn caught_up(&mut self, transaction_state: TransactionState) {
        self.state.paths.caught_up(transaction_state);
    }
}

/// The plan if the namespace has room for it, and otherwise a note of that.
fn fitting(
    plan: Option<Arc<Plan>>,
    namespace: &Namespace,
    is_full: &mut bool,
) -> Option<Arc<Plan>> {
    let plan = plan?;
    if namespace.has_room(&plan) {
        return Some(plan);
    }
    *is_full = true;
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        session::{Access, Entry, Question},
        sql::Class,
    };
    use std::net::Ipv4Addr;

    fn session_on(path: &str) -> LiveSession {
        let login = Login {
            database: Ident::new("postgres"),
            role: Ident::new("postgres"),
            address: Ipv4Addr::LOCALHOST.into(),
        };
        let mut session = LiveSession::new(Arc::default(), login);
        session.learn_path(path.as_bytes(), TransactionState::Idle);
        session
    }

    fn judge_with(session: &LiveSession, sql: &str, oracle: Oracle, goal: Goal) -> Judgement {
        let lexing = Lexing::default();
        let situation = Situation {
            oracle,
            goal,
            lexing,
            batch: Batch::default(),
            meter: &Meter::unlimited(),
        };
        let text = sql.as_bytes();
        session.judge(&Input::Query { text, lexing }, situation)
    }

    fn judge(session: &LiveSession, sql: &str) -> Judgement {
        judge_with(session, sql, Oracle::Server, Goal::AnyFinding)
    }

    fn question(judgement: Judgement) -> Question {
        match judgement {
            Judgement::Open { inquiry, .. } => inquiry.question,
            Judgement::Settled(verdict) => panic!("no question, but {verdict:?}"),
        }
    }

    fn verdict(judgement: Judgement) -> Verdict {
        match judgement {
            Judgement::Open { inquiry, .. } => panic!("no verdict, but {inquiry:?}"),
            Judgement::Settled(verdict) => verdict,
        }
    }

    /// Answers that each of these schemas exists and has a table `messages`.
    fn answer(session: &mut LiveSession, question: Question, schemas: &[&str]) {
        let mut catalog = Catalog::new(question);
        for schema in schemas.iter().map(Ident::new) {
            catalog.add_schema(schema, Access::Usable);
            catalog.add(Entry {
                class: Class::Relation,
                schema,
                name: Ident::new("messages"),
                signature: Vec::new(),
                arguments: 0..=0,
                sturdy: true,
            });
        }
        session.answered(Some(catalog));
    }

    #[test]
    fn a_write_on_an_ordinary_path_needs_no_question() {
        let session = session_on("public");
        assert!(
            verdict(judge(&session, "delete from messages"))
                .findings
                .is_empty()
        );
    }

    #[test]
    fn unqualified_ddl_asks_for_the_settings_alone() {
        let question = question(judge(&session_on("public"), "drop table messages"));
        assert!(question.schemas.is_empty() && question.names.is_empty());
    }

    #[test]
    fn the_answer_decides_whose_table_a_name_means() {
        for (holders, findings) in [(&["public", "realtime"][..], 0), (&["realtime"], 1)] {
            let mut session = session_on("public, realtime");
            let question = question(judge(&session, "delete from messages"));
            answer(&mut session, question, holders);
            let verdict = verdict(judge(&session, "delete from messages"));
            assert_eq!(verdict.findings.len(), findings, "{holders:?}");
        }
    }

    #[test]
    fn an_answer_goes_stale_inside_a_message() {
        let sql = "drop table messages; drop table messages";
        let mut session = session_on("public, realtime");
        let question = question(judge(&session, sql));
        answer(&mut session, question, &["public", "realtime"]);
        let findings = verdict(judge(&session, sql)).findings;
        assert_eq!(findings.len(), 1);
        assert_eq!(findings[0].span.start, sql.rfind("messages").unwrap());
    }

    #[test]
    fn an_answer_is_forgotten_once_something_runs() {
        let mut session = session_on("public, realtime");
        let asked = question(judge(&session, "delete from messages"));
        answer(&mut session, asked, &["public", "realtime"]);
        session.apply(Update::none(), Batch::default());
        assert_eq!(
            question(judge(&session, "delete from messages"))
                .names
                .len(),
            1
        );
    }

    #[test]
    fn with_nobody_to_ask_the_policys_names_decide() {
        let session = session_on("public, realtime");
        let findings = |sql| {
            verdict(judge_with(&session, sql, Oracle::Nobody, Goal::AnyFinding))
                .findings
                .len()
        };
        assert_eq!(findings("delete from messages"), 1);
        assert_eq!(findings("delete from todos"), 0);
    }

    #[test]
    fn one_finding_spares_the_question_unless_all_are_wanted() {
        let sql = "drop table realtime.messages; drop table subscription";
        let session = session_on("realtime");
        assert_eq!(verdict(judge(&session, sql)).findings.len(), 1);
        let thorough = judge_with(&session, sql, Oracle::Server, Goal::EveryFinding);
        assert_eq!(question(thorough).names.len(), 1);
    }

    #[test]
    fn a_verdict_changes_nothing_until_it_is_applied() {
        let mut session = session_on("public");
        let update = verdict(judge(&session, "set search_path = realtime")).update;
        assert!(
            verdict(judge(&session, "delete from messages"))
                .findings
                .is_empty()
        );
        session.apply(update, Batch::default());
        assert_eq!(
            question(judge(&session, "delete from messages"))
                .names
                .len(),
            1
        );
    }

    #[test]
    fn a_verdict_tells_whether_the_message_had_begun_a_transaction() {
        let opens = |sql| verdict(judge(&session_on("public"), sql)).opens_transaction;
        assert!(opens("begin; drop table realtime.messages; commit"));
        assert!(!opens("begin; commit; drop table realtime.messages"));
    }
}
