//! A mixed fleet with a known workload, pushed through the bridge into Prometheus.

use genai_bridge::commands::demo::{Bounds, Dialect, Request, Simulation};
use serde_json::json;

use super::RULES;
use crate::peers::Prometheus;
use crate::support::{Engine, Folder, Process, bridge, free_address, in_project, wait_until};

/// Served by two vLLM servers with different bounds, and by SGLang.
pub const CHAT: &str = r#"acme/"chat".8b+(x)\y"#;
/// Served by a prefill and a decode worker.
pub const SPLIT: &str = "split";
/// Its page has refusals and aborts, and lacks most instruments.
pub const TROUBLED: &str = "troubled";

/// Prometheus extrapolates by at most 1.1 intervals at each end of a series, so this many keep it within 2%.
const SAMPLES: usize = 120;

/// Each server gets 90 of these: first token after 0.04 s, last after 0.24 s.
const QUICK: Request =
    Request { input: 100, output: 11, cached: 50, queued: 0.02, per_token: 0.02, streaming: true, failed: false };
/// And 10 of these: first token after 1.5 s, of which 0.2 s are prefill, and last after 9.5 s.
const SLOW: Request =
    Request { input: 1000, output: 401, cached: 0, queued: 1.3, per_token: 0.02, streaming: false, failed: true };
pub const INPUT: f64 = 19_000.0;
pub const OUTPUT: f64 = 5_000.0;
pub const CACHED: f64 = 4_500.0;

const PRICES: &str = r#"
groups:
  - name: prices
    rules:
      - { record: "model:price_per_million_tokens", expr: vector(100), labels: { gen_ai_request_model: split, token: input } }
      - { record: "model:price_per_million_tokens", expr: vector(10), labels: { gen_ai_request_model: split, token: cached } }
      - { record: "model:price_per_million_tokens", expr: vector(400), labels: { gen_ai_request_model: split, token: output } }
"#;

pub struct Fleet {
    pub prometheus: Prometheus,
    _bridge: Process,
    _folder: Folder,
}

fn troubled_page(count: u32) -> String {
    format!(
        "vllm:num_requests_running{{model_name=\"{TROUBLED}\"}} 0\n\
         vllm:num_preemptions_total{{model_name=\"{TROUBLED}\"}} {count}\n\
         vllm:admission_rejections_total{{model_name=\"{TROUBLED}\"}} {count}\n\
         vllm:request_success_total{{model_name=\"{TROUBLED}\",finished_reason=\"abort\"}} {count}\n\
         http_requests_total{{handler=\"/v1/completions\",method=\"POST\",status=\"5xx\"}} {count}\n"
    )
}

impl Fleet {
    /// Returns once Prometheus has all of the workload.
    pub fn after_workload() -> Self {
        let servers: [(_, _, &[f64], _); 5] = [
            (Dialect::Vllm, CHAT, &[0.025, 0.1, 0.25, 1.0, 2.5], None),
            (Dialect::Vllm, CHAT, &[0.025, 0.1, 0.5, 2.0, 2.5], None),
            (Dialect::Sglang, CHAT, &[0.04, 0.2, 2.0, 20.0], None),
            (Dialect::Vllm, SPLIT, &[0.1, 0.3, 5.0], Some("prefill")),
            (Dialect::Vllm, SPLIT, &[0.1, 0.3, 10.0], Some("decode")),
        ];
        let mut servers = servers.map(|(dialect, model, seconds, role)| {
            let simulation = Simulation::of_model(dialect, 1, model, Bounds { seconds, tokens: &[1.0, 100.0] });
            (Engine::showing(simulation.page()), simulation, dialect, role)
        });
        let (troubled, down) = (Engine::showing(troubled_page(0)), Engine::showing(""));
        down.answer("/metrics", 503, "");

        let (folder, listen) = (Folder::new(), free_address());
        let configuration = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [in_project(RULES), folder.write("prices.yaml", PRICES)],
            "scrape_configs": [{ "job_name": "scraped", "static_configs": [{ "targets": [listen] }] }],
        });
        let prometheus = Prometheus::start_at(free_address(), &configuration.to_string());
        let targets = servers.iter().map(|(engine, .., role)| match role {
            Some(role) => json!({ "url": engine.url(), "role": role }),
            None => json!(engine.url()),
        });
        let targets: Vec<_> = targets.chain([json!(troubled.url()), json!(down.url())]).collect();
        let file = folder.write("bridge.yaml", json!({ "targets": targets, "listen": listen }).to_string());
        let mut command = bridge(&["run", "--config", &file, "--interval", "80ms", "--protocol", "http/protobuf"]);
        command.args(["--endpoint", &format!("{}/api/v1/otlp", prometheus.url)]);
        let bridge = Process::start(command.env("OTEL_METRIC_EXPORT_INTERVAL", "1000"));

        for (engine, simulation, dialect, _) in &mut servers {
            engine.wait_until_seen();
            [QUICK; 90].into_iter().chain([SLOW; 10]).for_each(|request| simulation.finish(request));
            simulation.show_load(7, 3, 0.75);
            let aborts = format!("sglang:num_aborted_requests_total{{model_name={CHAT:?}}} 6\n");
            engine.show(simulation.page() + if *dialect == Dialect::Sglang { aborts.as_str() } else { "" });
        }
        troubled.wait_until_seen();
        troubled.show_and_wait(troubled_page(30));
        let holds = |query: &str| wait_until(query, || prometheus.value(query).is_some());
        holds("count(inference_request_running == 7) == 9 and sum(inference_request_rejected_total) == 30");
        // Series that first showed with the workload are the shortest.
        for name in ["inference_request_aborted_total", "inference_usage_cache_read_input_tokens_total"] {
            holds(&format!("min(count_over_time({name}[10m])) >= {SAMPLES}"));
        }
        holds("count(count_over_time(genai_bridge_target_up[10m]) >= 2) == 14");
        Self { prometheus, _bridge: bridge, _folder: folder }
    }
}
