use serde_json::json;

use super::{page, start, status, wait_for_source_error, wait_for_targets};
use crate::support::names::*;
use crate::support::{Backend, Engine, Folder, wait_until};

fn listing(engine: &Engine) -> Engine {
    let server = Engine::showing("");
    server.answer("/sd", 200, json!([{ "targets": [engine.url()], "labels": null }]).to_string());
    server
}

fn config(list: &Engine, refresh: &str) -> String {
    format!(
        "discovery: {{ http: {{ url: '{}/sd?key=hunter2', refresh: {refresh}, bearer_token: hunter2 }} }}",
        list.url()
    )
}

#[test]
fn an_outage_keeps_targets_and_stored_baselines() {
    let (folder, backend, engine) = (Folder::new(), Backend::start(), Engine::showing(page(100)));
    let list = listing(&engine);
    let mut bridge = start(&folder, &backend, &config(&list, "50ms"));
    wait_for_targets(&bridge, 1);
    for (total, (code, body, complaint)) in (1..).zip([(200, r#""hunter2""#, "not a list"), (503, "", "503")]) {
        list.answer("/sd", code, body);
        wait_for_source_error(&bridge, complaint);
        engine.show(page(100 + total));
        backend.wait_for_total(OUTPUT, total.into());
        assert!(![bridge.log(), bridge.page("/").1, bridge.page("/metrics").1].concat().contains("hunter2"));
    }
    assert_eq!(bridge.own_metric(&["genai_bridge_discovery_up"]), Some(0.0));
    assert_eq!(list.requests("/sd")[0]["authorization"], "Bearer hunter2");
    assert!(engine.requests("/metrics").iter().all(|headers| !headers.contains_key("authorization")));

    assert!(bridge.stop().success());
    engine.show(page(110));
    let bridge = start(&folder, &backend, &config(&list, "50ms"));
    wait_for_source_error(&bridge, "503");
    assert_eq!(bridge.page("/readyz").0, 503);
    list.answer("/sd", 200, json!([{ "targets": [engine.url()] }]).to_string());
    backend.wait_for_total(OUTPUT, 10.0);
    assert_eq!(bridge.page("/readyz").0, 200);
}

#[test]
fn a_reload_keeps_unchanged_sources_and_waits_for_new_ones() {
    let (folder, backend, engine) = (Folder::new(), Backend::start(), Engine::showing(page(0)));
    let list = listing(&engine);
    let bridge = start(&folder, &backend, &config(&list, "1h"));
    wait_for_targets(&bridge, 1);
    folder.write("config.yaml", format!("{}\ndefaults: {{ resource: {{ zone: z }} }}", config(&list, "1h")));
    wait_until("the new defaults", || backend.books().total_of(OUTPUT, &[("zone", "z")]).is_some());
    assert_eq!(list.requests("/sd").len(), 1);

    let silent = Engine::showing("");
    folder.write("config.yaml", config(&silent, "50ms"));
    wait_for_source_error(&bridge, "404");
    engine.show(page(5));
    backend.wait_for_total(OUTPUT, 5.0);
    silent.answer("/sd", 200, "[]");
    wait_for_targets(&bridge, 0);
    assert_eq!(status(&bridge)["discovery"]["sources"].as_array().unwrap().len(), 1);
}

#[test]
fn an_endless_answer_is_refused() {
    let (folder, backend, list) = (Folder::new(), Backend::start(), Engine::showing(""));
    list.answer("/sd", 200, " ".repeat((64 << 20) + 1));
    wait_for_source_error(&start(&folder, &backend, &config(&list, "1h")), "larger than 64");
}
