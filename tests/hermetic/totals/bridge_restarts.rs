//! A stream's attributes or its server change, and the bridge restarts. No engine's lifetime total may be billed.

use super::pages::{MILLION, STEP, llamacpp, rising, seconds_ago, sglang, vllm};
use super::trial::{Trial, settle, target, under_both_temporalities};
use crate::support::names::{INPUT, OUTPUT};
use crate::support::{Reply, ScriptedEngine};

/// The engine is idle until the new bridge has seen it: a new cumulative stream starts with a baseline.
fn restart(trial: &mut Trial, engine: &ScriptedEngine, settings: &str, limits: &str) {
    settle(engine);
    trial.stop();
    trial.start_limited(settings, limits);
    settle(engine);
}

#[test]
fn the_question_about_the_model_fails_once() {
    under_both_temporalities(|mut trial| {
        let page = |tokens| llamacpp(0, tokens);
        let engine = ScriptedEngine::playing(rising(MILLION, 10).map(page));
        engine.add("/v1/models", [Reply::status(503), Reply::ok(r#"{"data":[{"id":"tiny"}]}"#)]);
        trial.start(&target(&engine));
        restart(&mut trial, &engine, &target(&engine), "");
        engine.play(rising(MILLION + 1000, 5).map(page));
        settle(&engine);
        trial.stop_and_expect(OUTPUT, 1500);
        assert!(trial.backend.books().billed_of(OUTPUT, &[("gen_ai.request.model", "tiny")]) >= 500.);
    });
}

/// A page with a series for each tenant and count.
fn tenants(counts: &[(&str, u64)]) -> Reply {
    let line = |(tenant, tokens): &(&str, u64)| {
        format!("sglang:prompt_tokens_total{{model_name=\"m\",tenant=\"{tenant}\"}} {tokens}\n")
    };
    let lines: String = counts.iter().map(line).collect();
    Reply::ok(format!("# TYPE sglang:prompt_tokens_total counter\n{lines}"))
}

const KEEP_TENANT: &str = "defaults: { keep_labels: [tenant] }";

#[test]
fn a_reload_changes_keep_labels() {
    for (before, after) in [("", KEEP_TENANT), (KEEP_TENANT, "")] {
        under_both_temporalities(|mut trial| {
            let page = |step: u64| tenants(&[("a", MILLION + 60 * step), ("b", 2 * MILLION + 40 * step)]);
            let engine = ScriptedEngine::playing((0..=5).map(page));
            trial.start(&format!("{}\n{before}", target(&engine)));
            // The first page after the reload must bring traffic that the old settings never saw.
            engine.play([Reply::status(503)]);
            let settings = format!("{}\n{after}", target(&engine));
            trial.reload(&settings);
            engine.play((6..=10).map(page));
            restart(&mut trial, &engine, &settings, "");
            engine.play((11..=15).map(page));
            settle(&engine);
            trial.stop_and_expect(INPUT, 1500);
        });
    }
}

#[test]
fn a_new_tenant_pushes_others_into_the_overflow() {
    under_both_temporalities(|mut trial| {
        let page = |step: u64| {
            let mut counts = Vec::from(["b", "c", "d", "e"].map(|tenant| (tenant, MILLION + 25 * step)));
            if step > 5 {
                counts.insert(0, ("a", 10 * (step - 5)));
            }
            tenants(&counts)
        };
        let engine = ScriptedEngine::playing((0..=10).map(page));
        let settings = format!("{}\n{KEEP_TENANT}", target(&engine));
        trial.start_limited(&settings, "max_series: 4");
        restart(&mut trial, &engine, &settings, "max_series: 4");
        engine.play((11..=15).map(page));
        settle(&engine);
        trial.stop_and_expect(INPUT, 15 * 4 * 25 + 10 * 10);
        assert!(!trial.backend.books().select(INPUT, &[("otel.metric.overflow", "true")]).is_empty());
    });
}

fn target_with_id(url: &str, id: &str) -> String {
    format!("targets: [{{ url: '{url}', resource: {{ service.instance.id: {id} }} }}]")
}

#[test]
fn a_reload_points_a_fixed_instance_id_at_another_server() {
    let started = seconds_ago(3600.);
    let kinds: [&(dyn Fn(u64, u64) -> Reply + Sync); 2] =
        [&|server, tokens| vllm(started + server as f64, tokens), &sglang];
    for (page, starting_counts) in kinds.into_iter().zip([[5 * MILLION, MILLION], [MILLION, 5 * MILLION]]) {
        under_both_temporalities(|mut trial| {
            let server = |index: usize| {
                ScriptedEngine::playing(rising(starting_counts[index], 4).map(|tokens| page(index as u64, tokens)))
            };
            let (first, second) = (server(0), server(1));
            trial.start(&target_with_id(&first.url(), "fixed"));
            settle(&first);
            trial.reload(&target_with_id(&second.url(), "fixed"));
            settle(&second);
            trial.stop_and_expect(INPUT, 800);
        });
    }
}

/// The id of a `localhost` target is the host's name, so this is what a new host name does to it. The end-to-end
/// tests change the name itself, which takes a namespace.
#[test]
fn the_bridge_returns_with_its_state_and_exports_a_localhost_target_under_a_new_id() {
    let mut trial = Trial::new("delta");
    let started = seconds_ago(3600.);
    let page = |tokens| vllm(started, tokens);
    let engine = ScriptedEngine::playing(rising(MILLION, 1).map(page));
    let url = format!("localhost:{}", engine.address.port());
    trial.start(&format!("targets: ['{url}']"));
    settle(&engine);
    trial.stop();

    engine.add("/metrics", rising(MILLION + STEP + 50_000, 1).map(page));
    trial.start(&target_with_id(&url, "new-host"));
    settle(&engine);
    trial.stop_and_expect(INPUT, 50_200);
}
