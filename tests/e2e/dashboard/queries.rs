//! What the panels and rules make of the known workload.

use super::fleet::{CACHED, CHAT, Fleet, INPUT, OUTPUT, SPLIT, TROUBLED};
use super::panels::{Dashboard, RANGE_SECONDS};
use super::{RULES, read};
use crate::peers::Prometheus;
use crate::support::wait_until;

const PER_SECOND: f64 = 1.0 / RANGE_SECONDS;

#[test]
fn panels_and_rules_tell_the_truth_about_a_mixed_fleet() {
    let fleet = Fleet::after_workload();
    rules_see_the_trouble(&fleet.prometheus);
    let dashboard = Dashboard::open(&fleet.prometheus);
    assert_eq!(dashboard.options("provider"), ["sglang", "vllm"]);
    assert_eq!(dashboard.options("model"), [CHAT, SPLIT, TROUBLED]);
    every_query_finds_something(&dashboard);

    let of = |provider: &str, model: &str| {
        dashboard.choosing("provider", &[provider.into()]).choosing("model", &[model.into()])
    };
    replicas_with_different_bounds(&of("vllm", CHAT));
    an_engine_without_finish_reasons(&of("sglang", CHAT));
    disaggregated_workers(&of("vllm", SPLIT));
    refusals(&of("vllm", TROUBLED));
    // Each target counts once, though the bridge's own metrics are both pushed and scraped.
    dashboard.shows("Targets", 1.0, &[("up", 6.0), ("down", 1.0)]);
}

#[test]
fn without_data_no_panel_shows_a_zero() {
    let prometheus = Prometheus::start();
    let dashboard = Dashboard::open(&prometheus);
    assert!(dashboard.queries().count() > 30);
    for [title, query, legend] in dashboard.queries() {
        assert!(dashboard.series(query, legend).is_empty(), "{title}");
    }
}

fn every_query_finds_something(dashboard: &Dashboard) {
    let priced = dashboard.with("input_price", "1").with("output_price", "1");
    for [title, query, legend] in priced.queries() {
        let series = priced.series(query, legend);
        // Only some percentiles are beyond their last bound.
        assert!(!series.is_empty() || legend.ends_with("more than"), "{title} is empty: {query}");
        assert!(series.values().all(|value| value.is_finite()), "{title}: {series:?}");
        assert!(query.contains("genai_bridge_") || query.contains("${provider:regex}"), "{title} takes any provider");
    }
}

fn replicas_with_different_bounds(dashboard: &Dashboard) {
    let line = &format!("vllm {CHAT}");
    let [at_most, more_than] = &["at most", "more than"].map(|word| format!("{line} {word}"));
    // The true p95 is 1.5 s. One server's bound at 2 s says nothing of the other's requests.
    dashboard.shows("Time to first token", 1.0, &[(at_most, 2.5)]);
    dashboard.with("percentile", "50").shows("Time to first token", 1.0, &[(at_most, 0.1)]);
    dashboard.shows("Request duration", 1.0, &[(more_than, 2.5)]);
    dashboard.shows("Decode time", 1.0, &[(more_than, 2.5)]);
    dashboard.shows("Inter-token latency", 1.0, &[(at_most, 0.025)]);
    dashboard.shows("Time per output token", 1.0, &[(at_most, 0.025)]);
    dashboard.shows("Input tokens a second", PER_SECOND, &[(line, 2.0 * INPUT)]);
    dashboard.shows("Output tokens a second", PER_SECOND, &[(line, 2.0 * OUTPUT)]);
    dashboard.shows("Cache hit rate", 1.0, &[(line, CACHED / INPUT)]);
    dashboard.shows("Success rate", 1.0, &[(line, 0.9)]);
    // Two servers of two data-parallel ranks.
    dashboard.shows("Waiting requests", 4.0, &[(line, 3.0)]);
    dashboard.shows("Running requests", 4.0, &[(line, 7.0)]);
    dashboard.shows("Fullest KV cache", 1.0, &[(line, 0.75)]);

    let cost = "Cost in the time range";
    dashboard.shows(cost, 1.0, &[]);
    dashboard.with("input_price", "2").shows(cost, 1.0, &[]);
    let priced = dashboard.with("input_price", "2").with("output_price", "8");
    priced.shows(cost, 2e-6, &[(line, INPUT * 2.0 + OUTPUT * 8.0)]);
    let discounted = (INPUT - CACHED) * 2.0 + CACHED * 0.5 + OUTPUT * 8.0;
    priced.with("cached_price", "0.5").shows(cost, 2e-6, &[(line, discounted)]);
    priced.with("cached_price", "0.5").shows("Cost an hour", 2e-6 * 3600.0 * PER_SECOND, &[(line, discounted)]);
}

fn an_engine_without_finish_reasons(dashboard: &Dashboard) {
    let line = &format!("sglang {CHAT}");
    let at_most = &format!("{line} at most");
    dashboard.shows("Success rate", 1.0, &[]);
    // Its slow requests do not stream.
    dashboard.shows("Time to first token", 1.0, &[(at_most, 0.04)]);
    dashboard.shows("Request duration", 1.0, &[(at_most, 20.0)]);
    dashboard.shows("Queue wait", 1.0, &[(at_most, 2.0)]);
    dashboard.shows("Output tokens a second", PER_SECOND, &[(line, OUTPUT)]);
    dashboard.shows("Waiting requests", 1.0, &[(line, 3.0)]);
    dashboard.shows("Aborts and rejections a second", PER_SECOND, &[(&format!("{line} aborted"), 6.0)]);
}

fn disaggregated_workers(dashboard: &Dashboard) {
    dashboard.shows("Input tokens a second", PER_SECOND, &[("vllm split", INPUT)]);
    dashboard.shows("Cache hit rate", 1.0, &[("vllm split", CACHED / INPUT)]);
    dashboard.shows("Waiting requests", 2.0, &[("vllm split prefill", 3.0), ("vllm split decode", 3.0)]);
    dashboard.shows("Prefill time", 1.0, &[("vllm split prefill at most", 0.3), ("vllm split decode at most", 0.3)]);
    dashboard.shows("Queue wait", 1.0, &[("vllm split prefill at most", 5.0), ("vllm split decode at most", 10.0)]);
    dashboard.shows("Time to first token", 1.0, &[]);
    // Recorded prices win over those that are entered.
    let cost = (INPUT - CACHED) * 100.0 + CACHED * 10.0 + OUTPUT * 400.0;
    dashboard.with("input_price", "2").shows("Cost in the time range", 1e-6, &[("vllm split", cost)]);
}

fn refusals(dashboard: &Dashboard) {
    let lines = [("vllm troubled rejected", 30.0), ("vllm troubled finished as abort", 30.0)];
    dashboard.shows("Aborts and rejections a second", PER_SECOND, &lines);
    dashboard.shows("HTTP responses a second", PER_SECOND, &[("vllm troubled 5xx", 30.0)]);
    dashboard.shows("Preemptions a second", PER_SECOND, &[("vllm troubled", 30.0)]);
    dashboard.shows("Success rate", 1.0, &[]);
}

/// promtool's tests make their series up, so only this shows that the rules use the names that really arrive.
fn rules_see_the_trouble(prometheus: &Prometheus) {
    for (alert, labels) in [
        ("GenAIFirstTokenSlow", r#"gen_ai_provider_name="vllm""#),
        ("GenAIRequestsFailing", r#"gen_ai_request_model="split""#),
        ("GenAIServerErrors", r#"gen_ai_request_model="troubled""#),
        ("GenAIBridgeTargetDown", ""),
        ("GenAIBridgeInstrumentMissing", ""),
    ] {
        let query = format!("count(last_over_time(ALERTS{{alertname=\"{alert}\", {labels}}}[10m])) == 1");
        wait_until(&query, || prometheus.value(&query).is_some());
    }
    assert_eq!(prometheus.value(r#"ALERTS{gen_ai_provider_name="sglang"}"#), None);

    let rules = read(RULES);
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_ours =
        |word: &&str| ["gen_ai_", "genai_", "inference_", "error_"].iter().any(|start| word.starts_with(start));
    let names: std::collections::BTreeSet<_> = words.filter(is_ours).filter(|word| !word.ends_with('_')).collect();
    for name in names {
        let queries = match name.starts_with("genai_bridge_") {
            true => ["genai-bridge", "scraped"].map(|job| format!("{name}{{job=\"{job}\"}}")).to_vec(),
            false => vec![format!("count({name}) or count({{{name}!=\"\"}})")],
        };
        assert!(queries.iter().all(|query| prometheus.value(query).is_some()), "nothing is called {name}");
    }
}
