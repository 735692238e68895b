//! Cuts the server's bytes into frames: collects the few that are read, and streams the rest.

use super::{
    Fatal, HEADER, Header,
    frame::{Rest, take},
    tag::backend,
};
use std::borrow::Cow;

/// A reply that the guard reads is collected up to this size; a longer one streams unread.
const MAX_COLLECTED: usize = 1 << 20;

/// What to do with the DataRow frames that come next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Rows {
    /// They answer the guard.
    Collect,
    /// Each needs a decision, by its header.
    Route,
}

/// Whether the client gets a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Visibility {
    Shown,
    Hidden,
}

#[derive(Debug, Default)]
pub(in crate::protocol) struct ServerFrames {
    /// The start of a header, or of a reply to be read whole.
    partial: Vec<u8>,
    rest: Rest,
}

impl ServerFrames {
    /// Whether the client stands between two frames.
    pub(in crate::protocol) fn is_between_frames(&self) -> bool {
        !self.rest.is_awaited()
    }

    /// Takes off the front of `input` what is left of the current frame, and then, in one copy,
    /// the whole frames whose tags `passes` says that the client gets as they are.
    #[inline]
    pub(in crate::protocol) fn stream(
        &mut self,
        input: &mut &[u8],
        to_client: &mut Vec<u8>,
        mut passes: impl FnMut(u8) -> bool,
    ) {
        self.rest.stream(input, to_client);
        let mut after = *input;
        while self.partial.is_empty()
            && let Some(Header { tag, len }) = Header::read(after)
            && len >= HEADER
            && let Some(rest) = after.get(len..)
            && passes(tag)
        {
            after = rest;
        }
        to_client.extend_from_slice(take(input, input.len() - after.len()));
    }

    /// Takes the next frame off the front of `input`, after [`Self::stream`]. Gives all of it or
    /// just its header, which must go back to [`Self::dispose`].
    #[inline]
    pub(in crate::protocol) fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        rows: Rows,
    ) -> Result<Option<Cow<'a, [u8]>>, Fatal> {
        if self.partial.is_empty()
            && let Some(start) = input.split_off(..needed(input, rows)?)
        {
            return Ok(Some(Cow::Borrowed(start)));
        }
        while !input.is_empty() {
            let missing = needed(&self.partial, rows)?.saturating_sub(self.partial.len());
            self.partial.extend_from_slice(take(input, missing));
            if self.partial.len() >= needed(&self.partial, rows)? {
                return Ok(Some(Cow::Owned(std::mem::take(&mut self.partial))));
            }
        }
        Ok(None)
    }

    #[inline]
    pub(in crate::protocol) fn dispose(
        &mut self,
        start: &[u8],
        visibility: Visibility,
        to_client: &mut Vec<u8>,
    ) {
        self.rest = match visibility {
            Visibility::Shown => {
                to_client.extend_from_slice(start);
                Rest::relayed(start)
            }
            Visibility::Hidden => Rest::dropped(start),
        };
    }
}

/// How much of the frame that starts here must be at hand to deal with it.
#[inline]
fn needed(start: &[u8], rows: Rows) -> Result<usize, Fatal> {
    let Some(Header { tag, len }) = Header::read(start) else {
        return Ok(HEADER);
    };
    if len < HEADER {
        return Err(Fatal::protocol(
            "the server sent a message of invalid length",
        ));
    }
    let is_read = match tag {
        backend::READY_FOR_QUERY
        | backend::ERROR_RESPONSE
        | backend::NOTICE_RESPONSE
        | backend::PARAMETER_STATUS
        | backend::BACKEND_KEY_DATA => true,
        backend::DATA_ROW => rows == Rows::Collect,
        _ => false,
    };
    Ok(if is_read && len <= MAX_COLLECTED {
        len
    } else {
        HEADER
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::samples::{error, frame, ready, row};

    #[derive(Default)]
    struct Server {
        frames: ServerFrames,
        routed: Vec<Vec<u8>>,
        to_client: Vec<u8>,
    }

    impl Server {
        fn send(&mut self, mut input: &[u8], rows: Rows, visibility: Visibility) {
            let out = &mut self.to_client;
            let passes = |tag| tag == backend::DATA_ROW && visibility == Visibility::Shown;
            loop {
                self.frames.stream(&mut input, out, passes);
                let Some(start) = self.frames.next(&mut input, rows).unwrap() else {
                    break;
                };
                self.frames.dispose(&start, visibility, out);
                self.routed.push(start.into_owned());
            }
            assert!(input.is_empty());
        }
    }

    fn replies() -> [Vec<u8>; 5] {
        [
            frame(backend::ROW_DESCRIPTION, b"\0\0"),
            row(&["one"]),
            row(&["two"]),
            error("22012"),
            ready("I"),
        ]
    }

    #[test]
    fn cut_at_any_byte_the_same_bytes_reach_the_client() {
        let frames = replies();
        let bytes = frames.concat();
        for cut in 0..=bytes.len() {
            let mut server = Server::default();
            server.send(&bytes[..cut], Rows::Route, Visibility::Shown);
            server.send(&bytes[cut..], Rows::Route, Visibility::Shown);
            assert_eq!(server.to_client, bytes, "cut at {cut}");
            assert!(server.routed.ends_with(&frames[3..]), "cut at {cut}");
        }
    }

    #[test]
    fn cut_at_any_byte_the_guards_own_rows_are_read_whole_and_hidden() {
        let frames = replies();
        let bytes = frames.concat();
        for cut in 0..=bytes.len() {
            let mut server = Server::default();
            server.send(&bytes[..cut], Rows::Collect, Visibility::Hidden);
            assert!(server.frames.is_between_frames());
            server.send(&bytes[cut..], Rows::Collect, Visibility::Hidden);
            assert_eq!(server.routed[1..], frames[1..], "cut at {cut}");
            assert!(server.to_client.is_empty());
        }
    }

    #[test]
    fn nothing_can_be_interjected_inside_a_streaming_row() {
        let mut server = Server::default();
        let row = row(&["a long value"]);
        server.send(&row[..10], Rows::Route, Visibility::Shown);
        assert!(!server.frames.is_between_frames());
        server.send(&row[10..], Rows::Route, Visibility::Shown);
        assert!(server.frames.is_between_frames());
    }

    #[test]
    fn a_length_that_does_not_cover_itself_is_fatal() {
        let mut input = b"D\0\0\0\x03".as_slice();
        let result = ServerFrames::default().next(&mut input, Rows::Route);
        assert_eq!(result.unwrap_err().code, "08P01");
    }
}
