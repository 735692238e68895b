//! A connection that has left tokio, for a thread that polls its sockets itself. Nothing here
//! blocks, and a socket that is not ready costs no system call.
//!
//! A system call empties the processor's prediction of returns, so each function around one costs
//! more than all the rest of a short read. Hence the inlining, and rustix in place of libc.

use mio::{Interest, Registry, Token, event::Event, unix::SourceFd};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::Socket;
use std::{
    io::{self, ErrorKind, IoSlice, Read, Write},
    net::Shutdown,
    os::fd::AsRawFd,
    time::Duration,
};

pub(crate) struct Bare {
    socket: Polled,
    tls: Option<Box<rustls::Connection>>,
}

/// How a peer has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Departure {
    /// It will send no more.
    Closed,
    /// The connection was reset, or has timed out.
    Lost,
}

/// A socket, and what the poller has said of it. The poller reports only changes.
struct Polled {
    socket: Socket,
    is_readable: bool,
    is_writable: bool,
    departure: Option<Departure>,
}

impl Bare {
    /// The socket must be non-blocking.
    pub(crate) fn new(socket: impl Into<Socket>) -> Self {
        let socket = Polled {
            socket: socket.into(),
            is_readable: false,
            is_writable: true,
            departure: None,
        };
        Self { socket, tls: None }
    }

    pub(super) fn under(self, tls: impl Into<rustls::Connection>) -> Self {
        let tls = Some(Box::new(tls.into()));
        Self { tls, ..self }
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket.socket
    }

    pub(crate) fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        let mut source = SourceFd(&self.socket().as_raw_fd());
        registry.register(&mut source, token, Interest::READABLE | Interest::WRITABLE)
    }

    #[inline]
    pub(crate) fn note(&mut self, event: &Event) {
        let socket = &mut self.socket;
        socket.is_readable |= event.is_readable();
        socket.is_writable |= event.is_writable();
        if event.is_write_closed() || event.is_error() {
            socket.departure = Some(Departure::Lost);
            socket.is_writable = true;
        } else if event.is_read_closed() {
            socket.departure.get_or_insert(Departure::Closed);
        }
    }

    /// Whether the peer has gone, even if some of what it sent is still unread.
    pub(crate) fn departure(&self) -> Option<Departure> {
        self.socket.departure
    }

    /// If not, a read would block.
    #[inline]
    pub(crate) fn may_have_input(&self) -> bool {
        self.socket.may_have_input() || self.tls.as_ref().is_some_and(|tls| !tls.wants_read())
    }

    /// Has the connection reset when it is dropped. An orderly close would wait its turn behind
    /// all that the peer has not read.
    pub(crate) fn reset_on_drop(&self) {
        let _ = self.socket().set_linger(Some(Duration::ZERO));
    }

    /// Tells the peer that no more will come. It can still be read.
    pub(crate) fn shut_down(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
        }
        self.flush()?;
        self.socket().shutdown(Shutdown::Write)
    }
}

impl Read for Bare {
    #[inline(always)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            None => self.socket.read(buffer),
            Some(tls) => decrypt(tls, &mut self.socket, buffer),
        }
    }
}

#[inline(never)]
fn decrypt(
    tls: &mut rustls::Connection,
    socket: &mut Polled,
    buffer: &mut [u8],
) -> io::Result<usize> {
    while tls.wants_read() && tls.read_tls(socket)? > 0 {
        tls.process_new_packets().map_err(io::Error::other)?;
    }
    tls.reader().read(buffer)
}

#[inline(never)]
fn encrypt(tls: &mut rustls::Connection, socket: &mut Polled, bytes: &[u8]) -> io::Result<usize> {
    // rustls takes nothing while its own buffer is full.
    flush(tls, socket)?;
    tls.writer().write(bytes)
}

#[inline(never)]
fn flush(tls: &mut rustls::Connection, socket: &mut Polled) -> io::Result<()> {
    while tls.wants_write() {
        tls.write_tls(socket)?;
    }
    Ok(())
}

impl Write for Bare {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            None => self.socket.write(bytes),
            Some(tls) => encrypt(tls, &mut self.socket, bytes),
        }
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        match &mut self.tls {
            None => Ok(()),
            Some(tls) => flush(tls, &mut self.socket),
        }
    }
}

impl Polled {
    /// The end of the input is reported once, and may come along with its last bytes.
    #[inline]
    fn may_have_input(&self) -> bool {
        self.is_readable || self.departure.is_some()
    }

    #[inline(always)]
    fn writable(&self) -> io::Result<&Socket> {
        let socket = self.is_writable.then_some(&self.socket);
        socket.ok_or_else(|| ErrorKind::WouldBlock.into())
    }

    #[inline(always)]
    fn note_write(&mut self, outcome: io::Result<usize>) -> io::Result<usize> {
        self.is_writable = !would_block(&outcome);
        outcome
    }
}

impl Read for Polled {
    #[inline(always)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.may_have_input() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let received = recv(&self.socket, &mut *buffer, RecvFlags::empty());
        let outcome = received.map(|(len, _)| len).map_err(io::Error::from);
        // A read that leaves room has emptied the socket, so another would be wasted.
        self.is_readable = outcome.as_ref().is_ok_and(|&len| len == buffer.len());
        outcome
    }
}

impl Write for Polled {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = send(self.writable()?, bytes, SendFlags::empty());
        self.note_write(outcome.map_err(io::Error::from))
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        let outcome = self.writable()?.send_vectored(parts);
        self.note_write(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[inline]
pub(crate) fn would_block<T>(outcome: &io::Result<T>) -> bool {
    matches!(outcome, Err(error) if error.kind() == ErrorKind::WouldBlock)
}
