//! A relay's timer. It reads no clock while nothing is waited for.

use std::{
    task::Poll,
    time::{Duration, Instant},
};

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
    /// `None` if no clock reaches that far.
    deadline: Option<Instant>,
}

impl Timer {
    /// Ready once `wait` has lasted for `limit`. Another wait starts the clock anew.
    pub(super) fn poll(&mut self, wait: Wait, limit: Duration) -> Poll<()> {
        let now = Instant::now();
        self.0.take_if(|running| running.wait != wait);
        self.0.get_or_insert(Running {
            wait,
            deadline: now.checked_add(limit),
        });
        match self.deadline() {
            Some(deadline) if deadline <= now => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }

    /// When to poll again.
    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.as_ref()?.deadline
    }

    #[inline]
    pub(super) fn stop(&mut self) {
        self.0 = None;
    }
}
