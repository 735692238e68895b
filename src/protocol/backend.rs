//! From the server to the client: streams replies, and matches them to what is owed.

use super::{
    Connection, Fatal, Outcome, Output, Report,
    ledger::{Handling, Owed, Request},
    probe,
    wire::{Body, HEADER, Header},
};
use crate::{
    policy::{Finding, Rule},
    sql::{Encoding, Span, display, parse_bool},
};

/// A reply that the guard reads is collected up to this size; a longer one streams unread.
const MAX_COLLECTED: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Outgoing {
    /// The start of a header, or of a reply to be read whole.
    partial: Vec<u8>,
    /// What is left of a streaming frame, and whether the client gets it.
    remaining: usize,
    relaying: bool,
}

impl Outgoing {
    pub(super) fn is_between_frames(&self) -> bool {
        self.remaining == 0 || !self.relaying
    }
}

impl Connection {
    /// Takes bytes from the server. It always takes them all.
    pub(crate) fn backend(&mut self, mut input: &[u8], out: &mut Output) -> Result<(), Fatal> {
        while !input.is_empty() {
            if self.outgoing.remaining > 0 {
                let part = input
                    .split_off(..self.outgoing.remaining.min(input.len()))
                    .unwrap_or_default();
                self.outgoing.remaining -= part.len();
                if self.outgoing.relaying {
                    out.to_client.extend_from_slice(part);
                }
            } else if !self.outgoing.partial.is_empty() {
                let mut partial = std::mem::take(&mut self.outgoing.partial);
                let missing = self.needed(&partial)? - partial.len();
                partial.extend_from_slice(
                    input
                        .split_off(..missing.min(input.len()))
                        .unwrap_or_default(),
                );
                if partial.len() < self.needed(&partial)? {
                    self.outgoing.partial = partial;
                } else {
                    self.reply(&partial, out);
                }
            } else if let Some(rows) = self.rows(input).and_then(|len| input.split_off(..len)) {
                out.to_client.extend_from_slice(rows);
            } else {
                match input.split_off(..self.needed(input)?) {
                    Some(start) => self.reply(start, out),
                    None => self.outgoing.partial = std::mem::take(&mut input).to_vec(),
                }
            }
        }
        Ok(())
    }

    /// The length of the whole DataRow and CopyData frames that `input` starts with, if they
    /// need nothing but relaying.
    #[inline]
    fn rows(&self, input: &[u8]) -> Option<usize> {
        let mut end = 0;
        let is_plain = matches!(input.first(), Some(b'D' | b'd'))
            && self.ledger.queue.front().is_some_and(|owed| {
                owed.handling == Handling::Relay && owed.request != Request::CopyEnd
            });
        while is_plain
            && let Some(Header {
                tag: b'D' | b'd',
                len: len @ HEADER..,
            }) = input.get(end..).and_then(Header::read)
            && len <= input.len() - end
        {
            end += len;
        }
        (end > 0).then_some(end)
    }

    /// How much of the frame that starts here must be at hand to deal with it.
    #[inline]
    fn needed(&self, start: &[u8]) -> Result<usize, Fatal> {
        let Some(Header { tag, len }) = Header::read(start) else {
            return Ok(HEADER);
        };
        if len < HEADER {
            return Err(Fatal::protocol(
                "the server sent a message of invalid length",
            ));
        }
        let is_read = matches!(tag, b'Z' | b'E' | b'S' | b'K')
            || (tag == b'D'
                && matches!(self.probe, probe::State::Waiting(_))
                && self
                    .ledger
                    .queue
                    .front()
                    .is_some_and(|owed| owed.handling == Handling::Hide));
        Ok(if is_read && len <= MAX_COLLECTED {
            len
        } else {
            HEADER
        })
    }

    /// Deals with a frame, given all of it or its header.
    fn reply(&mut self, start: &[u8], out: &mut Output) {
        let Some(Header { tag, len }) = Header::read(start) else {
            return;
        };
        let relaying = self.route(tag, start, out);
        if relaying {
            out.to_client.extend_from_slice(start);
        }
        (self.outgoing.remaining, self.outgoing.relaying) =
            (len.saturating_sub(start.len()), relaying);
    }

    /// Says whether the client gets the frame.
    fn route(&mut self, tag: u8, frame: &[u8], out: &mut Output) -> bool {
        let mut body = Body::of(frame);
        match tag {
            b'S' => {
                self.parameter(body);
                return true;
            }
            b'K' => {
                self.server_pid = body.u32().unwrap_or(0);
                return true;
            }
            b'A' => return true,
            b'E' if matches!(body.field(b'V'), Some(b"FATAL" | b"PANIC")) => return true,
            b'N' if matches!(self.ledger.front(), Some(Request::DoubtfulSync))
                || matches!(self.probe, probe::State::Fence(_)) =>
            {
                return true;
            }
            _ => {}
        }
        if self.fence_reply(tag, frame, out) {
            return false;
        }
        self.ledger.align(tag);
        let Some(owed) = self.ledger.queue.front_mut() else {
            return true;
        };
        let request = owed.request;
        let relaying = match &owed.handling {
            Handling::Relay => true,
            Handling::Warn(warning) => {
                out.to_client.extend(warning);
                owed.handling = Handling::Relay;
                true
            }
            Handling::Refuse(error) => {
                if tag == b'E' {
                    out.to_client.extend(error);
                }
                tag == b'Z'
            }
            Handling::Hide => {
                self.probe_reply(tag, frame);
                false
            }
        };
        match (tag, request) {
            (b'G', _) => self.ledger.copying = true,
            (b'E', _) => self.error(body, relaying, out),
            (b'Z', _) => self.ready(body, request, out),
            (b'C', _) if self.ledger.copying => {
                self.ledger.end_copy(true);
                if request == Request::Execute {
                    self.complete();
                }
            }
            (b'1', Request::Parse)
            | (b'2', Request::Bind)
            | (b'3', Request::Close(_))
            | (b'T' | b'n', Request::Describe)
            | (b'C' | b'I' | b's', Request::Execute) => self.complete(),
            _ => {}
        }
        self.finish_probe(out);
        relaying
    }

    fn complete(&mut self) {
        let Some(Owed {
            statements,
            portals,
            failed,
            ..
        }) = self.ledger.queue.pop_front()
        else {
            return;
        };
        self.session.statements.settle(statements, !failed);
        self.portals.settle(portals, !failed);
    }

    fn error(&mut self, body: Body, is_clients: bool, out: &mut Output) {
        self.session.failed();
        if self.ledger.copying {
            self.ledger.end_copy(false);
        }
        let Some(owed) = self.ledger.queue.front_mut() else {
            return;
        };
        owed.failed = true;
        let (request, batch) = (owed.request, owed.batch);
        if is_clients {
            self.report_backstop(body, batch, out);
        }
        match request {
            Request::Startup
            | Request::Query
            | Request::Sync
            | Request::DoubtfulSync
            | Request::CopyEnd => return,
            // SQL that fails may have done part of its work; a failed Parse, Bind or Close has not.
            Request::Execute => self.complete(),
            _ => {}
        }
        while let Some(Owed {
            statements,
            portals,
            ..
        }) = self.ledger.pop_skipped()
        {
            self.session.statements.withdraw(statements);
            self.portals.withdraw(portals);
        }
    }

    fn ready(&mut self, mut body: Body, request: Request, out: &mut Output) {
        self.complete();
        if request == Request::DoubtfulSync {
            self.ledger.skipping = false;
        }

        self.ledger.status = body.bytes().map_or(b'I', |[status]| status);
        if request == Request::Query {
            self.ledger.end_query();
        }
        let idle = self.ledger.status == b'I';
        if idle {
            self.portals.clear_confirmed();
        }
        if self.ledger.is_caught_up() {
            (self.ledger.unreported, self.encoding_in_doubt) = (false, false);
            self.session.caught_up(idle);
            if self.ledger.status != b'E'
                && let Some(path) = &self.reported_path
                && (std::mem::take(&mut self.path_changed) || self.session.path_is_in_doubt())
            {
                self.session.learn_path(path, idle);
            }
            self.ledger.queue.shrink_to(16);
        }
        if request == Request::Startup {
            self.ask_at_startup(out);
        }
    }

    fn parameter(&mut self, mut body: Body) {
        let (Some(name), Some(value)) = (body.cstring(), body.cstring()) else {
            return;
        };
        match name {
            b"standard_conforming_strings" => {
                self.session.lexing.conforming = parse_bool(value) != Some(false)
            }
            b"client_encoding" => self.session.lexing.encoding = Encoding::from_name(value),
            b"application_name" => self.application_name = display(value).into_owned(),
            b"search_path" => {
                (self.reported_path, self.path_changed) = (Some(value.to_vec()), true)
            }
            _ => {}
        }
    }

    /// The backstop names its rule in the error's constraint field. Anyone can raise such an
    /// error, so only labels that the policy has are believed.
    fn report_backstop(&self, error: Body, batch: u64, out: &mut Output) -> Option<()> {
        let detail = error
            .field(b'D')?
            .strip_prefix(b"realtime-guard backstop does not allow ")?;
        let (rule, schema) = (Rule::from_name(error.field(b'n')?)?, error.field(b's')?);
        let (rule, schema) = self
            .rules
            .policy
            .labels()
            .find(|label| label.0 == rule && label.1.as_bytes() == schema)?;
        let summary: String = display(detail)
            .split(" (rule ")
            .next()?
            .chars()
            .take(256)
            .collect();
        let table = error
            .field(b't')
            .filter(|table| (1..64).contains(&table.len()))
            .map(|table| display(table).into_owned());
        let object = table
            .as_ref()
            .map_or(schema.to_owned(), |table| format!("{schema}.{table}"));
        let finding = Finding {
            schema: schema.to_owned(),
            object,
            table,
            ..Finding::bare(rule, summary, Span::default())
        };
        let statement = if self.latest.1 == batch {
            self.loggable(&self.latest.0)
        } else {
            String::new()
        };
        out.reports.push(Report {
            outcome: Outcome::BlockedByBackstop,
            findings: vec![(finding, statement)],
            server_pid: self.server_pid,
        });
        Some(())
    }
}
