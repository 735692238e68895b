//! Takes a newcomer's request to the server: a cancel request, or a login, whose authentication
//! exchange is relayed until the server accepts or rejects it.

use super::{
    Settings, admission,
    descriptors::Shares,
    failure::Failure,
    newcomer::Newcomer,
    slots::{Slot, Slots},
};
use crate::{
    net::{
        Started,
        stream::{self, Wire},
    },
    policy::{Login, backstop::MARKER},
    protocol::{
        auth::{Channel, Credentials, Exchange, Step},
        startup::{self, Startup},
    },
    serve::monitor::Cause,
};
use std::net::IpAddr;

pub(super) struct LoggedIn {
    pub server: Wire,
    pub startup: Startup,
    pub login: Login,
    pub slot: Slot,
}

/// `tls_required` does not apply: libpq before 17 cancels in plain text even where the session
/// uses TLS.
pub(super) async fn cancel(
    client: IpAddr,
    packet: &[u8],
    settings: &Settings,
) -> Result<(), Failure> {
    admission::check_network(settings, client)?;
    let upstream = &settings.upstream;
    let outcome = upstream.cancel(packet).await;
    outcome.map_err(|error| Failure::unreachable(upstream.address(), error))
}

pub(super) async fn log_in(
    client: &mut Newcomer,
    startup: Startup,
    packet: &[u8],
    settings: &Settings,
    slots: &Slots,
    shares: Shares,
) -> Result<LoggedIn, Failure> {
    let login = Login {
        role: startup.user,
        database: startup.database,
        address: client.address.ip(),
    };
    let marker = settings.rules.marker(login);
    admission::check_startup(settings, client, &startup, &marker)?;
    let slot = take_slot(slots, settings, shares)?;
    let started = start(packet, &marker, settings).await?;
    let Started { mut server, reply } = started;
    if let Err(failure) = authenticate(client, &mut server, reply, settings).await {
        // psql leaves like this to prompt for a password. Postgres logs it unless TLS is ended.
        tokio::spawn(stream::close(server.stream, &[]));
        return Err(failure);
    }
    Ok(LoggedIn {
        server,
        startup,
        login,
        slot,
    })
}

fn take_slot(slots: &Slots, settings: &Settings, shares: Shares) -> Result<Slot, Failure> {
    if shares.sessions < settings.options.max_connections.get() {
        let slot = slots.take(shares.sessions);
        return slot.ok_or_else(Failure::out_of_descriptors);
    }
    let slot = slots.take(settings.options.max_connections.get());
    slot.ok_or_else(Failure::too_many)
}

/// Sends the client's packet with the marker, or without it if a pooler rejects that. The
/// connection finds out for itself whether the marker has arrived.
async fn start(packet: &[u8], marker: &str, settings: &Settings) -> Result<Started, Failure> {
    let upstream = &settings.upstream;
    let unreachable = |error| Failure::unreachable(upstream.address(), error);
    let marked = startup::with_parameter(packet, MARKER, marker)?;
    let started = upstream.start(&marked).await.map_err(unreachable)?;
    if !started.rejects_parameter(MARKER) {
        return Ok(started);
    }
    drop(started);
    upstream.start(packet).await.map_err(unreachable)
}

/// Returns once the client has been sent its AuthenticationOk.
async fn authenticate(
    client: &mut Newcomer,
    server: &mut Wire,
    mut frame: Vec<u8>,
    settings: &Settings,
) -> Result<(), Failure> {
    let unreachable = |error| Failure::unreachable(settings.upstream.address(), error);
    let certificate = server.stream.server_certificate().map(AsRef::as_ref);
    let channel = Channel::between(client.certificate.as_deref(), certificate);
    let mut exchange = Exchange::new(channel);
    loop {
        let step = exchange.server_frame(&mut frame)?;
        if step == Step::Accepted(Credentials::NotAsked) {
            admission::check_passwordless(settings, client.address.ip())?;
        }
        client.wire.send(&frame).await?;
        match step {
            Step::Accepted(_) => return Ok(()),
            Step::Rejected => return Err(Failure::Silent(Cause::Authentication)),
            Step::Relay => {}
            Step::Challenge => {
                let response = client.wire.frame().await?;
                exchange.client_frame(&response)?;
                server.send(&response).await.map_err(unreachable)?;
            }
        }
        frame = server.frame().await.map_err(unreachable)?;
    }
}
