//! A socket of any kind, and buffered reading from it for the time before the relay starts.

use super::bare::Bare;
use crate::protocol::{
    auth::MAX_MESSAGE,
    wire::{HEADER, Header},
};
use rustls::pki_types::CertificateDer;
use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {
    /// Takes it out of tokio's hands.
    fn into_bare(self: Box<Self>) -> io::Result<Bare>;

    /// Of a connection to Postgres.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Postgres's certificate, on an encrypted connection to it.
    fn server_certificate(&self) -> Option<&CertificateDer<'static>> {
        None
    }
}

impl Socket for TcpStream {
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }

    fn into_bare(self: Box<Self>) -> io::Result<Bare> {
        self.into_std().map(Bare::new)
    }
}

impl Socket for tokio::net::UnixStream {
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }

    fn into_bare(self: Box<Self>) -> io::Result<Bare> {
        self.into_std().map(Bare::new)
    }
}

impl Socket for tokio_rustls::server::TlsStream<Stream> {
    fn into_bare(self: Box<Self>) -> io::Result<Bare> {
        let (stream, tls) = self.into_inner();
        Ok(stream.into_bare()?.under(tls))
    }
}

impl Socket for tokio_rustls::client::TlsStream<Stream> {
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.get_ref().0.descriptor()
    }

    fn into_bare(self: Box<Self>) -> io::Result<Bare> {
        let (stream, tls) = self.into_inner();
        Ok(stream.into_bare()?.under(tls))
    }

    fn server_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.get_ref().1.peer_certificates()?.first()
    }
}

impl Socket for tokio::io::Empty {
    fn into_bare(self: Box<Self>) -> io::Result<Bare> {
        Err(io::ErrorKind::NotConnected.into())
    }
}

pub(crate) type Stream = Box<dyn Socket>;

pub(crate) struct Wire {
    pub stream: Stream,
    /// Read, and not yet taken.
    pub buffer: Vec<u8>,
}

impl Wire {
    pub(crate) fn new(socket: impl Socket + 'static) -> Self {
        Self::over(Box::new(socket))
    }

    pub(super) fn over(stream: Stream) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
        }
    }

    /// Takes the wire out, for TLS to wrap, and leaves one that leads nowhere.
    pub(crate) fn detach(&mut self) -> Self {
        std::mem::replace(self, Self::new(tokio::io::empty()))
    }

    pub(crate) async fn read_more(&mut self) -> io::Result<()> {
        self.buffer.reserve(512);
        if self.stream.read_buf(&mut self.buffer).await? == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        }
    }

    pub(crate) async fn peek<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        loop {
            if let Some(start) = self.buffer.first_chunk() {
                return Ok(*start);
            }
            self.read_more().await?;
        }
    }

    pub(crate) async fn take(&mut self, len: usize) -> io::Result<Vec<u8>> {
        while self.buffer.len() < len {
            self.read_more().await?;
        }
        Ok(self.buffer.drain(..len).collect())
    }

    /// One message of the authentication exchange.
    pub(crate) async fn frame(&mut self) -> io::Result<Vec<u8>> {
        match Header::read(&self.peek::<HEADER>().await?) {
            Some(Header {
                len: len @ HEADER..=MAX_MESSAGE,
                ..
            }) => self.take(len).await,
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "invalid message length",
            )),
        }
    }

    pub(crate) async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }
}

/// Sends the last bytes and closes. Closing with input unread would reset the connection, and
/// the peer could lose those bytes, so input is discarded until the peer closes too.
pub(crate) async fn close(mut stream: Stream, last: &[u8]) {
    let closing = async {
        stream.write_all(last).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(Duration::from_secs(1), closing).await;
}
