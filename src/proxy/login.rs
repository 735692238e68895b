//! Takes a newcomer's request to the server: a cancel request, or a login, whose authentication
//! exchange is relayed until the server accepts or rejects it.

use super::{
    Settings, admission,
    failure::Failure,
    newcomer::Newcomer,
    slots::{Slot, Slots},
    stream::Wire,
    upstream::Started,
};
use crate::{
    monitor::Cause,
    protocol::{
        auth::{Channel, Credentials, Exchange, Step},
        startup::Startup,
    },
};
use std::net::IpAddr;

pub(super) struct LoggedIn {
    pub server: Wire,
    pub startup: Startup,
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
) -> Result<LoggedIn, Failure> {
    admission::check_startup(settings, client, &startup)?;
    let slot = slots
        .take(settings.max_connections)
        .ok_or_else(Failure::too_many)?;
    let server = authenticate(client, packet, settings).await?;
    Ok(LoggedIn {
        server,
        startup,
        slot,
    })
}

/// Returns the connection to the server, once the client has been sent its AuthenticationOk.
async fn authenticate(
    client: &mut Newcomer,
    packet: &[u8],
    settings: &Settings,
) -> Result<Wire, Failure> {
    let unreachable = |error| Failure::unreachable(settings.upstream.address(), error);
    let Started {
        mut server,
        reply: mut frame,
    } = settings.upstream.start(packet).await.map_err(unreachable)?;
    let channel = Channel::between(client.certificate.as_deref(), server.certificate.as_deref());
    let mut exchange = Exchange::new(channel);
    loop {
        let step = exchange.server_frame(&mut frame)?;
        if step == Step::Accepted(Credentials::NotAsked) {
            admission::check_passwordless(settings, client.address.ip())?;
        }
        client.wire.send(&frame).await?;
        match step {
            Step::Accepted(_) => return Ok(server.wire),
            Step::Rejected => return Err(Failure::Silent(Cause::Authentication)),
            Step::Relay => {}
            Step::Challenge => {
                let response = client.wire.frame().await?;
                exchange.client_frame(&response)?;
                server.wire.send(&response).await.map_err(unreachable)?;
            }
        }
        frame = server.wire.frame().await.map_err(unreachable)?;
    }
}
