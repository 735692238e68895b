//! The task that takes one client through its handshake and login, and hands it to the relay.

use super::{
    Settings,
    descriptors::Shares,
    failure::Failure,
    handshake::{Handshake, Request},
    login::{self, LoggedIn},
    newcomer::Newcomer,
    relay::{Mailbox, Place, Relay, Session},
    slots::Slot,
    state::{Phase, Shared, State},
};
use crate::net::stream::{self, Wire};
use crate::{
    protocol::Connection,
    serve::monitor::{Cause, Client},
};
use std::{net::SocketAddr, sync::Arc};
use tokio::{net::TcpStream, sync::watch, time::timeout};

/// A socket that the supervisor has found room for.
pub(super) struct Accepted {
    pub socket: std::net::TcpStream,
    pub address: SocketAddr,
    /// Its share of the listener's sockets.
    pub room: Slot,
    pub shares: Shares,
}

/// A client that has logged in.
struct Opened {
    relay: Relay,
    connection: Box<Connection>,
    slot: Slot,
}

pub(super) async fn serve(
    accepted: Accepted,
    mut state: watch::Receiver<State>,
    shared: Arc<Shared>,
    relays: Mailbox,
) {
    let Accepted {
        socket,
        address,
        room,
        shares,
    } = accepted;
    let Some(opened) = open(socket, address, shares, &mut state, &shared).await else {
        return;
    };
    // Taken while the state is borrowed, so that a shutdown cannot begin in between.
    let ticket = shared.drain.ticket(state.borrow().phase);
    let place = Place {
        _room: room,
        _state: state,
    };
    relays.adopt(Session::new(
        opened.relay,
        opened.connection,
        ticket,
        opened.slot,
        place,
    ));
}

/// `None` if no session came of it, and the socket has been closed.
async fn open(
    socket: std::net::TcpStream,
    address: SocketAddr,
    shares: Shares,
    state: &mut watch::Receiver<State>,
    shared: &Arc<Shared>,
) -> Option<Opened> {
    let settings = Arc::clone(&state.borrow().settings);
    let socket = TcpStream::from_std(socket).ok()?;
    settings.tcp.apply(&socket).ok()?;
    let mut client = Newcomer::new(Wire::new(socket), address);
    let greeting = greet(&mut client, &settings, shares, state, shared);
    let outcome = timeout(settings.options.auth_timeout, greeting).await;
    let last_words = match outcome.unwrap_or_else(|_| Err(Failure::auth_timeout())) {
        Ok(Greeted::Session(logged_in)) => {
            return Opened::new(client, *logged_in, settings, shared);
        }
        Ok(Greeted::Done) => Vec::new(),
        Ok(Greeted::Dismissed) => {
            shared.monitor.connection_failed(Cause::Limit);
            return None;
        }
        Ok(Greeted::TooLate) => {
            shared.monitor.connection_failed(Cause::Shutdown);
            tokio::select! {
                () = reached(state, Phase::Closing) => {}
                () = shared.socket_limit.dismissal() => {}
            }
            return None;
        }
        Err(failure) => failure.record(&shared.monitor, client.address),
    };
    tokio::select! {
        () = stream::close(client.wire.stream, &last_words) => {}
        () = shared.socket_limit.dismissal() => {}
    }
    None
}

enum Greeted {
    Session(Box<LoggedIn>),
    /// The client asked for no session.
    Done,
    /// The client had not said what it wants when its room was needed.
    Dismissed,
    /// The guard takes no more logins. The client is left waiting and told nothing, so that it
    /// tries again when the next process is about to listen. Postgres would answer 57P03, on which
    /// Supavisor stops its whole pool, open transactions included.
    TooLate,
}

async fn greet(
    client: &mut Newcomer,
    settings: &Settings,
    shares: Shares,
    state: &mut watch::Receiver<State>,
    shared: &Shared,
) -> Result<Greeted, Failure> {
    let request = tokio::select! {
        biased;
        request = Handshake::new(client, settings).run() => request?,
        () = shared.socket_limit.dismissal() => return Ok(Greeted::Dismissed),
        () = reached(state, Phase::Closing) => return Ok(Greeted::TooLate),
    };
    match request {
        Request::Nothing => Ok(Greeted::Done),
        Request::Cancel { packet } => {
            login::cancel(client.address.ip(), &packet, settings).await?;
            Ok(Greeted::Done)
        }
        Request::Session { startup, packet } => {
            let login = login::log_in(client, *startup, &packet, settings, &shared.slots, shares);
            tokio::select! {
                biased;
                () = reached(state, Phase::Draining) => Ok(Greeted::TooLate),
                logged_in = login => Ok(Greeted::Session(Box::new(logged_in?))),
            }
        }
    }
}

async fn reached(state: &mut watch::Receiver<State>, phase: Phase) {
    let _ = state.wait_for(|state| state.phase >= phase).await;
}

impl Opened {
    fn new(
        client: Newcomer,
        logged_in: LoggedIn,
        settings: Arc<Settings>,
        shared: &Arc<Shared>,
    ) -> Option<Self> {
        let startup = logged_in.startup;
        let nonce = getrandom::u64().ok()?;
        let connection = Connection::new(
            settings.rules.clone(),
            Arc::clone(&shared.budget),
            logged_in.login,
            startup.replication,
            nonce,
        );
        let who = Client {
            role: startup.user,
            database: startup.database,
            address: client.address,
        };
        let relay = Relay::new(
            client.wire,
            logged_in.server,
            who,
            settings,
            Arc::clone(shared),
        );
        let relay = relay.inspect_err(|error| tracing::warn!("cannot relay a connection: {error}"));
        Some(Self {
            relay: relay.ok()?,
            connection: Box::new(connection),
            slot: logged_in.slot,
        })
    }
}
