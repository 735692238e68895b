//! The task that serves one client: handshake, login, relay, and the closing words.

use super::{
    Settings,
    failure::Failure,
    handshake::{Handshake, Request},
    login::{self, LoggedIn},
    newcomer::Newcomer,
    relay::Relay,
    slots::{Slot, Slots},
    state::{Phase, Shared, State},
    stream::{self, Wire},
};
use crate::{monitor::Client, protocol::Connection};
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::{net::TcpStream, sync::watch, time::sleep};

/// How long a login under way, or a cancel request, may go on after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// A client that has logged in.
struct Opened {
    relay: Box<Relay>,
    connection: Box<Connection>,
    slot: Slot,
}

pub(super) async fn serve(
    socket: std::net::TcpStream,
    address: SocketAddr,
    mut state: watch::Receiver<State>,
    shared: Arc<Shared>,
) {
    // Opening and closing are boxed, so that an idle connection keeps none of their memory.
    let opening = Box::pin(open(socket, address, &mut state, &shared));
    let Some(Opened {
        mut relay,
        connection,
        slot,
    }) = opening.await
    else {
        return;
    };
    let failure = relay.run(connection, &mut state).await;
    drop(slot);
    Box::pin(relay.close(failure)).await;
}

/// `None` if no session came of it, and the socket has been closed.
async fn open(
    socket: std::net::TcpStream,
    address: SocketAddr,
    state: &mut watch::Receiver<State>,
    shared: &Arc<Shared>,
) -> Option<Opened> {
    let settings = Arc::clone(&state.borrow().settings);
    let socket = TcpStream::from_std(socket).ok()?;
    settings.tcp.apply(&socket).ok()?;
    let mut client = Newcomer::new(Wire::new(socket), address);
    let outcome = tokio::select! {
        outcome = greet(&mut client, &settings, &shared.slots) => outcome,
        () = sleep(settings.auth_timeout) => Err(Failure::auth_timeout()),
        () = end_of_grace(state) => Err(Failure::shutdown()),
    };
    let last_words = match outcome {
        Ok(Some(logged_in)) => return Opened::new(client, logged_in, &settings, shared),
        Ok(None) => Vec::new(),
        Err(failure) => failure.record(&shared.monitor, client.address),
    };
    stream::close(client.wire.stream, &last_words).await;
    None
}

/// `None` if the client asked for no session.
async fn greet(
    client: &mut Newcomer,
    settings: &Settings,
    slots: &Slots,
) -> Result<Option<LoggedIn>, Failure> {
    match Handshake::new(client, settings).run().await? {
        Request::Nothing => Ok(None),
        Request::Cancel { packet } => {
            login::cancel(client.address.ip(), &packet, settings).await?;
            Ok(None)
        }
        Request::Session { startup, packet } => {
            let logged_in = login::log_in(client, *startup, &packet, settings, slots).await?;
            Ok(Some(logged_in))
        }
    }
}

async fn end_of_grace(state: &mut watch::Receiver<State>) {
    let _ = state.wait_for(|state| state.phase != Phase::Serving).await;
    sleep(GRACE).await;
}

impl Opened {
    fn new(
        client: Newcomer,
        logged_in: LoggedIn,
        settings: &Settings,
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
        let relay = Relay::new(client.wire, logged_in.server, who, Arc::clone(shared));
        Some(Self {
            relay: Box::new(relay),
            connection: Box::new(connection),
            slot: logged_in.slot,
        })
    }
}
