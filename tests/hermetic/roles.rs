//! Roles that are read from a server's counts. A request counts once, whenever the role is learned.

use genai_bridge::pipeline::ledger::Ledger;
use genai_bridge::pipeline::mapping::Role;
use genai_bridge::pipeline::{Notice, TargetState};
use genai_bridge::support::otlp::Temporality;

use crate::rig::{BOTH, Rig, fixture, histogram, translate};
use crate::support::Folder;
use crate::support::names::*;

const ROLE: &str = "inference.role";

/// A server whose every prompt has 100 tokens.
#[derive(Clone, Copy)]
struct Server {
    connector: &'static str,
    /// When its process started, in seconds.
    start: u64,
    one_token: u64,
    longer: u64,
    transfers: u64,
    loaded_tokens: u64,
}

const IDLE: Server = Server { connector: "nixl", start: 900, one_token: 0, longer: 0, transfers: 0, loaded_tokens: 0 };

fn answered(one_token: u64, longer: u64) -> Server {
    Server { one_token, longer, ..IDLE }
}

fn decoded(longer: u64) -> Server {
    Server { longer, transfers: longer, loaded_tokens: 100 * longer, ..IDLE }
}

impl Server {
    fn page(self) -> String {
        let Self { connector, start, one_token, longer, transfers, loaded_tokens } = self;
        let model = r#"model_name="m""#;
        let answers = one_token + longer;
        let tokens = (one_token + 20 * longer) as f64;
        [
            format!("process_start_time_seconds {start}\n"),
            format!("vllm:num_requests_running{{{model}}} 1\n"),
            format!("vllm:prompt_tokens_total{{{model}}} {}\n", 100 * answers),
            format!("vllm:generation_tokens_total{{{model}}} {tokens}\n"),
            format!("vllm:prompt_tokens_cached_total{{{model}}} {}\n", 10 * answers),
            format!("vllm:prompt_tokens_by_source_total{{{model},source=\"external_kv_transfer\"}} {loaded_tokens}\n"),
            histogram("vllm:request_generation_tokens", model, &[1.0], &[one_token, longer], tokens),
            histogram("vllm:time_to_first_token_seconds", model, &[1.0], &[answers, 0], 0.0),
            histogram(&format!("vllm:{connector}_xfer_time_seconds"), model, &[1.0], &[transfers, 0], 0.0),
        ]
        .concat()
    }
}

fn after(temporality: Temporality, history: &[Server]) -> Rig {
    Rig::new(temporality).after(history.iter().map(|server| Some(server.page())))
}

#[track_caller]
fn bills(history: &[Server], input_tokens: u64) {
    for temporality in BOTH {
        let rig = after(temporality, history).released();
        assert_eq!(rig.books.billed(INPUT), input_tokens as f64, "{temporality:?}");
    }
}

#[test]
fn the_page_tells_the_role() {
    let check = |server: Server, role: Option<&str>| {
        let books = translate(&[&server.page()], &[]).0;
        assert_eq!(books.select(RUNNING, &[])[0].0.attributes.get(ROLE).map(String::as_str), role);
        assert_eq!(books.total(INPUT).is_some(), role != Some("prefill"));
        assert_eq!(books.total(CACHED).is_some(), role != Some("decode"));
        assert_eq!(books.total(TTFT).is_some(), role.is_none());
    };
    check(answered(9, 1), Some("prefill"));
    check(answered(4, 6), None);
    check(answered(0, 1), None);
    check(decoded(1), Some("decode"));
    check(Server { one_token: 50, longer: 0, ..decoded(50) }, Some("decode"));
    // A prefill worker that also offloads.
    check(Server { loaded_tokens: 600, ..answered(10, 0) }, Some("prefill"));
    // With a connector that pushes, it is the prefill worker that counts the transfers.
    check(Server { connector: "mooncake", transfers: 10, ..answered(10, 0) }, Some("prefill"));
    check(Server { connector: "mooncake", transfers: 0, ..decoded(10) }, Some("decode"));
    check(Server { transfers: 10, ..answered(10, 0) }, Some("prefill"));
    // With transfers in both directions, a prefill worker receives a part of its prompts.
    check(Server { transfers: 1, loaded_tokens: 100, ..answered(1000, 0) }, Some("prefill"));
    check(Server { transfers: 4000, loaded_tokens: 50_000, ..answered(1000, 0) }, Some("prefill"));
    // A cache server is no transfer connector.
    check(Server { connector: "mooncake_store", loaded_tokens: 600, ..answered(10, 0) }, None);
}

#[test]
fn a_connector_that_is_only_declared_is_none() {
    let page = fixture("vllm-0.36.0-server-rust");
    assert!(page.contains("# TYPE vllm:nixl_xfer_time_seconds"));
    let mut rig = Rig::new(Temporality::Cumulative);
    rig.scrape(&answered(1, 0).page().replace("vllm:nixl", "other").replace("# TYPE other", "# TYPE vllm:nixl"));
    assert_eq!(rig.books.total(INPUT), Some(100.));
}

#[test]
fn a_young_prefill_worker_bills_nothing() {
    bills(&[IDLE, answered(1, 0), answered(4, 0), answered(30, 0), answered(60, 0)], 0);
    bills(&[answered(2, 0), answered(30, 0)], 0);
    // Only its two warm-up answers were its own.
    bills(&[IDLE, answered(0, 2), answered(5, 2), answered(12, 2), answered(40, 2)], 200);
}

#[test]
fn counts_that_waited_for_the_role_arrive_in_full() {
    bills(&[IDLE, decoded(5), decoded(9)], 900);
    bills(&[IDLE, answered(1, 0), answered(1, 0), answered(1, 6)], 700);
    bills(&[IDLE, answered(1, 0), Server { one_token: 1, ..decoded(6) }], 700);
    bills(&[IDLE, answered(0, 20), answered(1, 20), answered(2, 20), answered(2, 25)], 2700);
}

#[test]
fn a_restart_of_the_engine_makes_no_worker_count_twice() {
    let again = |server| Server { start: 1015, ..server };
    bills(&[IDLE, answered(30, 0), again(IDLE), again(answered(2, 0)), again(answered(40, 0))], 0);
    bills(&[IDLE, decoded(30), again(IDLE), again(answered(0, 3)), again(decoded(7))], 3700);
    // The address goes to a worker with the other role.
    bills(&[IDLE, decoded(30), again(answered(2, 0)), again(answered(40, 0))], 3000);
    bills(&[IDLE, answered(30, 0), again(IDLE), again(decoded(4))], 400);
}

#[test]
fn a_restart_of_the_bridge_makes_no_worker_count_twice() {
    let again = |server| Server { start: 1015, ..server };
    let histories = [
        ([IDLE, decoded(30), again(answered(0, 3)), again(decoded(7)), again(decoded(9))], 3900.),
        ([IDLE, answered(3, 0), answered(30, 0), answered(40, 0), answered(50, 0)], 0.),
        ([IDLE, answered(30, 0), answered(30, 20), answered(30, 30), answered(30, 40)], 4000.),
    ];
    for (history, truth) in histories {
        for temporality in BOTH {
            for (restart, has_store) in (1..history.len()).flat_map(|page| [(page, false), (page, true)]) {
                let mut rig = after(temporality, &history[..restart]);
                let stored = rig.state.ledger.to_record();
                rig.state = TargetState::default();
                if has_store {
                    rig.state.ledger = Ledger::from_record(stored);
                }
                let rig = rig.after(history[restart..].iter().map(|server| Some(server.page()))).released();
                assert!(rig.books.billed(INPUT) <= truth, "{temporality:?}, page {restart}, store: {has_store}");
            }
        }
    }
}

#[test]
fn a_long_wait_is_a_warning_and_an_idle_server_is_none() {
    let warns = |server: Server| {
        let mut rig = after(Temporality::Delta, &[server; 30]);
        rig.scrape(&server.page()).notices.contains(&Notice::AwaitsRole)
    };
    assert!(warns(answered(1, 0)));
    assert!(!warns(IDLE));
    assert!(!warns(answered(10, 0)));
    assert!(translate(&[&answered(1, 0).page()], &[]).1.contains("its counts wait"));
}

#[test]
fn the_role_none_overrides_every_sign() {
    let pages = [answered(10, 0).page(), answered(1, 0).page(), fixture("sglang-1.0.1-prefill")];
    for page in pages {
        let mut rig = Rig::new(Temporality::Cumulative);
        rig.identity.profile.role = Some(Role::None);
        rig.scrape(&page);
        assert!(rig.books.total(INPUT) > Some(0.));
        assert!(rig.books.streams.keys().all(|stream| !stream.attributes.contains_key(ROLE)));
    }
    assert!(translate(&[&fixture("dynamo-vllm-worker-1.6.1")], &["--role", "none"]).0.total(TTFT).is_some());
}

#[test]
fn a_mapping_can_still_ask_for_a_role() {
    let folder = Folder::new();
    let mapping = folder.write("vllm.yaml", "engine: vllm\nneeds_role_when: { family: handovers_total }\n");
    let page = "vllm:prompt_tokens_total 5\nvllm:handovers_total 1\n";
    assert!(translate(&[page], &["--mappings", &mapping]).1.contains("has no role"));
    assert!(!translate(&[page], &["--mappings", &mapping, "--role", "none"]).1.contains("has no role"));
}

fn needs_role(page: &str) -> bool {
    Rig::new(Temporality::Delta).scrape(page).notices.iter().any(|notice| notice.kind() == "needs_role")
}

#[test]
fn what_a_prefill_worker_withheld_is_never_exported() {
    let check = |history: &[Server], input_tokens: Option<f64>| {
        for temporality in BOTH {
            let books = after(temporality, history).released().books;
            assert_eq!(books.total(INPUT), input_tokens, "{temporality:?}");
            assert_eq!(books.billed(INPUT), input_tokens.unwrap_or(0.), "{temporality:?}");
        }
    };
    check(&[IDLE, answered(100, 0), answered(100, 15), answered(120, 40)], None);
    check(&[answered(85, 15), answered(170, 30)], None);
    check(&[IDLE, answered(10, 0), answered(10, 20), answered(10, 30)], Some(3000.));
    check(&[IDLE, answered(10, 0), Server { one_token: 10, ..decoded(20) }], Some(2000.));
    check(&[IDLE, answered(10, 0), answered(9, 0), answered(10, 0), answered(10, 20)], Some(2000.));
}

#[test]
fn health_checks_make_no_prefill_worker_of_a_decode_worker() {
    bills(&[IDLE, decoded(10), Server { one_token: 100, ..decoded(10) }], 11_000);
}

#[test]
fn a_server_that_generates_nothing_has_no_role() {
    for connector in ["nixl", "no"] {
        let page = Server { connector, ..answered(20, 0) }.page();
        let route =
            |path| format!("{page}http_requests_total{{handler=\"{path}\",method=\"POST\",status=\"2xx\"}} 20\n");
        let counter = "generation_tokens_total{model_name=\"m\"}";
        let no_tokens = page.replace(&format!("{counter} 20"), &format!("{counter} 0"));
        for page in [route("/v1/embeddings"), route("/v1/rerank"), no_tokens] {
            assert_eq!(translate(&[&page], &[]).0.total(INPUT), Some(2000.));
            assert!(!needs_role(&page));
        }
    }
}

#[test]
fn a_page_that_fits_two_roles_is_a_warning() {
    let beside = |a: Server, b: Server| a.page() + &*b.page().replace("model_name=", "worker=\"b\",model_name=");
    assert!(needs_role(&answered(85, 15).page()));
    assert!(needs_role(&Server { connector: "no", ..answered(20, 0) }.page()));
    assert!(needs_role(&Server { transfers: 10, loaded_tokens: 900, ..answered(20, 0) }.page()));
    assert!(needs_role(&beside(answered(20, 0), decoded(20))));
    assert!(needs_role(&beside(answered(20, 0), answered(0, 500))));
    assert!(needs_role(&beside(answered(500, 0), answered(0, 20))));
    assert!(!needs_role(&beside(answered(20, 0), answered(30, 0))));
    assert!(!needs_role(&Server { connector: "no", ..answered(15, 5) }.page()));
    assert!(!needs_role(&decoded(20).page()));
    let later_stage = Server { connector: "no", ..answered(20, 0) }.page();
    assert!(!needs_role(&later_stage.replace("model_name=", "stage=\"1\",model_name=")));
}

#[test]
fn a_renamed_transfer_family_raises_the_alarm() {
    let page = answered(20, 0).page().replace("model_name=", "engine=\"0\",model_name=");
    let alarm = "lacks `nixl_xfer_time_seconds`";
    assert!(!translate(&[&page], &[]).1.contains(alarm));
    let (books, log) = translate(&[&page.replace("nixl_xfer", "nixl_transfer")], &[]);
    assert!(books.total(INPUT).is_none() && log.contains(alarm), "{log}");
}

#[test]
fn a_connector_in_the_pod_stands_in_for_its_families() {
    let page = |one_token, longer| Server { connector: "no", ..answered(one_token, longer) }.page();
    let check = |pages: &[String], input_tokens: f64| {
        for temporality in BOTH {
            let mut rig = Rig::new(temporality);
            rig.identity.profile.has_sending_connector = true;
            let rig = rig.after(pages.iter().cloned().map(Some)).released();
            assert_eq!(rig.books.billed(INPUT), input_tokens, "{temporality:?}");
        }
    };
    check(&[page(0, 0), page(3, 0), page(30, 0)], 0.);
    check(&[page(0, 0), page(1, 0), page(1, 19)], 2000.);

    let without_answers = |page: String| page.replace("request_generation_tokens", "other");
    check(&[without_answers(page(0, 0)), without_answers(page(0, 20))], 2000.);
    check(&[page(0, 0), page(30, 0), without_answers(page(40, 0)), without_answers(page(50, 0)), page(60, 0)], 0.);

    let embeddings = |count| {
        let route = r#"http_requests_total{handler="/v1/embeddings",method="POST",status="2xx"}"#;
        format!("{}{route} {count}\n", page(count, 0))
    };
    check(&[embeddings(0), embeddings(20)], 2000.);

    // It may be a classifier that fills a cache store.
    let mut rig = Rig::new(Temporality::Delta);
    rig.identity.profile.has_sending_connector = true;
    assert!(rig.scrape(&page(20, 0)).notices.contains(&Notice::RoleInDoubt));
}
