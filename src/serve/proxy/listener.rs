//! A listening socket, for clients or for the admin routes.

use super::admission;
use anyhow::{Context, Result};
use socket2::SockRef;
use std::{io, net::SocketAddr, time::Duration};
use tokio::net::{TcpListener, TcpStream};

/// The default of 128 drops connections when a pool starts up.
const BACKLOG: i32 = 4096;

/// Out of descriptors, a listener stays readable, and accepting without a pause would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(super) struct Listener(TcpListener);

impl Listener {
    pub(super) async fn bind(address: &str) -> Result<Self> {
        let context = || format!("cannot listen on {address}");
        let listener = TcpListener::bind(address).await.with_context(context)?;
        SockRef::from(&listener)
            .listen(BACKLOG)
            .with_context(context)?;
        Ok(Self(listener))
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Waits out errors, and logs the first of a run.
    pub(super) async fn accept(&self) -> (TcpStream, SocketAddr) {
        let mut reported = false;
        loop {
            match self.0.accept().await {
                Ok((socket, address)) => return (socket, admission::canonical(address)),
                Err(error) if !reported => tracing::warn!("cannot accept a connection: {error}"),
                Err(_) => {}
            }
            reported = true;
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }
}
