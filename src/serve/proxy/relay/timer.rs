//! A relay's one timer. It holds no memory while nothing is waited for.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};
use tokio::time::{Sleep, sleep};

/// What is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// The rest of the client's frame with this number.
    Frame(u64),
    /// More from the server, for a client that has stopped sending.
    LastWords,
    /// The server, to finish the client's statements before the frame with this number.
    Statements(Option<u64>),
    /// The server, to answer the guard about the frame with this number.
    Answer(Option<u64>),
}

#[derive(Default)]
pub(super) struct Timer(Option<Running>);

struct Running {
    wait: Wait,
    sleep: Pin<Box<Sleep>>,
}

impl Timer {
    /// Ready once `wait` has lasted for `limit`. Another wait starts the clock anew.
    pub(super) fn poll(&mut self, cx: &mut Context, wait: Wait, limit: Duration) -> Poll<()> {
        self.0.take_if(|running| running.wait != wait);
        let running = self.0.get_or_insert_with(|| Running {
            wait,
            sleep: Box::pin(sleep(limit)),
        });
        running.sleep.as_mut().poll(cx)
    }

    pub(super) fn stop(&mut self) {
        self.0 = None;
    }
}
