//! The main thread: starts the workers, hands them connections, and acts on signals.

use super::{
    Settings, admission,
    client::Accepted,
    descriptors::{self, Shares},
    drain::Drain,
    health::Health,
    listener::Listener,
    slots::Slots,
    socket_limit::SocketLimit,
    state::{Phase, Shared, State},
    worker::Worker,
};
use crate::{
    database::watch::Watch,
    protocol::Budget,
    serve::{
        monitor::{self, Admin, Monitor, Overview, Password},
        options::mode_file::{Missing, ModeFile},
    },
};
use anyhow::{Context, Result};
use futures_util::future::{OptionFuture, join_all, try_join_all};
use std::{io::Write, net::SocketAddr, sync::Arc, time::Duration};
use tokio::{
    net::TcpStream,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::timeout,
};

/// How long connections have to cancel their work once the time to drain is up.
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// How long the exit waits for clients to take their last message and close. One that is idle in
/// a pool never does.
const PARTING_TIME: Duration = Duration::from_millis(200);

/// Past `max_connections` there is still room for cancel requests, and for saying that the limit
/// is reached: as many sockets again, and this many more.
const SPARE_SOCKETS: usize = 256;

/// Runs the proxy until it has drained. `load` is called again for each reload.
pub(crate) fn serve(load: impl Fn() -> Result<Settings>) -> Result<()> {
    let _log = monitor::start_logging();
    descriptors::raise_limit();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(run(load));
    runtime.shutdown_background();
    outcome
}

async fn run(load: impl Fn() -> Result<Settings>) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let settings = tokio::select! {
        settings = first_settings(&load) => Arc::new(settings?),
        () = told_to_stop() => return Ok(()),
    };
    let clients = try_join_all(settings.fixed.listen.iter().map(|it| Listener::bind(it))).await?;
    let addresses = clients.iter().map(|it| Ok(it.address()?.to_string()));
    let addresses: Vec<String> = addresses.collect::<Result<_>>()?;
    let admin = Listener::bind(&settings.fixed.admin_listen).await?;
    let supervisor = Supervisor::start(&settings)?;
    tracing::info!(
        listen = %addresses.join(","),
        admin = %admin.address()?,
        upstream = %settings.upstream.address(),
        "realtime-guard {} is {}",
        env!("CARGO_PKG_VERSION"),
        overview(&settings),
    );
    log_warnings(&settings);
    supervisor.warn_of_shortage();
    supervisor.watch_and_notify(&settings)?;
    supervisor.serve_admin(admin);

    let serve_and_drain = async {
        let mut mode_file = settings.mode_file.clone();
        loop {
            tokio::select! {
                _ = hangup.recv() => {}
                Some(()) = OptionFuture::from(mode_file.as_mut().map(ModeFile::changed)) => {}
                () = told_to_stop() => break,
            }
            match load().and_then(|settings| supervisor.replace_settings(settings)) {
                Ok(()) => mode_file.clone_from(&supervisor.settings().mode_file),
                Err(error) => supervisor.reload_failed(&error),
            }
        }
        // A second signal cuts the draining short.
        tokio::select! {
            () = supervisor.drain() => {}
            () = told_to_stop() => {}
        }
    };
    // The ports stay open while sessions drain, for logins at first and for cancel requests throughout.
    tokio::select! {
        _ = join_all(clients.into_iter().map(|it| supervisor.serve_clients(it))) => {}
        () = serve_and_drain => {}
    }
    supervisor.close().await;
    supervisor.monitor.flush();
    Ok(())
}

/// Waits for a `mode_file` that does not exist yet, rather than guess the mode.
async fn first_settings(load: impl Fn() -> Result<Settings>) -> Result<Settings> {
    loop {
        let mut missing: Missing = match load() {
            Ok(settings) => return Ok(settings),
            Err(error) => error.downcast()?,
        };
        tracing::info!("{missing}; waiting until it is written");
        missing.0.changed().await;
    }
}

fn log_warnings(settings: &Settings) {
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
}

fn overview(settings: &Settings) -> Overview {
    let status_password = settings.options.status_password.as_deref();
    Overview {
        rules: settings.rules.clone(),
        upstream: settings.upstream.address().to_string(),
        status_page: settings.options.status_page,
        status_password: status_password.and_then(Password::new),
        certificate_expiry: settings.identity.as_ref().map(|identity| identity.expiry),
    }
}

struct Supervisor {
    /// Each worker has a copy, so that no two threads watch the same one.
    state: watch::Sender<State>,
    workers: Vec<Worker>,
    slots: Slots,
    drain: Drain,
    socket_limit: SocketLimit,
    shares: Shares,
    monitor: Arc<Monitor>,
    watch: Arc<Watch>,
}

impl Supervisor {
    fn start(settings: &Arc<Settings>) -> Result<Self> {
        let monitor = Monitor::new(overview(settings), &settings.audit_log())?;
        let monitor = Arc::new(monitor);
        let budget = Budget::new(settings.fixed.max_buffered_size);
        let slots = Slots::default();
        let drain = Drain::default();
        let socket_limit = SocketLimit::default();
        let state = State {
            settings: Arc::clone(settings),
            phase: Phase::Serving,
        };
        let mut workers = Vec::new();
        for _ in 0..settings.fixed.threads {
            let shared = Shared {
                monitor: Arc::clone(&monitor),
                traffic: monitor.new_traffic(),
                budget: Arc::clone(&budget),
                slots: slots.clone(),
                drain: drain.clone(),
                socket_limit: socket_limit.clone(),
            };
            workers.push(Worker::start(state.clone(), shared).context("cannot start a thread")?);
        }
        Ok(Self {
            state: watch::Sender::new(state),
            workers,
            slots,
            drain,
            socket_limit,
            shares: Shares::of_unused().context("cannot count the open files")?,
            monitor,
            watch: Arc::default(),
        })
    }

    fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.state.borrow().settings)
    }

    fn watch_and_notify(&self, settings: &Settings) -> Result<()> {
        self.watch.configure(settings.watch.clone())?;
        self.monitor.notify(settings.webhook.clone(), &self.watch);
        Ok(())
    }

    fn warn_of_shortage(&self) {
        let sessions = self.shares.sessions;
        if sessions < self.settings().options.max_connections.get() {
            tracing::warn!(
                "the limit on open files allows {sessions} sessions, fewer than max_connections"
            );
        }
    }

    fn publish(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        for worker in &self.workers {
            worker.publish(self.state.borrow().clone());
        }
    }

    fn serve_admin(&self, listener: Listener) {
        let health = Arc::new(Health::new(
            self.state.subscribe(),
            self.slots.clone(),
            Arc::clone(&self.watch),
        ));
        let admin = Admin::new(Arc::clone(&self.monitor), move || {
            Arc::clone(&health).check()
        });
        let limit = self.shares.admin;
        tokio::spawn(async move {
            let socket_limit = SocketLimit::default();
            loop {
                let (socket, peer) = listener.accept().await;
                let room = socket_limit.admit(limit).await;
                let admin = Arc::clone(&admin);
                let socket_limit = socket_limit.clone();
                tokio::spawn(async move {
                    admin
                        .serve(socket, peer.ip(), socket_limit.dismissal())
                        .await;
                    drop(room);
                });
            }
        });
    }

    async fn serve_clients(&self, listener: Listener) {
        loop {
            let (socket, address) = listener.accept().await;
            self.dispatch(socket, address).await;
        }
    }

    /// Turns a connection away, or gives it to the least busy worker once there is room.
    async fn dispatch(&self, socket: TcpStream, address: SocketAddr) {
        self.monitor.connection_accepted();
        let Ok(mut socket) = socket.into_std() else {
            return;
        };
        if let Err(failure) = admission::check_peer(&self.settings(), address.ip()) {
            let _ = socket.write(&failure.record(&self.monitor, address));
            return;
        }
        let room = self.socket_limit.admit(self.max_sockets()).await;
        if let Some(worker) = self.workers.iter().min_by_key(|worker| worker.load()) {
            worker.adopt(Accepted {
                socket,
                address,
                room,
                shares: self.shares,
            });
        }
    }

    /// A reload may have lowered `max_connections` below the sessions that are open.
    fn max_sockets(&self) -> usize {
        let sessions = self
            .settings()
            .options
            .max_connections
            .get()
            .max(self.slots.taken());
        let wanted = sessions.saturating_mul(2).saturating_add(SPARE_SOCKETS);
        wanted.min(self.shares.clients)
    }

    fn reload_failed(&self, error: &anyhow::Error) {
        self.monitor.reload_failed();
        // The log may have been rotated, whatever is wrong with the config.
        let _ = self.monitor.reopen_audit_log(&self.settings().audit_log());
        tracing::error!("reload failed, keeping the old settings: {error:#}");
    }

    fn replace_settings(&self, mut settings: Settings) -> Result<()> {
        self.monitor.reopen_audit_log(&settings.audit_log())?;
        self.watch_and_notify(&settings)?;
        let overview = overview(&settings);
        self.monitor.reloaded(overview.clone());
        let fixed = self.settings().fixed.clone();
        if settings.fixed != fixed {
            tracing::warn!(
                "listen, admin_listen, threads and max_buffered_size change only with a restart"
            );
            settings.fixed = fixed;
        }
        log_warnings(&settings);
        self.publish(|state| state.settings = Arc::new(settings));
        tracing::info!("reloaded; now {overview}");
        self.warn_of_shortage();
        Ok(())
    }

    async fn drain(&self) {
        let time = self.settings().options.drain_timeout;
        tracing::info!(
            "shutting down; open transactions have {} to finish",
            humantime::format_duration(time)
        );
        self.publish(|state| state.phase = Phase::Waiting);
        let _ = timeout(time, self.drain.no_early_session()).await;
        self.publish(|state| state.phase = Phase::Draining);
        tracing::info!("taking no more logins, and closing each session once it is idle");
        let _ = timeout(time, self.drain.no_late_session()).await;
    }

    /// Has each connection end its work, and waits for the last to close.
    async fn close(&self) {
        self.publish(|state| state.phase = Phase::Closing);
        let _ = timeout(CLOSING_TIME, self.slots.fewer_than(1)).await;
        let all_closed = async {
            for worker in &self.workers {
                worker.emptied().await;
            }
        };
        let _ = timeout(PARTING_TIME, all_closed).await;
        let sessions = self.slots.taken();
        if sessions > 0 {
            tracing::warn!(sessions, "closing sessions whose work may still commit");
        }
    }
}
