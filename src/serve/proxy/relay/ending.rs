//! How a relay comes to its end: a peer goes, a time runs out, or the guard shuts down.

use super::{Buffers, Intake, READ_SIZE, Relay, Stop, Terms, timer::Wait};
use crate::{
    net::bare::Departure,
    protocol::{Connection, message::TERMINATE},
    serve::{
        monitor::Cause,
        proxy::{failure::Failure, state::Phase},
    },
};
use std::{
    task::{Poll, ready},
    time::Duration,
};

/// How long a silent server may go on answering a client that has stopped sending.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// How long a statement may run before the guard looks whether its client is still there.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// How far the last bytes of a client that has closed are searched for its Terminate.
const READ_AHEAD: usize = 2 * READ_SIZE;

impl Relay {
    /// For when no bytes can move. Ready with `None` if that may have changed.
    #[inline]
    pub(super) fn poll_ending(
        &mut self,
        connection: &Connection,
        buffers: &mut Buffers,
        terms: Terms,
    ) -> Poll<Option<Stop>> {
        let is_done = match terms.phase {
            Phase::Serving => false,
            Phase::Waiting | Phase::Draining => connection.is_idle() && !self.client.is_congested(),
            Phase::Closing => connection.is_settled(),
        };
        if is_done {
            if terms.phase == Phase::Waiting {
                return Poll::Ready(Some(Stop::Idle));
            }
            if connection.is_idle() {
                self.server.send(&mut TERMINATE.to_vec());
            }
            return Poll::Ready(Some(Stop::Closed(Some(Failure::shutdown()))));
        }
        if let Poll::Ready(departure) = self.poll_departure(connection) {
            match (departure, self.keeps_held_message(&mut buffers.input)) {
                (Departure::Lost, false) => return Poll::Ready(Some(self.client_lost())),
                (Departure::Closed, false) if matches!(self.intake, Intake::Suspended(_)) => {
                    self.end_intake(None);
                }
                _ => {}
            }
            return Poll::Ready(None);
        }
        ready!(self.poll_timer(connection, terms.message_timeout));
        if let Intake::Ended(failure) = &mut self.intake {
            return Poll::Ready(Some(Stop::Closed(failure.take())));
        }
        self.fail(connection, Failure::message_timeout());
        Poll::Ready(None)
    }

    /// Takes no more from the client, and cancels what the server is still running for it.
    #[cold]
    pub(super) fn cut_off(&mut self, connection: &Connection) {
        if !matches!(self.intake, Intake::Ended(_) | Intake::CutOff) {
            self.intake = Intake::CutOff;
            self.server.send(&mut connection.last_flush());
        }
        if connection.may_commit() && !self.canceller.has_started() {
            self.canceller.start(connection.cancel_request());
        }
    }

    /// The client is told of the failure after the replies to its earlier messages.
    #[cold]
    pub(super) fn fail(&mut self, connection: &Connection, failure: Failure) {
        self.server.send(&mut connection.last_flush());
        self.end_intake(Some(failure));
    }

    pub(super) fn end_intake(&mut self, failure: Option<Failure>) {
        self.intake = Intake::Ended(failure);
        self.timer.stop();
    }

    /// The server gets the reset that it would have had from the client.
    #[cold]
    pub(super) fn client_lost(&mut self) -> Stop {
        self.server.stream.reset_on_drop();
        Stop::Closed(match &mut self.intake {
            Intake::Ended(failure) => failure.take(),
            _ => None,
        })
    }

    pub(super) fn server_closed(&mut self, connection: &Connection) -> Stop {
        Stop::Closed(match &mut self.intake {
            Intake::Ended(failure) => failure.take(),
            _ if connection.is_terminated() => None,
            _ => Some(Failure::Silent(Cause::UpstreamLost)),
        })
    }

    /// While the client is being read, reading tells when it goes.
    #[inline]
    fn poll_departure(&mut self, connection: &Connection) -> Poll<Departure> {
        if matches!(self.intake, Intake::Reading) && !self.server.is_congested() {
            self.client_check.stop();
            return Poll::Pending;
        }
        let frame = connection.unfinished_frame();
        let (wait, interval) = if connection.may_commit() {
            (Wait::Statements(frame), CHECK_INTERVAL)
        } else {
            (Wait::Answer(frame), LAST_WORDS)
        };
        self.client_check.poll(&self.client, wait, interval)
    }

    /// For a client that has gone. The server cannot be told so and be sent a held message
    /// later, so that message runs only if the client has left in good order, with a Terminate.
    ///
    /// That holds after a reset too. A look-up makes the server send replies that it would have
    /// kept for the Sync, and a socket that is closed answers them with one.
    #[cold]
    pub(super) fn keeps_held_message(&mut self, buffer: &mut [u8]) -> bool {
        let Intake::Suspended(rest) = &mut self.intake else {
            return false;
        };
        while rest.len() <= READ_AHEAD {
            match self.client.poll_read(buffer) {
                Poll::Pending => return true,
                Poll::Ready([]) => return rest.ends_with(TERMINATE),
                Poll::Ready(input) => {
                    self.shared.traffic.client_sent(input.len());
                    rest.extend_from_slice(input);
                }
            }
        }
        false
    }

    /// Time counts against a peer only while the guard is ready to read from it.
    #[inline]
    fn poll_timer(&mut self, connection: &Connection, message_timeout: Duration) -> Poll<()> {
        match (&self.intake, connection.unfinished_frame()) {
            (Intake::Reading, Some(frame)) if !self.server.is_congested() => {
                self.timer.poll(Wait::Frame(frame), message_timeout)
            }
            // A client that is to hear of a failure first hears what became of its work.
            (Intake::Ended(failure), _)
                if !self.client.is_congested()
                    && (failure.is_none() || !connection.may_commit()) =>
            {
                self.timer.poll(Wait::LastWords, LAST_WORDS)
            }
            _ => {
                self.timer.stop();
                Poll::Pending
            }
        }
    }
}
