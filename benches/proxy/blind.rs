//! The least that any proxy can do: one thread, epoll, and one read and one write for each hop.
//! It looks at no byte, and waits for a slow reader, so it is only a yardstick.

use crate::harness::{Peer, Process};
use rustix::event::epoll;
use std::{
    collections::HashMap,
    env,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::fd::{AsFd, AsRawFd, RawFd},
    process::Command,
};

/// Set for the process that relays, which is this benchmark's own program.
const PORTS: &str = "BLIND_RELAY_PORTS";

pub fn start(upstream: u16) -> Peer {
    Peer::listening(|port| {
        let mut command = Command::new(env::current_exe().unwrap());
        Process::spawn(command.env(PORTS, format!("{port} {upstream}")))
    })
}

/// Never returns in the process that [`start`] has started.
pub fn relay_if_asked() {
    if let Ok(ports) = env::var(PORTS) {
        let (port, upstream) = ports.split_once(' ').unwrap();
        relay(port.parse().unwrap(), upstream.parse().unwrap());
    }
}

/// One direction of a connection.
struct Pipe {
    from: TcpStream,
    to: TcpStream,
}

fn relay(port: u16, upstream: u16) -> ! {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let poller = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
    let watch = |socket: &dyn AsFd| {
        let key = epoll::EventData::new_u64(socket.as_fd().as_raw_fd() as u64);
        epoll::add(&poller, socket, key, epoll::EventFlags::IN).unwrap();
    };
    watch(&listener);
    let mut pipes = HashMap::<RawFd, Pipe>::new();
    let mut events = Vec::with_capacity(256);
    let mut buffer = vec![0; 128 << 10];
    loop {
        epoll::wait(&poller, rustix::buffer::spare_capacity(&mut events), None).unwrap();
        for event in events.drain(..) {
            let key = event.data.u64() as RawFd;
            if let Some(pipe) = pipes.get_mut(&key) {
                let length = pipe.from.read(&mut buffer).unwrap_or(0);
                if length == 0 || pipe.to.write_all(&buffer[..length]).is_err() {
                    let _ = pipe.to.shutdown(Shutdown::Both);
                    epoll::delete(&poller, &pipe.from).unwrap();
                    pipes.remove(&key);
                }
                continue;
            }
            let (client, _) = listener.accept().unwrap();
            let server = TcpStream::connect(("127.0.0.1", upstream)).unwrap();
            let copy = |socket: &TcpStream| socket.try_clone().unwrap();
            for (from, to) in [(copy(&client), copy(&server)), (server, client)] {
                from.set_nodelay(true).unwrap();
                watch(&from);
                pipes.insert(from.as_raw_fd(), Pipe { from, to });
            }
        }
    }
}
