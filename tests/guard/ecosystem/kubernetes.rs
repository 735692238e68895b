//! The manifests in `deploy/kubernetes`, held against the alert rules.
//!
//! There is no cluster. A real Prometheus gets a real guard as a static target, with the labels that
//! its discovery of pods would give it.

use super::{program, prometheus::Prometheus};
use crate::harness::{ROOT, Run, eventually, read, stack};
use rustix::process::Signal;
use serde_json::{Map, Value, json};
use std::process::Command;

fn documents(yaml: &str) -> Vec<Value> {
    let json = program("node")
        .args(["node_modules/.bin/yaml", "--json"])
        .ok_with(yaml.as_bytes());
    serde_json::from_str(&json).unwrap()
}

/// What `kubectl apply -k` sends.
fn manifests() -> Vec<Value> {
    let directory = format!("{ROOT}/deploy/kubernetes");
    documents(&Command::new("kustomize").args(["build", &directory]).ok())
}

fn deployment() -> Value {
    let mut manifests = manifests().into_iter();
    manifests.find(|it| it["kind"] == "Deployment").unwrap()
}

fn pod_monitor() -> Value {
    documents(&read("deploy/kubernetes/pod-monitor.yaml")).remove(0)
}

/// The name under which Prometheus's discovery offers a pod's label or annotation.
fn meta_label(kind: &str, name: &str) -> String {
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    format!("__meta_kubernetes_pod_{kind}_{name}")
}

fn discovered_labels(pod: &Value) -> Map<String, Value> {
    let mut labels = Map::new();
    for (kind, field) in [("label", "labels"), ("annotation", "annotations")] {
        for (name, value) in pod["metadata"][field].as_object().unwrap() {
            labels.insert(meta_label(kind, name), value.clone());
        }
    }
    labels
}

fn keep(label: String, value: &Value) -> Value {
    json!({"action": "keep", "source_labels": [label], "regex": value})
}

/// The steps of the usual job for annotated pods that choose a pod and label it.
fn relabeling_by_annotation() -> Vec<Value> {
    let scrape = meta_label("annotation", "prometheus.io/scrape");
    vec![
        keep(scrape, &json!("true")),
        json!({"action": "labelmap", "regex": "__meta_kubernetes_pod_label_(.+)"}),
    ]
}

/// What the Operator makes of a PodMonitor's `selector` and `jobLabel`.
fn relabeling_by_operator(monitor: &Value) -> Vec<Value> {
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object();
    let mut steps: Vec<Value> = (selector.unwrap().iter())
        .map(|(name, value)| keep(meta_label("label", name), value))
        .collect();
    let job = meta_label("label", monitor["spec"]["jobLabel"].as_str().unwrap());
    steps.push(json!({"source_labels": [job], "regex": "(.+)", "target_label": "job"}));
    steps
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_pod_that_stops_answering_fires_the_alert_however_it_was_discovered() {
    let (_postgres, guard) = stack("");
    let pod = &deployment()["spec"]["template"];
    let jobs = [
        ("kubernetes-pods", relabeling_by_annotation()),
        ("pod-monitor", relabeling_by_operator(&pod_monitor())),
    ];
    let scrape_configs = jobs.each_ref().map(|(name, relabeling)| {
        let mut labels = discovered_labels(pod);
        labels.insert("found_by".into(), json!(name));
        json!({
            "job_name": name,
            "static_configs": [{
                "targets": [format!("127.0.0.1:{}", guard.admin)],
                "labels": labels,
            }],
            "relabel_configs": relabeling,
        })
    });
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": scrape_configs,
    });
    let prometheus = Prometheus::start(&config.to_string());
    let wait_for_each_job = |series: &str| {
        for (name, _) in &jobs {
            let query = format!("{{{series}, found_by='{name}'}}");
            eventually(&query, || prometheus.has_data(&query));
        }
    };

    wait_for_each_job("__name__='realtime_guard_build_info'");
    guard.process.signal(Signal::KILL);
    wait_for_each_job("alertname='RealtimeGuardDown', alertstate='firing'");
}

#[test]
#[ignore = "make test-ecosystem"]
fn both_kinds_of_discovery_scrape_the_admin_port() {
    let pod = &deployment()["spec"]["template"];
    let name = &pod_monitor()["spec"]["podMetricsEndpoints"][0]["port"];
    let ports = pod["spec"]["containers"][0]["ports"].as_array().unwrap();
    let named = ports.iter().find(|port| port["name"] == *name).unwrap();
    let number = named["containerPort"].to_string();
    assert_eq!(pod["metadata"]["annotations"]["prometheus.io/port"], number);
    let listener = format!("REALTIME_GUARD_ADMIN_LISTEN=0.0.0.0:{number}");
    assert!(read("deploy/Dockerfile").contains(&listener));
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_manifests_apply_over_the_released_ones_and_need_no_custom_resource() {
    // Kubernetes refuses any change to a Deployment's selector.
    assert_eq!(
        deployment()["spec"]["selector"],
        json!({"matchLabels": {"app.kubernetes.io/name": "realtime-guard"}})
    );
    for manifest in manifests() {
        let api = manifest["apiVersion"].as_str().unwrap();
        assert!(["v1", "apps/v1", "policy/v1"].contains(&api), "{api}");
    }
}
