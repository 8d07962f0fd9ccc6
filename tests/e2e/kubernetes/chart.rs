//! What the chart installs, and what it refuses.

use genai_bridge::config::vendors;
use genai_bridge::support::otlp::Temporality;
use reqwest::Method;
use serde_json::json;

use super::cluster::{Cluster, HOME, MODELS};
use super::pods::{Pod, loopback, manifest};
use super::release::{NAME, Release, helm_install};
use crate::peers::program;
use crate::support::names::*;
use crate::support::{Backend, Engine, finish, in_project};

fn add_secret(cluster: &Cluster, name: &str, key: &str) {
    let secret = json!({ "metadata": { "name": name }, "stringData": { key: "hunter2" } });
    cluster.call(Method::POST, &format!("/api/v1/namespaces/{HOME}/secrets"), secret);
}

#[test]
fn the_default_is_one_restricted_bridge_that_can_only_read_its_namespaces_pods() {
    let cluster = Cluster::start();
    let release = Release::install_with(&cluster, &[]);
    assert_eq!(cluster.get(&format!("/apis/apps/v1/namespaces/{HOME}/statefulsets/{NAME}"))["spec"]["replicas"], 1);
    assert!(release.notes.contains("there is no destination"), "{}", release.notes);
    let pod = release.pod("bridge-0");
    assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    Pod::create(&cluster, pod);

    let may = |what: &str, namespace| {
        let mut kubectl = cluster.tool("kubectl");
        kubectl.env("KUBECONFIG", &release.kubeconfig).args(["auth", "can-i", "--namespace", namespace]);
        finish(kubectl.args(what.split(' '))).stdout.trim() == "yes"
    };
    assert!(may("list pods", HOME) && may("watch pods", HOME));
    assert!(!(may("list pods", MODELS) || may("get secrets", HOME) || may("create pods", HOME)));

    for (values, complaint) in [
        ("image.repository=", "/image/repository"),
        ("replicas=2", "replicas"),
        ("export.key=hunter2", "'key' not allowed"),
        ("config.defaults.bearer_token=hunter2", "bearer_token"),
        ("alerts.thresholds.other=1", "other"),
        ("export.vendor=datadog", "needs a key"),
        ("discovery.clusterWide=true,discovery.namespaces={a}", "keep one"),
        ("mode=allocator", "uninstall it first"),
    ] {
        let helm = helm_install(&cluster, &["--set", values]);
        assert!(!helm.ok && helm.stderr.contains(complaint), "{values}: {}", helm.stderr);
    }
}

#[test]
fn every_example_installs_and_gives_a_valid_configuration() {
    let cluster = Cluster::start();
    add_secret(&cluster, "datadog", "api-key");
    for name in ["chat", "search"] {
        cluster.call(Method::POST, "/api/v1/namespaces", json!({ "metadata": { "name": name } }));
    }
    let examples = std::fs::read_dir(in_project("examples/kubernetes")).unwrap();
    for path in examples.map(|entry| entry.unwrap().path().to_str().unwrap().to_owned()) {
        if !path.ends_with(".values.yaml") {
            let kubectl = finish(cluster.tool("kubectl").args(["apply", "--namespace", MODELS, "--filename", &path]));
            assert!(kubectl.ok, "{path}: {}", kubectl.stderr);
            continue;
        }
        let policy = r#"networkPolicy={"enabled":true,"ingressFrom":[{"podSelector":{}}],"egress":[{}]}"#;
        let release = Release::install_with(&cluster, &["--values", &path, "--set-json", policy]);
        let check = finish(&mut release.command(&cluster, "bridge-0", Some("check")));
        assert!(check.ok, "{path}: {}", check.stderr);
        assert!(finish(cluster.tool("helm").args(["uninstall", NAME])).ok);
    }
}

#[test]
fn keys_come_from_secrets_and_mappings_from_values() {
    let (cluster, backend) = (Cluster::start(), Backend::start());
    add_secret(&cluster, "otlp", "token");
    let engine = Engine::at(&loopback(0), "# TYPE acme_tokens_total counter\nacme_tokens_total 42\n");
    let mut pod = manifest("acme", json!({ "name": "main", "image": "acme" }));
    pod["metadata"]["annotations"] = json!({ "genai-bridge/port": engine.address.port().to_string() });
    Pod::run(&cluster, pod, engine.address.ip());
    let mapping =
        format!("engine: acme\nprefixes: [acme_]\nrules:\n  {OUTPUT}:\n    from: {{ family: tokens_total }}\n");
    let header = json!({ "authorization": { "name": "otlp", "key": "token", "prefix": "Bearer " } });
    let values = json!({
        "discovery": { "namespaces": [MODELS] }, "mappings": { "acme.yaml": mapping },
        "export": { "endpoint": backend.url("grpc"), "headerSecrets": header },
    });
    let _bridge = Release::install(&cluster, values).start(&cluster, "bridge-0");
    backend.wait_for_total(OUTPUT, 42.0);
    assert_eq!(backend.received()[0].header("authorization"), "Bearer hunter2");
}

#[test]
fn the_receiver_gets_a_service_and_a_token_and_scrapes_nothing() {
    let (cluster, backend, engine) = (
        Cluster::start(),
        Backend::start(),
        Engine::showing("# TYPE vllm:generation_tokens_total counter\nvllm:generation_tokens_total 42\n"),
    );
    add_secret(&cluster, "senders", "token");
    let receiver = json!({ "enabled": true, "tokenSecret": { "name": "senders", "key": "token" } });
    let release =
        Release::install(&cluster, json!({ "receiver": receiver, "export": { "endpoint": backend.url("grpc") } }));
    let service = cluster.get(&format!("/api/v1/namespaces/{HOME}/services/{NAME}-receiver"));
    assert_eq!(
        service["spec"]["ports"][0]["targetPort"],
        release.pod("bridge-0")["spec"]["containers"][0]["ports"][1]["name"]
    );

    let address = crate::support::free_address().to_string();
    let bridge = crate::support::Process::start(release.command(&cluster, "bridge-0", None).args([
        "--listen",
        "0",
        "--receive",
        &address,
    ]));
    assert!(bridge.wait_for_log("scraping").contains("0 targets every"));
    let mut sender = crate::support::run_bridge(&[&engine.url(), "--passthrough", "all", "--endpoint", &address]);
    let _sender =
        crate::support::Process::start(sender.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer hunter2"));
    backend.wait_for_total(OUTPUT, 42.0);

    let several = helm_install(&cluster, &["--set", "receiver.enabled=true,mode=perNode"]);
    assert!(!several.ok && several.stderr.contains("mode=single"), "{}", several.stderr);
}

#[test]
fn the_chart_agrees_with_each_vendors_preset() {
    for (name, vendor) in vendors().unwrap() {
        let render = |more: &str| {
            let mut helm = program("helm");
            helm.arg("template").arg(in_project("helm/genai-bridge"));
            finish(helm.args(["--set", &format!("image.repository=r,export.vendor={name},{more}")]))
        };
        let with_key = render("export.keySecret.name=s,export.keySecret.key=k,serviceMonitor.enabled=true");
        assert!(with_key.stdout.contains("kind: ServiceMonitor"), "{name}: {}", with_key.stderr);
        let has_volume = with_key.stdout.contains("kind: PersistentVolumeClaim");
        assert_eq!(has_volume, vendor.temporality == Temporality::Delta, "{name}");
        assert_eq!(render("mode=single").ok, vendor.key.optional, "{name}");
    }
}
