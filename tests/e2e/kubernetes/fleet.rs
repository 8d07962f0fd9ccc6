//! One bridge, installed by the chart, through the lives of pods.

use std::time::SystemTime;

use genai_bridge::commands::demo::{Dialect, Simulation};
use serde_json::{Value, json};

use super::cluster::{Cluster, MODELS};
use super::pods::{Pod, loopback, manifest, pass_a_second, vllm};
use super::release::{Release, scraped, status};
use crate::support::names::*;
use crate::support::{Backend, Engine, Process, wait_until};

struct Server {
    engine: Engine,
    simulation: Simulation,
}

impl Server {
    fn at(address: &str, requests: u64) -> Self {
        let mut server = Self { engine: Engine::at(address, ""), simulation: Simulation::new(Dialect::Vllm, 7) };
        server.serve(requests);
        server
    }

    /// Gives the output tokens of these requests.
    fn serve(&mut self, requests: u64) -> f64 {
        let before = self.total();
        self.simulation.serve(requests);
        self.engine.show(self.simulation.page());
        self.total() - before
    }

    fn total(&self) -> f64 {
        self.simulation.truth.output_tokens as f64
    }

    fn manifest(&self, name: &str) -> Value {
        manifest(name, vllm(self.engine.address))
    }

    fn run<'a>(&self, cluster: &'a Cluster, name: &str) -> Pod<'a> {
        Pod::run(cluster, self.manifest(name), self.engine.address.ip())
    }
}

fn values(backend: &Backend, temporality: &str) -> Value {
    json!({
        "discovery": { "namespaces": [MODELS], "selector": "app=engine", "podLabels": ["llm-d.ai/role"] },
        "export": { "endpoint": backend.url("grpc"), "temporality": temporality },
        "config": { "interval": "200ms", "scrape": { "timeout": "30s" } },
    })
}

#[track_caller]
fn wait_for_targets(bridge: &Process, pods: &[&str]) {
    let names: Vec<_> = pods.iter().map(|pod| format!("{MODELS}/{pod}")).collect();
    wait_until(&format!("the targets {names:?}"), || {
        scraped(bridge) == names && status(bridge)["targets"].as_array().unwrap().len() == names.len()
    });
}

fn totals_are_true_through_the_lives_of_pods(temporality: &str) {
    let (cluster, backend) = (Cluster::start(), Backend::start());
    let mut old = Server::at(&loopback(0), 40);
    let old_pod = old.run(&cluster, "old");
    let release = Release::install(&cluster, values(&backend, temporality));
    let bridge = release.start(&cluster, "bridge-0");
    wait_for_targets(&bridge, &["old"]);
    let mut truth = if temporality == "delta" { 0.0 } else { old.total() };
    truth += old.serve(10);
    backend.wait_for_total(OUTPUT, truth);

    // A new pod counts from zero, though it had served before its first scrape. Its proxy has a copy of its page.
    pass_a_second();
    let mut new = Server::at("[::1]:0", 25);
    let proxy = Engine::at("[::1]:0", new.simulation.page());
    let mut decode = new.manifest("new");
    decode["metadata"]["labels"] = json!({ "app": "engine", "llm-d.ai/role": "decode", "pod-template-hash": "5f6" });
    decode["metadata"]["annotations"] = json!({ "prometheus.io/port": proxy.address.port().to_string() });
    decode["metadata"]["ownerReferences"] =
        json!([{ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "chat-5f6", "uid": "1", "controller": true }]);
    decode["spec"]["initContainers"] = json!([{
        "name": "proxy", "image": "ghcr.io/llm-d/llm-d-routing-sidecar:v0.4.0", "restartPolicy": "Always",
        "ports": [{ "containerPort": proxy.address.port() }],
    }]);
    let new_pod = Pod::run(&cluster, decode, new.engine.address.ip());
    truth += new.total();
    backend.wait_for_total(OUTPUT, truth);
    let books = backend.books();
    let resource = &books.resources[&format!("{}:{}", new_pod.uid(), new.engine.address.port())];
    for (key, value) in [
        ("service.name", "vllm"),
        ("server.address", "::1"),
        ("k8s.namespace.name", MODELS),
        ("k8s.pod.name", "new"),
        ("k8s.pod.uid", new_pod.uid()),
        ("k8s.node.name", "gpu-1"),
        ("k8s.container.name", "server"),
        ("k8s.deployment.name", "chat"),
        ("k8s.pod.label.llm-d.ai/role", "decode"),
    ] {
        assert_eq!(resource[key], value);
    }
    assert_eq!(books.total_of(OUTPUT, &[("inference.role", "decode")]), Some(new.total()));

    // A container restarts.
    old.engine.go_down();
    pass_a_second();
    old_pod.start_containers(old.engine.address.ip());
    old.simulation.restart();
    truth += old.serve(3);
    backend.wait_for_total(OUTPUT, truth);

    // A pod that leaves the selector and returns is not counted from zero again.
    new_pod.change_metadata(json!({ "labels": { "app": "other" } }));
    wait_for_targets(&bridge, &["old"]);
    new_pod.change_metadata(json!({ "labels": { "app": "engine" } }));
    wait_for_targets(&bridge, &["new", "old"]);
    truth += new.serve(5);
    backend.wait_for_total(OUTPUT, truth);

    // A terminating pod drains. Its IP then goes to another while the API server still has it.
    old_pod.delete(600);
    old.engine.wait_until_seen();
    truth += old.serve(7);
    backend.wait_for_total(OUTPUT, truth);
    old.engine.go_down();
    pass_a_second();
    let heir = old.run(&cluster, "heir");
    wait_until("the old pod to give way", || status(&bridge)["discovery"]["skipped"][0]["name"] == "models/old");
    old.simulation.restart();
    let inherited = old.serve(90);
    truth += inherited;
    backend.wait_for_total(OUTPUT, truth);
    assert_eq!(backend.books().total_of(OUTPUT, &[("k8s.pod.name", "heir")]), Some(inherited));

    // The IP moves on again, and the news comes late: the next pod's first tokens have gone out under the last's name.
    let late = Pod::create(&cluster, old.manifest("late"));
    old.engine.go_down();
    pass_a_second();
    let start = SystemTime::now();
    old.simulation.restart();
    truth += old.serve(4);
    backend.wait_for_total(OUTPUT, truth);
    [old_pod, heir].iter().for_each(|pod| pod.delete(0));
    wait_for_targets(&bridge, &["new"]);
    late.report_start(old.engine.address.ip(), start);
    wait_for_targets(&bridge, &["late", "new"]);
    if temporality == "cumulative" {
        // A running total is the engine's own, so the new pod's stream holds those tokens too.
        truth += backend.books().total_of(OUTPUT, &[("k8s.pod.name", "heir")]).unwrap() - inherited;
    }
    truth += old.serve(6);
    backend.wait_for_total(OUTPUT, truth);

    late.delete(0);
    wait_for_targets(&bridge, &["new"]);
    backend.wait_for_total(OUTPUT, truth);
    assert!(proxy.requests("/metrics").is_empty());
}

#[test]
fn cumulative_totals() {
    totals_are_true_through_the_lives_of_pods("cumulative");
}

#[test]
fn delta_totals() {
    totals_are_true_through_the_lives_of_pods("delta");
}

#[test]
fn nothing_is_lost_to_an_api_outage_a_restart_or_an_upgrade() {
    let (mut cluster, backend) = (Cluster::start(), Backend::start());
    let mut values = values(&backend, "delta");
    let release = Release::install(&cluster, values.clone());
    let mut bridge = release.start(&cluster, "bridge-0");
    bridge.wait_for_log("found nothing to scrape");
    pass_a_second();
    let mut server = Server::at(&loopback(0), 20);
    server.run(&cluster, "engine");
    backend.wait_for_total(OUTPUT, server.total());

    let mut again = release.command(&cluster, "bridge-0", None);
    cluster.kill_server();
    bridge.wait_for_log("cannot reach the API server");
    server.serve(5);
    backend.wait_for_total(OUTPUT, server.total());

    // The next run keeps the stored baselines until it has heard from the API server.
    assert!(bridge.stop().success());
    server.serve(5);
    let bridge = Process::start(again.args(["--listen", "127.0.0.1:0"]));
    bridge.wait_for_log("cannot reach the API server");
    assert_eq!(bridge.page("/readyz").0, 503);
    cluster.start_server();
    backend.wait_for_total(OUTPUT, server.total());

    // A new watch takes over from the old without a gap, and so does one that is never allowed.
    for (selector, source) in [("app in (engine)", "up"), ("app in engine", "correct the selector")] {
        values["discovery"]["selector"] = selector.into();
        drop(Release::install(&cluster, values.clone()).mount(&cluster, "bridge-0"));
        wait_until("the new watch", || {
            server.serve(1);
            let now = &status(&bridge)["discovery"]["sources"][0];
            let state = now["error"].as_str().unwrap_or(if now["answered"] == true { "up" } else { "" });
            now["name"].as_str().unwrap().ends_with(selector) && state.contains(source)
        });
        server.serve(1);
        backend.wait_for_total(OUTPUT, server.total());
    }
}

#[test]
fn a_bridge_on_each_node_sees_only_its_own() {
    let (cluster, backend) = (Cluster::start(), Backend::start());
    let (near, far) = (Server::at(&loopback(0), 10), Server::at(&loopback(1), 30));
    let mut elsewhere = far.manifest("far");
    elsewhere["spec"]["nodeName"] = "gpu-2".into();
    Pod::run(&cluster, elsewhere, far.engine.address.ip());
    near.run(&cluster, "near");
    let export = json!({ "endpoint": backend.url("grpc") });
    let values = json!({ "mode": "perNode", "discovery": { "clusterWide": true }, "export": export });
    let bridge = Release::install(&cluster, values).start(&cluster, "bridge-0");
    wait_for_targets(&bridge, &["near"]);
    backend.wait_for_total(OUTPUT, near.total());
}
