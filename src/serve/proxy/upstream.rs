//! Opens connections to Postgres, negotiating TLS as libpq does.

use super::{
    Address,
    failure::{INVALID_AUTHORIZATION, PROTOCOL_VIOLATION},
    stream::Wire,
};
use crate::net::tcp::{self, TcpOptions};
use crate::net::tls::{
    self, Demands, Fallback, FallbackLog, HandshakeFailure, Roots, SslMode, Transport,
};
use crate::protocol::{
    startup::{ENCRYPTION_ACCEPTED, ENCRYPTION_DECLINED, SSL_REQUEST},
    wire::{
        Body,
        tag::{backend, field},
    },
};
use anyhow::{Result, ensure};
use rustls::pki_types::{CertificateDer, ServerName};
use std::{
    io,
    path::PathBuf,
    sync::{Arc, Once},
    time::Duration,
};
use tokio::net::UnixStream;
use tokio_rustls::TlsConnector;

/// The socket that a directory stands for.
const DEFAULT_SOCKET: &str = ".s.PGSQL.5432";

pub(crate) struct Upstream {
    address: Address,
    sslmode: SslMode,
    connector: TlsConnector,
    timeout: Duration,
    tcp: TcpOptions,
    fallbacks: FallbackLog,
    /// What psql would go by here, and the proxy does not. The first connection logs it.
    unheeded: Vec<String>,
    first_connection: Once,
}

/// A connection, with the server's certificate if it is encrypted.
pub(super) struct Server {
    pub wire: Wire,
    pub certificate: Option<CertificateDer<'static>>,
}

impl Server {
    fn plain(wire: Wire) -> Self {
        Self {
            wire,
            certificate: None,
        }
    }

    fn transport(&self) -> Transport {
        match self.certificate {
            Some(_) => Transport::Tls,
            None => Transport::Plain,
        }
    }
}

/// A connection that has been sent a startup packet, and the server's first message on it.
pub(super) struct Started {
    pub server: Server,
    pub reply: Vec<u8>,
}

impl Started {
    /// Whether the reply is an error with this SQLSTATE.
    pub(super) fn failed_with(&self, sqlstate: &str) -> bool {
        self.reply.first() == Some(&backend::ERROR_RESPONSE)
            && Body::of(&self.reply).field(field::CODE) == Some(sqlstate.as_bytes())
    }

    /// Whether the reply is a pooler's to a parameter that it does not know.
    pub(super) fn rejects_parameter(&self, name: &str) -> bool {
        let message = Body::of(&self.reply).field(field::MESSAGE);
        self.failed_with(PROTOCOL_VIOLATION)
            && memchr::memmem::find(message.unwrap_or_default(), name.as_bytes()).is_some()
    }
}

/// A warning for each demand that the proxy's connections do not go by.
fn unheeded(may_encrypt: bool, has_authorities: bool) -> Vec<String> {
    let mut for_urls = Demands::for_urls_alone();
    let mut for_tls = Vec::new();
    if !has_authorities && tls::in_home("root.crt").is_some() {
        for_urls.push("~/.postgresql/root.crt");
    }
    if !may_encrypt {
        for_tls = Demands::for_tls_alone();
        for_tls.extend(has_authorities.then_some("upstream_ca"));
        for_tls.extend(tls::in_home("root.crl").map(|_| "~/.postgresql/root.crl"));
    }
    let for_urls = for_urls.iter().map(|name| {
        format!(
            "{name} applies only to a database URL. The proxy's connections go by \
            upstream_sslmode and upstream_ca"
        )
    });
    let for_tls = for_tls.iter().map(|name| {
        format!(
            "{name} has no effect: the proxy's connections are not encrypted. TLS needs a TCP \
            upstream, and an upstream_sslmode other than disable"
        )
    });
    for_urls.chain(for_tls).collect()
}

impl Upstream {
    pub(crate) fn new(
        address: Address,
        sslmode: SslMode,
        authorities: Option<PathBuf>,
        timeout: Duration,
        tcp: TcpOptions,
    ) -> Result<Self> {
        ensure!(
            sslmode < SslMode::VerifyCa || authorities.is_some(),
            "upstream_sslmode verify-ca and verify-full need upstream_ca"
        );
        let may_encrypt = sslmode != SslMode::Disable && matches!(address, Address::Tcp(..));
        let unheeded = unheeded(may_encrypt, authorities.is_some());
        let config = if may_encrypt {
            Demands::of_upstream()?.client_config(authorities.map(Roots::File), sslmode)?
        } else {
            Demands::default().client_config(authorities.map(Roots::File), sslmode)?
        };
        Ok(Self {
            address,
            sslmode,
            connector: Arc::new(config).into(),
            timeout,
            tcp,
            fallbacks: FallbackLog::default(),
            unheeded,
            first_connection: Once::new(),
        })
    }

    pub(super) fn address(&self) -> &Address {
        &self.address
    }

    /// Sends a startup packet, and waits for the first reply.
    pub(super) async fn start(&self, packet: &[u8]) -> io::Result<Started> {
        self.in_time(async {
            let first = self.attempt(packet, self.sslmode.first_choice()).await?;
            if first.failed_with(INVALID_AUTHORIZATION)
                && let Some(other) = self.sslmode.second_choice(first.server.transport())
                && let Ok(second) = self.attempt(packet, other).await
            {
                if other == Transport::Plain && !second.failed_with(INVALID_AUTHORIZATION) {
                    self.log(Some(&Fallback::Rejected));
                }
                return Ok(second);
            }
            Ok(first)
        })
        .await
    }

    /// Like [`Self::start`], for a caller to whom a rejection is answer enough.
    pub(super) async fn start_once(&self, packet: &[u8]) -> io::Result<Started> {
        self.in_time(self.attempt(packet, self.sslmode.first_choice()))
            .await
    }

    /// Returns once the server has closed, which tells a client that the request was handled.
    pub(super) async fn cancel(&self, packet: &[u8]) -> io::Result<()> {
        self.in_time(async {
            let mut server = self.open(self.sslmode.first_choice()).await?;
            server.wire.send(packet).await?;
            let _ = server.wire.read_more().await;
            Ok(())
        })
        .await
    }

    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::time::timeout(self.timeout, work)
            .await
            .unwrap_or_else(|_| Err(io::Error::other("no answer within connect_timeout")))
    }

    async fn attempt(&self, packet: &[u8], transport: Transport) -> io::Result<Started> {
        let mut server = self.open(transport).await?;
        server.wire.send(packet).await?;
        let reply = server.wire.frame().await?;
        Ok(Started { server, reply })
    }

    /// As in libpq, a Unix socket is never encrypted.
    async fn open(&self, transport: Transport) -> io::Result<Server> {
        let wire = self.connect().await?;
        let (Transport::Tls, Address::Tcp(host, _)) = (transport, &self.address) else {
            return Ok(Server::plain(wire));
        };
        self.negotiate_tls(wire, host).await
    }

    async fn connect(&self) -> io::Result<Wire> {
        self.first_connection.call_once(|| {
            for warning in &self.unheeded {
                tracing::warn!("{warning}");
            }
        });
        match &self.address {
            Address::Tcp(host, port) => tcp::connect(host, *port, self.tcp).await.map(Wire::new),
            Address::Unix(path) if path.is_dir() => {
                let socket = UnixStream::connect(path.join(DEFAULT_SOCKET)).await?;
                Ok(Wire::new(socket))
            }
            Address::Unix(path) => UnixStream::connect(path).await.map(Wire::new),
        }
    }

    async fn negotiate_tls(&self, mut wire: Wire, host: &str) -> io::Result<Server> {
        wire.send(&SSL_REQUEST).await?;
        wire.read_more().await?;
        let problem = match *std::mem::take(&mut wire.buffer) {
            [ENCRYPTION_ACCEPTED] => return self.encrypt(wire, host).await,
            [ENCRYPTION_DECLINED] if self.sslmode < SslMode::Require => {
                self.log(Some(&Fallback::NotOffered));
                return Ok(Server::plain(wire));
            }
            [ENCRYPTION_DECLINED] => "it does not offer TLS, which upstream_sslmode requires",
            _ => "it gave an invalid answer to the request for TLS",
        };
        Err(io::Error::other(problem))
    }

    async fn encrypt(&self, wire: Wire, host: &str) -> io::Result<Server> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let stream = match self.connector.connect(name, wire.stream).await {
            Ok(stream) => stream,
            Err(error) => {
                return self
                    .fall_back(HandshakeFailure::new(error, "upstream_ca"))
                    .await;
            }
        };
        self.log(None);
        let (_, session) = stream.get_ref();
        let certificate = session.peer_certificates().and_then(<[_]>::first).cloned();
        Ok(Server {
            wire: Wire::new(stream),
            certificate,
        })
    }

    async fn fall_back(&self, failure: HandshakeFailure) -> io::Result<Server> {
        if !self.sslmode.falls_back_after(&failure) {
            return Err(io::Error::other(failure));
        }
        self.log(Some(&Fallback::Handshake(failure)));
        self.connect().await.map(Server::plain)
    }

    fn log(&self, fallback: Option<&Fallback>) {
        self.fallbacks.record(&self.address, fallback);
    }
}
