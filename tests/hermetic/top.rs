//! `top --once` against servers whose workload is known.

use std::sync::Mutex;

use axum::Router;
use axum::routing::get;
use genai_bridge::commands::demo::{Bounds, Dialect, Request, Simulation};
use serde_json::{Value, json};

use crate::support::{Engine, Finished, Folder, bridge, finish, serve};

/// First token after 0.04 s, last after 0.24 s.
const QUICK: Request =
    Request { input: 100, output: 11, cached: 50, queued: 0.02, per_token: 0.02, streaming: true, failed: false };
/// First token after 1.5 s, last after 9.5 s.
const SLOW: Request =
    Request { input: 1000, output: 401, cached: 0, queued: 1.3, per_token: 0.02, streaming: false, failed: true };

/// It has a past, and between its first two pages serves 90 quick requests and 10 slow ones.
fn server(dialect: Dialect, model: &str, seconds: &'static [f64]) -> String {
    let mut simulation = Simulation::of_model(dialect, 1, model, Bounds { seconds, tokens: &[1.0, 20.0, 200.0] });
    simulation.serve(500);
    let past = simulation.page();
    [QUICK; 90].into_iter().chain([SLOW; 10]).for_each(|request| simulation.finish(request));
    simulation.show_load(7, 3, 0.75);
    let first = std::sync::Arc::new(Mutex::new(Some(past)));
    let page = async move || first.lock().unwrap().take().unwrap_or_else(|| simulation.page());
    serve(Router::new().route("/metrics", get(page))).to_string()
}

fn once(arguments: &[&str]) -> Finished {
    let folder = Folder::new();
    // On a loaded machine a scrape may take longer than the usual timeout for this interval.
    let patient = folder.write("top.yaml", "scrape: { timeout: 60s }");
    let config = ["--config", &patient].into_iter().filter(|_| !arguments.contains(&"--config"));
    finish(bridge(&["top", "--once", "--window", "300ms", "--interval", "50ms"]).args(config).args(arguments))
}

fn report(arguments: &[&str]) -> Value {
    let finished = once(&[arguments, &["--output", "json"]].concat());
    assert!(finished.ok, "{}", finished.stderr);
    serde_json::from_str(&finished.stdout).unwrap()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-9, "{value}, not {expected}");
}

#[test]
fn a_model_on_two_engines_with_different_bounds_adds_up() {
    let report = report(&[&server(Dialect::Vllm, "m", &[0.1, 1.0, 2.5]), &server(Dialect::Sglang, "m", &[0.05, 2.0])]);
    let model = &report["models"][0];
    assert_eq!([&model["input_tokens"], &model["output_tokens"]], [38_000.0, 10_000.0]);
    // Two data-parallel ranks add up, and four tensor-parallel ones count once.
    assert_eq!([&model["running"], &model["waiting"], &model["kv_cache_utilization"]], [21.0, 9.0, 0.75]);
    assert_near(&model["cache_hit_rate"], 4500.0 / 19_000.0);
    assert_near(&model["error_rate"], 0.1);
    assert_eq!(model["partial"], json!(["error_rate"]));

    // SGLang's slow requests do not stream.
    let slow = json!({ "above": 1.0, "at_most": 2.5 });
    let expected = json!({ "count": 190, "p50": { "above": null, "at_most": 0.1 }, "p95": slow, "p99": slow });
    assert_eq!(model["time_to_first_token"], expected);
    assert_eq!(model["duration"]["p99"], json!({ "above": 2.5, "at_most": null }));

    // A cap of 200 would in truth have saved 201 tokens on each of 20 requests.
    let cap = &model["output_length"]["caps"][2];
    assert_eq!((&cap["max_tokens"], &cap["share_cut"]), (&json!(200.0), &json!({ "least": 0.1, "most": 0.1 })));
    assert_eq!(cap["tokens_saved"], json!({ "least": 2400.0, "most": 5640.0 }));

    for target in report["targets"].as_array().unwrap() {
        let seconds = target["output_tokens"].as_f64().unwrap() / target["output_tokens_per_second"].as_f64().unwrap();
        assert!((0.29..=report["seconds"].as_f64().unwrap()).contains(&seconds), "{seconds}");
        let lacks = if target["engines"][0] == "sglang" { json!(["error_rate"]) } else { json!([]) };
        assert_eq!(target["unavailable"], lacks);
    }
}

#[test]
fn a_disaggregated_request_counts_once_whatever_is_set_for_the_backend() {
    let folder = Folder::new();
    let [prefill, decode] =
        ["prefill", "decode"].map(|role| json!({ "url": server(Dialect::Vllm, "m", &[0.1, 2.0]), "role": role }));
    let renamed = folder.write("names.yaml", "instruments: { inference.usage.input_tokens: { rename: acme.prompt } }");
    let config = json!({
        "targets": [prefill, decode],
        "mappings": renamed,
        "scrape": { "timeout": "60s" },
        "state_dir": folder.path("state"),
        "export": { "temporality": "delta", "bounds": { "inference.request.queue.duration": [0.1] } },
    });
    let model = &report(&["--config", &folder.write("bridge.yaml", config.to_string())])["models"][0];
    assert_eq!(model["input_tokens"], 19_000.0);
    assert_eq!(model["queue_wait"]["p95"], json!({ "above": 0.1, "at_most": 2.0 }));
    assert!(model["cache_hit_rate"].is_number());
    assert_eq!((&model["unavailable"], &model["partial"]), (&json!(["time_to_first_token", "duration"]), &json!([])));
    assert!(!std::path::Path::new(&folder.path("state")).exists());
}

#[test]
fn the_table_tells_idle_from_unavailable_and_keeps_names_as_text() {
    let idle = Engine::showing(
        Simulation::of_model(Dialect::Vllm, 1, "a\u{1b}[2J", Bounds { seconds: &[1.0], tokens: &[1.0] }).page(),
    );
    let down = Engine::showing("");
    down.answer("/metrics", 503, "");
    let finished = once(&[&idle.url(), &format!("http://user:hunter2@{}/metrics?key=hunter2", down.url())]);
    let cells = |start: &str| -> Vec<&str> {
        finished.stdout.lines().find(|line| line.starts_with(start)).unwrap().split_whitespace().collect()
    };
    assert_eq!(cells(r"a\u{1b}[2J")[1..7], ["vllm", "1/1", "0", "0", "-", "-"]);
    assert_eq!(cells("(unknown)")[1..], [&["0/1!"][..], &["n/a"; 19]].concat());
    assert!(finished.ok && finished.stderr.contains("503"), "{}", finished.stderr);
    assert!(!finished.stdout.contains("hunter2") && !finished.stderr.contains("hunter2"));
    assert!(!once(&[&down.url()]).ok);
}

#[test]
fn the_demo_fleet_can_be_sorted_and_filtered() {
    let arguments = "demo --top --once --window 10ms --output json --sort kv --filter CODER";
    let finished = finish(&mut bridge(&arguments.split(' ').collect::<Vec<_>>()));
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    let names: Vec<_> = report["targets"].as_array().unwrap().iter().map(|row| &row["target"]).collect();
    assert_eq!(names, ["gpu-3", "gpu-2"]);
}

#[test]
fn mistakes_come_with_a_remedy() {
    let address = Engine::showing("").url();
    let check = |arguments: &[&str], remedy: &str| {
        let finished = finish(&mut bridge(arguments));
        assert!(!finished.ok && finished.stderr.contains(remedy), "{}", finished.stderr);
    };
    check(&["top"], "give an address");
    check(&["top", &address], "add --once");
    check(&["top", &address, "--window", "5s"], "give 6s or more");
    check(&["top", &address, "--output", "json"], "--once");
    check(&["demo", "--once"], "--top");
}
