//! A thread with a runtime of its own. A connection stays on one from start to end, so relaying
//! a message wakes no other thread and shares no counter.

use super::{
    Failure, Settings,
    handshake::{Handshake, LoggedIn},
    relay::Relay,
    stream::{self, Wire},
};
use crate::{
    monitor::{Cause, Client, Monitor, Slot, Traffic},
    policy::Login,
    protocol::{Budget, Connection, Fatal},
};
use std::{io, net::SocketAddr, sync::Arc};
use tokio::{net::TcpStream, runtime, sync::watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Serving,
    /// Each connection closes once it is idle.
    Draining,
    /// The time to drain is up.
    Closing,
}

#[derive(Clone)]
pub(super) struct State {
    pub settings: Arc<Settings>,
    pub phase: Phase,
}

/// What a worker's connections have in common.
pub(super) struct Shared {
    pub monitor: Arc<Monitor>,
    pub traffic: Arc<Traffic>,
    budget: Arc<Budget>,
}

pub(super) struct Worker {
    /// Each of its connections holds one receiver.
    pub state: watch::Sender<State>,
    runtime: runtime::Handle,
    shared: Arc<Shared>,
}

impl Worker {
    pub(super) fn start(
        state: State,
        monitor: &Arc<Monitor>,
        budget: &Arc<Budget>,
    ) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("judge")
            .build()?;
        let shared = Arc::new(Shared {
            monitor: monitor.clone(),
            traffic: monitor.new_traffic(),
            budget: budget.clone(),
        });
        let worker = Self {
            state: watch::Sender::new(state),
            runtime: runtime.handle().clone(),
            shared,
        };
        std::thread::Builder::new()
            .name("relay".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(worker)
    }

    pub(super) fn adopt(&self, socket: std::net::TcpStream, address: SocketAddr) {
        let (mut state, shared) = (self.state.subscribe(), self.shared.clone());
        self.runtime.spawn(async move {
            // Boxed, so that an idle connection keeps none of the handshake's or the closing's memory.
            let Some((mut relay, connection, slot, address)) =
                Box::pin(open(socket, address, &mut state, &shared)).await
            else {
                return;
            };
            let failure = relay.run(connection, &mut state).await;
            drop(slot);
            Box::pin(
                relay.close(failure.and_then(|failure| failure.record(&shared.monitor, address))),
            )
            .await;
        });
    }
}

async fn open(
    socket: std::net::TcpStream,
    address: SocketAddr,
    state: &mut watch::Receiver<State>,
    shared: &Arc<Shared>,
) -> Option<(Box<Relay>, Box<Connection>, Slot, SocketAddr)> {
    let (settings, socket) = (
        state.borrow().settings.clone(),
        TcpStream::from_std(socket).ok()?,
    );
    stream::tune(&socket, settings.keepalive).ok()?;
    let mut handshake = Handshake {
        settings: &settings,
        monitor: &shared.monitor,
        client: Wire::new(socket),
        address,
        encrypted: false,
    };
    // A login under way, or a cancel request, gets a moment to finish after SIGTERM.
    let shutdown = async {
        let _ = state.wait_for(|state| state.phase != Phase::Serving).await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    };
    let outcome = tokio::select! {
        outcome = handshake.run() => outcome,
        () = tokio::time::sleep(settings.auth_timeout) => Err(Failure::new(Cause::Timeout, "57014", "the login did not finish within auth_timeout")),
        () = shutdown => Err(Failure::Fatal(Cause::Shutdown, Fatal::shutdown())),
    };
    let Handshake {
        client, address, ..
    } = handshake;
    match outcome {
        Ok(Some(LoggedIn {
            server,
            startup,
            slot,
        })) => {
            let login = Login {
                role: startup.user,
                address: address.ip(),
            };
            let connection = Connection::new(
                settings.rules.clone(),
                shared.budget.clone(),
                login,
                startup.replication,
                getrandom::u64().ok()?,
            );
            let who = Client {
                role: startup.user,
                database: startup.database,
                address,
            };
            Some((
                Box::new(Relay::new(client, server, who, shared.clone())),
                Box::new(connection),
                slot,
                address,
            ))
        }
        ended => {
            let fatal = ended
                .err()
                .and_then(|failure| failure.record(&shared.monitor, address));
            stream::close(
                client.stream,
                &fatal.map(|fatal| fatal.encode()).unwrap_or_default(),
            )
            .await;
            None
        }
    }
}

impl Failure {
    /// Counts and logs the failure, and returns what the client is to be told.
    pub(super) fn record(self, monitor: &Monitor, client: SocketAddr) -> Option<Fatal> {
        let (cause, fatal) = match self {
            Self::Silent(cause) => (cause, None),
            Self::Fatal(cause, fatal) => (cause, Some(fatal)),
        };
        monitor.connection_failed(cause);
        if let Some(fatal) = fatal.as_ref().filter(|_| cause != Cause::Shutdown) {
            tracing::warn!(%client, "{}", fatal.message.trim_start_matches("realtime-guard: "));
        }
        fatal
    }
}
