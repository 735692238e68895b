//! What each client message means for the session: its text or its prepared statement is ruled
//! on, and what goes on to the server is recorded.

use super::{
    Connection, Output,
    ledger::{Handling, Pipeline, Request},
    ruling::Subject,
    wire::Body,
};
use crate::{
    session::{Input, KEPT_TEXT, Plan, Verdict},
    sql::Ident,
};
use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering::Relaxed},
};

/// The OID of `set_config`, which a FunctionCall can run.
const SET_CONFIG: u32 = 2078;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Forward,
    Drop,
    Wait,
}

impl Connection {
    /// `None` if the message is malformed.
    #[inline]
    pub(super) fn decide(&mut self, tag: u8, mut body: Body, out: &mut Output) -> Option<Decision> {
        let outcome = match tag {
            b'Q' => self.query(body.cstring()?, out),
            b'P' => self.parse(Ident::clipped(body.cstring()?), body.cstring()?, out),
            b'B' => self.bind(
                Ident::clipped(body.cstring()?),
                Ident::clipped(body.cstring()?),
                body,
                out,
            ),
            b'E' => {
                let outcome = self.execute(Ident::clipped(body.cstring()?), out);
                out.statements += u64::from(outcome != Err(Decision::Wait));
                outcome
            }
            b'C' => {
                let (is_portal, name) = (body.bytes()? == [b'P'], Ident::clipped(body.cstring()?));
                self.define(Request::Close(is_portal), Handling::Relay, name, None);
                Ok(())
            }
            _ => {
                if body.u32()? == SET_CONFIG {
                    self.session.lose_path();
                }
                self.run(Request::Query, Verdict::default(), Handling::Relay, b"");
                Ok(())
            }
        };
        Some(outcome.err().unwrap_or(Decision::Forward))
    }

    fn query(&mut self, text: &[u8], out: &mut Output) -> Result<(), Decision> {
        let (verdict, handling) = self.rule_on_text(Request::Query, false, text, out)?;
        self.run(Request::Query, verdict, handling, text);
        Ok(())
    }

    fn parse(&mut self, name: Ident, text: &[u8], out: &mut Output) -> Result<(), Decision> {
        let (verdict, handling) =
            self.rule_on_text(Request::Parse, name == Ident::EMPTY, text, out)?;
        if let Some(plan) = &verdict.plan {
            plan.reported.store(handling != Handling::Relay, Relaxed);
        }
        self.remember(text);
        self.define(Request::Parse, handling, name, verdict.plan);
        Ok(())
    }

    pub(super) fn reads_parameters(&self, statement: &[u8]) -> bool {
        self.session
            .statements
            .plans(&Ident::clipped(statement), self.ledger.batch)
            .any(|plan| plan.takes_parameters())
    }

    fn bind(
        &mut self,
        portal: Ident,
        statement: Ident,
        mut body: Body,
        out: &mut Output,
    ) -> Result<(), Decision> {
        let plan = Plan::merged(self.session.statements.plans(&statement, self.ledger.batch));
        let Some(plan) = plan else {
            self.define(Request::Bind, Handling::Relay, portal, None);
            return Ok(());
        };
        let subject = Subject {
            request: Request::Bind,
            text: &plan.text,
            unnamed: false,
            reported: plan.reported.load(Relaxed),
        };
        let (bound, handling) = if plan.takes_parameters() {
            // Text has the same bytes in either format. The server rejects a malformed list.
            let values = body
                .u16()
                .and_then(|formats| body.0.split_off(..2 * formats))
                .and_then(|_| body.values())
                .unwrap_or_default();
            let values: Vec<Option<Cow<[u8]>>> = values
                .into_iter()
                .map(|value| value.map(|value| self.session.lexing.encoding.scannable(value)))
                .collect();
            let values: Vec<Option<&[u8]>> = values.iter().map(Option::as_deref).collect();
            let (verdict, handling) = self.rule(subject, Input::Bind(&plan, &values), out)?;
            (verdict.plan, handling)
        } else {
            (
                Some(Arc::clone(&plan)),
                self.rule(subject, Input::Replay(&plan), out)?.1,
            )
        };
        let reported = plan.reported.swap(false, Relaxed) || handling != Handling::Relay;
        if let Some(bound) = &bound {
            bound.reported.store(reported, Relaxed);
        }
        self.define(Request::Bind, handling, portal, bound);
        Ok(())
    }

    fn execute(&mut self, portal: Ident, out: &mut Output) -> Result<(), Decision> {
        let Some(plan) = Plan::merged(self.portals.plans(&portal, self.ledger.batch)) else {
            self.session.forget_answers();
            self.ledger.push(Request::Execute, Handling::Relay);
            return Ok(());
        };
        let subject = Subject {
            request: Request::Execute,
            text: &plan.text,
            unnamed: false,
            reported: plan.reported.load(Relaxed),
        };
        let (verdict, handling) = self.rule(subject, Input::Replay(&plan), out)?;
        plan.reported.store(false, Relaxed);
        self.run(Request::Execute, verdict, handling, &plan.text);
        Ok(())
    }

    /// Records a forwarded message that runs SQL.
    fn run(&mut self, request: Request, mut verdict: Verdict, handling: Handling, text: &[u8]) {
        self.remember(text);
        let batch = self.ledger.batch;
        let Some(owed) = self.ledger.push(request, handling) else {
            return;
        };
        owed.statements = verdict.definitions.len();
        if verdict.ends_transaction {
            self.ledger.pipeline = self.ledger.pipeline.min(Pipeline::Open);
        }
        self.encoding_in_doubt |= verdict.encoding.is_some();
        self.session.run(&mut verdict);
        self.session.statements.propose(verdict.definitions, batch);
        if request == Request::Query {
            self.session.end_of_batch();
        }
    }

    /// Records a forwarded Parse, Bind or Close.
    fn define(
        &mut self,
        request: Request,
        handling: Handling,
        name: Ident,
        plan: Option<Arc<Plan>>,
    ) {
        let Some(owed) = self.ledger.push(request, handling) else {
            return;
        };
        match request {
            Request::Bind | Request::Close(true) => {
                owed.portals = self.portals.define(name, plan, owed.batch)
            }
            _ => owed.statements = self.session.statements.define(name, plan, owed.batch),
        }
    }

    fn remember(&mut self, text: &[u8]) {
        self.latest.0.clear();
        self.latest
            .0
            .extend_from_slice(text.get(..KEPT_TEXT / 2).unwrap_or(text));
        self.latest.1 = self.ledger.batch;
    }
}
