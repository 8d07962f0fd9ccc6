//! Pods as platforms make them.

use serde_json::json;

use super::{check, container, labelled, vllm, with_variable, worker_index};

#[test]
fn nim_is_found_by_its_image_or_its_operators_label() {
    let nim = |image| container("llm-ctr", image, "", &[("metrics", 8002), ("api", 8001)]);
    let operated = labelled("app.kubernetes.io/part-of", "nim-service");
    check(json!({}), &[nim("nvcr.io/nim/meta/llama-3.1-8b-instruct:1.8")], ":8001");
    check(operated, &[with_variable(nim("mirror/llama"), "NIM_SERVER_PORT", "9000")], ":9000");
    check(worker_index("1"), &[nim("nvcr.io/nim/meta/llama")], "skipped: further node");
    check(json!({}), &[container("c", "nvcr.io/nim/meta/llama", "download-to-cache", &[])], "skipped: downloads");
}

#[test]
fn kaito_has_one_page_for_each_workspace() {
    let kaito = |script| [container("w", "mcr.microsoft.com/aks/kaito/kaito-base:0.5.0", script, &[])];
    let script = "if [ \"${POD_INDEX}\" = \"0\" ]; then /w/vllm/multi-node-serving.sh leader --ray_port=6379; \
        python3 /w/vllm/inference_api.py; else /w/vllm/multi-node-serving.sh worker --ray_address=w-0; fi";
    let index = |value| labelled("apps.kubernetes.io/pod-index", value);
    check(index("0"), &kaito(script), ":5000");
    check(index("1"), &kaito(script), "skipped: further node");
    check(index("1"), &kaito("python3 /w/vllm/inference_api.py --port=5001"), ":5001");
    check(json!({}), &kaito("accelerate launch /w/tfs/inference_api.py"), "skipped: no container looks like");
}

#[test]
fn a_label_that_names_the_engine_gives_one_target() {
    let gke = |server| labelled("ai.gke.io/inference-server", server);
    let own = || container("server", "own", "", &[]);
    check(gke("vllm"), &[container("gke-gcsfuse-sidecar", "fuse", "", &[]), own()], ":8000");
    check(gke("text-generation-inference"), &[with_variable(own(), "PORT", "8001")], ":8001");
    check(gke("vllm"), &[container("proxy", "nginx", "", &[("http", 80)]), vllm("")], ":8000");
    check(gke("onnx"), &[own()], "skipped: no container looks like");
    check(labelled("model.aibrix.ai/engine", "sglang"), &[own()], ":30000");
}

#[test]
fn other_builds_of_vllm_are_found() {
    let alone = |image, script, expected| check(json!({}), &[container("c", image, script, &[])], expected);
    alone("quay.io/ascend/vllm-ascend:v0.23.0", "", ":8000");
    alone("vllm/vllm-omni:v0.20", "", ":8000");
    alone("own", "vllm-omni serve m --port 8091", ":8091");
    alone("us-docker.pkg.dev/vertex-ai/dockers/pytorch-vllm-serve:1", "--port=7080", ":7080");
    alone("own", "ray start --head --port=6379 && vllm serve m", ":8000");
    alone("own", "vllm serve --help | grep x; PORT=${PORT:-8005}; vllm serve m --port $PORT", ":8005");
}

#[test]
fn broken_scripts_and_variables_that_multiply_do_no_harm() {
    for script in
        ["fi; done; else; elif", "if", "A='é", "A=\"", "${", "$(", "${A:-${B}}", "\\", "if [ ]; then", "export "]
    {
        check(json!({}), &[vllm(&format!("vllm serve m\n{script}"))], ":8000");
    }
    let doubling = "A=\"$A $A\"\n".repeat(200);
    check(json!({}), &[vllm(&format!("A=x\n{doubling}vllm serve m"))], ":8000");
}
