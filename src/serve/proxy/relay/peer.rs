//! One end of the relay. It holds a buffer only while bytes are due to its socket.

use crate::net::bare::{Bare, would_block};
use std::{
    io::{self, Read, Write},
    mem,
    task::{Poll, ready},
};

/// More than this is worth its write at once, and is not copied to be sent later.
const MAX_POSTPONED: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sending {
    Now,
    /// The bytes may wait for the next [`Peer::poll_clear`], as if the socket were full.
    Later,
}

/// How writing to a peer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Clear,
    /// Bytes remain in `unsent`, or inside TLS.
    Congested,
    /// A write has failed. Later ones are discarded, while what the peer last said is still read.
    Broken,
}

pub(super) struct Peer {
    pub stream: Bare,
    flow: Flow,
    unsent: Vec<u8>,
    /// How much of `unsent` has gone since it was filled.
    sent: usize,
    is_shut_down: bool,
}

impl Peer {
    pub(super) fn new(stream: Bare) -> Self {
        Self {
            stream,
            flow: Flow::Clear,
            unsent: Vec::new(),
            sent: 0,
            is_shut_down: false,
        }
    }

    pub(super) fn is_congested(&self) -> bool {
        self.flow == Flow::Congested
    }

    pub(super) fn is_broken(&self) -> bool {
        self.flow == Flow::Broken
    }

    /// Empty once the peer has closed or failed.
    #[inline(always)]
    pub(super) fn poll_read<'b>(&mut self, buffer: &'b mut [u8]) -> Poll<&'b [u8]> {
        if !self.stream.may_have_input() {
            return Poll::Pending;
        }
        let outcome = self.stream.read(buffer);
        if would_block(&outcome) {
            return Poll::Pending;
        }
        Poll::Ready(buffer.get(..outcome.unwrap_or(0)).unwrap_or_default())
    }

    /// Empties `bytes`, into the socket as far as it takes them.
    pub(super) fn send(&mut self, bytes: &mut Vec<u8>) {
        self.deliver(bytes, Sending::Now);
    }

    #[inline(always)]
    pub(super) fn deliver(&mut self, bytes: &mut Vec<u8>, sending: Sending) {
        match self.flow {
            _ if bytes.is_empty() => {}
            Flow::Broken => bytes.clear(),
            Flow::Congested => self.unsent.append(bytes),
            Flow::Clear if sending == Sending::Later && bytes.len() <= MAX_POSTPONED => {
                self.flow = Flow::Congested;
                self.unsent = bytes.clone();
                self.sent = 0;
                bytes.clear();
            }
            Flow::Clear => {
                self.sent = 0;
                self.write(bytes);
                if self.is_congested() {
                    self.unsent = mem::take(bytes);
                }
                bytes.clear();
            }
        }
    }

    /// Sends what was left over, and is ready once nothing is.
    #[inline(always)]
    pub(super) fn poll_clear(&mut self) -> Poll<()> {
        if !self.is_congested() {
            return Poll::Ready(());
        }
        let unsent = mem::take(&mut self.unsent);
        self.write(&unsent);
        if self.is_congested() {
            self.unsent = unsent;
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// Sends what was left over, and tells the peer that no more will come. It can still be read.
    pub(super) fn poll_shutdown(&mut self) -> Poll<()> {
        ready!(self.poll_clear());
        if !self.is_shut_down && would_block(&self.stream.shut_down()) {
            return Poll::Pending;
        }
        self.is_shut_down = true;
        Poll::Ready(())
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.flow = match self.write_rest(bytes) {
            Ok(()) => Flow::Clear,
            outcome if would_block(&outcome) => Flow::Congested,
            Err(_) => Flow::Broken,
        };
    }

    #[inline(always)]
    fn write_rest(&mut self, bytes: &[u8]) -> io::Result<()> {
        while let Some(rest @ [_, ..]) = bytes.get(self.sent..) {
            match self.stream.write(rest)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => self.sent += written,
            }
        }
        self.stream.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mio::{Events, Token};
    use std::os::unix::net::UnixStream;

    struct Pair {
        peers: [Peer; 2],
        poller: mio::Poll,
    }

    impl Pair {
        fn new() -> Self {
            let poller = mio::Poll::new().unwrap();
            let (near, far) = UnixStream::pair().unwrap();
            let peers = [(near, 0), (far, 1)].map(|(socket, index)| {
                socket.set_nonblocking(true).unwrap();
                let stream = Bare::new(socket);
                stream.register(poller.registry(), Token(index)).unwrap();
                Peer::new(stream)
            });
            Self { peers, poller }
        }

        fn wait(&mut self) {
            let mut events = Events::with_capacity(2);
            self.poller.poll(&mut events, None).unwrap();
            for event in &events {
                self.peers[event.token().0].stream.note(event);
            }
        }
    }

    #[test]
    fn what_a_slow_reader_leaves_is_sent_later_in_order_and_then_holds_no_memory() {
        let mut pair = Pair::new();
        let whole = Vec::from_iter((0..1u32 << 20).flat_map(u32::to_le_bytes));
        for part in whole.chunks(3 << 20) {
            pair.peers[0].send(&mut part.to_vec());
        }
        assert!(pair.peers[0].poll_clear().is_pending());

        let mut received = Vec::new();
        while received.len() < whole.len() {
            pair.wait();
            while let Poll::Ready(part) = pair.peers[1].poll_read(&mut [0; 4096]) {
                received.extend_from_slice(part);
            }
            let _ = pair.peers[0].poll_clear();
        }
        assert!(received == whole);
        assert_eq!(pair.peers[0].unsent.capacity(), 0);
    }

    #[test]
    fn postponed_bytes_wait_for_the_next_poll_and_keep_their_place() {
        let mut pair = Pair::new();
        pair.peers[0].deliver(&mut b"first, ".to_vec(), Sending::Later);
        pair.peers[0].send(&mut b"second".to_vec());
        let unread = rustix::io::ioctl_fionread(pair.peers[1].stream.socket());
        assert_eq!(unread, Ok(0));

        assert!(pair.peers[0].poll_clear().is_ready());
        pair.wait();
        let expected = Poll::Ready(&b"first, second"[..]);
        assert_eq!(pair.peers[1].poll_read(&mut [0; 16]), expected);
    }

    #[test]
    fn a_peer_that_cannot_be_written_to_is_still_read_to_its_end() {
        let mut pair = Pair::new();
        pair.peers[1].send(&mut b"bye".to_vec());
        let socket = pair.peers[1].stream.socket();
        socket.shutdown(std::net::Shutdown::Both).unwrap();
        pair.wait();
        let peer = &mut pair.peers[0];
        peer.send(&mut b"lost".to_vec());
        assert!(peer.is_broken());
        assert_eq!(peer.poll_read(&mut [0; 16]), Poll::Ready(&b"bye"[..]));
        assert_eq!(peer.poll_read(&mut [0; 16]), Poll::Ready(&b""[..]));
    }
}
