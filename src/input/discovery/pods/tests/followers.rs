//! Pods from an engine's image that serve no requests, and similar ones that do.

use serde_json::json;

use super::{VLLM, annotated, check, container, labelled, vllm, with_variable, worker_index};

const FOLLOWER: &str = "skipped: further node";
const POD_INDEX: &str = "apps.kubernetes.io/pod-index";

#[test]
fn a_headless_node_is_skipped_and_one_with_an_api_server_is_not() {
    check(worker_index("1"), &[vllm("eval \"exec vllm serve m --headless\"")], FOLLOWER);
    check(json!({}), &[with_variable(vllm("vllm serve m $MORE"), "MORE", "--headless -dp 2")], FOLLOWER);
    check(annotated("scrape", "true"), &[vllm("vllm serve m --headless")], ":8000");
    check(json!({}), &[vllm("# the others are --headless\nvllm serve m")], ":8000");
    check(json!({}), &[vllm("vllm serve m --headless &\nvllm serve m --port 8000")], ":8000");
    let portless = |script| [container("c", VLLM, script, &[])];
    check(worker_index("1"), &portless("vllm serve m --data-parallel-hybrid-lb --port 8200"), ":8200");
    check(worker_index("1"), &portless("--data-parallel-rank 1"), ":8000");
    check(worker_index("1"), &portless("vllm serve m --data-parallel-start-rank 1 --headless"), FOLLOWER);
}

#[test]
fn one_script_for_a_whole_group_skips_only_the_followers() {
    for script in [
        "if [ \"$LWS_WORKER_INDEX\" -eq 0 ]; then\n vllm serve m\nelse\n vllm serve m --headless\nfi",
        "MORE=\nif [[ ${LWS_WORKER_INDEX:-0} != 0 ]]\nthen MORE=--headless\nfi\nvllm serve m $MORE",
        "[ $LWS_WORKER_INDEX -gt 0 ] &&\n MORE=--headless\nvllm serve m $MORE",
        "case $LWS_WORKER_INDEX in 0) vllm serve m;; *) vllm serve m --headless;; esac",
        "follow() {\n vllm serve m --headless\n}\nif is_first; then vllm serve m; else follow; fi",
        "function follow\n{\n vllm serve m --headless\n}\nif is_first; then vllm serve m; else follow; fi",
        "is_first || exec vllm serve m --headless\nvllm serve m",
        "is_first || { vllm serve m --headless; }\nvllm serve m",
        "cat > follow <<'EOF'\nvllm serve m --headless\nEOF\nif is_first; then vllm serve m; else sh follow; fi",
        "if is_first; then ray start --head --port=6379; vllm serve m; else ray start --address=a --block; fi",
    ] {
        check(worker_index("0"), &[vllm(script)], ":8000");
        check(worker_index("2"), &[vllm(script)], FOLLOWER);
    }
    let by_name = [vllm("N=${HOSTNAME##*-}; if [ $N = 0 ]; then vllm serve m; else vllm serve m --headless; fi")];
    check(json!({ "name": "chat-0" }), &by_name, ":8000");
    check(json!({ "name": "chat-1" }), &by_name, FOLLOWER);
}

#[test]
fn further_sglang_nodes_are_skipped_unless_they_have_ranks_of_their_own() {
    let node = |flags: &str| container("c", "own", &format!("python3 -m sglang.launch_server {flags}"), &[]);
    let group = |index| labelled("stormservice.orchestration.aibrix.ai/pod-group-index", index);
    check(json!({}), &[node("--node-rank=1")], FOLLOWER);
    check(json!({}), &[with_variable(node("--node-rank $${RANK}"), "RANK", "1")], FOLLOWER);
    check(worker_index("1"), &[node("--node-rank 0")], ":30000");
    check(group("0"), &[node("--node-rank $POD_GROUP_INDEX")], ":30000");
    check(group("1"), &[node("--node-rank $POD_GROUP_INDEX")], FOLLOWER);
    check(labelled(POD_INDEX, "1"), &[node("--node-rank $(rank_of_this_node)")], FOLLOWER);
    check(labelled(POD_INDEX, "1"), &[node("")], ":30000");
    check(worker_index("1"), &[node("--node-rank 1 --enable-dp-attention")], ":30000");
    check(worker_index("1"), &[node("--node-rank 1 --enable-dp-attention --pp-size 2")], FOLLOWER);

    // The leader of a LeaderWorkerSet's second group has the ordinal 1.
    let leader = json!({ "labels": { POD_INDEX: "1", "leaderworkerset.sigs.k8s.io/worker-index": "0" } });
    check(leader, &[node("--node-rank $UNKNOWN")], ":30000");

    let mut by_field = node("--node-rank $(RANK)");
    by_field["env"] = json!([{ "name": "RANK", "valueFrom": { "fieldRef": { "fieldPath": "metadata.labels['n']" } } }]);
    check(labelled("n", "0"), std::slice::from_ref(&by_field), ":30000");
    check(labelled("n", "3"), &[by_field], FOLLOWER);
}

#[test]
fn a_ray_worker_is_scraped_only_under_kuberay() {
    let join = "until ray health-check; do sleep 5; done\nray start --address=\"$HEAD\" --block";
    check(json!({}), &[container("worker-container", "kserve/huggingfaceserver", join, &[])], FOLLOWER);
    let head = "ray start --head --port 6379\npython3 -m huggingfaceserver --http_port=8081";
    check(json!({}), &[container("kserve-container", "kserve/huggingfaceserver", head, &[])], ":8081");
    check(json!({}), &[vllm("bash /examples/multi-node-serving.sh worker --ray_address=$(ENTRY)")], FOLLOWER);
    check(json!({}), &[vllm("ray start --address=head:6379 && vllm serve m")], ":8000");
    check(json!({}), &[vllm("ray start --head; ray status --address=localhost:6379; ./serve")], ":8000");
    for image in ["rayproject/ray-llm:2.56.0", VLLM] {
        check(labelled("ray.io/node-type", "worker"), &[container("w", image, join, &[("metrics", 8080)])], ":8080");
    }
}

#[test]
fn dynamo_followers_declare_a_port_and_serve_nothing() {
    let worker = |script, expected| {
        let main = container("main", "ai-dynamo/runtime", script, &[("system", 9090)]);
        check(labelled("nvidia.com/dynamo-component-type", "worker"), &[main], expected);
    };
    worker("ray start --head --port=6379 && python3 -m dynamo.vllm", ":9090");
    worker("ssh-keygen -N '' && /usr/sbin/sshd -D -f config", FOLLOWER);
    worker("ray start --address=leader:6379 --block", FOLLOWER);
    worker("python3 -m dynamo.vllm --node-rank 1 --headless", FOLLOWER);
    worker("python3 -m dynamo.vllm --data-parallel-hybrid-lb --data-parallel-start-rank 8", ":9090");
    worker("python3 -m dynamo.sglang --node-rank $((GROVE_PCLQ_POD_INDEX + 1))", FOLLOWER);
}

#[test]
fn tokenizers_proxies_and_cache_servers_are_skipped() {
    check(json!({}), &[vllm("exec vllm launch render /mnt/models/base --port=8000")], "skipped: tokenizer");
    check(json!({}), &[container("main", VLLM, "", &[("render-http", 8000)])], "skipped: tokenizer");
    check(json!({}), &[vllm("python3 /app/disagg_proxy_server.py")], "skipped: router");
    check(json!({}), &[vllm("lmcache_server 0.0.0.0 8000")], "skipped: cache server");
    check(json!({}), &[vllm("mooncake_master --port 50051 & vllm serve m")], ":8000");
}
