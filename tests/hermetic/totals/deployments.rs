//! Deployments whose totals are right only if each server is found once, with its role and its model.

use std::net::TcpListener;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::pods::ApiServer;
use super::trial::Trial;
use crate::support::names::{INPUT, OUTPUT};
use crate::support::{Engine, bridge, finish, wait_until};

const MODEL: &str = "gen_ai.request.model";
const ROLE: &str = "inference.role";

fn vllm_page(tokens: u64) -> String {
    format!("# TYPE vllm:prompt_tokens_total counter\nvllm:prompt_tokens_total{{model_name=\"m\"}} {tokens}\n")
}

fn add_vllm(cluster: &ApiServer, name: &str, labels: Value, engine: &Engine, flags: &str) {
    let script = format!("exec vllm serve m --port {} {flags}", engine.address.port());
    let spec = json!({ "containers": [{ "name": "engine", "image": "own", "command": ["sh", "-c", script] }] });
    cluster.add(name, labels, spec, engine.address.ip(), SystemTime::now());
}

#[test]
fn a_pair_counts_once_beside_a_whole_server_that_is_labelled_decode() {
    let totals = |defaults: &str| {
        let mut trial = Trial::new("cumulative");
        let cluster = ApiServer::start(&trial);
        let engines = [1000, 1000, 30].map(|tokens| Engine::showing(vllm_page(tokens)));
        let nixl = r#"--kv-transfer-config '{"kv_connector":"NixlConnector","kv_role":"kv_both"}'"#;
        add_vllm(&cluster, "prefill", json!({ "role-name": "prefill" }), &engines[0], nixl);
        add_vllm(&cluster, "decode", json!({ "role-name": "decode" }), &engines[1], nixl);
        add_vllm(&cluster, "whole", json!({ "llm-d.ai/role": "decode" }), &engines[2], "");
        trial.start(&format!("{}\ndefaults: {defaults}", cluster.settings));
        engines.iter().for_each(Engine::wait_until_seen);
        let books = trial.stop();
        (books.total(INPUT), books.total_of(INPUT, &[(ROLE, "decode")]))
    };
    assert_eq!(totals("{}"), (Some(1030.), Some(1000.)));
    assert_eq!(totals("{ role: decode }"), (Some(1030.), Some(1030.)));
    assert_eq!(totals("{ role: none }"), (Some(2030.), None));
}

#[test]
fn a_listed_address_may_have_the_role_none() {
    let engine = Engine::showing(vllm_page(40));
    let mut trial = Trial::new("cumulative");
    let groups = json!([{ "targets": [engine.url()], "labels": { "genai_bridge_role": "none" } }]);
    let list = trial.folder.write("list.json", groups.to_string());
    trial.start(&format!("discovery: {{ files: '{list}' }}\ndefaults: {{ role: prefill }}"));
    trial.backend.wait_for_total(INPUT, 40.);
    assert_eq!(trial.stop().total_of(INPUT, &[(ROLE, "none")]), None);
}

#[test]
fn every_rank_counts_and_a_headless_node_is_not_asked() {
    // Ranks need neighbouring ports, which are free on a loopback address that no other test uses.
    let first = TcpListener::bind("127.13.0.1:0").unwrap().local_addr().unwrap().port() - 2;
    let ranks = [0, 1, 2].map(|rank| Engine::at(&format!("127.13.0.1:{}", first + rank), vllm_page(100 << rank)));
    let follower = Engine::showing(vllm_page(5));
    let mut trial = Trial::new("cumulative");
    let cluster = ApiServer::start(&trial);
    add_vllm(&cluster, "wide", json!({}), &ranks[0], "--data-parallel-multi-port-external-lb --data-parallel-size 3");
    add_vllm(&cluster, "follower", json!({}), &follower, "--headless");
    trial.start(&cluster.settings);
    ranks.iter().for_each(Engine::wait_until_seen);
    assert!(trial.bridge().page("/status.json").1.contains("further node"));
    assert_eq!(trial.stop().total(INPUT), Some(700.));
    assert!(follower.requests("/metrics").is_empty());
}

#[test]
fn a_page_is_looked_for_on_other_paths_after_a_404() {
    let engine = Engine::showing("");
    engine.answer("/metrics", 404, "");
    let mut trial = Trial::new("cumulative");
    trial.start(&format!("targets: ['{}']", engine.url()));
    trial.bridge().wait_for_log("404");
    assert!(finish(&mut bridge(&["inspect", &engine.url()])).stderr.contains("404"));

    engine.answer("/v1/metrics", 200, vllm_page(70));
    trial.backend.wait_for_total(INPUT, 70.);
    let asked = engine.requests("/metrics").len();
    let found = engine.requests("/v1/metrics").len();
    wait_until("further scrapes", || engine.requests("/v1/metrics").len() > found + 2);
    assert_eq!(engine.requests("/metrics").len(), asked);
    assert!(finish(&mut bridge(&["inspect", &engine.url()])).stdout.contains("vllm"));
    assert!(!finish(&mut bridge(&["inspect", &format!("{}/chosen", engine.url())])).ok);
}

#[test]
fn tokens_get_a_model_only_if_the_server_leaves_no_doubt() {
    let check = |path: &str, models: Value, expected: Option<&str>| {
        let engine = Engine::showing("");
        let page = "# TYPE llamacpp:tokens_predicted_total counter\nllamacpp:tokens_predicted_total 7\n";
        engine.answer(path.split('?').next().unwrap(), 200, page);
        engine.answer("/v1/models", 200, json!({ "data": models }).to_string());
        let mut trial = Trial::new("cumulative");
        trial.start(&format!("targets: ['{}{path}']", engine.url()));
        trial.backend.wait_for_total(OUTPUT, 7.);
        if expected.is_none() {
            trial.bridge().wait_for_log("lists several models");
        }
        let books = trial.stop();
        let streams = books.select(OUTPUT, &[]);
        let models: Vec<_> = streams.iter().map(|(stream, _)| stream.attributes.get(MODEL).cloned()).collect();
        assert_eq!(models, [expected.map(str::to_owned)], "{path}");
    };
    let several = || json!([{ "id": "alpha" }, { "id": "acme/beta" }]);
    check("/metrics?autoload=false&model=acme%2Fbeta", several(), Some("acme/beta"));
    check("/metrics", several(), None);
    check("/metrics", json!([{ "id": "sql", "parent": "base" }, { "id": "base", "parent": null }]), Some("base"));
    check("/metrics", json!([{ "id": "base" }, { "id": "sql", "parent": "other" }]), None);
    check("/v1/metrics", json!([{ "id": "only" }]), Some("only"));
}
