//! Notices that a client has gone while the relay is not reading from it.
//!
//! Postgres stops a statement for a client that has gone, if `client_connection_check_interval`
//! is set. It can do so only if the guard passes the news on.

use super::{
    peer::Peer,
    timer::{Timer, Wait},
};
use crate::net::bare::Departure;
use std::{
    task::{Poll, ready},
    time::{Duration, Instant},
};

#[derive(Default)]
pub(super) struct ClientCheck(Timer);

impl ClientCheck {
    /// Looks each time that `wait` has lasted another `interval`, so a short wait is undisturbed.
    pub(super) fn poll(
        &mut self,
        client: &Peer,
        wait: Wait,
        interval: Duration,
    ) -> Poll<Departure> {
        loop {
            ready!(self.0.poll(wait, interval));
            self.0.stop();
            if let Some(departure) = client.stream.departure() {
                return Poll::Ready(departure);
            }
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.deadline()
    }

    pub(super) fn stop(&mut self) {
        self.0.stop();
    }
}
