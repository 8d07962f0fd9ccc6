mod followers;
mod platforms;
mod ranks;
mod roles;
mod servers;

use serde_json::{Value, json};

use super::kinds::KNOWN;
use super::{ApiPod, Pod};
use crate::input::discovery::finding::Finding;
use crate::pipeline::mapping::Catalog;

const VLLM: &str = "vllm/vllm-openai:v0.11.0";

/// Each target as its URL without the pod's IP, and its role; or the reason why there is none.
fn outcome(metadata: Value, spec: Value, status: Value) -> String {
    let pod: ApiPod = serde_json::from_value(json!({ "metadata": metadata, "spec": spec, "status": status })).unwrap();
    let describe = |finding| match finding {
        Finding::Target(target, _) => {
            let role = target.identity.profile.role.or(target.role_by_pod);
            let role = role.map(|role| format!(" {}", role.name())).unwrap_or_default();
            format!("{}{role}", target.url.as_str().replace("http://10.0.0.1", "").replace("/metrics", ""))
        }
        Finding::Skipped(skipped) => format!("skipped: {}", skipped.reason),
    };
    Pod::from(pod).findings(&[]).into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn running() -> Value {
    json!({ "phase": "Running", "podIP": "10.0.0.1" })
}

fn container(name: &str, image: &str, command: &str, ports: &[(&str, u16)]) -> Value {
    let ports: Vec<_> = ports.iter().map(|(name, port)| json!({ "name": name, "containerPort": port })).collect();
    json!({ "name": name, "image": image, "command": ["sh", "-c"], "args": [command], "ports": ports })
}

/// A vLLM container that runs this script and declares port 8000.
fn vllm(script: &str) -> Value {
    container("c", VLLM, script, &[("http", 8000)])
}

fn with_variable(mut container: Value, name: &str, value: &str) -> Value {
    container["env"] = json!([{ "name": name, "value": value }]);
    container
}

fn worker_index(index: &str) -> Value {
    labelled("leaderworkerset.sigs.k8s.io/worker-index", index)
}

#[track_caller]
fn check(metadata: Value, containers: &[Value], expected: &str) {
    let got = outcome(metadata, json!({ "containers": containers }), running());
    let fits = expected
        .strip_prefix("skipped: ")
        .map_or(got == expected, |why| got.starts_with("skipped") && got.contains(why));
    assert!(fits, "got `{got}`, not `{expected}`");
}

fn labelled(key: &str, value: &str) -> Value {
    json!({ "labels": { key: value } })
}

fn annotated(key: &str, value: &str) -> Value {
    json!({ "annotations": { format!("genai-bridge/{key}"): value } })
}

#[test]
fn every_built_in_engine_has_a_kind() {
    let mut kinds: Vec<_> = KNOWN.kinds.iter().filter_map(|kind| kind.engine.clone()).collect();
    let mut engines: Vec<_> = Catalog::load(&[]).unwrap().engines.keys().cloned().collect();
    kinds.sort();
    engines.sort();
    assert_eq!(kinds, engines);
}

#[test]
fn recognises_engines_without_annotations() {
    let alone =
        |image, command, ports: &[_], expected| check(json!({}), &[container("c", image, command, ports)], expected);
    alone(VLLM, "", &[], ":8000");
    alone("mirror:5000/hub/vllm/vllm-openai@sha256:0a", "--port=8001", &[("http", 8000)], ":8001");
    alone("own", "set -e; /opt/bin/vllm serve m \\\n --port \"8002\"", &[], ":8002");
    alone(VLLM, "", &[("nixl", 5557), ("metrics", 8200)], ":8200");
    alone(VLLM, "", &[("http", 8000), ("metrics", 8000)], ":8000");
    alone("lmsysorg/sglang:latest", "", &[], ":30000");
    alone("ghcr.io/huggingface/text-generation-inference:3", "", &[("metrics", 9000), ("http", 3000)], ":3000");
    alone("ghcr.io/ggml-org/llama.cpp:server", "", &[], ":8080");
    alone("nvcr.io/nvidia/tensorrt-llm/release:1.1", "", &[], ":8000");
    alone("kserve/huggingfaceserver:v0.16", "", &[], ":8080");
    alone("postgres:17", "", &[("", 8000)], "skipped: no container looks like an engine");

    let mut by_variable = container("c", VLLM, "--port $(PORT)", &[]);
    by_variable["env"] = json!([{ "name": "PORT", "value": "8003" }]);
    by_variable["readinessProbe"] = json!({ "httpGet": { "port": 8003, "scheme": "HTTPS" } });
    check(json!({}), &[by_variable], "https://10.0.0.1:8003");
    let two = [container("a", VLLM, "", &[]), container("b", "lmsysorg/sglang", "--port 8001", &[])];
    check(json!({}), &two, ":8000, :8001");
}

#[test]
fn leaves_out_routers_sidecars_and_followers() {
    let sglang = |command| [container("c", "lmsysorg/sglang", command, &[("", 30000)])];
    check(json!({}), &sglang("python -m sglang_router.launch_router"), "skipped: router");
    check(json!({}), &[container("c", "lmcache/lmstack-router", "", &[("", 8000)])], "skipped: router");
    let index = |value| labelled("leaderworkerset.sigs.k8s.io/worker-index", value);
    check(index("0"), &sglang(""), ":30000");
    check(index("1"), &sglang(""), "skipped: multi-node");
    check(index("12"), &[container("c", VLLM, "", &[])], "skipped: multi-node");
    check(index("1"), &[container("c", VLLM, "", &[("", 8200)])], ":8200");

    let proxy = container("p", "ghcr.io/llm-d/llm-d-routing-sidecar:v0.2.0", "--port=8000", &[("", 8000)]);
    let decode = |command| [proxy.clone(), container("vllm", "ghcr.io/llm-d/llm-d-cuda:v0.4", command, &[])];
    check(labelled("llm-d.ai/role", "decode"), &decode("--port 8200"), ":8200 decode");
    check(labelled("llm-d.ai/role", "both"), &decode("--port 8200"), ":8200");
    check(json!({ "annotations": { "prometheus.io/port": "8000" } }), &decode(""), "skipped: port cannot be told");

    let prometheus = |port| json!({ "annotations": { "prometheus.io/port": port, "prometheus.io/path": "/stats" } });
    let meshed = [container("istio-proxy", "istio/proxyv2", "", &[("", 15090)]), container("c", VLLM, "", &[])];
    check(prometheus("15020"), &meshed, ":8000");
    check(prometheus("8005"), &meshed, ":8005/stats");
}

#[test]
fn a_worker_behind_a_frontend_takes_no_role_from_a_label() {
    let labels = |kind| json!({ "labels": { "nvidia.com/dynamo-component-type": kind, "llm-d.ai/role": "decode" } });
    let main = |ports| [container("main", "nvcr.io/nvidia/ai-dynamo/vllm-runtime:1", "", ports)];
    check(labels("worker"), &main(&[("nixl", 19090), ("system", 9091)]), ":9091");
    check(labels("frontend"), &main(&[("http", 8000)]), ":8000");
    check(labels("planner"), &main(&[("metrics", 9085)]), "skipped: router");
}

#[test]
fn annotations_decide_but_never_leave_the_pod() {
    let engine = [container("c", VLLM, "", &[("http", 8000), ("rank1", 8001)])];
    check(annotated("port", "rank1, 8000, 8001"), &engine, ":8000, :8001");
    check(annotated("scrape", "False"), &engine, "skipped: is false");
    check(annotated("role", "Prefill"), &engine, ":8000 prefill");
    check(annotated("role", "prefil"), &engine, "skipped: its role must be");
    check(annotated("engine", "SGLang"), &[container("c", "own", "", &[])], ":30000");
    check(annotated("path", "/m?model=a"), &engine, ":8000/m?model=a");
    check(annotated("path", "@other.invalid/"), &engine, ":8000/@other.invalid/");
    check(annotated("path", "//other.invalid"), &engine, ":8000//other.invalid");
    check(annotated("path", "http://other.invalid/"), &engine, "skipped: not a URL");
    check(annotated("scheme", "http://other.invalid/#"), &engine, "skipped: http or https");
    for port in ["80@other.invalid", "0", "65536", "8000,"] {
        check(annotated("port", port), &engine, "skipped: number or name");
    }

    let on_host =
        |metadata, containers| outcome(metadata, json!({ "hostNetwork": true, "containers": containers }), running());
    assert_eq!(on_host(annotated("port", "8001"), json!(engine)), ":8001");
    assert!(on_host(annotated("port", "9100"), json!(engine)).contains("may be another program's"));
    let hinted = json!({ "annotations": { "prometheus.io/port": "9100" } });
    assert!(on_host(hinted, json!([container("c", VLLM, "", &[])])).contains("cannot be told"));
}

#[test]
fn a_pod_is_scraped_from_its_first_start_until_it_has_drained() {
    let in_state = |metadata, state: Value, last_state: Value| {
        let mut status = running();
        status["containerStatuses"] = json!([{ "name": "c", "state": state, "lastState": last_state }]);
        outcome(metadata, json!({ "containers": [container("c", VLLM, "", &[])] }), status)
    };
    let (none, terminating) = (|| json!({}), || json!({ "deletionTimestamp": "2026-01-01T00:00:00Z" }));
    let (waiting, ended) = (|| json!({ "waiting": {} }), || json!({ "terminated": { "exitCode": 1 } }));
    assert_eq!(in_state(none(), waiting(), none()), "skipped: it has not started yet");
    assert_eq!(in_state(none(), waiting(), ended()), ":8000");
    assert_eq!(in_state(terminating(), json!({ "running": {} }), none()), ":8000");
    assert_eq!(in_state(terminating(), ended(), none()), "skipped: it has ended");
}
