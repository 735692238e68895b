//! A client that has not logged in yet, with what the handshake has learned of it.

use crate::net::stream::Wire;
use rustls::pki_types::CertificateDer;
use std::net::SocketAddr;

pub(super) struct Newcomer {
    pub wire: Wire,
    /// As a balancer may have passed it on.
    pub address: SocketAddr,
    /// The guard's certificate that it was shown, if the connection is encrypted.
    pub certificate: Option<CertificateDer<'static>>,
}

impl Newcomer {
    pub(super) fn new(wire: Wire, address: SocketAddr) -> Self {
        Self {
            wire,
            address,
            certificate: None,
        }
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.certificate.is_some()
    }
}
