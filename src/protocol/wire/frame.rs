//! Frame headers, and the fields of the messages that the guard looks into. They are read in
//! place: pgwire's decoders copy, and replace text that is not UTF-8.

use super::{Fatal, tag::frontend};
use crate::sql::Ident;
use pgwire::messages::response::{READY_STATUS_FAILED_TRANSACTION_BLOCK, READY_STATUS_IDLE};

/// A tag and a length.
pub(crate) const HEADER: usize = 5;

/// Postgres's own limits, for messages that carry data and for the others.
const LARGE_LIMIT: usize = (1 << 30) - 2;
const SMALL_LIMIT: usize = 10_000;

/// In place of a value's length.
const NULL: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub tag: u8,
    /// Of the whole frame, with its tag.
    pub len: usize,
}

impl Header {
    /// `None` until five bytes have come.
    #[inline]
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let (&tag, rest) = bytes.split_first()?;
        let declared = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        Some(Self {
            tag,
            len: declared.saturating_add(1),
        })
    }

    /// As [`Self::read`], failing where Postgres would on a header from a client.
    #[inline]
    pub(super) fn read_from_client(bytes: &[u8]) -> Result<Option<Self>, Fatal> {
        use frontend::*;
        let Some(header) = Self::read(bytes) else {
            return Ok(None);
        };
        let limit = match header.tag {
            QUERY | PARSE | BIND | FUNCTION_CALL | COPY_DATA => LARGE_LIMIT,
            EXECUTE | DESCRIBE | CLOSE | SYNC | FLUSH | TERMINATE => SMALL_LIMIT,
            COPY_DONE | COPY_FAIL => SMALL_LIMIT,
            tag => {
                let problem = format!("invalid frontend message type {tag}");
                return Err(Fatal::protocol(problem));
            }
        };
        if !(HEADER..=limit + 1).contains(&header.len) {
            return Err(Fatal::protocol("invalid message length"));
        }
        Ok(Some(header))
    }
}

/// What a ReadyForQuery says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum TransactionStatus {
    Idle,
    InBlock,
    Aborted,
}

impl TransactionStatus {
    pub(in crate::protocol) fn read(mut body: Body) -> Self {
        match body.bytes() {
            Some([READY_STATUS_IDLE]) | None => Self::Idle,
            Some([READY_STATUS_FAILED_TRANSACTION_BLOCK]) => Self::Aborted,
            Some(_) => Self::InBlock,
        }
    }
}

/// A message's body, read from the front.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub(crate) fn of(frame: &'a [u8]) -> Self {
        Self(frame.get(HEADER..).unwrap_or_default())
    }

    pub(crate) fn cstring(&mut self) -> Option<&'a [u8]> {
        let text = self.0.split_off(..memchr::memchr(0, self.0)?);
        self.0.split_off_first();
        text
    }

    /// Of a statement or a portal. Most are empty, which is not worth a search.
    #[inline]
    pub(crate) fn name(&mut self) -> Option<Ident> {
        if let [0, rest @ ..] = self.0 {
            self.0 = rest;
            return Some(Ident::EMPTY);
        }
        self.cstring().map(Ident::clipped)
    }

    pub(crate) fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(crate) fn u16(&mut self) -> Option<usize> {
        self.bytes().map(u16::from_be_bytes).map(usize::from)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_be_bytes)
    }

    /// A count and that many values, as in DataRow. The inner `None` is NULL.
    pub(crate) fn values(&mut self) -> Option<Vec<Option<&'a [u8]>>> {
        let mut values = Vec::new();
        for _ in 0..self.u16()? {
            values.push(match self.u32()? {
                NULL => None,
                len => Some(self.0.split_off(..len as usize)?),
            });
        }
        Some(values)
    }

    /// The values of a Bind, after its two names. Text has the same bytes in either format.
    pub(crate) fn parameters(mut self) -> Option<Vec<Option<&'a [u8]>>> {
        let formats = self.u16()?;
        self.0.split_off(..formats * size_of::<u16>())?;
        self.values()
    }

    /// The fields of an ErrorResponse, each with its code.
    pub(super) fn fields(mut self) -> impl Iterator<Item = (u8, &'a [u8])> {
        std::iter::from_fn(move || self.cstring()?.split_first())
            .map(|(code, value)| (*code, value))
    }

    pub(crate) fn field(self, code: u8) -> Option<&'a [u8]> {
        self.fields()
            .find(|(found, _)| *found == code)
            .map(|(_, value)| value)
    }
}

/// Takes up to `len` bytes off the front of `input`.
#[inline]
pub(super) fn take<'a>(input: &mut &'a [u8], len: usize) -> &'a [u8] {
    input.split_off(..len.min(input.len())).unwrap_or_default()
}

/// The part of a frame that streams, after its start has been dealt with.
#[derive(Debug, Default)]
pub(super) struct Rest {
    len: usize,
    is_relayed: bool,
}

impl Rest {
    pub(super) fn relayed(start: &[u8]) -> Self {
        Self {
            is_relayed: true,
            ..Self::dropped(start)
        }
    }

    pub(super) fn dropped(start: &[u8]) -> Self {
        let whole = Header::read(start).map_or(0, |header| header.len);
        Self {
            len: whole.saturating_sub(start.len()),
            is_relayed: false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the receiver has part of a frame, and awaits more.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_relayed && self.len > 0
    }

    #[inline]
    pub(super) fn stream(&mut self, input: &mut &[u8], output: &mut Vec<u8>) {
        if self.len == 0 {
            return;
        }
        let part = take(input, self.len);
        self.len -= part.len();
        if self.is_relayed {
            output.extend_from_slice(part);
        }
    }
}
