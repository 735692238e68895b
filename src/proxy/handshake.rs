//! A connection from its first byte until the server accepts the login.

use super::{Failure, Settings, stream::Wire, tls, upstream::Server};
use crate::{
    monitor::{Cause, Monitor, Slot},
    protocol::{
        Fatal,
        auth::{Channel, Exchange, Step},
        proxy_header::{self, Parsed},
        startup::{self, Packet, Startup},
    },
};
use ipnet::IpNet;
use std::{
    io,
    net::{IpAddr, SocketAddr},
};
use tokio_rustls::TlsAcceptor;

/// The first byte of a TLS ClientHello, which no valid packet length begins with.
const TLS_HANDSHAKE: u8 = 0x16;

pub(super) struct Handshake<'s> {
    pub settings: &'s Settings,
    pub monitor: &'s Monitor,
    pub client: Wire,
    /// The client's, as a balancer may have passed it on.
    pub address: SocketAddr,
    pub encrypted: bool,
}

pub(super) struct LoggedIn {
    pub server: Wire,
    pub startup: Startup,
    pub slot: Slot,
}

fn contains(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

impl From<io::Error> for Failure {
    /// For errors on the client's socket.
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::InvalidData {
            Fatal::protocol(error.to_string()).into()
        } else {
            Self::Silent(Cause::ClientGone)
        }
    }
}

impl Handshake<'_> {
    /// `None` if the connection asked for no session: it was a cancel request or a health check.
    pub(super) async fn run(&mut self) -> Result<Option<LoggedIn>, Failure> {
        if self.client.peek::<1>().await.is_err() {
            return Ok(None);
        }
        if contains(&self.settings.proxy_protocol_from, self.address.ip()) {
            self.proxy_header().await?;
        }
        let Ok([first]) = self.client.peek().await else {
            return Ok(None);
        };
        if first == TLS_HANDSHAKE {
            self.accept_tls(true).await?;
        }

        let (mut asked_ssl, mut asked_gss) = (self.encrypted, self.encrypted);
        loop {
            let len = startup::length(self.client.peek().await?)?;
            let packet = self.client.take(len).await?;
            match startup::parse(&packet)? {
                Packet::Ssl | Packet::GssEnc if !self.client.buffer.is_empty() => {
                    return Err(Fatal::protocol(
                        "received unencrypted data after the request for encryption",
                    )
                    .into());
                }
                Packet::Ssl if !asked_ssl && self.settings.identity.is_some() => {
                    self.client.send(b"S").await?;
                    self.accept_tls(false).await?;
                    (asked_ssl, asked_gss) = (true, true);
                }
                Packet::Ssl if !asked_ssl => {
                    asked_ssl = true;
                    self.client.send(b"N").await?;
                }
                Packet::GssEnc if !asked_gss => {
                    asked_gss = true;
                    self.client.send(b"N").await?;
                }
                Packet::Ssl | Packet::GssEnc => {
                    return Err(Fatal::protocol("encryption was requested twice").into());
                }
                // libpq before 17 cancels in plain text even where the session uses TLS.
                Packet::Cancel => {
                    self.check_network()?;
                    self.settings
                        .upstream
                        .cancel(&packet, self.settings.keepalive)
                        .await
                        .map_err(|error| self.unreachable(error))?;
                    return Ok(None);
                }
                Packet::Startup(startup) => return self.log_in(startup, &packet).await.map(Some),
            }
        }
    }

    async fn proxy_header(&mut self) -> Result<(), Failure> {
        loop {
            if let Parsed::Header { len, client } = proxy_header::parse(&self.client.buffer)? {
                self.client.take(len).await?;
                self.address = client.map_or(self.address, |client| {
                    SocketAddr::new(client.ip().to_canonical(), client.port())
                });
                return Ok(());
            }
            self.client.read_more().await?;
        }
    }

    async fn accept_tls(&mut self, direct: bool) -> Result<(), Failure> {
        // No error message can follow a failed handshake, so it reaches the log alone.
        let Wire { stream, buffer } = self.client.detach();
        let failed = |reason: &dyn std::fmt::Display| {
            Failure::new(
                Cause::Tls,
                "08P01",
                format!("TLS handshake failed: {reason}"),
            )
        };
        let identity = self
            .settings
            .identity
            .as_ref()
            .ok_or_else(|| failed(&"tls_cert is not set"))?;
        // Direct TLS is recognised by reading its start, which rustls has to be handed.
        let stream = TlsAcceptor::from(identity.config.clone())
            .accept_with(stream, |session| {
                let mut start = buffer.as_slice();
                while !start.is_empty()
                    && session.read_tls(&mut start).is_ok()
                    && session.process_new_packets().is_ok()
                {}
            })
            .await
            .map_err(|error| failed(&error))?;
        if direct && stream.get_ref().1.alpn_protocol() != Some(tls::ALPN) {
            return Err(failed(&"direct TLS needs the ALPN protocol postgresql"));
        }
        self.client = Wire::new(stream);
        self.encrypted = true;
        Ok(())
    }

    fn check_network(&self) -> Result<(), Failure> {
        let (allowed, address) = (&self.settings.allow_from, self.address.ip());
        if allowed.is_empty() || contains(allowed, address) {
            return Ok(());
        }
        Err(Failure::new(
            Cause::Denied,
            "28000",
            format!("{address} is not in allow_from"),
        ))
    }

    fn unreachable(&self, error: io::Error) -> Failure {
        Failure::new(
            Cause::Upstream,
            "08006",
            format!(
                "could not connect to the Postgres server at {}: {error}",
                self.settings.upstream.address
            ),
        )
    }

    async fn log_in(&mut self, startup: Startup, packet: &[u8]) -> Result<LoggedIn, Failure> {
        let settings = self.settings;
        self.check_network()?;
        if settings.tls_required && !self.encrypted {
            return Err(Failure::new(
                Cause::Denied,
                "28000",
                "TLS is required; connect with sslmode=require",
            ));
        }
        if startup.disables_event_triggers && settings.rules.mode == crate::protocol::Mode::Enforce
        {
            return Err(Failure::new(
                Cause::Denied,
                "42501",
                "event_triggers=off would disable the backstop; use a direct connection to Postgres",
            ));
        }
        let slot = self
            .monitor
            .open_slot(settings.max_connections)
            .ok_or_else(too_many)?;

        let (
            Server {
                wire: mut server,
                certificate,
            },
            mut frame,
        ) = settings
            .upstream
            .start(packet, settings.keepalive)
            .await
            .map_err(|error| self.unreachable(error))?;
        let shown = settings
            .identity
            .as_ref()
            .filter(|_| self.encrypted)
            .map(|identity| &identity.certificate);
        let mut exchange = Exchange::new(match (shown, &certificate) {
            (None, Some(_)) => Channel::ServerOnly,
            (Some(ours), Some(theirs)) if ours != theirs => Channel::DifferentCertificates,
            _ => Channel::Transparent,
        });
        loop {
            let step = exchange.server_frame(&mut frame)?;
            if step == (Step::Accepted { verified: false })
                && !self.address.ip().is_loopback()
                && !settings.allow_passwordless
            {
                return Err(Failure::new(
                    Cause::Denied,
                    "28000",
                    "the server admits the guard without a password, which a remote client may not inherit; \
                    require a password for the guard's address in pg_hba.conf, or set allow_passwordless",
                ));
            }
            self.client.send(&frame).await?;
            match step {
                Step::Accepted { .. } => {
                    return Ok(LoggedIn {
                        server,
                        startup,
                        slot,
                    });
                }
                Step::Rejected => return Err(Failure::Silent(Cause::Authentication)),
                Step::Relay => {}
                Step::Challenge => {
                    let reply = self.client.frame().await?;
                    exchange.client_frame(&reply)?;
                    server
                        .send(&reply)
                        .await
                        .map_err(|error| self.unreachable(error))?;
                }
            }
            frame = server
                .frame()
                .await
                .map_err(|error| self.unreachable(error))?;
        }
    }
}

pub(super) fn too_many() -> Failure {
    Failure::new(
        Cause::Limit,
        "53300",
        "too many connections; max_connections is reached",
    )
}
