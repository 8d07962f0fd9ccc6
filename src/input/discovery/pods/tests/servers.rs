//! Pods with several servers, or with a proxy beside one.

use serde_json::json;

use super::{VLLM, check, container};

const LOOP: &str = "for p in 8000 8001; do vllm serve m --port $p & done";

#[test]
fn declared_ports_stand_in_for_those_that_a_script_hides() {
    let ports = [("", 8000), ("", 8001), ("nixl", 5557)];
    let found = |script, expected| check(json!({}), &[container("c", VLLM, script, &ports)], expected);
    for script in [
        LOOP,
        "for i in 0 1; do GPU=$i vllm serve m --port $((8000+i)) & done; wait",
        "P=8000; while more; do vllm serve m --port ${P} & P=$((P+1)); done",
        "start() { vllm serve $1 --port $2 & }\nstart a 8000\nstart b 8001",
        "P=8000\nvllm serve a --port $P &\nP=$((P+1))\nvllm serve b --port $P",
        "vllm serve a &\nvllm serve b --port $UNKNOWN",
        "if has_two; then vllm serve b --port 8001 & fi; vllm serve a --port 8000",
        "(exec vllm serve a --port 8000) &\nexec vllm serve b --port 8001",
    ] {
        found(script, ":8000, :8001");
    }
    found("vllm serve m --port $UNKNOWN & wait", ":8000");
    found("start() { vllm serve $1 --port 8001 & }\nstart a", ":8001");
    found("until vllm serve m --port $UNKNOWN; do sleep 1; done", ":8000");
}

#[test]
fn a_proxy_among_the_declared_ports_is_not_scraped() {
    let found = |proxy: &str, expected| {
        let script = format!("{LOOP}\n{proxy}");
        check(json!({}), &[container("c", VLLM, &script, &[("", 8000), ("", 8001), ("", 9000)])], expected);
    };
    found("python3 front.py --port 9000", ":8000, :8001");
    found("vllm bench serve --port 8000; python3 proxy.py --port 9000", ":8000, :8001");
    found("nginx -g 'daemon off;'", "skipped: cannot be told from its proxy's");
}

#[test]
fn one_container_may_run_two_engines() {
    let found = |script, expected| check(json!({}), &[container("c", VLLM, script, &[])], expected);
    found("GPU=0 vllm serve a --port 8000 &\nGPU=1 python3 -m sglang.launch_server --port 8001", ":8000, :8001");
    found("pkill -f 'vllm serve'; python3 -m sglang.launch_server", ":30000");
}

#[test]
fn an_engines_image_is_not_enough_beside_a_container_that_runs_the_engine() {
    let engine = || container("engine", VLLM, "vllm serve m --port 8001", &[]);
    let proxy = |ports| container("front", VLLM, "python3 /app/front.py", ports);
    let by_entry_point = || json!({ "name": "other", "image": VLLM, "args": ["m", "--port", "8002"] });
    check(json!({}), &[proxy(&[("http", 8000)]), engine()], ":8001");
    check(json!({}), &[engine(), proxy(&[])], ":8001");
    check(json!({}), &[by_entry_point(), proxy(&[])], ":8002");
    check(json!({}), &[by_entry_point(), engine()], ":8001, :8002");
    check(json!({}), &[proxy(&[])], ":8000");
}
