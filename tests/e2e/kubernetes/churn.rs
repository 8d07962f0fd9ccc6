//! Memory while pods come and go.

use axum::Router;
use axum::body::Bytes;
use genai_bridge::commands::demo::{Dialect, Simulation};
use reqwest::Method;
use serde_json::{Value, json};

use super::cluster::{Cluster, MODELS};
use super::pods::{Pod, loopback, manifest, vllm};
use super::release::{Release, scraped, status};
use crate::support::{Process, serve, serve_at, wait_until};

const AT_ONCE: usize = 500;
const WAVES: usize = 20;
/// The heap's high-water mark has settled by then.
const WARM_UP: usize = 10;
/// Keeping 300 bytes for each pod that is gone would exceed this.
const ALLOWED_GROWTH_KIB: u64 = 1024;

fn heap_kib(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn memory_is_flat_after_ten_thousand_pods() {
    let (cluster, page) = (Cluster::start(), Simulation::new(Dialect::Vllm, 1).page());
    let router = Router::new().route("/metrics", axum::routing::get(page));
    let engines: Vec<_> = (0..AT_ONCE).map(|number| serve_at(&loopback(number), router.clone())).collect();
    let destination = serve(Router::new().fallback(async |_: Bytes| ()));
    let values = json!({
        "discovery": { "namespaces": [MODELS] }, "config": { "interval": "2s" },
        "export": { "endpoint": destination.to_string(), "protocol": "http/protobuf" },
    });
    let mut command = Release::install(&cluster, values).command(&cluster, "bridge-0", None);
    // Exporting own metrics raises the heap's high-water mark, so it must happen in every wave, the first ones too.
    let bridge = Process::start(command.args(["--listen", "127.0.0.1:0"]).env("OTEL_METRIC_EXPORT_INTERVAL", "2000"));

    let mut sizes = Vec::new();
    for wave in 0..WAVES {
        std::thread::scope(|scope| {
            for engines in engines.chunks(AT_ONCE / 4) {
                scope.spawn(|| {
                    for engine in engines.iter() {
                        Pod::run(
                            &cluster,
                            manifest(&format!("wave-{wave}-{}", engine.ip()), vllm(*engine)),
                            engine.ip(),
                        );
                    }
                });
            }
        });
        wait_until("every pod to be scraped", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            scraped(&bridge).len() == AT_ONCE
        });
        assert_eq!(bridge.own_metric(&["genai_bridge_target_up"]), Some(AT_ONCE as f64));
        sizes.push(heap_kib(&bridge));
        println!("wave {wave}: {} KiB of heap", sizes[wave]);
        cluster.call(Method::DELETE, &format!("/api/v1/namespaces/{MODELS}/pods?gracePeriodSeconds=0"), Value::Null);
        wait_until("every pod to be gone", || status(&bridge)["targets"] == json!([]));
    }
    // A leak raises the least of the last waves, which a passing peak does not.
    let (early, late) = (sizes[..WARM_UP].iter().max().unwrap(), sizes[WAVES - 3..].iter().min().unwrap());
    assert!(*late < early + ALLOWED_GROWTH_KIB, "{sizes:?}");
    assert_eq!(status(&bridge)["discovery"]["skipped"], json!([]));
}
