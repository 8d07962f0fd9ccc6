//! Pages that mix engines, or imitate one.

use crate::rig::{BOTH, Rig, fixture, histogram, translate};
use crate::support::Books;
use crate::support::names::*;

const MODEL: &str = "gen_ai.request.model";
const PROVIDER: &str = "gen_ai.provider.name";

fn books(page: &str) -> Books {
    translate(&[page], &[]).0
}

/// Each series that names a model gets the label.
fn labelled(page: &str, label: &str) -> String {
    page.replace("model_name=", &format!("{label},model_name="))
}

#[test]
fn two_engines_on_one_page_both_count() {
    let (books, log) = translate(&[&(fixture("vllm-0.36.0") + &*fixture("sglang-1.0.1"))], &[]);
    assert_eq!(books.total_of(INPUT, &[(PROVIDER, "vllm")]), Some(118_936.));
    assert_eq!(books.total_of(INPUT, &[(PROVIDER, "sglang")]), Some(284_244.));
    assert_eq!(log, "");
}

#[test]
fn two_prefixes_of_one_engine_both_count_if_they_name_different_models() {
    let page = |model: &str| {
        format!(
            "vllm:prompt_tokens_total{{model_name=\"a\"}} 5\nray_vllm_prompt_tokens_total{{model_name=\"{model}\"}} 5\n"
        )
    };
    assert_eq!(books(&page("b")).total(INPUT), Some(10.));
    let (books, log) = translate(&[&page("a")], &[]);
    assert_eq!(books.total(INPUT), Some(5.));
    assert!(log.contains("skipping the families that start with `vllm:`"), "{log}");
}

#[test]
fn an_engine_that_joins_a_page_or_restarts_leaves_the_other_ones_total_alone() {
    let vllm = |tokens: u64| format!("vllm:prompt_tokens_total{{model_name=\"a\"}} {tokens}\n");
    let sglang = |tokens: u64, pid: u64| {
        format!(
            "sglang:prompt_tokens_total{{model_name=\"b\"}} {tokens}\nsglang:num_running_reqs{{model_name=\"b\"}} 1\n\
             sglang:num_paused_reqs{{model_name=\"b\",pid=\"{pid}\"}} 0\n"
        )
    };
    for temporality in BOTH {
        let mut pages = vec![vllm(1000), vllm(1010) + &*sglang(50, 1), vllm(1020) + &*sglang(90, 1)];
        pages.extend((1..=6).map(|step| vllm(1020 + 10 * step) + &*sglang(5 * step, 2)));
        let rig = Rig::new(temporality).after(pages.into_iter().map(Some)).released();
        assert_eq!(rig.books.billed_of(INPUT, &[(PROVIDER, "vllm")]), 80., "{temporality:?}");
        assert_eq!(rig.books.billed_of(INPUT, &[(PROVIDER, "sglang")]), 120., "{temporality:?}");
    }
}

#[test]
fn a_frontend_and_its_engine_on_one_page_count_once() {
    let books = books(&(fixture("dynamo-vllm-frontend-1.6.1") + &*fixture("vllm-0.36.0")));
    assert_eq!((books.total(INPUT), books.total(RUNNING)), (Some(1823.), Some(12.)));
}

#[test]
fn a_request_counts_in_the_first_stage_of_a_pipeline_only() {
    let mut page = histogram("vllm_omni:e2e_request_latency_s", r#"model_name="m""#, &[5.0], &[0, 10], 65.);
    for (stage, tokens) in [(0, 1000), (1, 1100), (2, 3000)] {
        let labels = format!(r#"model_name="m",replica="0",stage="{stage}""#);
        page += &format!("vllm:prompt_tokens_total{{{labels}}} {tokens}\nvllm:num_requests_running{{{labels}}} 1\n");
        page += &histogram("vllm:e2e_request_latency_seconds", &labels, &[5.0], &[10, 0], 10.);
    }
    let books = books(&page);
    assert_eq!((books.total(INPUT), books.sum_of(DURATION, &[])), (Some(1000.), Some(65.)));
    assert_eq!(books.total_of(RUNNING, &[("inference.stage", "2")]), Some(1.));

    let named_stage = labelled(&fixture("vllm-0.36.0"), r#"stage="production""#);
    assert_eq!(translate(&[&named_stage], &[]).0.total(INPUT), Some(118_936.));
}

#[test]
fn under_ray_histograms_have_no_sums() {
    for (name, prefix, input) in [("vllm-0.36.0", "vllm", 118_936.), ("sglang-1.0.1", "sglang", 284_244.)] {
        let books = books(&fixture(name).replace(&format!("{prefix}:"), &format!("ray_{prefix}_")));
        assert_eq!(books.total(INPUT), Some(input));
        let points: Vec<_> = books.select(TTFT, &[]).into_iter().flat_map(|(_, points)| points).collect();
        assert!(!points.is_empty() && points.iter().all(|point| point.sum.is_none()));
    }
}

#[test]
fn under_ray_ranks_in_workers_of_their_own_count_once() {
    let mut page = fixture("sglang-1.0.1-tp4dp2").replace("sglang:", "ray_sglang_");
    for rank in 0..8 {
        page = page.replace(&format!("tp_rank=\"{rank}\""), &format!("WorkerId=\"w{rank}\",tp_rank=\"{rank}\""));
    }
    let in_a_worker = |line: &str| match line.contains("WorkerId") {
        true => line.to_owned(),
        false => labelled(line, r#"WorkerId="frontend""#),
    };
    let books = books(&page.split_inclusive('\n').map(in_a_worker).collect::<String>());
    assert_eq!((books.total(QUEUE), books.total(RUNNING)), (Some(672.), Some(32.)));
}

#[test]
fn a_server_that_only_borrows_vllms_names_is_not_vllm() {
    let page = |usage: &str| {
        let families = ["num_requests_running", "num_requests_waiting", "prompt_tokens_total", usage];
        families.map(|family| format!("{family}{{model_name=\"m\"}} 1\n")).concat()
    };
    assert_eq!(books(&page("gpu_cache_usage_perc")).total(INPUT), Some(1.));
    assert_eq!(books(&page("npu_cache_usage_perc")).total(INPUT), None);
    assert_eq!(books(&page("tpu_cache_usage_perc")).total(INPUT), None);
}

#[test]
fn older_dynamo_frontends_count_errors_and_older_workers_leave_requests_to_them() {
    let frontend = books(
        "dynamo_frontend_requests_total{model=\"m\",request_type=\"stream\",status=\"success\"} 90\n\
         dynamo_frontend_requests_total{model=\"m\",request_type=\"stream\",status=\"error\"} 10\n",
    );
    assert_eq!(frontend.total(FINISHED), Some(100.));
    assert_eq!(frontend.total_of(FINISHED, &[("error.type", "_OTHER")]), Some(10.));

    let worker = books(&(fixture("vllm-0.36.0") + "dynamo_component_requests_total{dynamo_component=\"backend\"} 9\n"));
    assert_eq!((worker.total(INPUT), worker.total(RUNNING)), (None, Some(12.)));
}

#[test]
fn a_server_that_generates_nothing_has_no_first_token() {
    for (route, operation) in [("/v1/rerank", "rerank"), ("/score", "rerank"), ("/classify", "classify")] {
        let books = books(&fixture("vllm-0.36.0-server-rust").replace("/v1/completions", route));
        assert_eq!(books.total(TTFT), None);
        assert_eq!(books.total_of(DURATION, &[("gen_ai.operation.name", operation)]), Some(58.));
    }
}

#[test]
fn a_model_label_names_the_model() {
    let families = [
        "vllm:generation_tokens_total",
        "sglang:generation_tokens_total",
        "trtllm_generation_tokens_total",
        "llamacpp:tokens_predicted_total",
    ];
    for family in families {
        let page = format!("{family}{{model=\"a\",version=\"1\"}} 100\n{family}{{model=\"b\",version=\"1\"}} 700\n");
        let books = translate(&[&page], &["--model", "other"]).0;
        assert_eq!(books.total_of(OUTPUT, &[(MODEL, "a")]), Some(100.), "{family}");
        assert_eq!(books.total_of(OUTPUT, &[(MODEL, "b")]), Some(700.), "{family}");
    }
}

#[test]
fn llama_cpp_gives_exact_input_tokens_where_it_counts_cached_ones() {
    let page = fixture("llamacpp-b9222") + "llamacpp:prompt_tokens_cached_total 2968\n";
    for flags in [&[][..], &["--approximations"]] {
        let books = translate(&[&page], flags).0;
        assert_eq!((books.total(INPUT), books.total(CACHED)), (Some(7365.), Some(2968.)));
    }
    let (books, log) = translate(&[&page.replace("prompt_tokens_total", "evaluated_total")], &[]);
    assert!(books.total(INPUT).is_none() && log.contains(INPUT), "{log}");
}

#[test]
fn no_abort_count_of_zero_comes_from_a_frontend_that_never_counts_disconnects() {
    let aborts = [("inference.finish_reason", "abort")];
    let python =
        |count: u64| format!("vllm:request_success_total{{finished_reason=\"abort\",model_name=\"m\"}} {count}\n");
    assert_eq!(books(&fixture("vllm-0.36.0-idle")).total_of(FINISHED, &aborts), None);
    assert_eq!(books(&(python(0) + "# TYPE vllm:kvcr_state gauge\n")).total_of(FINISHED, &aborts), Some(0.));
    for temporality in BOTH {
        let rig = Rig::new(temporality).after([0, 0, 3, 4].map(|count| Some(python(count))));
        assert_eq!(rig.books.billed_of(FINISHED, &aborts), 4., "{temporality:?}");
    }
}
