//! Opens connections to Postgres, negotiating TLS as libpq does.

use super::{
    stream::{self, Wire},
    tls,
};
use crate::protocol::{startup::SSL_REQUEST, wire::Body};
use anyhow::{Result, ensure};
use rustls::pki_types::{CertificateDer, ServerName};
use std::{fmt, io, net::IpAddr, path::PathBuf, sync::Arc, time::Duration};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

#[derive(Clone, Debug)]
pub(crate) enum Address {
    Tcp(String, u16),
    /// A socket, or the directory that holds the one for port 5432.
    Unix(PathBuf),
}

impl Address {
    pub(crate) fn is_local(&self) -> bool {
        match self {
            Self::Tcp(host, _) => {
                host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Self::Unix(_) => true,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(crate) struct Upstream {
    pub(super) address: Address,
    sslmode: SslMode,
    connector: TlsConnector,
    timeout: Duration,
}

/// A connection, with the server's certificate if it is encrypted.
pub(super) struct Server {
    pub wire: Wire,
    pub certificate: Option<CertificateDer<'static>>,
}

impl Upstream {
    pub(crate) fn new(
        address: Address,
        sslmode: SslMode,
        authorities: Option<Vec<CertificateDer<'static>>>,
        timeout: Duration,
    ) -> Result<Self> {
        ensure!(
            sslmode < SslMode::VerifyCa || authorities.is_some(),
            "upstream_sslmode verify-ca and verify-full need upstream_ca"
        );
        let connector = Arc::new(tls::client_config(
            authorities,
            sslmode == SslMode::VerifyFull,
        )?)
        .into();
        Ok(Self {
            address,
            sslmode,
            connector,
            timeout,
        })
    }

    /// Sends a startup packet, and returns the server's first reply with the connection.
    pub(super) async fn start(
        &self,
        packet: &[u8],
        keepalive: Duration,
    ) -> io::Result<(Server, Vec<u8>)> {
        let attempt = async |encrypt| {
            let mut server = self.send(packet, encrypt, keepalive).await?;
            let reply = server.wire.frame().await?;
            io::Result::Ok((server, reply))
        };
        self.in_time(async {
            let encrypt = self.sslmode >= SslMode::Prefer;
            let (server, reply) = attempt(encrypt).await?;
            // `pg_hba.conf` may admit the other kind of connection.
            let is_rejected =
                reply.starts_with(b"E") && Body::of(&reply).field(b'C') == Some(b"28000");
            let has_choice = self.sslmode == SslMode::Allow
                || (self.sslmode == SslMode::Prefer && server.certificate.is_some());
            if is_rejected
                && has_choice
                && let Ok(second) = attempt(!encrypt).await
            {
                return Ok(second);
            }
            Ok((server, reply))
        })
        .await
    }

    /// Returns once the server has closed, which tells a client that the request was handled.
    pub(super) async fn cancel(&self, packet: &[u8], keepalive: Duration) -> io::Result<()> {
        self.in_time(async {
            let _ = self
                .send(packet, self.sslmode >= SslMode::Prefer, keepalive)
                .await?
                .wire
                .read_more()
                .await;
            Ok(())
        })
        .await
    }

    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::time::timeout(self.timeout, work)
            .await
            .unwrap_or_else(|_| Err(io::Error::other("no answer within connect_timeout")))
    }

    async fn send(&self, packet: &[u8], encrypt: bool, keepalive: Duration) -> io::Result<Server> {
        let mut server = Server {
            wire: self.connect(keepalive).await?,
            certificate: None,
        };
        if encrypt && let Address::Tcp(host, _) = &self.address {
            match self.encrypt(server.wire, host).await {
                Ok(encrypted) => server = encrypted,
                Err(_) if self.sslmode == SslMode::Prefer => {
                    server = Server {
                        wire: self.connect(keepalive).await?,
                        certificate: None,
                    }
                }
                Err(error) => return Err(error),
            }
        }
        server.wire.send(packet).await?;
        Ok(server)
    }

    async fn connect(&self, keepalive: Duration) -> io::Result<Wire> {
        match &self.address {
            Address::Tcp(host, port) => {
                let socket = TcpStream::connect((host.as_str(), *port)).await?;
                stream::tune(&socket, keepalive)?;
                Ok(Wire::new(socket))
            }
            Address::Unix(path) if path.is_dir() => UnixStream::connect(path.join(".s.PGSQL.5432"))
                .await
                .map(Wire::new),
            Address::Unix(path) => UnixStream::connect(path).await.map(Wire::new),
        }
    }

    async fn encrypt(&self, mut wire: Wire, host: &str) -> io::Result<Server> {
        wire.send(&SSL_REQUEST).await?;
        wire.read_more().await?;
        match std::mem::take(&mut wire.buffer).as_slice() {
            b"S" => {
                let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
                let stream = self.connector.connect(name, wire.stream).await?;
                let certificate = stream
                    .get_ref()
                    .1
                    .peer_certificates()
                    .and_then(<[_]>::first)
                    .cloned();
                Ok(Server {
                    wire: Wire::new(stream),
                    certificate,
                })
            }
            b"N" if self.sslmode < SslMode::Require => Ok(Server {
                wire,
                certificate: None,
            }),
            b"N" => Err(io::Error::other(
                "it does not offer TLS, which upstream_sslmode requires",
            )),
            _ => Err(io::Error::other(
                "it gave an invalid answer to the request for TLS",
            )),
        }
    }
}
