//! Two threads. On one, a tokio runtime takes connections through their login. The other, a
//! [`Reactor`], then relays each to its end, so a message wakes no other thread and shares no
//! counter.

use super::{
    client::{self, Accepted},
    relay::{Mailbox, Reactor},
    state::{Shared, State},
};
use std::{io, sync::Arc, thread};
use tokio::{runtime, sync::watch};

pub(super) struct Worker {
    /// Each of its connections holds one receiver.
    state: watch::Sender<State>,
    runtime: runtime::Handle,
    relays: Mailbox,
    shared: Arc<Shared>,
}

impl Worker {
    pub(super) fn start(state: State, shared: Shared) -> io::Result<Self> {
        // The runtime's own threads are those that judge large messages.
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("judge")
            .build()?;
        let reactor = Reactor::new(state.clone())?;
        let worker = Self {
            state: watch::Sender::new(state),
            runtime: runtime.handle().clone(),
            relays: reactor.mailbox(),
            shared: Arc::new(shared),
        };
        let context = worker.runtime.clone();
        thread::Builder::new().name("relay".into()).spawn(move || {
            let _context = context.enter();
            reactor.run()
        })?;
        thread::Builder::new()
            .name("login".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(worker)
    }

    pub(super) fn adopt(&self, accepted: Accepted) {
        let state = self.state.subscribe();
        let shared = Arc::clone(&self.shared);
        let relays = self.relays.clone();
        self.runtime
            .spawn(client::serve(accepted, state, shared, relays));
    }

    /// How many connections it has, logged in or not.
    pub(super) fn load(&self) -> usize {
        self.state.receiver_count()
    }

    /// The reactor hears first, so that it never adopts a session from a later state.
    pub(super) fn publish(&self, state: State) {
        self.relays.publish(state.clone());
        self.state.send_replace(state);
    }

    /// Waits until its last connection has closed.
    pub(super) async fn emptied(&self) {
        self.state.closed().await;
    }
}
