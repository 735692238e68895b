//! Moves an authenticated connection's bytes through its [`Connection`], both ways at once.
//!
//! Each hop is one read into the thread's buffer and one write. A direction is read only while
//! its destination is clear, so a slow reader holds back its own connection and no memory.

mod canceller;
mod client_check;
mod ending;
mod peer;
mod timer;

use super::{
    Settings,
    failure::Failure,
    state::{Phase, Shared, State},
};
use crate::{
    net::stream::Wire,
    protocol::{Connection, Lease, Output, Progress},
    serve::monitor::{Cause, Client},
};
use canceller::Canceller;
use client_check::ClientCheck;
use peer::Peer;
use std::{
    cell::RefCell,
    future::poll_fn,
    mem,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};
use timer::Timer;
use tokio::sync::watch;

const READ_SIZE: usize = 128 << 10;

/// The thread's output buffer is freed once a large message has grown it past this.
const KEPT_CAPACITY: usize = 4 * READ_SIZE;

/// A thread's buffers, which its connections use in turn.
struct Buffers {
    input: Vec<u8>,
    output: Output,
}

thread_local! {
    static BUFFERS: RefCell<Buffers> = RefCell::new(Buffers {
        input: vec![0; READ_SIZE],
        output: Output::default(),
    });
}

/// What becomes of the client's bytes.
enum Intake {
    Reading,
    /// These were read already, and come first.
    Resuming(Vec<u8>),
    /// These wait until the server has said more.
    Suspended(Vec<u8>),
    /// The client has closed, or lost its framing. The server is told, and may finish its replies.
    Ended {
        failure: Option<Failure>,
        server_told: bool,
    },
    /// The time to drain is up, and only the outcome of what was sent is still relayed.
    CutOff,
}

/// What came of one attempt to move bytes in one direction.
enum Step {
    /// Something happened, so another step may follow.
    Moved,
    /// Nothing can happen until the task is woken, or the other direction moves.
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

/// The part of the process's [`State`] that polling goes by.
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
    ) -> Self {
        Self {
            client: Peer::new(client.stream),
            server: Peer::new(server.stream),
            intake: Intake::Resuming(client.buffer),
            lease: None,
            timer: Timer::default(),
            client_check: ClientCheck::default(),
            canceller: Canceller::new(settings),
            greeting: server.buffer,
            who,
            shared,
        }
    }

    /// Relays until the connection is over, and says what went wrong, if anything did.
    pub(super) async fn run(
        &mut self,
        mut connection: Box<Connection>,
        state: &mut watch::Receiver<State>,
    ) -> Option<Failure> {
        // What judging a large message produced, until the next poll delivers it.
        let mut judged: Option<Output> = None;
        // Taken while the state is borrowed, so that a shutdown cannot begin in between.
        let mut ticket = self.shared.drain.ticket(state.borrow().phase);
        loop {
            let terms = {
                let state = state.borrow_and_update();
                connection.reload(state.settings.rules.clone());
                Terms {
                    phase: ticket.phase(state.phase),
                    message_timeout: state.settings.options.message_timeout,
                }
            };
            let polling = poll_fn(|cx| {
                if let Some(mut output) = judged.take() {
                    self.deliver(cx, &connection, &mut output);
                }
                BUFFERS.with_borrow_mut(|buffers| self.poll(cx, &mut connection, buffers, terms))
            });
            let stop = tokio::select! {
                biased;
                Ok(()) = state.changed() => continue,
                stop = polling => stop,
            };
            match stop {
                // Unlike waking itself, this lets the runtime look for sockets that are ready.
                Stop::TurnOver => tokio::task::yield_now().await,
                Stop::Idle => ticket = self.shared.drain.ticket(Phase::Waiting),
                Stop::CostlyMessage => match self.judge_elsewhere(connection).await {
                    Some((returned, output)) => {
                        connection = returned;
                        judged = Some(output);
                    }
                    None => return Some(Failure::Silent(Cause::Protocol)),
                },
                // A client takes a FATAL to mean that its unanswered work has failed.
                Stop::Closed(failure) if connection.is_settled() => return failure,
                Stop::Closed(failure) => return failure.map(Failure::withheld),
            }
        }
    }

    pub(super) async fn close(self, failure: Option<Failure>) {
        let last_words = match failure {
            Some(failure) => failure.record(&self.shared.monitor, self.who.address),
            None => Vec::new(),
        };
        drop(self.server);
        self.client.close(&last_words).await;
    }

    /// Lends the connection to another thread, so that this one's others go on meanwhile.
    /// `None` if that thread panicked.
    async fn judge_elsewhere(
        &mut self,
        mut connection: Box<Connection>,
    ) -> Option<(Box<Connection>, Output)> {
        let started = Instant::now();
        let judging = tokio::task::spawn_blocking(move || {
            let mut output = Output::default();
            let result = connection.judge_held(&mut output);
            (result, connection, output)
        });
        let (result, connection, mut output) = judging.await.ok()?;
        self.shared.traffic.judged(started.elapsed());
        if let Err(fatal) = result {
            output.to_server.extend(connection.last_flush());
            self.end_intake(Some(fatal.into()));
        }
        Some((connection, output))
    }

    fn poll(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffers: &mut Buffers,
        terms: Terms,
    ) -> Poll<Stop> {
        // Nothing may pass from one connection to the next, even after a panic.
        buffers.output.clear();
        if terms.phase == Phase::Closing {
            self.cut_off(cx, connection);
        }
        loop {
            match self.step(cx, connection, buffers) {
                Step::Moved if buffers.output.ends_turn() => return Poll::Ready(Stop::TurnOver),
                Step::Moved => continue,
                Step::Stop(stop) => return Poll::Ready(stop),
                Step::Blocked => {}
            }
            if let Some(stop) = ready!(self.poll_ending(cx, connection, buffers, terms)) {
                return Poll::Ready(stop);
            }
        }
    }

    /// One step in each direction.
    fn step(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffers: &mut Buffers,
    ) -> Step {
        let from_server = self.step_from_server(cx, connection, buffers);
        if let Step::Stop(_) = from_server {
            return from_server;
        }
        match self.step_from_client(cx, connection, buffers) {
            Step::Blocked
                if self.client.is_broken() && !self.keeps_held_message(cx, &mut buffers.input) =>
            {
                Step::Stop(self.client_lost())
            }
            Step::Blocked => from_server,
            from_client => from_client,
        }
    }

    fn step_from_server(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffers: &mut Buffers,
    ) -> Step {
        if self.client.poll_clear(cx).is_pending() {
            return Step::Blocked;
        }
        let greeting = mem::take(&mut self.greeting);
        let input = if greeting.is_empty() {
            match self.server.poll_read(cx, &mut buffers.input) {
                Poll::Pending => return Step::Blocked,
                Poll::Ready([]) => return Step::Stop(self.server_closed(connection)),
                Poll::Ready(input) => input,
            }
        } else {
            &greeting
        };
        self.shared.traffic.server_sent(input.len());
        let result = connection.backend(input, &mut buffers.output);
        self.deliver(cx, connection, &mut buffers.output);
        match &mut self.intake {
            Intake::Suspended(rest) => self.intake = Intake::Resuming(mem::take(rest)),
            Intake::Ended { .. } => self.timer.stop(),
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

    fn step_from_client(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffers: &mut Buffers,
    ) -> Step {
        if self.server.poll_clear(cx).is_pending() {
            return Step::Blocked;
        }
        self.lease = None;
        match &mut self.intake {
            Intake::Reading => match self.client.poll_read(cx, &mut buffers.input) {
                Poll::Pending => Step::Blocked,
                Poll::Ready([]) => {
                    self.end_intake(None);
                    Step::Moved
                }
                Poll::Ready(input) => {
                    self.shared.traffic.client_sent(input.len());
                    self.take_in(cx, connection, input, &mut buffers.output)
                }
            },
            Intake::Resuming(rest) => {
                let input = mem::take(rest);
                self.take_in(cx, connection, &input, &mut buffers.output)
            }
            Intake::Suspended(_) | Intake::CutOff => Step::Blocked,
            Intake::Ended { server_told, .. } => {
                if !*server_told {
                    *server_told = self.server.poll_shutdown(cx).is_ready();
                }
                Step::Blocked
            }
        }
    }

    /// Gives the client's bytes to the connection, and keeps those that it cannot take yet.
    fn take_in(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        mut input: &[u8],
        output: &mut Output,
    ) -> Step {
        let now = Instant::now();
        connection.set_time(now);
        let started = (!connection.is_copying()).then_some(now);
        let progress = connection.frontend(&mut input, output);
        if let Some(started) = started {
            self.shared.traffic.judged(started.elapsed());
        }
        self.deliver(cx, connection, output);
        match progress {
            Ok(Progress::Consumed) => self.intake = Intake::Reading,
            Ok(Progress::Yields) => self.intake = Intake::Resuming(input.to_vec()),
            Ok(Progress::AwaitsServer) => self.intake = Intake::Suspended(input.to_vec()),
            Ok(Progress::HoldsCostly) => {
                self.intake = Intake::Resuming(input.to_vec());
                return Step::Stop(Stop::CostlyMessage);
            }
            Err(fatal) => self.fail(cx, connection, fatal.into()),
        }
        Step::Moved
    }

    fn deliver(&mut self, cx: &mut Context, connection: &Connection, output: &mut Output) {
        // A client that has seen its refusal must find it counted.
        for report in output.reports.drain(..) {
            let application_name = connection.application_name();
            self.shared
                .monitor
                .report(report, &self.who, application_name);
        }
        if let Some(marker_fault) = output.marker_fault.take() {
            self.shared.monitor.marker_fault(marker_fault, &self.who);
        }
        self.shared
            .traffic
            .statements(mem::take(&mut output.statements));
        self.server.send(cx, &mut output.to_server);
        self.client.send(cx, &mut output.to_client);
        if output.lease.is_some() {
            self.lease = output.lease.take();
        }
        if output.to_server.capacity() > KEPT_CAPACITY {
            output.to_server = Vec::new();
        }
    }
}
