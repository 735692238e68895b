//! One end of the relay. It holds a buffer only while the socket will not take what is due to it.

use super::stream::Stream;
use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) struct Peer {
    pub stream: Stream,
    unsent: Vec<u8>,
    sent: usize,
    /// Bytes remain in `unsent`, or inside TLS.
    pub congested: bool,
    /// A write has failed. Later ones are discarded, while what the peer last said is still read.
    pub broken: bool,
}

impl Peer {
    pub(super) fn new(stream: Stream) -> Self {
        Self {
            stream,
            unsent: Vec::new(),
            sent: 0,
            congested: false,
            broken: false,
        }
    }

    /// Empty once the peer has closed or failed.
    pub(super) fn poll_read<'b>(
        &mut self,
        cx: &mut Context,
        buffer: &'b mut [u8],
    ) -> Poll<&'b [u8]> {
        let mut filled = ReadBuf::new(buffer);
        let len = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut filled))
            .map_or(0, |()| filled.filled().len());
        Poll::Ready(buffer.get(..len).unwrap_or_default())
    }

    /// Empties `bytes`, into the socket as far as it takes them.
    pub(super) fn send(&mut self, cx: &mut Context, bytes: &mut Vec<u8>) {
        if self.congested {
            self.unsent.append(bytes);
        } else if !bytes.is_empty() {
            std::mem::swap(&mut self.unsent, bytes);
            self.write(cx);
            if !self.congested {
                std::mem::swap(&mut self.unsent, bytes);
            }
        }
    }

    /// Says whether everything has been sent. If not, the task is woken when more can be.
    pub(super) fn is_clear(&mut self, cx: &mut Context) -> bool {
        if self.congested {
            self.write(cx);
            if !self.congested {
                self.unsent = Vec::new();
            }
        }
        !self.congested
    }

    fn write(&mut self, cx: &mut Context) {
        let outcome = if self.broken {
            Poll::Ready(Ok(()))
        } else {
            self.poll_write(cx)
        };
        self.congested = outcome.is_pending();
        if let Poll::Ready(result) = outcome {
            self.broken |= result.is_err();
            self.unsent.clear();
            self.sent = 0;
        }
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while let Some(rest @ [_, ..]) = self.unsent.get(self.sent..) {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.sent += written,
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// The stream, and what it has yet to be sent.
    pub(super) fn into_parts(mut self) -> (Stream, Vec<u8>) {
        (self.stream, self.unsent.split_off(self.sent))
    }
}
