use serde_json::json;

use super::{page, start, status, wait_for_source_error, wait_for_targets};
use crate::support::names::*;
use crate::support::{Backend, Engine, Folder};

#[test]
fn follows_files_and_counts_each_server_once() {
    let (folder, backend) = (Folder::new(), Backend::start());
    let (first, second) = (Engine::showing(page(100)), Engine::showing(""));
    second.answer("/stats", 200, page(100));
    let list = json!([{ "targets": [first.url(), "no address"], "labels": { "team": "search", "__secret": "x" } }]);
    folder.write("a.list", list.to_string());
    let bridge =
        start(&folder, &backend, "discovery: { files: '*.list' }\ndefaults: { resource: { team: x, zone: z } }");
    wait_for_targets(&bridge, 1);
    assert_eq!(status(&bridge)["discovery"]["skipped"][0]["name"], "target 2 of group 1");

    let (url, other) = (first.url(), second.url());
    let saved_on_windows = format!(
        "\u{feff}- Targets: [http://{url}/metrics]\r\n\r\n- targets:\r\n  - {other}\r\n  \
         labels: {{ __metrics_path__: /stats, genai_bridge_role: Decode, rack: 07 }}\r\n"
    );
    folder.write("b.list", saved_on_windows);
    wait_for_targets(&bridge, 2);
    first.show(page(101));
    second.answer("/stats", 200, page(110));
    backend.wait_for_total(OUTPUT, 11.0);
    let books = backend.books();
    assert_eq!(books.total_of(OUTPUT, &[("team", "search"), ("zone", "z")]), Some(1.0));
    assert_eq!(books.total_of(OUTPUT, &[("inference.role", "decode"), ("rack", "07")]), Some(10.0));
    assert!(books.resources.values().all(|resource| !resource.contains_key("__secret")));

    std::fs::remove_file(folder.path("b.list")).unwrap();
    wait_for_targets(&bridge, 1);
    folder.write("a.list", "[]");
    wait_for_targets(&bridge, 0);
}

#[test]
fn a_file_that_is_broken_empty_or_missing_keeps_its_targets() {
    let (folder, backend, engine) = (Folder::new(), Backend::start(), Engine::showing(page(0)));
    let file = folder.write("targets.json", json!([{ "targets": [engine.url()] }]).to_string());
    let bridge = start(&folder, &backend, "discovery: { files: targets.json }");
    wait_for_targets(&bridge, 1);
    let faults = [
        (Some("[{"), "not valid YAML"),
        (Some("- target: []"), "did you mean"),
        (Some(""), "empty"),
        (None, "cannot read"),
    ];
    for (total, (text, complaint)) in (1..).zip(faults) {
        match text {
            Some(text) => drop(folder.write("targets.json", text)),
            None => std::fs::remove_file(&file).unwrap(),
        }
        wait_for_source_error(&bridge, complaint);
        engine.show(page(total));
        backend.wait_for_total(OUTPUT, total.into());
    }
    assert_eq!(bridge.log().matches("discovery from").count(), 1, "{}", bridge.log());
}

#[test]
fn pod_labels_go_through_the_pod_rules() {
    let (folder, backend) = (Folder::new(), Backend::start());
    let (engine, proxy) = (Engine::showing(page(0)), Engine::showing(page(0)));
    let entry = |pod: &str, image: &str, server: &Engine| {
        let labels = [
            ("name", pod),
            ("uid", pod),
            ("ip", "127.0.0.1"),
            ("label_llm_d_ai_role", "decode"),
            ("label_app_kubernetes_io_name", "chat"),
            ("annotation_genai_bridge_operation", "text_completion"),
            ("container_name", image),
            ("container_image", image),
        ];
        let labels = labels.into_iter().map(|(key, value)| (format!("__meta_kubernetes_pod_{key}"), json!(value)));
        json!({ "targets": [server.url()], "labels": labels.collect::<serde_json::Map<_, _>>() })
    };
    let list = [
        entry("decode", "llm-d-routing-sidecar", &proxy),
        entry("decode", "llm-d-cuda", &engine),
        entry("router", "lmstack-router", &proxy),
    ];
    folder.write("pods.json", json!(list).to_string());
    let bridge = start(&folder, &backend, "discovery: { files: pods.json, pod_labels: app.kubernetes.io/name }");
    wait_for_targets(&bridge, 1);
    engine.show(page(9));
    backend.wait_for_total(OUTPUT, 9.0);
    let id = format!("decode:{}", engine.address.port());
    let having =
        [("service.instance.id", &*id), ("inference.role", "decode"), ("k8s.pod.label.app.kubernetes.io/name", "chat")];
    assert_eq!(backend.books().total_of(OUTPUT, &having), Some(9.0));
    assert!(status(&bridge)["discovery"]["skipped"][0]["reason"].as_str().unwrap().contains("router"));
    assert!(proxy.requests("/metrics").is_empty());
}
