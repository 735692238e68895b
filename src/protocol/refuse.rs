//! A refused message is replaced by a stand-in that fails, and the server's error is swapped for
//! the guard's. Aborts, savepoints and skipping to Sync are then the server's own.

use super::{
    Connection, Mode, Outcome, Output, Report,
    decide::Decision,
    ledger::{Handling, Request},
    message,
    ruling::Subject,
};
use crate::{
    policy::Finding,
    sql::{Limit, Span, display, redact},
};

/// The longest statement in a report, in bytes.
const LOGGED_TEXT: usize = 1024;
const LOGGED_FINDINGS: usize = 100;

impl Connection {
    /// Reports findings, and refuses the message unless auditing.
    #[cold]
    pub(super) fn act_on(
        &mut self,
        subject: Subject,
        findings: Vec<Finding>,
        opens_transaction: bool,
        out: &mut Output,
    ) -> Result<Handling, Decision> {
        let Some(first) = findings.first() else {
            return Ok(Handling::Relay);
        };
        let (audit, encoding) = (self.rules.mode == Mode::Audit, self.session.lexing.encoding);
        let has_text = matches!(subject.request, Request::Query | Request::Parse);
        let position = (has_text && first.span.len() > 0).then(|| {
            encoding
                .characters(Span::new(0, first.span.start).of(subject.text))
                .count()
                + 1
        });
        let reply = message::refusal(first, position, encoding, audit);
        // A message that the server is skipping would not have run, and gets no reply.
        if !self.ledger.skipping {
            let findings = findings
                .into_iter()
                .take(LOGGED_FINDINGS)
                .map(|finding| {
                    let statement = self.loggable(if has_text {
                        finding.statement.of(subject.text)
                    } else {
                        subject.text
                    });
                    (finding, statement)
                })
                .collect();
            out.reports.push(Report {
                outcome: if audit {
                    Outcome::Audited
                } else {
                    Outcome::Blocked
                },
                findings,
                server_pid: self.server_pid,
            });
        }
        if audit {
            return Ok(Handling::Warn(reply));
        }
        self.stand_in(subject, opens_transaction, reply, out);
        Err(Decision::Drop)
    }

    /// A syntax error fails for any role, on a standby and in an aborted transaction. But it
    /// would stop a BEGIN too, so a message that opens a transaction gets an unknown column.
    pub(super) fn stand_in(
        &mut self,
        subject: Subject,
        opens_transaction: bool,
        error: Vec<u8>,
        out: &mut Output,
    ) {
        let failing = format!("{} /* refused by realtime-guard */", self.marker());
        if subject.request == Request::Query {
            message::query(
                &mut out.to_server,
                if opens_transaction {
                    format!("BEGIN; SELECT {failing}")
                } else {
                    failing
                },
            );
            self.ledger.push(Request::Query, Handling::Refuse(error));
        } else {
            message::parse(
                &mut out.to_server,
                (!subject.unnamed).then(|| self.marker()),
                failing,
            );
            self.ledger.push(Request::Parse, Handling::Refuse(error));
        }
        self.session.forget_answers();
    }

    /// Refuses a message that cannot be held, or in audit mode lets it go unread.
    pub(super) fn over_limit(&mut self, limit: Limit, start: &[u8], out: &mut Output) {
        let request = match start.first() {
            Some(b'Q') => Request::Query,
            Some(b'P') => Request::Parse,
            _ => Request::Bind,
        };
        let subject = Subject {
            request,
            text: b"",
            unnamed: false,
            reported: false,
        };
        if let Ok(handling) = self.act_on(
            subject,
            vec![Finding::limit(limit, Span::default())],
            false,
            out,
        ) {
            self.session.lose_path();
            self.session.forget_answers();
            self.ledger.push(request, handling);
        }
    }

    pub(super) fn loggable(&self, statement: &[u8]) -> String {
        let mut text = Vec::new();
        if self.rules.redact {
            redact(
                statement,
                self.session.lexing.conforming,
                LOGGED_TEXT,
                &mut text,
            );
        } else {
            text.extend(statement.iter().take(LOGGED_TEXT + 4));
        }
        let mut text = display(&text).into_owned();
        if text.len() > LOGGED_TEXT {
            text.truncate(text.floor_char_boundary(LOGGED_TEXT - '…'.len_utf8()));
            text.push('…');
        }
        text
    }
}
