//! One of the server's `max_connections`, which is free only when the backend has ended.
//!
//! A backend that waits for a lock does not notice that its client has gone. If it waits during
//! the login, as for `pg_class`, no timeout is in force yet and it has no key to be cancelled by.

use crate::net::stream::Stream;
use socket2::Socket;
use std::{cell::Cell, net::Shutdown, time::Duration};
use tokio::{io, net::UnixStream};

/// Keeps the socket of the latest login open, to see the server close it.
#[derive(Default)]
pub(crate) struct Slot(Cell<Option<Socket>>);

impl Slot {
    pub(super) fn occupy(&self, stream: &Stream) -> io::Result<()> {
        let copy = stream.descriptor().map(|it| it.try_clone_to_owned());
        self.0.set(copy.transpose()?.map(Socket::from));
        Ok(())
    }

    /// Closes this end, and waits until the server has closed its own or is out of reach.
    pub(crate) async fn vacate(self) {
        if let Some(socket) = self.0.into_inner() {
            let _ = drain(socket).await;
        }
    }
}

async fn drain(socket: Socket) -> io::Result<()> {
    // A host that has vanished would otherwise be waited for a quarter of an hour.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_user_timeout(Some(Duration::from_secs(30)));
    socket.shutdown(Shutdown::Write)?;
    // Reading is the same for every kind of stream socket.
    let mut stream = UnixStream::from_std(socket.into())?;
    io::copy(&mut stream, &mut io::sink()).await?;
    Ok(())
}
