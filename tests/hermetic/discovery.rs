//! File and HTTP service discovery, and the status page.

mod files;
mod http;
mod settings;
mod status;

use serde_json::Value;

use crate::support::{Backend, Folder, Process, run_bridge, wait_until};

fn page(output_tokens: u32) -> String {
    format!(
        "# TYPE vllm:generation_tokens_total counter\nvllm:generation_tokens_total{{model_name=\"m\"}} {output_tokens}\n"
    )
}

/// A bridge that exports deltas, so that a target that was given up or listed twice shows in the total.
fn start(folder: &Folder, backend: &Backend, config: &str) -> Process {
    let (config, state) = (folder.write("config.yaml", config), folder.path("state"));
    let mut command = run_bridge(&["--config", &config, "--endpoint", &backend.url("grpc")]);
    Process::start(command.args(["--temporality", "delta", "--state-dir", &state]))
}

fn status(bridge: &Process) -> Value {
    serde_json::from_str(&bridge.page("/status.json").1).unwrap()
}

/// Until there are so many targets, and each has been scraped.
#[track_caller]
fn wait_for_targets(bridge: &Process, count: usize) {
    wait_until(&format!("{count} targets"), || {
        let status = status(bridge);
        let targets = status["targets"].as_array().unwrap();
        targets.len() == count && targets.iter().all(|target| target["engine"].is_string())
    });
}

#[track_caller]
fn wait_for_source_error(bridge: &Process, text: &str) {
    wait_until(text, || {
        status(bridge)["discovery"]["sources"][0]["error"].as_str().is_some_and(|it| it.contains(text))
    });
}
