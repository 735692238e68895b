//! Packets that are really dropped, by nftables. Each test has a network of its own, which takes
//! root to make.

use crate::harness::{Guard, Postgres, Process, Run, eventually, guard_command, http_get, stack};
use std::{env, fs, process::Command};

const IS_ISOLATED: &str = "GUARD_TEST_IS_ISOLATED";
const LOCKS: &str = "select string_agg(objid::text, ' ' order by objid) from pg_locks
    where locktype = 'advisory'";

/// Runs the test of this name again, in new network and mount namespaces, and there runs `body`.
fn isolated(name: &str, body: fn()) {
    if env::var_os(IS_ISOLATED).is_some() {
        Command::new("ip").args(["link", "set", "lo", "up"]).ok();
        nft("add table inet net; add chain inet net faults { type filter hook input priority 0; }");
        return body();
    }
    let report = Command::new("unshare")
        .args(["--net", "--mount"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact"])
        .arg(format!("ecosystem::partitions::{name}"))
        .env(IS_ISOLATED, "1")
        .ok();
    assert!(report.contains(" 1 passed"), "{report}");
}

fn nft(script: &str) -> String {
    Command::new("nft").arg(script).ok()
}

/// The nftables script that drops all packets to and from a port.
fn partition(port: u16) -> String {
    format!(
        "add rule inet net faults tcp dport {port} drop; \
         add rule inet net faults tcp sport {port} drop"
    )
}

fn heal() {
    nft("flush chain inet net faults");
}

#[test]
#[ignore = "needs root and nftables"]
fn a_query_to_a_server_that_is_cut_off_fails() {
    isolated("a_query_to_a_server_that_is_cut_off_fails", || {
        let (postgres, guard) = stack("tcp_user_timeout = '1s'");
        for (port, options) in [(postgres.port, "tcp_user_timeout=1000"), (guard.port, "")] {
            let mut psql = Process::spawn(
                Postgres::program("psql", port)
                    .args(["-d", &format!("dbname=work {options}")])
                    .args(["-c", "select 'connected'"])
                    .args(["-c", &format!("\\! nft '{}'", partition(postgres.port))])
                    .args(["-c", "select"]),
            );
            assert_eq!(psql.wait().code(), Some(2), "{}", psql.log());
            assert!(psql.log().starts_with("connected"), "{}", psql.log());
            heal();
        }
        assert_eq!(guard.client().value("select 1"), "1");
    });
}

#[test]
#[ignore = "needs root and nftables"]
fn a_client_that_is_cut_off_loses_its_locks() {
    isolated("a_client_that_is_cut_off_loses_its_locks", || {
        let (postgres, patient) = stack("");
        let strict = Guard::start(postgres.port, "tcp_user_timeout = '1s'");
        let mut direct = postgres.client();
        direct.run("set tcp_user_timeout = '1s'");
        let mut clients = [postgres.client(), patient.client(), direct, strict.client()];
        for (key, client) in clients.iter_mut().enumerate() {
            client.run(format!("listen news; select pg_advisory_lock({key})"));
            let address = client.socket.get_ref().local_addr().unwrap();
            nft(&partition(address.port()));
        }
        let mut observer = postgres.client();
        observer.run("notify news");
        eventually("those with a timeout are cut", || {
            observer.value(LOCKS) == "0 1"
        });

        heal();
        for client in &mut clients[..2] {
            client.run("select");
        }
    });
}

#[test]
#[ignore = "needs root and nftables"]
fn an_address_that_drops_packets_gives_way() {
    isolated("an_address_that_drops_packets_gives_way", || {
        let postgres = Postgres::with("listen_addresses = '127.0.0.1, 127.0.0.2'", None);
        let port = postgres.port;
        let hosts = postgres.directory.path().join("hosts");
        fs::write(&hosts, "127.0.0.1 db\n127.0.0.2 db\n").unwrap();
        Command::new("mount")
            .arg("--bind")
            .arg(hosts)
            .arg("/etc/hosts")
            .ok();
        nft(&format!(
            "add rule inet net faults ip daddr 127.0.0.1 tcp dport {port} counter drop"
        ));
        let url = format!("postgres://postgres@db:{port}/work?connect_timeout=5");
        let guard = Guard::toward(&format!("db:{port}"), "");
        let address = "select inet_server_addr()";

        assert_eq!(guard.client().value(address), "127.0.0.2");
        assert!(!nft("list ruleset").contains("packets 0 "));
        assert_eq!(http_get(guard.admin, "/readyz").0, 200);
        guard_command()
            .args(["backstop", "--remove", "--apply", "--database-url", &url])
            .ok();
        let mut psql = Postgres::program("psql", port);
        assert_eq!(psql.args(["-d", &url, "-c", address]).ok(), "127.0.0.2\n");
    });
}
