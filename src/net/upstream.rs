//! The server that the proxy relays to.

use super::{
    Address, Dialer,
    stream::{Stream, Wire},
    tcp::TcpOptions,
    tls::{self, Demands, FallbackLog, Roots, SslMode},
};
use crate::protocol::wire::{
    Body,
    tag::{backend, field},
};
use anyhow::{Result, ensure};
use std::{
    io,
    path::PathBuf,
    sync::{Arc, Once},
    time::Duration,
};
use tokio_postgres::error::SqlState;

pub(crate) struct Upstream {
    dialer: Dialer,
    fallbacks: FallbackLog,
    /// What psql would go by here, and the proxy does not. The first connection logs it.
    unheeded: Vec<String>,
    first_connection: Once,
}

/// A connection that has been sent a startup packet, and the server's first message on it.
pub(crate) struct Started {
    pub server: Wire,
    pub reply: Vec<u8>,
}

impl Started {
    async fn on(stream: Stream, packet: &[u8]) -> io::Result<Self> {
        let mut server = Wire::over(stream);
        server.send(packet).await?;
        let reply = server.frame().await?;
        Ok(Self { server, reply })
    }

    /// Whether the reply is an error with this SQLSTATE.
    pub(crate) fn failed_with(&self, sqlstate: &str) -> bool {
        self.reply.first() == Some(&backend::ERROR_RESPONSE)
            && Body::of(&self.reply).field(field::CODE) == Some(sqlstate.as_bytes())
    }

    /// Whether the reply is a pooler's to a parameter that it does not know.
    pub(crate) fn rejects_parameter(&self, name: &str) -> bool {
        let message = Body::of(&self.reply).field(field::MESSAGE);
        self.failed_with(SqlState::PROTOCOL_VIOLATION.code())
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
        let may_encrypt = address.may_encrypt(sslmode);
        let unheeded = unheeded(may_encrypt, authorities.is_some());
        let demands = if may_encrypt {
            Demands::of_upstream()?
        } else {
            Demands::default()
        };
        let host = address.host().unwrap_or_default();
        let config = demands.client_config(authorities.map(Roots::File), sslmode, host)?;
        Ok(Self {
            dialer: Dialer {
                address,
                name: None,
                sslmode,
                connector: may_encrypt.then(|| Arc::new(config).into()),
                sslmode_setting: "upstream_sslmode",
                roots_setting: "upstream_ca",
                timeout,
                tcp: tcp.into(),
            },
            fallbacks: FallbackLog::default(),
            unheeded,
            first_connection: Once::new(),
        })
    }

    pub(crate) fn address(&self) -> &Address {
        &self.dialer.address
    }

    /// Sends a startup packet, and waits for the first reply.
    pub(crate) async fn start(&self, packet: &[u8]) -> io::Result<Started> {
        let is_rejected = |started: &Started| {
            started.failed_with(SqlState::INVALID_AUTHORIZATION_SPECIFICATION.code())
        };
        self.dial(|stream| Started::on(stream, packet), is_rejected)
            .await
    }

    /// Like [`Self::start`], for a caller to whom a rejection is answer enough.
    pub(crate) async fn start_once(&self, packet: &[u8]) -> io::Result<Started> {
        self.dial(|stream| Started::on(stream, packet), |_| false)
            .await
    }

    /// Returns once the server has closed, which tells a client that the request was handled.
    pub(crate) async fn cancel(&self, packet: &[u8]) -> io::Result<()> {
        let send = |stream| async move {
            let mut server = Wire::over(stream);
            server.send(packet).await?;
            let _ = server.read_more().await;
            Ok(())
        };
        self.dial(send, |()| false).await
    }

    async fn dial<T, F: Future<Output = io::Result<T>>>(
        &self,
        log_in: impl Fn(Stream) -> F,
        is_rejected: impl Fn(&T) -> bool,
    ) -> io::Result<T> {
        self.first_connection.call_once(|| {
            for warning in &self.unheeded {
                tracing::warn!("{warning}");
            }
        });
        let dialed = self.dialer.dial(log_in, is_rejected).await?;
        self.fallbacks
            .record(self.address(), dialed.fallback.as_ref());
        Ok(dialed.outcome)
    }
}
