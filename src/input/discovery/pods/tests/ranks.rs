//! Pods with one server for each data-parallel rank.

use serde_json::{Value, json};

use super::{ApiPod, Finding, Pod, VLLM, check, container, outcome, running, with_variable};

const SERVE: &str = "vllm serve m --port 8200 --data-parallel-multi-port-external-lb";
const DECLARED: [(&str, u16); 4] = [("dp-rank-0", 8200), ("dp-rank-1", 8201), ("dp-rank-2", 8202), ("health", 8203)];

fn engine(flags: &str, ports: &[(&str, u16)]) -> Value {
    container("c", VLLM, &format!("{SERVE} {flags}"), ports)
}

#[test]
fn each_rank_is_a_target() {
    let ranks = |flags, ports: &[_], expected| check(json!({}), &[engine(flags, ports)], expected);
    ranks("--data-parallel-size 16 --data_parallel_size_local=2", &DECLARED, ":8200, :8201");
    ranks("-dp 3", &[], ":8200, :8201, :8202");
    ranks("-dp 16 -dpl $((GPUS / TP)) --data-parallel-supervisor-port 8203", &DECLARED, ":8200, :8201, :8202");
    ranks("-dp 2 --ssl-certfile c", &[], "https://10.0.0.1:8200, https://10.0.0.1:8201");
    ranks("-dpl $UNKNOWN", &[("", 8200)], "skipped: number of its ranks cannot be told");
    ranks("-dp 4000000000", &[], "skipped: more than 64");
    check(json!({}), &[with_variable(engine("-dpl ${N}", &[]), "N", "2")], ":8200, :8201");
    let on_host = json!({ "hostNetwork": true, "containers": [engine("-dp 2", &[])] });
    assert_eq!(outcome(json!({}), on_host, running()), ":8200, :8201");
}

#[test]
fn port_names_tell_the_ranks_where_the_command_does_not() {
    let ranks = |script, expected| check(json!({}), &[container("c", VLLM, script, &DECLARED)], expected);
    ranks("", ":8200, :8201, :8202");
    ranks("P=8200; for r in 0 1 2; do vllm serve m --port $P & P=$((P + 1)); done", ":8200, :8201, :8202");
    ranks("vllm serve m --port 8200 --data-parallel-rank 0", ":8200");
    let after_much_else =
        "log() { echo \"$1\"; }\nif [ -d /sys/ib ]; then cards=(); for c in a b; do cards+=($c); done; fi
        python3 - <<EOF\nif True:\n  pass\nEOF\neval \"exec vllm serve m \\\n --port 8200 ${MORE}\"";
    ranks(after_much_else, ":8200");
}

#[test]
fn each_rank_goes_with_one_address_that_the_allocator_deals_out() {
    let allocated = |ports: &[_]| {
        let pod = json!({ "metadata": {}, "spec": { "containers": [engine("-dp 3", ports)] }, "status": running() });
        let pod: ApiPod = serde_json::from_value(pod).unwrap();
        let listed_port = |finding| match finding {
            Finding::Target(_, Some(tenant)) => tenant.allocated_as.1,
            other => panic!("{other:?}"),
        };
        Pod::from(pod).findings(&[]).into_iter().map(listed_port).collect::<Vec<_>>()
    };
    assert_eq!(allocated(&DECLARED), [Some(8200), Some(8201), Some(8202)]);
    assert_eq!(allocated(&[("", 8208), ("", 8201)]), [Some(8208), Some(8201), Some(8208)]);
    assert_eq!(allocated(&[]), [None, None, None]);
}
