//! Other proxies, as neighbours in tests and as yardsticks in benchmarks.

use super::{Certificates, PASSWORD, Process, eventually, free_port};
use std::{fs, net::TcpStream, os::unix::fs::PermissionsExt, process::Command};
use tempfile::TempDir;

pub struct Peer {
    pub process: Process,
    pub port: u16,
    _directory: Option<TempDir>,
}

impl Peer {
    fn start(mut command: Command, files: impl FnOnce(u16) -> Vec<(&'static str, String)>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
        let peer = Self::listening(|port| {
            for (name, content) in files(port) {
                fs::write(directory.path().join(name), content).unwrap();
            }
            Process::spawn(command.current_dir(&directory))
        });
        Self {
            _directory: Some(directory),
            ..peer
        }
    }

    /// Has `spawn` start a process on a free port, and waits until that listens.
    pub fn listening(spawn: impl FnOnce(u16) -> Process) -> Self {
        let port = free_port();
        let mut process = spawn(port);
        eventually("the proxy listens", || {
            process.has_ended() || TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        assert!(!process.has_ended());
        Self {
            process,
            port,
            _directory: None,
        }
    }

    pub fn pgbouncer(upstream: u16, settings: &str, tls: Option<&Certificates>) -> Self {
        let mut command = Command::new("pgbouncer");
        if rustix::process::geteuid().is_root() {
            command.args(["-u", "nobody"]);
        }
        command.arg("pgbouncer.ini");
        Self::start(command, |port| {
            let mut ini = format!(
                "[databases]\n\
                 work = host=127.0.0.1 port={upstream}\n\
                 [pgbouncer]\n\
                 listen_addr = 127.0.0.1\n\
                 listen_port = {port}\n\
                 unix_socket_dir =\n\
                 auth_file = users\n\
                 server_tls_sslmode = disable\n\
                 {settings}\n"
            );
            let mut files = vec![(
                "users",
                format!("\"scram\" \"{PASSWORD}\"\n\"postgres\" \"{PASSWORD}\"\n"),
            )];
            if let Some(tls) = tls {
                ini += "client_tls_sslmode = allow\n\
                    client_tls_cert_file = cert\n\
                    client_tls_key_file = key\n";
                files.extend(
                    [("cert", &tls.cert), ("key", &tls.key)]
                        .map(|(name, path)| (name, fs::read_to_string(path).unwrap())),
                );
            }
            [files, vec![("pgbouncer.ini", ini)]].concat()
        })
    }

    /// With its parser on, as it is wherever it balances reads.
    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub fn pgpool(upstream: u16) -> Self {
        let mut command = Command::new("pgpool");
        command.args([
            "--dont-detach",
            "--config-file=pgpool.conf",
            "--pcp-file=/dev/null",
        ]);
        let mut peer = Self::start(command, |port| {
            let config = format!(
                "backend_clustering_mode = 'streaming_replication'
                load_balance_mode = on
                listen_addresses = '127.0.0.1'
                port = {port}
                pcp_listen_addresses = ''
                socket_dir = '.'
                pcp_socket_dir = '.'
                pid_file_name = 'pgpool.pid'
                logdir = '.'
                pool_passwd = ''
                sr_check_period = 0
                child_life_time = 0
                backend_hostname0 = '127.0.0.1'
                backend_port0 = {upstream}
                backend_weight0 = 1
                backend_flag0 = 'ALWAYS_PRIMARY'\n"
            );
            vec![("pgpool.conf", config)]
        });
        // Killing it would leave its children.
        peer.process.stop_signal = rustix::process::Signal::INT;
        peer
    }

    /// A TCP relay with these lines in its `listen` section.
    pub fn haproxy(servers: &str) -> Self {
        let mut command = Command::new("haproxy");
        command.args(["-f", "haproxy.cfg"]);
        Self::start(command, |port| {
            vec![(
                "haproxy.cfg",
                format!(
                    "global\n\
                     maxconn 1500\n\
                     listen postgres\n\
                     mode tcp\n\
                     bind 127.0.0.1:{port}\n\
                     timeout connect 5s\n\
                     timeout client 1h\n\
                     timeout server 1h\n\
                     {servers}\n"
                ),
            )]
        })
    }
}
