//! A client from its login until its socket is closed, as the [reactor](super::reactor) holds it.

use super::{
    Buffers, Relay, Stop, Terms,
    peer::{Peer, Sending},
};
use crate::{
    protocol::{Connection, Fatal, Output},
    serve::proxy::{
        drain::Ticket,
        failure::Failure,
        slots::Slot,
        state::{Phase, State},
    },
};
use std::{
    task::{Poll, ready},
    time::{Duration, Instant},
};
use tokio::sync::watch;

/// How long a client has to take its last bytes and close.
const PARTING_TIME: Duration = Duration::from_secs(1);

/// What counts a client's socket, until it is dropped.
pub(in crate::serve::proxy) struct Place {
    /// Its share of the listener's sockets.
    pub _room: Slot,
    /// Its share of the worker's load.
    pub _state: watch::Receiver<State>,
}

pub(in crate::serve::proxy) struct Session {
    pub(super) relay: Relay,
    /// `None` while another thread judges a message.
    connection: Option<Box<Connection>>,
    ticket: Ticket,
    _slot: Slot,
    place: Place,
}

/// What a session needs of the reactor.
pub(super) enum Request {
    AnotherTurn,
    /// Have this [judged](judge) where blocking does no harm, and [give it back](Session::resume).
    Judge(Box<Connection>),
    /// It is over, and without a failure it ended as it should.
    End(Option<Failure>),
}

pub(super) struct Judged {
    connection: Box<Connection>,
    output: Output,
    result: Result<(), Fatal>,
    time: Duration,
}

/// Deals with the costly message that a connection holds.
pub(super) fn judge(mut connection: Box<Connection>) -> Judged {
    let started = Instant::now();
    let mut output = Output::default();
    let result = connection.judge_held(&mut output);
    Judged {
        connection,
        output,
        result,
        time: started.elapsed(),
    }
}

impl Session {
    pub(in crate::serve::proxy) fn new(
        relay: Relay,
        connection: Box<Connection>,
        ticket: Ticket,
        slot: Slot,
        place: Place,
    ) -> Self {
        Self {
            relay,
            connection: Some(connection),
            ticket,
            _slot: slot,
            place,
        }
    }

    pub(super) fn reload(&mut self, state: &State) {
        if let Some(connection) = &mut self.connection {
            connection.reload(state.settings.rules.clone());
        }
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.connection.as_ref().and(self.relay.deadline())
    }

    #[inline(always)]
    pub(super) fn poll(
        &mut self,
        state: &State,
        buffers: &mut Buffers,
        sending: Sending,
    ) -> Poll<Request> {
        let Some(connection) = &mut self.connection else {
            // What came before the costly message, such as a COMMIT, need not wait for it.
            let _ = self.relay.server.poll_clear();
            let _ = self.relay.client.poll_clear();
            return Poll::Pending;
        };
        let terms = Terms {
            phase: self.ticket.phase(state.phase),
            message_timeout: state.settings.options.message_timeout,
        };
        Poll::Ready(
            match ready!(self.relay.poll(connection, buffers, terms, sending)) {
                Stop::TurnOver => Request::AnotherTurn,
                Stop::Idle => {
                    self.ticket = self.relay.shared.drain.ticket(Phase::Waiting);
                    Request::AnotherTurn
                }
                Stop::CostlyMessage => self
                    .connection
                    .take()
                    .map_or(Request::AnotherTurn, Request::Judge),
                // A client takes a FATAL to mean that its unanswered work has failed.
                Stop::Closed(failure) if connection.is_settled() => Request::End(failure),
                Stop::Closed(failure) => Request::End(failure.map(Failure::withheld)),
            },
        )
    }

    pub(super) fn resume(&mut self, mut judged: Judged, state: &State) {
        self.relay.shared.traffic.judged(judged.time);
        if let Err(fatal) = judged.result {
            let flush = judged.connection.last_flush();
            judged.output.to_server.extend(flush);
            self.relay.end_intake(Some(fatal.into()));
        }
        self.relay
            .deliver(&judged.connection, &mut judged.output, Sending::Now);
        self.connection = Some(judged.connection);
        self.reload(state);
    }

    /// Lets go of the server, and gives the client its last words.
    pub(super) fn end(self, failure: Option<Failure>) -> Parting {
        let Relay {
            mut client,
            who,
            shared,
            ..
        } = self.relay;
        if let Some(failure) = failure {
            client.send(&mut failure.record(&shared.monitor, who.address));
        }
        Parting {
            client,
            deadline: Instant::now() + PARTING_TIME,
            _place: self.place,
        }
    }
}

/// Closing with input unread would reset the connection, and the client could lose its last bytes.
/// So input is discarded until the client closes too.
pub(super) struct Parting {
    pub client: Peer,
    pub deadline: Instant,
    _place: Place,
}

impl Parting {
    pub(super) fn poll(&mut self, buffer: &mut [u8]) -> Poll<Request> {
        if Instant::now() < self.deadline {
            ready!(self.client.poll_shutdown());
            if !ready!(self.client.poll_read(buffer)).is_empty() {
                return Poll::Ready(Request::AnotherTurn);
            }
        }
        Poll::Ready(Request::End(None))
    }
}
