//! The built-in mappings against workloads of known totals, and against each quirk of an engine.

use crate::rig::{fixture, histogram, translate};
use crate::support::Books;
use crate::support::names::*;

/// After an empty page and without its old `_created` times, so that under both temporalities everything counts.
#[track_caller]
fn gives(page: &str, flags: &[&str], truth: &[(&str, Option<u64>)]) -> Books {
    let page = &page.split_inclusive('\n').filter(|line| !line.contains("_created")).collect::<String>();
    let [_, books] = ["delta", "cumulative"].map(|temporality| {
        let (books, log) = translate(&["", page], &[flags, &["--temporality", temporality]].concat());
        for (name, truth) in truth {
            assert_eq!(books.total(name), truth.map(|truth| truth as f64), "{name}, {temporality}");
        }
        assert_eq!(log.lines().count(), 1, "only the empty page is worth a warning: {log}");
        books
    });
    books
}

/// Finished, input, output, first tokens, requests of two tokens or more, running, waiting.
fn workload(totals: [u64; 7], has_per_token: bool) -> Vec<(&'static str, Option<u64>)> {
    let names = [FINISHED, INPUT, OUTPUT, TTFT, TPOT, RUNNING, WAITING];
    names
        .into_iter()
        .zip(totals)
        .map(|(name, total)| (name, (name != TPOT || has_per_token).then_some(total)))
        .collect()
}

const VLLM: [u64; 7] = [194, 118_936, 27_815, 220, 178, 12, 11];
const SGLANG: [u64; 7] = [318, 284_244, 45_581, 330, 296, 16, 18];

#[test]
fn vllm() {
    let books = gives(&fixture("vllm-0.36.0"), &[], &workload(VLLM, true));
    assert_eq!(books.total(CACHED), Some(22_416.));
    assert_eq!(books.sum_of(TOKENS, &[("gen_ai.token.type", "output")]), Some(25_813.));
    assert!((books.sum_of(TPOT, &[]).unwrap() - 5.32302).abs() < 1e-4);
    assert_eq!(books.select(FINISHED, &[("error.type", "_OTHER")])[0].0.attributes["inference.finish_reason"], "error");

    gives(&fixture("vllm-0.6.6"), &[], &workload([178, 104_197, 26_128, 200, 0, 10, 31], false));
    gives(
        &fixture("vllm-0.36.0-server-rust"),
        &[],
        &[(FINISHED, Some(58)), (INPUT, Some(18_685)), (RESPONSES, Some(58))],
    );
    let books = gives(&fixture("vllm-0.10.2-multiproc"), &[], &workload(VLLM, false));
    assert_eq!((books.points(KV).len(), books.total(CACHED)), (1, None));
}

#[test]
fn vllm_data_parallel_ranks_are_added_but_stay_on_gauges() {
    let books =
        gives(&fixture("vllm-0.36.0-dp8"), &[], &workload([1645, 1_012_776, 225_865, 1822, 1515, 95, 100], true));
    assert_eq!((books.select(INPUT, &[]).len(), books.select(KV, &[]).len()), (1, 8));
    assert_eq!(books.select(RUNNING, &[("inference.dp_rank", "7")]).len(), 1);
}

#[test]
fn vllm_under_ray_kserve_and_nim() {
    for prefix in ["vllm_", "ray_vllm:", "ray_vllm_", "kserve_vllm:", ""] {
        gives(&fixture("vllm-0.36.0").replace("vllm:", prefix), &[], &workload(VLLM, true));
    }
}

#[test]
fn sglang() {
    let books = gives(&fixture("sglang-1.0.1"), &[], &workload(SGLANG, true));
    assert_eq!(books.select(TTFT, &[("gen_ai.request.stream", "false")]).len(), 1);
    assert_eq!(books.total("inference.kv_cache.usage"), Some(65_536.));
    gives(&fixture("sglang-0.4.10"), &[], &workload([318, 284_244, 45_581, 331, 0, 16, 18], false));
    let books = gives(&fixture("sglang-1.0.1-tp4dp2"), &[], &workload([640, 586_487, 91_328, 660, 590, 32, 25], true));
    assert_eq!(books.total(QUEUE), Some(672.));
}

#[test]
fn a_label_that_clients_set_is_added_away_unless_kept() {
    let (page, truth) = (fixture("sglang-1.0.1-priority"), workload([321, 288_275, 45_893, 332, 299, 16, 17], true));
    assert_eq!(gives(&page, &[], &truth).select(FINISHED, &[]).len(), 2);
    assert_eq!(gives(&page, &["--keep-label", "priority"], &truth).total_of(FINISHED, &[("priority", "5")]), Some(96.));
    let books = gives("vllm:num_requests_running{model_name=\"m\",zone=\"a\"} 1\n", &[], &[]);
    assert_eq!(books.total_of(RUNNING, &[("zone", "a")]), Some(1.));
}

#[test]
fn of_two_labels_for_one_attribute_the_first_rule_wins() {
    let books = gives("sglang:num_running_reqs{model_name=\"m\",name=\"extra\"} 1\n", &[], &[]);
    assert_eq!(books.total_of(RUNNING, &[("gen_ai.request.model", "m")]), Some(1.));
}

#[test]
fn a_disaggregated_request_counts_once() {
    let none_for_clients = [(FINISHED, None), (INPUT, None), (OUTPUT, None), (DURATION, None), (TOKENS, None)];
    let books = gives(&fixture("sglang-1.0.1-prefill"), &[], &none_for_clients);
    assert_eq!(books.total_of(QUEUE, &[("inference.role", "prefill")]), Some(344.));

    let page = fixture("vllm-0.36.0");
    assert_eq!(gives(&page, &["--role", "prefill"], &none_for_clients).total(CACHED), Some(22_416.));
    gives(&page, &["--role", "decode"], &[(INPUT, Some(118_936)), (CACHED, None), (TTFT, None), (DURATION, None)]);
    gives(&page, &["--role", "decode", "--approximations"], &[(TTFT, Some(220)), (CACHED, None)]);
}

#[test]
fn routers_are_skipped_even_with_passthrough() {
    for page in [
        "vllm:num_requests_running{server=\"http://a\"} 4\n",
        "sglang:num_running_reqs{worker_addr=\"a\",model_name=\"m\"} 4\n",
    ] {
        let (books, log) = translate(&[page], &["--passthrough", "all"]);
        assert!(books.streams.is_empty() && log.contains("router"), "{log}");
    }
}

#[test]
fn the_operation_is_the_setting_else_what_the_routes_show_else_chat() {
    let operation = |page: &str, flags: &[&str]| {
        let books = translate(&[page], flags).0;
        (books.select(DURATION, &[])[0].0.attributes["gen_ai.operation.name"].clone(), books.total(TTFT).is_some())
    };
    let chat = fixture("vllm-0.36.0-server-rust");
    assert_eq!(operation(&chat, &[]), ("chat".into(), true));
    assert_eq!(operation(&chat.replace("/v1/completions", "/v1/embeddings"), &[]), ("embeddings".into(), false));
    assert_eq!(operation(&chat, &["--operation", "text_completion"]), ("text_completion".into(), true));
}

#[test]
fn iteration_tokens_need_a_release_that_is_known_to_mean_that() {
    let has = |flags: &[&str]| translate(&[&fixture("vllm-0.36.0")], flags).0.total(ITERATION).is_some();
    assert_eq!([has(&[]), has(&["--release", "0.22.1"]), has(&["--release", "0.23.0"])], [false, false, true]);
}

#[test]
fn time_per_token_is_withheld_when_its_zeros_cannot_be_counted() {
    let per_token = histogram("vllm:request_time_per_output_token_seconds", "", &[0.01], &[3, 7], 1.);
    let page = per_token + &*histogram("vllm:request_generation_tokens", "", &[16.0], &[5, 5], 400.);
    assert_eq!(translate(&[&page], &[]).0.total(TPOT), None);
}

#[test]
fn the_engine_is_detected_again_when_the_page_changes() {
    let books = translate(&[&fixture("vllm-0.36.0"), &fixture("sglang-1.0.1")], &[]).0;
    assert_eq!(books.total_of(INPUT, &[("gen_ai.provider.name", "sglang")]), Some(284_244.));
    assert_eq!(books.total_of(RUNNING, &[("gen_ai.provider.name", "vllm")]), Some(0.), "its gauges have ended");
}

#[test]
fn dynamo_counts_at_its_frontend_alone() {
    let truth = [
        (FINISHED, Some(15)),
        (INPUT, Some(1823)),
        (OUTPUT, Some(1193)),
        (CACHED, Some(1200)),
        (GAPS, Some(1178)),
        (TPOT, None),
    ];
    gives(&fixture("dynamo-vllm-frontend-1.6.1"), &[], &truth);
    let worker = fixture("dynamo-vllm-worker-1.6.1");
    for (page, role) in [(worker.clone(), "worker"), (worker.replace("\"backend\"", "\"prefill\""), "prefill")] {
        let books = gives(&page, &[], &[(TTFT, None), (DURATION, None), (GAPS, None)]);
        assert_eq!(books.select(RUNNING, &[("inference.role", role), ("gen_ai.provider.name", "vllm")]).len(), 1);
    }
}

#[test]
fn tensorrt_llm_and_llama_cpp() {
    let truth = [(FINISHED, Some(11)), (INPUT, Some(5622)), (OUTPUT, Some(949)), (CACHED, Some(352)), (TOKENS, None)];
    gives(&fixture("trtllm-1.3-synthesised"), &[], &truth);
    let llama = fixture("llamacpp-b9222");
    let books = gives(&llama, &["--model", "tiny"], &[(OUTPUT, Some(5193)), (INPUT, None)]);
    assert_eq!(books.select(OUTPUT, &[("gen_ai.request.model", "tiny")]).len(), 1);
    gives(&llama, &["--approximations"], &[(INPUT, Some(7365 - 2968))]);
}
