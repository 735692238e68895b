//! The guard among Prometheus and a balancer, and the files in `deploy/`.

use super::prometheus::Prometheus;
use crate::{
    connections::cancel_through,
    harness::{
        Client, Guard, Peer, Postgres, Process, ROOT, Run, eventually, guard_command, http_get,
        read,
    },
    refusal::FORBIDDEN,
    watch::{DISABLE_BACKSTOP, Watched},
};
use rustix::process::Signal;
use serde_json::Value;
use std::{fs, process::Command};

fn in_deploy(name: &str) -> Command {
    let mut command = Command::new(name);
    command.current_dir(format!("{ROOT}/deploy"));
    command
}

#[test]
#[ignore = "make test-ecosystem"]
fn prometheus_scrapes_alerts_and_answers_every_dashboard_query() {
    let Watched {
        guard, postgres, ..
    } = Watched::with_backstop();
    in_deploy("promtool")
        .args(["check", "metrics"])
        .ok_with(http_get(guard.admin, "/metrics").1.as_bytes());
    in_deploy("promtool")
        .args(["test", "rules", "prometheus/alerts.test.yml"])
        .ok();

    let prometheus = Prometheus::start(
        &read("deploy/prometheus/prometheus.yml")
            .replace("15s", "1s")
            .replace("realtime-guard:9433", &format!("127.0.0.1:{}", guard.admin)),
    );
    let has_data = |query: &str| prometheus.has_data(query);
    eventually("Prometheus has scraped", || {
        has_data("realtime_guard_build_info")
    });
    // Until the first scrape, the guard counts as absent.
    eventually("no alert is left", || !has_data("ALERTS"));
    guard.client().refused(FORBIDDEN);
    eventually("the alert fires", || {
        has_data(
            r#"ALERTS{alertname="RealtimeGuardRefusals",alertstate="firing",rule="write-rows"}"#,
        )
    });
    postgres.client().run(DISABLE_BACKSTOP);
    eventually("the alert for the backstop fires", || {
        has_data(r#"ALERTS{alertname="RealtimeGuardProblems",alertstate="firing",kind="backstop"}"#)
    });

    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/dashboard.json")).unwrap();
    for target in dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "5m")
            .replace("$__range", "5m");
        assert!(has_data(&query), "{query}");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn two_guards_behind_haproxy_serve_pgbench_while_one_drains() {
    let postgres = Postgres::supabase();
    Postgres::program("pgbench", postgres.port).arg("-iq").ok();
    let [mut leaving, staying] =
        [(); 2].map(|()| Guard::start(postgres.port, "proxy_protocol_from = ['127.0.0.1']"));
    let server = |guard: &Guard| {
        format!(
            "server s{0} 127.0.0.1:{0} send-proxy-v2 check port {1} inter 100ms fall 1\n",
            guard.port, guard.admin
        )
    };
    let haproxy = Peer::haproxy(&format!(
        "balance roundrobin\noption redispatch 1\noption httpchk GET /readyz\n{}{}",
        server(&leaving),
        server(&staying)
    ));

    // Round robin sends the session to one guard, and the cancel request to the other.
    let accepted = || [&leaving, &staying].map(|guard| guard.metric("connections_accepted_total"));
    eventually("the harness's own connection has passed", || {
        accepted().iter().sum::<f64>() == 1.0
    });
    let before = accepted();
    cancel_through(haproxy.port, &mut Client::connect(haproxy.port), &postgres);
    assert_eq!(accepted(), before.map(|count| count + 1.0));

    // pgbench gives up on any closed connection, which a pool would replace; so it is run again.
    let pgbench = || {
        let mut pgbench = Postgres::program("pgbench", haproxy.port);
        pgbench.args(["-n", "-c", "4", "-t", "1000"]);
        pgbench
    };
    let mut first = Process::spawn(&mut pgbench());
    eventually("both guards carry load", || {
        [&leaving, &staying]
            .iter()
            .all(|guard| guard.metric("statements_total") > 100.0)
    });
    leaving.process.signal(Signal::TERM);
    assert!(leaving.process.wait().success());
    first.wait();
    let log = first.log();
    assert!(
        log.lines()
            .filter(|line| line.contains("aborted in command"))
            .all(|line| line.contains("command 4 ")),
        "a transaction was cut: {log}"
    );
    let confirmed: u32 = log
        .split("actually processed: ")
        .nth(1)
        .unwrap()
        .split('/')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    pgbench().ok();
    assert_eq!(
        postgres
            .client()
            .value("select count(*) from pgbench_history"),
        (confirmed + 4000).to_string()
    );
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_deployment_files_are_valid() {
    let compose = |files: &[&str]| -> Value {
        let variables = [
            ("POSTGRES_PASSWORD", "p"),
            ("POSTGRES_HOST", "db"),
            ("POSTGRES_PORT", "5432"),
            ("GUARD_SOURCE", ROOT),
        ];
        serde_json::from_str(
            &in_deploy("docker-compose")
                .envs(variables)
                .args(files.iter().flat_map(|file| ["-f", file]))
                .args(["config", "--format", "json"])
                .ok(),
        )
        .unwrap()
    };
    let stack = compose(&["stack/compose.yaml"]);
    for volume in stack["services"]
        .as_object()
        .unwrap()
        .values()
        .filter_map(|service| service["volumes"].as_array())
        .flatten()
        .filter(|volume| volume["type"] == "bind")
    {
        assert!(
            fs::exists(volume["source"].as_str().unwrap()).unwrap(),
            "{volume}"
        );
    }

    assert!(
        in_deploy("kustomize")
            .args(["build", "kubernetes"])
            .ok()
            .contains("image: realtime-guard:")
    );
    let guard = Guard::start(1, &read("deploy/kubernetes/realtime-guard.toml"));

    let unit = guard.directory.path().join("realtime-guard.service");
    fs::write(
        &unit,
        read("deploy/realtime-guard.service").replace(
            "/usr/local/bin/realtime-guard",
            guard_command().get_program().to_str().unwrap(),
        ),
    )
    .unwrap();
    let verified = Command::new("systemd-analyze")
        .arg("verify")
        .arg(&unit)
        .feed(b"");
    let complaints = String::from_utf8_lossy(&verified.stderr);
    assert!(
        verified.status.success() && !complaints.contains("realtime-guard"),
        "{complaints}"
    );
}
