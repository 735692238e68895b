//! One authenticated connection. It routes between its parts, and decides nothing itself.

mod from_client;
mod from_server;

use super::{
    Output, Rules,
    binding::Binding,
    gate::{Gate, View},
    ledger::{Ledger, Pipeline},
    outbox::{Nonce, Outbox},
    prober::Prober,
    refusal::Refusal,
    settings::Settings,
    startup::{self, Replication},
    wire::{Budget, ClientFrames, ServerFrames, message},
};
use crate::{
    policy::Login,
    session::{LiveSession, TransactionState},
    sql::Meter,
};
use std::{sync::Arc, time::Instant};

/// The effort of passing a message on, apart from its bytes and from judging it.
const EFFORT_OF_MESSAGE: usize = 8;
const RELAYED_BYTES_PER_EFFORT: usize = 64;

/// Why [`Connection::frontend`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It took all of the input.
    Consumed,
    /// Call again once the server has sent more.
    AwaitsServer,
    /// Call [`Connection::judge_held`] where blocking does no harm, then call again.
    HoldsCostly,
    /// Call again once other connections have had their turn.
    Yields,
}

pub(crate) struct Connection {
    from_client: ClientFrames,
    from_server: ServerFrames,
    gate: Gate,
    session: LiveSession,
    ledger: Ledger,
    prober: Prober,
    settings: Settings,
    binding: Binding,
    /// A refusal that is taking the rows of a COPY.
    refusal: Option<Box<Refusal>>,
    nonce: Nonce,
    /// The body of BackendKeyData.
    cancel_key: Box<[u8]>,
    is_terminated: bool,
}

impl Connection {
    /// `nonce` is random, and makes the guard's names differ from all of the client's.
    pub(crate) fn new(
        rules: Rules,
        budget: Arc<Budget>,
        login: Login,
        replication: Replication,
        nonce: u64,
    ) -> Self {
        Self {
            from_client: ClientFrames::new(budget),
            from_server: ServerFrames::default(),
            session: LiveSession::new(Arc::clone(&rules.policy), login),
            binding: Binding::new(&rules, login),
            gate: Gate::new(rules),
            ledger: Ledger::default(),
            prober: Prober::new(replication),
            settings: Settings::default(),
            refusal: None,
            nonce: Nonce(nonce),
            cancel_key: Box::default(),
            is_terminated: false,
        }
    }

    pub(crate) fn reload(&mut self, rules: Rules) {
        if !Arc::ptr_eq(&rules.policy, &self.gate.rules().policy) {
            self.session.set_policy(Arc::clone(&rules.policy));
        }
        self.binding.reload(&rules);
        self.gate.set_rules(rules);
    }

    /// Whether a look-up's answer may spare a later one, and so [the time](Self::set_time) matters.
    #[inline]
    pub(crate) fn remembers_names(&self) -> bool {
        self.session.remembers_names()
    }

    /// Tells the time, by which remembered names expire. Call it before [`Self::frontend`] if there
    /// are any, and afterwards if that waits for the server.
    #[inline]
    pub(crate) fn set_time(&mut self, now: Instant) {
        self.session.set_time(now);
    }

    /// No transaction is open, and no message is under way in either direction.
    pub(crate) fn is_idle(&self) -> bool {
        self.ledger.transaction_state() == TransactionState::Idle
            && self.from_client.unfinished().is_none()
            && self.refusal.is_none()
            && self.can_interject()
    }

    /// Whether the client stands between two messages, so that one of the guard's may follow.
    pub(crate) fn can_interject(&self) -> bool {
        self.from_server.is_between_frames()
    }

    /// Whether work of the client's could commit, or has unseen, even if the server got no more.
    pub(crate) fn may_commit(&self) -> bool {
        self.ledger.may_commit()
    }

    /// Whether the client has had the outcome of all that could commit, and can be sent a FATAL.
    pub(crate) fn is_settled(&self) -> bool {
        self.can_interject() && !self.may_commit()
    }

    /// What makes the server send the replies that it keeps for a Sync, when none will come.
    pub(crate) fn last_flush(&self) -> Vec<u8> {
        if self.ledger.pipeline() == Pipeline::Synced || !self.from_client.is_between_frames() {
            return Vec::new();
        }
        message::FLUSH.to_vec()
    }

    pub(crate) fn cancel_request(&self) -> Vec<u8> {
        startup::cancel_request(&self.cancel_key)
    }

    pub(crate) fn is_copying(&self) -> bool {
        self.ledger.is_copying() || self.refusal.is_some()
    }

    /// Whether the client has said goodbye.
    pub(crate) fn is_terminated(&self) -> bool {
        self.is_terminated
    }

    /// The number of the frame that the client has begun and not finished. During COPY it may
    /// take its time: libpq sends whole blocks, and keeps the rest of a frame until it has more.
    pub(crate) fn unfinished_frame(&self) -> Option<u64> {
        self.from_client.unfinished().filter(|_| !self.is_copying())
    }

    #[cfg(test)]
    pub(super) fn remembered(&self) -> usize {
        self.session.remembered()
    }

    pub(crate) fn application_name(&self) -> &str {
        self.settings.application_name()
    }

    #[inline(always)]
    fn with_prober<T>(
        &mut self,
        out: &mut Output,
        act: impl FnOnce(&mut Prober, &mut Outbox) -> T,
    ) -> T {
        let mut outbox = Outbox::new(&mut self.ledger, &mut out.to_server, self.nonce);
        act(&mut self.prober, &mut outbox)
    }

    #[inline]
    fn with_gate<T>(&mut self, meter: &Meter, act: impl FnOnce(&mut Gate, &View) -> T) -> T {
        let view = View {
            session: &self.session,
            ledger: &self.ledger,
            prober: &self.prober,
            settings: &self.settings,
            meter,
            can_interject: self.can_interject(),
        };
        act(&mut self.gate, &view)
    }
}

fn tag_of(frame: &[u8]) -> u8 {
    frame.first().copied().unwrap_or(0)
}
