//! The bridge straight into a real Prometheus.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use genai_bridge::commands::demo::Dialect;
use genai_bridge::support::time;
use serde_json::json;

use crate::peers::Prometheus;
use crate::support::{
    Engine, Folder, Process, TimedEngine, client, free_address, run_bridge, send, serve_at, wait_until,
};

const INPUT_TOKENS: &str = "inference_usage_input_tokens_total";
const OTLP_PATH: &str = "/api/v1/otlp/v1/metrics";

/// What `increase()` would give without extrapolation: the rises, and the whole value after a fall.
fn billed(prometheus: &Prometheus, selector: &str) -> f64 {
    let mut billed = 0.0;
    for series in prometheus.query(&format!("{selector}[10m]")) {
        let value = |sample: &serde_json::Value| sample[1].as_str().unwrap().parse().unwrap();
        let values: Vec<f64> = series["values"].as_array().unwrap().iter().map(value).collect();
        for pair in values.windows(2) {
            billed += if pair[1] >= pair[0] { pair[1] - pair[0] } else { pair[1] };
        }
    }
    billed
}

#[test]
fn the_preset_delivers_first_increases_stale_markers_and_totals_from_before_an_outage() {
    let (address, folder) = (free_address(), Folder::new());
    let mut engine = TimedEngine::new(Dialect::Sglang, 3);
    let settings = folder.write("bridge.yaml", "export: { vendor: prometheus, max_age: 2s }");
    let bridge = Process::start(&mut run_bridge(&[
        &engine.server.url(),
        "--config",
        &settings,
        "--endpoint",
        &address.to_string(),
    ]));

    // Prometheus is down while the series are born, and while the engine restarts.
    engine.server.wait_until_seen();
    engine.serve(100);
    engine.restart();
    engine.serve(10);
    (0..15).for_each(|_| engine.server.wait_until_seen());
    let prometheus = Prometheus::start_at(address, "");

    for requests in [0, 5] {
        engine.serve(requests);
        wait_until("the true total", || billed(&prometheus, INPUT_TOKENS) == engine.truth().input_tokens as f64);
    }
    // The engine's restart shows as one: the stream holds its own total, with nothing carried over.
    assert_eq!(prometheus.value("max(resets(inference_usage_input_tokens_total[10m]))"), Some(1.));
    assert_eq!(billed(&prometheus, "gen_ai_server_request_duration_seconds_count{job=\"sglang\"}"), 115.);
    assert_eq!(prometheus.value("inference_request_running"), Some(engine.truth().running as f64));

    engine.server.go_down();
    wait_until("the gauge to end", || prometheus.query("inference_request_running").is_empty());
    assert!(!bridge.log().contains("rejected"), "{}", bridge.log());
}

/// Runs an engine that serves and restarts while nothing listens at the bridge's endpoint.
fn bridge_with_a_backlog(export: &str, endpoint: SocketAddr, folder: &Folder) -> (Process, TimedEngine) {
    let mut engine = TimedEngine::new(Dialect::Vllm, 5);
    let settings = folder.write("bridge.yaml", format!("export: {{ vendor: prometheus, {export} }}"));
    let bridge = Process::start(&mut run_bridge(&[
        &engine.server.url(),
        "--config",
        &settings,
        "--endpoint",
        &endpoint.to_string(),
    ]));
    engine.server.wait_until_seen();
    for round in 0..12 {
        if round == 6 {
            engine.restart();
        }
        engine.serve(10);
    }
    (bridge, engine)
}

#[test]
fn a_merged_resource_that_takes_many_requests_arrives_in_order() {
    for export in ["max_queue: 20kB, max_batch_points: 7", "max_age: 2s, max_batch_points: 7"] {
        let (address, folder) = (free_address(), Folder::new());
        let (bridge, engine) = bridge_with_a_backlog(export, address, &folder);
        let prometheus = Prometheus::start_at(address, "");
        wait_until("the true total", || billed(&prometheus, INPUT_TOKENS) == engine.truth().input_tokens as f64);
        wait_until("the requests", || billed(&prometheus, "gen_ai_server_request_duration_seconds_count") == 120.);
        assert!(bridge.own_metric(&["export_points", "merged"]) > Some(0.));
        assert!(!bridge.log().contains("invalid"), "{}", bridge.log());
    }
}

#[test]
fn a_backlog_that_is_stored_and_sent_again_counts_once_and_loses_nothing() {
    let (address, folder) = (free_address(), Folder::new());
    let (bridge, mut engine) = bridge_with_a_backlog("", address, &folder);
    let prometheus = Prometheus::start();
    // A gateway that loses the reply to the request after the probe.
    let (url, requests) = (format!("{}{OTLP_PATH}", prometheus.url), Arc::new(AtomicUsize::new(0)));
    let pass_on = async move |headers: HeaderMap, body: Bytes| {
        let response = client().post(&url).headers(headers).body(body).send().await.unwrap();
        let is_lost = requests.fetch_add(1, Ordering::Relaxed) == 1;
        (if is_lost { StatusCode::GATEWAY_TIMEOUT } else { response.status() }, response.bytes().await.unwrap())
    };
    serve_at(&address.to_string(), axum::Router::new().fallback(pass_on));

    bridge.wait_for_log("out of order");
    engine.serve(10);
    wait_until("the true total", || billed(&prometheus, INPUT_TOKENS) == engine.truth().input_tokens as f64);
    assert_eq!(bridge.own_metric(&["export_points", "rejected"]), Some(0.));
}

#[test]
fn a_forwarded_delta_that_prometheus_always_refuses_holds_nothing_back() {
    let (prometheus, receiver) = (Prometheus::start(), free_address());
    let page = |count: u64| {
        format!("# TYPE vllm:prompt_tokens_total counter\nvllm:prompt_tokens_total{{model_name=\"m\"}} {count}\n")
    };
    let engine = Engine::showing(page(1_000_000));
    let mut command = run_bridge(&[&engine.url(), "--vendor", "prometheus", "--endpoint", &prometheus.url]);
    let bridge = Process::start(command.args(["--receive", &receiver.to_string()]));
    engine.wait_until_seen();

    for step in 1..=14 {
        let sum = |name: &str, temporality: u8| {
            let point = json!({ "startTimeUnixNano": "1", "timeUnixNano": time::now().to_string(), "asDouble": step });
            let sum = json!({ "aggregationTemporality": temporality, "isMonotonic": true, "dataPoints": [point] });
            json!({ "name": name, "sum": sum })
        };
        let resource = json!({ "attributes": [{ "key": "service.name", "value": { "stringValue": "app" } }] });
        let scope = json!({ "metrics": [sum("app.deltas", 1), sum("app.orders", 2)] });
        let request = json!({ "resourceMetrics": [{ "resource": resource, "scopeMetrics": [scope] }] });
        let post = client().post(format!("http://{receiver}/v1/metrics")).header("content-type", "application/json");
        assert_eq!(send(post.body(request.to_string())).unwrap().0, 200);
        engine.show_and_wait(page(1_000_000 + 100 * step));
    }
    wait_until("the engine's total", || billed(&prometheus, INPUT_TOKENS) == 1400.);
    wait_until("the application's other points", || billed(&prometheus, "app_orders_total") == 13.);
    wait_until("the deltas to be dropped", || bridge.own_metric(&["export_points", "rejected"]) == Some(14.));
}
