//! Pages that an upgrade has changed raise the alarm and give no wrong number. Healthy ones raise none.

use genai_bridge::pipeline::Notice;
use genai_bridge::support::otlp::Temporality;

use crate::rig::{Rig, fixture, translate};
use crate::support::names::*;
use crate::support::{Finished, Folder, bridge, finish};

fn strict(page: &str, flags: &[&str]) -> Finished {
    let folder = Folder::new();
    finish(bridge(&["inspect", "--strict", &folder.write("page", page)]).args(flags))
}

/// What a running bridge says of the page, if it raises the alarm.
fn alarm(page: &str) -> Option<String> {
    let recorded = Rig::new(Temporality::Cumulative).scrape(page);
    let notice = recorded.notices.iter().find(|notice| matches!(notice, Notice::Missing(_)));
    assert_eq!(notice.is_none(), recorded.missing.is_empty());
    notice.map(Notice::to_string)
}

fn renamed(name: &str, label: &str) -> String {
    let page = fixture(name);
    let changed = page.replace(&format!("{{{label}="), "{renamed=").replace(&format!(",{label}="), ",renamed=");
    assert_ne!(page, changed, "{name} has no label {label}");
    changed
}

#[test]
fn a_prefix_without_any_source_is_an_alarm() {
    let pages = [
        ("sglang-1.0.1", "sglang:"),
        ("sglang-1.0.1-idle", "sglang:"),
        ("vllm-0.36.0", "vllm:"),
        ("vllm-0.6.6-idle", "vllm:"),
        ("dynamo-vllm-frontend-1.6.1", "dynamo_frontend_"),
        ("dynamo-vllm-worker-1.6.1", "vllm:"),
        ("trtllm-1.3-synthesised", "trtllm_"),
        ("llamacpp-b9222", "llamacpp:"),
    ];
    for (name, prefix) in pages {
        let page = fixture(name).replace(prefix, &format!("{prefix}engine_"));
        assert!(alarm(&page).is_some() && !strict(&page, &[]).ok, "{name}");
    }
    assert!(alarm("tgi_engine_request_success 4\n").is_some());
    assert_eq!(alarm("trtllm_model_config_info{pid=\"1\"} 1\n"), None, "an idle server");
}

#[test]
fn a_renamed_label_is_an_alarm_that_names_it() {
    let labels: [(&str, &[&str]); 8] = [
        ("vllm-0.36.0-server-rust", &["model_name", "finished_reason", "engine", "handler", "method", "status"]),
        ("vllm-0.36.0-idle", &["model_name", "finished_reason"]),
        ("vllm-0.10.2-multiproc", &["pid"]),
        ("sglang-1.0.1", &["model_name", "is_streaming", "engine_type", "endpoint", "method", "status_code"]),
        ("sglang-1.0.1-tp4dp2", &["tp_rank", "pp_rank", "moe_ep_rank", "dp_rank"]),
        ("sglang-1.0.1-priority", &["priority"]),
        ("dynamo-vllm-frontend-1.6.1", &["model", "status", "request_type"]),
        ("trtllm-1.3-synthesised", &["model_name", "finished_reason"]),
    ];
    for (name, labels) in labels {
        for label in labels {
            let said = alarm(&renamed(name, label)).unwrap_or_default();
            assert!(said.contains(&format!("`{label}`")), "{name}, {label}: {said}");
        }
    }
    assert!(alarm("tgi_request_failure{error=\"overloaded\"} 2\n").unwrap().contains("`err`"));
    let inspected = strict(&renamed("vllm-0.36.0", "finished_reason"), &[]);
    assert!(!inspected.ok && inspected.stderr.contains("lacks the label `finished_reason`"), "{}", inspected.stderr);
}

#[test]
fn a_renamed_label_gives_no_wrong_number() {
    let total = |name, label, instrument| translate(&[&renamed(name, label)], &[]).0.total(instrument);
    assert_eq!(total("sglang-1.0.1-tp4dp2", "tp_rank", QUEUE), None);
    assert_eq!(total("sglang-1.0.1-tp4dp2", "tp_rank", INPUT), Some(586_487.));
    assert_eq!(total("sglang-1.0.1-tp4dp2", "pp_rank", INPUT), Some(586_487.));
    assert_eq!(total("sglang-1.0.1-priority", "priority", RUNNING), None);
    assert_eq!(total("sglang-1.0.1-prefill", "engine_type", INPUT), None);
    assert_eq!(total("vllm-0.36.0", "model_name", INPUT), Some(118_936.));
}

#[test]
fn a_rule_for_the_new_name_ends_the_alarm() {
    let folder = Folder::new();
    for (label, rule) in [("tp_rank", "replica: max"), ("model_name", "rename: gen_ai.request.model")] {
        let mapping = folder.write("sglang.yaml", format!("engine: sglang\nlabels: {{ renamed: {{ {rule} }} }}\n"));
        let (books, log) = translate(&[&renamed("sglang-1.0.1-tp4dp2", label)], &["--mappings", &mapping]);
        assert_eq!((books.total(QUEUE), log.as_str()), (Some(672.), ""));
    }
}

#[test]
fn labels_that_a_platform_adds_are_no_alarm() {
    for name in ["vllm-0.36.0", "sglang-1.0.1"] {
        let instance = |id: u8| fixture(name).replace("model_name=", &format!("instance_id=\"{id}\",model_name="));
        let second: String = instance(2).split_inclusive('\n').filter(|line| line.contains("instance_id")).collect();
        assert_eq!(alarm(&(instance(1) + &*second)), None, "{name}");
    }
}

#[test]
fn a_family_of_the_wrong_type_is_named_as_that() {
    let page = fixture("vllm-0.36.0").replace("running gauge", "running counter");
    for said in [alarm(&page).unwrap(), strict(&page, &[]).stderr] {
        assert!(said.contains("has the type counter, not gauge") && !said.contains("missing"), "{said}");
    }
}

#[test]
fn a_family_that_only_longer_answers_bring_is_missed_only_after_one() {
    let without_gaps: String =
        fixture("sglang-1.0.1").split_inclusive('\n').filter(|line| !line.contains("inter_token_latency")).collect();
    assert!(alarm(&without_gaps).unwrap().contains(GAPS));

    let mut short_answers: String =
        without_gaps.split_inclusive('\n').filter(|line| !line.starts_with("sglang:generation_tokens_total")).collect();
    short_answers += "sglang:generation_tokens_total{is_streaming=\"false\",model_name=\"m\"} 2000\n";
    assert_eq!(alarm(&short_answers), None);
}
