//! Hands tokio-postgres a stream whose TLS is settled. Left to itself, that knows only three of
//! libpq's modes, and does not say whether a failed login was encrypted.

use crate::net::{stream::Stream, tls};
use std::{
    convert::Infallible,
    future::{Ready, ready},
};
use tokio_postgres::{
    config::{Config, SslMode, SslNegotiation},
    tls::{ChannelBinding, TlsConnect, TlsStream},
};

/// Stands in for tokio-postgres's TLS handshake, and hands the [`Stream`] back as it is. Only a
/// stream that came from a handshake is asked for its channel binding.
pub(super) struct Negotiated(());

impl Negotiated {
    /// Makes `login` go straight to the handshake, without sending a request for TLS.
    pub(super) fn for_login(login: &mut Config) -> Self {
        login.ssl_mode(SslMode::Require);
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
        self.server_certificate()
            .and_then(tls::server_end_point)
            .map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}
