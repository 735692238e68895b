//! Moves an authenticated connection's bytes through its [`Connection`], both ways at once.
//!
//! Each hop is one read into the thread's buffer and one write. A direction is read only while
//! its destination is clear, so a slow reader holds back its own connection and no memory.

use super::{
    Failure,
    peer::Peer,
    stream::{self, Wire},
    worker::{Phase, Shared, State},
};
use crate::{
    monitor::{Cause, Client},
    protocol::{Connection, Fatal, Lease, Output, Progress, message::TERMINATE},
};
use std::{
    cell::RefCell,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};
use tokio::{
    io::AsyncWrite,
    sync::watch,
    time::{Sleep, sleep},
};

const READ_SIZE: usize = 128 << 10;

/// How long a silent server may go on answering a client that has stopped sending.
const LAST_WORDS: Duration = Duration::from_secs(3);

thread_local! {
    static BUFFERS: RefCell<(Vec<u8>, Output)> = RefCell::new((vec![0; READ_SIZE], Output::default()));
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
}

/// Why polling stopped.
enum Stop {
    LargeMessage,
    Drained,
    Closed(Option<Failure>),
}

pub(super) struct Relay {
    client: Peer,
    server: Peer,
    intake: Intake,
    lease: Option<Lease>,
    /// Runs for the numbered frame, or after the intake has ended.
    timer: Option<(u64, Pin<Box<Sleep>>)>,
    /// What the server sent along with AuthenticationOk.
    greeting: Vec<u8>,
    who: Client,
    shared: Arc<Shared>,
}

impl Relay {
    pub(super) fn new(client: Wire, server: Wire, who: Client, shared: Arc<Shared>) -> Self {
        Self {
            client: Peer::new(client.stream),
            server: Peer::new(server.stream),
            intake: Intake::Resuming(client.buffer),
            lease: None,
            timer: None,
            greeting: server.buffer,
            who,
            shared,
        }
    }

    pub(super) async fn run(
        &mut self,
        mut connection: Box<Connection>,
        state: &mut watch::Receiver<State>,
    ) -> Option<Failure> {
        let mut judged = None;
        loop {
            let (phase, timeout) = {
                let State { settings, phase } = &*state.borrow_and_update();
                connection.reload(settings.rules.clone());
                (*phase, settings.message_timeout)
            };
            let polling = poll_fn(|cx| {
                BUFFERS.with_borrow_mut(|(buffer, out)| {
                    // Nothing may pass from one connection to the next, even after a panic.
                    out.clear();
                    if let Some(mut judged) = judged.take() {
                        self.deliver(cx, &connection, &mut judged);
                    }
                    self.poll(cx, &mut connection, buffer, out, phase, timeout)
                })
            });
            let stop = tokio::select! { biased; Ok(()) = state.changed() => continue, stop = polling => stop };
            let failure = match stop {
                Stop::LargeMessage => {
                    let (started, mut out) = (Instant::now(), Output::default());
                    let judging = tokio::task::spawn_blocking(move || {
                        (connection.judge_held(&mut out), connection, out)
                    });
                    let Ok((result, returned, out)) = judging.await else {
                        return Some(Failure::Silent(Cause::Protocol));
                    };
                    self.shared.traffic.judged(started.elapsed());
                    (connection, judged) = (returned, Some(out));
                    if let Err(fatal) = result {
                        self.end_intake(Some(fatal.into()));
                    }
                    continue;
                }
                Stop::Drained => Some(Failure::Fatal(Cause::Shutdown, Fatal::shutdown())),
                Stop::Closed(failure) => failure,
            };
            return failure.map(|failure| match failure {
                Failure::Fatal(cause, _) if !connection.can_interject() => Failure::Silent(cause),
                failure => failure,
            });
        }
    }

    pub(super) async fn close(self, fatal: Option<Fatal>) {
        drop(self.server);
        let (stream, mut last) = self.client.into_parts();
        last.extend(fatal.iter().flat_map(Fatal::encode));
        stream::close(stream, &last).await;
    }

    fn poll(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffer: &mut [u8],
        out: &mut Output,
        phase: Phase,
        timeout: Duration,
    ) -> Poll<Stop> {
        if phase == Phase::Closing {
            return Poll::Ready(Stop::Drained);
        }
        loop {
            let from_server = self.poll_server(cx, connection, buffer, out);
            let from_client = if matches!(from_server, Poll::Ready(Some(_))) {
                Poll::Pending
            } else {
                self.poll_client(cx, connection, buffer, out)
            };
            match (from_server, from_client) {
                (Poll::Ready(Some(stop)), _) | (_, Poll::Ready(Some(stop))) => {
                    return Poll::Ready(stop);
                }
                _ if self.client.broken => return Poll::Ready(Stop::Closed(None)),
                (Poll::Pending, Poll::Pending) => {}
                _ => continue,
            }
            if phase == Phase::Draining && connection.is_idle() && !self.client.congested {
                self.server.send(cx, &mut TERMINATE.to_vec());
                return Poll::Ready(Stop::Drained);
            }
            std::task::ready!(self.poll_timer(cx, connection, timeout));
            match &mut self.intake {
                Intake::Ended { failure, .. } => return Poll::Ready(Stop::Closed(failure.take())),
                _ => self.end_intake(Some(Failure::new(
                    Cause::Timeout,
                    "08P01",
                    "a message was begun and not finished within message_timeout",
                ))),
            }
        }
    }

    /// One step from the server to the client. `Ready(None)` is progress.
    fn poll_server(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffer: &mut [u8],
        out: &mut Output,
    ) -> Poll<Option<Stop>> {
        if !self.client.is_clear(cx) {
            return Poll::Pending;
        }
        let greeting = std::mem::take(&mut self.greeting);
        let input = if greeting.is_empty() {
            std::task::ready!(self.server.poll_read(cx, buffer))
        } else {
            &greeting
        };
        if input.is_empty() {
            return Poll::Ready(Some(Stop::Closed(match &mut self.intake {
                Intake::Ended { failure, .. } => failure.take(),
                _ => (!connection.is_terminated()).then_some(Failure::Silent(Cause::UpstreamLost)),
            })));
        }
        self.shared.traffic.server_sent(input.len());
        let result = connection.backend(input, out);
        self.deliver(cx, connection, out);
        match &mut self.intake {
            Intake::Suspended(rest) => self.intake = Intake::Resuming(std::mem::take(rest)),
            Intake::Ended { .. } => self.timer = None,
            _ => {}
        }
        Poll::Ready(
            result
                .err()
                .map(|fatal| Stop::Closed(Some(Failure::Fatal(Cause::UpstreamLost, fatal)))),
        )
    }

    /// One step from the client to the server.
    fn poll_client(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        buffer: &mut [u8],
        out: &mut Output,
    ) -> Poll<Option<Stop>> {
        if !self.server.is_clear(cx) {
            return Poll::Pending;
        }
        self.lease = None;
        let earlier;
        let mut input = match &mut self.intake {
            Intake::Reading => match std::task::ready!(self.client.poll_read(cx, buffer)) {
                [] => {
                    self.end_intake(None);
                    return Poll::Ready(None);
                }
                input => {
                    self.shared.traffic.client_sent(input.len());
                    input
                }
            },
            Intake::Resuming(rest) => {
                earlier = std::mem::take(rest);
                &earlier
            }
            Intake::Ended {
                server_told: told @ false,
                ..
            } => {
                *told = Pin::new(&mut self.server.stream)
                    .poll_shutdown(cx)
                    .is_ready();
                return Poll::Pending;
            }
            Intake::Suspended(_) | Intake::Ended { .. } => return Poll::Pending,
        };
        let started = (!connection.is_copying()).then(Instant::now);
        let progress = connection.frontend(&mut input, out);
        if let Some(started) = started {
            self.shared.traffic.judged(started.elapsed());
        }
        self.deliver(cx, connection, out);
        match progress {
            Ok(Progress::Consumed) => self.intake = Intake::Reading,
            Ok(Progress::AwaitsServer) => self.intake = Intake::Suspended(input.to_vec()),
            Ok(Progress::HoldsLarge) => {
                self.intake = Intake::Resuming(input.to_vec());
                return Poll::Ready(Some(Stop::LargeMessage));
            }
            Err(fatal) => self.end_intake(Some(fatal.into())),
        }
        Poll::Ready(None)
    }

    fn end_intake(&mut self, failure: Option<Failure>) {
        (self.intake, self.timer) = (
            Intake::Ended {
                failure,
                server_told: false,
            },
            None,
        );
    }

    fn deliver(&mut self, cx: &mut Context, connection: &Connection, out: &mut Output) {
        // A client that has seen its refusal must find it counted.
        for report in out.reports.drain(..) {
            self.shared
                .monitor
                .report(report, &self.who, &connection.application_name);
        }
        self.shared
            .traffic
            .statements(std::mem::take(&mut out.statements));
        self.server.send(cx, &mut out.to_server);
        self.client.send(cx, &mut out.to_client);
        if out.lease.is_some() {
            self.lease = out.lease.take();
        }
        if out.to_server.capacity() > 4 * READ_SIZE {
            out.to_server = Vec::new();
        }
    }

    /// Time counts against the client only while the guard is ready to read from it.
    fn poll_timer(
        &mut self,
        cx: &mut Context,
        connection: &Connection,
        timeout: Duration,
    ) -> Poll<()> {
        let wanted = match self.intake {
            Intake::Reading => connection
                .unfinished_frame()
                .filter(|_| !self.server.congested)
                .map(|frame| (frame, timeout)),
            Intake::Ended { .. } => (!self.client.congested).then_some((0, LAST_WORDS)),
            Intake::Resuming(_) | Intake::Suspended(_) => None,
        };
        self.timer
            .take_if(|(running, _)| wanted.is_none_or(|(frame, _)| frame != *running));
        let Some((frame, timeout)) = wanted else {
            return Poll::Pending;
        };
        self.timer
            .get_or_insert_with(|| (frame, Box::pin(sleep(timeout))))
            .1
            .as_mut()
            .poll(cx)
    }
}
