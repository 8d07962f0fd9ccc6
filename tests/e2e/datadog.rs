//! The Datadog preset, through the translator that Datadog's Agent and exporter use.

use std::fs::File;

use serde_json::Value;

use crate::peers::{FileCollector, program};
use crate::support::names::*;
use crate::support::{Engine, Folder, Process, finish, run_bridge, wait_until};

/// Each request waited 45 µs, far less than the first bound, and took 0.75 s.
fn page(requests: u32) -> String {
    let histogram = |name: &str, buckets: [u32; 3], seconds: f64| {
        let mut lines = format!("# TYPE vllm:{name} histogram\n");
        for (bound, count) in ["0.3", "0.5", "0.8", "+Inf"].into_iter().zip(buckets.into_iter().chain([requests])) {
            lines += &format!("vllm:{name}_bucket{{le=\"{bound}\"}} {count}\n");
        }
        lines += &format!("vllm:{name}_count {requests}\nvllm:{name}_sum {}\n", seconds * f64::from(requests));
        lines
    };
    let tokens = format!("# TYPE vllm:prompt_tokens_total counter\nvllm:prompt_tokens_total {}\n", requests * 30);
    let queue = histogram("request_queue_time_seconds", [requests; 3], 45e-6);
    let duration = histogram("e2e_request_latency_seconds", [0, 0, requests], 0.75);
    [tokens, queue, duration].concat()
}

/// What Datadog would submit for 20 requests, if the bridge is run with these arguments.
fn submitted(arguments: &[&str]) -> Vec<Value> {
    let mut collector = FileCollector::start();
    let folder = Folder::new();
    let engine = Engine::showing(page(1000));
    let mut command = run_bridge(&[&engine.url(), "--endpoint", &collector.http.to_string(), "--interval", "1s"]);
    command.args(arguments).env("GENAI_BRIDGE_KEY", "unused").env("XDG_STATE_HOME", folder.path("state"));
    let _bridge = Process::start(&mut command);
    engine.wait_until_seen();
    engine.show(page(1020));
    wait_until("the requests", || collector.books().total(QUEUE) == Some(20.));
    collector.stop();
    collector.books().assert_sound();

    let translated = finish(program("datadog-translator").stdin(File::open(collector.file()).unwrap()));
    assert!(translated.ok, "{}", translated.stderr);
    translated.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A field of all that was submitted under a name.
fn values(submitted: &[Value], name: &str, field: &str) -> Vec<f64> {
    submitted.iter().filter(|each| each["name"] == name).map(|each| each[field].as_f64().unwrap()).collect()
}

#[test]
fn the_preset_gives_true_totals_and_a_range_that_holds_the_mean() {
    let submitted = submitted(&["--vendor", "datadog"]);
    assert_eq!(values(&submitted, INPUT, "value").iter().sum::<f64>(), 600.);
    assert!(submitted.iter().filter(|each| each["name"] == INPUT).all(|each| each["is_count"] == true));
    for (name, mean, min, max) in [(QUEUE, 45e-6, 0., 0.3), (DURATION, 0.75, 0.5, 0.8)] {
        assert_eq!(values(&submitted, name, "count"), [20.]);
        assert!((values(&submitted, name, "sum")[0] / 20. - mean).abs() < 1e-9);
        assert_eq!(values(&submitted, name, "min"), [min]);
        assert_eq!(values(&submitted, name, "max"), [max]);
    }
}

/// If this fails, the preset may no longer need its `zero_bound`.
#[test]
fn without_the_preset_the_minimum_is_the_first_bound() {
    let submitted = submitted(&["--temporality", "delta", "--protocol", "http/protobuf"]);
    assert!(values(&submitted, QUEUE, "min")[0] > 0.29);
}
