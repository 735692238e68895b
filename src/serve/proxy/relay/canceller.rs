//! Cancels what a session runs on the server, when the guard has no more time to wait for it.

use crate::serve::proxy::Settings;
use std::{sync::Arc, time::Duration};
use tokio::{task::AbortHandle, time::sleep};

/// One request is not enough: it does nothing between two statements, and a pipeline has many.
const INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Canceller {
    /// As at the login, since a reload may name another server.
    settings: Arc<Settings>,
    task: Option<AbortHandle>,
}

impl Canceller {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            task: None,
        }
    }

    pub(super) fn has_started(&self) -> bool {
        self.task.is_some()
    }

    /// Sends the CancelRequest again and again, until it is dropped.
    pub(super) fn start(&mut self, request: Vec<u8>) {
        let settings = Arc::clone(&self.settings);
        let task = tokio::spawn(async move {
            loop {
                let _ = settings.upstream.cancel(&request).await;
                sleep(INTERVAL).await;
            }
        });
        self.task = Some(task.abort_handle());
    }
}

impl Drop for Canceller {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            task.abort();
        }
    }
}
