//! The thread that relays a worker's sessions. It waits on their sockets with mio, and calls the
//! session of each one that is ready. As tasks of tokio's, they spent more on being woken than on
//! their work.
//!
//! A write runs much of the kernel and often yields the core to the process that it wakes, which
//! leaves the caches cold. So when several sockets are ready, all are read before any is written.

use super::{
    Buffers,
    peer::{Peer, Sending},
    session::{self, Judged, Parting, Request, Session},
};
use crate::serve::{
    monitor::Cause,
    proxy::{failure::Failure, state::State},
};
use mio::{Events, Token, Waker};
use slab::Slab;
use std::{
    collections::BTreeSet,
    io, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    task::Poll,
    time::{Duration, Instant},
};
use tokio::sync::watch;

/// A session's sockets have the tokens `2 * key + CLIENT` and `2 * key + SERVER`.
const CLIENT: usize = 0;
const SERVER: usize = 1;
const MAIL: Token = Token(usize::MAX);

const EVENTS_AT_ONCE: usize = 256;

/// How other threads reach a reactor.
#[derive(Clone)]
pub(in crate::serve::proxy) struct Mailbox {
    sender: mpsc::Sender<Mail>,
    state: watch::Sender<State>,
    waker: Arc<Waker>,
}

enum Mail {
    Session(Box<Session>),
    /// `None` if the thread that judged has panicked.
    Judged(usize, Option<Judged>),
}

impl Mailbox {
    pub(in crate::serve::proxy) fn adopt(&self, session: Session) {
        self.send(Mail::Session(Box::new(session)));
    }

    pub(in crate::serve::proxy) fn publish(&self, state: State) {
        self.state.send_replace(state);
        let _ = self.waker.wake();
    }

    /// The reactor runs as long as the process.
    fn send(&self, mail: Mail) {
        let _ = self.sender.send(mail);
        let _ = self.waker.wake();
    }
}

pub(in crate::serve::proxy) struct Reactor {
    poller: mio::Poll,
    mail: mpsc::Receiver<Mail>,
    mailbox: Mailbox,
    /// A copy of the latest in `published`.
    state: State,
    published: watch::Receiver<State>,
    buffers: Buffers,
    entries: Slab<Entry>,
    /// The keys of those that have had their turn, and have more to do.
    unfinished: BTreeSet<usize>,
    deadlines: BTreeSet<(Instant, usize)>,
}

struct Entry {
    stage: Stage,
    /// As it stands in [`Reactor::deadlines`].
    deadline: Option<Instant>,
}

enum Stage {
    Relaying(Box<Session>),
    Parting(Box<Parting>),
    Closed,
}

impl Stage {
    #[inline]
    fn peer(&mut self, side: usize) -> Option<&mut Peer> {
        match (self, side) {
            (Self::Relaying(session), CLIENT) => Some(&mut session.relay.client),
            (Self::Relaying(session), _) => Some(&mut session.relay.server),
            (Self::Parting(parting), CLIENT) => Some(&mut parting.client),
            (Self::Parting(_) | Self::Closed, _) => None,
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Relaying(session) => session.deadline(),
            Self::Parting(parting) => Some(parting.deadline),
            Self::Closed => None,
        }
    }
}

impl Reactor {
    pub(in crate::serve::proxy) fn new(state: State) -> io::Result<Self> {
        let poller = mio::Poll::new()?;
        let (sender, mail) = mpsc::channel();
        let waker = Arc::new(Waker::new(poller.registry(), MAIL)?);
        let (publisher, published) = watch::channel(state.clone());
        Ok(Self {
            poller,
            mail,
            mailbox: Mailbox {
                sender,
                state: publisher,
                waker,
            },
            state,
            published,
            buffers: Buffers::new(),
            entries: Slab::new(),
            unfinished: BTreeSet::new(),
            deadlines: BTreeSet::new(),
        })
    }

    pub(in crate::serve::proxy) fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    /// Needs the context of a tokio runtime, for cancel requests and costly messages.
    pub(in crate::serve::proxy) fn run(mut self) -> ! {
        let mut events = Events::with_capacity(EVENTS_AT_ONCE);
        let mut keys = Vec::new();
        loop {
            let timeout = self.timeout();
            // It fails only when a signal interrupts it, and then has no events.
            let _ = self.poller.poll(&mut events, timeout);
            let mut has_mail = false;
            for event in &events {
                let Token(token) = event.token();
                has_mail |= event.token() == MAIL;
                let entry = self.entries.get_mut(token / 2);
                if let Some(peer) = entry.and_then(|entry| entry.stage.peer(token % 2)) {
                    peer.stream.note(event);
                    keys.push(token / 2);
                }
            }
            // The first is read last, and so its write has nothing to wait for.
            let read_ahead = 1..keys.len();
            if timeout.is_some() {
                self.add_the_waiting(&mut keys);
            }
            let read_ahead = keys.get(read_ahead).unwrap_or_default();
            for (keys, sending) in [(read_ahead, Sending::Later), (&keys, Sending::Now)] {
                for &key in keys {
                    self.advance(key, sending);
                }
            }
            keys.clear();
            // Only now, since a new session may get the key of one that these events were for.
            if has_mail {
                self.read_mail();
            }
        }
    }

    fn timeout(&self) -> Option<Duration> {
        if !self.unfinished.is_empty() {
            return Some(Duration::ZERO);
        }
        let (deadline, _) = self.deadlines.first()?;
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    #[cold]
    fn add_the_waiting(&mut self, keys: &mut Vec<usize>) {
        let due = self.deadlines.range(..=(Instant::now(), usize::MAX));
        self.unfinished.extend(due.map(|(_, key)| key));
        keys.extend(mem::take(&mut self.unfinished));
    }

    #[cold]
    fn read_mail(&mut self) {
        self.follow_state();
        while let Ok(mail) = self.mail.try_recv() {
            match mail {
                Mail::Session(session) => self.adopt(session),
                Mail::Judged(key, judged) => self.resume(key, judged),
            }
        }
    }

    /// Comes before each turn, so that a statement sent after a reload is judged by it.
    #[inline]
    fn follow_state(&mut self) {
        if matches!(self.published.has_changed(), Ok(true)) {
            self.take_state();
        }
    }

    #[cold]
    fn take_state(&mut self) {
        self.state = self.published.borrow_and_update().clone();
        for (key, entry) in &mut self.entries {
            if let Stage::Relaying(session) = &mut entry.stage {
                session.reload(&self.state);
                self.unfinished.insert(key);
            }
        }
    }

    fn adopt(&mut self, mut session: Box<Session>) {
        let key = self.entries.vacant_key();
        let relay = &session.relay;
        for (peer, side) in [(&relay.client, CLIENT), (&relay.server, SERVER)] {
            let token = Token(2 * key + side);
            if let Err(error) = peer.stream.register(self.poller.registry(), token) {
                return tracing::warn!("cannot relay a connection: {error}");
            }
        }
        session.reload(&self.state);
        self.entries.insert(Entry {
            stage: Stage::Relaying(session),
            deadline: None,
        });
        self.unfinished.insert(key);
    }

    fn resume(&mut self, key: usize, judged: Option<Judged>) {
        self.attend(key, |reactor| {
            let stage = reactor.entries.get_mut(key).map(|entry| &mut entry.stage);
            match (stage, judged) {
                (Some(Stage::Relaying(session)), Some(judged)) => {
                    session.resume(judged, &reactor.state);
                    reactor.unfinished.insert(key);
                }
                _ => reactor.grant(key, Request::End(Some(Failure::Silent(Cause::Protocol)))),
            }
        });
    }

    /// Gives one client its turn. It is inlined for the reason that `net::bare` gives.
    #[inline(always)]
    fn advance(&mut self, key: usize, sending: Sending) {
        self.follow_state();
        self.attend(
            key,
            #[inline(always)]
            |reactor| {
                let request = match reactor.entries.get_mut(key).map(|entry| &mut entry.stage) {
                    Some(Stage::Relaying(session)) => {
                        session.poll(&reactor.state, &mut reactor.buffers, sending)
                    }
                    Some(Stage::Parting(parting)) => parting.poll(&mut reactor.buffers.input),
                    Some(Stage::Closed) | None => Poll::Pending,
                };
                if let Poll::Ready(request) = request {
                    reactor.grant(key, request);
                }
            },
        );
    }

    /// Does some work for one client, and then brings its entry up to date. A panic costs that
    /// client its connection, and no other.
    #[inline(always)]
    fn attend(&mut self, key: usize, work: impl FnOnce(&mut Self)) {
        let work = AssertUnwindSafe(
            #[inline(always)]
            || work(self),
        );
        let has_panicked = catch_unwind(work).is_err();
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        if has_panicked {
            entry.stage = Stage::Closed;
            self.buffers.output.clear();
        }
        let deadline = entry.stage.deadline();
        if deadline != entry.deadline {
            if let Some(earlier) = mem::replace(&mut entry.deadline, deadline) {
                self.deadlines.remove(&(earlier, key));
            }
            self.deadlines.extend(deadline.zip(Some(key)));
        }
        if matches!(entry.stage, Stage::Closed) {
            self.entries.remove(key);
        }
    }

    #[cold]
    fn grant(&mut self, key: usize, request: Request) {
        match request {
            Request::AnotherTurn => {
                self.unfinished.insert(key);
            }
            Request::Judge(connection) => {
                let mailbox = self.mailbox();
                let judging = tokio::task::spawn_blocking(|| session::judge(connection));
                tokio::spawn(async move { mailbox.send(Mail::Judged(key, judging.await.ok())) });
            }
            Request::End(failure) => {
                let Some(Entry { stage, .. }) = self.entries.get_mut(key) else {
                    return;
                };
                match mem::replace(stage, Stage::Closed) {
                    Stage::Relaying(session) => {
                        *stage = Stage::Parting(Box::new(session.end(failure)));
                        self.unfinished.insert(key);
                    }
                    Stage::Parting(_) | Stage::Closed => {}
                }
            }
        }
    }
}
