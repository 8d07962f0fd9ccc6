//! Bridges behind a real Target Allocator, with the chart's configuration for both.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{Gauge, Sum, metric::Data};
use serde_json::{Value, json};

use super::cluster::{Cluster, HOME, MODELS};
use super::pods::{Pod, loopback, manifest, vllm};
use super::release::{NAME, Release, scraped, status};
use crate::peers::program;
use crate::support::names::*;
use crate::support::{Backend, Books, Process, free_address, get, serve_at, wait_until};

const PODS: usize = 300;
/// Looking costs the bridges time.
const POLL: Duration = Duration::from_millis(500);

/// Shows `served` output tokens. Its input tokens and its gauge count its scrapes, so it never stands still.
fn engine(number: usize, served: Arc<AtomicU64>) -> SocketAddr {
    let scrapes = Arc::new(AtomicU64::new(0));
    let page = async move || {
        let scrapes = scrapes.fetch_add(1, SeqCst);
        let line = |name, kind, value| format!("# TYPE vllm:{name} {kind}\nvllm:{name}{{model_name=\"m\"}} {value}\n");
        [
            line("generation_tokens_total", "counter", served.load(SeqCst)),
            line("prompt_tokens_total", "counter", scrapes),
            line("num_requests_running", "gauge", scrapes),
        ]
        .concat()
    };
    serve_at(&loopback(number), Router::new().route("/metrics", axum::routing::get(page)))
}

fn start_allocator(cluster: &Cluster, release: &Release, address: SocketAddr) -> Process {
    let map = cluster.get(&format!("/api/v1/namespaces/{HOME}/configmaps/{NAME}-allocator"));
    let mut config: Value = serde_saphyr::from_str(map["data"]["targetallocator.yaml"].as_str().unwrap()).unwrap();
    config["config"]["scrape_configs"][0]["kubernetes_sd_configs"][0]["kubeconfig_file"] =
        (&*release.kubeconfig).into();
    let file = cluster.folder.write("allocator.yaml", config.to_string());
    let arguments = ["--config-file", &file, "--kubeconfig-path", &release.kubeconfig];
    Process::start(program("otel-allocator").args(arguments).args(["--listen-addr", &address.to_string()]))
}

/// The pods whose engine's port the allocator gives to this bridge.
fn share(allocator: SocketAddr, bridge: &str) -> Option<Vec<String>> {
    let (_, body) = get(&format!("http://{allocator}/jobs/engines/targets?collector_id={bridge}"))?;
    let groups: Vec<Value> = serde_json::from_str(&body).unwrap();
    let label =
        |group: &Value, name| group["labels"][format!("__meta_kubernetes_pod_{name}")].as_str().map(str::to_owned);
    let engines = groups.iter().filter(|group| label(group, "container_port_name").as_deref() != Some("nixl"));
    let mut pods: Vec<_> = engines.map(|group| format!("{MODELS}/{}", label(group, "name").unwrap())).collect();
    pods.sort();
    Some(pods)
}

/// Each bridge has a queue of its own, so an old owner's last points can arrive after the new owner's first.
fn books_in_order_of_time(backend: &Backend) -> Books {
    let mut scrapes: Vec<_> = backend.received().into_iter().flat_map(|each| each.request.resource_metrics).collect();
    scrapes.sort_by_key(|scrape| match &scrape.scope_metrics[0].metrics[0].data {
        Some(Data::Sum(Sum { data_points, .. }) | Data::Gauge(Gauge { data_points })) => data_points[0].time_unix_nano,
        other => panic!("{other:?}"),
    });
    let mut books = Books::default();
    books.enter(&ExportMetricsServiceRequest { resource_metrics: scrapes });
    books
}

/// Each delta of input tokens covers the scrapes up to the one that the gauge names. No two may cover the same.
fn assert_no_scrape_counted_twice(books: &Books) {
    let (deltas, gauges) = (books.select(INPUT, &[]), books.select(RUNNING, &[]));
    assert_eq!((deltas.len(), gauges.len()), (PODS, PODS));
    for ((stream, deltas), (_, gauge)) in deltas.into_iter().zip(gauges) {
        let reading: BTreeMap<_, _> = gauge.iter().map(|point| (point.time, point.value)).collect();
        let ends = deltas.iter().filter_map(|delta| Some((reading.get(&delta.time).copied()??, delta.value?)));
        let mut spans: Vec<_> = ends.map(|(end, delta)| ((end - delta) as u64, end as u64)).collect();
        spans.sort();
        assert!(spans.len() > 1 && spans.windows(2).all(|two| two[0].1 <= two[1].0), "{}: {spans:?}", stream.instance);
    }
}

fn hand_overs_count_nothing_twice(temporality: &str) {
    let (cluster, backend, address) = (Cluster::start(), Backend::start(), free_address());
    let served = Arc::new(AtomicU64::new(0));
    for number in 0..PODS {
        let engine = engine(number, served.clone());
        Pod::run(&cluster, manifest(&format!("engine-{number}"), vllm(engine)), engine.ip());
    }
    let values = json!({
        "mode": "allocator", "allocator": { "handover": "10s" }, "discovery": { "namespaces": [MODELS] },
        "export": { "endpoint": backend.url("grpc"), "temporality": temporality },
        "config": { "interval": "2s", "scrape": { "timeout": "30s" } },
    });
    let mut release = Release::install(&cluster, values);
    release.addresses.push((format!("{NAME}-allocator:8080"), address.to_string()));
    let allocator = start_allocator(&cluster, &release, address);

    let join = |number: usize| {
        let name = format!("{NAME}-{number}");
        let pod = Pod::run(&cluster, release.pod(&name), [127, 0, 0, 1].into());
        (release.start(&cluster, &name), name, pod)
    };
    let serve = |tokens| {
        let each = served.fetch_add(tokens, SeqCst) + tokens;
        let truth = Some((each * PODS as u64) as f64);
        wait_until("the tokens", || {
            std::thread::sleep(POLL);
            backend.books().total(OUTPUT) >= truth
        });
        assert_eq!(backend.books().total(OUTPUT), truth);
    };
    let settle = |bridges: &[(Process, String, Pod)]| {
        wait_until("every pod to be with its bridge", || {
            std::thread::sleep(POLL);
            let shares: Vec<_> = bridges.iter().map(|(bridge, ..)| scraped(bridge)).collect();
            let mut own = bridges.iter().zip(&shares);
            own.all(|((_, name, _), pods)| !pods.is_empty() && share(address, name).as_ref() == Some(pods))
                && shares.concat().len() == PODS
        });
    };

    let mut bridges = Vec::from([0, 1, 2].map(join));
    settle(&bridges);
    serve(100);
    bridges.push(join(3));
    settle(&bridges);
    serve(50);

    // The fourth dies with its baselines stored, the others count its pods, and it comes back.
    let (process, _, pod) = bridges.pop().unwrap();
    drop(process);
    pod.delete(0);
    settle(&bridges);
    serve(20);
    bridges.push(join(3));
    settle(&bridges);
    serve(5);

    drop(allocator);
    if temporality == "delta" {
        for (bridge, ..) in &bridges {
            wait_until("the leases to end", || status(bridge)["targets"] == json!([]));
        }
    } else {
        // Longer than a lease lasts.
        std::thread::sleep(Duration::from_secs(12));
        serve(1);
    }
    let books = books_in_order_of_time(&backend);
    if temporality == "delta" {
        assert_no_scrape_counted_twice(&books);
    }
    books.assert_sound();
    assert_eq!(books.total(OUTPUT), Some((served.load(SeqCst) * PODS as u64) as f64));
}

#[test]
fn cumulative() {
    hand_overs_count_nothing_twice("cumulative");
}

#[test]
fn delta() {
    hand_overs_count_nothing_twice("delta");
}
