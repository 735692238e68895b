//! `routed`, in a network of the test's own, with its own hosts file and resolver.

use crate::{
    backstop::apply,
    doctor::site::{Report, STRANGER, Site},
    harness::{Guard, Run, wire::startup},
    watch::{wait_for, wait_for_page},
};
use socket2::{Domain, Socket, Type};
use std::{
    env, fs,
    io::Write,
    net::{SocketAddr, UdpSocket},
    process::Command,
};

const FILES: &str = "GUARD_TEST_FILES";
const ROUTED: &str = "studio=studio.via,pooler,stopped=stopped.via,self";
const ROUTE: &str = r#"problems{kind="route"}"#;
const HOSTS: &str = "10.9.0.2 studio.\n10.9.0.3 pooler.\n10.9.1.1 self.\n10.9.0.4 stopped\n";

/// A socket may take an address of 10.9.0.0/24, and then seems to be on another machine.
const NETWORK: &str = r#"ip link set lo up
    ip address add 10.9.1.1/32 dev lo
    ip route add local 10.9.0.0/24 dev lo src 127.0.0.1
    cd "$GUARD_TEST_FILES"
    touch hosts
    echo 'nameserver 127.0.0.1' > resolv.conf
    for file in hosts resolv.conf; do mount --bind $file /etc/$file; done
    cd -
    exec "$@""#;

fn session(site: &Site, from: [u8; 4], database: &str) -> Socket {
    let mut socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((from, 0)).into()).unwrap();
    let server = SocketAddr::from(([127, 0, 0, 1], site.postgres.port));
    socket.connect(&server.into()).unwrap();
    let login = [("user", "supabase_admin"), ("database", database)];
    socket.write_all(&startup(3 << 16, &login)).unwrap();
    socket
}

#[test]
#[ignore = "needs root"]
fn a_host_without_its_alias_or_with_a_direct_session_is_a_problem() {
    if env::var_os(FILES).is_none() {
        let files = tempfile::tempdir().unwrap();
        let report = Command::new("unshare")
            .args(["--net", "--mount", "sh", "-ec", NETWORK, "sh"])
            .arg(env::current_exe().unwrap())
            .args(["--ignored", "ecosystem::routed::"])
            .env(FILES, files.path())
            .ok();
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let hosts = |more: &str| fs::write("/etc/hosts", format!("{HOSTS}{more}")).unwrap();
    let site = Site::new();
    apply(&site.postgres, &["--exempt-role", "supabase_admin"]);
    site.run("create user realtime_guard_watch; grant usage on schema extensions to public");
    let look = |login| Report::of(site.command(login).env("REALTIME_GUARD_ROUTED", ROUTED));
    let bypassing = || {
        let problems = look("supabase_admin").problems;
        Vec::from_iter(problems.into_iter().filter(|it| it.starts_with("route")))
    };
    let port = site.postgres.port;
    let config = format!(
        "database_url = 'postgres://realtime_guard_watch@127.0.0.1:{port}/work'\n\
         watch_interval = '100ms'\nrouted = '{ROUTED}'"
    );
    hosts("10.9.0.2 studio.via.");
    let guard = Guard::start(port, &config);
    let _own = session(&site, [10, 9, 1, 1], "work");
    let _elsewhere = session(&site, [10, 9, 0, 3], "postgres");
    wait_for(&guard, ROUTE, 0);
    assert_eq!(bypassing(), [""; 0]);

    let direct = session(&site, [10, 9, 0, 3], "work");
    wait_for(&guard, ROUTE, 1);
    wait_for_page(&guard, &["pooler reaches Postgres directly, from 10.9.0.3"]);
    wait_for_page(&guard, &[">Not fully<", "A routed service"]);
    look(STRANGER).assert_note("may not see where sessions come from");
    drop(direct);
    wait_for(&guard, ROUTE, 0);

    hosts("");
    wait_for(&guard, ROUTE, 1);
    assert_eq!(bypassing(), ["route studio"]);

    // Names that the hosts file lacks now get no answer.
    let _silent = UdpSocket::bind("127.0.0.1:53").unwrap();
    assert_eq!(bypassing(), ["route studio"]);
    fs::write("/etc/hosts", "").unwrap();
    wait_for(&guard, ROUTE, 0);
    wait_for_page(&guard, &["studio comes through the guard: its name got no"]);
    assert_eq!(guard.metric("watch_failures_total"), 0.0);
}
