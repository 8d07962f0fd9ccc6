//! `run` as a process: targets, messages, health, questions, reloads and shutdown.

use genai_bridge::commands::demo::{Dialect, Simulation};

use crate::rig::fixture;
use crate::support::names::*;
use crate::support::{Backend, Engine, Folder, Process, bridge, finish, free_address, run_bridge, wait_until};

pub fn tokens(count: u64) -> String {
    format!("# TYPE vllm:prompt_tokens_total counter\nvllm:prompt_tokens_total{{model_name=\"m\"}} {count}\n")
}

fn start(backend: &Backend, arguments: &[&str]) -> Process {
    Process::start(run_bridge(arguments).args(["--endpoint", &backend.url("grpc")]))
}

#[test]
fn each_bad_target_gets_one_message_and_the_others_carry_on() {
    let (backend, good, no_flag, no_engine) =
        (Backend::start(), Engine::showing(tokens(5)), Engine::showing(""), Engine::showing("go_goroutines 8\n"));
    no_flag.answer("/metrics", 404, "");
    let (balancer, unreachable) = (Engine::showing(tokens(900_000)), free_address().to_string());
    let mut bridge = start(&backend, &[&good.url(), &no_flag.url(), &no_engine.url(), &balancer.url(), &unreachable]);
    [400_000, 900_000].repeat(4).into_iter().for_each(|count| balancer.show_and_wait(tokens(count)));

    assert_eq!(bridge.own_metric(&["genai_bridge_target_up"]), Some(3.));
    assert_eq!(bridge.own_metric(&["genai_bridge_target_warning", "load_balancer"]), Some(1.));
    assert_eq!((bridge.page("/healthz").0, bridge.page("/readyz").0), (200, 200));
    assert!(bridge.stop().success());
    let log = bridge.log();
    let remedies = [
        (no_flag.url(), "--enable-metrics"),
        (no_engine.url(), "--disable-log-stats"),
        (balancer.url(), "scrape each server"),
        (unreachable, "cannot connect"),
    ];
    for (target, remedy) in remedies {
        // A balancer's first pages are left out one by one, before it is known for what it is.
        let is_about_it = |line: &&str| line.contains(&format!("{target}/")) && !line.contains("left a reading out");
        let lines: Vec<_> = log.lines().filter(is_about_it).collect();
        assert!(lines.len() == 1 && lines[0].contains(remedy), "{remedy}: {log}");
    }
    assert_eq!(backend.books().total_of(INPUT, &[("server.port", &good.address.port().to_string())]), Some(5.));
}

#[test]
fn sigterm_flushes_what_was_scraped_and_the_bridges_own_metrics() {
    let (backend, engine) = (Backend::start(), Engine::showing(tokens(5) + "bad line {\n"));
    let mut command = run_bridge(&[&engine.url(), "--endpoint", &backend.url("grpc"), "--interval", "1h"]);
    let mut bridge = Process::start(command.env("OTEL_RESOURCE_ATTRIBUTES", "team=a%2Cb,service.instance.id=shared"));
    wait_until("the scrape", || bridge.own_metric(&["scrape_dropped_lines"]) == Some(1.));
    assert!(bridge.stop().success());

    let books = backend.books();
    books.assert_sound();
    assert_eq!(books.total_of(INPUT, &[("team", "a,b"), ("service.name", "vllm"), ("url.scheme", "http")]), Some(5.));
    assert_eq!(books.total_of("genai_bridge.target.up", &[("service.name", "genai-bridge")]), Some(1.));
    assert!(books.resources.len() == 2 && books.resources.keys().all(|id| id != "shared" && !id.contains("127.0.0.1")));
}

#[test]
fn an_upgrade_that_renames_a_family_raises_the_alarm() {
    let (backend, page) = (Backend::start(), fixture("vllm-0.36.0"));
    let engine = Engine::showing(&page);
    let bridge = start(&backend, &[&engine.url()]);
    engine.wait_until_seen();
    assert_eq!(bridge.own_metric(&["missing_instruments", "target="]), Some(0.));
    engine.show_and_wait(page.replace("kv_cache_usage_perc", "kv_cache_share"));
    assert!(bridge.wait_for_log("missing").contains(KV));
    assert_eq!(bridge.own_metric(&["target_missing_instruments"]), Some(1.));
    engine.show_and_wait(page.replace("vllm:", "new_name:"));
    assert!(bridge.own_metric(&["target_missing_instruments"]) > Some(5.));
}

#[test]
fn the_release_is_asked_once_for_each_start_of_the_engine() {
    let (backend, engine) = (Backend::start(), Engine::showing(fixture("vllm-0.36.0")));
    engine.answer("/version", 200, r#"{"version":"0.22.1"}"#);
    let mut bridge = start(&backend, &[&engine.url()]);
    engine.wait_until_seen();
    engine.go_down();
    engine.show_and_wait(fixture("vllm-0.36.0"));
    wait_until("a batch", || backend.books().total_of(INPUT, &[("service.version", "0.22.1")]).is_some());
    assert_eq!((engine.requests("/version").len(), backend.books().total(ITERATION)), (1, None));

    engine.answer("/version", 200, r#"{"version":"0.36.0"}"#);
    engine.show_and_wait(fixture("vllm-0.36.0-idle"));
    bridge.stop();
    assert_eq!(
        (engine.requests("/version").len(), backend.books().total_of(ITERATION, &[("service.version", "0.36.0")])),
        (2, Some(0.))
    );
}

#[test]
fn only_the_named_field_of_an_answer_is_used_and_none_is_logged() {
    let (backend, sglang, llama) = (
        Backend::start(),
        Engine::showing(Simulation::new(Dialect::Sglang, 1).page()),
        Engine::showing(fixture("llamacpp-b9222")),
    );
    sglang.answer("/get_server_info", 200, r#"{"version":"0.5.10","api_key":"hunter2"}"#);
    llama.answer("/v1/models", 200, r#"{"data":[{"id":"tiny","owner":"hunter2"}]}"#);
    let mut bridge = start(&backend, &[&sglang.url(), &llama.url()]);
    [&sglang, &llama].into_iter().for_each(Engine::wait_until_seen);
    bridge.stop();
    let books = backend.books();
    assert!(books.total_of(RUNNING, &[("service.version", "0.5.10")]).is_some());
    assert_eq!(
        (books.total(OUTPUT), books.total_of(OUTPUT, &[("gen_ai.request.model", "tiny")])),
        (Some(5193.), Some(5193.))
    );
    assert_eq!(llama.requests("/v1/models").len(), 1);
    assert!(!format!("{}{:?}{:?}", bridge.log(), books.resources, books.streams).contains("hunter2"));
}

#[test]
fn a_json_answer_leads_to_the_real_page() {
    let (backend, engine) = (Backend::start(), Engine::showing("[]"));
    let bridge = start(&backend, &[&engine.url()]);
    bridge.wait_for_log("/prometheus/metrics");
    engine.answer("/prometheus/metrics", 200, fixture("trtllm-1.3-synthesised"));
    backend.wait_for_total(OUTPUT, 949.);
    assert!(finish(&mut crate::support::bridge(&["inspect", &engine.url()])).stdout.contains("trtllm"));
}

#[test]
fn reloads_keep_the_ledger_and_a_bad_edit_keeps_the_old_settings() {
    let (backend, engine, folder) =
        (Backend::start(), Engine::showing(tokens(1000) + "vllm:new_total 7000\n"), Folder::new());
    // As a ConfigMap is mounted: links into a folder that is swapped whole.
    let swap_in = |version: &str, mapping: &str| {
        std::fs::create_dir(folder.path(version)).unwrap();
        folder.write(&format!("{version}/mine.yaml"), mapping);
        std::os::unix::fs::symlink(version, folder.path("..next")).unwrap();
        std::fs::rename(folder.path("..next"), folder.path("..data")).unwrap();
    };
    swap_in("..1", "");
    std::os::unix::fs::symlink("..data/mine.yaml", folder.path("mine.yaml")).unwrap();
    let settings =
        format!("targets: [{}]\nmappings: mine.yaml\nstate_dir: state\nexport: {{ temporality: delta }}", engine.url());
    let bridge = start(&backend, &["--config", &folder.write("bridge.yaml", &settings)]);
    engine.wait_until_seen();

    swap_in("..2", "engine: vllm\nrules: { inference.usage.output_tokens: { from: { family: new_total } } }");
    bridge.wait_for_log("reloaded");
    engine.wait_until_seen();
    engine.show(tokens(1010) + "vllm:new_total 7003\n");
    backend.wait_for_total(INPUT, 10.);
    backend.wait_for_total(OUTPUT, 3.);

    swap_in("..3", "engine: vllm\nrulez: {}");
    bridge.wait_for_log("keeping the old");
    engine.show(tokens(1015) + "vllm:new_total 7004\n");
    backend.wait_for_total(OUTPUT, 4.);

    // Giving the target up deletes its baselines.
    swap_in("..4", "");
    let reloads = |count| wait_until("a reload", || bridge.log().matches("reloaded").count() >= count);
    reloads(2);
    let other = Engine::showing("");
    folder.write("bridge.yaml", settings.replace(&engine.url(), &other.url()));
    other.wait_until_seen();
    engine.show(tokens(5000));
    folder.write("bridge.yaml", &settings);
    engine.wait_until_seen();
    let before = bridge.log().matches("reloaded").count();
    bridge.signal("HUP");
    reloads(before + 1);
    engine.show(tokens(5001));
    backend.wait_for_total(INPUT, 16.);
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let refusal = |arguments: &[&str]| {
        let finished = finish(bridge(&["run"]).args(arguments));
        assert!(!finished.ok && finished.stdout.is_empty());
        finished.stderr
    };
    let taken = Engine::showing("").url();
    assert!(refusal(&[]).contains("nothing to scrape"));
    assert!(refusal(&["localhost:1", "--listen", &taken]).contains("--listen"));
    assert!(refusal(&["localhost:1", "--interval", "15"]).contains("15s"));
    assert!(refusal(&["--config", "absent.yaml"]).contains("cannot read"));
    assert!(!refusal(&["http://user:hunter2@localhost:port"]).contains("hunter2"));
}
