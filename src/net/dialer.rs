//! Opens connections to Postgres, and negotiates TLS as libpq does.

use super::{
    Address,
    stream::{Stream, Wire},
    tcp::{self, SocketOptions},
    tls::{Fallback, HandshakeFailure, SslMode, Transport},
};
use crate::protocol::startup::{ENCRYPTION_ACCEPTED, ENCRYPTION_DECLINED, SSL_REQUEST};
use rustls::pki_types::ServerName;
use std::{error::Error, io, time::Duration};
use tokio::net::UnixStream;
use tokio_rustls::TlsConnector;

/// The socket that a directory stands for.
const DEFAULT_SOCKET: &str = ".s.PGSQL.5432";

pub(crate) struct Dialer {
    pub address: Address,
    /// What the certificate is to name, if not the address's host.
    pub name: Option<String>,
    pub sslmode: SslMode,
    /// None where TLS is never used. See [`Address::may_encrypt`].
    pub connector: Option<TlsConnector>,
    /// The settings that give the mode and the authorities, for messages.
    pub sslmode_setting: &'static str,
    pub roots_setting: &'static str,
    pub timeout: Duration,
    pub tcp: SocketOptions,
}

/// How a login went.
pub(crate) struct Dialed<T> {
    pub outcome: T,
    pub transport: Transport,
    /// Why it is not encrypted, though TLS was preferred.
    pub fallback: Option<Fallback>,
    /// The outcome with the other transport, if that was tried first.
    pub rejected: Option<T>,
}

impl Dialer {
    /// Has `log_in` use a new connection. If its outcome `is_rejected` by `pg_hba.conf`, which may
    /// admit the other transport, it is given a second one where the mode allows.
    pub(crate) async fn dial<T, F: Future<Output = io::Result<T>>>(
        &self,
        log_in: impl Fn(Stream) -> F,
        is_rejected: impl Fn(&T) -> bool,
    ) -> io::Result<Dialed<T>> {
        let attempts = async {
            let first = self.attempt(self.sslmode.first_choice(), &log_in).await?;
            if is_rejected(&first.outcome)
                && let Some(other) = self.sslmode.second_choice(first.transport)
                && let Ok(mut second) = self.attempt(other, &log_in).await
                && second.transport == other
            {
                if other == Transport::Plain && !is_rejected(&second.outcome) {
                    second.fallback = Some(Fallback::Rejected);
                }
                second.rejected = Some(first.outcome);
                return Ok(second);
            }
            Ok(first)
        };
        tokio::time::timeout(self.timeout, attempts)
            .await
            .unwrap_or_else(|_| Err(io::Error::other("no answer within connect_timeout")))
    }

    async fn attempt<T, F: Future<Output = io::Result<T>>>(
        &self,
        wanted: Transport,
        log_in: impl Fn(Stream) -> F,
    ) -> io::Result<Dialed<T>> {
        let (stream, fallback) = self.open(wanted).await?;
        let transport = match stream.server_certificate() {
            Some(_) => Transport::Tls,
            None => Transport::Plain,
        };
        Ok(Dialed {
            outcome: log_in(stream).await?,
            transport,
            fallback,
            rejected: None,
        })
    }

    /// Gives a plain stream in place of an encrypted one where the mode permits that.
    async fn open(&self, wanted: Transport) -> io::Result<(Stream, Option<Fallback>)> {
        let stream = self.connect().await?;
        let (Transport::Tls, Some(connector), Address::Tcp(host, _)) =
            (wanted, &self.connector, &self.address)
        else {
            return Ok((stream, None));
        };
        let mut wire = Wire::over(stream);
        wire.send(&SSL_REQUEST).await?;
        let answered = wire.read_more().await;
        answered.map_err(|error| unfit(format!("no answer to the request for TLS: {error}")))?;
        match *wire.buffer {
            [ENCRYPTION_ACCEPTED] => {}
            [ENCRYPTION_DECLINED] if self.sslmode < SslMode::Require => {
                return Ok((wire.stream, Some(Fallback::NotOffered)));
            }
            [ENCRYPTION_DECLINED] => {
                let setting = self.sslmode_setting;
                return Err(unfit(format!(
                    "it does not offer TLS, which {setting} requires"
                )));
            }
            _ => return Err(unfit("it gave an invalid answer to the request for TLS")),
        }
        let name = self.name.as_ref().unwrap_or(host).clone();
        let name = ServerName::try_from(name).map_err(unfit)?;
        let failure = match connector.connect(name, wire.stream).await {
            Ok(stream) => return Ok((Box::new(stream), None)),
            Err(error) => HandshakeFailure::new(error, self.roots_setting),
        };
        if !self.sslmode.falls_back_after(&failure) {
            return Err(unfit(failure));
        }
        Ok((self.connect().await?, Some(Fallback::Handshake(failure))))
    }

    async fn connect(&self) -> io::Result<Stream> {
        Ok(match &self.address {
            Address::Tcp(host, port) => Box::new(tcp::connect(host, *port, &self.tcp).await?),
            Address::Unix(path) if path.is_dir() => {
                Box::new(UnixStream::connect(path.join(DEFAULT_SOCKET)).await?)
            }
            Address::Unix(path) => Box::new(UnixStream::connect(path).await?),
        })
    }
}

/// The error for a server that was reached, and with which TLS could not be settled.
fn unfit(cause: impl Into<Box<dyn Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Whether the server was there, for an error of [`Dialer::dial`].
pub(crate) fn was_reached(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}
