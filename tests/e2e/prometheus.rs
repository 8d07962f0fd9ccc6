//! The bridge straight into a real Prometheus.

use genai_bridge::commands::demo::{Dialect, Simulation};

use crate::peers::Prometheus;
use crate::support::{Engine, Folder, Process, free_address, run_bridge, wait_until};

#[test]
fn the_preset_delivers_first_increases_stale_markers_and_totals_from_before_an_outage() {
    let (address, folder, mut simulation) = (free_address(), Folder::new(), Simulation::new(Dialect::Sglang, 3));
    let engine = Engine::showing(simulation.page());
    let settings = folder.write("bridge.yaml", "export: { vendor: prometheus, max_age: 2s }");
    let bridge =
        Process::start(&mut run_bridge(&[&engine.url(), "--config", &settings, "--endpoint", &address.to_string()]));

    // Prometheus is down while the series are born, and while the engine restarts.
    engine.wait_until_seen();
    simulation.serve(100);
    engine.show_and_wait(simulation.page());
    engine.go_down();
    simulation.restart();
    simulation.serve(10);
    engine.show_and_wait(simulation.page());
    (0..15).for_each(|_| engine.wait_until_seen());
    let prometheus = Prometheus::start_at(address, "");

    let counted = "sum(max_over_time(inference_usage_input_tokens_total[10m]) - min_over_time(inference_usage_input_tokens_total[10m]))";
    for requests in [0, 5] {
        simulation.serve(requests);
        engine.show(simulation.page());
        wait_until("the true total", || prometheus.value(counted) == Some(simulation.truth.input_tokens as f64));
    }
    assert_eq!(prometheus.value("sum(resets(inference_usage_input_tokens_total[10m]))"), Some(0.));
    assert_eq!(prometheus.value("sum(gen_ai_server_request_duration_seconds_count{job=\"sglang\"})"), Some(115.));
    assert_eq!(prometheus.value("inference_request_running"), Some(simulation.truth.running as f64));

    engine.go_down();
    wait_until("the gauge to end", || prometheus.query("inference_request_running").is_empty());
    assert!(!bridge.log().contains("rejected"), "{}", bridge.log());
}
