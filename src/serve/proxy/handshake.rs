//! A connection from its first byte until it says what it wants: the PROXY header, TLS, and the
//! startup packet.

use super::{Settings, admission, failure::Failure, newcomer::Newcomer};
use crate::{
    net::{stream::Wire, tls},
    protocol::{
        Fatal,
        proxy_header::{self, Parsed},
        startup::{self, ENCRYPTION_ACCEPTED, ENCRYPTION_DECLINED, Encryption, Packet, Startup},
    },
};
use tokio_rustls::TlsAcceptor;

/// The first byte of a TLS ClientHello, which no valid packet length begins with.
const TLS_HANDSHAKE: u8 = 0x16;

/// What a client wants. The server is sent its packet unchanged.
pub(super) enum Request {
    /// It closed without a word, as a balancer's health check does.
    Nothing,
    Cancel {
        packet: Vec<u8>,
    },
    Session {
        startup: Box<Startup>,
        packet: Vec<u8>,
    },
}

/// How a client starts TLS, in the words of libpq's `sslnegotiation`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Negotiation {
    /// After an SSLRequest.
    Postgres,
    Direct,
}

pub(super) struct Handshake<'a> {
    client: &'a mut Newcomer,
    settings: &'a Settings,
    /// Requests for encryption that were declined. Each kind may be made once.
    declined: Vec<Encryption>,
}

impl<'a> Handshake<'a> {
    pub(super) fn new(client: &'a mut Newcomer, settings: &'a Settings) -> Self {
        Self {
            client,
            settings,
            declined: Vec::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Request, Failure> {
        if self.first_byte().await.is_none() {
            return Ok(Request::Nothing);
        }
        if admission::is_balancer(self.settings, self.client.address.ip()) {
            self.read_proxy_header().await?;
        }
        match self.first_byte().await {
            None => return Ok(Request::Nothing),
            Some(TLS_HANDSHAKE) => self.accept_tls(Negotiation::Direct).await?,
            Some(_) => {}
        }
        loop {
            let len = startup::length(self.client.wire.peek().await?)?;
            let packet = self.client.wire.take(len).await?;
            match startup::parse(&packet)? {
                Packet::Encrypt(encryption) => self.answer(encryption).await?,
                Packet::Cancel => return Ok(Request::Cancel { packet }),
                Packet::Startup(startup) => return Ok(Request::Session { startup, packet }),
            }
        }
    }

    /// `None` if the client has gone.
    async fn first_byte(&mut self) -> Option<u8> {
        let [first] = self.client.wire.peek().await.ok()?;
        Some(first)
    }

    async fn read_proxy_header(&mut self) -> Result<(), Failure> {
        loop {
            match proxy_header::parse(&self.client.wire.buffer)? {
                Parsed::Incomplete => self.client.wire.read_more().await?,
                Parsed::Header { len, client } => {
                    self.client.wire.take(len).await?;
                    if let Some(address) = client {
                        self.client.address = admission::canonical(address);
                    }
                    return Ok(());
                }
            }
        }
    }

    async fn answer(&mut self, encryption: Encryption) -> Result<(), Failure> {
        if !self.client.wire.buffer.is_empty() {
            let message = "received unencrypted data after the request for encryption";
            return Err(Fatal::protocol(message).into());
        }
        if self.client.is_encrypted() || self.declined.contains(&encryption) {
            return Err(Fatal::protocol("encryption was requested twice").into());
        }
        if encryption == Encryption::Ssl && self.settings.identity.is_some() {
            self.client.wire.send(&[ENCRYPTION_ACCEPTED]).await?;
            return self.accept_tls(Negotiation::Postgres).await;
        }
        self.declined.push(encryption);
        Ok(self.client.wire.send(&[ENCRYPTION_DECLINED]).await?)
    }

    async fn accept_tls(&mut self, negotiation: Negotiation) -> Result<(), Failure> {
        // No error message can follow a failed handshake, so it reaches the log alone.
        let Wire { stream, buffer } = self.client.wire.detach();
        let Some(identity) = &self.settings.identity else {
            return Err(Failure::tls("tls_cert is not set"));
        };
        let stream = TlsAcceptor::from(identity.config.clone())
            .accept_with(stream, |session| replay(&buffer, session))
            .await
            .map_err(Failure::tls)?;
        let (_, session) = stream.get_ref();
        if negotiation == Negotiation::Direct && session.alpn_protocol() != Some(tls::ALPN) {
            return Err(Failure::tls(
                "direct TLS needs the ALPN protocol postgresql",
            ));
        }
        self.client.wire = Wire::new(stream);
        self.client.certificate = Some(identity.certificate.clone());
        Ok(())
    }
}

/// Direct TLS is recognised by reading its start, which rustls has to be handed.
fn replay(mut start: &[u8], session: &mut rustls::ServerConnection) {
    while !start.is_empty() {
        if session.read_tls(&mut start).is_err() || session.process_new_packets().is_err() {
            return;
        }
    }
}
