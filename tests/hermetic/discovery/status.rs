use genai_bridge::commands::demo::{Dialect, Simulation};
use serde_json::json;

use super::{page, start, status, wait_for_targets};
use crate::support::{Answer, Backend, Engine, Folder, Process, run_bridge, wait_for, wait_until};

#[test]
fn tells_what_is_wrong_and_keeps_text_as_text() {
    let (folder, backend) = (Folder::new(), Backend::start());
    let renamed = Simulation::new(Dialect::Vllm, 1).page().replace("num_requests_running", "requests_in_batch");
    let (partial, down) = (Engine::showing(renamed), Engine::showing(""));
    down.answer("/metrics", 503, "");
    backend.always(Answer::Refuse(401, "<i>no</i>".into()));
    let list = json!([
        { "targets": [partial.url(), format!("http://user:hunter2@{}/metrics?key=hunter2", down.url())] },
        { "targets": ["127.0.0.1:1"], "labels": { "genai_bridge_role": "<script>" } },
    ]);
    folder.write("list.json", list.to_string());
    let bridge = start(&folder, &backend, "discovery: { files: list.json }");
    let now = wait_for("all three troubles", || {
        let now = status(&bridge);
        let states = [&now["targets"][0]["state"], &now["targets"][1]["state"]];
        (states == ["down", "warning"] && now["export"]["error"].is_string()).then_some(now)
    });
    assert!(now["targets"][0]["error"].as_str().unwrap().contains("503"));
    assert_eq!(now["targets"][1]["engine"], "vllm");
    assert!(now["targets"][1]["missing_instruments"].as_array().unwrap().contains(&json!("inference.request.running")));
    assert!(now["export"]["queued_points"].as_u64() > Some(0));
    assert_eq!(bridge.own_metric(&["genai_bridge_discovery_faults"]), Some(1.0));

    let html = bridge.page("/").1;
    for shown in ["503", "inference.request.running", "&lt;script&gt;", "&lt;i&gt;no", "points queued"] {
        assert!(html.contains(shown), "{shown}: {html}");
    }
    let everything = [html, now.to_string(), bridge.log()].concat();
    assert!(!everything.contains("hunter2") && !bridge.page("/").1.contains("<script"));
}

#[test]
fn own_metrics_forget_a_target_that_is_gone() {
    let (folder, backend, engine) = (Folder::new(), Backend::start(), Engine::showing(page(1)));
    folder.write("list.json", json!([{ "targets": [engine.url()] }]).to_string());
    let config = folder.write("config.yaml", "discovery: { files: list.json }");
    let mut command = run_bridge(&["--config", &config, "--endpoint", &backend.url("grpc")]);
    let bridge = Process::start(command.env("OTEL_METRIC_EXPORT_INTERVAL", "100"));
    wait_until("the target's health to be exported", || backend.books().total("genai_bridge.target.up").is_some());
    folder.write("list.json", "[]");
    wait_for_targets(&bridge, 0);
    assert_eq!(bridge.own_metric(&["genai_bridge_target_up"]), None);
}
