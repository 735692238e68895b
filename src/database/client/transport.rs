//! Opens the socket and settles TLS, before tokio-postgres takes over. Left to itself, that knows
//! only three of libpq's modes, and does not say whether a failed login was encrypted.

use super::{Url, trust};
use crate::{
    net::{
        tcp::{self, TcpOptions},
        tls::{self, Fallback, HandshakeFailure, SslMode, Transport},
    },
    protocol::startup::{ENCRYPTION_ACCEPTED, ENCRYPTION_DECLINED, SSL_REQUEST},
};
use anyhow::{Context as _, Result, bail};
use rustls::pki_types::ServerName;
use std::{
    convert::Infallible,
    future::{Ready, ready},
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::UnixStream,
};
use tokio_postgres::{
    config::{self, Config, SslNegotiation},
    tls::{ChannelBinding, TlsConnect, TlsStream},
};
use tokio_rustls::TlsConnector;

const TCP: TcpOptions = TcpOptions {
    keepalive: Duration::from_secs(60),
    user_timeout: None,
};

pub(super) struct Dialer<'a> {
    url: &'a Url,
    /// None where TLS is never used.
    connector: Option<TlsConnector>,
}

impl<'a> Dialer<'a> {
    /// As in libpq, a Unix socket is never encrypted.
    pub(super) fn new(url: &'a Url) -> Result<Self> {
        let connector = if url.sslmode == SslMode::Disable || url.unix_socket().is_some() {
            None
        } else {
            Some(Arc::new(trust::client_config(&url.demands, url.sslmode)?).into())
        };
        Ok(Self { url, connector })
    }

    /// Gives a plain stream in place of an encrypted one where the mode permits that.
    pub(super) async fn open(&self, transport: Transport) -> Result<Stream> {
        let mut stream = self.plain().await?;
        let (Transport::Tls, Some(connector)) = (transport, &self.connector) else {
            return Ok(stream);
        };
        let sslmode = self.url.sslmode;
        stream.write_all(&SSL_REQUEST).await?;
        let answer = stream.read_u8().await;
        match answer.context("no answer to the request for TLS")? {
            ENCRYPTION_ACCEPTED => self.encrypt(connector, stream).await,
            ENCRYPTION_DECLINED if sslmode < SslMode::Require => {
                Ok(stream.after(Fallback::NotOffered))
            }
            ENCRYPTION_DECLINED => bail!("it does not offer TLS, which sslmode={sslmode} needs"),
            _ => bail!("it does not answer as Postgres does"),
        }
    }

    async fn plain(&self) -> Result<Stream> {
        if let Some(path) = self.url.unix_socket() {
            return Ok(Stream::plain(UnixStream::connect(path).await?));
        }
        let socket = tcp::connect(&self.url.host, self.url.port, TCP).await?;
        Ok(Stream::plain(socket))
    }

    async fn encrypt(&self, connector: &TlsConnector, plain: Stream) -> Result<Stream> {
        let name = ServerName::try_from(self.url.host.clone())?;
        let socket = match connector.connect(name, plain.socket).await {
            Ok(socket) => socket,
            Err(error) => {
                return self
                    .fall_back(HandshakeFailure::new(error, "sslrootcert"))
                    .await;
            }
        };
        let (_, session) = socket.get_ref();
        let certificate = session.peer_certificates().and_then(<[_]>::first);
        Ok(Stream {
            transport: Transport::Tls,
            end_point: certificate.and_then(tls::server_end_point),
            socket: Box::new(socket),
            fallback: None,
        })
    }

    async fn fall_back(&self, failure: HandshakeFailure) -> Result<Stream> {
        if !self.url.sslmode.falls_back_after(&failure) {
            bail!(failure);
        }
        Ok(self.plain().await?.after(Fallback::Handshake(failure)))
    }
}

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

/// A connection that is ready for the startup packet.
pub(super) struct Stream {
    socket: Box<dyn Socket>,
    transport: Transport,
    /// The hash of the server's certificate, which SCRAM binds the login to.
    end_point: Option<Vec<u8>>,
    pub fallback: Option<Fallback>,
}

impl Stream {
    fn plain(socket: impl Socket + 'static) -> Self {
        Self {
            socket: Box::new(socket),
            transport: Transport::Plain,
            end_point: None,
            fallback: None,
        }
    }

    pub(super) fn after(mut self, fallback: Fallback) -> Self {
        self.fallback = Some(fallback);
        self
    }

    pub(super) fn transport(&self) -> Transport {
        self.transport
    }
}

/// Stands in for tokio-postgres's TLS handshake, and hands the [`Stream`] back as it is. Only a
/// stream that came from a handshake is asked for its channel binding.
pub(super) struct Negotiated(());

impl Negotiated {
    /// Makes `login` go straight to the handshake, without sending a request for TLS.
    pub(super) fn for_login(login: &mut Config) -> Self {
        login.ssl_mode(config::SslMode::Require);
        login.ssl_negotiation(SslNegotiation::Direct);
        Self(())
    }
}

impl TlsConnect<Stream> for Negotiated {
    type Stream = Stream;
    type Error = Infallible;
    type Future = Ready<Result<Stream, Infallible>>;

    fn connect(self, stream: Stream) -> Self::Future {
        ready(Ok(stream))
    }
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        self.end_point
            .clone()
            .map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
