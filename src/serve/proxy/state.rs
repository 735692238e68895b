//! What a connection is given by the process around it.

use super::{Settings, drain::Drain, slots::Slots, socket_limit::SocketLimit};
use crate::{
    protocol::Budget,
    serve::monitor::{Monitor, Traffic},
};
use std::sync::Arc;

/// In the order of a shutdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// Readiness fails, and all is served as usual until each session has been idle once.
    Waiting,
    /// Each session closes once it is idle, or is cut off if it never was. New connections can
    /// only cancel.
    Draining,
    /// The time to drain is up, and what still runs is cancelled.
    Closing,
}

/// What signals change. Connections watch it.
#[derive(Clone)]
pub(super) struct State {
    pub settings: Arc<Settings>,
    pub phase: Phase,
}

/// What a worker's connections have in common.
pub(super) struct Shared {
    pub monitor: Arc<Monitor>,
    /// This worker's own; the rest is the whole process's.
    pub traffic: Arc<Traffic>,
    pub budget: Arc<Budget>,
    pub slots: Slots,
    pub drain: Drain,
    pub socket_limit: SocketLimit,
}
