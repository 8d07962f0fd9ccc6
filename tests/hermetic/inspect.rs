//! `inspect`, and the inputs and outputs of `translate`.

use std::fs::File;

use serde_json::Value;

use crate::rig::{fixture, translate};
use crate::support::names::*;
use crate::support::{Engine, Finished, Folder, bridge, finish, in_project};

fn on_page(command: &str, page: &str, flags: &[&str]) -> Finished {
    let folder = Folder::new();
    finish(bridge(&[command, "-"]).args(flags).stdin(File::open(folder.write("page", page)).unwrap()))
}

fn status(page: &str, flags: &[&str], instrument: &str) -> String {
    let report: Value =
        serde_json::from_str(&on_page("inspect", page, &[flags, &["--output", "json"]].concat()).stdout).unwrap();
    let entry =
        report["instruments"].as_array().unwrap().iter().find(|entry| entry["instrument"] == instrument).unwrap();
    entry["status"].as_str().unwrap().to_owned()
}

#[test]
fn strict_passes_every_real_page() {
    for entry in std::fs::read_dir(in_project("tests/fixtures/pages")).unwrap() {
        let inspected = finish(bridge(&["inspect", "--strict"]).arg(entry.unwrap().path()));
        assert!(inspected.ok, "{}", inspected.stderr);
    }
    assert!(!on_page("inspect", "go_goroutines 3\n", &["--strict"]).ok);
}

#[test]
fn strict_names_the_missing_instrument_and_the_family_most_like_its_source() {
    let renames = [
        ("vllm-0.36.0", "time_to_first_token_seconds", "ttft_seconds", TTFT),
        ("vllm-0.36.0-idle", "kv_cache_usage_perc", "kv_cache_usage_ratio", KV),
        ("vllm-0.36.0", "request_time_per_output_token_seconds", "request_tpot_seconds", TPOT),
        ("vllm-0.36.0", "request_generation_tokens", "request_output_tokens", TPOT),
        ("sglang-1.0.1", "generation_tokens_total", "generated_tokens_total", OUTPUT),
    ];
    for (name, old, new, instrument) in renames {
        let page = fixture(name).replace(&format!(":{old}"), &format!(":{new}"));
        let Finished { ok, stderr, .. } = on_page("inspect", &page, &["--strict"]);
        assert!(!ok && stderr.contains(&format!("{instrument} is missing")) && stderr.contains(new), "{stderr}");
        assert!(on_page("inspect", &page, &[]).ok);
    }
}

#[test]
fn an_instrument_is_expected_only_if_every_fitting_release_gives_it() {
    let without = |name: &str, family: &str| {
        fixture(name).split_inclusive('\n').filter(|line| !line.contains(family)).collect::<String>()
    };
    assert_eq!(status(&fixture("vllm-0.6.6"), &[], TPOT), "unavailable");
    assert_eq!(status(&fixture("vllm-0.6.6"), &["--release", "0.11.0"], TPOT), "missing");
    assert_eq!(status(&fixture("vllm-0.6.6-idle"), &[], TTFT), "waiting");
    assert_eq!(status(&without("vllm-0.6.6", "time_to_first"), &[], TTFT), "missing");
    assert_eq!(status(&fixture("sglang-0.4.10"), &[], TOKENS), "unavailable");
    assert_eq!(status(&without("sglang-1.0.1", "tokens_histogram"), &["--release", "1.0.1"], TOKENS), "missing");
    assert_eq!(status(&without("sglang-1.0.1", "cached_tokens"), &[], CACHED), "waiting");
    assert_eq!(status(&fixture("vllm-0.10.2-multiproc"), &[], CACHED), "approximate");
    assert_eq!(status(&fixture("sglang-1.0.1-prefill"), &[], INPUT), "withheld");
    assert_eq!(status(&fixture("vllm-0.36.0").replace("running gauge", "running counter"), &[], RUNNING), "wrong_type");
}

#[test]
fn the_report_shows_notes_added_labels_and_unmapped_families() {
    let vllm = on_page("inspect", &fixture("vllm-0.36.0"), &[]).stdout;
    assert!(
        ["vllm, because", "Before 0.23.0", "count as free", "vllm:request_params_n"]
            .iter()
            .all(|part| vllm.contains(part)),
        "{vllm}"
    );
    assert!(on_page("inspect", &fixture("sglang-1.0.1-priority"), &[]).stdout.contains("--keep-label):\n  priority\n"));
}

#[test]
fn a_live_server_is_asked_for_its_release() {
    let engine = Engine::showing(fixture("vllm-0.36.0"));
    engine.answer("/version", 200, r#"{"version":"0.36.0"}"#);
    assert!(finish(&mut bridge(&["inspect", &engine.url()])).stdout.contains("Release: 0.36.0"));
    assert!(finish(&mut bridge(&["translate", &engine.url()])).stdout.contains(ITERATION));
}

#[test]
fn pages_are_an_interval_apart_and_one_that_maps_to_nothing_is_a_warning() {
    let page = "vllm:num_requests_running 1\n";
    let books = translate(&[page, page], &["--interval", "2m"]).0;
    assert_eq!(books.points(RUNNING)[1].time - books.points(RUNNING)[0].time, 120_000_000_000);
    let (books, log) = translate(&[""], &[]);
    assert!(books.streams.is_empty() && log.contains("no families of a known engine"));
}

#[test]
fn an_unreadable_page_is_an_error_that_costs_no_other() {
    let folder = Folder::new();
    let finished = finish(&mut bridge(&[
        "translate",
        &folder.path("absent"),
        &folder.write("good", "vllm:prompt_tokens_total 77\n"),
    ]));
    assert!(!finished.ok && finished.stderr.contains("absent: cannot read") && finished.stdout.contains("77"));
}

#[test]
fn text_from_a_page_cannot_steer_the_terminal() {
    let page = "vllm:num_requests_running{model_name=\"\u{1b}[2J\\n\",zone=\"\u{7}\"} 1\n{\"odd\u{1b}name\"} 1\n";
    for command in ["translate", "inspect"] {
        let output = on_page(command, page, &["--passthrough", "all"]).stdout;
        assert!(output.contains("\\u{1b}[2J\\n") && !output.contains(['\u{1b}', '\u{7}']), "{output}");
    }
}
