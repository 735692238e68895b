//! Frame headers, and the fields of the messages that the guard looks into. They are read in
//! place: pgwire's decoders copy, and replace text that is not UTF-8.

use super::{Fatal, tag::frontend};

pub(crate) const HEADER: usize = 5;

/// Postgres's own limits, for messages that carry data and for the others.
const LARGE_LIMIT: usize = (1 << 30) - 2;
const SMALL_LIMIT: usize = 10_000;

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
        Some(Self {
            tag,
            len: (u32::from_be_bytes(*rest.first_chunk()?) as usize).saturating_add(1),
        })
    }

    #[inline]
    pub(crate) fn check_frontend(self) -> Result<Self, Fatal> {
        let limit = match self.tag {
            frontend::QUERY
            | frontend::PARSE
            | frontend::BIND
            | frontend::FUNCTION_CALL
            | frontend::COPY_DATA => LARGE_LIMIT,
            frontend::EXECUTE
            | frontend::DESCRIBE
            | frontend::CLOSE
            | frontend::SYNC
            | frontend::FLUSH
            | frontend::TERMINATE
            | frontend::COPY_DONE
            | frontend::COPY_FAIL => SMALL_LIMIT,
            tag => {
                return Err(Fatal::protocol(format!(
                    "invalid frontend message type {tag}"
                )));
            }
        };
        if (HEADER..=limit + 1).contains(&self.len) {
            Ok(self)
        } else {
            Err(Fatal::protocol("invalid message length"))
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

    pub(crate) fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
    pub(crate) fn u16(&mut self) -> Option<usize> {
        self.bytes().map(u16::from_be_bytes).map(usize::from)
    }
    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_be_bytes)
    }

    /// A count and that many values, as in Bind and DataRow. The inner `None` is NULL.
    pub(crate) fn values(&mut self) -> Option<Vec<Option<&'a [u8]>>> {
        (0..self.u16()?)
            .map(|_| match self.u32()? {
                u32::MAX => Some(None),
                len => self.0.split_off(..len as usize).map(Some),
            })
            .collect()
    }

    /// A field of an ErrorResponse.
    pub(crate) fn field(mut self, code: u8) -> Option<&'a [u8]> {
        std::iter::from_fn(|| self.cstring()?.split_first())
            .find(|(tag, _)| **tag == code)
            .map(|(_, value)| value)
    }
}
