//! The main thread: accepts connections for the workers, and acts on signals.

use super::{
    Settings, handshake,
    health::Health,
    worker::{Phase, State, Worker},
};
use crate::{
    monitor::{self, Monitor, Overview},
    protocol::Budget,
};
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io::Write, net::SocketAddr, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

/// Runs the proxy until it has drained. `load` is called again on each SIGHUP.
pub(crate) fn serve(load: impl Fn() -> Result<Settings>) -> Result<()> {
    let settings = Arc::new(load()?);
    let _log = monitor::start_logging();
    // Each connection takes two descriptors, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(run(settings, load));
    runtime.shutdown_background();
    outcome
}

struct Proxy {
    state: watch::Sender<State>,
    workers: Vec<Worker>,
    monitor: Arc<Monitor>,
}

async fn run(settings: Arc<Settings>, load: impl Fn() -> Result<Settings>) -> Result<()> {
    let (mut hangup, mut terminate, mut interrupt) = (
        signal(SignalKind::hangup())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let fixed = settings.fixed.clone();
    let (clients, admin) = (bind(&fixed.listen).await?, bind(&fixed.admin_listen).await?);
    let monitor = Arc::new(Monitor::new(
        overview(&settings),
        settings.audit_log.as_deref(),
    )?);
    let (state, budget) = (
        State {
            settings: settings.clone(),
            phase: Phase::Serving,
        },
        Budget::new(fixed.max_buffered_size),
    );
    let workers = (0..fixed.threads)
        .map(|_| Worker::start(state.clone(), &monitor, &budget))
        .collect::<Result<_, _>>()
        .context("cannot start a thread")?;
    let proxy = Proxy {
        state: watch::Sender::new(state),
        workers,
        monitor,
    };

    tracing::info!(listen = %clients.local_addr()?, admin = %admin.local_addr()?, upstream = %settings.upstream.address, "realtime-guard {} is {}", env!("CARGO_PKG_VERSION"), overview(&settings));
    let (health, monitor) = (
        Arc::new(Health::new(proxy.state.subscribe())),
        proxy.monitor.clone(),
    );
    tokio::spawn(async move {
        loop {
            let (socket, health) = (accept(&admin).await.0, health.clone());
            monitor::serve_admin(socket, &monitor, move || health.clone().check());
        }
    });

    loop {
        tokio::select! {
            (socket, address) = accept(&clients) => proxy.dispatch(socket, address),
            _ = hangup.recv() => proxy.reload(load()),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    drop(clients);
    let deadline = proxy.settings().drain_timeout;
    tracing::info!(
        "shutting down; open transactions have {} to finish",
        humantime::format_duration(deadline)
    );
    tokio::select! { () = proxy.wind_down(Phase::Draining, deadline) => {}, _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    proxy
        .wind_down(Phase::Closing, Duration::from_secs(2))
        .await;
    proxy.monitor.flush();
    Ok(())
}

async fn bind(address: &str) -> Result<TcpListener> {
    let binding = async {
        let listener = TcpListener::bind(address).await?;
        // The default backlog of 128 drops connections when a pool starts up.
        socket2::SockRef::from(&listener)
            .listen(4096)
            .map(|()| listener)
    };
    binding
        .await
        .with_context(|| format!("cannot listen on {address}"))
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut reported = false;
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                return (
                    socket,
                    SocketAddr::new(address.ip().to_canonical(), address.port()),
                );
            }
            // Out of descriptors, the listener stays readable: pause, or this would spin.
            Err(error) => {
                if !std::mem::replace(&mut reported, true) {
                    tracing::warn!("cannot accept a connection: {error}");
                }
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn overview(settings: &Settings) -> Overview {
    Overview {
        rules: settings.rules.clone(),
        upstream: settings.upstream.address.to_string(),
        status_page: settings.status_page,
        certificate_expiry: settings.identity.as_ref().map(|identity| identity.expiry),
    }
}

impl Proxy {
    fn settings(&self) -> Arc<Settings> {
        self.state.borrow().settings.clone()
    }

    fn publish(&self, change: impl Fn(&mut State)) {
        self.workers
            .iter()
            .map(|worker| &worker.state)
            .chain([&self.state])
            .for_each(|state| state.send_modify(&change));
    }

    fn dispatch(&self, socket: TcpStream, address: SocketAddr) {
        self.monitor.connection_accepted();
        let Ok(mut socket) = socket.into_std() else {
            return;
        };
        let load = |worker: &&Worker| worker.state.receiver_count();
        // Past the limit on sessions there is still room for cancel requests and for saying so.
        let has_room = self
            .workers
            .iter()
            .map(|worker| load(&worker))
            .sum::<usize>()
            < self
                .settings()
                .max_connections
                .saturating_mul(2)
                .saturating_add(256);
        match self.workers.iter().min_by_key(load) {
            Some(worker) if has_room => worker.adopt(socket, address),
            _ => {
                if let Some(fatal) = handshake::too_many().record(&self.monitor, address) {
                    let _ = socket.write(&fatal.encode());
                }
            }
        }
    }

    fn reload(&self, loaded: Result<Settings>) {
        let current = self.settings();
        let loaded = loaded.and_then(|settings| {
            self.monitor
                .reopen_audit_log(settings.audit_log.as_deref())
                .map(|()| settings)
        });
        self.monitor.reloaded(loaded.as_ref().ok().map(overview));
        match loaded {
            Ok(settings) => {
                if settings.fixed != current.fixed {
                    tracing::warn!(
                        "listen, admin_listen, threads and max_buffered_size change only with a restart"
                    );
                }
                let settings = Arc::new(Settings {
                    fixed: current.fixed.clone(),
                    ..settings
                });
                self.publish(|state| state.settings = settings.clone());
                tracing::info!("reloaded; now {}", overview(&settings));
            }
            Err(error) => {
                // The log may have been rotated, whatever is wrong with the config.
                let _ = self.monitor.reopen_audit_log(current.audit_log.as_deref());
                tracing::error!("reload failed, keeping the old settings: {error:#}");
            }
        }
    }

    /// Enters a phase, and waits up to `deadline` for the last connection to close.
    async fn wind_down(&self, phase: Phase, deadline: Duration) {
        self.publish(|state| state.phase = phase);
        let _ = timeout(deadline, async {
            for worker in &self.workers {
                worker.state.closed().await;
            }
        })
        .await;
    }
}
