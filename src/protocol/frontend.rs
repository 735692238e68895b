//! From the client to the server: finds frames, holds those that must be judged, streams the rest.

use super::{
    Connection, Fatal, Lease, Mode, Output,
    decide::Decision,
    ledger::{Handling, Request},
    message,
    wire::{Body, HEADER, Header},
};
use crate::sql::Limit;

/// A longer message counts against the shared budget, and is judged off the I/O threads.
const LARGE: usize = 64 << 10;

/// Why [`Connection::frontend`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It took all of the input.
    Consumed,
    /// Call again once the server has sent more.
    AwaitsServer,
    /// Call [`Connection::judge_held`] where blocking does no harm, then call again.
    HoldsLarge,
}

#[derive(Debug, Default)]
pub(super) struct Incoming {
    /// The start of a frame, or a whole one that waits to be judged.
    held: Vec<u8>,
    lease: Option<Lease>,
    /// What is left of a streaming frame, and whether the server gets it.
    remaining: usize,
    relaying: bool,
    /// Counts frames, so that the time one takes to arrive can be limited.
    frames: u64,
    /// A Flush has been sent for the outcome of a COPY.
    flushed: bool,
    pub terminated: bool,
}

impl Incoming {
    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty() && self.remaining == 0
    }
}

impl Connection {
    /// Takes as many bytes from the client as it can, off the front of `input`.
    pub(crate) fn frontend(
        &mut self,
        input: &mut &[u8],
        out: &mut Output,
    ) -> Result<Progress, Fatal> {
        loop {
            if self.incoming.remaining > 0 {
                let part = input
                    .split_off(..self.incoming.remaining.min(input.len()))
                    .unwrap_or_default();
                self.incoming.remaining -= part.len();
                if self.incoming.relaying {
                    out.to_server.extend_from_slice(part);
                }
            }
            if !self.incoming.held.is_empty() {
                if let Some(progress) = self.continue_held(input, out)? {
                    return Ok(progress);
                }
                continue;
            }
            if input.is_empty() {
                return Ok(Progress::Consumed);
            }
            self.incoming.frames += 1;
            let whole = Header::read(input)
                .map(Header::check_frontend)
                .transpose()?
                .and_then(|header| input.get(..header.len));
            // The usual case: a small frame that arrived whole is judged where it lies.
            let taken = match whole
                .filter(|frame| frame.len() <= LARGE.min(self.rules.max_statement_size))
            {
                Some(frame) => match self.dispatch(frame, out)? {
                    Decision::Forward => {
                        out.to_server.extend_from_slice(frame);
                        frame.len()
                    }
                    Decision::Drop => frame.len(),
                    Decision::Wait => {
                        self.incoming.held = frame.to_vec();
                        let _ = input.split_off(..frame.len());
                        return Ok(Progress::AwaitsServer);
                    }
                },
                None => {
                    self.incoming.held.extend(input.first());
                    1
                }
            };
            let _ = input.split_off(..taken);
        }
    }

    /// The number of the frame that the client has begun and not finished. During COPY it may
    /// take its time: libpq sends whole blocks, and keeps the rest of a frame until more data comes.
    pub(crate) fn unfinished_frame(&self) -> Option<u64> {
        (!self.incoming.is_empty() && !self.ledger.copying).then_some(self.incoming.frames)
    }

    /// Adds to the held frame, and deals with it once enough has come.
    fn continue_held(
        &mut self,
        input: &mut &[u8],
        out: &mut Output,
    ) -> Result<Option<Progress>, Fatal> {
        loop {
            let held = &self.incoming.held;
            let header = Header::read(held).map(Header::check_frontend).transpose()?;
            let (len, needed) = header.map_or((HEADER, HEADER), |header| {
                (header.len, self.needed_of(header, held))
            });
            let missing = needed.saturating_sub(held.len());
            let size = held.len() + missing.min(input.len());
            let limit = if needed > self.rules.max_statement_size.saturating_add(HEADER + 1)
                && needed == len
                && header.is_some_and(|header| matches!(header.tag, b'Q' | b'P' | b'B'))
            {
                Some(Limit::Size)
            } else {
                (size > LARGE
                    && !self
                        .incoming
                        .lease
                        .get_or_insert_with(|| self.budget.lease())
                        .grow_to(size))
                .then_some(Limit::Memory)
            };
            if let Some(limit) = limit {
                if self.must_wait(out) {
                    return Ok(Some(Progress::AwaitsServer));
                }
                let held = std::mem::take(&mut self.incoming.held);
                self.over_limit(limit, &held, out);
                self.release(
                    held,
                    if self.rules.mode == Mode::Audit {
                        Decision::Forward
                    } else {
                        Decision::Drop
                    },
                    out,
                );
                return Ok(None);
            }
            if missing == 0 {
                break;
            }
            if input.is_empty() {
                return Ok(Some(Progress::Consumed));
            }
            // Memory follows the bytes received: doubling, but never past the declared length.
            let held = &mut self.incoming.held;
            if size > held.capacity() {
                held.reserve_exact((2 * size).min(len) - held.len());
            }
            held.extend_from_slice(input.split_off(..size - held.len()).unwrap_or_default());
        }
        if self.incoming.held.len() > LARGE {
            return Ok(Some(if self.must_wait(out) {
                Progress::AwaitsServer
            } else {
                Progress::HoldsLarge
            }));
        }
        self.judge_held(out)?;
        Ok((!self.incoming.held.is_empty()).then_some(Progress::AwaitsServer))
    }

    /// How much of a frame must be held before the rest may stream.
    fn needed_of(&self, header: Header, held: &[u8]) -> usize {
        match header.tag {
            b'd' => HEADER,
            b'F' => header.len.min(HEADER + 4),
            b'B' => {
                let mut body = Body::of(held);
                match body.cstring().and(body.cstring()) {
                    Some(statement) if self.reads_parameters(statement) => header.len,
                    Some(_) => held.len(),
                    None => header.len.min(2 * held.len() + 128),
                }
            }
            _ => header.len,
        }
    }

    /// Deals with the held frame, however long that takes.
    pub(crate) fn judge_held(&mut self, out: &mut Output) -> Result<(), Fatal> {
        let held = std::mem::take(&mut self.incoming.held);
        match self.dispatch(&held, out)? {
            Decision::Wait => self.incoming.held = held,
            decision => self.release(held, decision, out),
        }
        Ok(())
    }

    fn release(&mut self, held: Vec<u8>, decision: Decision, out: &mut Output) {
        self.incoming.remaining =
            Header::read(&held).map_or(0, |header| header.len.saturating_sub(held.len()));
        self.incoming.relaying = decision == Decision::Forward;
        let lease = self.incoming.lease.take();
        if decision == Decision::Forward {
            out.lease = lease.or(out.lease.take());
            if held.len() > LARGE && out.to_server.is_empty() {
                out.to_server = held;
            } else {
                out.to_server.extend(held);
            }
        }
    }

    /// Whether a message that gets a reply must wait for the server's state to be known.
    fn must_wait(&mut self, out: &mut Output) -> bool {
        if self.ledger.front() == Some(Request::Startup) || self.probe_blocks() {
            return true;
        }
        if self.ledger.awaits_copy() {
            if !std::mem::replace(&mut self.incoming.flushed, true) {
                message::flush(&mut out.to_server);
            }
            return true;
        }
        self.incoming.flushed = false;
        let in_doubt = self.ledger.skipping_is_in_doubt();
        if in_doubt {
            self.start_fence(out);
        }
        in_doubt
    }

    #[inline]
    fn dispatch(&mut self, frame: &[u8], out: &mut Output) -> Result<Decision, Fatal> {
        let tag = frame.first().copied().unwrap_or(0);
        // The start-up probe is written when the first ReadyForQuery comes, so nothing may stream before.
        if self.ledger.front() == Some(Request::Startup) {
            return Ok(Decision::Wait);
        }
        let request = match tag {
            b'd' | b'H' => return Ok(Decision::Forward),
            b'X' => {
                self.incoming.terminated = true;
                return Ok(Decision::Forward);
            }
            b'c' | b'f' => Request::CopyEnd,
            b'S' => {
                self.session.end_of_batch();
                Request::Sync
            }
            _ if self.must_wait(out) => return Ok(Decision::Wait),
            b'D' => Request::Describe,
            _ => {
                return self
                    .decide(tag, Body::of(frame), out)
                    .ok_or_else(|| Fatal::protocol("invalid message format"));
            }
        };
        self.ledger.push(request, Handling::Relay);
        Ok(Decision::Forward)
    }
}
