//! The bridge into a real OpenTelemetry Collector.

use genai_bridge::commands::demo::Dialect;

use crate::peers::{FileCollector, collector, written_books};
use crate::support::names::*;
use crate::support::{Engine, Folder, Process, TimedEngine, free_address, run_bridge, wait_until};

/// Traffic, a restart of both engines, more traffic, and SIGTERM.
fn true_totals_arrive(protocol: &str, compression: &str, temporality: &str) {
    let (collector, folder) = (FileCollector::start(), Folder::new());
    let mut fleet = [Dialect::Vllm, Dialect::Sglang].map(|dialect| TimedEngine::new(dialect, 7));
    let endpoint = if protocol == "grpc" { collector.grpc } else { collector.http }.to_string();
    let mut command =
        run_bridge(&[&fleet[0].server.url(), &fleet[1].server.url(), "--endpoint", &endpoint, "--passthrough", "all"]);
    command.args(["--protocol", protocol, "--compression", compression, "--temporality", temporality]);
    let mut bridge = Process::start(command.env("XDG_STATE_HOME", folder.path("state")));

    for engine in &mut fleet {
        engine.server.wait_until_seen();
        engine.serve(300);
        engine.restart();
        engine.serve(20);
        engine.serve(45);
    }
    assert!(bridge.stop().success());
    assert!(!bridge.log().contains("export to"), "{}", bridge.log());

    wait_until("the Collector's file", || collector.books().total("genai_bridge.targets").is_some());
    let books = collector.books();
    books.assert_sound();
    for (truth, engine) in fleet.iter().map(TimedEngine::truth).zip(["vllm", "sglang"]) {
        let total = |name| books.total_of(name, &[("gen_ai.provider.name", engine)]).map(|total| total as u64);
        assert_eq!([INPUT, OUTPUT].map(total), [Some(truth.input_tokens), Some(truth.output_tokens)]);
        assert_eq!([FINISHED, TTFT, DURATION, QUEUE].map(total), [Some(truth.requests); 4]);
        assert_eq!([TPOT, RUNNING].map(total), [Some(truth.longer_requests), Some(truth.running)]);
        assert_eq!(books.total(&format!("{engine}:prompt_tokens_total")), Some(truth.input_tokens as f64));
    }
}

#[test]
fn grpc() {
    true_totals_arrive("grpc", "gzip", "cumulative");
    true_totals_arrive("grpc", "zstd", "delta");
}

#[test]
fn http() {
    true_totals_arrive("http/protobuf", "zstd", "cumulative");
    true_totals_arrive("http/json", "gzip", "delta");
}

#[test]
fn requests_over_its_size_limit_are_split_and_lose_nothing() {
    let page = |count: u64| -> String {
        let line = |model| format!("vllm:prompt_tokens_total{{model_name=\"model-{model}\"}} {count}\n");
        ["# TYPE vllm:prompt_tokens_total counter\n".to_owned()].into_iter().chain((0..25).map(line)).collect()
    };
    for compression in ["gzip", "none"] {
        let (folder, address) = (Folder::new(), free_address());
        let configuration = format!(
            "receivers: {{ otlp: {{ protocols: {{ http: {{ endpoint: '{address}', max_request_body_size: 2000 }} }} }} }}\n\
             exporters: {{ file: {{ path: '{}', flush_interval: 100ms }} }}\n\
             service: {{ pipelines: {{ metrics: {{ receivers: [otlp], exporters: [file] }} }} }}",
            folder.path("out.json")
        );
        let _collector = collector(&folder, "collector.yaml", &configuration);
        let engine = Engine::showing(page(1_000_000));
        let mut command = run_bridge(&[&engine.url(), "--endpoint", &address.to_string(), "--temporality", "delta"]);
        command.args([
            "--protocol",
            "http/protobuf",
            "--compression",
            compression,
            "--state-dir",
            &folder.path("state"),
        ]);
        let bridge = Process::start(&mut command);
        engine.wait_until_seen();
        engine.show(page(1_000_300));

        bridge.wait_for_log("request body too large");
        wait_until("the true total", || written_books(&folder.path("out.json")).total(INPUT) == Some(7500.));
        written_books(&folder.path("out.json")).assert_sound();
    }
}
