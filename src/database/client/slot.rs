//! One of the server's `max_connections`, which is free only when the backend has ended.
//!
//! A backend that waits for a lock does not notice that its client has gone. If it waits during
//! the login, as for `pg_class`, no timeout is in force yet and it has no key to be cancelled by.

use crate::net::stream::Stream;
use socket2::Socket;
use std::{cell::Cell, net::Shutdown, rc::Rc, time::Duration};
use tokio::{io, net::UnixStream, task, time};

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
    async fn vacate(self) {
        if let Some(socket) = self.0.into_inner() {
            let _ = drain(socket).await;
        }
    }
}

/// The backends that were waited for in vain, and have still not ended.
///
/// A frozen server that another has replaced never closes anything, and looks the same as a locked
/// one. So a wait has an end, but each straggler doubles it, and they stay few.
#[derive(Clone, Default)]
pub(crate) struct Stragglers(Rc<Cell<u32>>);

impl Stragglers {
    pub(crate) async fn wait_for(&self, slot: Slot, shortest: Duration) {
        let wait = shortest.saturating_mul(2_u32.saturating_pow(self.0.get()));
        let mut vacating = Box::pin(slot.vacate());
        if time::timeout(wait, &mut vacating).await.is_err() {
            let count = Rc::clone(&self.0);
            count.update(|it| it + 1);
            task::spawn_local(async move {
                vacating.await;
                count.update(|it| it - 1);
            });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_peer_that_does_not_close_is_given_up_on_and_counts_until_it_does() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let slot = Slot::default();
        slot.occupy(&(Box::new(ours) as Stream)).unwrap();
        let stragglers = Stragglers::default();
        let tasks = task::LocalSet::new();
        let waiting = stragglers.wait_for(slot, Duration::from_millis(1));
        tasks.run_until(waiting).await;
        assert_eq!(stragglers.0.get(), 1);
        drop(theirs);
        tasks.await;
        assert_eq!(stragglers.0.get(), 0);
    }
}
