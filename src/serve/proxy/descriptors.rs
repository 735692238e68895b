//! Shares out the process's file descriptors, so that no crowd can take the last of them from a
//! health check or a cancel request.

use rustix::process::{Resource, getrlimit, setrlimit};
use std::{
    io,
    os::fd::{AsFd, AsRawFd},
};

/// For what is opened now and then: the watch's looks, the health probe, name look-ups, the files
/// of a reload, and a connection that waits at each listener.
const OCCASIONAL: usize = 12;

/// What is set aside for one purpose is this fraction of all, within the bounds below.
const RESERVE_DIVISOR: usize = 32;
const MIN_RESERVE: usize = 2;
const MAX_RESERVE: usize = 256;

/// The usual soft limit is only 1,024.
pub(super) fn raise_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}

/// How many connections of each kind the descriptors suffice for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shares {
    pub admin: usize,
    /// Each has a second descriptor, for the server.
    pub clients: usize,
    /// Of the clients. The rest are room for cancel requests, and for saying that it is full.
    pub sessions: usize,
}

impl Shares {
    /// Of the descriptors that are not open now.
    pub(super) fn of_unused() -> io::Result<Self> {
        // A new descriptor gets the lowest number that is free.
        let in_use = io::stderr().as_fd().try_clone_to_owned()?.as_raw_fd();
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let unused = limit.saturating_sub(in_use.unsigned_abs().into());
        Ok(Self::of(usize::try_from(unused).unwrap_or(usize::MAX)))
    }

    fn of(unused: usize) -> Self {
        let shared = unused.saturating_sub(OCCASIONAL);
        let reserve = (shared / RESERVE_DIVISOR).clamp(MIN_RESERVE, MAX_RESERVE);
        let pairs = shared.saturating_sub(reserve) / 2;
        let sessions = pairs.saturating_sub(reserve).max(1);
        Self {
            admin: reserve,
            clients: sessions + reserve,
            sessions,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_fit_and_leave_room_beside_the_sessions() {
        for unused in [20, 21, 100, 1000, 65_536, usize::MAX] {
            let shares = Shares::of(unused);
            assert!(shares.admin + 2 * shares.clients <= unused - OCCASIONAL);
            assert!(shares.clients >= shares.sessions + MIN_RESERVE);
        }
        assert_eq!(Shares::of(1000).sessions, 449);
    }
}
