//! Opens TCP connections, and sets the options by which the kernel notices a peer that has gone.

use socket2::{SockRef, TcpKeepalive};
use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};
use tokio::{
    net::{TcpStream, lookup_host},
    task::JoinSet,
    time::sleep,
};

/// How long an address has to itself before the next is tried too. RFC 8305 recommends this value.
const HEAD_START: Duration = Duration::from_millis(250);

/// What is set on every TCP socket, toward clients and toward Postgres.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TcpOptions {
    /// Idle time before the first keepalive probe.
    pub keepalive: Duration,
    /// How long the peer may take no data, or answer no probe, before the connection is cut.
    pub user_timeout: Option<Duration>,
}

/// The same in the kernel's terms, in which a database URL gives it.
pub(crate) struct SocketOptions {
    pub keepalive: Option<TcpKeepalive>,
    pub user_timeout: Option<Duration>,
}

impl SocketOptions {
    fn apply(&self, socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let socket = SockRef::from(socket);
        #[cfg(target_os = "linux")]
        if self.user_timeout.is_some() {
            socket.set_tcp_user_timeout(self.user_timeout)?;
        }
        match &self.keepalive {
            Some(keepalive) => socket.set_tcp_keepalive(keepalive),
            None => Ok(()),
        }
    }
}

impl From<TcpOptions> for SocketOptions {
    fn from(options: TcpOptions) -> Self {
        let idle = options.idle_time();
        let keepalive = TcpKeepalive::new()
            .with_time(idle)
            .with_interval(idle.min(Duration::from_secs(10)));
        Self {
            keepalive: Some(keepalive),
            user_timeout: options.user_timeout,
        }
    }
}

impl TcpOptions {
    pub(crate) fn apply(self, socket: &TcpStream) -> io::Result<()> {
        SocketOptions::from(self).apply(socket)
    }

    /// Linux cuts an idle connection once the user timeout has passed and a probe is unanswered.
    /// Probes that began later than that would overrun it, and one lost probe would be fatal.
    fn idle_time(self) -> Duration {
        let latest = self.user_timeout.unwrap_or(Duration::MAX) / 2;
        let idle = self.keepalive.min(latest);
        // The kernel takes whole seconds, from 1 to 32,767.
        idle.clamp(Duration::from_secs(1), Duration::from_secs(32_767))
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Connects to the first of the host's addresses that answers.
pub(super) async fn connect(
    host: &str,
    port: u16,
    options: &SocketOptions,
) -> io::Result<TcpStream> {
    let socket = first_to_answer(lookup_host((host, port)).await?).await?;
    options.apply(&socket)?;
    Ok(socket)
}

/// An address that drops packets gives no error for minutes, so the attempts overlap.
async fn first_to_answer(mut addresses: impl Iterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("the host has no address");
    loop {
        if let Some(address) = addresses.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        tokio::select! {
            ended = attempts.join_next() => match ended.transpose()? {
                Some(Ok(socket)) => return Ok(socket),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(HEAD_START) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::{
        net::{TcpListener, TcpSocket},
        time::timeout,
    };

    /// Bound, so that nobody else takes the port. It refuses connections until it listens.
    fn bound() -> TcpSocket {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    }

    /// A listener drops packets while these connections fill its backlog.
    async fn fill(listener: &TcpListener) -> Vec<TcpStream> {
        let address = listener.local_addr().unwrap();
        let mut waiting = Vec::new();
        while let Ok(socket) = timeout(HEAD_START, TcpStream::connect(address)).await {
            waiting.push(socket.unwrap());
        }
        waiting
    }

    #[tokio::test]
    async fn addresses_that_drop_packets_or_refuse_give_way_to_the_next() {
        let full = bound().listen(1).unwrap();
        let _waiting = fill(&full).await;
        let closed = bound();
        let open = bound().listen(8).unwrap();
        let dropping = full.local_addr().unwrap();
        let refusing = closed.local_addr().unwrap();
        let answering = open.local_addr().unwrap();
        for addresses in [
            [dropping, refusing, answering],
            [refusing, dropping, answering],
            [dropping, dropping, answering],
            [answering, dropping, refusing],
        ] {
            let connecting = first_to_answer(addresses.into_iter());
            let socket = timeout(Duration::from_secs(30), connecting).await.unwrap();
            assert_eq!(socket.unwrap().peer_addr().unwrap(), answering);
        }
        let error = first_to_answer([refusing; 2].into_iter())
            .await
            .unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }

    #[test]
    fn probes_begin_within_half_of_the_user_timeout() {
        for (user_timeout, idle) in [(None, 60), (Some(600), 60), (Some(60), 30), (Some(1), 1)] {
            let options = TcpOptions {
                keepalive: Duration::from_secs(60),
                user_timeout: user_timeout.map(Duration::from_secs),
            };
            assert_eq!(options.idle_time().as_secs(), idle);
        }
    }
}
