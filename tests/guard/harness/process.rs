//! Child processes that end with their test.

use rustix::process::{Pid, Signal, kill_process};
use std::{
    fs::{self, File},
    io::{Read, Seek, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, ExitStatus, Output, Stdio},
    sync::atomic::{AtomicU16, Ordering},
};
use tempfile::NamedTempFile;

pub struct Process {
    child: Child,
    log: NamedTempFile,
    pub(super) stop_signal: Signal,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::stopped_by(command, Signal::KILL)
    }

    pub fn stopped_by(command: &mut Command, stop_signal: Signal) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(log.path()).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .spawn();
        Self {
            child: child.unwrap_or_else(|error| missing(command, &error)),
            log,
            stop_signal,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        super::eventually("the process ends", || self.has_ended());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        super::eventually(text, || self.has_ended() || self.log().contains(text));
        assert!(
            self.log().contains(text),
            "ended without logging {text:?}:\n{}",
            self.log()
        );
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id()))
            .unwrap()
            .count()
    }

    /// A line of `/proc/PID/status`, such as `VmRSS`, in bytes.
    pub fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
            << 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_ended() {
            self.signal(self.stop_signal);
        }
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- process {}:\n{}",
                self.id(),
                &log[log.floor_char_boundary(log.len().saturating_sub(1500))..]
            );
        }
    }
}

fn missing(command: &Command, error: &std::io::Error) -> ! {
    panic!(
        "cannot run {:?}: {error}; .ci/install shows how to install it",
        command.get_program()
    )
}

pub trait Run {
    fn feed(&mut self, input: &[u8]) -> Output;

    /// Standard output, of a command that must succeed.
    #[track_caller]
    fn ok(&mut self) -> String {
        self.ok_with(b"")
    }

    #[track_caller]
    fn ok_with(&mut self, input: &[u8]) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.feed(input);
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        assert!(
            status.success(),
            "{status}\n{stdout}\n{}",
            String::from_utf8_lossy(&stderr)
        );
        stdout
    }

    /// Standard error, of a command that must fail.
    #[track_caller]
    fn fails(&mut self) -> String {
        let output = self.feed(b"");
        assert!(
            !output.status.success(),
            "succeeded: {}",
            String::from_utf8_lossy(&output.stdout)
        );
        String::from_utf8_lossy(&output.stderr).into_owned()
    }
}

impl Run for Command {
    fn feed(&mut self, input: &[u8]) -> Output {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin
            .write_all(input)
            .and_then(|()| stdin.rewind())
            .unwrap();
        self.stdin(stdin)
            .output()
            .unwrap_or_else(|error| missing(self, &error))
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it before it is bound.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    loop {
        let port = 10_000
            + ((std::process::id() * 499 + u32::from(NEXT.fetch_add(1, Ordering::Relaxed)))
                % 20_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// The status and body; status 0 if nothing listens.
pub fn http_get(port: u16, path: &str) -> (u16, String) {
    http_get_with(port, path, "Host: localhost")
}

pub fn http_get_with(port: u16, path: &str, headers: &str) -> (u16, String) {
    let Ok(mut socket) = TcpStream::connect(("127.0.0.1", port)) else {
        return (0, String::new());
    };
    write!(socket, "GET {path} HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    (
        response[9..12].parse().unwrap(),
        response.split_once("\r\n\r\n").unwrap().1.to_owned(),
    )
}
