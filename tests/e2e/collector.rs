//! The bridge into a real OpenTelemetry Collector.

use genai_bridge::commands::demo::{Dialect, Simulation};

use crate::peers::FileCollector;
use crate::support::names::*;
use crate::support::{Engine, Folder, Process, run_bridge, wait_until};

/// Traffic, a restart of both engines, more traffic, and SIGTERM.
fn true_totals_arrive(protocol: &str, compression: &str, temporality: &str) {
    let (collector, folder) = (FileCollector::start(), Folder::new());
    let mut fleet = [Dialect::Vllm, Dialect::Sglang]
        .map(|dialect| Simulation::new(dialect, 7))
        .map(|sim| (Engine::showing(sim.page()), sim));
    let endpoint = if protocol == "grpc" { collector.grpc } else { collector.http }.to_string();
    let mut command =
        run_bridge(&[&fleet[0].0.url(), &fleet[1].0.url(), "--endpoint", &endpoint, "--passthrough", "all"]);
    command.args(["--protocol", protocol, "--compression", compression, "--temporality", temporality]);
    let mut bridge = Process::start(command.env("XDG_STATE_HOME", folder.path("state")));

    for (engine, simulation) in &mut fleet {
        engine.wait_until_seen();
        simulation.serve(300);
        engine.show_and_wait(simulation.page());
        engine.go_down();
        simulation.restart();
        for requests in [20, 45] {
            simulation.serve(requests);
            engine.show_and_wait(simulation.page());
        }
    }
    assert!(bridge.stop().success());
    assert!(!bridge.log().contains("export to"), "{}", bridge.log());

    wait_until("the Collector's file", || collector.books().total("genai_bridge.targets").is_some());
    let books = collector.books();
    books.assert_sound();
    for ((_, Simulation { truth, .. }), engine) in fleet.iter().zip(["vllm", "sglang"]) {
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
