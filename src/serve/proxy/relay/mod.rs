//! Moves an authenticated connection's bytes through its [`Connection`], both ways at once.
//!
//! Each hop is one read into the thread's buffer and one write. A direction is read only while
//! its destination is clear, so a slow reader holds back its own connection and no memory.

mod canceller;
mod client_check;
mod ending;
mod peer;
mod reactor;
mod session;
mod stopwatch;
mod timer;

use super::{
    Settings,
    failure::Failure,
    state::{Phase, Shared},
};
use crate::{
    net::stream::Wire,
    protocol::{Connection, Lease, Output, Progress},
    serve::monitor::{Cause, Client},
};
use canceller::Canceller;
use client_check::ClientCheck;
use peer::{Peer, Sending};
pub(super) use reactor::{Mailbox, Reactor};
pub(super) use session::{Place, Session};
use std::{
    io, mem,
    sync::Arc,
    task::{Poll, ready},
    time::{Duration, Instant},
};
use stopwatch::Stopwatch;
use timer::Timer;

const READ_SIZE: usize = 128 << 10;

/// The thread's output buffer is freed once a large message has grown it past this.
const KEPT_CAPACITY: usize = 4 * READ_SIZE;

/// A thread's buffers, which its connections use in turn.
struct Buffers {
    input: Vec<u8>,
    output: Output,
    stopwatch: Stopwatch,
}

impl Buffers {
    fn new() -> Self {
        Self {
            input: vec![0; READ_SIZE],
            output: Output::default(),
            stopwatch: Stopwatch::default(),
        }
    }
}

/// What becomes of the client's bytes.
enum Intake {
    Reading,
    /// These were read already, and come first.
    Resuming(Vec<u8>),
    /// These wait until the server has said more.
    Suspended(Vec<u8>),
    /// The client has closed, or lost its framing. The server is told, and may finish its replies.
    Ended(Option<Failure>),
    /// The time to drain is up, and only the outcome of what was sent is still relayed.
    CutOff,
}

/// What came of one attempt to move bytes in one direction.
enum Step {
    /// Something happened, so another step may follow.
    Moved,
    /// Nothing can happen until a socket is ready, or the other direction moves.
    Blocked,
    Stop(Stop),
}

/// Why polling stopped.
enum Stop {
    /// The connection holds a message that is to be judged on another thread.
    CostlyMessage,
    /// The connection has had its turn, and has more to do.
    TurnOver,
    /// The connection is idle, which a shutdown was waiting for.
    Idle,
    /// It is over, and without a failure it ended as it should.
    Closed(Option<Failure>),
}

/// The part of the process's state that polling goes by.
#[derive(Clone, Copy)]
struct Terms {
    phase: Phase,
    message_timeout: Duration,
}

pub(super) struct Relay {
    client: Peer,
    server: Peer,
    intake: Intake,
    /// Accounts for a large message until the server has taken it.
    lease: Option<Lease>,
    timer: Timer,
    client_check: ClientCheck,
    canceller: Canceller,
    /// What the server sent along with AuthenticationOk.
    greeting: Vec<u8>,
    who: Client,
    shared: Arc<Shared>,
}

impl Relay {
    pub(super) fn new(
        client: Wire,
        server: Wire,
        who: Client,
        settings: Arc<Settings>,
        shared: Arc<Shared>,
    ) -> io::Result<Self> {
        Ok(Self {
            client: Peer::new(client.stream.into_bare()?),
            server: Peer::new(server.stream.into_bare()?),
            intake: Intake::Resuming(client.buffer),
            lease: None,
            timer: Timer::default(),
            client_check: ClientCheck::default(),
            canceller: Canceller::new(settings),
            greeting: server.buffer,
            who,
            shared,
        })
    }

    /// When to poll again, if no socket is ready before.
    #[inline]
    fn deadline(&self) -> Option<Instant> {
        match (self.timer.deadline(), self.client_check.deadline()) {
            (Some(one), Some(other)) => Some(one.min(other)),
            (one, other) => one.or(other),
        }
    }

    /// Moves bytes until none can move. To send later is to take one step, and needs another call.
    #[inline(always)]
    fn poll(
        &mut self,
        connection: &mut Connection,
        buffers: &mut Buffers,
        terms: Terms,
        sending: Sending,
    ) -> Poll<Stop> {
        buffers.output.effort = 0;
        if terms.phase == Phase::Closing {
            self.cut_off(connection);
        }
        loop {
            match self.step(connection, buffers, sending) {
                Step::Stop(stop) => return Poll::Ready(stop),
                _ if sending == Sending::Later => return Poll::Pending,
                Step::Moved if buffers.output.ends_turn() => return Poll::Ready(Stop::TurnOver),
                Step::Moved => continue,
                Step::Blocked => {}
            }
            if let Some(stop) = ready!(self.poll_ending(connection, buffers, terms)) {
                return Poll::Ready(stop);
            }
        }
    }

    /// One step in each direction.
    #[inline(always)]
    fn step(
        &mut self,
        connection: &mut Connection,
        buffers: &mut Buffers,
        sending: Sending,
    ) -> Step {
        let from_server = self.step_from_server(connection, buffers, sending);
        if let Step::Stop(_) = from_server {
            return from_server;
        }
        match self.step_from_client(connection, buffers, sending) {
            Step::Blocked
                if self.client.is_broken() && !self.keeps_held_message(&mut buffers.input) =>
            {
                Step::Stop(self.client_lost())
            }
            Step::Blocked => from_server,
            from_client => from_client,
        }
    }

    #[inline(always)]
    fn step_from_server(
        &mut self,
        connection: &mut Connection,
        buffers: &mut Buffers,
        sending: Sending,
    ) -> Step {
        if self.client.poll_clear().is_pending() {
            return Step::Blocked;
        }
        let greeting;
        let input = if self.greeting.is_empty() {
            match self.server.poll_read(&mut buffers.input) {
                Poll::Pending => return Step::Blocked,
                Poll::Ready([]) => return Step::Stop(self.server_closed(connection)),
                Poll::Ready(input) => input,
            }
        } else {
            greeting = mem::take(&mut self.greeting);
            &greeting
        };
        let output = &mut buffers.output;
        self.shared.traffic.server_sent(input.len());
        let result = connection.backend(input, output);
        self.deliver(connection, output, sending);
        match &mut self.intake {
            Intake::Suspended(rest) => self.intake = Intake::Resuming(mem::take(rest)),
            Intake::Ended(_) => self.timer.stop(),
            Intake::Reading | Intake::Resuming(_) | Intake::CutOff => {}
        }
        match result {
            Ok(()) => Step::Moved,
            Err(fatal) => {
                let failure = Failure::Fatal(Cause::UpstreamLost, fatal);
                Step::Stop(Stop::Closed(Some(failure)))
            }
        }
    }

    #[inline(always)]
    fn step_from_client(
        &mut self,
        connection: &mut Connection,
        buffers: &mut Buffers,
        sending: Sending,
    ) -> Step {
        if self.server.poll_clear().is_pending() {
            return Step::Blocked;
        }
        self.lease = None;
        let Buffers {
            input,
            output,
            stopwatch,
        } = buffers;
        let earlier;
        let input = match &mut self.intake {
            Intake::Reading => match self.client.poll_read(input) {
                Poll::Pending => return Step::Blocked,
                Poll::Ready([]) => {
                    self.end_intake(None);
                    return Step::Moved;
                }
                Poll::Ready(input) => {
                    self.shared.traffic.client_sent(input.len());
                    input
                }
            },
            Intake::Resuming(rest) => {
                earlier = mem::take(rest);
                &earlier
            }
            Intake::Suspended(_) | Intake::CutOff => return Step::Blocked,
            // Postgres reads nothing after a Terminate. If it exits with TLS's closing alert unread,
            // the connection is reset, and the replies that were still on their way are lost.
            Intake::Ended(_) if connection.is_terminated() => return Step::Blocked,
            Intake::Ended(_) => {
                let _ = self.server.poll_shutdown();
                return Step::Blocked;
            }
        };
        self.take_in(connection, input, output, stopwatch, sending)
    }

    /// Gives the client's bytes to the connection, and keeps those that it cannot take yet.
    #[inline(always)]
    fn take_in(
        &mut self,
        connection: &mut Connection,
        mut input: &[u8],
        output: &mut Output,
        stopwatch: &mut Stopwatch,
        sending: Sending,
    ) -> Step {
        if connection.remembers_names() {
            connection.set_time(Instant::now());
        }
        let lap = (!connection.is_copying()).then(|| stopwatch.start(input.len()));
        let progress = connection.frontend(&mut input, output);
        if let Some(lap) = lap.flatten() {
            self.shared.traffic.judged(lap.end());
        }
        self.deliver(connection, output, sending);
        match progress {
            Ok(Progress::Consumed) => self.intake = Intake::Reading,
            Ok(Progress::Yields) => self.intake = Intake::Resuming(input.to_vec()),
            Ok(Progress::AwaitsServer) => {
                connection.set_time(Instant::now());
                self.intake = Intake::Suspended(input.to_vec());
            }
            Ok(Progress::HoldsCostly) => {
                self.intake = Intake::Resuming(input.to_vec());
                return Step::Stop(Stop::CostlyMessage);
            }
            Err(fatal) => self.fail(connection, fatal.into()),
        }
        Step::Moved
    }

    /// Leaves `output` empty.
    #[inline(always)]
    fn deliver(&mut self, connection: &Connection, output: &mut Output, sending: Sending) {
        // A client that has seen its refusal must find it counted.
        if !output.reports.is_empty() || output.marker_fault.is_some() {
            self.report(connection, output);
        }
        let statements = mem::take(&mut output.statements);
        self.shared.traffic.statements(statements);
        self.server.deliver(&mut output.to_server, sending);
        self.client.deliver(&mut output.to_client, sending);
        if output.lease.is_some() {
            self.lease = output.lease.take();
        }
        if output.to_server.capacity() > KEPT_CAPACITY {
            output.to_server = Vec::new();
        }
    }

    #[cold]
    fn report(&self, connection: &Connection, output: &mut Output) {
        let monitor = &self.shared.monitor;
        for report in output.reports.drain(..) {
            monitor.report(report, &self.who, connection.application_name());
        }
        if let Some(marker_fault) = output.marker_fault.take() {
            monitor.marker_fault(marker_fault, &self.who);
        }
    }
}
