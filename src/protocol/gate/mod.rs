//! Has each message judged, and says what becomes of it: it goes on, it is refused, or it waits
//! for a look-up. In audit mode it goes on with a warning where it would be refused.

mod objection;
mod reporter;
mod warned;

use super::{
    ErrorStyle, Outcome, Output, Report, Rules,
    ledger::{Handling, Ledger, Pipeline, Remarks, Request},
    outbox::StandIn,
    prober::Prober,
    refusal::Refusal,
    settings::Settings,
    wire::{
        Body, TransactionStatus,
        message::{self, Severity},
        tag::{backend, frontend},
    },
};
use crate::policy::Mode;
use crate::{
    policy::Finding,
    session::{
        Batch, Goal, Input, Judgement, LiveSession, Oracle, Question, Situation, TransactionState,
        Update, Verdict,
    },
    sql::{Ident, Lexing, Limit, Meter},
};
pub(super) use objection::Objection;
use pgwire::messages::extendedquery::TARGET_TYPE_BYTE_PORTAL;
use reporter::{Reporter, Source, Style};
use std::borrow::Cow;
use warned::Warned;

/// The OID of `set_config`, which a FunctionCall can run.
const SET_CONFIG: u32 = 2078;

/// An answer can raise a new question, as when it shows a new path. This ends the series.
const MAX_LOOK_UPS: u8 = 4;

/// A name that may stand for more statements than this waits for the server to tell which it is.
const MAX_ALTERNATIVES: usize = 32;

#[derive(Debug)]
pub(super) enum Passage {
    Forward {
        request: Request,
        handling: Handling,
        update: Update,
    },
    Refuse(Refusal),
    /// Ask, and then bring the message again.
    Wait(Box<Question>),
    /// The same, and the portals may be closed meanwhile.
    WaitWithoutPortals(Box<Question>),
    /// The same, but the text cannot even be read until the server has told its settings.
    WaitForSettings,
    /// Bring it again once the server has answered what was sent.
    WaitForReplies,
    /// The meter ran out. Bring it again with one that does not.
    Costly,
}

impl Passage {
    #[inline]
    fn unjudged(request: Request, update: Update) -> Self {
        Self::Forward {
            request,
            handling: Handling::Relay,
            update,
        }
    }
}

/// The other parts of the connection, which the gate reads and never changes.
#[derive(Clone, Copy)]
pub(super) struct View<'c> {
    pub session: &'c LiveSession,
    pub ledger: &'c Ledger,
    pub prober: &'c Prober,
    pub settings: &'c Settings,
    pub meter: &'c Meter,
    /// The client stands between two of the server's messages.
    pub can_interject: bool,
}

impl View<'_> {
    /// Whether the guard can be the next to answer the client.
    fn has_the_floor(&self) -> bool {
        self.can_interject && !self.ledger.will_answer()
    }
}

/// The message being judged.
#[derive(Clone, Copy)]
struct Subject<'a> {
    request: Request,
    stand_in: StandIn,
    source: Source<'a>,
    /// An earlier message of the same execution has had the warning.
    was_warned: bool,
}

#[derive(Debug)]
pub(super) struct Gate {
    rules: Rules,
    reporter: Reporter,
    warned: Warned,
    /// How many the held message has had.
    look_ups: u8,
    has_refused: bool,
}

impl Gate {
    pub(super) fn new(rules: Rules) -> Self {
        Self {
            rules,
            reporter: Reporter::default(),
            warned: Warned::default(),
            look_ups: 0,
            has_refused: false,
        }
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
    }

    pub(super) fn set_server_pid(&mut self, pid: u32) {
        self.reporter.set_server_pid(pid);
    }

    /// Takes a Query, Parse, Bind, Execute, Close or FunctionCall. `None` if it is malformed.
    #[inline]
    pub(super) fn pass(
        &mut self,
        tag: u8,
        mut body: Body,
        view: &View,
        out: &mut Output,
    ) -> Option<Passage> {
        Some(match tag {
            frontend::QUERY => self.query(body.cstring()?, view, out),
            frontend::PARSE => self.parse(&body.name()?, body.cstring()?, view, out),
            frontend::BIND => self.bind(&body.name()?, &body.name()?, body, view, out),
            frontend::EXECUTE => self.execute(&body.name()?, view, out),
            frontend::CLOSE => {
                let update = match body.bytes()? {
                    [TARGET_TYPE_BYTE_PORTAL] => view.session.define_portal(&body.name()?, None),
                    _ => view.session.define_statement(&body.name()?, None),
                };
                Passage::unjudged(Request::Close, update)
            }
            _ => {
                let update = match body.u32()? {
                    SET_CONFIG => Update::unread(),
                    _ => Update::none(),
                };
                let source = Source::Message(b"", view.settings.lexing());
                self.reporter.remember(source, view.ledger.batch());
                Passage::unjudged(Request::Query, update)
            }
        })
    }

    /// Takes a message that cannot be held. In audit mode, or for an exempt login, it goes on
    /// unread.
    pub(super) fn pass_excess(
        &mut self,
        tag: u8,
        start: Body,
        limit: Limit,
        view: &View,
        out: &mut Output,
    ) -> Passage {
        let (request, stand_in, text): (_, _, &[u8]) = match tag {
            frontend::QUERY => (Request::Query, StandIn::Query, start.0),
            frontend::PARSE => (Request::Parse, StandIn::NamedParse, b""),
            _ => (Request::Bind, StandIn::NamedParse, b""),
        };
        let subject = Subject {
            request,
            stand_in,
            source: Source::Message(b"", view.settings.lexing()),
            was_warned: false,
        };
        let situation = self.situation(view);
        let text = text.strip_suffix(b"\0").unwrap_or(text);
        let text = situation.lexing.encoding.scannable(text);
        let verdict = view.session.judge_excess(limit, &text, situation);
        if self.must_await_floor(&verdict, view) {
            return Passage::WaitForReplies;
        }
        self.act_on(subject, verdict, view, out)
    }

    /// The backstop's refusals have the same aftermath as the gate's own.
    pub(super) fn note_refusal(&mut self) {
        self.has_refused = true;
    }

    pub(super) fn has_refused(&self) -> bool {
        self.has_refused
    }

    /// What an error or a notice of the server's says, if the backstop is behind it.
    pub(super) fn objection(&self, response: Body) -> Option<Objection> {
        Objection::read(response, &self.rules.policy)
    }

    /// What the client gets in place of a frame, if that is the backstop's and in another style.
    #[inline]
    pub(super) fn restyled(&self, tag: u8, frame: &[u8]) -> Option<Vec<u8>> {
        let is_wanted = matches!(tag, backend::ERROR_RESPONSE | backend::NOTICE_RESPONSE)
            && self.rules.error_style == ErrorStyle::Verbose
            && objection::reason(Body::of(frame)).is_some();
        is_wanted.then(|| message::verbose(frame))?
    }

    pub(super) fn backstop_report(
        &self,
        outcome: Outcome,
        finding: Finding,
        batch: Batch,
        settings: &Settings,
    ) -> Report {
        let style = Style::new(&self.rules, settings);
        self.reporter.backstop(outcome, finding, batch, style)
    }

    #[inline]
    fn query(&mut self, text: &[u8], view: &View, out: &mut Output) -> Passage {
        let Some(lexing) = self.lexing_of(text, view) else {
            return Passage::WaitForSettings;
        };
        let text = &lexing.encoding.scannable(text);
        let subject = Subject {
            request: Request::Query,
            stand_in: StandIn::Query,
            source: Source::Message(text, lexing),
            was_warned: false,
        };
        self.judge(subject, &Input::Query { text, lexing }, view, out)
    }

    fn parse(&mut self, name: &Ident, text: &[u8], view: &View, out: &mut Output) -> Passage {
        let Some(lexing) = self.lexing_of(text, view) else {
            return Passage::WaitForSettings;
        };
        let text = &lexing.encoding.scannable(text);
        let subject = Subject {
            request: Request::Parse,
            stand_in: if name.bytes().is_empty() {
                StandIn::UnnamedParse
            } else {
                StandIn::NamedParse
            },
            source: Source::Message(text, lexing),
            was_warned: false,
        };
        let passage = self.judge(subject, &Input::Parse { name, text, lexing }, view, out);
        self.hand_on_warning(subject, &passage);
        passage
    }

    fn bind(
        &mut self,
        portal: &Ident,
        statement: &Ident,
        body: Body,
        view: &View,
        out: &mut Output,
    ) -> Passage {
        let Some(plan) = &view
            .session
            .statement(statement, view.ledger.batch(), view.meter)
        else {
            return Passage::unjudged(Request::Bind, view.session.define_portal(portal, None));
        };
        let mut values: Vec<Option<Cow<[u8]>>> = Vec::new();
        if plan.takes_parameters() {
            let scannable = |value| view.settings.lexing().encoding.scannable(value);
            // The server rejects a malformed list.
            let sent = body.parameters().unwrap_or_default();
            values.extend(sent.into_iter().map(|value| value.map(scannable)));
        }
        let values: Vec<Option<&[u8]>> = values.iter().map(Option::as_deref).collect();
        let input = Input::Bind {
            portal,
            plan,
            parameters: plan.takes_parameters().then_some(&values),
        };
        let subject = Subject {
            request: Request::Bind,
            stand_in: StandIn::NamedParse,
            source: Source::Kept(plan.quote()),
            was_warned: self.warned.contains(plan),
        };
        let passage = self.judge(subject, &input, view, out);
        if matches!(passage, Passage::Forward { .. }) {
            self.warned.remove(plan);
        }
        self.hand_on_warning(subject, &passage);
        passage
    }

    fn execute(&mut self, portal: &Ident, view: &View, out: &mut Output) -> Passage {
        let Some(plan) = &view.session.portal(portal, view.ledger.batch(), view.meter) else {
            out.statements += 1;
            return Passage::unjudged(Request::Execute, Update::none());
        };
        let subject = Subject {
            request: Request::Execute,
            stand_in: StandIn::NamedParse,
            source: Source::Kept(plan.quote()),
            was_warned: self.warned.contains(plan),
        };
        let passage = self.judge(subject, &Input::Execute(plan), view, out);
        if matches!(passage, Passage::Forward { .. }) {
            self.warned.remove(plan);
        }
        passage
    }

    /// Spares the next message of an execution the warning that this one, or one before, has had.
    #[inline]
    fn hand_on_warning(&mut self, subject: Subject, passage: &Passage) {
        if let Passage::Forward {
            handling, update, ..
        } = passage
            && (subject.was_warned || handling.has_warning())
            && let Some(plan) = update.plan()
        {
            self.warned.insert(plan);
        }
    }

    /// How to read a text, or `None` if the settings are in doubt, another reading would matter,
    /// and the server can be asked. If it cannot, the reading that does most is taken.
    #[inline]
    fn lexing_of(&self, text: &[u8], view: &View) -> Option<Lexing> {
        let readings = view.settings.possible_readings(text);
        if readings.is_empty() {
            return Some(view.settings.lexing());
        }
        let situation = Situation {
            oracle: Oracle::Settings,
            ..self.situation(view)
        };
        let weigh = |lexing: Lexing| {
            let text = lexing.encoding.scannable(text);
            (view.session.weigh(&text, lexing, situation), lexing)
        };
        let weighed: Vec<_> = readings.into_iter().map(weigh).collect();
        let &(most, heaviest) = weighed.iter().max_by_key(|(weight, _)| *weight)?;
        if view.meter.has_run_out() || weighed.iter().all(|(weight, _)| *weight == most) {
            return Some(view.settings.lexing());
        }
        (self.situation(view).oracle == Oracle::Nobody).then_some(heaviest)
    }

    #[inline]
    fn has_given_up(&self, view: &View) -> bool {
        view.prober.has_given_up() || self.look_ups >= MAX_LOOK_UPS
    }

    #[inline]
    fn situation<'c>(&self, view: &View<'c>) -> Situation<'c> {
        let ledger = view.ledger;
        let is_aborted = ledger.status() == TransactionStatus::Aborted && ledger.is_caught_up();
        Situation {
            oracle: if is_aborted || self.has_given_up(view) || ledger.is_skipping() {
                Oracle::Nobody
            } else {
                Oracle::Server
            },
            goal: match self.rules.mode {
                Mode::Enforce => Goal::AnyFinding,
                Mode::Audit => Goal::EveryFinding,
            },
            lexing: view.settings.lexing(),
            batch: ledger.batch(),
            meter: view.meter,
        }
    }

    #[inline]
    fn judge(&mut self, subject: Subject, input: &Input, view: &View, out: &mut Output) -> Passage {
        // A rollback that starts a Query can be done ahead of it, as doing it twice is harmless.
        let can_roll_back = subject.request == Request::Query
            && view.ledger.status() != TransactionStatus::Idle
            && view.ledger.is_caught_up();
        let needs_rollback = can_roll_back && view.ledger.status() == TransactionStatus::Aborted;
        let mut situation = self.situation(view);
        if needs_rollback && !self.has_given_up(view) {
            situation.oracle = Oracle::Server;
        }
        let verdict = loop {
            let judgement = view.session.judge(input, situation);
            if view.meter.alternatives() > MAX_ALTERNATIVES && view.ledger.will_answer() {
                return Passage::WaitForReplies;
            }
            if view.meter.has_run_out() {
                return Passage::Costly;
            }
            let (mut inquiry, statements) = match judgement {
                Judgement::Settled(verdict) => break verdict,
                Judgement::Open {
                    inquiry,
                    statements,
                } => (inquiry, statements),
            };
            // What a look-up's Sync may end. A Query of one statement closes the portals anyway,
            // and PostgreSQL 18 would not commit it after a look-up that has no Sync.
            let expendable = match (subject.request, statements) {
                (Request::Query, ..=1) => Pipeline::Bound,
                _ => Pipeline::Open,
            };
            if subject.request == Request::Query
                && inquiry.rollback.is_some()
                && inquiry.question.reads_catalog()
                && !inquiry.must_precede_snapshot
            {
                if can_roll_back {
                    inquiry.question.rollback = inquiry.rollback;
                } else if view.ledger.will_answer() {
                    // Only the replies tell whether there is a transaction to roll back.
                    return Passage::WaitForReplies;
                }
            }
            // Where a full look-up would spoil the message, judge again with less help.
            let oracle = if situation.oracle != Oracle::Server {
                situation.oracle
            } else if needs_rollback && inquiry.question.rollback.is_none() {
                Oracle::Nobody
            } else if inquiry.must_be_alone && view.ledger.pipeline() > expendable {
                // A probe would be an earlier statement of its transaction.
                Oracle::Nobody
            } else if inquiry.must_precede_snapshot
                && view.ledger.transaction_state() != TransactionState::Idle
            {
                Oracle::Settings
            } else {
                Oracle::Server
            };
            if oracle == situation.oracle {
                self.look_ups += 1;
                return match expendable {
                    Pipeline::Bound => Passage::WaitWithoutPortals(inquiry.question.into()),
                    _ => Passage::Wait(inquiry.question.into()),
                };
            }
            situation.oracle = oracle;
            situation.goal = Goal::EveryFinding;
        };
        if self.must_await_floor(&verdict, view) {
            return Passage::WaitForReplies;
        }
        self.look_ups = 0;
        out.statements += match subject.request {
            Request::Query => verdict.statements,
            Request::Execute => 1,
            _ => 0,
        };
        if let Some(error) = view.prober.interruption() {
            return Passage::Refuse(Refusal {
                stand_in: subject.stand_in,
                error: error.to_vec(),
                copies: verdict.copies.into(),
            });
        }
        let passage = self.act_on(subject, verdict, view, out);
        if matches!(passage, Passage::Forward { .. }) && subject.request != Request::Bind {
            self.reporter.remember(subject.source, view.ledger.batch());
        }
        passage
    }

    /// The guard asks for a refused COPY's rows itself, after all replies to earlier messages.
    #[inline]
    fn must_await_floor(&self, verdict: &Verdict, view: &View) -> bool {
        !verdict.copies.is_empty()
            && !verdict.findings.is_empty()
            && self.rules.mode == Mode::Enforce
            && !view.has_the_floor()
    }

    #[inline]
    fn act_on(
        &mut self,
        subject: Subject,
        verdict: Verdict,
        view: &View,
        out: &mut Output,
    ) -> Passage {
        let mut handling = Handling::Relay;
        let may_lose_copy = !verdict.copies.is_empty() && subject.request == Request::Query;
        let is_forbidden = !verdict.findings.is_empty();
        if is_forbidden && self.rules.mode == Mode::Enforce {
            let stand_in = match subject.stand_in {
                StandIn::Query if verdict.opens_transaction => StandIn::QueryAfterBegin,
                stand_in => stand_in,
            };
            self.has_refused = true;
            return Passage::Refuse(Refusal {
                stand_in,
                error: self.announce(subject.source, verdict.findings, view, out),
                copies: verdict.copies.into(),
            });
        }
        if is_forbidden || may_lose_copy {
            let mut remarks = Remarks::of(&verdict.findings);
            if is_forbidden && !subject.was_warned {
                remarks.warning = self.announce(subject.source, verdict.findings, view, out);
            }
            if may_lose_copy {
                remarks.copies = verdict.copies.into();
            }
            handling = Handling::Remark(remarks.into());
        }
        if !verdict.exempted.is_empty() {
            self.report(Outcome::Exempt, subject.source, verdict.exempted, view, out);
        }
        Passage::Forward {
            request: subject.request,
            handling,
            update: verdict.update,
        }
    }

    /// Reports findings, and words the first for the client.
    #[cold]
    fn announce(
        &self,
        source: Source,
        findings: Vec<Finding>,
        view: &View,
        out: &mut Output,
    ) -> Vec<u8> {
        let (severity, outcome) = match self.rules.mode {
            Mode::Enforce => (Severity::Error, Outcome::Blocked),
            Mode::Audit => (Severity::Warning, Outcome::Audited),
        };
        let lexing = view.settings.lexing();
        let reply = findings.first().map(|first| {
            let before = source.text().get(..first.span.start);
            let position = before
                .filter(|_| first.span.len() > 0 && first.span.end <= source.text().len())
                .map(|before| lexing.encoding.restored(before))
                .map(|before| lexing.encoding.characters(&before).count() + 1);
            message::refusal(
                first,
                severity,
                position,
                lexing.encoding,
                self.rules.error_style,
            )
        });
        self.report(outcome, source, findings, view, out);
        reply.unwrap_or_default()
    }

    #[cold]
    fn report(
        &self,
        outcome: Outcome,
        source: Source,
        findings: Vec<Finding>,
        view: &View,
        out: &mut Output,
    ) {
        // A message that the server is skipping would not have run, and gets no reply.
        if !view.ledger.is_skipping() {
            let style = Style::new(&self.rules, view.settings);
            out.reports
                .push(self.reporter.report(outcome, findings, source, style));
        }
    }
}
