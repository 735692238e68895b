//! One end of the relay. It holds a buffer only while the socket will not take what is due to it.

use crate::net::stream::{self, Stream};
use socket2::SockRef;
use std::{
    io, mem,
    pin::{Pin, pin},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

/// How writing to a peer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Clear,
    /// Bytes remain in `unsent`, or inside TLS.
    Congested,
    /// A write has failed. Later ones are discarded, while what the peer last said is still read.
    Broken,
}

/// How a peer has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Departure {
    /// It will send no more.
    Closed,
    /// The connection was reset, or has timed out.
    Lost,
}

pub(super) struct Peer {
    stream: Stream,
    flow: Flow,
    unsent: Vec<u8>,
    /// How much of `unsent` has gone since it was filled.
    sent: usize,
}

impl Peer {
    pub(super) fn new(stream: Stream) -> Self {
        Self {
            stream,
            flow: Flow::Clear,
            unsent: Vec::new(),
            sent: 0,
        }
    }

    pub(super) fn is_congested(&self) -> bool {
        self.flow == Flow::Congested
    }

    pub(super) fn is_broken(&self) -> bool {
        self.flow == Flow::Broken
    }

    /// Whether the peer has gone, even if some of what it sent is still unread.
    pub(super) fn departure(&self) -> Option<Departure> {
        let tcp = self.stream.tcp()?;
        let readiness = pin!(tcp.ready(Interest::READABLE | Interest::WRITABLE));
        match readiness.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(ready)) if ready.is_write_closed() => Some(Departure::Lost),
            Poll::Ready(Ok(ready)) if ready.is_read_closed() => Some(Departure::Closed),
            _ => None,
        }
    }

    /// Has the connection reset when it is dropped. An orderly close would wait its turn behind
    /// all that the peer has not read.
    pub(super) fn reset_on_drop(&self) {
        if let Some(tcp) = self.stream.tcp() {
            let _ = SockRef::from(tcp).set_linger(Some(Duration::ZERO));
        }
    }

    /// Empty once the peer has closed or failed.
    pub(super) fn poll_read<'b>(
        &mut self,
        cx: &mut Context,
        buffer: &'b mut [u8],
    ) -> Poll<&'b [u8]> {
        let mut target = ReadBuf::new(buffer);
        let len = match ready!(Pin::new(&mut self.stream).poll_read(cx, &mut target)) {
            Ok(()) => target.filled().len(),
            Err(_) => 0,
        };
        Poll::Ready(buffer.get(..len).unwrap_or_default())
    }

    /// Empties `bytes`, into the socket as far as it takes them.
    pub(super) fn send(&mut self, cx: &mut Context, bytes: &mut Vec<u8>) {
        if self.is_congested() {
            self.unsent.append(bytes);
        } else if !bytes.is_empty() {
            // The caller's buffer is borrowed, and kept only if some of it is left over.
            mem::swap(&mut self.unsent, bytes);
            self.write(cx);
            if !self.is_congested() {
                mem::swap(&mut self.unsent, bytes);
            }
        }
    }

    /// Sends what was left over, and is ready once nothing is.
    pub(super) fn poll_clear(&mut self, cx: &mut Context) -> Poll<()> {
        if self.is_congested() {
            self.write(cx);
            if self.is_congested() {
                return Poll::Pending;
            }
            self.unsent = Vec::new();
        }
        Poll::Ready(())
    }

    /// Tells the peer that no more will come. It can still be read.
    pub(super) fn poll_shutdown(&mut self, cx: &mut Context) -> Poll<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx).map(drop)
    }

    /// Sends what was left over and then `last_words`, and closes.
    pub(super) async fn close(mut self, last_words: &[u8]) {
        let mut rest = self.unsent.split_off(self.sent);
        rest.extend_from_slice(last_words);
        stream::close(self.stream, &rest).await;
    }

    fn write(&mut self, cx: &mut Context) {
        if !self.is_broken() {
            self.flow = match self.poll_write(cx) {
                Poll::Ready(Ok(())) => Flow::Clear,
                Poll::Ready(Err(_)) => Flow::Broken,
                Poll::Pending => Flow::Congested,
            };
        }
        if !self.is_congested() {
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
}

#[cfg(test)]
mod tests {
    use super::*;

    impl stream::Socket for tokio::io::DuplexStream {}

    #[test]
    fn what_a_slow_reader_leaves_is_sent_later_in_order_and_then_holds_no_memory() {
        let cx = &mut Context::from_waker(Waker::noop());
        let (near, far) = tokio::io::duplex(4);
        let mut writer = Peer::new(Box::new(near));
        let mut reader = Peer::new(Box::new(far));
        writer.send(cx, &mut b"abcdef".to_vec());
        writer.send(cx, &mut b"gh".to_vec());
        assert!(writer.poll_clear(cx).is_pending());

        let buffer = &mut [0; 16];
        assert_eq!(reader.poll_read(cx, buffer), Poll::Ready(&b"abcd"[..]));
        assert!(writer.poll_clear(cx).is_ready());
        assert_eq!(reader.poll_read(cx, buffer), Poll::Ready(&b"efgh"[..]));
        assert_eq!(writer.unsent.capacity(), 0);
    }

    #[test]
    fn a_peer_that_cannot_be_written_to_is_still_read() {
        let cx = &mut Context::from_waker(Waker::noop());
        let (near, far) = tokio::io::duplex(16);
        Peer::new(Box::new(far)).send(cx, &mut b"bye".to_vec());
        let mut peer = Peer::new(Box::new(near));
        peer.send(cx, &mut b"lost".to_vec());
        assert!(peer.is_broken());
        assert_eq!(peer.poll_read(cx, &mut [0; 16]), Poll::Ready(&b"bye"[..]));
    }
}
