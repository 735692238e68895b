//! Cuts the client's bytes into frames: holds what must be judged, and streams the rest.

use super::{
    Body, Budget, Fatal, HEADER, Header, Lease,
    frame::{Rest, take},
    tag::frontend,
};
use crate::sql::Limit;
use std::{borrow::Cow, sync::Arc};

/// A longer message counts against the shared budget, and is judged off the I/O threads.
const LARGE: usize = 64 << 10;

/// The least that is read at a time while the names of a Bind are incomplete.
const NAMES_STEP: usize = 128;

/// How much of a message may and must be held.
pub(in crate::protocol) struct Holding<F> {
    pub max_statement_size: usize,
    /// Whether a Bind of the statement with this name must be held with its values.
    pub needs_values: F,
}

/// Whatever carries bytes must be given back to [`ClientFrames::dispose`].
#[derive(Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Arrival<'a> {
    /// The input is used up.
    Nothing,
    /// A frame, or as much of its start as is needed to judge it.
    Frame(Cow<'a, [u8]>),
    /// The same, but it takes long to judge. It stays here until [`ClientFrames::take_held`].
    Large,
    /// The start of a frame that cannot be held.
    Excess(Limit, Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Disposal {
    Forward,
    Drop,
    /// Keep it, and offer it again.
    Wait,
    /// Keep it until [`ClientFrames::take_held`].
    Hold,
}

#[derive(Debug)]
pub(in crate::protocol) struct ClientFrames {
    budget: Arc<Budget>,
    /// The start of a frame, or a whole one that waits to be judged.
    held: Vec<u8>,
    lease: Option<Lease>,
    rest: Rest,
    begun: u64,
}

impl ClientFrames {
    pub(in crate::protocol) fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            held: Vec::new(),
            lease: None,
            rest: Rest::default(),
            begun: 0,
        }
    }

    /// The number of the frame that has been begun and not passed on, if any.
    pub(in crate::protocol) fn unfinished(&self) -> Option<u64> {
        let is_unfinished = !self.held.is_empty() || !self.rest.is_empty();
        is_unfinished.then_some(self.begun)
    }

    /// Whether the server stands between two frames.
    pub(in crate::protocol) fn is_between_frames(&self) -> bool {
        !self.rest.is_awaited()
    }

    /// Takes bytes off the front of `input`, up to the next frame that needs a decision.
    #[inline(always)]
    pub(in crate::protocol) fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        to_server: &mut Vec<u8>,
        holding: &Holding<impl Fn(&[u8]) -> bool>,
    ) -> Result<Arrival<'a>, Fatal> {
        self.rest.stream(input, to_server);
        if self.held.is_empty() {
            if input.is_empty() {
                return Ok(Arrival::Nothing);
            }
            self.begun += 1;
            // The usual case: a small frame that arrived whole is judged where it lies.
            if let Some(Header { len, .. }) = Header::read_from_client(input)?
                && len <= LARGE.min(holding.max_statement_size)
                && let Some(frame) = input.split_off(..len)
            {
                return Ok(Arrival::Frame(Cow::Borrowed(frame)));
            }
        }
        self.collect(input, holding)
    }

    pub(in crate::protocol) fn take_held(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    /// Gives the lease that accounts for a large frame until `to_server` has been written.
    #[inline(always)]
    pub(in crate::protocol) fn dispose(
        &mut self,
        frame: Cow<[u8]>,
        disposal: Disposal,
        to_server: &mut Vec<u8>,
    ) -> Option<Lease> {
        match disposal {
            Disposal::Wait | Disposal::Hold => {
                self.held = frame.into_owned();
                None
            }
            Disposal::Drop => {
                self.rest = Rest::dropped(&frame);
                self.lease = None;
                None
            }
            Disposal::Forward => {
                self.rest = Rest::relayed(&frame);
                if frame.len() > LARGE && to_server.is_empty() {
                    *to_server = frame.into_owned();
                } else {
                    to_server.extend_from_slice(&frame);
                }
                self.lease.take()
            }
        }
    }

    /// Adds to the held frame until enough of it has come.
    #[cold]
    fn collect(
        &mut self,
        input: &mut &[u8],
        holding: &Holding<impl Fn(&[u8]) -> bool>,
    ) -> Result<Arrival<'static>, Fatal> {
        loop {
            let header = Header::read_from_client(&self.held)?;
            let needed = header.map_or(HEADER, |header| holding.needed(header, &self.held));
            // Even of a message that cannot be held, the start is read: it may show a COPY.
            let has_start = self.held.len() >= needed.min(LARGE);
            if has_start && header.is_some_and(|header| holding.is_too_large(header, needed)) {
                return Ok(Arrival::Excess(Limit::Size, self.take_held()));
            }
            let wanted = if has_start { needed } else { needed.min(LARGE) };
            let missing = wanted.saturating_sub(self.held.len());
            let size = self.held.len() + missing.min(input.len());
            if size > LARGE && !self.lease_up_to(size) {
                return Ok(Arrival::Excess(Limit::Memory, self.take_held()));
            }
            if missing == 0 && size > LARGE {
                return Ok(Arrival::Large);
            }
            if missing == 0 {
                return Ok(Arrival::Frame(Cow::Owned(self.take_held())));
            }
            if input.is_empty() {
                return Ok(Arrival::Nothing);
            }
            // Memory follows the bytes received: doubling, but never past the declared length.
            if size > self.held.capacity() {
                let declared = header.map_or(HEADER, |header| header.len);
                self.held
                    .reserve_exact(declared.min(2 * size) - self.held.len());
            }
            self.held.extend_from_slice(take(input, missing));
        }
    }

    fn lease_up_to(&mut self, size: usize) -> bool {
        let lease = self.lease.get_or_insert_with(|| self.budget.lease());
        lease.grow_to(size)
    }
}

impl<F: Fn(&[u8]) -> bool> Holding<F> {
    /// How much of a frame must be held before the rest may stream.
    fn needed(&self, header: Header, held: &[u8]) -> usize {
        match header.tag {
            frontend::COPY_DATA => HEADER,
            // Up to the function's OID.
            frontend::FUNCTION_CALL => header.len.min(HEADER + size_of::<u32>()),
            frontend::BIND => {
                let mut body = Body::of(held);
                let _portal = body.cstring();
                match body.cstring() {
                    Some(statement) if (self.needs_values)(statement) => header.len,
                    Some(_) => held.len(),
                    None => header.len.min(2 * held.len() + NAMES_STEP),
                }
            }
            _ => header.len,
        }
    }

    fn is_too_large(&self, header: Header, needed: usize) -> bool {
        // A Query's text has a header before it and a zero after it.
        let largest = self.max_statement_size.saturating_add(HEADER + 1);
        matches!(
            header.tag,
            frontend::QUERY | frontend::PARSE | frontend::BIND
        ) && needed == header.len
            && needed > largest
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::samples::{bind, frame, query};

    struct Client {
        frames: ClientFrames,
        max_statement_size: usize,
        judged: Vec<Vec<u8>>,
        excesses: Vec<Limit>,
        to_server: Vec<u8>,
    }

    impl Client {
        fn new(max_statement_size: usize, budget: Arc<Budget>) -> Self {
            Self {
                frames: ClientFrames::new(budget),
                max_statement_size,
                judged: Vec::new(),
                excesses: Vec::new(),
                to_server: Vec::new(),
            }
        }

        fn unlimited() -> Self {
            Self::new(usize::MAX, Budget::new(usize::MAX))
        }

        /// Drops what is over a limit, and disposes of all else in the given way.
        fn send(&mut self, mut input: &[u8], disposal: Disposal) -> Result<(), Fatal> {
            let holding = Holding {
                max_statement_size: self.max_statement_size,
                needs_values: |statement: &[u8]| statement == b"watched",
            };
            let out = &mut self.to_server;
            loop {
                let frame = match self.frames.next(&mut input, out, &holding)? {
                    Arrival::Nothing => return Ok(()),
                    Arrival::Frame(frame) => frame,
                    Arrival::Large => self.frames.take_held().into(),
                    Arrival::Excess(limit, start) => {
                        self.excesses.push(limit);
                        self.frames.dispose(start.into(), Disposal::Drop, out);
                        continue;
                    }
                };
                self.judged.push(frame.to_vec());
                self.frames.dispose(frame, disposal, out);
                if disposal == Disposal::Wait {
                    return Ok(());
                }
            }
        }
    }

    fn conversation() -> [Vec<u8>; 5] {
        [
            query("select 1"),
            bind("plain", &"x".repeat(400)),
            frame(frontend::COPY_DATA, b"1\t2\n"),
            bind("watched", &"y".repeat(400)),
            frame(frontend::SYNC, b""),
        ]
    }

    #[test]
    fn cut_at_any_byte_the_same_bytes_reach_the_server() {
        let frames = conversation();
        let bytes = frames.concat();
        for cut in 0..=bytes.len() {
            let mut client = Client::unlimited();
            client.send(&bytes[..cut], Disposal::Forward).unwrap();
            client.send(&bytes[cut..], Disposal::Forward).unwrap();
            assert_eq!(client.to_server, bytes, "cut at {cut}");
            assert_eq!(client.judged.len(), frames.len());
            assert_eq!(client.judged[0], frames[0]);
            assert_eq!(client.judged[3], frames[3]);
            assert_eq!(client.frames.unfinished(), None);
        }
    }

    #[test]
    fn cut_at_any_byte_nothing_of_a_dropped_frame_reaches_the_server() {
        let bytes = conversation().concat();
        for cut in 0..=bytes.len() {
            let mut client = Client::unlimited();
            client.send(&bytes[..cut], Disposal::Drop).unwrap();
            client.send(&bytes[cut..], Disposal::Drop).unwrap();
            assert!(client.to_server.is_empty(), "cut at {cut}");
        }
    }

    #[test]
    fn the_values_of_a_bind_stream_unless_they_must_be_read() {
        for (statement, streamed) in [("plain", 1000), ("watched", 0)] {
            let mut client = Client::unlimited();
            let bind = bind(statement, &"x".repeat(2000));
            client.send(&bind[..1000], Disposal::Forward).unwrap();
            assert_eq!(client.to_server.len(), streamed);
            assert_eq!(client.frames.unfinished(), Some(1));
        }
    }

    #[test]
    fn a_frame_that_waits_is_offered_again() {
        let mut client = Client::unlimited();
        client.send(&query("select 1"), Disposal::Wait).unwrap();
        assert!(client.to_server.is_empty());
        client.send(b"", Disposal::Forward).unwrap();
        assert_eq!(client.to_server, query("select 1"));
    }

    #[test]
    fn a_statement_over_the_limit_is_refused_from_its_start() {
        let mut client = Client::new(8, Budget::new(0));
        client.send(&query("select 12"), Disposal::Forward).unwrap();
        assert_eq!(client.excesses, [Limit::Size]);
        let huge = query(&" ".repeat(3 * LARGE));
        client.send(&huge[..LARGE], Disposal::Forward).unwrap();
        assert_eq!(client.excesses, [Limit::Size; 2]);
        client.send(&huge[LARGE..], Disposal::Forward).unwrap();
        client.send(&query("select 1"), Disposal::Forward).unwrap();
        assert_eq!(client.to_server, query("select 1"));
    }

    #[test]
    fn large_statements_share_a_budget_and_give_it_back() {
        let large = query(&" ".repeat(2 * LARGE));
        let budget = Budget::new(3 * LARGE);
        let mut first = Client::new(usize::MAX, Arc::clone(&budget));
        let mut second = Client::new(usize::MAX, budget);
        first.send(&large, Disposal::Wait).unwrap();
        second.send(&large, Disposal::Forward).unwrap();
        assert_eq!(second.excesses, [Limit::Memory]);
        drop(first);
        second.send(&large, Disposal::Forward).unwrap();
        assert_eq!(second.to_server, large);
    }

    #[test]
    fn a_header_that_postgres_would_reject_is_fatal() {
        for header in [b"?\0\0\0\x04", b"Q\0\0\0\x03", b"S\0\x01\0\0"] {
            let error = Client::unlimited().send(header, Disposal::Forward);
            assert_eq!(error.unwrap_err().code, "08P01");
        }
    }
}
