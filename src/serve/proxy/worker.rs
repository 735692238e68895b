//! A thread with a runtime of its own. A connection stays on one from start to end, so relaying
//! a message wakes no other thread and shares no counter.

use super::{
    client::{self, Accepted},
    state::{Shared, State},
};
use std::{io, sync::Arc};
use tokio::{runtime, sync::watch};

pub(super) struct Worker {
    /// Each of its connections holds one receiver.
    state: watch::Sender<State>,
    runtime: runtime::Handle,
    shared: Arc<Shared>,
}

impl Worker {
    pub(super) fn start(state: State, shared: Shared) -> io::Result<Self> {
        // The runtime's own threads are those that judge large messages.
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("judge")
            .build()?;
        let worker = Self {
            state: watch::Sender::new(state),
            runtime: runtime.handle().clone(),
            shared: Arc::new(shared),
        };
        std::thread::Builder::new()
            .name("relay".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(worker)
    }

    pub(super) fn adopt(&self, accepted: Accepted) {
        let state = self.state.subscribe();
        let shared = Arc::clone(&self.shared);
        self.runtime.spawn(client::serve(accepted, state, shared));
    }

    /// How many connections it has, logged in or not.
    pub(super) fn load(&self) -> usize {
        self.state.receiver_count()
    }

    pub(super) fn publish(&self, state: State) {
        self.state.send_replace(state);
    }

    /// Waits until its last connection has closed.
    pub(super) async fn emptied(&self) {
        self.state.closed().await;
    }
}
